"""The functions that sum series keep the bounds of docs/math.md, for any arguments."""

import functools
import itertools
import re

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

from test_math_functions import DOC, IS_NEWEST, both_engines, both_types, errors, run

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

BOUNDS = {
    name: {np.float32: float(f32), np.float64: float(f64)}
    for name, f32, f64 in re.findall(
        r"^\| `(\w+)` \| `[^|]+ \| ([\d.]+) \| ([\d.]+) \|", DOC, re.MULTILINE
    )
}
COUNT = 60


def gamma_tail(a, x):
    """The smaller of P and Q, negated if it is Q."""
    if x < a:
        series = mpmath.hyp1f1(1, a + 1, x, maxterms=10**6)
        return mpmath.exp(a * mpmath.log(x) - x - mpmath.loggamma(a + 1)) * series
    return -mpmath.gammainc(a, x, regularized=True)


def exact_betainc(a, b, x):
    if x * (a + b + 2) > a + 1:
        return 1 - exact_betainc(b, a, 1 - x)
    series = mpmath.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)
    return x**a * (1 - x) ** b / (a * mpmath.beta(a, b)) * series


def exact_zeta(s, q):
    """mpmath's own has an absolute error."""
    with mpmath.extraprec(int(s * max(mpmath.log(abs(q), 2), 0))):
        return mpmath.zeta(s, q)


def gamma_slope(a, x):
    step = a * mpmath.mpf(2) ** -50
    return (gamma_tail(a + step, x) - gamma_tail(a - step, x)) / (2 * step)


EXACT = {
    "igamma": lambda a, x: gamma_tail(a, x) + (x >= a),
    "igammac": lambda a, x: (x < a) - gamma_tail(a, x),
    "igamma_grad_a": gamma_slope,
    "betainc": exact_betainc,
    "zeta": exact_zeta,
    "polygamma": lambda m, x: (-1) ** int(m + 1) * mpmath.factorial(m) * exact_zeta(m + 1, x),
}


def arguments(name, count):
    rng = np.random.default_rng(0)

    def spread(low, high):
        return np.exp(rng.uniform(np.log(low), np.log(high), count))

    def near(mean, deviation):
        return np.abs(mean + deviation * rng.normal(0, 1, count) * spread(0.1, 10))

    if name == "betainc":
        shapes = [(spread(0.1, top), spread(0.1, top)) for top in (30, 3000)]
        rows = [(a, b, rng.uniform(0, 1, count)) for a, b in shapes]
        rows += [(a, b, near(a, np.sqrt(a * b / (a + b))) / (a + b) % 1) for a, b in shapes]
    elif name == "zeta":
        rows = [(1 + spread(1e-3, 40), spread(1e-3, top)) for top in (30, 1e6)]
    elif name == "polygamma":
        rows = [(np.floor(spread(1, top)), spread(1e-3, 1e4)) for top in (3, 40)]
    else:
        large = spread(1, 1e4)
        rows = [(spread(1e-9, 1), spread(1e-9, 30)), (spread(0.1, 99), spread(0.1, 99))]
        rows += [(spread(0.01, 3), spread(0.3, 3)), (large, near(large, np.sqrt(large)))]
    return np.concatenate(rows, axis=1)


@functools.cache
def case(name, dtype, count=COUNT):
    args = arguments(name, count).astype(dtype)
    with mpmath.workprec(160):
        exact = [EXACT[name](*map(mpmath.mpf, point)) for point in np.float64(args).T]
        in_range = [value if abs(value) > np.finfo(dtype).tiny * 2.0**30 else 0 for value in exact]
        return args, np.longdouble([str(value) for value in in_range])


def test_the_table_lists_every_function():
    assert set(BOUNDS) == set(EXACT)


@both_engines
@both_types
@pytest.mark.parametrize("name", EXACT)
def test_bound(name, dtype, engine):
    args, exact = case(name, dtype)
    got = run(getattr(lax, name), *args, engine=engine)
    assert errors(got, exact).max() <= BOUNDS[name][dtype]
    assert np.all(np.abs(got[exact == 0]) <= np.finfo(dtype).tiny * 2.0**31)


@pytest.mark.beside_xla
@pytest.mark.skipif(not IS_NEWEST, reason="the XLA:CPU of an older JAX is no standard")
@both_types
@pytest.mark.parametrize("name", EXACT)
def test_no_worse_than_xla(name, dtype):
    args, exact = case(name, dtype)
    ours, theirs = (run(getattr(lax, name), *args, platform=p) for p in ("tilecpu", "cpu"))
    for measure in (np.max, np.median):
        assert measure(errors(ours, exact)) <= measure(
            np.nan_to_num(errors(theirs, exact), nan=np.inf)
        )


