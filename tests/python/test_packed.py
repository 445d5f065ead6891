"""int4 and uint4 arrays, which a device stores two to a byte."""

import ctypes

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental.layout import Format, Layout
from numpy.testing import assert_array_equal

RNG = np.random.default_rng(0)


@pytest.fixture
def cpu():
    with jax.default_device(jax.devices("tilecpu")[0]):
        yield


def nibbles(*shape, dtype=jnp.int4):
    return RNG.integers(-8, 8, shape).astype(dtype)


def negated(x):
    return (-x).astype(x.dtype)


def run_in_little_memory(fn, *args, **options):
    """Checks that the first argument is never unpacked or copied whole."""
    compiled = jax.jit(fn, **options).lower(*args).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < args[0].size // 4
    return compiled(*jax.device_put(args))


@pytest.mark.parametrize("dtype", [jnp.int4, jnp.uint4])
@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (3, 5), (4, 6), (301, 517), (300, 512)])
def test_any_shape_takes_half_and_computes(device, dtype, shape):
    host = nibbles(*shape, dtype=dtype)
    x = jax.device_put(host)
    y = x + x
    assert x.on_device_size_in_bytes() == y.on_device_size_in_bytes() == (host.size + 1) // 2
    assert_array_equal(x, host)
    assert_array_equal(y, host + host)
    assert_array_equal(jax.device_put(host.T), host.T)
    assert_array_equal(x.T.astype(np.float32), host.T.astype(np.float32))
    assert_array_equal(jax.jit(lambda: jnp.asarray(host))(), host)


def test_the_first_element_is_in_the_low_half(cpu):
    host = np.array([1, -2, 3], jnp.int4)
    for x in (jax.device_put(host), -jax.device_put(negated(host))):
        assert ctypes.string_at(x.block_until_ready().unsafe_buffer_pointer(), 2) == b"\xe1\x03"


def test_statistics_show_half(cpu):
    device = jax.devices("tilecpu")[0]
    before = device.memory_stats()["bytes_in_use"]
    x = jax.device_put(nibbles(1 << 20))
    assert device.memory_stats()["bytes_in_use"] - before <= 1 << 19
    memory = jax.jit(lambda x: -x, donate_argnums=0).lower(x).compile().memory_analysis()
    assert memory.argument_size_in_bytes == memory.output_size_in_bytes == 1 << 19
    assert (memory.alias_size_in_bytes, memory.temp_size_in_bytes) == (1 << 19, 0)


def test_copies_shards_and_layouts(device, platform):
    host = nibbles(len(jax.devices(platform)) * 3, 5)
    x = jax.device_put(host)
    for other in [*jax.devices("tilecpu"), *jax.devices("tilesim")]:
        assert_array_equal(-jax.device_put(x, other), negated(host))
    assert_array_equal(jax.device_put(x, x.sharding.with_memory_kind("pinned_host")), host)

    mesh = jax.sharding.Mesh(jax.devices(platform), "x")
    rows = jax.device_put(host, jax.NamedSharding(mesh, jax.sharding.PartitionSpec("x")))
    assert_array_equal(jax.jit(lambda x: x[::-1] + x)(rows), host[::-1] + host)

    columns = jax.jit(lambda x: -x, out_shardings=Format(Layout((1, 0)), x.sharding))(x)
    assert_array_equal(columns, negated(host))
    assert_array_equal(jax.jit(lambda x: x + x)(columns), negated(host + host))
    back = jax.jit(lambda x: -x, in_shardings=columns.format, out_shardings=x.format)(columns)
    assert back.format == x.format
    assert_array_equal(back, host)


def test_quantising_needs_no_temporary(cpu):
    x = RNG.normal(size=(256, 1024)).astype(np.float32)
    fn = lambda x: jnp.clip(jnp.round(x * 4), -8, 7).astype(jnp.int4)  # noqa: E731
    assert_array_equal(
        run_in_little_memory(fn, x), np.clip(np.round(x * 4), -8, 7).astype(jnp.int4)
    )


@pytest.mark.parametrize("width", [512, 511])
def test_only_what_is_read_is_unpacked(cpu, width):
    table, ids = nibbles(999, width), np.int32([5, 998, 0])
    wide = table.astype(np.float32)
    assert_array_equal(run_in_little_memory(lambda t, i: t.astype("f4")[i], table, ids), wide[ids])
    assert_array_equal(run_in_little_memory(lambda t: t, table), table)

    def unrolled(table):
        return [table[i].astype("f4") for i in range(9)]

    assert_array_equal(run_in_little_memory(unrolled, table), wide[:9])

    def scanned(table):
        return lax.scan(lambda sums, row: (sums + row.astype("f4"), None), wide[0], table)[0]

    assert_array_equal(run_in_little_memory(scanned, table), wide[0] + wide.sum(0))

    def branched(table, i):
        return lax.cond(i > 0, lambda: table[i].astype("f4"), lambda: -table[0].astype("f4"))

    assert_array_equal(run_in_little_memory(branched, table, np.int32(7)), wide[7])


@pytest.mark.parametrize(
    "update",
    [
        lambda cache, row, i: lax.dynamic_update_slice(cache, row[:, None], (0, i, 0)),
        lambda cache, row, i: cache.at[:, i].set(row),
        lambda cache, row, i: lax.fori_loop(i, i + 1, lambda j, c: c.at[:, j].set(row), cache),
    ],
)
def test_rows_are_updated_in_place(cpu, update):
    cache, row = nibbles(4, 500, 64), nibbles(4, 64)
    expected = cache.copy()
    expected[:, 7] = row

    def step(cache, row, i):
        cache = update(cache, row, i)
        return cache, cache.astype(np.int32).sum((0, 1))

    result, sums = run_in_little_memory(step, cache, row, np.int32(7), donate_argnums=0)
    assert_array_equal(result, expected)
    assert_array_equal(sums, expected.astype(np.int32).sum((0, 1)))


def test_an_update_may_start_within_a_byte(cpu):
    x, part = nibbles(200, 64), nibbles(2, 6)
    expected = x.copy()
    expected[3:5, 7:13] = part
    assert_array_equal(jax.jit(lax.dynamic_update_slice)(x, part, (3, 7)), expected)


def test_attention_on_a_packed_cache(cpu):
    q = RNG.normal(size=(1, 1024, 2, 32)).astype(np.float32) / 8
    k, v = nibbles(*q.shape), nibbles(*q.shape)

    @jax.jit
    def attend(q, k, v):
        y = jax.nn.dot_product_attention(q, k.astype("f4"), v.astype("f4"), is_causal=True)
        return y, y.astype(jnp.int4)

    y, rounded = attend(q, k, v)
    np.testing.assert_allclose(y, attend(q, k.astype("f4"), v.astype("f4"))[0], atol=1e-4)
    assert_array_equal(rounded, np.asarray(y).astype(jnp.int4))
