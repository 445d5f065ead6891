"""tilesim's numeric options, as docs/numerics.md describes them."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import special

import tilerun

TRAPS = ("trap_invalid", "trap_divide_by_zero", "trap_overflow")
f16, f32 = np.float16, np.float32

pytestmark = pytest.mark.usefixtures("sim")
every_engine = pytest.mark.parametrize("engine", ["AUTO", "EVALUATOR", "JIT"])


def jit(function, *flags, **options):
    return jax.jit(
        function, compiler_options={f"sim.floating_point.{flag}": True for flag in flags} | options
    )


def raises(pattern):
    return pytest.raises(jax.errors.JaxRuntimeError, match=pattern)


@pytest.mark.parametrize(
    ("function", "x", "trap", "op"),
    [
        (jnp.sqrt, f32([1, -1]), "trap_invalid", "sqrt"),
        (jnp.sqrt, f32([np.nan, -1]), "trap_invalid", "sqrt"),
        (lambda x: x / x, f16([0]), "trap_invalid", "divide"),
        (jnp.sum, f32([np.inf, -np.inf]), "trap_invalid", "reduce"),
        (lambda x: x @ x[::-1], f32([np.inf, 0]), "trap_invalid", "dot_general"),
        (lambda x: x - x, np.complex64([np.inf]), "trap_invalid", "subtract"),
        (lambda x: 1 / x, f32([1, 0]), "trap_divide_by_zero", "divide"),
        (jnp.log, f32(0), "trap_divide_by_zero", "log"),
        (jnp.log1p, f16([-1]), "trap_divide_by_zero", "log_plus_one"),
        (jnp.exp, f32([100]), "trap_overflow", "exponential"),
        (lambda x: 1e30 / x, f32([1e-30]), "trap_overflow", "divide"),
        (lambda x: x.astype(f16), np.int32([70000]), "trap_overflow", "convert"),
        (lambda x: x @ x, f16([200, 200]), "trap_overflow", "dot_general"),
        (jnp.cumsum, f32([3e38, 3e38]), "trap_overflow", "reduce_window"),
    ],
)
def test_each_trap_catches_its_own_exception(function, x, trap, op):
    with raises(f"{trap}: {op} of"):
        jit(function, trap)(x).block_until_ready()
    others = [other for other in TRAPS if other != trap]
    np.testing.assert_array_equal(jit(function, *others)(x), jax.jit(function)(x))


@pytest.mark.parametrize("dtype", [jnp.float8_e4m3fn, jnp.float8_e5m2fnuz, jnp.float8_e5m2])
def test_narrow_types_trap_with_or_without_an_infinity(dtype):
    largest = np.array([jnp.finfo(dtype).max], dtype)
    for function, x, message in [
        (lambda x: x.astype(dtype), f32([-1e6]), "trap_overflow: convert"),
        (lambda x: x * x, largest, "trap_overflow: multiply"),
        (lambda x: 1 / x, np.zeros(1, dtype), "trap_divide_by_zero: divide"),
    ]:
        with raises(message):
            jit(function, *TRAPS[1:])(x).block_until_ready()
    assert np.isnan(jit(jnp.sqrt, *TRAPS[1:])(-largest)).all()


def test_nans_and_infinities_that_were_given_pass():
    def function(x):
        return x * 2, jnp.sum(x), jnp.max(x), x @ x, jnp.exp(x).astype(f16), jnp.sort(x)

    for x in (f32([np.nan, 1]), f32([np.inf, 1])):
        jax.tree.map(np.testing.assert_array_equal, jit(function, *TRAPS)(x), function(x))


@pytest.mark.parametrize(
    "total",
    [
        lambda x: x.sum(1),
        lambda x: x @ jnp.ones(2),
        lambda x: x.cumsum(1),
        lambda x: x[:, 0].at[jnp.arange(2)].add(x[:, 1]),
    ],
)
def test_what_one_sum_was_given_excuses_no_other(total):
    function = jit(total, *TRAPS)
    function(f32([[np.nan, 1], [np.inf, 1]])).block_until_ready()
    with raises("trap_invalid"):
        function(f32([[np.nan, 1], [np.inf, -np.inf]])).block_until_ready()
    with raises("trap_overflow"):
        function(f32([[np.inf, 1], [3e38, 3e38]])).block_until_ready()


def test_a_masked_softmax_and_its_gradient_do_not_trap():
    def loss(x):
        return jax.nn.softmax(jnp.where(jnp.tri(8) > 0, x @ x.T, -jnp.inf))[:, 0].sum()

    x = np.random.default_rng(0).normal(size=(8, 4)).astype(f32)
    np.testing.assert_allclose(jit(jax.grad(loss), *TRAPS)(x), jax.grad(loss)(x), atol=1e-5)


def test_a_special_function_traps_only_in_the_case_that_it_selects():
    def function(x):
        return jax.nn.gelu(x, False), jnp.sinh(x), jnp.arcsinh(x), lax.lgamma(jnp.abs(x) + 1)

    x = np.linspace(-20, 20, 41, dtype=f32)
    np.testing.assert_allclose(jit(function, *TRAPS)(x), function(x), rtol=1e-4, atol=1e-5)
    with raises(r"trap_overflow: .*/sinh"):
        jit(jnp.sinh, *TRAPS)(x * 9).block_until_ready()
    with raises("trap_invalid: sqrt"):
        jit(lambda x: jnp.where(x > 0, jnp.sqrt(x), 0), *TRAPS)(x).block_until_ready()


@pytest.mark.parametrize("function", [special.i0e, special.entr, special.log_ndtr])
def test_a_function_that_jax_makes_of_other_primitives_has_cases_too(function):
    x = f32([0, 0.5, 3, 20])
    np.testing.assert_allclose(jit(function, *TRAPS)(x), function(x), rtol=1e-5)


def given(name, *args):
    """A function of `lax` that the oldest JAX may lack, and the rest of a test's parameters."""
    missing = pytest.mark.skipif(not hasattr(lax, name), reason=f"this JAX has no lax.{name}")
    return pytest.param(getattr(lax, name, None), *args, marks=missing, id=name)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (jnp.arccosh, [1, 2, 1e30]),
        (jnp.arcsinh, [0, -1e30]),
        (jnp.arccos, [-1, 0, 1]),
        (jnp.sinc, [0, 1e-30]),
        (jax.nn.gelu, [-1e20, 1e20]),
        (jax.grad(lambda x: jax.nn.softplus(x).sum()), [-1e30, 0, 1e30]),
        (lambda x: special.gammainc(1, x), [0, 1, 1e30]),
        (lambda x: jnp.isclose(x, x), [np.inf]),
        (lambda x: jnp.logaddexp(x, jnp.inf), [0, np.inf]),
        (lambda x: jax.nn.log_softmax(x, where=x > 0), [-1, 1]),
        (special.gamma, [np.inf]),
        (special.logsumexp, [-np.inf, -np.inf]),
        (lambda x: jnp.where(x > 0, x, jnp.nan), [0]),
        (lambda x: jax.random.poisson(jax.random.key(0), x), [0, 3]),
    ],
)
def test_a_function_that_gives_the_right_result_does_not_trap(function, x):
    result = jit(function, *TRAPS, engine="EVALUATOR")(f32(x))
    np.testing.assert_allclose(result, jit(function, engine="EVALUATOR")(f32(x)), rtol=1e-5)


