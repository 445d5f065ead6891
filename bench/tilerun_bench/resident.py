"""The memory that this process holds, as Linux counts it."""

import ctypes
import gc
import re
from collections.abc import Callable
from pathlib import Path


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def settled_bytes() -> int:
    """What is held once the garbage has gone back to the system."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    return _status_bytes("VmRSS")


def peak_bytes_during(call: Callable[[], object]) -> int | None:
    """None on a system that cannot forget an earlier peak."""
    settled_bytes()
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    call()
    return _status_bytes("VmHWM")
