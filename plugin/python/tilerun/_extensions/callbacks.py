"""Lowers JAX's host callbacks to a send and a receive. docs/callbacks.md has the whole picture."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from tilerun import _exit, _host_threads, _platforms
from tilerun._jax_internals import arrays, clients, ffi_registrations, host_calls


@functools.cache
def install() -> None:
    """JAX's rules for "cpu", which our platforms borrow, then end up here."""
    host_calls.take_callbacks(_platforms.OURS, _lower)
    host_calls.take_sharding_inspections(_platforms.OURS, _lower_inspection)
    clients.start_cpu_for_callbacks(ffi_registrations.follow_cpu_registrations)


class _Callback:
    """Gives a callback arrays for bytes, and checks what it returns."""

    def __init__(
        self,
        function: Callable[..., Any],
        operands: Sequence[Any],
        results: Sequence[Any],
        on_shards: bool,
    ) -> None:
        self._function = function
        self._on_shards = on_shards
        self._operands = [arrays.stored_as(aval) for aval in operands]
        self._results = [arrays.stored_as(aval) for aval in results]
        self._settings = _host_threads.callers_settings()

    def __call__(self, data: memoryview) -> list[np.ndarray[Any, Any]]:
        operands, offset = [], 0
        shapes = [shape for shape, _ in self._operands]
        if self._on_shards:  # Only the compiler knows their sizes.
            sizes = np.frombuffer(data, np.int64, sum(map(len, shapes)))
            remaining = iter(sizes.tolist())
            shapes = [tuple(next(remaining) for _ in shape) for shape in shapes]
            offset = sizes.nbytes
        for shape, (_, dtype) in zip(shapes, self._operands, strict=True):
            operand = np.frombuffer(data, dtype, math.prod(shape), offset)
            operands.append(operand.reshape(shape).copy())
            offset += operand.nbytes
        with self._settings():
            values = self._function(*operands)
            if len(values) != len(self._results):
                raise RuntimeError(
                    "Mismatched number of outputs from callback. "
                    f"Expected: {len(self._results)}, Actual: {len(values)}"
                )
            return [self._checked(index, value) for index, value in enumerate(values)]

    def _checked(self, index: int, value: Any) -> np.ndarray[Any, Any]:
        """The errors are worded as on JAX's own platforms, for code that matches them."""
        shape, dtype = self._results[index]
        array = np.asarray(value)
        if array.dtype == jax.dtypes.float0:
            array = np.zeros(array.shape, bool)
        narrowed = jax.dtypes.canonicalize_dtype(array.dtype)
        for what, expected, actual in (("shape", shape, array.shape), ("dtype", dtype, narrowed)):
            if expected != actual:
                raise RuntimeError(
                    f"Incorrect output {what} for return value #{index}: "
                    f"Expected: {expected}, Actual: {actual}"
                )
        return np.asarray(array, dtype, order="C")


def _lower(
    ctx: mlir.LoweringRuleContext,
    function: Callable[..., Any],
    operands: Sequence[Any],
    operand_avals: Sequence[Any],
    result_avals: Sequence[Any],
    on_shards: bool,
) -> list[Any]:
    """Needs no token, as the compiler keeps the order of side effects."""
    if on_shards and result_avals:
        raise ValueError("Partitioned callback not supported with return values.")
    callback = _Callback(function, operand_avals, result_avals, on_shards)
    emit = functools.partial(_emit, _host_threads.register(callback), on_shards)
    # JAX then holds it for as long as the executable, and until the last run has ended.
    ctx.module_context.add_host_callback(callback)
    _exit.finish_runs_at_exit("callbacks")

    stored = map(arrays.stored_as, result_avals)
    types = [ir.RankedTensorType.get(shape, mlir.dtype_to_ir_type(t)) for shape, t in stored]
    return [
        emit("recv_start"),  # First, or a quick answer would find nobody waiting.
        emit("send_shards_start" if on_shards else "send_start", inputs=operands),
        emit("send_done"),
        emit("recv_done", types=types),
    ]


def _lower_inspection(
    ctx: mlir.LoweringRuleContext, operand: Any, report: Callable[[bytes], object]
) -> None:
    """The compiler calls ``report`` with the operand's sharding, once it has chosen that."""

    def function(data: memoryview) -> list[np.ndarray[Any, Any]]:
        report(bytes(data))
        return []

    ctx.module_context.add_keepalive(function)
    _emit(_host_threads.register(function), True, "inspect_sharding", [operand])


def _emit(
    function_id: int,
    on_shards: bool,
    target: str,
    inputs: Sequence[Any] = (),
    types: Sequence[Any] = (),
) -> Any:
    op = stablehlo.CustomCallOp(
        list(types),
        list(inputs),
        call_target_name=ir.StringAttr.get(f"tilerun.{target}"),
        has_side_effect=ir.BoolAttr.get(True),
        backend_config=ir.StringAttr.get(str(function_id)),
    )
    if on_shards:
        op.attributes["mhlo.sharding"] = ir.StringAttr.get("{manual}")
    return op
