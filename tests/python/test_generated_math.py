"""Generated code keeps NaNs and signs of zero, unless `fast_math` gives them up."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax


def generated(fn, *args, **options):
    with jax.enable_x64(), jax.default_device(jax.devices("tilecpu")[0]):
        return np.asarray(jax.jit(fn, compiler_options={"engine": "JIT", **options})(*args))


def test_fast_math_drops_signed_zeros_and_nans_but_stays_close():
    def fn(x):
        return x + 0.0, x * 0.0, x / jnp.sqrt(x * x + 1).sum() + jnp.maximum(x, -x)

    x = np.float32([-0.0, 3, -4] * 1000)
    exact, fast = generated(fn, x), generated(fn, x, fast_math=True)
    np.testing.assert_allclose(fast, exact, rtol=1e-6)
    assert list(np.signbit([exact[0, 0], fast[0, 0]])) == [False, True]
    assert generated(fn, x * np.nan, fast_math=True)[1, 0] == 0


def test_extrema_keep_nan_and_order_zeros():
    x, y = np.float32([0.0, -0.0, np.nan, 1]), np.float32([-0.0, 0.0, 1, np.nan])
    greatest, least = generated(lambda x, y: jnp.stack([lax.max(x, y), lax.min(x, y)]), x, y)
    assert np.isnan([greatest[2:], least[2:]]).all()
    assert not np.signbit(greatest[:2]).any()
    assert np.signbit(least[:2]).all()


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("axis", [0, 1])
def test_reduced_extrema_keep_every_nan_and_order_zeros(dtype, axis):
    def extrema(x):
        return jnp.stack([x.max(axis), x.min(axis)])

    bits = np.dtype(f"u{np.dtype(dtype).itemsize}")
    sign, infinity = (int(np.array(v, dtype).view(bits)) for v in (-0.0, np.inf))
    ends = [infinity + 1, sign - 1]
    nans = np.array(ends + [sign + nan for nan in ends], bits).view(dtype)
    usual = [0.0, -0.0, np.inf, -np.inf, 1, 1, -np.inf, np.inf, np.inf, -np.inf]
    odd = [-0.0, 0.0, -np.inf, np.inf, 2, -2, *nans]
    x = np.repeat(np.array(usual, dtype)[:, None], 77, axis=1)
    for row, value in enumerate(odd):
        x[row, row * 8 + 4] = value
    with np.errstate(invalid="ignore"):  # Some of the NaNs are signalling ones.
        got = generated(extrema, x if axis == 1 else x.T).astype(np.float64)
    np.testing.assert_array_equal(got[0], [0, 0, np.inf, np.inf, 2, 1] + [np.nan] * 4)
    np.testing.assert_array_equal(got[1], [0, 0, -np.inf, -np.inf, 1, -2] + [np.nan] * 4)
    assert np.signbit(got[:, :2]).tolist() == [[False, False], [True, True]]
