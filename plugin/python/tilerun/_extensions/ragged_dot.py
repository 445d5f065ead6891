"""Lowers ``lax.ragged_dot`` and its gradients so that each row meets its own group's matrix alone.

JAX's rule multiplies every row by every group's. It stays for the other platforms, and for what
targets/cpu/products/weights_calls.cc does not cover.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.interpreters import mlir

from tilerun._jax_internals import lowerings

_DOT, _OUTER = "tilerun.ragged_dot", "tilerun.ragged_outer"


def install(platform: str) -> None:
    if platform != "tilecpu":
        return
    primitive = lowerings.primitive_named("ragged_dot_general")
    mlir.register_lowering(primitive, functools.partial(_lower, primitive), platform)
    for target in (_DOT, _OUTER):
        lowerings.allow_export(target)


def _lower(primitive: Any, ctx: Any, *operands: Any, **params: Any) -> Any:
    call = _call_for(ctx, **params)
    if call is None:
        return lowerings.common_lowering(primitive)(ctx, *operands, **params)
    return mlir.lower_fun(call, multiple_results=False)(ctx, *operands)


def _call_for(ctx: Any, *, ragged_dot_dimension_numbers: Any, **params: Any) -> Any:
    (x, w, sizes), (result,) = ctx.avals_in, ctx.avals_out
    numbers = ragged_dot_dimension_numbers
    summed, batching = (tuple(map(tuple, pair)) for pair in numbers.dot_dimension_numbers)
    is_plain = params.get("group_offset") is None and params.get("reduction_order") is None
    is_real = all(jnp.issubdtype(a.dtype, jnp.floating) for a in (x, w, result))
    is_static = all(isinstance(size, int) for a in ctx.avals_in for size in a.shape)
    has_algorithm = isinstance(params.get("precision"), lax.DotAlgorithm | lax.DotAlgorithmPreset)
    if not (is_plain and is_real and is_static and _has_whole_arrays(ctx)) or has_algorithm:
        return None
    if (x.ndim, sizes.ndim, batching) != (2, 1, ((), ())) or [*numbers.lhs_ragged_dimensions] != [
        0
    ]:
        return None
    if w.ndim == 2 and summed == ((0,), (0,)):
        return functools.partial(_multiply, _OUTER, "", result)
    if w.ndim == 3 and [*numbers.rhs_group_dimensions] == [0] and summed[0] == (1,):
        return functools.partial(_multiply, _DOT, "transposed" if summed[1] == (2,) else "", result)
    return None


def _has_whole_arrays(ctx: Any) -> bool:
    """The partitioner can split JAX's expansion, but would gather the operands of a call."""
    context = ctx.module_context.axis_context
    if hasattr(context, "manual_axes"):
        return set(context.manual_axes) == set(context.mesh.axis_names)
    return getattr(context, "num_devices", 0) == 1


def _multiply(target: str, config: str, result: Any, x: Any, w: Any, sizes: Any) -> Any:
    wide = jnp.float64 if jnp.float64 in (x.dtype, w.dtype, result.dtype) else jnp.float32
    if target == _OUTER or wide == jnp.float64:
        w = w.astype(wide)
    shape = jax.ShapeDtypeStruct(result.shape, wide)
    call = jax.ffi.ffi_call(target, shape, custom_call_api_version=2, legacy_backend_config=config)
    if sizes.dtype.itemsize >= 4:
        sizes = jnp.clip(sizes, 0, len(x))
    return call(x.astype(wide), w, sizes.astype(jnp.int32)).astype(result.dtype)
