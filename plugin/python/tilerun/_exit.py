"""Lets the runs that have effects finish at exit, and fails the process if work was lost."""

import atexit
import concurrent.futures.thread  # noqa: F401  Its hook at exit must be older than ours.
import contextlib
import functools
import logging
import multiprocessing.util
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator

import jax

from tilerun import _failures, _host_threads, _launches, _library, _platforms
from tilerun._feeds import native
from tilerun._feeds.native import Excuse, NativeFeed, Need
from tilerun._jax_internals import effects
from tilerun._launches import Run

# In seconds.
_PATIENCE = 2.0  # Before a run is named, or after an exception cancelled.
_PATIENCE_FOR_FEEDS = 0.25  # For a run that will be stopped at a feed, and for a feed's iterator.
_PATIENCE_BEFORE_HOOKS = 10.0  # For one callback, before the script's hooks at exit get their turn.
_PATIENCE_FOR_CALLBACKS = 0.5  # For those that cancelled runs have left behind.

_logger = logging.getLogger("tilerun")
_status = 0  # For the process, in place of success.
_ctrl_c = threading.Event()  # Whether it was pressed during the exit.
_has_named_a_run = False


@functools.cache
def finish_runs_at_exit(occasion: str) -> None:
    """Hooks run last to first, so each new occasion gets ahead of those registered until then.

    JAX's own is among them, and so may be one that closes the file that a callback writes.
    """
    _failures.watch(jax.errors.JaxRuntimeError)
    atexit.register(_finish_runs, os.getpid())
    # This comes before the standard library shuts its pools down, to which callbacks may submit.
    with contextlib.suppress(RuntimeError):  # They are down already.
        threading._register_atexit(_finish_callbacks, os.getpid())  # type: ignore[attr-defined]
    if "PoolWorker" in multiprocessing.current_process().name:  # It is killed after its results.
        _library.quick("tilerun_finish_callbacks_in_calls")()
    if multiprocessing.parent_process() and multiprocessing.get_start_method() != "spawn":
        # Such a worker ends by os._exit. Its queues close between these two priorities.
        multiprocessing.util.Finalize(None, _finish_runs, (os.getpid(),), exitpriority=100)
        multiprocessing.util.Finalize(None, _fail_worker, exitpriority=-100)


def _finish_callbacks(process: int) -> None:
    if os.getpid() == process and _uncaught_exception() is None:
        with _noting_ctrl_c():
            _Wait().for_callbacks()


def _finish_runs(process: int) -> None:
    if os.getpid() != process:
        return
    with _noting_ctrl_c():
        wait = _Wait()
        if (error := _uncaught_exception()) is not None:
            wait.after(error)
        else:
            wait.to_the_end()
    _report_unseen_failures()
    if runs := wait.runs():
        _logger.error("Tilerun cancelled %s at exit.", _launches.describe(runs))
        _fail(128 + signal.SIGINT if _ctrl_c.is_set() else 1)
        _launches.cancel_runs(time.monotonic())
        _failures.take_unseen()  # They have been named.
    _close_feeds(Excuse.NOTHING_LOST if error is None else Excuse.USER_KNOWS)
    _host_threads.wait_until_idle(_PATIENCE_FOR_CALLBACKS)
    effects.forget_effects(_platforms.OURS)  # JAX would raise their errors again.


def _uncaught_exception() -> BaseException | None:
    """At a prompt, the last exception has ended nothing."""
    if (error := sys.exception()) is not None:  # It is leaving a worker of multiprocessing.
        return None if isinstance(error, SystemExit) else error
    trace = None if hasattr(sys, "ps1") else getattr(sys, "last_traceback", None)
    # pytest and consoles leave the exceptions that they caught here too.
    is_uncaught = trace is not None and trace.tb_frame.f_back is None
    return sys.last_value if is_uncaught else None


def _is_of_a_daemon(run: Run) -> bool:
    """Whether a thread launched it that is still at work, and that Python is going to abandon."""
    return any(thread.daemon and thread.native_id == run.thread for thread in threading.enumerate())


@contextlib.contextmanager
def _noting_ctrl_c() -> Iterator[None]:
    """The script's own handler has nothing left to stop."""
    earlier = signal.getsignal(signal.SIGINT)
    if not callable(earlier) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: _ctrl_c.set())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)


