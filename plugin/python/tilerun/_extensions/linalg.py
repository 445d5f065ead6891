"""Lowers JAX's matrix decompositions to the custom calls of targets/cpu/library.

A target's name holds the variant, as in ``tilerun.eigh.lower``. Cholesky, triangular solves and
Householder products need no rule: JAX's own rules for an unknown platform suit us.

Exported programs store these names, so a target keeps its operands and results for ever.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir
from jax.lax import linalg

from tilerun import _lapack
from tilerun._jax_internals import lowerings

Rule = Callable[..., Any]


def install(platform: str) -> None:
    """Registers the rules, and says where LAPACK is without loading it."""
    for primitive, rule in _RULES.items():
        mlir.register_lowering(primitive, rule, platform=platform)
    _lapack.locate()


def _call(name: str, ctx: Any, *operands: Any, **variants: bool) -> Any:
    dtype = ctx.avals_in[0].dtype
    if dtype not in (np.float32, np.float64, np.complex64, np.complex128):
        raise NotImplementedError(f"Unsupported dtype {dtype} in {name}; use float32 or wider")
    target = ".".join(["tilerun", name, *(variant for variant, on in variants.items() if on)])
    lowerings.allow_export(target)
    return jax.ffi.ffi_lowering(target, api_version=2)(ctx, *operands)


def _refuse(what: str) -> NotImplementedError:
    return NotImplementedError(f"Tilerun does not support {what}")


def _require_all_values(name: str, ctx: Any, subset_by_index: tuple[int, int] | None) -> None:
    if subset_by_index and subset_by_index != (0, jax.core.min_dim(*ctx.avals_in[0].shape[-2:])):
        raise _refuse(f"subset_by_index in {name}; slice the results instead")


def _eig(
    ctx: Any,
    a: Any,
    *,
    compute_left_eigenvectors: bool,
    compute_right_eigenvectors: bool,
    implementation: linalg.EigImplementation | None,
    **_: Any,
) -> Any:
    if implementation and implementation != linalg.EigImplementation.LAPACK:
        raise _refuse(f"{implementation}; use LAPACK")
    return _call("eig", ctx, a, left=compute_left_eigenvectors, right=compute_right_eigenvectors)


def _eigh(
    ctx: Any,
    a: Any,
    *,
    lower: bool,
    subset_by_index: tuple[int, int] | None,
    algorithm: linalg.EighImplementation | None,
    **_: Any,
) -> Any:
    _require_all_values("eigh", ctx, subset_by_index)
    if algorithm not in (None, linalg.EighImplementation.QR):
        raise _refuse(f"{algorithm}; use QR")
    return _call("eigh", ctx, a, lower=lower, upper=not lower)


def _geqp3(ctx: Any, a: Any, columns: Any, **_: Any) -> Any:
    return _call("geqp3", ctx, a, columns)


def _geqrf(ctx: Any, a: Any) -> Any:
    return _call("geqrf", ctx, a)


def _hessenberg(ctx: Any, a: Any) -> Any:
    return _call("hessenberg", ctx, a)


def _lu(ctx: Any, a: Any) -> Any:
    return _call("lu", ctx, a)


def _ormqr(ctx: Any, a: Any, taus: Any, c: Any, *, left: bool, transpose: bool) -> Any:
    return _call("ormqr", ctx, a, taus, c, left=left, right=not left, adjoint=transpose)


def _schur(ctx: Any, a: Any, *, compute_schur_vectors: bool, sort_eig_vals: bool, **_: Any) -> Any:
    if sort_eig_vals:
        raise _refuse("sort_eig_vals in schur")
    return _call("schur", ctx, a, vectors=compute_schur_vectors)


def _svd(
    ctx: Any,
    a: Any,
    *,
    full_matrices: bool,
    compute_uv: bool,
    subset_by_index: tuple[int, int] | None,
    algorithm: linalg.SvdAlgorithm | None = None,
) -> Any:
    _require_all_values("svd", ctx, subset_by_index)
    known = linalg.SvdAlgorithm
    if algorithm not in (None, known.DEFAULT, known.DIVIDE_AND_CONQUER, known.QR):
        raise _refuse(f"{algorithm}; use DIVIDE_AND_CONQUER or QR")
    full, thin = compute_uv and full_matrices, compute_uv and not full_matrices
    return _call("svd", ctx, a, qr=algorithm == known.QR, full=full, thin=thin)


def _tridiagonal(ctx: Any, a: Any, *, lower: bool) -> Any:
    return _call("tridiagonal", ctx, a, lower=lower, upper=not lower)


def _tridiagonal_solve(ctx: Any, *operands: Any, perturb_singular: bool) -> Any:
    # The kernel takes the matrix of right-hand sides before the three diagonals.
    ctx = ctx.replace(avals_in=[ctx.avals_in[3], *ctx.avals_in[:3]])
    return _call("tridiagonal_solve", ctx, operands[3], *operands[:3], perturbed=perturb_singular)


_RULES: dict[Any, Rule] = {
    linalg.eig_p: _eig,
    linalg.eigh_p: _eigh,
    lowerings.primitive_named("geqp3"): _geqp3,
    lowerings.primitive_named("geqrf"): _geqrf,
    linalg.hessenberg_p: _hessenberg,
    linalg.lu_p: _lu,
    linalg.ormqr_p: _ormqr,
    linalg.schur_p: _schur,
    linalg.svd_p: _svd,
    linalg.tridiagonal_p: _tridiagonal,
    linalg.tridiagonal_solve_p: _tridiagonal_solve,
}
