"""Sums in inexact arithmetic, against f64: none stalls, and errors hardly grow with length."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.usefixtures("device")

NARROW = ["bfloat16", "float16", "float8_e5m2"]


@pytest.fixture(params=["JIT", "EVALUATOR"])
def jit(request):
    return functools.partial(jax.jit, compiler_options={"engine": request.param})


def wide(x):
    return np.asarray(x).astype(np.float64)


def small_integers(*shape, dtype):
    """Their sums are exact in f32, so rounding once has one right answer."""
    return np.random.default_rng(0).integers(0, 4, shape).astype(jnp.dtype(dtype))


def assert_rounded_once(got, exact, dtype):
    assert got.dtype == dtype
    assert_array_equal(wide(got), wide(exact.astype(jnp.dtype(dtype))))


def windows(x):
    return lax.reduce_window(x, x.dtype.type(0), lax.add, (1000, 2), (500, 2), "VALID")


def zero(x):
    return np.zeros((), x.dtype)


BINS = np.arange(3000, dtype=np.int32) % 2

# Each takes 3000 x 6 elements, and works on f64 for the exact result.
FOLDS = {
    "columns": lambda x: lax.reduce(x, zero(x), lax.add, (0,)),
    "rows": lambda x: lax.reduce(x.reshape(3, -1), zero(x), lax.add, (1,)),
    "everything": lambda x: lax.reduce(x, zero(x), lax.add, (0, 1)),
    "two at once": lambda x: lax.reduce(
        (x, x[::-1]), (zero(x), zero(x)), lambda a, b: (a[0] + b[0], a[1] + b[1]), (0,)
    )[1],
    "bias gradient": lambda x: jax.vjp(lambda b: x + b, x[0])[1](x)[0],
    "windows": windows,
    "scan down": lambda x: lax.cumsum(x, 0),
    "scan back along": lambda x: lax.cumsum(x.reshape(2, -1), 1, reverse=True),
    "scatter": lambda x: x[:2].at[BINS].add(x),
    "scatter that subtracts": lambda x: x[:2].at[BINS].subtract(x),
    "sparse scatter": lambda x: jnp.ones((20_000, 6), x.dtype).at[BINS * 777].add(x),
}


def exactly(fn, *args):
    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
        return np.asarray(jax.jit(fn)(*map(wide, args)))


@functools.cache
def exact_fold(name):
    return exactly(FOLDS[name], small_integers(3000, 6, dtype="float32"))


@pytest.mark.beside_xla
@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("name", FOLDS)
def test_narrow_floats_are_summed_in_f32(jit, name, dtype):
    got = jit(FOLDS[name])(small_integers(3000, 6, dtype=dtype))
    assert_rounded_once(got, exact_fold(name), dtype)


@pytest.mark.beside_xla
@pytest.mark.parametrize("name", ["columns", "everything", "scan down", "scatter", "windows"])
def test_sharded_sums_round_once(platform, name):
    mesh = jax.sharding.Mesh(jax.devices(platform)[:2], "x")
    x = small_integers(3000, 6, dtype="bfloat16")
    x[1500:] *= -1  # The rounding of each part would show in the difference.
    got = jax.jit(FOLDS[name])(jax.device_put(x, jax.NamedSharding(mesh, jax.P("x"))))
    assert_rounded_once(got, exactly(FOLDS[name], x), "bfloat16")


@pytest.mark.parametrize("dtype", NARROW)
def test_collectives_round_once(platform, dtype):
    mesh = jax.sharding.Mesh(jax.devices(platform), "x")
    parts = np.repeat([2048, 1, -2048], 6000).astype(jnp.dtype(dtype))

    @jax.shard_map(mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"), check_vma=False)
    def sums(x):
        return lax.psum(x, "x"), lax.psum_scatter(x, "x", tiled=True)

    for total in jax.jit(sums)(parts):
        assert_array_equal(wide(total), 1)


def test_a_narrow_product_rounds_once(jit):
    x = np.full(256, 1 + 2**-7, jnp.bfloat16)
    assert_allclose(wide(jit(lax.cumprod)(x)), np.cumprod(wide(x)), rtol=2**-8)


def test_the_gradient_of_a_pool_counts_every_window(jit):
    x = np.zeros(1999, jnp.bfloat16)
    x[999] = 1

    def pool(x):
        return lax.reduce_window(x, -np.inf, lax.max, (1000,), (1,), "VALID")

    assert jit(jax.grad(lambda x: pool(x).astype("float32").sum()))(x)[999] == 1000


STARTS = np.random.default_rng(0).choice(np.int32([-99, -1, 0, 1, 2, 3, 48, 49, 50, 4000]), (2, 40))
SPARSE_UPDATES = {
    "elements": lambda x, u: x.at[STARTS[0], STARTS[1], 7].add(u[:, 0, 0]),
    "middle dimension": lambda x, u: x.at[:3, STARTS[0], :2].add(u.transpose(2, 0, 1)),
    "whole rows": lambda x, u: x.at[:, STARTS[0], STARTS[1]].add(u[:, 0, 0]),
    "batches": lambda x, u: jax.vmap(lambda x, i, u: x.at[i, 1].add(u))(
        x, np.resize(STARTS, (50, 40)), jnp.broadcast_to(u[:, 0, 0], (50, 40))
    ),
    "overlapping windows": lambda x, u: lax.scatter_add(
        x, STARTS.T, u, lax.ScatterDimensionNumbers((1, 2), (0,), (2, 1)), mode="drop"
    ),
}


@pytest.mark.beside_xla
@pytest.mark.parametrize("name", SPARSE_UPDATES)
def test_sparse_updates_land_where_they_should(jit, name):
    x = small_integers(50, 50, 50, dtype="bfloat16") * jnp.bfloat16(256)
    updates = small_integers(40, 2, 3, dtype="bfloat16")
    got = jit(SPARSE_UPDATES[name])(x, updates)
    assert_rounded_once(got, exactly(SPARSE_UPDATES[name], x, updates), "bfloat16")


def test_a_sparse_update_does_not_widen_its_table():
    table = jax.ShapeDtypeStruct((10_000, 256), jnp.bfloat16)
    update = jax.jit(lambda table, ids: table.at[ids].add(1), donate_argnums=0)
    memory = update.lower(table, np.arange(32)).compile().memory_analysis()
    assert memory.temp_size_in_bytes < table.size // 10


DATA = {
    "constant": lambda random, n: np.full(n, 0.1),
    "one sign": lambda random, n: random.uniform(1, 2, n),
    "huge": lambda random, n: random.lognormal(60, 2, n),
    "masked": lambda random, n: np.where(random.random(n) < 0.9, 0, 0.7),
}
LENGTH = 3 << 17
LONG_SUMS = {
    "all": jnp.sum,
    "from an init": lambda x: lax.reduce(x, x.dtype.type(5), lax.add, (0,)),
    "rows": lambda x: x.reshape(16, -1).sum(1),
    "columns": lambda x: x.reshape(-1, 96).sum(0),
    "few columns": lambda x: x[:30_000].reshape(-1, 2).sum(0),
    "windows": lambda x: lax.reduce_window(x, x.dtype.type(0), lax.add, (8192,), (4096,), "VALID"),
    "scan": jnp.cumsum,
    "scan down": lambda x: jnp.cumsum(x.reshape(-1, 16), 0),
    "segments": lambda x: jax.ops.segment_sum(x, np.arange(LENGTH, dtype=np.int32) % 3, 3),
    "dot": lambda x: x @ jnp.full_like(x, 1.1),
}


@functools.cache
def long_case(name, data):
    """The input, the exact result, and XLA:CPU's largest relative error."""
    x = DATA[data](np.random.default_rng(0), LENGTH).astype(np.float32)
    # XLA:CPU counts an init once for each part.
    exact = wide(x).sum() + 5 if name == "from an init" else exactly(LONG_SUMS[name], x)
    with jax.default_device(jax.devices("cpu")[0]):
        return x, exact, relative_error(jax.jit(LONG_SUMS[name])(x), exact)


