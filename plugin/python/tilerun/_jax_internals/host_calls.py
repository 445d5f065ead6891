"""The ops by which a program, or its compiler, calls Python."""

from collections.abc import Callable, Container, Sequence
from typing import Any

import jax.interpreters.batching
import jax.interpreters.mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from tilerun._jax_internals.arrays import stored_as
from tilerun._jax_internals.lowerings import borrowing_platform, primitive_named, wrap_lowering


def take_callbacks(platforms: Container[str], lower: Callable[..., Any]) -> None:
    """Has ``lower(ctx, function, operands, operand_avals, result_avals, partitioned)`` emit each.

    It returns the ops that it made. The last has the callback's results, and the others none.
    """
    from jax._src import callback, sharding_impls
    from jax._src.interpreters import mlir

    original = callback.emit_python_callback

    def emit(ctx: Any, callback: Any, token: Any, *args: Any, **kwargs: Any) -> Any:
        lowered_for = ctx.module_context.platforms
        if len(lowered_for) > 1 or (borrowing_platform.get() or lowered_for[0]) not in platforms:
            return original(ctx, callback, token, *args, **kwargs)
        named = (
            kwargs[name] for name in ("operands", "operand_avals", "result_avals")[len(args) :]
        )
        partitioned = kwargs.get("partitioned", False)
        *others, op = lower(ctx, callback, *args, *named, partitioned)
        if (sharding := kwargs.get("sharding")) is not None and not partitioned:
            mlir.set_sharding(ctx.module_context, op, sharding)
            if isinstance(sharding, sharding_impls.SdyArrayList):
                sharding = sharding_impls.SdyArrayList(sharding.shardings[:1])
            if isinstance(ctx.module_context.axis_context, jax.interpreters.mlir.ShardingContext):
                for other in others:  # Outside shard_map, one device runs them all.
                    mlir.set_sharding(ctx.module_context, other, sharding)
        return list(op.results), token, None

    callback.emit_python_callback = emit
    jax.interpreters.mlir.emit_python_callback = emit  # The name that libraries use.


def take_sharding_inspections(platforms: Container[str], lower: Callable[..., None]) -> None:
    """Has ``lower(ctx, operand, report)`` emit ``jax.debug.inspect_array_sharding``.

    ``report`` takes a serialized ``OpSharding``. On one device, JAX needs no op.
    """

    def replace_op(rule: Any, ctx: Any, operand: Any, **params: Any) -> Any:
        kept = ctx.module_context.keepalives
        count = len(kept)
        results = rule(ctx, operand, **params)
        if len(kept) > count and all(name in platforms for name in ctx.module_context.platforms):
            on_sharding = kept[-1]

            def report(serialized: bytes) -> None:
                on_sharding(_parse_sharding(serialized))

            list(ir.InsertionPoint.current.block.operations)[-1].erase()
            lower(ctx, operand, report)
        return results

    wrap_lowering(primitive_named("inspect_sharding"), replace_op)


def partition_custom_call(
    key: bytes, operands: Sequence[Any], results: Sequence[Any], suggested: bytes, backend: Any
) -> tuple[bytes, bytes]:
    """Calls the ``partition`` function behind a backend_config. Returns shardings and a module.

    Shardings come and go as one serialized tuple: those of the operands, and then of the results.
    """
    from jax._src import custom_partitioning
    from jax._src.lib import _jax, xla_client

    shapes = [
        xla_client.Shape.array_shape(dtype, shape)
        for shape, dtype in map(stored_as, (*operands, *results))
    ]
    given = _parse_sharding(suggested).tuple_elements()
    count, make_tuple = len(operands), xla_client.HloSharding.tuple_sharding
    result_shape = xla_client.Shape.tuple_shape(shapes[count:])
    module, of_operands, of_results = custom_partitioning._custom_partitioning_partition(
        shapes[:count], given[:count], result_shape, make_tuple(result_shape, given[count:]), key
    )
    chosen = [*of_operands, *of_results.tuple_elements()]
    proto = make_tuple(xla_client.Shape.tuple_shape(shapes), chosen).to_proto()
    ours = ".".join(map(str, backend.stablehlo_current_version))
    version = stablehlo.get_smaller_version(ours, stablehlo.get_current_version())
    return proto.SerializeToString(), _jax.mlir.serialize_portable_artifact(module, version, True)


def _parse_sharding(serialized: bytes) -> Any:
    from jax._src.lib import xla_client

    proto = xla_client.OpSharding()
    proto.ParseFromString(serialized)
    return xla_client.HloSharding.from_proto(proto)
