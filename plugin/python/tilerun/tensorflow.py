"""Importing this gives TensorFlow the devices TILECPU and TILESIM. See docs/tensorflow.md."""

import ctypes

from tensorflow.python.eager import context
from tensorflow.python.framework import errors

from tilerun import _failures, _lapack, _library, _tensorflow_build
from tilerun._reports import session
from tilerun._tensorflow_infeed import Infeed

__all__ = ["Infeed"]


@ctypes.CFUNCTYPE(None, ctypes.c_char_p)  # type: ignore[untyped-decorator]
def _on_start(platform: bytes) -> None:
    session.on_start(platform.decode(), process_index=0, holder=_library.load())


def _register() -> None:
    state = context.context()
    if state._context_handle is not None:
        raise ImportError(
            "import tilerun.tensorflow before TensorFlow's first op: its devices are fixed by then"
        )
    adapter = ctypes.CDLL(str(_tensorflow_build.adapter()))
    adapter.tilerun_tensorflow_register.restype = ctypes.c_char_p
    get_api = _library.load()["GetPjrtApi"]
    get_api.restype = ctypes.c_void_p
    handles = map(ctypes.c_void_p, (adapter._handle, get_api()))
    if error := adapter.tilerun_tensorflow_register(*handles, _on_start):
        raise ImportError(f"TensorFlow refused Tilerun's devices: {error.decode()}")
    if state._physical_devices is not None:
        state.reinitialize_physical_devices()
    _lapack.locate()
    _failures.watch(errors.OpError)


_register()
