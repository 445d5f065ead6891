"""The math functions of real floats keep the bounds and the exact results of docs/math.md."""

import functools
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
import scipy.special
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DOC = (Path(__file__).parents[2] / "docs" / "math.md").read_text()
BOUNDS = {
    name: {np.float32: float(f32), np.float64: float(f64)}
    for name, f32, f64 in re.findall(
        r"^\| `(\w+)` \| ([\d.]+) \| ([\d.]+) \| [\d.]+ \|", DOC, re.MULTILINE
    )
}
IS_NEWEST = jax.__version_info__ >= (0, 12, 2)


def exact_erf_inv(x):
    """One of Newton's steps doubles the digits of SciPy's result."""
    y = mpmath.mpf(scipy.special.erfinv(float(x)))
    return y - (mpmath.erf(y) - x) * mpmath.sqrt(mpmath.pi) / 2 * mpmath.exp(y * y)


def exact_bessel(order, x):
    if abs(x) > 2**70:  # mpmath is slow here, and the first term of the series is enough.
        return mpmath.sign(x) ** order / mpmath.sqrt(2 * mpmath.pi * abs(x))
    return mpmath.besseli(order, x) * mpmath.exp(-abs(x))


PI = 4 * np.arctan(np.longdouble(1))
LN2 = np.log(np.longdouble(2))


def sine_of_half_turns(x, phase=0):
    """Of |x|. Its zeros are positive."""
    size = np.fmod(np.abs(x), 2)
    whole = np.round(2 * size)
    angle, quadrant = PI * (size - whole / 2), (whole + phase) % 4
    return np.where(quadrant % 2, np.cos(angle), np.sin(angle)) * np.where(quadrant < 2, 1, -1) + 0


def sinpi(x):
    return sine_of_half_turns(x) * np.copysign(1, x)


# NumPy has these in long double.
ELEMENTARY = {
    **{name: getattr(np, name) for name in BOUNDS if hasattr(np, name)},
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "rem": np.fmod,
    "sinpi": sinpi,
    "cospi": lambda x: sine_of_half_turns(x, 1),
    "tanpi": lambda x: sinpi(x) / sine_of_half_turns(x, 1),
    "asinpi": lambda x: np.asin(x) / PI,
    "acospi": lambda x: np.acos(x) / PI,
    "atanpi": lambda x: np.atan(x) / PI,
    "atan2pi": lambda y, x: np.atan2(y, x) / PI,
    "exp2m1": lambda x: np.where(np.abs(x) < 1, np.expm1(x * LN2), np.exp2(x) - 1),
    "log2p1": lambda x: np.log1p(x) / LN2,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}
# SciPy's f64 is the reference for f32 and for special values, and mpmath for the rest of f64.
SPECIAL = {
    "erf": (scipy.special.erf, mpmath.erf),
    "erfc": (scipy.special.erfc, mpmath.erfc),
    "erf_inv": (lambda x: np.copysign(scipy.special.erfinv(x), x), exact_erf_inv),
    "lgamma": (
        lambda x: np.where(np.isinf(x), np.inf, scipy.special.gammaln(x)),
        lambda x: mpmath.loggamma(x).real,
    ),
    "digamma": (scipy.special.digamma, mpmath.digamma),
    "bessel_i0e": (scipy.special.i0e, functools.partial(exact_bessel, 0)),
    "bessel_i1e": (
        lambda x: np.copysign(scipy.special.i1e(x), x),
        functools.partial(exact_bessel, 1),
    ),
}
BINARY = {"atan2", "atan2pi", "pow", "rem"}
EDGES = [0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5, 3.0, -3.0, np.inf, -np.inf, np.nan]

NAMES = [name for name in BOUNDS if hasattr(lax, name)]
UNARY = [name for name in NAMES if name not in BINARY]
both_types = pytest.mark.parametrize("dtype", [np.float32, np.float64])
both_engines = pytest.mark.parametrize("engine", ["JIT", "EVALUATOR"])


def run(fn, *args, engine="JIT", platform="tilecpu"):
    options = {} if platform == "cpu" else {"engine": engine}
    with jax.enable_x64(), jax.default_device(jax.devices(platform)[0]):
        return np.asarray(jax.jit(fn, compiler_options=options)(*args))


