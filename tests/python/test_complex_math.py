"""Functions of complex numbers keep the error bounds of docs/math.md, in both engines."""

import functools

import jax
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

LN2 = np.log(np.longdouble(2))
ENGINES = ["JIT", "EVALUATOR"]
both_types = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])


def join(re, im):
    """Unlike re + 1j * im, this keeps infinities and signs of zero."""
    re, im = np.broadcast_arrays(re, im)
    z = re.astype(np.result_type(re, im, np.complex64))
    z.imag = im
    return z


def square(z):
    return join((z.real - z.imag) * (z.real + z.imag) + 0, 2 * z.real * z.imag)


def expm1(z):
    near = np.expm1(z.real) * np.cos(z.imag) - 2 * np.sin(z.imag / 2) ** 2
    return join(np.where(abs(z.real) < 1, near, np.exp(z).real - 1), np.exp(z).imag)


def log1p(z):
    log = np.log(join(1 + z.real, z.imag))
    small = np.log1p(z.real * (2 + z.real) + z.imag**2) / 2
    return join(np.where(abs(z.real) < 2**-10, small, log.real), log.imag)


def logistic(z):
    w = join(-abs(z.real), np.where(z.real < 0, z.imag, -z.imag))
    total = join(2 * np.exp(w.real) * np.cos(w.imag / 2) ** 2 - np.expm1(w.real), np.exp(w).imag)
    result = np.where(z.real < 0, np.exp(w), 1) / total
    return join(result.real, np.copysign(result.imag, np.sin(z.imag)))


def scaled(z, factor):
    return join(z.real * factor, z.imag * factor)


# name: (function, reference, largest error of each part in units of its last place)
FUNCTIONS = {
    "abs": (lax.abs, np.abs, 1.2),
    "sign": (lax.sign, lambda z: scaled(z, 1 / abs(z)), 2.5),
    "square": (lax.square, square, 1.5),
    "sqrt": (lax.sqrt, np.sqrt, 2.2),
    "rsqrt": (lax.rsqrt, lambda z: scaled(np.sqrt(z).conj(), 1 / abs(z)), 4),
    "exp": (lax.exp, np.exp, 2.8),
    "exp2": (lax.exp2, lambda z: scaled(np.exp(join(0, z.imag * LN2)), np.exp2(z.real)), 2.5),
    "expm1": (lax.expm1, expm1, 3.2),
    "logistic": (lax.logistic, logistic, 5),
    "log": (lax.log, np.log, 2.5),
    "log2": (getattr(lax, "log2", None), lambda z: scaled(np.log(z), 1 / LN2), 2.5),
    "log1p": (lax.log1p, log1p, 3),
    "sin": (lax.sin, np.sin, 3.2),
    "cos": (lax.cos, np.cos, 3.2),
    "tan": (lax.tan, np.tan, 4.1),
    "sinh": (lax.sinh, np.sinh, 3.2),
    "cosh": (lax.cosh, np.cosh, 3.2),
    "tanh": (lax.tanh, np.tanh, 4.1),
    "asin": (lax.asin, np.arcsin, 3.2),
    "acos": (lax.acos, np.arccos, 3.2),
    "atan": (lax.atan, np.arctan, 3),
    "asinh": (lax.asinh, np.arcsinh, 3.2),
    "acosh": (lax.acosh, np.arccosh, 3.2),
    "atanh": (lax.atanh, np.arctanh, 3),
}
NAMES = [name for name, (fn, *_) in FUNCTIONS.items() if fn]  # JAX 0.10 has no log2.
# A part of these passes through zero along a curve, so their unit is that of the larger part.
CANCELLING = {"exp2", "expm1", "logistic"}
SPECIAL = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 1e3, -1e3, 3e30, np.inf, -np.inf, np.nan]


@functools.cache
def compiled(fn, engine):
    return jax.jit(fn, compiler_options={"engine": engine} if engine else None)


def run(fn, *args, engine=None, platform="tilecpu"):
    with jax.enable_x64(), jax.default_device(jax.devices(platform)[0]):
        return np.asarray(compiled(fn, engine)(*args))


