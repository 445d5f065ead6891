"""Factorisations of matrices that take several blocks, against their definitions and SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from jax.lax import linalg

TYPES = [np.float32, np.float64, np.complex64, np.complex128]
SHAPES = [(13, 13), (150, 150), (77, 290), (301, 70), (90, 75), (4500, 20)]


@pytest.fixture(autouse=True)
def on_tilecpu():
    with jax.default_device(jax.devices("tilecpu")[0]), jax.enable_x64():
        yield


def normal(shape, dtype):
    real, imag = np.random.default_rng(0).standard_normal((2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def assert_close(got, want):
    tolerance = 300 * np.finfo(got.dtype).eps * np.abs(want).max()
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance)


def assert_orthonormal(columns):
    assert_close(columns.conj().T @ columns, np.eye(columns.shape[1]))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", SHAPES)
def test_lu(shape, dtype):
    a, k = normal(shape, dtype), min(shape)
    factors, pivots, order = jax.device_get(linalg.lu(a))
    lower = np.tril(factors[:, :k], -1) + np.eye(len(a), k, dtype=dtype)
    assert_close(lower @ np.triu(factors[:k]), a[order])
    if np.finfo(dtype).bits == 64:
        np.testing.assert_array_equal(pivots, scipy.linalg.lu_factor(a)[1])


def test_lu_goes_on_after_a_zero_column():
    a = normal((100, 100), np.float64)
    a[:, [0, 41]] = 0
    factors, _, order = jax.device_get(linalg.lu(a))
    assert_close((np.tril(factors, -1) + np.eye(100)) @ np.triu(factors), a[order])


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("n", [13, 70, 333])
def test_cholesky_reads_one_triangle(n, dtype):
    a = normal((n, n), dtype)
    a = a @ a.conj().T + n * np.eye(n, dtype=dtype)
    marked = np.where(np.tri(n, dtype=bool), a, np.nan)
    assert_close(linalg.cholesky(marked, symmetrize_input=False), np.linalg.cholesky(a))
    a[n - 2, n - 2] = -1
    assert np.isnan(linalg.cholesky(a)[np.tril_indices(n)]).all()


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("sides", [1, 3, 150])
@pytest.mark.parametrize("lower", [False, True])
def test_triangular_solve_reads_one_triangle(lower, sides, dtype):
    n = 141
    inside = np.tri(n, dtype=bool) if lower else np.tri(n, dtype=bool).T
    a = np.where(inside, normal((n, n), dtype) / n + np.eye(n, dtype=dtype), 0)
    marked, b = np.where(inside, a, np.nan), normal((n, sides), dtype)
    for op, matrix in [({}, a), ({"transpose_a": True, "conjugate_a": True}, a.conj().T)]:
        x = linalg.triangular_solve(marked, b, left_side=True, lower=lower, **op)
        assert_close(matrix @ np.asarray(x), b)
        x = linalg.triangular_solve(marked, b.T, left_side=False, lower=lower, **op)
        assert_close(np.asarray(x) @ matrix, b.T)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", SHAPES)
def test_qr_has_lapacks_signs(shape, dtype):
    a = normal(shape, dtype)
    mode = "complete" if len(a) < 1000 else "reduced"
    q, r = jax.device_get(jnp.linalg.qr(a, mode=mode))
    assert_orthonormal(q)
    assert_close(q @ r, a)
    assert_close(r, np.linalg.qr(a, mode=mode).R)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_qr_of_numbers_whose_squares_leave_the_range(scale):
    a = normal((50, 40), np.float32)
    a[:, 7] = 0
    q, r = jax.device_get(jnp.linalg.qr(a * np.float32(scale)))
    assert_orthonormal(q)
    assert_close(q @ (r / np.float32(scale)), a)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("n", "lower"), [(97, False), (390, True)])
def test_eigh_reads_one_triangle(n, lower, dtype):
    a = normal((n, n), dtype)
    a += a.conj().T
    marked = np.where(np.tri(n, dtype=bool) if lower else np.tri(n, dtype=bool).T, a, np.nan)
    vectors, values = jax.device_get(linalg.eigh(marked, lower=lower, symmetrize_input=False))
    assert_close(values, np.linalg.eigvalsh(a))
    assert_orthonormal(vectors)
    assert_close(vectors * values @ vectors.conj().T, a)


def tridiagonal(main, beside):
    return np.diag(main) + np.diag(beside, 1) + np.diag(beside, -1)


def with_values(values):
    q = np.linalg.qr(normal((len(values),) * 2, np.float64)).Q
    return q * values @ q.T


CLOSE_VALUES = {
    "diagonal": lambda: np.diag(np.arange(130.0) % 7),
    "second differences": lambda: tridiagonal(np.full(200, 2.0), np.full(199, -1.0)),
    "glued pairs": lambda: tridiagonal(
        abs(np.arange(210.0) % 21 - 10), np.where(np.arange(209) % 21 == 20, 1e-6, 1)
    ),
    "clusters": lambda: with_values(np.arange(150) % 3 + 1e-9 * np.arange(150)),
    "graded": lambda: with_values(np.logspace(-20, 0, 150)),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", CLOSE_VALUES)
def test_eigh_keeps_vectors_of_close_values_orthogonal(name, dtype):
    a = CLOSE_VALUES[name]().astype(dtype)
    values, vectors = jax.device_get(jnp.linalg.eigh(a))
    assert_close(values, np.linalg.eigvalsh(a))
    assert_orthonormal(vectors)
    assert_close(vectors * values @ vectors.T, a)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", SHAPES[1:])
def test_svd(shape, dtype):
    a, k = normal(shape, dtype), min(shape)
    assert_close(jnp.linalg.svdvals(a), np.linalg.svd(a, compute_uv=False))
    for full in (False, len(a) < 1000):
        u, s, vt = jax.device_get(jnp.linalg.svd(a, full_matrices=full))
        assert_orthonormal(u)
        assert_orthonormal(vt.T)
        assert_close(u[:, :k] * s @ vt[:k], a)


@pytest.mark.parametrize("scale", [0, 1e-30, 1, 1e30])
def test_spectra_of_a_matrix_of_rank_one_at_any_scale(scale):
    a = np.full((128, 128), scale, np.float32)
    want = np.float32([128 * scale] + [0] * 127)
    assert_close(jnp.linalg.svdvals(a), want)
    values, vectors = jax.device_get(jnp.linalg.eigh(a))
    assert_close(values, want[::-1])
    assert_orthonormal(vectors)