def relative_error(got, exact):
    return np.max(np.abs(wide(got) - exact) / np.maximum(exact, 1e-30))


@pytest.mark.beside_xla
@pytest.mark.parametrize("name", LONG_SUMS)
def test_long_sums_are_as_accurate_as_xla_s(jit, name):
    fn = jit(LONG_SUMS[name])
    epsilon = np.finfo(np.float32).eps
    for data in DATA:
        x, exact, xla_error = long_case(name, data)
        error = relative_error(fn(x), exact)
        # Within a few roundings, which of two orders comes nearer is chance.
        assert error <= max(2 * xla_error, 4 * epsilon), data
        assert error <= 8 * epsilon, data


def test_a_long_f64_scan_does_not_drift(jit):
    with jax.enable_x64():
        got = jit(jnp.cumsum)(np.full(1_000_000, 0.1))
    assert_allclose(got, np.arange(1, 1_000_001) * 0.1, rtol=2e-15)


@pytest.mark.parametrize("dtype, rtol", [("float32", 1e-5), ("bfloat16", 2**-8)])
def test_a_long_log_sum_does_not_stall(jit, dtype, rtol):
    got = jit(lax.cumlogsumexp)(np.zeros(1_000_000, jnp.dtype(dtype)))
    assert_allclose(wide(got), np.log(np.arange(1, 1_000_001)), rtol=rtol)


@pytest.mark.parametrize("special", [np.inf, -np.inf, np.nan, -0.0])
def test_blocks_keep_special_values(jit, special):
    x = np.full((10_000, 2), -0.0, np.float32)
    x[17] = special
    got = jit(lambda x: lax.reduce(x, np.float32(-0.0), lambda a, b: a + b, (0,)))(x)
    assert_array_equal(got, special)
    assert np.isnan(special) or np.all(np.signbit(got) == np.signbit(special))
    assert_array_equal(jit(lambda x: jnp.cumsum(x, 0))(x)[17:], special)


def test_a_scatter_whose_updates_mostly_meet_in_one_place():
    tenths, segments = np.full(1 << 21, 0.1, np.float32), np.zeros(1 << 21, np.int32)
    sums = jax.jit(lambda x, ids: jax.ops.segment_sum(x, ids, 8192))(tenths, segments)
    assert sums[0] == np.float32(0.1) * (1 << 21)
