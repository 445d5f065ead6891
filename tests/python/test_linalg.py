"""Linear algebra and FFTs, with XLA:CPU as the oracle."""

import functools

import jax
import jax.extend.backend
import jax.numpy as jnp
import numpy as np
import pytest
from jax.lax import linalg

pytestmark = pytest.mark.beside_xla

# Each type once; real and complex each on both sides of the size where plain loops end.
SMALL_TYPES, LARGE_TYPES = [np.float32, np.complex128], [np.float64, np.complex64]


@pytest.fixture(autouse=True)
def x64():
    with jax.enable_x64():
        yield


def normal(shape, dtype, seed=0):
    real, imag = np.random.default_rng(seed).standard_normal((2, *shape))
    return (real + 1j * imag if np.issubdtype(dtype, np.complexfloating) else real).astype(dtype)


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def assert_close(ours, theirs, dtype):
    tolerance = 2e-3 if np.finfo(dtype).bits == 32 else 1e-9
    for got, want in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, strict=True)


def check(fn, *args):
    """Compares `fn` on the default device with XLA:CPU, NaNs included."""
    ours = jax.jit(fn)(*args)
    with jax.default_device(jax.devices("cpu")[0]):
        theirs = jax.jit(fn)(*args)
    assert_close(ours, theirs, args[0].dtype)


def up_to_phase(results):
    """Each vector of a decomposition may be multiplied by any number of magnitude 1."""
    return jax.tree.map(jnp.abs, results)


def rectangular(a):
    svd = functools.partial(linalg.svd, a, full_matrices=False)
    u, s, vt = linalg.svd(a)
    k = s.shape[-1]
    return (
        linalg.lu(a),
        jnp.linalg.qr(a, mode="complete"),
        linalg.qr(a, pivoting=True, full_matrices=False),
        jnp.linalg.qr(a, mode="raw"),
        svd(compute_uv=False),
        up_to_phase([svd(), svd(algorithm=linalg.SvdAlgorithm.QR)]),
        (u[..., :k] * s[..., None, :] @ vt[..., :k, :], u @ adjoint(u), vt @ adjoint(vt)),
    )


def square(a):
    values, left, right = linalg.eig(a)
    form, vectors = linalg.schur(a)
    symmetric = [linalg.eigh(a, lower=side, symmetrize_input=False) for side in (False, True)]
    return (
        jnp.linalg.cholesky(a @ adjoint(a) + jnp.eye(a.shape[-1], dtype=a.dtype)),
        jnp.linalg.slogdet(a),
        jnp.sort(jnp.abs(jnp.linalg.eigvals(a))),
        a @ right - right * values[..., None, :],
        adjoint(left) @ a - values[..., None] * adjoint(left),
        (vectors @ form @ adjoint(vectors), jnp.tril(form, -2)),
        up_to_phase(symmetric),
        linalg.hessenberg(a),
        [linalg.tridiagonal(a, lower=side) for side in (False, True)],
    )


@pytest.mark.parametrize("dtype", SMALL_TYPES + LARGE_TYPES)
def test_rectangular_decompositions(device, dtype):
    shape = (3, 5) if dtype in SMALL_TYPES else (2, 17, 14)
    check(rectangular, normal(shape, dtype))


@pytest.mark.parametrize("dtype", SMALL_TYPES + LARGE_TYPES)
def test_products_with_reflectors(device, dtype):
    # XLA:CPU is no oracle here: its ormqr writes to the reflectors while other ops read them.
    @jax.jit
    def products(a):
        h, taus = jnp.linalg.qr(a, mode="raw")
        left = [linalg.ormqr(h.mT, taus, a, transpose=t) for t in (False, True)]
        right = [linalg.ormqr(h.mT, taus, a.mT, left=False, transpose=t) for t in (False, True)]
        return left + right, jnp.linalg.qr(a, mode="complete").Q

    a = normal((3, 5) if dtype in SMALL_TYPES else (2, 17, 14), dtype)
    ours, q = jax.device_get(products(a))
    assert_close(ours, [q @ a, adjoint(q) @ a, a.mT @ q, a.mT @ adjoint(q)], dtype)


