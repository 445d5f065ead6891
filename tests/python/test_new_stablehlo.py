"""What StableHLO has gained since 1.13, beyond the primitives that test_primitives.py compares."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.errors import JaxRuntimeError
from jax.extend.backend import get_compile_options
from numpy.testing import assert_allclose, assert_array_equal

newest_jax = pytest.mark.skipif(jax.__version_info__ < (0, 12, 2), reason="needs JAX 0.12.2")
f32 = np.float32
ROWS_BY_COLUMNS = ((1,), (0,)), ((), ())


def whole_numbers(*shape, low=-4, high=5):
    return np.random.default_rng(shape).integers(low, high, shape)


@newest_jax
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64"])
@jax.enable_x64(True)
def test_powers_of_two_and_their_logarithms_are_exact(device, dtype):
    exponents = np.arange(-14, 16).astype(dtype)
    powers = np.exp2(np.float64(exponents)).astype(dtype)
    assert_array_equal(lax.exp2(exponents), powers)
    assert_array_equal(lax.log2(powers), exponents)


@pytest.mark.parametrize("name", ["exp", "exp2", "log1p", "tanh"])
def test_a_tight_accuracy_rounds_correctly_and_a_loose_one_changes_nothing(device, name):
    x = np.linspace(0.01, 3, 5000, dtype=f32)
    accuracies = [lax.AccuracyMode.HIGHEST, lax.Tolerance(ulps=1), lax.Tolerance(rtol=1e-3), None]
    highest, tight, loose, usual = jax.jit(
        lambda x: [getattr(lax, name)(x, accuracy=accuracy) for accuracy in accuracies]
    )(x)
    rounded = f32(getattr(np, name)(np.float64(x)))
    assert_array_equal(highest, rounded)
    assert_array_equal(tight, rounded)
    assert_array_equal(loose, usual)


@newest_jax
def test_a_pinned_ref_is_updated_in_turn(device):
    def count(x):
        total = jax.new_ref(x, pin=True)
        for i in range(5):
            total[...] += i
        return jax.freeze(total)

    assert_array_equal(jax.jit(count)(f32([1, 2])), [11, 12])


def test_the_fma_of_a_stored_program_still_runs(device):
    with jax.enable_x64(True):
        x = np.float64([1 + 2**-27])
        call = jax.ffi.ffi_call("tilerun.elementwise.fma", x, custom_call_api_version=2)
        assert call(x, x, -x * x) == 2**-54


@newest_jax
@pytest.mark.parametrize("engine", ["EVALUATOR", "JIT"])
def test_float8_e5m3fnu_agrees_with_numpy(device, engine):
    dtype = jnp.float8_e5m3fnu
    codes = np.random.default_rng(0).permutation(256).astype(np.uint8).view(dtype)
    numbers = np.sort(f32(codes))[:-1]
    middles = (numbers[1:] + numbers[:-1]) / 2
    edges = f32([-0.0, -1e-30, -1, 118784, 118785, np.inf, -np.inf, np.nan])
    wide = np.concatenate([middles, np.nextafter(middles, 0), np.nextafter(middles, 1e9), edges])
    finite = codes[~np.isnan(codes)]

    def function(codes, finite, wide):
        arithmetic = codes + codes[::-1], codes - codes[::-1], codes * codes, jnp.sqrt(codes)
        orders = jnp.sort(finite), lax.top_k(finite, 3)[0], lax.approx_min_k(finite, 2)[0]
        return wide.astype(dtype), codes.astype(f32), *arithmetic, *orders, finite.max(), codes[0]

    with np.errstate(all="ignore"):
        a, b = f32(codes), f32(codes[::-1])
        rounded = [x.astype(dtype) for x in (wide, a, a + b, a - b, a * a, np.sqrt(a))]
    expected = *rounded, numbers, numbers[:-4:-1], numbers[:2], numbers[-1], codes[0]
    results = jax.jit(function, compiler_options={"engine": engine})(codes, finite, wide)
    for result, values in zip(results, expected, strict=True):
        assert_array_equal(f32(result), f32(values))
    assert jax.jit(lambda: jnp.asarray(codes))().tobytes() == codes.tobytes()


@newest_jax
@pytest.mark.parametrize(
    ("settings", "blocks"),
    [
        ({}, np.arange(16) // 4),
        ({"block_sizes": (6,)}, np.arange(16) // 6),
        ({"block_sizes": (99,)}, [0] * 16),
        ({"block_steps": (2,), "block_stride": (4,)}, np.repeat([0, 1, 0, 1, 2, 3, 2, 3], 2)),
        ({"block_steps": (1,), "block_stride": (4,)}, np.arange(16) % 4),
    ],
)
def test_a_product_of_scaled_blocks(device, settings, blocks):
    x, y, zeros = whole_numbers(3, 16), whole_numbers(16, 5), whole_numbers(3, 4)
    left, right = 2.0 ** whole_numbers(3, 4), 2.0 ** whole_numbers(4, 5)
    result = lax.dot_general_ext(
        x.astype(jnp.float8_e4m3fn),
        y.astype(jnp.float8_e4m3fn),
        ROWS_BY_COLUMNS,
        preferred_element_type=f32,
        lhs_block_scaling=lax.BlockScaling(f32(left), np.int8(zeros), **settings),
        rhs_block_scaling=lax.BlockScaling(right.astype(jnp.float8_e8m0fnu), **settings),
    )
    assert_array_equal(result, ((x - zeros[:, blocks]) * left[:, blocks]) @ (y * right[blocks]))


@newest_jax
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("dtype", [f32, np.int32])
def test_a_product_with_a_sparse_operand(device, stride, dtype):
    x, stored, scales = whole_numbers(3, 16), whole_numbers(4, 5), whole_numbers(2, 5)
    slots = whole_numbers(4, 5, low=0, high=4)
    dense = np.zeros((16, 5))
    for k, n in np.ndindex(stored.shape):
        row = (k // stride * 4 + slots[k, n]) * stride + k % stride
        dense[row, n] = stored[k, n] * scales[k // 2, n]
    result = lax.dot_general_ext(
        dtype(x),
        dtype(stored),
        ROWS_BY_COLUMNS,
        rhs_block_scaling=lax.BlockScaling(dtype(scales)),
        rhs_sparsity=lax.StructuredSparsity(np.int8(slots), 1, 4, stride),
    )
    assert_array_equal(result, x @ dense)


def on_three_replicas(platform, body, rows):
    """Runs a body that makes %r from a row %x of two floats, and returns each replica's."""
    text = f"""func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {{
        {body}
        return %r : tensor<2xf32> }}"""
    devices = jax.devices(platform)[:3]
    options = get_compile_options(3, 1, np.array([[device.id] for device in devices]))
    executable = devices[0].client.compile_and_load(text, devices, options)
    sharding = jax.NamedSharding(jax.sharding.Mesh(devices, "x"), jax.P("x"))
    results = executable.execute_sharded([jax.device_put(f32(rows).ravel(), sharding)])
    return np.array(results.disassemble_into_single_device_arrays()[0])


