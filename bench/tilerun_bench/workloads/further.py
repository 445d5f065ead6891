"""Workloads of other shapes and types than those of standard.py, in the same form.

They check that speed carries over to other kinds of program.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tilerun_bench.workloads import Case, Tree, Workloads

jax.config.update("jax_enable_x64", True)

WORKLOADS = Workloads()


def _f64(*shape: int, scale: float = 1.0, seed: int = 0) -> np.ndarray:
    return scale * np.random.default_rng([seed, *shape]).standard_normal(shape)


def _f32(*shape: int, scale: float = 1.0, seed: int = 0) -> np.ndarray:
    return _f64(*shape, scale=scale, seed=seed).astype(np.float32)


def _ints(high: int, *shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng([seed, *shape]).integers(0, high, shape, dtype=np.int32)


@WORKLOADS.add("loops")
def pendulum_grad_f64() -> Case:
    """Differentiate 2000 leapfrog steps of a chain of six coupled pendulums."""

    def energy_left(angles: Array, coupling: Array) -> Array:
        def step(state: Tree, _: None) -> Tree:
            q, p = state
            p = p + 0.01 * (coupling * (jnp.roll(q, 1) + jnp.roll(q, -1) - 2 * q) - jnp.sin(q))
            return (q + 0.01 * p, 0.999 * p), None

        q, p = lax.scan(step, (angles, jnp.zeros_like(angles)), length=2000)[0]
        return jnp.sum(p * p / 2 - jnp.cos(q))

    return jax.grad(energy_left, (0, 1)), (_f64(6, scale=0.5), np.float64(0.3)), 1e-9


@WORKLOADS.add("loops")
def metropolis_keys() -> Case:
    """2000 random-walk Metropolis steps in ten dimensions, with keys split inside the loop."""

    def fn(key_data: Array, precision: Array) -> Array:
        def step(x: Array, key: Array) -> tuple[Array, Array]:
            move_key, accept_key = jax.random.split(key)
            y = x + 0.3 * jax.random.normal(move_key, x.shape, x.dtype)
            drop = 0.5 * (x @ precision @ x - y @ precision @ y)
            x = jnp.where(jnp.log(jax.random.uniform(accept_key, dtype=x.dtype)) < drop, y, x)
            return x, x

        keys = jax.random.split(jax.random.wrap_key_data(key_data), 2000)
        return lax.scan(step, jnp.zeros(10), keys)[1]

    root = _f64(10, 10, scale=0.2)
    return fn, (np.uint32([1, 2]), root @ root.T + np.eye(10)), 1e-9


@WORKLOADS.add("loops")
def newton_solve_f64() -> Case:
    """300 implicit Euler steps of a stiff system, each a small linear solve."""

    def fn(y0: Array, rates: Array) -> Array:
        def slope(y: Array) -> Array:
            return jnp.tanh(rates @ y) - y**3

        def step(y: Array, _: None) -> tuple[Array, Array]:
            y = y + jnp.linalg.solve(jnp.eye(5) - 0.1 * jax.jacfwd(slope)(y), 0.1 * slope(y))
            return y, y

        return lax.scan(step, y0, length=300)[1]

    return fn, (_f64(5), _f64(5, 5, scale=0.4)), 1e-9


@WORKLOADS.add("loops")
def edit_distance() -> Case:
    """The edit distance of two strings of 300 symbols, by a scan within a scan."""

    def fn(a: Array, b: Array) -> Array:
        def next_row(above: Array, symbol: Array) -> tuple[Array, None]:
            def cell(left: Array, best: Array) -> tuple[Array, Array]:
                left = jnp.minimum(left + 1, best)
                return left, left

            best = jnp.minimum(above[1:] + 1, above[:-1] + (b != symbol))
            return jnp.append(above[0] + 1, lax.scan(cell, above[0] + 1, best)[1]), None

        return lax.scan(next_row, jnp.arange(301, dtype=jnp.int32), a)[0][-1]

    return fn, (_ints(4, 300), _ints(4, 300, seed=1)), 0.0


@WORKLOADS.add("loops")
def lstm_forward() -> Case:
    """100 steps of a 128-unit LSTM with batch 16."""

    def fn(weights: Array, xs: Array) -> Array:
        def cell(state: Tree, x: Array) -> Tree:
            h, c = state
            i, f, g, o = jnp.split(jnp.concatenate([x, h], 1) @ weights, 4, 1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        zeros = jnp.zeros((16, 128), xs.dtype)
        return lax.scan(cell, (zeros, zeros), xs)[1]

    return fn, (_f32(192, 512, scale=0.07), _f32(100, 16, 64)), 1e-4


@WORKLOADS.add("memory")
def wave_3d_f64() -> Case:
    """Ten steps of the wave equation on a 66x66x66 grid with fixed walls."""

    def step(_: Array, state: Tree) -> Tree:
        u, before = state
        inner = u[1:-1, 1:-1, 1:-1]
        around = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1]
        around += u[1:-1, :-2, 1:-1] + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2]
        new = 2 * inner - before[1:-1, 1:-1, 1:-1] + 0.1 * (around - 6 * inner)
        return before.at[1:-1, 1:-1, 1:-1].set(new), u

    return (lambda u: lax.fori_loop(0, 10, step, (u, u))[0]), (_f64(66, 66, 66),), 1e-12


@WORKLOADS.add("memory")
def batchnorm_grad() -> Case:
    """Batch normalisation and ReLU on 32x30x30x24 activations, with their gradient."""

    def loss(x: Array, gain: Array) -> Array:
        y = (x - x.mean((0, 1, 2))) * lax.rsqrt(x.var((0, 1, 2)) + 1e-5) * gain
        return jnp.mean(jax.nn.relu(y) ** 2)

    return jax.value_and_grad(loss, (0, 1)), (_f32(32, 30, 30, 24), 1 + _f32(24) / 8), 1e-3


@WORKLOADS.add("memory")
def kmeans_step_f64() -> Case:
    """Assign 20,000 points in five dimensions to 30 centres, and move the centres."""

    def fn(points: Array, centres: Array) -> Array:
        nearest = jnp.argmin(((points[:, None] - centres) ** 2).sum(-1), axis=1)
        counts = jnp.zeros(30).at[nearest].add(1)
        return jnp.zeros_like(centres).at[nearest].add(points) / counts[:, None]

    return fn, (_f64(20_000, 5), _f64(30, 5)), 1e-10


@WORKLOADS.add("memory")
def option_prices_f64() -> Case:
    """Black-Scholes prices and deltas of 200,001 options."""

    def total(spot: Array, strike: Array, years: Array) -> Array:
        spread = 0.3 * jnp.sqrt(years)
        d = (jnp.log(spot / strike) + 0.05 * years) / spread + spread / 2
        cdf = jax.scipy.stats.norm.cdf
        return jnp.sum(spot * cdf(d) - strike * jnp.exp(-0.05 * years) * cdf(d - spread))

    args = tuple(np.exp(_f64(200_001, scale=0.2, seed=seed)) for seed in range(3))
    return jax.value_and_grad(total), args, 1e-10


@WORKLOADS.add("memory")
def rotary_bf16() -> Case:
    """RMS normalisation, rotary embedding and a change of layout, in bfloat16."""

    def fn(x: Array, angles: Array) -> Array:
        wide = x.astype(jnp.float32)
        wide *= lax.rsqrt(jnp.mean(wide * wide, -1, keepdims=True) + 1e-6)
        even, odd = wide[..., ::2], wide[..., 1::2]
        cos, sin = jnp.cos(angles)[:, None], jnp.sin(angles)[:, None]
        turned = jnp.stack([even * cos - odd * sin, even * sin + odd * cos], -1)
        return turned.reshape(x.shape).transpose(0, 2, 1, 3).astype(x.dtype)

    return fn, (_f32(4, 300, 12, 64).astype(jnp.bfloat16), _f32(300, 32)), 1e-2


@WORKLOADS.add("memory")
def complex_propagation() -> Case:
    """Eight split steps of a nonlinear Schrodinger equation on a 192x192 grid."""

    def fn(field: Array, phase: Array) -> Array:
        def step(_: Array, u: Array) -> Array:
            u = u * jnp.exp(0.1j * (u * u.conj()).real)
            return jnp.fft.ifft2(jnp.fft.fft2(u) * jnp.exp(1j * phase))

        return lax.fori_loop(0, 8, step, field)

    field = (_f32(192, 192) + 1j * _f32(192, 192, seed=1)).astype(np.complex64)
    return fn, (field, _f32(192, 192, seed=2)), 1e-3


@WORKLOADS.add("dense")
def gaussian_process_f64() -> Case:
    """The marginal likelihood of a Gaussian process on 300 points, and its gradient."""

    def loss(scales: Array, x: Array, y: Array) -> Array:
        offsets = (x[:, None] - x) * scales
        root = jnp.linalg.cholesky(jnp.exp(-(offsets**2).sum(-1)) + 0.1 * jnp.eye(len(x)))
        z = jax.scipy.linalg.solve_triangular(root, y, lower=True)
        return z @ z / 2 + jnp.log(jnp.diag(root)).sum()

    return jax.value_and_grad(loss), (np.ones(3), _f64(300, 3), _f64(300)), 1e-8


@WORKLOADS.add("dense")
def separable_block_grad() -> Case:
    """A strided, a depthwise and a pointwise convolution in NCHW, with their gradients."""

    def loss(kernels: Tree, x: Array) -> Array:
        x = jax.nn.silu(lax.conv(x, kernels[0], (2, 2), "SAME"))
        x = lax.conv_general_dilated(x, kernels[1], (1, 1), "SAME", feature_group_count=48)
        return jnp.mean(lax.conv(jax.nn.silu(x), kernels[2], (1, 1), "SAME") ** 2)

    kernels = _f32(48, 3, 5, 5, scale=0.1), _f32(48, 1, 3, 3, scale=0.3), _f32(64, 48, 1, 1) / 7
    return jax.value_and_grad(loss), (kernels, _f32(8, 3, 56, 56)), 1e-3


@WORKLOADS.add("dense")
def per_example_grads() -> Case:
    """Clipped gradients of a 50-100-3 MLP for each of 200 examples."""

    def loss(params: Tree, x: Array) -> Array:
        return jnp.sum((jnp.tanh(x @ params[0]) @ params[1]) ** 2)

    def fn(params: Tree, xs: Array) -> Tree:
        grads = jax.vmap(jax.grad(loss), (None, 0))(params, xs)
        norms = jnp.sqrt(sum((g * g).sum((1, 2)) for g in grads))
        return [(g / jnp.maximum(norms, 1)[:, None, None]).mean(0) for g in grads]

    return fn, ((_f32(50, 100, scale=0.1), _f32(100, 3, scale=0.1)), _f32(200, 50)), 1e-4


@WORKLOADS.add("dense")
def skinny_products() -> Case:
    """Five power iterations with a 1500x1100 matrix, on one vector and on three."""

    def fn(a: Array, one: Array, three: Array) -> Tree:
        for _ in range(5):
            one, three = a.T @ (a @ one), a.T @ (a @ three)
        return one, three

    return fn, (_f32(1500, 1100, scale=0.02), _f32(1100), _f32(1100, 3)), 1e-4


@WORKLOADS.add("dense")
def distilgpt2_decoding() -> Case:
    """Decode eight tokens with a key-value cache, on random weights of distilgpt2's sizes."""
    width, heads, steps = 768, 12, 8

    def block(x: Array, layer: Tree, cache: Array, position: Array) -> tuple[Array, Array]:
        query, *pair = (jax.nn.standardize(x) @ layer[0]).reshape(3, heads, -1)
        cache = cache.at[:, :, position].set(jnp.stack(pair))
        scores = jnp.einsum("hd,htd->ht", query, cache[0]) / 8
        weights = jax.nn.softmax(scores, where=jnp.arange(cache.shape[2]) <= position)
        x += jnp.einsum("ht,htd->hd", weights, cache[1]).ravel() @ layer[1]
        return x + jax.nn.gelu(jax.nn.standardize(x) @ layer[2]) @ layer[3], cache

    def fn(embedding: Array, layers: Tree, caches: Tree) -> Array:
        def step(state: Tree, position: Array) -> Tree:
            token, caches = state
            x, updated = embedding[token], []
            for layer, cache in zip(layers, caches, strict=True):
                x, cache = block(x, layer, cache, position)
                updated.append(cache)
            token = jnp.argmax(embedding @ jax.nn.standardize(x))
            return (token, updated), token

        return lax.scan(step, (0, caches), 56 + jnp.arange(steps))[1]

    shapes = (width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)
    layers = [[_f32(*shape, scale=0.02, seed=seed) for shape in shapes] for seed in range(6)]
    caches = [_f32(2, heads, 64, width // heads, seed=seed) for seed in range(6)]
    return fn, (_f32(50257, width, scale=0.02), layers, caches), 0.0


@WORKLOADS.add("irregular")
def histogram_and_search() -> Case:
    """Bin 200,000 values among 500 uneven edges, and interpolate between the edges."""

    def fn(x: Array, edges: Array) -> Tree:
        bins = jnp.searchsorted(edges, x)
        return jnp.bincount(bins, length=501), jnp.interp(x, edges, jnp.sin(edges))

    return fn, (_f32(200_000), np.sort(_f32(500))), 1e-4


@WORKLOADS.add("irregular")
def bilinear_warp_grad() -> Case:
    """Sample a 256x256 image at displaced points, and differentiate through the sampling."""

    def loss(image: Array, flow: Array) -> Array:
        where = jnp.indices(image.shape, image.dtype) + flow
        return jnp.sum(jax.scipy.ndimage.map_coordinates(image, list(where), order=1) ** 2)

    return jax.grad(loss, (0, 1)), (_f32(256, 256), _f32(2, 256, 256, scale=3)), 1e-4


@WORKLOADS.add("irregular")
def particle_resample_f64() -> Case:
    """Shuffle 50,000 weighted particles, resample them, and take their median."""

    def fn(key_data: Array, particles: Array, log_weights: Array) -> Tree:
        order = jax.random.permutation(jax.random.wrap_key_data(key_data), len(particles))
        ladder = jnp.cumsum(jax.nn.softmax(log_weights[order]))
        chosen = jnp.searchsorted(ladder, (jnp.arange(len(ladder)) + 0.5) / len(ladder))
        return jnp.median(particles[order][chosen], axis=0)

    return fn, (np.uint32([3, 4]), _f64(50_000, 3), _f64(50_000)), 1e-9


@WORKLOADS.add("irregular")
def overlapping_pool_grad() -> Case:
    """A 3x3 max pool of stride 2 and an average pool, with their gradient, in NCHW."""

    def loss(x: Array) -> Array:
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 3, 3), (1, 1, 2, 2), "SAME")
        x = lax.reduce_window(x, 0.0, lax.add, (1, 1, 3, 3), (1, 1, 1, 1), "SAME")
        return jnp.sum(x * x)

    return jax.grad(loss), (_f32(8, 32, 56, 56),), 1e-4
