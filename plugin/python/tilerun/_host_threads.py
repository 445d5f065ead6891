"""The threads that run Python functions for programs, which wait for them at the rendezvous.

They are daemons, and no C++ frame is below a function, so a cancelled run or an exiting process can
leave one behind.
"""

import contextlib
import ctypes
import itertools
import os
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from tilerun import _library

# Takes the bytes of the operands, which last only for the call. Returns C-contiguous arrays.
HostFunction = Callable[[memoryview], Sequence[np.ndarray[Any, Any]]]

_ids = itertools.count()
_functions: weakref.WeakValueDictionary[int, HostFunction] = weakref.WeakValueDictionary()

_changed = threading.Condition()  # Guards the next two.
_threads = 0
_busy_since: dict[int, float] = {}  # By thread.


def _unlock_in_child() -> None:
    """A thread that the fork left behind may hold the lock."""
    global _changed
    _changed = threading.Condition()


os.register_at_fork(after_in_child=_unlock_in_child)


def register(function: HostFunction) -> int:
    """Returns an id by which programs can call ``function``, for as long as somebody holds it."""
    function_id = next(_ids)
    _functions[function_id] = function
    with _changed:
        _keep_one_free()
    return function_id


def callers_settings() -> Callable[[], contextlib.AbstractContextManager[None]]:
    """Carries to a host function those of this thread's settings that it cannot do without."""
    x64 = jax.dtypes.canonicalize_dtype(np.int64) == np.int64  # Or JAX would narrow the operands.
    mesh = jax.sharding.get_abstract_mesh()

    @contextlib.contextmanager
    def settings() -> Iterator[None]:
        with jax.enable_x64(x64), contextlib.ExitStack() as stack:
            # An older Pallas pads by a mesh that only names a kind of device.
            if not mesh.axis_names and mesh.abstract_device is not None:
                stack.enter_context(jax.sharding.use_abstract_mesh(mesh))
            yield

    return settings


def wait_until_idle(timeout: float) -> None:
    with _changed:
        _changed.wait_for(lambda: not _busy_since, timeout)


def longest_call() -> float:
    """In seconds, of those that have not returned."""
    with _changed:
        now = time.monotonic()
        return now - min(_busy_since.values(), default=now)


def _keep_one_free() -> None:
    """A function may launch a program that calls another, so no call may wait for a thread."""
    global _threads
    if len(_busy_since) == _threads:
        threading.Thread(target=_serve, name="tilerun-callback", daemon=True).start()
        _threads += 1


def _serve() -> None:
    function_id, data, size = ctypes.c_int64(), ctypes.c_void_p(), ctypes.c_size_t()
    pointers = [ctypes.byref(value) for value in (function_id, data, size)]
    while True:
        _library.call("tilerun_take_call", *pointers)
        with _changed:
            _busy_since[threading.get_ident()] = time.monotonic()
            with contextlib.suppress(RuntimeError):  # Python starts no thread once it is exiting.
                _keep_one_free()
        try:
            operands = (ctypes.c_char * size.value).from_address(data.value or 0)
            _answer(_find(function_id.value)(memoryview(operands)))
        except BaseException:
            text = f"a host callback failed:\n{traceback.format_exc().rstrip()}"
            message = text.encode(errors="backslashreplace")
            _library.call("tilerun_fail_call", message, len(message))
        with _changed:
            del _busy_since[threading.get_ident()]
            _changed.notify_all()


def _find(function_id: int) -> HostFunction:
    if (function := _functions.get(function_id)) is None:
        raise LookupError("the program's callback no longer exists, or is in another process")
    return function


def _answer(results: Sequence[np.ndarray[Any, Any]]) -> None:
    count = len(results)
    addresses = (ctypes.c_void_p * count)(*(result.ctypes.data for result in results))
    sizes = (ctypes.c_size_t * count)(*(result.nbytes for result in results))
    _library.call("tilerun_answer_call", count, addresses, sizes)
