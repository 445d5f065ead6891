"""Batches of small matrices, which run with one in each lane, against the same one at a time."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.lax import linalg
from numpy.testing import assert_allclose, assert_array_equal

RNG = np.random.default_rng(0)
COUNT = 37


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    with jax.default_device(jax.devices("tilecpu")[0]), jax.enable_x64(request.param == "float64"):
        yield np.dtype(request.param)


def matrices(dtype, m, n, hard=True):
    a = RNG.standard_normal((COUNT, m, n))
    if hard:
        a[1], a[2], a[3], a[4] = 0, np.eye(m, n), 1, np.triu(a[4])
        a[5] *= np.finfo(dtype).max ** 0.7
        a[6] *= np.finfo(dtype).tiny ** 0.7
        a[7] *= np.logspace(0, -5, n)
    return a.astype(dtype)


def assert_near(got, wanted, dtype, units=300):
    for x, y in zip(np.asarray(got, np.float64), np.asarray(wanted, np.float64), strict=True):
        assert_allclose(
            x, y, rtol=0, atol=units * np.finfo(dtype).eps * np.abs(np.nan_to_num(y)).max()
        )


def assert_as_one_at_a_time(fn, dtype, *args):
    together, apart = (
        jax.jit(jax.vmap(fn))(*args),
        jax.jit(lambda *a: lax.map(lambda x: fn(*x), a))(*args),
    )
    for got, wanted in zip(jax.tree.leaves(together), jax.tree.leaves(apart), strict=True):
        assert_near(got, wanted, dtype, units=3000)


@pytest.mark.parametrize("n", [1, 3, 13, 32])
def test_cholesky_fails_only_where_a_matrix_is_not_definite(dtype, n):
    a = matrices(dtype, n, n, hard=False)
    a = a @ a.swapaxes(1, 2) + n * np.eye(n, dtype=dtype)
    a[9, -1, -1] = -1
    assert_as_one_at_a_time(jnp.linalg.cholesky, dtype, a)
    assert np.isnan(jnp.linalg.cholesky(a)).any((1, 2)).nonzero()[0].tolist() == [9]


@pytest.mark.parametrize("variant", range(16))
def test_triangular_solves(dtype, variant):
    names = "left_side", "lower", "transpose_a", "unit_diagonal"
    flags = {name: bool(variant >> i & 1) for i, name in enumerate(names)}
    a = matrices(dtype, 7, 7, hard=False) + 9 * np.eye(7, dtype=dtype)
    b = matrices(dtype, *((7, 3) if flags["left_side"] else (3, 7)), hard=False)
    assert_as_one_at_a_time(lambda a, b: linalg.triangular_solve(a, b, **flags), dtype, a, b)


@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (9, 4), (4, 9), (32, 32)])
def test_lu_has_lapacks_pivots(dtype, shape):
    assert_as_one_at_a_time(linalg.lu, dtype, matrices(dtype, *shape))


@pytest.mark.parametrize("mode", ["reduced", "complete"])
@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (9, 4), (4, 9), (32, 20)])
def test_qr_has_lapacks_signs(dtype, shape, mode):
    a = matrices(dtype, *shape)
    a[3] = a[0]  # The Q of a singular matrix follows from roundings.
    assert_as_one_at_a_time(lambda a: jnp.linalg.qr(a, mode), dtype, a)


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("n", [1, 2, 3, 10, 32])
def test_eigh_reads_one_triangle(dtype, n, lower):
    a = matrices(dtype, n, n)
    vectors, values = map(np.float64, linalg.eigh(a, lower=lower, symmetrize_input=False))
    half = np.tril(a if lower else a.swapaxes(1, 2)).astype(np.float64)
    whole = half + np.tril(half, -1).swapaxes(1, 2)
    assert_near(values, np.linalg.eigvalsh(whole), dtype, units=40)
    assert_near(vectors * values[:, None] @ vectors.swapaxes(1, 2), whole, dtype)
    assert_near(vectors.swapaxes(1, 2) @ vectors, np.broadcast_to(np.eye(n), a.shape), dtype, 40)


@pytest.mark.parametrize("full", [True, False])
@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (9, 4), (4, 9), (32, 32)])
def test_svd(dtype, shape, full):
    a, k = matrices(dtype, *shape), min(shape)
    u, values, vt = map(np.float64, jnp.linalg.svd(a, full_matrices=full))
    exact = np.linalg.svd(a.astype(np.float64), compute_uv=False)
    assert_near(values, exact, dtype, units=40)
    assert_near(jnp.linalg.svd(a, compute_uv=False), exact, dtype, units=40)
    assert_near(u[..., :k] * values[:, None] @ vt[:, :k], a, dtype)
    for square in (u.swapaxes(1, 2) @ u, vt @ vt.swapaxes(1, 2)):
        assert_near(square, np.broadcast_to(np.eye(square.shape[1]), square.shape), dtype, 40)


@pytest.mark.parametrize("fn", [jnp.linalg.eigh, jnp.linalg.svd, jnp.linalg.qr, linalg.lu])
def test_a_matrix_gets_the_same_bits_whatever_is_beside_it(dtype, fn):
    a = matrices(dtype, 6, 6, hard=False)
    beside = a.copy()
    beside[1::2] = matrices(dtype, 6, 6)[1::2]
    beside[11, 2, 2] = np.nan
    for got, wanted in zip(fn(beside), fn(a), strict=True):
        assert_array_equal(got[::2], wanted[::2])
    assert np.isnan(fn(beside)[0][11]).any()
    # Alone, it takes another route.
    assert not np.array_equal(fn(a)[0], np.stack([fn(one)[0] for one in a]))