@pytest.mark.parametrize(
    ("function", "x", "trap"),
    [
        given("acosh", 0.5, "trap_invalid"),
        given("asin", 2, "trap_invalid"),
        given("atanh", -1, "trap_divide_by_zero"),
        given("cosh", 100, "trap_overflow"),
        given("erf_inv", 1, "trap_divide_by_zero"),
        given("exp2", 128, "trap_overflow"),
        given("lgamma", -2, "trap_divide_by_zero"),
        given("lgamma", 1e38, "trap_overflow"),
        given("log2", 0, "trap_divide_by_zero"),
        given("sinpi", np.inf, "trap_invalid"),
        given("tanpi", 0.5, "trap_divide_by_zero"),
        (lambda x: special.polygamma(1, x), 0, "trap_divide_by_zero"),
        (special.entr, -1, "trap_divide_by_zero"),
        (special.ndtri, 1, "trap_divide_by_zero"),
        (lambda x: special.gammainc(x, 1), -0.5, "trap_invalid"),
        (lambda x: lax.map(jnp.log, x), 0, "trap_divide_by_zero"),
        (lambda x: jnp.exp(x).clip(0, 5), 100, "trap_overflow"),
        (lambda x: jnp.log(x) > 0, -1, "trap_invalid"),
        (lambda x: jax.nn.standardize(jnp.concatenate([x, -x])), 1e30, "trap_overflow"),
        (lambda x: x.astype(jnp.float4_e2m1fn), 7, "trap_overflow"),
    ],
)
def test_a_function_raises_the_exception_that_its_result_shows(function, x, trap):
    with raises(trap):
        jit(function, trap, engine="EVALUATOR")(f32([x])).block_until_ready()
    others = [other for other in TRAPS if other != trap]
    jit(function, *others, engine="EVALUATOR")(f32([x])).block_until_ready()


