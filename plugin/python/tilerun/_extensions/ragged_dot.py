"""Lowers ``lax.ragged_dot`` and its gradients so that each row meets its own group's matrix alone.

JAX's rule multiplies every row by every group's. It stays for the other platforms, and for what
the builtins of compiler/spmd/ragged.h do not cover.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.interpreters import mlir

from tilerun._jax_internals import lowerings

_DOT, _OUTER = "tilerun.ragged_dot", "tilerun.ragged_outer"


@dataclasses.dataclass
class _Dims:
    """Which dimensions of the operands make up each dimension of a builtin's."""

    batch: list[int]
    rows: list[int]  # The ragged one is first, apart from those in `own_sizes`.
    own_sizes: list[int]  # The first rows' dimensions, if each of their entries has its own sizes.
    depth: list[int]
    # Of the right operand: its batch, and its rows or else its groups, its depth and its columns.
    right_batch: list[int]
    right: list[list[int]]

    @property
    def is_outer(self) -> bool:
        return len(self.right) == 2


def install(platform: str) -> None:
    if platform != "tilecpu":
        return
    primitive = lowerings.primitive_named("ragged_dot_general")
    mlir.register_lowering(primitive, functools.partial(_lower, primitive), platform)
    for target in (_DOT, _OUTER):
        lowerings.allow_export(target)


def _lower(primitive: Any, ctx: Any, *operands: Any, **params: Any) -> Any:
    dims = _dims_of(params["ragged_dot_dimension_numbers"], *ctx.avals_in)
    if dims is None or not _is_covered(ctx, dims, params):
        return lowerings.common_lowering(primitive)(ctx, *operands, **params)
    (result,) = ctx.avals_out
    multiply: Any = functools.partial(_multiply, dims, result)
    if axes := result.sharding.mesh.explicit_axes:
        multiply = jax.sharding.auto_axes(multiply, axes=axes, out_sharding=result.sharding)
    return mlir.lower_fun(multiply, multiple_results=False)(ctx, *operands)


def _dims_of(numbers: Any, x: Any, w: Any, sizes: Any) -> _Dims | None:
    """None for a ragged batch, which is a plain product."""
    (summed, w_summed), (batch, w_batch) = (
        [list(map(int, side)) for side in pair] for pair in numbers.dot_dimension_numbers
    )
    (ragged,), groups = numbers.lhs_ragged_dimensions, [*numbers.rhs_group_dimensions]
    if ragged in batch:
        return None
    free = [d for d in range(x.ndim) if d not in batch + summed]
    columns = [d for d in range(w.ndim) if d not in w_batch + w_summed + groups]
    rows, depth = (summed, free) if ragged in summed else (free, summed)
    own_sizes = rows[: rows.index(ragged)] if sizes.ndim > 1 else []
    rows = [*own_sizes, ragged, *(d for d in rows if d != ragged and d not in own_sizes)]
    if ragged in summed:
        right = [[w_summed[summed.index(d)] for d in rows], columns]
    else:
        right = [groups, w_summed, columns]
    return _Dims(batch, rows, own_sizes, depth, w_batch, right)


def _is_covered(ctx: Any, dims: _Dims, params: dict[str, Any]) -> bool:
    (x, w, _), (result,) = ctx.avals_in, ctx.avals_out
    is_plain = params.get("group_offset") is None and params.get("reduction_order") is None
    is_real = all(jnp.issubdtype(a.dtype, jnp.floating) for a in (x, w, result))
    has_work = all(isinstance(size, int) and size > 0 for a in ctx.avals_in for size in a.shape)
    has_algorithm = isinstance(params.get("precision"), lax.DotAlgorithm | lax.DotAlgorithmPreset)
    # To merge dimensions that are split, the partitioner might have to gather them.
    merges = any(len(each) > 1 for each in (dims.rows, dims.depth, *dims.right))
    may_gather = merges and not _has_whole_arrays(ctx)
    is_summed = not result.sharding.spec.unreduced
    return is_plain and is_real and has_work and is_summed and not (has_algorithm or may_gather)


