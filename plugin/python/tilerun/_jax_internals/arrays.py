"""JAX's concrete arrays, and how they are made."""

from collections.abc import Callable
from typing import Any

import jax.interpreters.batching
import numpy as np


def array_class() -> Any:
    """The class of the concrete arrays behind ``jax.Array``."""
    from jax._src import array

    return array.ArrayImpl


def stored_as(aval: Any) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The shape and type of the array behind an abstract value, such as a random key."""
    from jax._src import core

    stored = core.physical_aval(aval)
    return stored.shape, np.dtype(bool if stored.dtype == jax.dtypes.float0 else stored.dtype)


def copy_dlpack_with(copy_to: Callable[[Any, Any], Any]) -> None:
    """Has ``copy_to(capsule, device)`` make the copies that older jaxlibs refuse to plugins."""
    from jax._src.lib import _jax

    if jax.__version_info__ >= (0, 12, 2):
        return
    original: Any = _jax.dlpack_managed_tensor_to_buffer

    def to_buffer(capsule: Any, device: Any, stream: Any, copy: Any = None, *more: Any) -> Any:
        try:
            return original(capsule, device, stream, copy, *more)
        except jax.errors.JaxRuntimeError as error:
            if copy is False or "HostBufferSemantics" not in str(error):
                raise
        return copy_to(capsule, device)

    _jax.dlpack_managed_tensor_to_buffer = to_buffer  # type: ignore[assignment]


def allow_strings(is_allowed: Callable[[Any], bool]) -> None:
    """Lets ``device_put`` place arrays of strings on the devices that ``is_allowed`` accepts."""
    from jax._src import api

    original = api._check_string_compatible_sharding

    def check(target: Any) -> None:
        devices = target.device_set if isinstance(target, jax.sharding.Sharding) else [target]
        if not all(map(is_allowed, devices)):
            original(target)

    api._check_string_compatible_sharding = check