@functools.cache
def samples(dtype, count=1500):
    """Parts of all sizes, and points near the circles and poles where formulas cancel."""
    rng = np.random.default_rng(0)
    info = np.finfo(dtype)

    def sizes(low, high):
        return np.exp2(rng.uniform(low, high, count)) * rng.choice([-1, 1], count)

    def anywhere():
        return sizes(info.minexp + 1, info.maxexp - 0.01)

    circle = np.exp(1j * rng.uniform(0.1, 6.2, count))
    edge = np.log(info.max) + rng.uniform(-3, 3, count)
    points = [
        join(anywhere(), anywhere()),
        join(sizes(-12, 6), sizes(-12, 6)),
        join(*rng.uniform(-3, 3, (2, count))),
        circle * abs(anywhere()),
        circle,
        circle - 1,
        join(1 + sizes(-info.nmant - 4, 0), sizes(-70, 0)),
        join(edge * rng.choice([-1, 1], count), sizes(-12, 3)),
        join(sizes(-30, 2), np.pi / 2 * rng.integers(-9, 9, count)),
    ]
    z = np.concatenate(points).astype(dtype)
    re, im = (np.where(abs(x) < info.tiny, 0, x) for x in (z.real, z.imag))
    return np.concatenate([join(re, im), join(im, re)])


def errors(got, exact, *, of_larger_part=False):
    """In units of the last place. Those of results that are all but subnormal count for less."""
    info = np.finfo(got.dtype)
    got, exact = (np.stack([z.real, z.imag]).astype(np.longdouble) for z in (got, exact))
    got, exact = (np.clip(x, -info.max, info.max) for x in (got, exact))
    size = abs(exact).max(0) if of_larger_part else abs(exact)
    unit = np.maximum(np.ldexp(np.longdouble(info.eps), np.frexp(size)[1] - 1), 2 * info.tiny)
    unit = np.where(size == 0, info.tiny, unit)
    return np.nan_to_num(abs(got - exact) / unit, nan=np.inf).max(0)


def in_domain(name, z):
    """The angle of exp2 is a product, of which even the reference lacks digits if it is large."""
    return z[~(np.isfinite(z.imag) & (abs(z.imag) > 256))] if name == "exp2" else z


def inputs_of(name, dtype):
    return in_domain(name, samples(dtype))


@both_types
@pytest.mark.parametrize("name", NAMES)
def test_error_bound(name, dtype):
    fn, reference, bound = FUNCTIONS[name]
    z = inputs_of(name, dtype)
    with np.errstate(all="ignore"):
        exact = reference(z.astype(np.clongdouble))
        for engine in ENGINES:
            error = errors(run(fn, z, engine=engine), exact, of_larger_part=name in CANCELLING)
            assert error.max() <= bound, (engine, z[error.argmax()])


def assert_same_parts(got, expected, rtol, message=""):
    """With equal signs of zero. A NaN's neighbour has no definite sign."""
    has_nan = np.isnan(expected)
    for part in (np.real, np.imag):
        x, y = (np.where(has_nan, abs(part(z)), part(z)) for z in (got, expected))
        assert_allclose(x, y, rtol, 2 * np.finfo(x.dtype).tiny, err_msg=message)
        assert_array_equal(np.signbit(x[y == 0]), np.signbit(y[y == 0]), message)


@both_types
@pytest.mark.parametrize("name", NAMES)
def test_cuts_poles_and_infinities(name, dtype):
    fn, reference, _ = FUNCTIONS[name]
    special = in_domain(name, join(*np.meshgrid(SPECIAL, SPECIAL)).ravel().astype(dtype))
    # In the shape that test_error_bound has compiled for.
    z = np.resize(special, inputs_of(name, dtype).shape)
    generated, evaluated = (run(fn, z, engine=engine)[: special.size] for engine in ENGINES)
    assert_same_parts(generated, evaluated, 1e-5)
    # C says which side of a cut each zero is on, and most of what infinities give.
    with np.errstate(all="ignore"):
        expected = reference(special.astype(np.clongdouble)).astype(generated.dtype)
    follows_c = name.startswith(("a", "log", "sqrt")) and name != "logistic"
    known = np.isfinite(special) & ~np.isnan(expected) | follows_c
    assert_same_parts(generated[known], expected[known], 1e-5)


def gaussian_integers(dtype, largest):
    parts = np.arange(-largest, largest + 1.0)
    return join(*np.meshgrid(parts, parts)).ravel().astype(dtype)