def _has_whole_arrays(ctx: Any) -> bool:
    context = ctx.module_context.axis_context
    if hasattr(context, "manual_axes"):
        return set(context.manual_axes) == set(context.mesh.axis_names)
    return getattr(context, "num_devices", 0) == 1


def _merge(x: Array, batch: list[int], parts: Sequence[list[int]]) -> Array:
    """Puts the batch dimensions first, and then one dimension for each part."""
    parts = [*([d] for d in batch), *parts]
    shape = [math.prod(x.shape[d] for d in part) for part in parts]
    return x.transpose([d for part in parts for d in part]).reshape(shape)


def _multiply(dims: _Dims, result: Any, x: Array, w: Array, sizes: Array) -> Array:
    batch, own_sizes, rows = (
        [x.shape[d] for d in part] for part in (dims.batch, dims.own_sizes, dims.rows)
    )
    length, *inner = rows[len(own_sizes) :]
    if sizes.dtype.itemsize < 4:
        sizes = sizes.astype(jnp.int32)
    sizes = jnp.clip(sizes, 0, length).astype(jnp.int32) * math.prod(inner)
    sizes = jnp.broadcast_to(sizes, (*batch, *own_sizes, sizes.shape[-1]))
    first, *depth, columns = dims.right
    is_transposed = not dims.is_outer and depth[0] > columns
    x = _merge(x, dims.batch, [dims.rows, dims.depth])
    parts = [first, columns, *depth] if is_transposed else dims.right
    w = _merge(w, dims.right_batch, parts)
    if own_sizes:
        sizes = sizes.reshape(*batch, -1, sizes.shape[-1])
        order, sizes = _order_by_group(sizes, length * math.prod(inner))
        x, w = _take_rows(x, order), _take_rows(w, order) if dims.is_outer else w

    y = _call(dims.is_outer, is_transposed, result.dtype, x, w, sizes)
    if dims.is_outer:
        return jnp.moveaxis(y, len(batch), 0).reshape(result.shape)
    if own_sizes:
        y = _take_rows(y, jnp.argsort(order))
    y = y.reshape(*batch, *rows, *result.shape[len(batch) + len(rows) :])
    places = len(batch) + np.argsort(dims.rows)
    return jnp.moveaxis(y, places.tolist(), sorted(places.tolist()))


def _order_by_group(sizes: Array, length: int) -> tuple[Array, Array]:
    """For runs of ``length`` rows with sizes of their own, an order that joins equal groups.

    Returns the sizes of the joined groups too. Rows of no group come last.
    """
    ends = jnp.minimum(jnp.cumsum(sizes, -1), length)
    groups = (ends[..., None, :] <= jnp.arange(length, dtype=jnp.int32)[:, None]).sum(-1)
    joined = jnp.diff(ends.sum(-2, dtype=jnp.int32), prepend=jnp.int32(0))
    return jnp.argsort(groups.reshape(*groups.shape[:-2], -1)), joined


def _take_rows(x: Array, order: Array) -> Array:
    return jnp.take_along_axis(x, order[..., None], -2, mode="promise_in_bounds")


def _call(
    is_outer: bool, is_transposed: bool, dtype: Any, x: Array, w: Array, sizes: Array
) -> Array:
    wide = jnp.float64 if jnp.float64 in (x.dtype, w.dtype, dtype) else jnp.float32
    if is_outer or wide == jnp.float64:
        w = w.astype(wide)
    first = (*sizes.shape, x.shape[-1]) if is_outer else x.shape[:-1]
    call = jax.ffi.ffi_call(
        _OUTER if is_outer else _DOT,
        jax.ShapeDtypeStruct((*first, w.shape[-2 if is_transposed else -1]), wide),
        custom_call_api_version=2,
        legacy_backend_config="transposed" if is_transposed else "",
    )
    return call(x.astype(wide), w, sizes).astype(dtype)
