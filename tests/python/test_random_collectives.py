"""Random programs of collectives, updates in place and loops, against ``vmap`` on XLA:CPU.

A mistake in combining, in moving starts and dones, or in sharing memory shows as a wrong integer.
"""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.beside_xla

STEPS = [
    lambda a, b: lax.psum(a, "x"),
    lambda a, b: lax.psum(a ^ b, "x"),
    lambda a, b: lax.pmax(a + b, "x"),
    lambda a, b: lax.ppermute(a, "x", [(0, 1), (1, 2), (2, 0)]),
    lambda a, b: lax.all_to_all(a + lax.axis_index("x"), "x", 0, 1, tiled=True).reshape(a.shape),
    lambda a, b: lax.all_gather(a[:1], "x", tiled=True),
    lambda a, b: b.at[1].set(lax.psum_scatter(a, "x")),
    lambda a, b: a * 3 + b + lax.axis_index("x"),
    lambda a, b: lax.dynamic_update_slice(a, b[:1], (b[0, 0] % 3, 0)),
    lambda a, b: jnp.cumsum(a, 1) - b[::-1],
]


def random_program(seed, values, depth=0):
    draw = random.Random(seed)
    values, count = list(values), len(values)
    for _ in range(8 if depth else 16):
        inner = draw.random()
        if depth == 0 and draw.random() < 0.1:
            values[-count:] = lax.fori_loop(
                0, 3, lambda _, carry, inner=inner: random_program(inner, carry, 1), values[-count:]
            )
        else:
            values.append(draw.choice(STEPS)(*draw.choices(values[-6:], k=2)))
    return draw.sample(values[-6:], count)


@pytest.mark.parametrize("seed", range(6))
def test_random_programs(seed):
    platform = ["tilecpu", "tilesim"][seed % 2]
    mesh = jax.sharding.Mesh(jax.devices(platform)[:3], "x")
    width = [2, 2000, 6000][seed % 3]
    arrays = list(np.random.default_rng(seed).integers(0, 99, (3, 9, width), np.int32))

    def program(*values):
        return random_program(seed, values)

    with jax.default_device(jax.devices("cpu")[0]):
        expected = jax.jit(jax.vmap(program, axis_name="x"))(*(x.reshape(3, 3, -1) for x in arrays))
    mapped = jax.shard_map(program, mesh=mesh, in_specs=P("x"), out_specs=P("x"), check_vma=False)
    shards = jax.device_put(arrays, jax.NamedSharding(mesh, P("x")))
    actual = jax.jit(mapped, donate_argnums=range(seed % 4))(*shards)
    assert_array_equal(actual, np.reshape(expected, (3, 9, width)))