@pytest.mark.beside_xla
@pytest.mark.skipif(not IS_NEWEST, reason="an older JAX differs at some edges")
@both_engines
@pytest.mark.parametrize("name", ["igamma", "igammac", "betainc", "zeta", "polygamma"])
def test_edges_and_negative_arguments_are_as_on_xla(name, engine):
    edges = [-np.inf, -3, -2.25, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, np.inf, np.nan]
    args = np.array(list(itertools.product(edges, repeat=3 if name == "betainc" else 2))).T
    if name == "zeta":  # XLA has poles where the sum is not defined, and NaN where it is exact.
        args = args[:, (args[0] > 0) & (args[0] < np.inf)]
    expected = run(getattr(lax, name), *args, platform="cpu").copy()
    if name == "igamma":  # As its limit is, and SciPy's. XLA has NaN for some of these.
        expected[(args[0] == 0) & (args[1] > 0)] = 1
    assert_allclose(run(getattr(lax, name), *args, engine=engine), expected, rtol=1e-12)


@both_engines
def test_exact_results(engine):
    def check(fn, expected, *args):
        assert_array_equal(run(fn, *np.float64(args), engine=engine), expected)

    check(lax.zeta, [1, 0, np.inf, 0], [np.inf] * 3 + [2], [1, 2, 0.5, np.inf])
    check(lax.igamma_grad_a, [0, 0, np.nan], [2, 2, 0], [0, np.inf, 1])


@both_types
@pytest.mark.parametrize("name", EXACT)
def test_the_engines_agree_on_arguments_of_any_size(name, dtype):
    """Nor does either take long, as a series would that needs a step for each unit of them."""
    rng, info = np.random.default_rng(1), np.finfo(dtype)
    sizes = [np.exp2(rng.uniform(-top, top, (3, 3000))) for top in (20, 60, info.maxexp - 30)]
    a, b, other = np.concatenate(sizes, axis=1)
    wobble = 1 + rng.normal(0, 2, a.size) / np.sqrt(np.minimum(a, b) + 99)
    args = {
        "betainc": (a, b, np.where(other < 1, other, a / (a + b) * wobble).clip(0, 1)),
        "polygamma": (np.ceil(a) % 300, b),
        "zeta": (1 + a, b),
    }.get(name, (a, np.where(other < 1, b, a * (1 + (wobble - 1) / np.sqrt(a + 1)))))
    args = [dtype(x) for x in args]
    generated, evaluated = (run(getattr(lax, name), *args, engine=e) for e in ("JIT", "EVALUATOR"))
    assert not np.isnan(generated).any()
    if name == "betainc":  # At huge shapes, the evaluator's long double cannot place the mean.
        generated, evaluated = (x[np.minimum(a, b) < 1e12] for x in (generated, evaluated))
    floor = 1e3 * info.eps if name == "betainc" else info.tiny * 2.0**60
    assert_allclose(generated, evaluated, rtol=info.eps**0.6, atol=floor)


@pytest.mark.parametrize("shape", [1e5, 1e8, 1e10, 1e14])
def test_huge_shapes_approach_a_normal_distribution(shape):
    deviations = np.linspace(-9, 9, 37)
    a, x = np.full(37, shape), shape + np.sqrt(shape) * deviations
    # Wilson and Hilferty's cube root is normal up to terms in 1 / a.
    z = (np.expm1(np.log1p((x - a) / a) / 3) + 1 / (9 * a)) * np.sqrt(9 * a)
    assert_allclose(run(lax.igamma, a, x), scipy.special.ndtr(z), rtol=1e-12 + 99 / shape)
    # With a far larger second shape, b x has a gamma distribution.
    b = np.full(37, 2.0**200)
    assert_allclose(run(lax.betainc, a, b, x / b), run(lax.igamma, a, x), rtol=1e-11)


@both_types
@pytest.mark.parametrize("name", EXACT)
def test_a_result_does_not_depend_on_the_other_lanes(name, dtype):
    args, _ = case(name, dtype)
    one_by_one = run(lambda *xs: lax.map(lambda x: getattr(lax, name)(*x), xs), *args)
    assert_array_equal(one_by_one, run(getattr(lax, name), *args))


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
def test_operands_broadcast_and_stay_sharded(platform, axis_type):
    mesh = jax.make_mesh((3,), ("x",), (axis_type,), devices=jax.devices(platform))
    values = np.linspace(0.1, 0.9, 12, dtype=np.float32).reshape(2, 6)
    x = jax.device_put(values, NamedSharding(mesh, P(None, "x")))
    column = np.float32([[2], [5]])
    with jax.set_mesh(mesh):
        compiled = jax.jit(lambda x: lax.betainc(column, np.float32(3), x)).lower(x).compile()
    assert not re.search("gather|while", compiled.as_text())
    assert_allclose(compiled(x), scipy.special.betainc(column, 3, values), rtol=1e-6)


def test_narrow_floats_symbolic_shapes_and_gradients(device, platform):
    x = np.linspace(0.5, 9, 1000).astype(jnp.bfloat16)
    assert_array_equal(lax.igamma(x, x), lax.igamma(np.float32(x), np.float32(x)).astype(x.dtype))

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    trigamma = jax.jit(jax.grad(lambda x: lax.digamma(x).sum()))
    exported = jax.export.export(trigamma, platforms=[platform])(spec)
    assert_allclose(
        exported.call(np.float32(x)), scipy.special.polygamma(1, np.float64(x)), rtol=1e-7
    )
