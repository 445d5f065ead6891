"""Two features for which JAX knows a CPU by its ``device_kind``, which for ours is "tilecpu"."""

import functools

import jax

from tilerun import _jax_internals, _platforms


@functools.cache
def install() -> None:
    _jax_internals.allow_strings(lambda device: getattr(device, "device_kind", "") == "tilecpu")
    _jax_internals.colocate_python_on(lambda: jax.devices("cpu") if _platforms.stands_in() else [])
