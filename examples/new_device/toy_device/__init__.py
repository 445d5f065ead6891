"""Makes the toy a JAX platform."""

import ctypes
from pathlib import Path

import jax

import tilerun

_LIBRARY = Path(__file__).with_name("libtoy.so")


def initialize() -> None:
    tilerun.register_platform("toy", _LIBRARY)


def product_count() -> int:
    """How many matrix products the toys of this process have computed."""
    jax.devices("toy")  # Loads the library.
    count = ctypes.CDLL(str(_LIBRARY)).toy_product_count
    count.restype = ctypes.c_int64
    return count()