def test_the_cache_tells_a_function_from_the_same_ops_spelled_out():
    x = np.full(99_999, 100, f32)
    in_one_place = functools.partial(functools.reduce, lambda x, f: f(x), [lax.exp, lax.tanh])
    jit(in_one_place, "trap_overflow")(x).block_until_ready()
    with raises("trap_overflow: exponential"):
        jit(lambda x: lax.tanh(lax.exp(x)), "trap_overflow")(x).block_until_ready()


def test_the_padding_of_uneven_shards_does_not_trap():
    mesh = jax.sharding.Mesh(jax.devices("tilesim")[:3], "x")

    def function(x):
        x = lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P("x")))
        y = jnp.log(x) / x
        return jnp.sqrt(y @ y.T - 1).sum()

    x = jax.device_put(np.full((4, 9), 3, f32), jax.NamedSharding(mesh, jax.P()))
    np.testing.assert_allclose(jit(function, *TRAPS)(x), jax.jit(function)(x), rtol=1e-5)
    with raises("trap_divide_by_zero: log"):
        jit(function, *TRAPS)(x.at[3, 0].set(0)).block_until_ready()


@pytest.mark.parametrize("culprit", [0, 1])
def test_each_call_from_one_place_is_judged_by_its_own_result(culprit):
    arrays = [f32([1, 2]), f32([1, 2])]
    arrays[culprit][0] = 200
    with raises(r"trap_overflow: .*/sinh"):
        jax.block_until_ready(jit(lambda xs: [lax.sinh(x) for x in xs], *TRAPS)(arrays))


@every_engine
def test_a_trap_names_the_line_and_leaves_the_device_usable(engine):
    def count_down(x, trips):
        def step(_, x):
            return lax.cond(x[0] < 100, lambda: x - 1 + 0 * jnp.sqrt(x), lambda: x)

        return lax.fori_loop(0, trips, step, x)

    line = count_down.__code__.co_firstlineno + 2
    function = jit(count_down, *TRAPS, engine=engine)
    with raises(rf"trap_invalid: sqrt of f32\[2\] .* at {re.escape(__file__)}:{line}:"):
        function(f32([2, 9]), 4).block_until_ready()
    np.testing.assert_array_equal(function(f32([2, 9]), 3), [-1, 6])
    np.testing.assert_array_equal(function(f32([100, -1]), 4), [100, -1])


def test_folding_and_fast_math_hide_no_trap():
    with raises("trap_divide_by_zero: log"):
        jit(lambda: jnp.minimum(jnp.exp(jnp.log(jnp.zeros(3))), 1), *TRAPS)().block_until_ready()
    with raises("trap_invalid: subtract"):
        jit(lambda x: x - x, *TRAPS, fast_math=True)(np.full(9999, np.inf)).block_until_ready()


