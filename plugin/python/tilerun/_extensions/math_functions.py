"""Lowers the math functions that would reach us spelled out in arithmetic, most to single ops.

The others are ops of StableHLO, or composites that keep their names.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects.stablehlo import ResultAccuracyAttr

from tilerun._jax_internals import lowerings

# The importer finds each op by its name. In an export, JAX spells out exp2 and log2 too.
_NAMES = "atan bessel_i0e bessel_i1e digamma erf_inv erfc exp2 lgamma log2 logistic"
# The ops of the primitives that are spelled out only for complex numbers.
_COMPLEX_OPS = {
    "abs": "abs",
    "cos": "cosine",
    "exp": "exponential",
    "log": "log",
    "log1p": "log_plus_one",
    "sin": "sine",
    "sqrt": "sqrt",
}


def install(platform: str) -> None:
    for name in [*_NAMES.split(), *_COMPLEX_OPS]:
        if (primitive := getattr(lax, f"{name}_p", None)) is None:  # JAX 0.10 has no log2.
            continue
        target = f"tilerun.elementwise.{_COMPLEX_OPS.get(name, name)}"
        lowerings.allow_export(target)
        mlir.register_lowering(primitive, functools.partial(_lower, primitive, target), platform)
    for name in ("sinpi", "cospi", "tanpi"):
        if primitive := getattr(lax, f"{name}_p", None):
            mlir.register_lowering(primitive, functools.partial(_lower_fused, primitive), platform)


def _lower(primitive: Any, target: str, context: Any, operand: Any, **params: Any) -> Any:
    is_complex = jnp.issubdtype(context.avals_in[0].dtype, jnp.complexfloating)
    if primitive.name in _COMPLEX_OPS and not is_complex:
        return lowerings.common_lowering(primitive)(context, operand, **params)
    accuracy = params.get("accuracy")
    attributes = {} if accuracy is None else {"result_accuracy": _accuracy_attribute(accuracy)}
    lower = jax.ffi.ffi_lowering(target, api_version=2, extra_attributes=attributes)
    return lower(context, operand)


def _accuracy_attribute(accuracy: Any) -> Any:
    if isinstance(accuracy, lax.Tolerance):
        return ResultAccuracyAttr.get(accuracy.atol, accuracy.rtol, accuracy.ulps, "TOLERANCE")
    return ResultAccuracyAttr.get(0.0, 0.0, 0, accuracy.name)


def _lower_fused(primitive: Any, context: Any, operand: Any) -> Any:
    """JAX's formula ends in ``pi * r + r * rest``, and counts on a compiler to fuse the first term.

    Ours fuses nothing where two products meet, so that equal ones cancel. This asks for it.
    """
    block = ir.InsertionPoint.current.block
    first = len(block.operations)
    results = lowerings.common_lowering(primitive)(context, operand)
    if context.is_forward_compat():  # An old reader has no fma.
        return results
    ops: list[Any] = list(block.operations)
    for op in ops[first:]:
        if op.name == "stablehlo.add" and all(map(_is_product, op.operands)):
            terms = [*op.lhs.owner.operands, op.rhs]
            before = ir.InsertionPoint(op)
            fused = ir.Operation.create("stablehlo.fma", [op.result.type], terms, ip=before)
            op.result.replace_all_uses_with(fused.result)
    return results


def _is_product(value: Any) -> bool:
    return isinstance(value, ir.OpResult) and value.owner.name == "stablehlo.multiply"
