"""Products that read their weights as they are stored, and ragged ones."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

TYPES = ["bfloat16", "float16", "int8", "uint8", "int4", "uint4", "int2"]
TYPES += ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float4_e2m1fn"]
RNG = np.random.default_rng(0)


@pytest.fixture
def cpu():
    with jax.default_device(jax.devices("tilecpu")[0]):
        yield


def whole(*shape, dtype="float32"):
    """Small whole numbers, whose sums of products are exact in any order."""
    dtype = jnp.dtype(dtype)
    low, high = (-3, 4) if jnp.issubdtype(dtype, jnp.floating) else _range_of(dtype)
    return RNG.integers(low, high, shape).astype(dtype)


def _range_of(dtype):
    return jnp.iinfo(dtype).min, int(jnp.iinfo(dtype).max) + 1


def streamed(fn, *args):
    """Runs it, and checks that nothing as large as the weights was made."""
    compiled = jax.jit(fn).lower(*args).compile()
    few_rows = any(a.ndim == 2 and len(a) <= 16 for a in args[:1])
    assert "tilerun.weights_product" in compiled.as_text() or not few_rows
    assert compiled.memory_analysis().temp_size_in_bytes < max(a.size for a in args)
    return compiled(*args)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("dtype", TYPES)
def test_any_number_of_rows_by_weights_of_each_type(cpu, dtype, transposed):
    # Rows of 4-bit integers must fill whole bytes.
    depth, columns = (522, 334) if dtype.endswith("int4") else (523, 333)
    w = whole(*((columns, depth) if transposed else (depth, columns)), dtype=dtype)
    wide = (w.T if transposed else w).astype(np.float64)
    for rows in (1, 2, 5, 6, 7, 16, 23, 70):
        x = whole(rows, depth)
        fn = lambda x, w: x @ (w.T if transposed else w).astype(x.dtype)  # noqa: E731
        assert_array_equal(streamed(fn, x, w), x @ wide)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float8_e4m3fn", "float8_e5m2"])
def test_every_value_of_a_narrow_float_is_read_as_it_is(cpu, dtype):
    bits = np.dtype(f"u{jnp.dtype(dtype).itemsize}")
    values = np.resize(
        np.arange(np.iinfo(bits).max + 1).astype(bits).view(jnp.dtype(dtype)), 1 << 16
    )
    w = np.zeros((64, len(values)), values.dtype)
    w[3] = values
    with np.errstate(invalid="ignore"):
        expected = values.astype(np.float32)
    expected[abs(expected) < np.finfo(np.float32).tiny] = 0
    x = np.ones(64, np.float32)
    assert_array_equal(streamed(lambda x, w: x @ w.astype(x.dtype), x, w), expected)
    assert_array_equal(streamed(lambda x, w: w.astype(x.dtype) @ x, x, w.T.copy()), expected)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("group", [20, 32, 960])
def test_scales_by_group_and_by_column(cpu, group, transposed):
    w, scales = whole(960, 302, dtype="int4"), 2 ** whole(960 // group, 302)
    wide = w.astype(np.float64) * np.repeat(scales, group, 0)

    def fn(x, w, scales):
        if transposed:
            return (
                x
                @ (w.astype(x.dtype).reshape(302, -1, group) * scales[..., None]).reshape(w.shape).T
            )
        return x @ (scales[:, None] * w.astype(x.dtype).reshape(-1, group, 302)).reshape(w.shape)

    stored = (w.T.copy(), scales.T.copy()) if transposed else (w, scales)
    for rows in (1, 5, 60):
        x = whole(rows, 960)
        assert_array_equal(streamed(fn, x, *stored), x @ wide)


@pytest.mark.parametrize("transposed", [False, True])
def test_rows_of_int4_that_end_within_a_byte(cpu, transposed):
    stack, x = whole(5, 523, 523, dtype="int4"), whole(3, 523)

    def fn(x, stack):
        return lax.map(lambda w: x @ (w.T if transposed else w).astype(x.dtype), stack)

    wide = (stack.mT if transposed else stack).astype(np.float64)
    assert_array_equal(streamed(fn, x, stack), x @ wide)


def test_bytes_that_the_program_unpacks_itself(cpu):
    pairs, x = whole(512, 256, dtype="uint8"), whole(3, 512)
    wide = np.stack([pairs & 15, pairs >> 4], -1).reshape(512, 512).astype(np.float64)

    def fn(x, pairs):
        return x @ lax.bitcast_convert_type(pairs, jnp.uint4).reshape(512, 512).astype(x.dtype)

    assert_array_equal(streamed(fn, x, pairs), x @ wide)


@pytest.mark.parametrize(
    ("dtype", "scale_type", "product_type"),
    [
        ("float4_e2m1fn", "float8_e8m0fnu", "bfloat16"),
        ("float4_e2m1fn", "float8_e4m3fn", "bfloat16"),
        ("int4", "bfloat16", "float32"),
        ("int4", "float16", "float32"),
    ],
)
def test_narrow_scales_whose_products_are_exact(cpu, dtype, scale_type, product_type):
    w, x = whole(512, 16, 32, dtype=dtype), whole(3, 512)
    scales = RNG.choice([0.5, 1.875, 3], (512, 16, 1)).astype(jnp.dtype(scale_type))

    def fn(x, w, scales):
        scaled = w.astype(product_type) * scales.astype(product_type)
        return x @ scaled.reshape(512, 512).T.astype(x.dtype)

    wide = w.astype(np.float64) * scales.astype(np.float64)
    assert_array_equal(streamed(fn, x, w, scales), x @ wide.reshape(512, 512).T)


def test_a_product_rounded_to_bf16_stays_rounded(cpu):
    w, x = whole(512, 256, dtype="int8"), whole(2, 512)
    scale = np.full(256, 1.01, jnp.bfloat16)
    result = jax.jit(lambda x, w, s: x @ (w.astype(s.dtype) * s).astype(x.dtype))(x, w, scale)
    assert_array_equal(result, x @ (w.astype(scale.dtype) * scale).astype(np.float64))
    scale = np.full(256, 1.875, jnp.float8_e4m3fn)
    fn = lambda x, w, s: x @ (w.astype("bfloat16") * s.astype("bfloat16")).astype("f4")  # noqa: E731
    rounded = w.astype(jnp.bfloat16) * scale.astype(jnp.bfloat16)
    assert_array_equal(jax.jit(fn)(x, w, scale), x @ rounded.astype(np.float64))


@pytest.mark.parametrize(
    ("dtype", "rows"), [("float32", 3), ("float32", 40), ("int8", 3), ("int4", 3)]
)
def test_a_scan_reads_each_layer_where_it_lies(cpu, dtype, rows):
    stack, x = whole(5, 512, 512, dtype=dtype), whole(rows, 512)

    def fn(x, stack):
        return lax.scan(lambda x, w: (jnp.sign(x @ w.astype(x.dtype)), None), x, stack)[0]

    expected = x
    for w in stack:
        expected = np.sign(expected @ w.astype(np.float64))
    assert_array_equal(streamed(fn, x, stack), expected)
    assert jax.jit(fn).lower(x, stack).compile().memory_analysis().temp_size_in_bytes < 512 * 512


@pytest.mark.parametrize(
    ("spec", "x", "w"),
    [
        ("btd,dhk->bthk", (2, 3, 256), (256, 8, 40)),
        ("hkb,hkd->bd", (8, 40, 3), (8, 40, 256)),
        ("bkh,dhk->db", (3, 40, 8), (256, 8, 40)),
        ("bd,hdk->bhk", (3, 256), (8, 256, 40)),
    ],
)
def test_weights_of_more_dimensions(device, spec, x, w):
    x, w = whole(*x), whole(*w, dtype="bfloat16")
    result = jax.jit(lambda x, w: jnp.einsum(spec, x, w.astype(x.dtype)))(x, w)
    assert_array_equal(result, np.einsum(spec, x, w.astype(np.float64)))


def test_a_long_sum_of_one_sign_does_not_drift(cpu):
    x, w = RNG.random((2, 1 << 16), np.float32), RNG.random((1 << 16, 64)).astype("f2")
    expected = x.astype(np.float64) @ w
    assert_allclose(streamed(lambda x, w: x @ w.astype(x.dtype), x, w), expected, rtol=2e-6)
    assert_allclose(
        streamed(lambda x, w: x @ w.T.astype(x.dtype), x, w.T.copy()), expected, rtol=2e-6
    )


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float64"])
@pytest.mark.parametrize("sizes", [[70, 0, 1, 29], [3, 4, 0, 5], [90, 50, 7, 0], [0, 0, 0, 0]])
def test_ragged_dot_and_its_gradients(device, dtype, sizes):
    x, w, cotangent = (np.sign(whole(*s, dtype=dtype)) for s in [(100, 24), (4, 24, 19), (100, 19)])
    groups = np.searchsorted(np.cumsum(sizes), np.arange(100), "right")
    member = (groups[:, None] == np.arange(4)).astype(np.float64)
    wide_x, wide_w, wide_c = (a.astype(np.float64) for a in (x, w, cotangent))

    def fn(x, w, sizes):
        y, pull = jax.vjp(lambda x, w: lax.ragged_dot(x, w, sizes), x, w)
        return y, *pull(cotangent)

    with jax.enable_x64(dtype == "float64"):
        y, dx, dw = jax.jit(fn)(x, w, np.int32(sizes))
    assert y.dtype == dx.dtype == dw.dtype == jnp.dtype(dtype)
    assert_array_equal(np.float64(y), np.einsum("mg,mk,gkn->mn", member, wide_x, wide_w))
    assert_array_equal(np.float64(dx), np.einsum("mg,mn,gkn->mk", member, wide_c, wide_w))
    assert_array_equal(np.float64(dw), np.einsum("mg,mk,mn->gkn", member, wide_x, wide_c))


def test_ragged_dot_does_the_work_of_one_product(cpu):
    shapes = [((512, 64), "f4"), ((16, 64, 128), "f4"), ((16,), "i4")]
    arguments = itertools.starmap(jax.ShapeDtypeStruct, shapes)
    gradient = jax.value_and_grad(lambda *a: (lax.ragged_dot(*a) ** 2).sum(), (0, 1))
    flops = jax.jit(gradient).lower(*arguments).compile().cost_analysis()["flops"]
    assert flops == pytest.approx(3 * 2 * 512 * 64 * 128, rel=0.05)


def test_ragged_dot_on_shards_and_under_vmap(cpu):
    x, w, sizes = whole(3, 8, 4), whole(3, 2, 4, 5), np.int32([[3, 5], [8, 0], [1, 2]])
    expected = np.stack([lax.ragged_dot(*each) for each in zip(x, w, sizes, strict=True)])
    assert_array_equal(jax.vmap(lax.ragged_dot)(x, w, sizes), expected)
    mesh, rows = jax.sharding.Mesh(jax.devices("tilecpu"), "x"), jax.sharding.PartitionSpec("x")
    each = lambda x, w, sizes: lax.ragged_dot(x[0], w[0], sizes[0])[None] * 2  # noqa: E731
    sharded = jax.shard_map(each, mesh=mesh, in_specs=rows, out_specs=rows)
    assert_array_equal(jax.jit(sharded)(x, w, sizes), 2 * expected)