def test_options_of_the_process_reach_eager_ops_on_their_device_alone(python):
    code = """
        import jax, jax.numpy as jnp, numpy as np, tilerun
        for device in jax.devices("tilecpu")[1], *jax.devices("tilesim"):
            try:
                print(jnp.log(jax.device_put(-1.0, device)))
            except jax.errors.JaxRuntimeError as error:
                print(error)
        x = jax.device_put(np.full(99, 1.0005, np.float32), device)
        first = np.asarray(x.astype(np.float16))
        tilerun.reset_seed(7)
        print(len(set(first)), (first == x.astype(np.float16)).all())
    """
    options = """device_count: 2 devices { ordinal: 1 sim { seed: 7
        floating_point { trap_invalid: true stochastic_rounding: true } } }"""
    cpu, plain, trapping, rounded = python(code, TILERUN_OPTIONS=options).stdout.splitlines()
    assert cpu == plain == "nan"
    assert re.search(r"trap_invalid: log of f32\[\] .*<string>:5", trapping)
    assert rounded == "2 True"


def test_a_trap_outside_jit_names_the_line_of_its_own_call(python):
    code = """import jax, jax.numpy as jnp, numpy as np
good, bad = np.float32([1, 2]), np.float32([1, -2])
def step(x):
    return jnp.sqrt(x)
step = jax.jit(step)
jnp.log(good), jax.lax.sqrt(good), jnp.arccosh(good), step(good)
for call in (lambda: jnp.log(bad),
             lambda: jax.lax.sqrt(bad),
             lambda: jnp.arccosh(bad),
             lambda: step(bad)):
    try:
        call().block_until_ready()
    except jax.errors.JaxRuntimeError as error:
        print(error)
jnp.arccosh(good * 1e30).block_until_ready()
"""
    options = "sim { floating_point { trap_invalid: true trap_overflow: true } }"
    errors = python(code, JAX_PLATFORMS="tilesim", TILERUN_OPTIONS=options).stdout
    assert re.findall(r"<string>:(\d+)", errors) == ["7", "8", "9", "4"]


@every_engine
def test_saturation(engine):
    def function(x, wide):
        total = lax.reduce(jnp.abs(x[:2]), f16(0), lax.add, [0])
        return x * 2, jnp.exp(x), 1 / x, wide.astype(f16), x[:2] @ x[:2], total

    x = f16([60000, -60000, np.inf, 0, np.nan])
    results = jit(function, "saturate_f16", engine=engine)(x, f32([-1e9, np.inf, 1.5]))
    expected = (
        [65504, -65504, np.inf, 0, np.nan],
        [65504, 0, np.inf, 1, np.nan],
        [1 / 60000, -1 / 60000, 0, np.inf, np.nan],
        [-65504, np.inf, 1.5],
        65504,
        65504,
    )
    for result, values in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, f16(values))


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (jnp.cosh, [12, 100, -60000, np.inf], [65504, 65504, 65504, np.inf]),
        (jnp.sinh, [-12, -100, 100, -np.inf], [-65504, -65504, 65504, -np.inf]),
        (jnp.exp2, [16, 200], [65504, 65504]),
        (jnp.arctanh, [1, 2], [np.inf, np.nan]),
        (lax.lgamma, [60000, 0], [65504, np.inf]),
        (special.gamma, [100, np.inf], [65504, np.inf]),
        (lambda x: special.kl_div(x, f16(1)), [30000], [65504]),
        (lambda x: x**-2, [512], [2**-18]),
        (jax.grad(lambda x: jax.nn.gelu(x).sum()), [-300, 300], [0, 1]),
        (jnp.i0, [30000], [65504]),
        (jnp.prod, [-60000] * 9, -65504),
        (lambda x: jnp.exp(x.astype(f32)).astype(f16), [100], [np.inf]),
    ],
)
def test_functions_saturate_in_whatever_type_jax_computes_them(function, x, expected):
    np.testing.assert_array_equal(jit(function, "saturate_f16")(f16(x)), expected)


