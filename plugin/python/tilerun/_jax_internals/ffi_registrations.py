"""What users register through ``jax.ffi``. Every program with Tilerun installed imports this."""

import functools
from collections.abc import Callable
from typing import Any

from jax._src.lib import xla_client

_CPU = "Host"
_TYPED_FFI = 1


def take_ffi_registrations(
    platform: str, on_target: Callable[..., None], on_type: Callable[..., None]
) -> None:
    """Sends here what ``jax.ffi`` has registered for ``platform``, and what it will register."""
    xla_client.register_custom_type_handler(platform, on_type)
    xla_client.register_custom_call_handler(platform, on_target)


def follow_cpu_registrations() -> None:
    """Call it before XLA:CPU starts, and again after.

    XLA takes these registrations, and gives back neither the types nor the instantiate stages. It
    still gets each one as it is.
    """
    for record in _records():
        record.follow()


def cpu_ffi_target(name: str) -> Any:
    """What is registered for "cpu" with the typed FFI: a handler, or a dictionary of stages."""
    targets, _ = _records()
    for target, handlers, *_, api_version, _traits in list(targets.entries):
        if target == name and api_version == _TYPED_FFI:
            return handlers
    stages = xla_client.custom_call_targets("cpu").get(name)  # jaxlib registers some from C++.
    return stages if isinstance(stages, dict) else None


def cpu_ffi_types() -> list[tuple[str, Any]]:
    """The names and registrations of the FFI types for "cpu"."""
    _, types = _records()
    return list(types.entries)


class _Record:
    def __init__(self, waiting: dict[str, Any], takers: dict[str, Any]) -> None:
        self.entries = waiting.setdefault(_CPU, [])  # JAX adds to it until XLA:CPU starts.
        self._takers = takers

    def follow(self) -> None:
        if self._takers.get(_CPU) not in (None, self._pass_on):
            self._take, self._takers[_CPU] = self._takers[_CPU], self._pass_on

    def _pass_on(self, *entry: Any) -> None:
        self._take(*entry)
        self.entries.append(entry)


@functools.cache
def _records() -> tuple[_Record, _Record]:
    return (
        _Record(xla_client._custom_callback, xla_client._custom_callback_handler),
        _Record(xla_client._custom_type_id, xla_client._custom_type_id_handler),
    )
