"""Lets the compiler ask the user's ``partition`` function. host_functions.h has the messages."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from jax.experimental.custom_partitioning import custom_partitioning_p
from jaxlib.mlir import ir

from tilerun import _host_threads, _platforms
from tilerun._jax_internals import host_calls, lowerings


@functools.cache
def install() -> None:
    lowerings.wrap_lowering(custom_partitioning_p, _lower)


def _lower(rule: Callable[..., Any], ctx: Any, /, *args: Any, **params: Any) -> Any:
    module = ctx.module_context
    kept = len(module.keepalives)
    results = rule(ctx, *args, **params)
    is_ours = all(name in _platforms.OURS for name in module.platforms)
    if not is_ours or module.lowering_parameters.for_export or len(module.keepalives) == kept:
        return results
    call = list(ir.InsertionPoint.current.block.operations)[-1]
    if call.name != "stablehlo.custom_call" or not _is_partitioned(call):
        return results  # On one device, JAX lowers the function as it is.
    key = call.attributes["backend_config"].value.encode()
    operands, outputs, backend = ctx.avals_in, ctx.avals_out, module.get_backend()
    settings = _host_threads.callers_settings()

    def partition(suggested: memoryview) -> list[np.ndarray[Any, Any]]:
        with settings():
            shardings, body = host_calls.partition_custom_call(
                key, operands, outputs, bytes(suggested), backend
            )
        return [np.array(len(shardings), np.int64), np.frombuffer(shardings + body, np.uint8)]

    module.add_keepalive(partition)
    call.attributes["call_target_name"] = ir.StringAttr.get("tilerun.custom_partitioning")
    call.attributes["backend_config"] = ir.StringAttr.get(str(_host_threads.register(partition)))
    return results


def _is_partitioned(call: Any) -> bool:
    return call.attributes["call_target_name"].value == "CustomSPMDPartitioning"
