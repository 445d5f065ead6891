"""libtilerun, and calls to the C functions of plugin/python/*.cc."""

import ctypes
import functools
import os
from pathlib import Path
from typing import Any

from tilerun._signatures import SIGNATURES

PLATFORMS = ("tilecpu", "tilesim")
PATH = Path(__file__).with_name("libtilerun.so")

# Of absl::StatusCode.
OK, UNKNOWN, INVALID_ARGUMENT = 0, 2, 3

_PROTOBUF_SYMBOL = "_ZN6google8protobuf14DescriptorPool14generated_poolEv"


@functools.cache
def load() -> ctypes.CDLL:
    """Loads the library. Call it before a framework opens the same file, and so shares it."""
    # TensorFlow 2.21 makes its own protobuf global, and calls from ours into that one would crash.
    # Only then is the order of lookups changed, since that also hides a preloaded allocator.
    is_shadowed = hasattr(ctypes.CDLL(None), _PROTOBUF_SYMBOL)
    return ctypes.CDLL(str(PATH), os.RTLD_DEEPBIND if is_shadowed else os.RTLD_LOCAL)


def call(function: str, *args: object) -> None:
    """Calls a function that returns a status code, and raises its error."""
    code = _bind(ctypes.CDLL, function)(*args)
    if code == OK:
        return
    data = ctypes.c_void_p()
    size = quick("tilerun_last_error")(ctypes.byref(data))
    message = ctypes.string_at(data, size).decode(errors="replace")
    raise ValueError(message) if code == INVALID_ARGUMENT else RuntimeError(message)


def quick(function: str) -> Any:
    """A function that cannot fail or block. It keeps the GIL, which is slow to win back."""
    return _bind(ctypes.PyDLL, function)


@functools.cache
def _bind(kind: type[ctypes.CDLL], function: str) -> Any:
    found = kind(str(PATH), handle=load()._handle)[function]
    found.restype, *found.argtypes = SIGNATURES[function]
    return found
