"""Benchmark workloads that a JAX backend is judged on.

``WORKLOADS`` maps a name to ``(group, builder)``; ``builder()`` returns
``(fn, args, tol)``. ``fn`` is pure and meant for ``jax.jit``, ``args`` are seeded
NumPy pytrees, and ``tol`` bounds ``max|got - ref| / max|ref|`` for each
floating-point output leaf. Integer outputs must match exactly.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tilerun_bench.workloads import Case, Tree, Workloads

WORKLOADS = Workloads()


def _normal(rng: np.random.Generator, *shape: int, scale: float = 1.0) -> np.ndarray:
    return (scale * rng.standard_normal(shape)).astype(np.float32)


def _weight(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return _normal(rng, *shape, scale=float(np.prod(shape[:-1])) ** -0.5)


def _ints(rng: np.random.Generator, high: int, *shape: int) -> np.ndarray:
    return rng.integers(0, high, shape, dtype=np.int32)


def _cross_entropy(logits: Array, labels: Array) -> Array:
    log_p = jax.nn.log_softmax(logits)
    return -jnp.take_along_axis(log_p, labels[..., None], axis=-1).mean()


def _layer_norm(x: Array, gain: Array, bias: Array) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    variance = (centred**2).mean(-1, keepdims=True)
    return centred * lax.rsqrt(variance + 1e-5) * gain + bias


def _attend(q: Array, k: Array, v: Array, visible: Array) -> Array:
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * q.shape[-1] ** -0.5
    weights = jax.nn.softmax(jnp.where(visible, scores, -1e30))
    return jnp.einsum("bhqk,bkhd->bqhd", weights, v)


def _train_case(loss_fn: Callable[..., Array], params: Tree, batch: Tree, tol: float) -> Case:
    """Wrap a loss in an SGD step whose returned momentum exposes the gradients."""

    def step(params: Tree, momentum: Tree, batch: Tree) -> Tree:
        loss, grads = jax.value_and_grad(loss_fn)(params, *batch)
        momentum = jax.tree.map(lambda m, g: 0.9 * m + g, momentum, grads)
        params = jax.tree.map(lambda p, m: p - 0.01 * m, params, momentum)
        return loss, params, momentum

    return step, (params, jax.tree.map(np.zeros_like, params), batch), tol


# Loops: many iterations of a small body.


@WORKLOADS.add("loops")
def ode_rk4() -> Case:
    """Integrate an SEIR epidemic for 5000 RK4 steps, keeping the trajectory."""
    rng = np.random.default_rng(1)
    dt = 0.02

    def fn(y0: Array, rates: Array) -> Array:
        def slope(y: Array) -> Array:
            exposed = rates[0] * y[0] * y[2]
            ill = rates[1] * y[1]
            cured = rates[2] * y[2]
            return jnp.stack([-exposed, exposed - ill, ill - cured, cured])

        def step(y: Array, _: None) -> tuple[Array, Array]:
            k1 = slope(y)
            k2 = slope(y + dt / 2 * k1)
            k3 = slope(y + dt / 2 * k2)
            k4 = slope(y + dt * k3)
            y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
            return y, y

        return lax.scan(step, y0, length=5000)[1]

    rates = np.array([0.6, 0.25, 0.12], np.float32) + _normal(rng, 3, scale=0.01)
    return fn, (np.array([0.99, 0.005, 0.005, 0.0], np.float32), rates), 1e-4


@WORKLOADS.add("loops")
def kalman_filter() -> Case:
    """Filter 2000 planar position fixes with a four-state motion model."""
    rng = np.random.default_rng(2)

    def fn(f: Array, h: Array, q: Array, r: Array, fixes: Array) -> Tree:
        def step(state: Tree, z: Array) -> Tree:
            mean, cov = state
            mean, cov = f @ mean, f @ cov @ f.T + q
            cross = cov @ h.T
            s = h @ cross + r
            det = s[0, 0] * s[1, 1] - s[0, 1] * s[1, 0]
            s_inv = jnp.array([[s[1, 1], -s[0, 1]], [-s[1, 0], s[0, 0]]]) / det
            gain, error = cross @ s_inv, z - h @ mean
            mean, cov = mean + gain @ error, cov - gain @ (h @ cov)
            log_lik = -0.5 * (error @ s_inv @ error + jnp.log(det))
            return (mean, cov), (mean, log_lik)

        start = jnp.zeros(4, f.dtype), jnp.eye(4, dtype=f.dtype)
        means, log_liks = lax.scan(step, start, fixes)[1]
        return means, log_liks.sum()

    eye = np.eye(4, dtype=np.float32)
    motion = eye + 0.1 * np.eye(4, k=2, dtype=np.float32)
    fixes = _normal(rng, 2000, 2, scale=0.1).cumsum(0) + _normal(rng, 2000, 2) / 2
    return fn, (motion, eye[:2].copy(), eye / 100, eye[:2, :2] / 4, fixes), 1e-4


@WORKLOADS.add("loops")
def hmc_logistic() -> Case:
    """Draw 100 HMC samples (8 leapfrog steps each) for a logistic regression."""
    rng = np.random.default_rng(3)
    eps = 0.03

    def fn(x: Array, y: Array, momenta: Array, log_u: Array) -> Array:
        def energy(w: Array) -> Array:
            z = x @ w
            return jnp.sum(jax.nn.softplus(z) - y * z) + 0.5 * w @ w

        def leapfrog(_: Array, state: Tree) -> Tree:
            w, p = state
            w = w + eps / 2 * p
            p = p - eps * jax.grad(energy)(w)
            return w + eps / 2 * p, p

        def draw(w: Array, noise: Tree) -> tuple[Array, Array]:
            p, threshold = noise
            new_w, new_p = lax.fori_loop(0, 8, leapfrog, (w, p))
            drop = energy(w) - energy(new_w) + 0.5 * (p @ p - new_p @ new_p)
            w = jnp.where(threshold < drop, new_w, w)
            return w, w

        return lax.scan(draw, jnp.zeros_like(x[0]), (momenta, log_u))[1]

    x = _normal(rng, 128, 8)
    y = (x @ _normal(rng, 8, scale=0.5) > rng.logistic(size=128)).astype(np.float32)
    # Thresholds stay clear of zero, so rounding cannot flip an acceptance.
    log_u = np.log(rng.uniform(0.01, 0.9, 100)).astype(np.float32)
    return fn, (x, y, _normal(rng, 100, 8), log_u), 1e-4


@WORKLOADS.add("loops")
def gru_grad() -> Case:
    """Backpropagate through 256 steps of a 32-unit GRU with batch 4."""
    rng = np.random.default_rng(4)

    def loss(params: Tree, xs: Array, targets: Array) -> Array:
        def cell(h: Array, x: Array) -> tuple[Array, Array]:
            xr, xz, xn = jnp.split(x @ params["wx"] + params["b"], 3, axis=-1)
            hr, hz, hn = jnp.split(h @ params["wh"], 3, axis=-1)
            reset, keep = jax.nn.sigmoid(xr + hr), jax.nn.sigmoid(xz + hz)
            h = keep * h + (1 - keep) * jnp.tanh(xn + reset * hn)
            return h, h

        hs = lax.scan(cell, jnp.zeros((4, 32), xs.dtype), xs)[1]
        return jnp.mean((hs @ params["out"] - targets) ** 2)

    params = {
        "wx": _weight(rng, 8, 96),
        "wh": _weight(rng, 32, 96),
        "b": _normal(rng, 96, scale=0.1),
        "out": _weight(rng, 32, 1),
    }
    data = _normal(rng, 256, 4, 8), _normal(rng, 256, 4, 1)
    return jax.value_and_grad(loss), (params, *data), 1e-4


@WORKLOADS.add("loops")
def hmm_viterbi() -> Case:
    """Decode the best 4000-step path of a 16-state HMM."""
    rng = np.random.default_rng(5)

    def fn(transition: Array, emission: Array, symbols: Array) -> Tree:
        def forward(score: Array, symbol: Array) -> tuple[Array, Array]:
            options = score[:, None] + transition
            return options.max(0) + emission[symbol], options.argmax(0)

        def backward(state: Array, pointers: Array) -> tuple[Array, Array]:
            return pointers[state], state

        score, pointers = lax.scan(forward, jnp.zeros_like(transition[0]), symbols)
        path = lax.scan(backward, score.argmax(), pointers, reverse=True)[1]
        return score.max(), path

    def log_probs(*shape: int) -> np.ndarray:
        # Multiples of 1/64 add exactly, so every backend sees the same ties.
        p = rng.dirichlet(np.ones(shape[1]), shape[0])
        return (np.round(64 * np.log(p)) / 64).astype(np.float32)

    return fn, (log_probs(16, 16), log_probs(32, 16), _ints(rng, 32, 4000)), 0.0


@WORKLOADS.add("loops")
def conjugate_gradient() -> Case:
    """Solve a 32x32 screened Poisson problem with a data-dependent while loop."""
    rng = np.random.default_rng(6)

    def operator(u: Array) -> Array:
        p = jnp.pad(u, 1)
        return 4.01 * u - p[:-2, 1:-1] - p[2:, 1:-1] - p[1:-1, :-2] - p[1:-1, 2:]

    def fn(b: Array) -> Array:
        initial = jnp.sum(b * b)

        def unconverged(state: Tree) -> Array:
            return (state[3] > 1e-12 * initial) & (state[4] < 500)

        def iterate(state: Tree) -> Tree:
            x, r, p, rr, count = state
            ap = operator(p)
            alpha = rr / jnp.sum(p * ap)
            x, r = x + alpha * p, r - alpha * ap
            new_rr = jnp.sum(r * r)
            return x, r, r + new_rr / rr * p, new_rr, count + 1

        start = jnp.zeros_like(b), b, b, initial, 0
        return lax.while_loop(unconverged, iterate, start)[0]

    return fn, (_normal(rng, 32, 32),), 1e-4


# Memory: elementwise and reduction chains that reward fusion.


@WORKLOADS.add("memory")
def softmax_xent() -> Case:
    """Softmax cross-entropy and its gradient over 512x4096 logits."""
    rng = np.random.default_rng(7)
    args = _normal(rng, 512, 4096, scale=2.0), _ints(rng, 4096, 512)
    return jax.value_and_grad(_cross_entropy), args, 1e-5


@WORKLOADS.add("memory")
def layernorm_fwd_bwd() -> Case:
    """Layer normalisation of 2048x512 activations, forward and backward."""
    rng = np.random.default_rng(8)

    def fn(x: Array, gain: Array, bias: Array, cotangent: Array) -> Tree:
        y, pullback = jax.vjp(_layer_norm, x, gain, bias)
        return y, pullback(cotangent)

    x, cotangent = _normal(rng, 2048, 512), _normal(rng, 2048, 512)
    gain, bias = 1 + _normal(rng, 512, scale=0.1), _normal(rng, 512, scale=0.1)
    return fn, (x, gain, bias, cotangent), 1e-4


@WORKLOADS.add("memory")
def adam_update() -> Case:
    """Norm-clipped AdamW on a 48-leaf pytree of 1.2M parameters."""
    rng = np.random.default_rng(9)
    shapes = [(128, 384), (384,), (384, 128), (128,)] * 12

    def fn(params: Tree, grads: Tree, m: Tree, v: Tree, step: Array) -> Tree:
        norm = jnp.sqrt(sum(jnp.sum(g * g) for g in grads))
        grads = [g * jnp.minimum(1.0, 100.0 / norm) for g in grads]
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
        v = jax.tree.map(lambda v, g: 0.99 * v + 0.01 * g * g, v, grads)

        def update(p: Array, m: Array, v: Array) -> Array:
            direction = m / (1 - 0.9**step) / (jnp.sqrt(v / (1 - 0.99**step)) + 1e-8)
            return p - 0.01 * (direction + 0.01 * p)

        return jax.tree.map(update, params, m, v), m, v

    params, grads, m, root_v = (
        [_normal(rng, *shape, scale=0.1) for shape in shapes] for _ in range(4)
    )
    v = [x * x + 1e-4 for x in root_v]
    return fn, (params, grads, m, v, np.float32(10)), 1e-5


@WORKLOADS.add("memory")
def heat_stencil() -> Case:
    """Twenty periodic five-point diffusion steps on a 512x512 grid."""
    rng = np.random.default_rng(10)

    def step(_: Array, u: Array) -> Array:
        around = sum(jnp.roll(u, shift, axis) for shift in (1, -1) for axis in (0, 1))
        return u + 0.2 * (around - 4 * u)

    def fn(u: Array) -> Array:
        return lax.fori_loop(0, 20, step, u)

    return fn, (_normal(rng, 512, 512),), 1e-5


@WORKLOADS.add("memory")
def nbody_forces() -> Case:
    """Softened all-pairs gravity for 1024 bodies."""
    rng = np.random.default_rng(11)

    def fn(position: Array, mass: Array) -> Array:
        offset = position[None] - position[:, None]
        inverse = lax.rsqrt(jnp.sum(offset**2, -1) + 0.01)
        return jnp.sum(offset * (mass * inverse**3)[..., None], axis=1)

    mass = rng.uniform(0.5, 1.5, 1024).astype(np.float32)
    return fn, (_normal(rng, 1024, 3), mass), 1e-4


@WORKLOADS.add("memory")
def mixture_log_likelihood() -> Case:
    """Value and gradient of a 16-component diagonal Gaussian mixture."""
    rng = np.random.default_rng(12)

    def log_lik(params: Tree, x: Array) -> Array:
        logits, means, log_scales = params
        z = (x[:, None] - means) * jnp.exp(-log_scales)
        log_p = jnp.sum(-0.5 * z * z - log_scales, -1) + jax.nn.log_softmax(logits)
        return jax.nn.logsumexp(log_p, axis=-1).mean()

    params = _normal(rng, 16), _normal(rng, 16, 8), _normal(rng, 16, 8, scale=0.2)
    return jax.value_and_grad(log_lik), (params, _normal(rng, 8192, 8)), 1e-4


# Dense: matrix products and convolutions.


@WORKLOADS.add("dense")
def mlp_train() -> Case:
    """One training step of a 784-512-256-10 MLP with batch 128."""
    rng = np.random.default_rng(13)

    def loss(layers: Tree, x: Array, labels: Array) -> Array:
        for w, b in layers[:-1]:
            x = jax.nn.gelu(x @ w + b)
        w, b = layers[-1]
        return _cross_entropy(x @ w + b, labels)

    layers = [
        (_weight(rng, m, n), _normal(rng, n, scale=0.1))
        for m, n in [(784, 512), (512, 256), (256, 10)]
    ]
    batch = _normal(rng, 128, 784), _ints(rng, 10, 128)
    return _train_case(loss, layers, batch, 1e-4)


def _block_params(rng: np.random.Generator, width: int) -> Tree:
    def norm() -> Tree:
        return 1 + _normal(rng, width, scale=0.1), _normal(rng, width, scale=0.1)

    return {
        "norm1": norm(),
        "norm2": norm(),
        "qkv": _weight(rng, width, 3 * width),
        "proj": _weight(rng, width, width),
        "up": _weight(rng, width, 4 * width),
        "down": _weight(rng, 4 * width, width),
    }


def _project_qkv(p: Tree, x: Array, heads: int) -> list[Array]:
    parts = jnp.split(_layer_norm(x, *p["norm1"]) @ p["qkv"], 3, axis=-1)
    return [part.reshape(*x.shape[:2], heads, -1) for part in parts]


def _finish_block(p: Tree, x: Array, attended: Array) -> Array:
    x = x + attended.reshape(x.shape) @ p["proj"]
    return x + jax.nn.gelu(_layer_norm(x, *p["norm2"]) @ p["up"]) @ p["down"]


@WORKLOADS.add("dense")
def transformer_train() -> Case:
    """One training step of a causal transformer block (4x128 tokens, width 128)."""
    rng = np.random.default_rng(14)

    def loss(p: Tree, x: Array, target: Array) -> Array:
        q, k, v = _project_qkv(p, x, 4)
        attended = _attend(q, k, v, jnp.tri(128, dtype=bool))
        return jnp.mean((_finish_block(p, x, attended) - target) ** 2)

    batch = _normal(rng, 4, 128, 128), _normal(rng, 4, 128, 128)
    return _train_case(loss, _block_params(rng, 128), batch, 1e-4)


@WORKLOADS.add("dense")
def cnn_train() -> Case:
    """One training step of a two-layer max-pooled CNN on 32 28x28 images."""
    rng = np.random.default_rng(15)
    layout, window = ("NHWC", "HWIO", "NHWC"), (1, 2, 2, 1)

    def loss(params: Tree, x: Array, labels: Array) -> Array:
        for kernel, bias in params["convs"]:
            x = lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout)
            x = jax.nn.relu(x + bias)
            x = lax.reduce_window(x, -jnp.inf, lax.max, window, window, "VALID")
        return _cross_entropy(x.reshape(len(x), -1) @ params["head"], labels)

    params = {
        "convs": [
            (_weight(rng, 3, 3, m, n), _normal(rng, n, scale=0.1)) for m, n in [(1, 16), (16, 32)]
        ],
        "head": _weight(rng, 7 * 7 * 32, 10),
    }
    batch = _normal(rng, 32, 28, 28, 1), _ints(rng, 10, 32)
    # Loose: rounding can move a max-pool winner, and its gradient with it.
    return _train_case(loss, params, batch, 5e-3)


@WORKLOADS.add("dense")
def batched_small_matmul() -> Case:
    """Propagate 8192 independent 6x6 covariances: ``A P A^T + Q``."""
    rng = np.random.default_rng(16)

    def fn(a: Array, p: Array, q: Array) -> Array:
        return a @ p @ a.mT + q

    args = _normal(rng, 8192, 6, 6), _normal(rng, 8192, 6, 6), _normal(rng, 6, 6)
    return fn, args, 1e-5


@WORKLOADS.add("dense")
def causal_attention() -> Case:
    """Causal attention over 512 tokens with 8 heads of 64 features."""
    rng = np.random.default_rng(17)

    def fn(q: Array, k: Array, v: Array) -> Array:
        return _attend(q, k, v, jnp.tri(512, dtype=bool))

    return fn, tuple(_normal(rng, 1, 512, 8, 64) for _ in range(3)), 1e-5


@WORKLOADS.add("dense")
def decode_step() -> Case:
    """Decode one token through four blocks with a 512-slot KV cache."""
    rng = np.random.default_rng(18)

    def fn(params: Tree, caches: Tree, token: Array, position: Array) -> Tree:
        x = params["embed"][token][None, None]
        visible = jnp.arange(512) <= position
        new_caches = []
        for p, (keys, values) in zip(params["blocks"], caches, strict=True):
            q, k, v = _project_qkv(p, x, 4)
            keys = lax.dynamic_update_slice_in_dim(keys, k, position, 1)
            values = lax.dynamic_update_slice_in_dim(values, v, position, 1)
            x = _finish_block(p, x, _attend(q, keys, values, visible))
            new_caches.append((keys, values))
        return params["embed"] @ x[0, 0], new_caches

    params = {
        "embed": _normal(rng, 2048, 256),
        "blocks": [_block_params(rng, 256) for _ in range(4)],
    }
    caches = [tuple(_normal(rng, 1, 512, 4, 64) for _ in "kv") for _ in range(4)]
    return fn, (params, caches, np.int32(17), np.int32(300)), 1e-4


# Irregular: indexing, ordering, prefix sums and random bits.


@WORKLOADS.add("irregular")
def graph_segment_sum() -> Case:
    """Mean-aggregate weighted messages over 100k edges into 10k nodes."""
    rng = np.random.default_rng(19)

    def fn(nodes: Array, weight: Array, source: Array, target: Array) -> Array:
        total = jax.ops.segment_sum(nodes[source] * weight, target, len(nodes))
        degree = jax.ops.segment_sum(jnp.ones_like(weight), target, len(nodes))
        return total / jnp.maximum(degree, 1)

    edges = _ints(rng, 10_000, 100_000), _ints(rng, 10_000, 100_000)
    return fn, (_normal(rng, 10_000, 32), _normal(rng, 100_000, 1), *edges), 1e-5


@WORKLOADS.add("irregular")
def embedding_grad() -> Case:
    """Gradient of a bag-of-words embedding with Zipf-distributed tokens."""
    rng = np.random.default_rng(20)

    def loss(table: Array, tokens: Array, target: Array) -> Array:
        return jnp.mean((jnp.tanh(table[tokens].mean(1)) - target) ** 2)

    tokens = (rng.zipf(1.2, (512, 32)) % 20_000).astype(np.int32)
    args = _normal(rng, 20_000, 64), tokens, _normal(rng, 512, 64)
    return jax.value_and_grad(loss), args, 1e-4


@WORKLOADS.add("irregular")
def sort_argsort() -> Case:
    """Sort 64 rows of 1024 values and stably rank one vector of 65536."""
    rng = np.random.default_rng(21)

    def fn(rows: Array, scores: Array) -> Tree:
        return jnp.sort(rows), jnp.argsort(scores)

    return fn, (_normal(rng, 64, 1024), _normal(rng, 65_536)), 0.0


@WORKLOADS.add("irregular")
def top_k_logits() -> Case:
    """Keep and renormalise the best 40 of 32000 logits for 32 sequences."""
    rng = np.random.default_rng(22)

    def fn(logits: Array) -> Tree:
        values, indices = lax.top_k(logits, 40)
        return jax.nn.softmax(values / 0.8), indices

    return fn, (_normal(rng, 32, 32_000),), 1e-5


@WORKLOADS.add("irregular")
def cumulative_sums() -> Case:
    """A 512x1024 summed-area table and the offsets of 500k ragged rows."""
    rng = np.random.default_rng(23)

    def fn(image: Array, lengths: Array) -> Tree:
        return image.cumsum(0).cumsum(1), lengths.cumsum()

    image = rng.random((512, 1024), dtype=np.float32)
    return fn, (image, _ints(rng, 100, 500_000)), 1e-4


@WORKLOADS.add("irregular")
def threefry_normal() -> Case:
    """Draw 512k normal variates from a threefry key."""
    rng = np.random.default_rng(24)

    def fn(key_data: Array) -> Array:
        key = jax.random.wrap_key_data(key_data, impl="threefry2x32")
        return jax.random.normal(key, (512, 1024), jnp.float32)

    return fn, (rng.integers(0, 2**32, 2, dtype=np.uint32),), 1e-4
