"""Programs over eight devices.

``CASES`` maps a name to a builder of ``(fn, args, tol)``, as in standard.py. It is called once for
each platform, whose first device is then JAX's default.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from tilerun_bench.workloads import Builder, Case

CASES: dict[str, Builder] = {}


def _case(builder: Builder) -> Builder:
    CASES[builder.__name__] = builder
    return builder


def _mesh(order: Any = range(8), **axes: int) -> Mesh:
    devices = np.array(jax.devices(jax.config.jax_default_device.platform))
    return Mesh(devices[list(order)].reshape(*axes.values()), tuple(axes))


def _put(mesh: Mesh, spec: P, *shape: int) -> Array:
    values = np.random.default_rng(shape).standard_normal(shape).astype(np.float32)
    return jax.device_put(values, NamedSharding(mesh, spec))


@_case
def data_and_tensor_parallel_mlp() -> Case:
    mesh = _mesh(data=4, model=2)
    weights = _put(mesh, P(None, "model"), 32, 64), _put(mesh, P("model"), 64, 16)

    def loss(weights: Any, x: Array) -> Array:
        return jnp.mean((jax.nn.gelu(x @ weights[0]) @ weights[1]) ** 2)

    return jax.value_and_grad(loss), (weights, _put(mesh, P("data"), 64, 32)), 1e-4


@_case
def fully_sharded_layers_in_a_scan() -> Case:
    mesh = _mesh(data=8)

    def loss(layers: Array, x: Array) -> Array:
        return lax.scan(lambda h, w: (jnp.tanh(h @ w / 6), None), x, layers)[0].sum()

    args = _put(mesh, P(None, "data"), 3, 32, 32), _put(mesh, P("data"), 16, 32)
    return jax.grad(loss), args, 1e-4


@_case
def convolution_across_shard_borders() -> Case:
    mesh = _mesh(rows=4, columns=2)

    def loss(image: Array, kernel: Array) -> Array:
        return jnp.sum(lax.conv(image, kernel, (1, 1), "SAME") ** 2)

    image = _put(mesh, P(None, None, "rows", "columns"), 2, 3, 32, 16)
    return jax.grad(loss, (0, 1)), (image, _put(mesh, P(), 4, 3, 5, 3)), 1e-4


@_case
def halo_is_refreshed_after_an_update_in_place() -> Case:
    mesh = _mesh(rows=8)

    def step(_: Array, u: Array) -> Array:
        u = u.at[7:9].add(1.0)
        return u.at[1:-1].set((u[:-2] + u[2:]) / 2)

    return lambda u: lax.fori_loop(0, 9, step, u), (_put(mesh, P("rows"), 64, 4),), 1e-5


@_case
def uneven_shards_hide_their_padding() -> Case:
    mesh = _mesh(rows=8)

    def fn(x: Array) -> Any:
        y = lax.with_sharding_constraint(x[:13] - 9, NamedSharding(mesh, P("rows")))
        return y.max(0), jnp.exp(y).sum(0), y.argmin(0), y.T @ y

    return fn, (_put(mesh, P("rows"), 16, 4),), 1e-5


@_case
def resharding_on_a_permuted_mesh() -> Case:
    mesh = _mesh([3, 1, 4, 0, 5, 7, 2, 6], a=2, b=4)

    def fn(x: Array) -> Any:
        specs = P("b", "a"), P(("a", "b")), P(None, "b"), P()
        return [lax.with_sharding_constraint(x * 2, NamedSharding(mesh, s)) for s in specs]

    return fn, (_put(mesh, P("a", "b"), 16, 8),), 0.0


@_case
def manual_collectives() -> Case:
    mesh = _mesh(a=2, b=4)

    def fn(x: Array) -> Any:
        return (
            lax.psum(x, "a") + lax.pmax(x, "b") * lax.axis_index("b"),
            lax.all_gather(x, "b", axis=1, tiled=True),
            lax.psum_scatter(x, "b", tiled=True),
            lax.all_to_all(x, "b", 0, 1, tiled=True),
            lax.ppermute(x, "b", [(0, 1), (1, 2), (2, 3)]),
        )

    spec = P("a", "b")
    mapped = jax.shard_map(fn, mesh=mesh, in_specs=spec, out_specs=spec)
    return mapped, (_put(mesh, spec, 16, 16),), 1e-6


def _transformer_step(mesh: Mesh, batch: P, into: P, out_of: P) -> Case:
    """`into` shards the weights that widen the stream, and `out_of` those that narrow it."""
    width, heads, length, words = 128, 8, 32, 256
    layers = [
        {
            "qkv": [_put(mesh, into, width, width) for _ in range(3)],
            "merge": _put(mesh, out_of, width, width),
            "up": _put(mesh, into, width, 4 * width),
            "down": _put(mesh, out_of, 4 * width, width),
        }
        for _ in range(2)
    ]
    weights = _put(mesh, out_of, words, width), layers
    tokens = np.random.default_rng(0).integers(words, size=(16, length), dtype=np.int32)

    def normed(x: Array) -> Array:
        return jax.nn.standardize(x) / width**0.5

    def pinned(x: Array) -> Any:
        return lax.with_sharding_constraint(x, NamedSharding(mesh, batch))

    def loss(weights: Any, tokens: Array) -> Array:
        table, layers = weights
        x = pinned(table[tokens])
        for layer in layers:
            q, k, v = ((normed(x) @ w).reshape(*tokens.shape, heads, -1) for w in layer["qkv"])
            mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)
            x = pinned(x + mixed @ layer["merge"] / width)
            x = pinned(x + jax.nn.gelu(normed(x) @ layer["up"]) @ layer["down"] / width)
        scores = jax.nn.log_softmax(normed(x) @ table.T)
        return -jnp.mean(scores * jax.nn.one_hot(jnp.roll(tokens, -1, 1), words))

    def step(weights: Any, tokens: Array) -> Any:
        gradients = jax.grad(loss)(weights, tokens)
        return jax.tree.map(lambda w, g: w - 100 * g, weights, gradients)

    return step, (weights, jax.device_put(tokens, NamedSharding(mesh, batch))), 1e-4


@_case
def transformer_data_parallel() -> Case:
    return _transformer_step(_mesh(data=8), P("data"), P(), P())


@_case
def transformer_fully_sharded() -> Case:
    return _transformer_step(_mesh(data=8), P("data"), P("data"), P("data"))


@_case
def transformer_tensor_parallel() -> Case:
    return _transformer_step(_mesh(model=8), P(), P(None, "model"), P("model"))


@_case
def transformer_fully_sharded_and_tensor_parallel() -> Case:
    mesh = _mesh(data=4, model=2)
    return _transformer_step(mesh, P("data"), P("data", "model"), P("model", "data"))
