import ctypes

import jax

from tilerun import _library

_SETTING = "jax_send_traceback_to_runtime"


def ask_for_call_sites(device_count: int) -> None:
    """Has JAX say which line makes each call, if a device has traps. That slows every call."""
    if any(map(_has_traps, range(device_count))) and getattr(jax.config, _SETTING) == "off":
        jax.config.update(_SETTING, "on")


def _has_traps(ordinal: int) -> bool:
    has_traps = ctypes.c_bool()
    _library.call("tilerun_sim_has_traps", ordinal, ctypes.byref(has_traps))
    return has_traps.value