def samples(dtype, count):
    rng = np.random.default_rng(0)
    info = np.finfo(dtype)
    small = np.exp2(rng.uniform(-info.nmant - 1, 0, count))
    sizes = [
        np.exp2(rng.uniform(info.minexp, info.maxexp, count)),
        np.exp2(rng.uniform(-30, 40, count)),
        *(rng.uniform(0, end, count) for end in (1, 3, 10, 30)),
        *(edge + rng.uniform(-3, 1, count // 4) for edge in (np.log(info.max), info.maxexp)),
        1 + small,
        1 - small,
        np.arange(1, count // 4) * (np.pi / 2),
        np.arange(30) / 2,
        [info.tiny, info.max],
    ]
    return np.concatenate([*sizes, *map(np.negative, sizes), EDGES]).astype(dtype)


def arguments(name, dtype):
    if name not in BINARY:
        return (samples(dtype, 100 if name in SPECIAL and dtype == np.float64 else 4000),)
    rng = np.random.default_rng(1)
    x = samples(dtype, 1500)
    if name == "pow":
        in_range = rng.uniform(-1.1, 1.1, x.size) * np.finfo(dtype).maxexp / np.log2(np.abs(x))
        others = [in_range, np.round(in_range), rng.uniform(-5, 5, x.size)]
    else:
        others = [rng.permutation(x), *(x * rng.uniform(-1, 1, x.size) ** k for k in (3, -3))]
    both = zip(([x] * 3, others), np.meshgrid(EDGES, EDGES), strict=True)
    arrays = (np.append(*parts).astype(dtype) for parts in both)
    return tuple(np.where(np.abs(v) < np.finfo(dtype).tiny, v * 0, v) for v in arrays)


@functools.cache
def case(name, dtype):
    """Arguments, and their results in long double."""
    args = arguments(name, dtype)
    if name in ELEMENTARY:
        return args, ELEMENTARY[name](*map(np.longdouble, args))
    rough, precise = SPECIAL[name]
    exact = np.longdouble(rough(np.float64(args[0])))
    if dtype == np.float64:
        with mpmath.workprec(128):
            for i in np.flatnonzero(np.isfinite(exact) & (exact != 0)):
                exact[i] = np.longdouble(str(precise(mpmath.mpf(args[0][i]))))
    return args, exact


def errors(got, exact):
    """In units of the last place, of the normal results."""
    info = np.finfo(got.dtype)
    normal = (np.abs(exact) >= info.tiny) & (np.abs(exact) <= info.max)
    unit = np.ldexp(np.longdouble(1), np.frexp(exact[normal])[1] - info.nmant - 1)
    return np.float64(np.abs(got[normal] - exact[normal]) / unit)


def assert_same(got, expected):
    assert_array_equal(got, expected)
    assert_array_equal(np.signbit(got[expected == 0]), np.signbit(expected[expected == 0]))


def test_the_table_lists_every_function():
    assert set(BOUNDS) == set(ELEMENTARY) | set(SPECIAL)
    assert len(BOUNDS) == 40


@both_engines
@both_types
@pytest.mark.parametrize("name", NAMES)
def test_bound_and_special_values(name, dtype, engine):
    args, exact = case(name, dtype)
    got = run(getattr(lax, name), *args, engine=engine)
    assert errors(got, exact).max() <= BOUNDS[name][dtype]
    rounded = exact.astype(dtype)
    special = ~np.isfinite(rounded) | (exact == 0)
    assert_same(got[special], rounded[special])
    tiny = np.finfo(dtype).tiny
    assert np.all(np.abs(got[np.abs(exact) < tiny]) <= tiny)


@pytest.mark.beside_xla
@pytest.mark.skipif(not IS_NEWEST, reason="the XLA:CPU of an older JAX is no standard")
@both_types
@pytest.mark.parametrize("name", NAMES)
def test_no_worse_than_xla(name, dtype):
    args, exact = case(name, dtype)
    ours, theirs = (run(getattr(lax, name), *args, platform=p) for p in ("tilecpu", "cpu"))
    # The largest of a sample varies a little by chance.
    assert errors(ours, exact).max() <= 1.05 * errors(theirs, exact).max()


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
@pytest.mark.parametrize("name", UNARY)
def test_narrow_floats_are_rounded_once(name, dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    expected = run(getattr(lax, name), np.float32(x)).astype(dtype)
    assert_same(np.float32(run(getattr(lax, name), x)), np.float32(expected))


@both_types
@pytest.mark.parametrize("lanes", [1, 3, 13])
def test_a_result_does_not_depend_on_the_other_lanes(dtype, lanes):
    """Nor on their number. These functions branch, call, or work on whole registers."""

    def fn(x):
        functions = lax.rsqrt, lax.tan, lax.erf_inv, lax.lgamma, lax.digamma, lax.bessel_i1e
        return jnp.stack([*(function(x) for function in functions), x**1.7, 1.3**x], 1)

    x = np.resize([0.3, -2.457, 1e12, 0.9999, -0.504, 7, 0, -0.25, 40], 13 * 3 * 3).astype(dtype)
    in_rows = run(lambda rows: lax.map(fn, rows), x.reshape(-1, lanes))
    assert_array_equal(in_rows.reshape(x.size, -1), run(fn, x))


@both_engines
@both_types
def test_exact_results(dtype, engine):
    def check(fn, expected, *args):
        assert_same(run(fn, *(dtype(x) for x in args), engine=engine), dtype(expected))

    info = np.finfo(dtype)
    exponents = np.arange(info.minexp, info.maxexp)
    check(lax.exp2, 2.0**exponents, exponents)
    if IS_NEWEST:
        check(lax.log2, exponents, 2.0**exponents)
        whole = np.arange(-20, 21)
        check(lax.exp2m1, 2.0**whole - 1, whole)
        check(lax.log2p1, whole, 2.0**whole - 1)
        check(lax.sinpi, [0, 1, 0, -1, -0.0], [0, 0.5, 1, 1.5, -3])
        check(lax.cospi, [1, 0, -1, 0, 1], [0, 0.5, 1, -1.5, 2.0**100])
        check(lax.tanpi, [1, -1, np.inf, -np.inf, -0.0], [0.25, 0.75, 0.5, 1.5, 1])
        check(lax.asinpi, [0.5, -0.5], [1, -1])
        check(lax.acospi, [0, 0.5, 1], [1, 0, -1])
        check(lax.atanpi, [0.25, -0.5], [1, -np.inf])
        check(lax.atan2pi, [0.75, -1], [3, -0.0], [-3, -1])
    roots = np.outer(np.arange(-255, 256), 2.0 ** np.arange(-40, 33, 3))
    check(lax.cbrt, roots, roots * roots * roots)
    bases, powers = np.meshgrid(np.arange(-15, 16), np.arange(info.nmant // 4 + 1))
    check(lax.pow, bases**powers, bases, powers)
    check(lax.pow, 2.0**exponents, np.full(exponents.shape, 2), exponents)
    sides = np.arange(1, 4096)
    check(lambda x: x**0.5, sides, sides**2)
    check(lax.rsqrt, 2.0 ** -(exponents // 2), 4.0 ** (exponents // 2))

    for fn in lax.exp, lax.cos, lax.cosh, lax.erfc, lax.bessel_i0e:
        check(fn, [1, 1], [0.0, -0.0])
    check(lax.logistic, [0.5, 1], [0, 40])
    check(lax.tanh, [1, -1], [20, -20])
    check(lax.erf, [1, -1], [6, -6])
    check(lax.asin, [np.pi / 2, -np.pi / 2], [1, -1])
    check(lax.acos, [0, np.pi / 2, np.pi], [1, 0, -1])
    check(lax.atan, [np.pi / 4, np.pi / 2], [1, np.inf])


@both_engines
def test_gamma_functions_near_their_roots(engine):
    offsets = np.append(2.0 ** -np.arange(3, 50, 2), 0)
    for name, guesses in (
        ("lgamma", [1, 2, -2.457, -2.748, -3.1436]),
        ("digamma", [1.46, -0.504, -1.573]),
    ):
        precise = SPECIAL[name][1]
        with mpmath.workprec(128):
            roots = [float(mpmath.findroot(precise, (x, x + 1e-4))) for x in guesses]
            x = np.add.outer(roots, np.append(offsets, -offsets)).ravel()
            exact = np.longdouble([str(precise(mpmath.mpf(value))) for value in x])
        got = run(getattr(lax, name), x, engine=engine)
        relative = (x > 0) | (np.abs(exact) >= 0.01)
        assert errors(got[relative], exact[relative]).max() <= BOUNDS[name][np.float64]
        assert np.abs(got - exact)[~relative].max() < 2.0**-58


@pytest.mark.parametrize("name", UNARY)
def test_each_function_is_one_op(device, name):
    x = np.linspace(0.1, 0.9, 1000, dtype=np.float32) + (name == "acosh")
    compiled = jax.jit(getattr(lax, name)).lower(x).compile()
    cost = compiled.cost_analysis()
    assert (cost["transcendentals"], cost["flops"]) == (x.size, 0)
    reference = ELEMENTARY.get(name) or SPECIAL[name][0]
    assert_allclose(compiled(x), reference(np.float64(x)), rtol=1e-6)


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
def test_shards_stay_where_they_are(platform, axis_type):
    mesh = jax.make_mesh((3,), ("x",), (axis_type,), devices=jax.devices(platform))
    values = np.arange(3, 15, dtype=np.float32).reshape(2, 6)
    x = jax.device_put(values, NamedSharding(mesh, P(None, "x")))
    compiled = jax.jit(lax.lgamma).lower(x).compile()
    assert "gather" not in compiled.as_text()
    assert_allclose(compiled(x), scipy.special.gammaln(values), rtol=1e-6)


def test_exported_for_any_size(device, platform):
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    exported = jax.export.export(jax.jit(lax.erfc), platforms=[platform])(spec)
    for size in (1, 3):
        x = np.arange(size, dtype=np.float32) + 0.5
        assert_array_equal(exported.call(x), lax.erfc(x))
