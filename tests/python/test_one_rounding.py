"""Identities that hold to the bit, in inexact arithmetic, because one value has one rounding."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.usefixtures("device")

# From those that stay in registers to those whose kernels take turns on blocks of rows.
SHAPES = [(3, 5), (64, 128), (300, 1001)]


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def generated(fn):
    return jax.jit(fn, compiler_options={"engine": "JIT"})


VALUES = {
    "product": lambda x, y: x * 0.3,
    "quotient": lambda x, y: x / 0.7,
    "product and sum": lambda x, y: x * 0.3 + 0.1,
    "two products": lambda x, y: x * 0.3 - y * 0.9,
    "masked product": lambda x, y: jnp.where(y > -1, x, -1e30) * 0.3,
    "moved product": lambda x, y: -(x.T * 0.3).T[::-1],
    "polynomial": lambda x, y: (x * 0.3 + 0.2) * y + 0.1,
    "fenced product": lambda x, y: lax.optimization_barrier(x * 0.3),
}


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("value", VALUES)
def test_a_value_less_its_own_extremum_is_zero(value, shape):
    def gaps(x, y):
        v = VALUES[value](x, y)
        return (
            (v - v.max(1, keepdims=True)).max(1),
            (v - v.min(0)).min(0),
            (v - v[:, :1])[:, 0],
            (v - jnp.take_along_axis(v, v.argmax(1)[:, None], 1)).max(1),
        )

    for gap in generated(gaps)(normal(*shape) * 1e6, normal(*shape, seed=1)):
        assert_array_equal(gap, 0)


def peak(x):
    return (x * 0.3).max(1, keepdims=True)


ELSEWHERE = {
    "barrier": lambda x: peak(lax.optimization_barrier(x)),
    "branch": lambda x: lax.cond(x[0, 0] > 0, peak, lambda x: peak(x[:, ::-1]), x),
    "loop": lambda x: lax.map(lambda row: (row * 0.3).max(keepdims=True), x),
    "checkpoint": jax.checkpoint(peak),
}


@pytest.mark.parametrize("where", [*ELSEWHERE, "another program"])
def test_a_product_less_its_maximum_from_elsewhere_is_zero(where):
    def gaps(x, top):
        top = ELSEWHERE[where](x) if where in ELSEWHERE else top
        return (x * 0.3 - top).max(1), (x[:, ::-1] * 0.3 + -top).max(1)

    x = normal(64, 128) * 1e20
    for gap in generated(gaps)(x, generated(peak)(x)):
        assert_array_equal(gap, 0)


def test_a_product_equals_the_product_of_the_maximum():
    gap = generated(lambda x: (x * 0.3 - x.max(1, keepdims=True) * 0.3).max(1))
    assert_array_equal(gap(normal(64, 128)), 0)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("fill", [-1e9, -1e30, np.finfo(np.float32).min])
def test_a_wholly_masked_row_has_even_weights(fill, shape):
    visible = np.ones(shape, bool)
    visible[-1] = False
    weights = jax.jit(lambda s: jax.nn.softmax(jnp.where(visible, s, fill) / 48**0.5))
    assert_allclose(weights(normal(*shape))[-1], 1 / shape[1], rtol=1e-6)


def test_a_softmax_of_huge_scores_picks_the_largest():
    scores = normal(128, 512) * np.float32(1e12)
    weights = jax.jit(lambda s: jax.nn.softmax(s * 0.3))(scores)
    assert_array_equal(weights, np.eye(512)[scores.argmax(1)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [3, 3000])
def test_equal_products_cancel(size, dtype):
    def differences(a, b, same_a):
        z = lax.complex(a, b)
        return (
            a * b - b * a,
            a * b - b * same_a,
            a * b + -(same_a * b),
            (a * b + 1) - (b * a + 1),
            jnp.cross(a, same_a),
            (z * z.conj()).imag,
        )

    a, b = normal(2, size, 3, dtype=dtype) * 1000
    with jax.enable_x64():
        for difference in generated(differences)(a, b, a):
            assert_array_equal(difference, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("divisor", [3, 41, -0.7, 1e-9, 4, 2.0**-20])
def test_division_by_a_constant_is_correctly_rounded(divisor, dtype):
    x = np.concatenate([np.arange(5000) * divisor, normal(5000)]).astype(dtype)
    with jax.enable_x64():
        assert_array_equal(jax.jit(lambda x: x / divisor)(x), x / dtype(divisor))


def test_division_by_a_power_of_two_is_a_multiplication():
    assert "divide" not in generated(lambda x: x / 8).lower(normal(9)).compile().as_text()


# Its square is 1 + 2**-11 + 2**-24, which f32 rounds to 1 + 2**-11.
X = np.full(5000, 1 + 2**-12, np.float32)
ROUNDED = X * X


def has_fma():
    with open("/proc/cpuinfo") as cpus:
        return not {"fma", "asimd"}.isdisjoint(cpus.read().split())


@pytest.mark.skipif(not has_fma(), reason="this CPU has no fused multiply-add")
def test_a_product_with_one_user_is_fused():
    assert_array_equal(generated(lambda x, c: x * x + c)(X, -ROUNDED), 2**-24)
    assert_array_equal(generated(lambda x, c: x * x - c)(X, ROUNDED), 2**-24)
    assert_array_equal(generated(lambda x, c: c - x * x)(X, ROUNDED), -(2**-24))


@pytest.mark.skipif(not has_fma(), reason="this CPU has no fused multiply-add")
def test_a_dot_fuses_its_products():
    x, y = np.stack([ROUNDED, X]), np.stack([-np.ones_like(X), X])
    assert_array_equal(generated(lambda x, y: jnp.einsum("ki,ki->i", x, y))(x, y), 2**-24)


def test_a_short_sum_of_products_cancels():
    x, y = np.stack([X, X]), np.stack([X, -X])
    assert_array_equal(generated(lambda x, y: (x * y).sum(0))(x, y), 0)


def test_a_product_with_two_users_is_rounded():
    square, difference = generated(lambda x, c: (x * x, x * x - c))(X, ROUNDED)
    assert_array_equal(square, ROUNDED)
    assert_array_equal(difference, 0)


def test_a_barrier_keeps_a_product_from_its_sum():
    fenced = generated(lambda x, c: lax.optimization_barrier(x * x) - c)
    assert_array_equal(fenced(X, ROUNDED), 0)


def test_a_barrier_ends_a_kernel():
    def kernels(fence):
        fn = generated(lambda x: jnp.sin(fence(jnp.cos(x))))
        return fn.lower(X).compile().as_text().count(" call(")

    assert (kernels(lambda x: x), kernels(lax.optimization_barrier)) == (1, 2)
