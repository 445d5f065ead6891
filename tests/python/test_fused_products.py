"""Products that read their operands where they lie, and finish their sums while they are cached."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def on_tilecpu():
    with jax.default_device(jax.devices("tilecpu")[0]):
        yield


def whole(*shape, dtype="float32"):
    return RNG.integers(-3, 4, shape).astype(jnp.dtype(dtype))


def check(fn, *args, temporary_bytes=0):
    """Compares with its ops one by one. Only sums of over 4 MiB are sure to get an epilogue."""
    compiled = jax.jit(fn).lower(*args).compile()
    assert compiled.memory_analysis().temp_size_in_bytes <= temporary_bytes
    assert_array_equal(compiled(*args), fn(*jax.device_put(args)))


def conv(x, w, stride=1, layout="NHWC", **options):
    groups = x.shape[layout.index("C")] // w.shape[2]
    numbers = (layout, "HWIO", layout)
    return lax.conv_general_dilated(
        x, w, (stride, stride), "SAME", None, None, numbers, groups, **options
    )


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("columns", [24, 144, 250, 768])
def test_a_layer_with_bias_activation_and_residual_has_no_temporary(dtype, columns):
    rows = 360_000 // columns
    shapes = (3, rows, 350), (350, columns), (columns,), (3, rows, columns)
    args = [whole(*shape, dtype=dtype) for shape in shapes]
    check(lambda x, w, b, r: (r + jax.nn.relu(x @ w + b)).astype(jnp.int16), *args)


def test_slices_and_transposes_are_not_copied():
    def fn(x, stack, i):
        w = lax.dynamic_index_in_dim(stack, i, keepdims=False)
        return jnp.einsum("abk,akn->abn", x[:, 5:, 8:].swapaxes(0, 1)[:2], w[..., 3:])

    for i in (1, 9):
        check(
            fn,
            whole(70, 9, 108),
            whole(3, 2, 100, 90, dtype="bfloat16"),
            np.int32(i),
            temporary_bytes=64,
        )


@pytest.mark.parametrize("left", ["int8", "uint8", "int16", "uint16", "int32"])
@pytest.mark.parametrize("right", ["int8", "uint8", "int16"])
def test_integers_of_any_size_wrap_in_s32(left, right):
    x, w = (
        RNG.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
        for dtype, shape in ((left, (21, 2051)), (right, (2051, 70)))
    )
    compiled = jax.jit(lambda x, w: x.astype("i4") @ w.astype("i4")).lower(x, w).compile()
    assert compiled.memory_analysis().temp_size_in_bytes == 0
    assert_array_equal(compiled(x, w), x.astype("i4") @ w.astype("i4"))


def test_a_quantised_convolution_never_widens_its_operands():
    x, w = (RNG.integers(-128, 128, s, np.int8) for s in ((2, 139, 139, 24), (3, 3, 24, 32)))
    check(lambda x, w: (conv(x, w, preferred_element_type=np.int32) >> 9).astype(np.int8), x, w)


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("side, in_group, stride", [(1, 64, 1), (3, 64, 1), (3, 64, 2), (5, 64, 1)])
def test_convolutions_with_an_activation(layout, side, in_group, stride):
    x = whole(*({"N": 2, "H": 83 * stride, "W": 80 * stride, "C": 64}[d] for d in layout))
    w = whole(side, side, in_group, 80)
    check(lambda x, w: jax.nn.relu(conv(x, w, stride, layout)).astype(np.int16), x, w)


@pytest.mark.parametrize("in_group", [1, 2, 4])
def test_thin_groups_with_an_activation(in_group):
    x, w = whole(2, 223, 200, 48), whole(3, 3, in_group, 48)
    check(lambda x, w: jax.nn.relu6(conv(x, w, 2)).astype(np.int16), x, w)


def test_winograds_error_is_near_the_direct_forms():
    x = np.maximum(RNG.standard_normal((2, 28, 28, 128)), 0).astype(np.float32)
    w = RNG.standard_normal((3, 3, 128, 128)).astype(np.float32)
    padded = np.pad(x.astype(np.float64), ((0, 0), (1, 1), (1, 1), (0, 0)))
    exact = sum(padded[:, i : i + 28, j : j + 28] @ w[i, j] for i in range(3) for j in range(3))
    quick = jax.jit(conv)(x, w)
    direct = jax.jit(lambda x, w: conv(x, w, layout="NCHW"))(x.transpose(0, 3, 1, 2), w)
    direct = direct.transpose(0, 2, 3, 1)
    assert (quick != direct).mean() > 0.5
    assert np.std(np.asarray(quick) - exact) < 1.5 * np.std(np.asarray(direct) - exact)


def test_an_infinite_pixel_gives_infinities_in_its_windows_alone():
    x, w = np.ones((1, 28, 28, 64), np.float32), np.ones((3, 3, 64, 64), np.float32)
    x[0, 9, 9, 5] = np.inf
    assert_array_equal(conv(x, w), jax.jit(conv, compiler_options={"engine": "EVALUATOR"})(x, w))


def test_an_image_full_of_infinities_keeps_its_finite_pixels():
    x, w = whole(2, 27, 29, 80), np.abs(whole(3, 3, 80, 96)) + 1
    x[:, ::5, ::4, 70] = np.inf
    x[1, 3, 3, 0] = np.nan
    assert_array_equal(conv(x, w), jax.jit(conv, compiler_options={"engine": "EVALUATOR"})(x, w))


def test_a_masked_filter_hides_its_pixels_to_the_bit():
    x, w = (RNG.standard_normal(s, np.float32) for s in ((1, 28, 28, 64), (3, 3, 64, 64)))
    w[2], w[1, 2] = 0, 0
    later = x.copy()
    later[:, 15:] = 1e6
    first, second = (jax.jit(conv)(image, w) for image in (x, later))
    assert_array_equal(first[:, :15], second[:, :15])


def test_a_padded_copy_is_made_a_slab_at_a_time():
    x, w = RNG.standard_normal((1, 1500, 700, 2), np.float32), whole(3, 3, 2, 3)
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    exact = sum(padded[:, i : i + 1500, j : j + 700] @ w[i, j] for i in range(3) for j in range(3))
    assert_allclose(jax.jit(conv)(x, w), exact, atol=1e-4)


def dequantised(w, scales, zeros):
    """In groups of 32 along the sum, with zero points, and rounded to the scales' type."""
    groups = w.astype(scales.dtype).reshape(*w.shape[:-2], -1, 32, w.shape[-1])
    return ((groups - zeros[..., None, :]) * scales[..., None, :]).reshape(w.shape)


@pytest.mark.parametrize("dtype", ["uint8", "int4", "float8_e4m3fn"])
@pytest.mark.parametrize("batch, columns", [((), 4099), ((8,), 500)])
def test_weights_in_any_form_are_never_widened_whole(dtype, batch, columns):
    x, w = whole(*batch, 9, 1024, dtype="bfloat16"), abs(whole(*batch, 1024, columns)).astype(dtype)
    scales, zeros = (whole(*batch, 32, columns, dtype="bfloat16") for _ in range(2))
    check(lambda x, *w: x @ dequantised(*w), x, w, scales, zeros, temporary_bytes=w.size)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_depthwise_layer_and_its_neighbours_take_turns_on_bands(stride):
    def block(x, expand, depthwise, project, bias):
        wide = jax.nn.relu6(conv(x, expand) + bias)
        y = conv(jnp.clip(conv(wide, depthwise, stride), -9, 9), project)
        return y + x[:, ::stride, ::stride]

    shapes = (3, 72, 71, 16), (1, 1, 16, 144), (3, 3, 1, 144), (1, 1, 144, 16), (144,)
    check(block, *(whole(*shape) for shape in shapes), temporary_bytes=72 * 71 * 144 * 4)