@pytest.mark.parametrize("flag", ["trap_overflow", "saturate_f16"])
@pytest.mark.parametrize("dtype", [f16, f32])
def test_a_sigmoid_does_not_overflow(flag, dtype):
    x = np.array([-60000, -1000, -100, -12, 0, 3, 1000], dtype)
    sigmoid = np.exp(-np.logaddexp(0, -x.astype(np.float64)))
    slope = jax.grad(lambda x: jax.nn.sigmoid(x).sum())
    for function, expected in [
        (jax.nn.sigmoid, sigmoid),
        (jax.nn.silu, x * sigmoid),
        (slope, sigmoid * (1 - sigmoid)),
    ]:
        np.testing.assert_allclose(jit(function, flag)(x), expected, rtol=0.01, atol=1e-7)


def test_a_sigmoid_that_the_user_spells_out_overflows():
    with raises("trap_overflow: exponential"):
        jit(lambda x: 1 / (1 + jnp.exp(-x)), "trap_overflow")(f32([-100])).block_until_ready()


def test_an_overflow_traps_before_it_saturates():
    with raises("trap_overflow: multiply"):
        jit(lambda x: x * x, "saturate_f16", "trap_overflow")(f16(300)).block_until_ready()


@pytest.mark.parametrize(
    ("dtype", "low", "step"),
    [(f16, 1, 2**-10), (f16, -3 * 2**-24, 2**-24), (f16, 0, 2**-24), (jnp.bfloat16, -3, 2**-6)],
)
def test_stochastic_rounding_picks_a_neighbour_without_bias(dtype, low, step):
    shares = np.array([0, 0.05, 0.5, 0.8])
    x = np.repeat(f32(low + step * shares)[:, None], 40_000, 1)
    ups = (np.float64(jit(lambda x: x.astype(dtype), "stochastic_rounding")(x)) - low) / step
    assert set(ups.ravel()) == {0, 1}
    assert not ups[0].any()
    np.testing.assert_allclose(ups.mean(1), shares, atol=0.0125)  # Five standard deviations.


@pytest.mark.parametrize("dtype", [f16, jnp.bfloat16])
def test_stochastic_rounding_keeps_special_values(dtype):
    x = f32([np.inf, -np.inf, -0.0, 0, 0.25])
    function = jit(lambda x: x.astype(dtype), "stochastic_rounding")
    assert np.asarray(function(x)).tobytes() == x.astype(dtype).tobytes()
    assert np.isnan(f32(function(np.int32([-1, 0x7F800001] * 2 + [-1]).view(f32)))).all()


@pytest.mark.parametrize(
    "total",
    [
        lambda x: x @ jnp.ones(2, f16),
        lambda x: lax.reduce(x, f16(0), lax.add, [1]),
        lambda x: x[:, 0].at[jnp.arange(len(x))].add(x[:, 1]),
    ],
)
def test_sums_round_stochastically(total):
    x = np.tile(f16([1, 2**-12]), (10_000, 1))
    assert np.mean(jit(total, "stochastic_rounding")(x) > 1) == pytest.approx(0.25, abs=0.025)


def add_crumbs(x):
    return lax.fori_loop(0, 1000, lambda _, x: x + f16(2**-13), x)


def test_each_trip_rounds_afresh_so_small_updates_add_up():
    ones = np.ones(500, f16)
    np.testing.assert_array_equal(jax.jit(add_crumbs)(ones), 1)
    sums = np.float64(jit(add_crumbs, "stochastic_rounding")(ones))
    assert sums.mean() == pytest.approx(1 + 1000 * 2**-13, abs=0.003)
    assert sums.std() == pytest.approx(np.sqrt(1000 / 8 * 7 / 8) * 2**-10, rel=0.2)


def test_the_seed_repeats_runs_on_every_engine_and_differs_by_device():
    def runs(seed, ordinal=0, engine="AUTO"):
        function = jit(add_crumbs, "stochastic_rounding", engine=engine)
        ones = jax.device_put(np.ones(32, f16), jax.devices("tilesim")[ordinal])
        function(ones)  # Still in flight when the seed is reset.
        tilerun.reset_seed(seed)
        return [np.asarray(function(ones)).tobytes() for _ in range(2)]

    first = runs(1)
    assert first == runs(1) == runs(1, engine="EVALUATOR")
    assert len({*first, *runs(2**64 - 1), *runs(1, ordinal=1)}) == 6
    with pytest.raises(ValueError, match="-1 is out of range"):
        tilerun.reset_seed(-1)


