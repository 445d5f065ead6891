"""Keeps a forked child from hanging, and the process from crashing as it exits."""

import atexit
import ctypes
import functools
import os
import sys

from tilerun import _library, _platforms
from tilerun._jax_internals import clients, compiles, effects


@functools.cache
def guard_fork_and_exit() -> None:
    _library.load()  # If that fails, let it be now and not in a hook.
    os.register_at_fork(after_in_child=_abandon_parents_work)
    if sys.version_info < (3, 14):
        atexit.register(_spare_daemon_threads)


def keep_forever(owner: object) -> None:
    """Unlike a global, this outlasts the interpreter's shutdown."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


def _abandon_parents_work() -> None:
    _library.quick("tilerun_fail_waiters")()
    effects.forget_effects(_platforms.OURS)  # JAX would wait for them at exit.
    # JAX compiles on a thread of its own, so the library would never get to refuse.
    refuse = functools.partial(_library.call, "tilerun_check_not_forked")
    compiles.before_each_compile(_platforms.OURS, refuse)
    for owner in clients.thread_owners():
        keep_forever(owner)  # Their threads are gone.


def _spare_daemon_threads() -> None:
    name = "Py_IsFinalizing" if sys.version_info >= (3, 13) else "_Py_IsFinalizing"
    _library.quick("tilerun_spare_daemon_threads")(ctypes.pythonapi[name])
