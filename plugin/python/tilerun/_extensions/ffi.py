"""Passes what users register through ``jax.ffi`` on to the library."""

import ctypes
import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from tilerun import _library
from tilerun._extensions import capsules
from tilerun._jax_internals import ffi_registrations

_STAGES = ("instantiate", "prepare", "initialize", "execute")
# Only a GPU's command buffers call this stage.
_UNUSED_STAGES = ("record",)
_TYPED_FFI = 1


def install(platform: str) -> None:
    """Takes the registrations for ``platform``, those made before JAX started it included."""
    starting = True

    def tolerant_at_start(register: Callable[..., None]) -> Callable[..., None]:
        # The line that made an early mistake is long gone, and the platform should still start.
        @functools.wraps(register)
        def wrapper(*args: Any) -> None:
            try:
                register(*args)
            except (RuntimeError, TypeError, ValueError) as error:
                if not starting:
                    raise
                warnings.warn(f"Tilerun ignores a registration: {error}", stacklevel=1)

        return wrapper

    ffi_registrations.follow_cpu_registrations()
    _library.call("tilerun_ffi_set_host_finder", _HOST_FINDER)
    ffi_registrations.take_ffi_registrations(
        platform, tolerant_at_start(_register_target), tolerant_at_start(_register_type)
    )
    starting = False


def _pointer(capsule: Any, what: str) -> int | None:
    if capsule is None:
        return None
    if type(capsule).__name__ != "PyCapsule":
        raise TypeError(f"{what} must be a PyCapsule, not {type(capsule).__name__}")
    return capsules.address(capsule)


def _register_target(
    name: str, handlers: Any, platform: str, api_version: int = _TYPED_FFI, _traits: Any = None
) -> None:
    what = f'the FFI target "{name}"'
    if api_version != _TYPED_FFI:
        raise NotImplementedError(f"{what} has api_version={api_version}; only 1 is supported")
    stages = handlers if isinstance(handlers, Mapping) else {"execute": handlers}
    if unknown := sorted(set(stages) - {*_STAGES, *_UNUSED_STAGES}):
        raise ValueError(f"{what} has the unknown stages {unknown}; the stages are {_STAGES}")
    pointers = [_pointer(stages.get(stage), what) for stage in _STAGES]
    _library.call("tilerun_ffi_register_handlers", platform.encode(), name.encode(), *pointers)


def _register_type(name: str, registration: Any) -> None:
    what = f'the FFI type "{name}"'
    if not isinstance(registration, Mapping) or registration.get("type_id") is None:
        raise TypeError(f'{what} must be a dictionary with a "type_id" and perhaps a "type_info"')
    pointers = [_pointer(registration.get(key), what) for key in ("type_id", "type_info")]
    _library.call("tilerun_ffi_register_type", name.encode(), *pointers)


def _borrow_from_cpu(target: bytes) -> None:
    """The library calls this while it loads a program that uses ``target``."""
    name = target.decode(errors="replace")
    if (handlers := ffi_registrations.cpu_ffi_target(name)) is None:
        return
    for type_name, registration in ffi_registrations.cpu_ffi_types():
        _register_type(type_name, registration)
    _register_target(name, handlers, "cpu")


# The library keeps a pointer to this.
_HOST_FINDER = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(_borrow_from_cpu)
