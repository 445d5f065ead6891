"""Two features for which JAX knows a CPU by its ``device_kind``, which for ours is "tilecpu"."""

import functools

import jax

from tilerun import _platforms
from tilerun._jax_internals import arrays, clients


@functools.cache
def install() -> None:
    arrays.allow_strings(lambda device: getattr(device, "device_kind", "") == "tilecpu")
    clients.colocate_python_on(lambda: jax.devices("cpu") if _platforms.stands_in() else [])
