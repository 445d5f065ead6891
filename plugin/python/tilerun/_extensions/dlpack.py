"""DLPack for Tilerun's arrays, which JAX offers only on the platforms that it knows by name.

Both directions go through NumPy, which on tilecpu shares the memory. Other platforms' arrays take
JAX's own path.
"""

import ctypes
import functools
import types
from collections.abc import Callable
from typing import Any

import jax
import jax.dlpack
import jax.numpy as jnp
import numpy as np

from tilerun import _library, _platforms
from tilerun._extensions import capsules
from tilerun._jax_internals import arrays

_HOST = (1, 0)  # The device type kDLCPU, and its id.
_UNSIGNED = 1  # The type code kDLUInt.

# NumPy does not know these type codes, so their arrays pass through it as unsigned integers.
_NARROW_FLOATS = {
    4: jnp.bfloat16,
    7: jnp.float8_e3m4,
    8: jnp.float8_e4m3,
    9: jnp.float8_e4m3b11fnuz,
    10: jnp.float8_e4m3fn,
    11: jnp.float8_e4m3fnuz,
    12: jnp.float8_e5m2,
    13: jnp.float8_e5m2fnuz,
    14: jnp.float8_e8m0fnu,
}
_TYPE_CODES = {np.dtype(dtype): code for code, dtype in _NARROW_FLOATS.items()}

# Where the type code is in DLManagedTensor and DLManagedTensorVersioned, by the capsule's name.
_TYPE_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}


@functools.cache
def install() -> None:
    array = arrays.array_class()
    array.__dlpack__ = _on_our_arrays(_export, array.__dlpack__)
    array.__dlpack_device__ = _on_our_arrays(lambda _: _HOST, array.__dlpack_device__)
    jax.dlpack.from_dlpack = _onto_our_devices(jax.dlpack.from_dlpack)
    arrays.copy_dlpack_with(_copy_capsule)


def _is_ours(devices: set[Any]) -> bool:
    return len(devices) == 1 and next(iter(devices)).platform in _platforms.OURS


def _on_our_arrays(ours: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def method(array: jax.Array, **options: Any) -> Any:
        return (ours if _is_ours(array.sharding.device_set) else original)(array, **options)

    return method


def _onto_our_devices(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def from_dlpack(external_array: Any, device: Any = None, copy: bool | None = None) -> Any:
        target = device
        if target is None:
            is_jax = isinstance(external_array, jax.Array)
            target = external_array.sharding if is_jax else _default_device()
        devices = (
            {target} if isinstance(target, jax.Device) else getattr(target, "device_set", set())
        )
        source = getattr(external_array, "__dlpack_device__", lambda: None)()
        if source == _HOST and _is_ours(devices):
            if isinstance(external_array, jax.Array) and external_array.devices() == devices:
                return jax.device_put(external_array, target, may_alias=not copy)
            return _import(external_array, target, copy)
        return original(external_array, device, copy)

    return from_dlpack


def _default_device() -> Any:
    chosen = jax.config.values["jax_default_device"]
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def _type_code(capsule: object) -> ctypes.c_uint8:
    offset = _TYPE_CODE_OFFSETS[capsules.name(capsule)]
    return ctypes.c_uint8.from_address(capsules.address(capsule) + offset)


def _export(
    array: jax.Array,
    *,
    max_version: tuple[int, int] | None = None,
    copy: bool | None = None,
    **options: Any,
) -> object:
    host = np.asarray(array)
    # Before version 1 a consumer cannot be told that the memory is read-only, so it gets its own.
    needs_copy = max_version is None or max_version < (1, 0)
    is_view = host.size == 0 or host.ctypes.data == array.unsafe_buffer_pointer()
    if copy is False and (needs_copy or not is_view):
        raise BufferError("copy=False needs an array on tilecpu, and a consumer of DLPack 1.0")
    if needs_copy:
        host, copy = host.copy(), None
    code = _TYPE_CODES.get(host.dtype)
    if code is not None:
        host = host.view(f"u{host.itemsize}")
    capsule = host.__dlpack__(max_version=max_version, copy=copy, **options)
    if code is not None:
        _type_code(capsule).value = code
    return capsule


class _AsUnsigned:
    """Stands in for a producer, and notes the type of an array of narrow floats."""

    def __init__(self, producer: Any) -> None:
        self._producer = producer
        self.dtype: Any = None

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._producer.__dlpack__(**options)
        code = _type_code(capsule)
        self.dtype = _NARROW_FLOATS.get(code.value)
        if self.dtype is not None:
            code.value = _UNSIGNED
        return capsule


def _import(producer: Any, target: Any, copy: bool | None) -> jax.Array:
    adapter = _AsUnsigned(producer)
    host = np.from_dlpack(adapter)
    if adapter.dtype is not None:
        host = host.view(adapter.dtype)
    share = _library.quick("tilerun_share_host_array")
    try:
        share(None if copy else host.ctypes.data)
        array: jax.Array = jax.device_put(host, target)
    finally:
        share(None)
    if copy is False and host.size > 0 and array.unsafe_buffer_pointer() != host.ctypes.data:
        raise ValueError(
            "copy=False needs a tilecpu device, and a row-major array of at least 64 KiB that is "
            "aligned to 64 bytes and has a type that JAX keeps"
        )
    return array


def _copy_capsule(capsule: object, device: Any) -> jax.Array:
    """For JAX's own ``from_dlpack``, which a script may have imported before ours was in place."""
    return _import(types.SimpleNamespace(__dlpack__=lambda **_: capsule), device, copy=True)