ROWS = [[1, 2], [-0.0, np.nan], [100, 200]]
ADD = """({ ^bb0(%a: tensor<f32>, %b: tensor<f32>): %c = stablehlo.add %a, %b : tensor<f32>
           stablehlo.return %c : tensor<f32> })"""
GROUPS = "replica_groups = dense<[[2, 0, 1]]> : tensor<1x3xi64>"
ROOT = "%root = stablehlo.constant dense<2> : tensor<1xi32>"
WITH_ROOT = f"{{has_dynamic_root, {GROUPS}}} : (tensor<2xf32>, tensor<1xi32>) -> tensor<2xf32>"
UNARY = "(tensor<2xf32>) -> tensor<2xf32>"
FUTURE = "!stablehlo.future<tensor<2xf32>>"


def on_mesh(axes, size=3):
    return f"""%r = "stablehlo.collective_broadcast"(%x) {{
        replica_groups = #stablehlo.replica_group_mesh_axes<
          mesh = #stablehlo.mesh<axes = [#stablehlo.mesh_axis<name = "a", size = {size}>],
                                 device_ids = dense<{[2, 0, 1, 3][:size]}> : tensor<{size}xi64>>,
          axes = [{axes}]>}} : {UNARY}"""


@newest_jax
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            f'%r = "stablehlo.collective_reduce"(%x) {ADD} {{{GROUPS}}} : {UNARY}',
            [[0, 0], [0, 0], [101, np.nan]],
        ),
        (
            f'{ROOT} %r = "stablehlo.collective_reduce"(%x, %root) {ADD} {WITH_ROOT}',
            [[0, 0], [101, np.nan], [0, 0]],
        ),
        (f'{ROOT} %r = "stablehlo.collective_broadcast"(%x, %root) {WITH_ROOT}', [ROWS[1]] * 3),
        (
            f"""%f = "stablehlo.async_start"(%x) ({{ ^bb0(%y: tensor<2xf32>):
                  %s = "stablehlo.all_reduce"(%y) {ADD} {{{GROUPS}}} : {UNARY}
                  stablehlo.return %s : tensor<2xf32> }}) : (tensor<2xf32>) -> {FUTURE}
                %r = "stablehlo.async_done"(%f) : ({FUTURE}) -> tensor<2xf32>""",
            [[101, np.nan]] * 3,
        ),
        (on_mesh('#stablehlo.axis_ref<name = "a">'), [ROWS[2]] * 3),
        (on_mesh(""), ROWS),
    ],
    ids=["reduce", "reduce_to_a_root", "broadcast_from_a_root", "async", "mesh_axis", "no_axis"],
)
def test_collectives_that_jax_does_not_write(platform, body, expected):
    results = on_three_replicas(platform, body, ROWS)
    assert_allclose(results, expected, rtol=0)
    assert_array_equal(np.signbit(results[:, 0]), np.signbit(f32(expected)[:, 0]))


@newest_jax
@pytest.mark.parametrize(
    ("body", "message"),
    [
        (on_mesh('#stablehlo.axis_ref<name = "a">', size=4), "a mesh has 4 devices"),
        (f'%r = stablehlo.custom_call @"all-gather-start"(%x) : {UNARY}', "needs a JSON object"),
    ],
)
def test_bad_groups_are_refused(body, message):
    with pytest.raises(JaxRuntimeError, match=message):
        on_three_replicas("tilecpu", body, ROWS)