class _Wait:
    """For the runs with effects that have been launched, and for those that they lead to."""

    def __init__(self) -> None:
        self._last = max((run.number for run in _launches.effectful_runs()), default=0)
        self._began = time.monotonic()
        self._ended: set[NativeFeed] = set()

    def runs(self) -> list[Run]:
        """A daemon thread may go on launching others for ever."""
        return [r for r in _launches.effectful_runs() if r.number <= self._last or r.is_nested]

    def _poll(self) -> Iterator[tuple[list[Run], float]]:
        """Yields the runs that are left, and the seconds since the wait began."""
        for nap in _launches.naps():
            if _ctrl_c.is_set() or not (runs := self.runs()):
                return
            yield runs, time.monotonic() - self._began
            time.sleep(nap)

    def after(self, error: BaseException) -> None:
        """Is brief, except that a first Ctrl-C spares the runs that are sure to end."""
        for runs, seconds in self._poll():
            if isinstance(error, KeyboardInterrupt) and all(map(_is_on_its_way, runs)):
                continue
            if seconds > _PATIENCE:
                return
            if seconds > _PATIENCE_FOR_FEEDS:
                for feed in native.used_by(runs):
                    feed.close(Excuse.USER_KNOWS)

    def for_callbacks(self) -> None:
        """Leaves the runs that may depend on other threads, or on the script's ``atexit`` hooks."""
        for runs, seconds in self._poll():
            if any(run.feeds or (_is_of_a_daemon(run) and not run.is_nested) for run in runs):
                return
            if seconds > _PATIENCE:
                is_stuck = _host_threads.longest_call() > _PATIENCE_BEFORE_HOOKS
                if is_stuck or any(run.has_unbounded_loop for run in runs):
                    return
                _name_awaited(runs)

    def to_the_end(self) -> None:
        for runs, seconds in self._poll():
            if seconds > _PATIENCE_FOR_FEEDS:
                _close_endless_feeds(runs)
            if seconds > _PATIENCE and not self._end_vain_wait(runs) and not _abandon(runs):
                _name_awaited(runs)

    def _end_vain_wait(self, runs: list[Run]) -> bool:
        """Returns whether a run was waiting at a feed for what will not come."""
        for feed in native.used_by(runs):
            what = _launches.describe([run for run in runs if feed.handle in run.feeds])
            need, seconds = feed.wait()
            if need is Need.HAS_NEXT and seconds > _PATIENCE and feed not in self._ended:
                message = "Tilerun ends %s at exit, as %s has been idle in has_next for %.0f s."
                _logger.warning(message, feed.label, what, seconds)
                self._ended.add(feed)
                feed.finish(_library.OK, "")
                return True
            if feed.is_unread(_PATIENCE):
                _logger.error("Tilerun cancelled %s at exit: %s.", what, feed.describe_unread())
                _fail(1)
                feed.close(Excuse.USER_KNOWS)
                return True
        return False


def _name_awaited(runs: list[Run]) -> None:
    global _has_named_a_run
    if not _has_named_a_run:
        _has_named_a_run = True
        what = _launches.describe(runs)
        _logger.warning("Tilerun waits for %s before it exits. Ctrl-C cancels it.", what)


def _abandon(runs: list[Run]) -> bool:
    """Cancels the runs if they serve daemon threads through callbacks, and may never end."""
    outer = [run for run in runs if not run.is_nested]
    if not outer or not all(_is_of_a_daemon(run) and not run.feeds for run in outer):
        return False
    if not any(r.has_unbounded_loop for r in outer) and _host_threads.longest_call() < _PATIENCE:
        return False
    what = _launches.describe(outer)
    _logger.warning("Tilerun cancels %s at exit, with the daemon thread that launched it.", what)
    _report_unseen_failures()
    _launches.cancel_runs(time.monotonic())
    _failures.take_unseen()
    return True


def _is_on_its_way(run: Run) -> bool:
    waits = (feed.wait().seconds for feed in native.used_by([run]))
    return not run.has_unbounded_loop and max(waits, default=0) < _PATIENCE


def _close_endless_feeds(runs: list[Run]) -> None:
    """But a run of a known length is let finish if a callback or a table depends on it."""
    leaves_traces = any(run.has_lasting_effects for run in runs)
    for run in runs:
        feeds = native.used_by([run])
        if not any(feed.is_endless for feed in feeds):
            continue
        if leaves_traces and not run.has_unbounded_loop:
            return  # Those behind it may share its feeds.
        for feed in feeds:
            if feed.is_endless:
                feed.close(Excuse.NOTHING_LOST)
        for feed in feeds:
            if feed.wait().need is Need.ROOM:
                feed.close()


def _report_unseen_failures() -> None:
    count, first = _failures.take_unseen()
    if count > 0:
        what = "A run" if count == 1 else f"{count} runs"
        _logger.error("%s on Tilerun failed, and nothing waited for the error:\n%s", what, first)
        _fail(1)


def _fail(status: int) -> None:
    global _status
    _status = status
    _library.quick("tilerun_fail_at_exit")(status)


def _fail_worker() -> None:
    if _status != 0:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(AttributeError, OSError, ValueError):
                stream.flush()
        os._exit(_status)


def _close_feeds(excuse: Excuse) -> None:
    feeds = native.open_feeds()
    for feed in feeds:
        feed.close(excuse)
    deadline = time.monotonic() + _PATIENCE_FOR_FEEDS
    for feed in feeds:
        if feed.filler is not None and feed.filler.is_alive():
            feed.filler.join(max(deadline - time.monotonic(), 0))