@pytest.mark.parametrize("dtype", SMALL_TYPES + LARGE_TYPES)
def test_square_decompositions(device, dtype):
    shape = (4, 4) if dtype in SMALL_TYPES else (2, 15, 15)
    check(square, normal(shape, dtype))


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 2, 2)])
def test_empty_matrices(device, shape):
    check(lambda a: (linalg.lu(a), linalg.svd(a), jnp.linalg.qr(a)), np.zeros(shape))


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize(("n", "sides"), [(3, 2), (14, 300)])
def test_triangular_solve(device, n, sides, dtype):
    def every_variant(a, b):
        return [
            linalg.triangular_solve(
                a,
                b if left else b.mT,
                left_side=left,
                lower=lower,
                transpose_a=op != "plain",
                conjugate_a=op == "adjoint",
                unit_diagonal=unit,
            )
            for left in (False, True)
            for lower in (False, True)
            for unit in (False, True)
            for op in ("plain", "transpose", "adjoint")
        ]

    a = normal((2, n, n), dtype) / n + 2 * np.eye(n, dtype=dtype)
    check(every_variant, a, normal((2, n, sides), dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_tridiagonal_solve(device, dtype):
    lower, main, upper = normal((3, 2, 9), dtype)
    lower[:, 0] = upper[:, -1] = main[:, 0] = 0  # The first step must swap rows.
    check(linalg.tridiagonal_solve, lower, main, upper, normal((2, 9, 3), dtype))


def test_triangular_solve_of_narrow_floats(device):
    a, b = np.array([[2, 0], [1, 4]], jnp.bfloat16), np.array([[2], [9]], jnp.bfloat16)
    x = linalg.triangular_solve(a, b, left_side=True, lower=True)
    np.testing.assert_array_equal(x, np.array([[1], [2]], jnp.bfloat16), strict=True)


def test_singular_tridiagonal_solve(device):
    system = np.array([0.0, 1]), np.ones(2), np.array([1.0, 0]), np.array([[1.0], [2]])
    assert np.isnan(linalg.tridiagonal_solve(*system)).all()
    x = np.asarray(linalg.tridiagonal_solve(*system, perturb_singular=True))[:, 0]
    np.testing.assert_allclose(x / x[0], [1, -1])  # The null vector.


@pytest.mark.parametrize("n", [3, 20])
def test_failure_gives_nan_for_that_matrix_alone(device, n):
    good = np.eye(n) + 0.1
    check(jnp.linalg.cholesky, np.stack([good, -good, good]))
    with_nan = np.stack([good, np.full_like(good, np.nan)])
    check(jnp.linalg.cholesky, with_nan)
    check(lambda a: (jnp.linalg.svdvals(a), jnp.linalg.eigvalsh(a), jnp.linalg.inv(a)), with_nan)
    check(lambda a: jnp.sort(jnp.abs(jnp.linalg.eigvals(a))), with_nan)


def test_gradients(device):
    def loss(a):
        spectra = jnp.linalg.svdvals(a).prod() + jnp.linalg.eigvalsh(a).max()
        return spectra + jnp.linalg.solve(a, a[0]).sum()

    check(jax.grad(loss), normal((4, 4), np.float64))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("shape", [(2, 6, 10), (3, 37, 9)])
def test_fft(device, shape, dtype):
    def transforms(z):
        fft = jnp.fft
        inverses = fft.irfft2(z), fft.irfftn(z, s=shape)
        return fft.fftn(z), fft.ifft(z, axis=1), fft.rfft2(z.real), inverses

    check(transforms, normal(shape, dtype))


def test_unsupported_variant_is_named(device):
    with pytest.raises(NotImplementedError, match="JACOBI"):
        linalg.svd(np.eye(3), algorithm=linalg.SvdAlgorithm.JACOBI)
    with pytest.raises((NotImplementedError, TypeError), match="float16"):
        linalg.qr(np.eye(3, dtype=np.float16))


def test_custom_call_with_wrong_shapes_is_refused(device):
    result = jax.ShapeDtypeStruct((2,), np.float64)
    call = jax.ffi.ffi_call("tilerun.svd", result, custom_call_api_version=2)
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"tilerun.svd needs .* f64\[3,3\]"):
        call(np.eye(3))


def test_missing_lapack_says_how_to_install_it(python):
    code = """
        import sys
        sys.modules["scipy_openblas32"] = None
        import jax.numpy as jnp
        assert jnp.linalg.inv(2 * jnp.eye(3))[0, 0] == 0.5
        jnp.linalg.svd(jnp.eye(3))
    """
    assert "pip install scipy-openblas32" in python(code, status=1, JAX_PLATFORMS="tilecpu").stderr


def test_products_do_not_depend_on_the_number_of_threads(python):
    code = """
        import hashlib, os
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(os.environ["CPUS"])])
        import jax, numpy as np
        for m, k, n in [(200, 400, 300), (20, 9000, 30)]:
            x = np.random.default_rng(0).standard_normal((m + n, k), np.float32)
            print(hashlib.sha256(np.asarray(jax.lax.dot(x[:m], x[m:].T)).data).hexdigest())
    """
    one, many = (python(code, JAX_PLATFORMS="tilecpu", CPUS=n).stdout for n in ("1", "64"))
    assert one == many != ""


def others(a):
    h, taus = jnp.linalg.qr(a, mode="raw")
    diagonals = a[..., 0, :].at[..., 0].set(0), a[..., 1, :] + 9, a[..., 2, :].at[..., -1].set(0)
    return (
        linalg.triangular_solve(a, a, transpose_a=True, conjugate_a=True, unit_diagonal=True),
        linalg.triangular_solve(a, a, left_side=True, lower=True, unit_diagonal=True),
        linalg.ormqr(h.mT, taus, a, left=False, transpose=True),
        [linalg.tridiagonal_solve(*diagonals, a, perturb_singular=p) for p in (False, True)],
        jnp.linalg.cholesky(-jnp.eye(a.shape[-1], dtype=a.dtype)),
    )


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("function", [rectangular, square, others])
def test_a_module_for_xla_calls_our_kernels_in_place_of_lapack_handlers(device, function, dtype):
    a = normal((2, 3, 5) if function is rectangular else (2, 4, 4), dtype)
    lowered = jax.jit(function).trace(a).lower(lowering_platforms=("cpu",)).as_text()
    options = jax.extend.backend.get_compile_options(1, 1)
    program = device.client.compile_and_load(lowered, [device], options)
    assert "lapack_" in lowered
    assert "_ffi" not in program.get_hlo_text()
    assert_close(program.execute([jax.device_put(a)]), jax.jit(function)(a), dtype)


def test_an_svd_may_have_a_symbolic_size(device):
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 3"), np.float64)
    values = jax.export.export(jax.jit(jnp.linalg.svdvals), platforms=[device.platform])(spec)
    a = normal((5, 3), np.float64)
    assert_close(values.call(a), np.linalg.svdvals(a), np.float64)


def test_a_module_for_xla_with_symbolic_sizes_calls_our_kernels_too(device):
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, n"), np.float64)
    checks = [jax.export.DisabledSafetyCheck.platform()]
    values = jax.export.export(
        jax.jit(jnp.linalg.eigvalsh), platforms=["cpu"], disabled_checks=checks
    )
    compiled = jax.jit(values(spec).call).lower(np.eye(3)).compile()
    assert "tilerun.eigh" in compiled.as_text()
    assert_close(compiled(np.diag([3.0, 1, 2])), np.array([1.0, 2, 3]), np.float64)