@both_types
@pytest.mark.parametrize("engine", ENGINES)
def test_results_that_the_type_holds_are_exact(engine, dtype):
    def exact(fn, *args):
        return run(fn, *np.broadcast_arrays(*(np.asarray(x, dtype) for x in args)), engine=engine)

    z = gaussian_integers(dtype, 30)
    z = z[z != 0]
    assert_array_equal(exact(lax.abs, z * z), (z * z.conj()).real)
    assert_array_equal(exact(lax.sqrt, z * z)[z.real > 0], z[z.real > 0])
    assert_array_equal(exact(lax.div, z * np.roll(z, 777), np.roll(z, 777)), z)
    assert_array_equal(exact(lax.div, z, 3), join(z.real / 3, z.imag / 3))
    assert_array_equal(exact(lax.pow, z, 4), z * z * z * z)
    bases, exponents, powers = zip(
        (-4, 0.5, 2j), (9, 1.5, 27), (1j, 1001, 1j), (1 + 1j, -2, -0.5j), (2, 100, 2.0**100),
        (-1, 64, 1), (0, 0, 1), (0, 2 + 1j, 0), (np.inf, 0, 1), (1, np.nan, 1), strict=True
    )  # fmt: skip
    assert_array_equal(exact(lax.pow, bases, exponents), powers)
    whole = np.arange(-120.0, 120)
    assert_array_equal(exact(lax.exp2, whole), 2**whole)
    assert_array_equal(exact(lax.rsqrt, -(4 ** (whole // 2))), -1j / 2 ** (whole // 2))
    if "log2" in NAMES:
        assert_array_equal(exact(lax.log2, 2**whole), whole)


def quotient(z, w):
    return scaled(z * w.conj(), 1 / (w * w.conj()).real)


def atan2(y, x):
    return -1j * np.log((x + 1j * y) / np.sqrt(x * x + y * y))


def moderate(dtype, seed, largest):
    return join(*np.random.default_rng(seed).uniform(-largest, largest, (2, 20_000))).astype(dtype)


def binary_inputs(name, dtype):
    if name != "div":
        return moderate(dtype, 0, 10), moderate(dtype, 1, 2)
    z = samples(dtype)
    z = z[z != 0]
    return np.tile(z, 2), np.concatenate([np.roll(z, 1), np.roll(z, 4000)])


# name: (reference, largest errors for c64 and c128 in units of the larger part's last place)
BINARY_FUNCTIONS = {
    "div": (quotient, 0.51, 4),
    "pow": (np.power, 0.51, 13),
    "atan2": (atan2, 0.51, 20),
}


@both_types
@pytest.mark.parametrize("name", BINARY_FUNCTIONS)
def test_error_bound_of_two_operands(name, dtype):
    reference, *bounds = BINARY_FUNCTIONS[name]
    x, y = binary_inputs(name, dtype)
    with np.errstate(all="ignore"):
        exact = reference(x.astype(np.clongdouble), y.astype(np.clongdouble))
        for engine in ENGINES:
            got = run(getattr(lax, name), x, y, engine=engine)
            error = errors(got, exact, of_larger_part=True)
            assert error.max() <= bounds[dtype == np.complex128], (engine, x[error.argmax()])


@both_types
def test_powers_at_the_edges_agree_between_engines(dtype):
    parts = [0.0, -0.0, 0.5, 1, -1, -2, 33, -40.5]
    z = join(*np.meshgrid(parts, parts)).ravel().astype(dtype)
    huge = np.array([np.inf, np.nan, 1e30, -1e-30, 1e30j], dtype)
    x, y = np.meshgrid(np.append(z, huge), z)
    generated, evaluated = (run(lax.pow, x, y, engine=engine) for engine in ENGINES)
    assert_array_equal(np.isfinite(generated), np.isfinite(evaluated))
    finite = np.isfinite(evaluated)
    assert errors(generated[finite], evaluated[finite], of_larger_part=True).max() < 1e4


@pytest.mark.parametrize("name", [*NAMES, "div"])
def test_a_function_fuses_with_its_neighbours(name):
    def fn(z):
        return getattr(lax, name)(*[z + 1, z][: 1 + (name == "div")]).real.max(1)

    with jax.default_device(jax.devices("tilecpu")[0]):
        program = jax.jit(fn).lower(np.ones((256, 128), np.complex64)).compile()
    assert program.memory_analysis().temp_size_in_bytes == 0


@pytest.mark.beside_xla
def test_functions_and_their_derivatives_work_on_shards(platform):
    def fn(z):
        return jax.jvp(lambda z: [FUNCTIONS[name][0](z) for name in NAMES], [z], [z * 0 + 1])

    z = moderate(np.complex64, 0, 2)[:64]
    sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(platform)[:2], "x"), jax.P("x"))
    got = jax.tree.leaves(jax.jit(fn)(jax.device_put(z, sharding)))
    with jax.default_device(jax.devices("cpu")[0]):
        assert_allclose(got, jax.tree.leaves(jax.jit(fn)(z)), rtol=1e-4, atol=1e-5)
    assert all(x.sharding.is_equivalent_to(sharding, 1) for x in got[: len(NAMES)])