def test_copies_on_several_devices_round_alike_and_other_shards_do_not():
    def function(own, shared):
        # The devices make different numbers of trips before they come to the shared array.
        own = lax.fori_loop(0, 900 + lax.axis_index("x"), lambda _, x: x + f16(2**-13), own)
        return own, add_crumbs(shared)

    mesh = jax.sharding.Mesh(jax.devices("tilesim")[:3], "x")
    mapped = jax.shard_map(
        function, mesh=mesh, in_specs=(jax.P("x"), jax.P()), out_specs=(jax.P("x"), jax.P())
    )
    starts = np.repeat(f16([1, 1.25, 1.5]), 500)
    own, shared = jit(mapped, "stochastic_rounding")(starts, np.ones(500, f16))
    first, *others = (np.asarray(shard.data) for shard in shared.addressable_shards)
    np.testing.assert_array_equal(others, [first] * 2)
    assert np.float64(first).mean() == pytest.approx(1 + 1000 * 2**-13, abs=0.003)
    assert abs(np.corrcoef(np.float64(own).reshape(3, 500))[np.triu_indices(3, 1)]).max() < 0.2


@every_engine
def test_f16_partials_round_after_each_pass(engine):
    rng = np.random.default_rng(0)
    a, b = (f16(rng.integers(0, 16, shape)) for shape in [(10, 3, 20, 5), (4, 10, 20, 3)])
    expected = np.zeros((3, 5, 4), f16)
    rows, columns = a.transpose(1, 3, 0, 2).reshape(3, 5, 200), b.reshape(4, 200, 3).T
    for k in range(0, 200, 16):
        expected = f16(expected + f32(rows[..., k : k + 16]) @ f32(columns[:, k : k + 16]))

    def product(a, b):
        return lax.dot_general(a, b, (((0, 2), (1, 2)), ((1,), (3,))))

    result = jit(product, engine=engine, **{"sim.partials": "F16"})(a, b)
    np.testing.assert_array_equal(result, expected)
    assert (jax.jit(product)(a, b) != expected).any()


@pytest.mark.parametrize(
    ("kernel_shape", "settings"),
    [
        ((6, 40, 3, 2), {"window_strides": (2, 1), "rhs_dilation": (1, 2)}),
        ((6, 20, 2, 3), {"feature_group_count": 2, "lhs_dilation": (2, 1)}),
        ((6, 40, 1, 1), {"batch_group_count": 2}),
    ],
)
def test_f16_partials_in_convolutions(kernel_shape, settings):
    def convolve(x, kernel):
        defaults = {"window_strides": (1, 1), "padding": [(1, 0), (-1, 2)]}
        return lax.conv_general_dilated(x, kernel, **defaults | settings)

    rng = np.random.default_rng(0)
    x, kernel = (f16(rng.integers(-2, 3, shape)) for shape in [(2, 40, 7, 6), kernel_shape])
    narrow, wide = jit(convolve, **{"sim.partials": "F16"}), jax.jit(convolve)
    np.testing.assert_array_equal(narrow(x, kernel), wide(x, kernel))  # Small sums are exact.
    x = f16(x / 3)
    assert (narrow(x, kernel) != wide(x, kernel)).any()
    np.testing.assert_allclose(narrow(x, kernel), wide(x, kernel), atol=0.1)


def test_tilecpu_ignores_them_all():
    def function(x):
        return x / 0, x * 9000, x / 3, x @ x

    x = jax.device_put(np.arange(99, dtype=f16) / 7, jax.devices("tilecpu")[0])
    flags = (*TRAPS, "saturate_f16", "stochastic_rounding")
    results = jit(function, *flags, **{"sim.partials": "F16"})(x)
    jax.tree.map(np.testing.assert_array_equal, results, jax.jit(function)(x))
