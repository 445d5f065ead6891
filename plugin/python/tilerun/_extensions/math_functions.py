"""Lowers the math functions that would reach us spelled out in arithmetic, to single ops.

The others are ops of StableHLO, or composites that keep their names.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.interpreters import mlir
from jaxlib.mlir.dialects.stablehlo import ResultAccuracyAttr

from tilerun._jax_internals import lowerings

# The importer finds each op by its name, which is the primitive's unless _OPS has another. In an
# export, JAX spells out exp2 and log2 too.
_FOR_REAL = """
    acospi asinpi atan2pi atanpi bessel_i0e bessel_i1e cospi digamma erf_inv erfc exp2m1 igamma
    igamma_grad_a igammac lgamma log2p1 polygamma regularized_incomplete_beta sinpi tanpi zeta
"""
_FOR_COMPLEX = "abs cos exp log log1p sin sqrt"
_FOR_BOTH = "atan exp2 log2 logistic"
_OPS = {
    "cos": "cosine",
    "exp": "exponential",
    "log1p": "log_plus_one",
    "regularized_incomplete_beta": "betainc",
    "sin": "sine",
}


def install(platform: str) -> None:
    kinds = {_FOR_REAL: jnp.floating, _FOR_COMPLEX: jnp.complexfloating, _FOR_BOTH: jnp.inexact}
    for names, kind in kinds.items():
        for name in names.split():
            if (primitive := getattr(lax, f"{name}_p", None)) is None:  # JAX 0.10 lacks some.
                continue
            target = f"tilerun.elementwise.{_OPS.get(name, name)}"
            lowerings.allow_export(target)
            rule = functools.partial(_lower, primitive, kind, target)
            mlir.register_lowering(primitive, rule, platform)


def _lower(primitive: Any, kind: Any, target: str, ctx: Any, *operands: Any, **params: Any) -> Any:
    if not jnp.issubdtype(ctx.avals_in[0].dtype, kind):
        return lowerings.common_lowering(primitive)(ctx, *operands, **params)
    if any(aval.shape != ctx.avals_out[0].shape for aval in ctx.avals_in):
        like_result = [ctx.avals_out[0]] * len(operands)
        broadcast = mlir.lower_fun(functools.partial(_broadcast, ctx.avals_out[0]))
        operands = broadcast(ctx.replace(avals_out=like_result), *operands)
        ctx = ctx.replace(avals_in=like_result)
    accuracy = params.get("accuracy")
    attributes = {} if accuracy is None else {"result_accuracy": _accuracy_attribute(accuracy)}
    return jax.ffi.ffi_lowering(target, api_version=2, extra_attributes=attributes)(ctx, *operands)


def _broadcast(like: Any, *arrays: Any) -> list[Any]:
    return [
        lax.broadcast_in_dim(x, like.shape, range(x.ndim), out_sharding=like.sharding)
        for x in arrays
    ]


def _accuracy_attribute(accuracy: Any) -> Any:
    if isinstance(accuracy, lax.Tolerance):
        return ResultAccuracyAttr.get(accuracy.atol, accuracy.rtol, accuracy.ulps, "TOLERANCE")
    return ResultAccuracyAttr.get(0.0, 0.0, 0, accuracy.name)
