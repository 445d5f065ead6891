"""The primitives behind every use of a feed. driver/runtime/feed_thunks.h lists the targets.

Their effect is unordered, because an ordered effect's token would stay failed after one failed run.
Our compiler and streams keep the order instead.
"""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core, source_info_util
from jax.interpreters import ad, batching, mlir, xla

from tilerun import _platforms
from tilerun._feeds import element_types
from tilerun._feeds.element_types import ElementType, Leaf
from tilerun._jax_internals import effects


class FeedEffect(core.Effect):  # type: ignore[misc]
    def __repr__(self) -> str:
        return "TilerunFeed"


_EFFECT = FeedEffect()
_feed_p = core.Primitive("tilerun_feed")
_feed_p.multiple_results = True
_handle_p = core.Primitive("tilerun_feed_handle")


def make_handle(number: int) -> Any:
    """Outside a trace, a plain scalar. Inside, a value that is bound when the program is loaded."""
    return _handle_p.bind(number=number)


def bind(
    op: str,
    handle: Any,
    *operands: Any,
    element: ElementType | None = None,
    results: Sequence[Leaf] = (),
) -> Any:
    return _feed_p.bind(handle, *operands, op=op, element=element, results=tuple(results))


def enqueue(handle: Any, tree: Any, leaves: Sequence[Any]) -> None:
    element = element_types.from_leaves(tree, [element_types.leaf_type(leaf) for leaf in leaves])
    bind("enqueue", handle, *leaves, element=element)


def lookup(handle: Any, row: ElementType, indices: Any) -> Any:
    return bind("lookup", handle, indices, element=row)[0]


def update(handle: Any, row: ElementType, indices: Any, rows: Any) -> None:
    bind("update", handle, indices, rows, element=row)


def _abstract_eval(*operands: Any, op: str, element: Any, results: tuple[Leaf, ...]) -> Any:
    if op != "lookup":
        return [jax.core.ShapedArray(*leaf) for leaf in results], {_EFFECT}
    indices, ((shape, dtype),) = operands[1], element.leaves  # The rows are sharded as these are.
    return [indices.update((*indices.shape, *shape), dtype, weak_type=False)], {_EFFECT}


def _lower(ctx: Any, *operands: Any, op: str, element: ElementType | None, **_: Any) -> Any:
    for platform in ctx.platforms or ctx.module_context.platforms:
        if platform not in _platforms.OURS:
            raise NotImplementedError(
                f"a feed's {op} needs tilecpu or tilesim, but this program is for {platform}; "
                "set JAX_PLATFORMS, or use jax.default_device"
            )
    _check_shard_map(ctx.module_context, op)
    config = "" if element is None else element.signature
    if op == "dequeue" and len(operands) > 1 and element is not None:
        sizes = ";".join(",".join(map(str, shape)) for shape, _ in element.leaves)
        config = f"{sizes}\n{config}"
    rule = jax.ffi.ffi_lowering(
        f"tilerun.feed.{op}", api_version=2, has_side_effect=True, backend_config=config
    )
    return rule(ctx, *operands)


def _check_shard_map(context: Any, op: str) -> None:
    if not getattr(context.axis_context, "manual_axes", ()):
        return
    if not jax.config.values["jax_use_shardy_partitioner"]:
        raise NotImplementedError(f"a feed's {op} on a mesh needs jax_use_shardy_partitioner")
    if (
        context.module.operation.attributes["mhlo.num_partitions"].value
        < context.axis_context.mesh.size
    ):
        raise ValueError(
            f"a feed's {op} is in a shard_map with no argument or result, which JAX would run on "
            "one device; pass the feed as an argument, or use jax.set_mesh"
        )


def _lower_handle(ctx: Any, *, number: int) -> Any:
    rule = jax.ffi.ffi_lowering("tilerun.feed.handle", api_version=2, backend_config=str(number))
    return rule(ctx)


def _jvp(primals: Sequence[Any], _: Any, **params: Any) -> Any:
    """What comes from a feed is a constant, and what goes to one is the primal value."""
    results = _feed_p.bind(*primals, **params)
    return results, [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]


def _batch(args: Sequence[Any], dims: Sequence[Any], *, op: str, element: Any, **_: Any) -> Any:
    if dims[0] is not None:
        raise NotImplementedError("vmap cannot map over feeds")
    size = next(arg.shape[dim] for arg, dim in zip(args, dims, strict=True) if dim is not None)
    handle = args[0]
    operands = [
        jnp.broadcast_to(arg, (size, *jnp.shape(arg))) if dim is None else jnp.moveaxis(arg, dim, 0)
        for arg, dim in zip(args[1:], dims[1:], strict=True)
    ]
    if op == "lookup":
        return [lookup(handle, element, *operands)], [0]
    if op == "update":
        update(handle, element, *operands)
    else:
        enqueue(handle, element.tree, operands)
    return [], []


def _uses_in(jaxpr: Any) -> set[str]:
    uses: set[str] = set()
    for equation in jaxpr.eqns:
        if equation.primitive is _feed_p:
            uses.add(equation.params["op"])
        uses.update(*map(_uses_in, core.jaxprs_in_params(equation.params)))
    return uses


def _check_batched_while(cond: Any, body: Any) -> None:
    where = "a while_loop whose predicate vmap maps"
    if uses := _uses_in(cond) - {"has_next", "lookup"}:
        raise NotImplementedError(
            f"a feed's {min(uses)} cannot be in the cond of {where}: JAX would run it twice a trip"
        )
    if "update" in _uses_in(body):
        raise NotImplementedError(
            f"a table's update cannot be in {where}: lanes that have ended would go on adding. "
            "Give all lanes the same trips, and add zeros for those"
        )


_handle_p.def_impl(lambda number: np.int32(number))
_handle_p.def_abstract_eval(lambda number: jax.core.ShapedArray((), np.int32))
mlir.register_lowering(_handle_p, _lower_handle)

_feed_p.def_impl(functools.partial(xla.apply_primitive, _feed_p))
_feed_p.def_effectful_abstract_eval(_abstract_eval)
mlir.register_lowering(_feed_p, _lower)
ad.primitive_jvps[_feed_p] = _jvp
batching.primitive_batchers[_feed_p] = _batch
effects.allow_effect(FeedEffect)
effects.keep_in_loops(_EFFECT)
effects.refuse_in_batched_cond(
    _EFFECT, "a feed cannot be used in a cond whose predicate vmap maps: both branches would run"
)
effects.check_batched_while(_EFFECT, _check_batched_while)
effects.refuse_in_linearized_while(
    _EFFECT,
    "grad and linearize cannot go through a while_loop that uses a feed: JAX would run it twice. "
    "Use scan, or differentiate inside the loop",
)
# So that an error shows the user's line.
source_info_util.register_exclusion(f"{Path(__file__).parents[1]}{os.sep}")
