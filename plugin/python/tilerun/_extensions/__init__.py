"""Adds what JAX otherwise does only for the platforms that it knows by name."""

import functools

from tilerun import _interrupt, _jax_internals, _platforms, _process
from tilerun._extensions import (
    borrowed_lowerings,
    callbacks,
    cpu_lowerings,
    dlpack,
    ffi,
    linalg,
    math_functions,
    pallas,
)

__all__ = ["cpu_lowerings", "install"]


@functools.cache
def install(platform: str) -> None:
    _jax_internals.enable_donation(platform)
    _jax_internals.enable_persistent_cache(platform)
    _jax_internals.compile_for_cost_analysis(_platforms.OURS)
    _interrupt.watch_for_ctrl_c()
    _process.guard_fork_and_exit()
    borrowed_lowerings.install(platform)
    callbacks.install()
    dlpack.install()
    ffi.install(platform)
    linalg.install(platform)
    math_functions.install(platform)
    pallas.install(platform)
