"""Launched programs: listing them, cancelling them, and waits that let Ctrl-C through."""

import ctypes
import dataclasses
import itertools
import math
import time
from collections.abc import Callable, Iterator

from tilerun import _library

# In seconds. A short run behind a cancelled one may still end, and so keep its results.
_PATIENCE_BEHIND_A_CANCELLED_RUN = 0.05
# After this long of cancelling, the runs that are left get no patience at all.
_PATIENCE_BEHIND_ALL = 0.15
_GRACE = 2.0  # For a cancelled run to end.
_POLL_PERIOD = 0.002


@dataclasses.dataclass(frozen=True)
class Run:
    """One with effects, on one device. driver/runtime/effectful_run.h explains the fields."""

    number: int
    program: str
    device: str
    feeds: tuple[int, ...]
    thread: int
    is_nested: bool
    has_unbounded_loop: bool
    has_lasting_effects: bool
    asks_has_next: bool


class _NativeRun(ctypes.Structure):
    _fields_ = (
        ("number", ctypes.c_int64),
        ("program", ctypes.c_char_p),
        ("device", ctypes.c_char_p),
        ("feeds", ctypes.POINTER(ctypes.c_int32)),
        ("feed_count", ctypes.c_size_t),
        ("thread", ctypes.c_int64),
        ("flags", ctypes.c_bool * 4),
    )


def effectful_runs() -> list[Run]:
    """Those in flight, from any thread and on any device. The oldest is first. A fork has none."""
    runs, count = ctypes.POINTER(_NativeRun)(), ctypes.c_size_t()
    _library.call("tilerun_effectful_runs", ctypes.byref(runs), ctypes.byref(count))
    if not runs:
        return []
    return [
        Run(
            run.number,
            run.program.decode(errors="replace"),
            run.device.decode(),
            tuple(run.feeds[: run.feed_count]),
            run.thread,
            *run.flags,
        )
        for run in runs[: count.value]
    ]


def describe(runs: list[Run]) -> str:
    more = f" and {len(runs) - 1} more" if len(runs) > 1 else ""
    return f"the run of {runs[0].program} on {runs[0].device}{more}"


def any_in_flight(launched_before: float) -> bool:
    """Whether any run, with effects or without, is left from before that ``time.monotonic``."""
    return _cancel_stuck(launched_before, 0)[1]


def cancel_runs(launched_before: float) -> None:
    """Cancels the runs from before that ``time.monotonic``, and waits briefly for them to end."""
    started_before = first_cancel = last_cancel = time.monotonic()
    while True:
        cancelled, in_flight = _cancel_stuck(launched_before, started_before)
        if cancelled:
            last_cancel = time.monotonic()
        if not in_flight or time.monotonic() > last_cancel + _GRACE:
            return
        time.sleep(_POLL_PERIOD)
        is_patient = last_cancel < first_cancel + _PATIENCE_BEHIND_ALL
        started_before = time.monotonic() - (_PATIENCE_BEHIND_A_CANCELLED_RUN if is_patient else 0)


def _cancel_stuck(launched_before: float, started_before: float) -> tuple[bool, bool]:
    """Returns whether it cancelled a run, and whether any is in flight."""
    cancelled, in_flight = ctypes.c_int(), ctypes.c_int()
    times = (int(seconds * 1e9) for seconds in (launched_before, started_before))
    _library.call("tilerun_cancel_runs", *times, ctypes.byref(cancelled), ctypes.byref(in_flight))
    return cancelled.value > 0, in_flight.value > 0


class Launches:
    """The programs that were launched, on any device, before this was made.

    A thread that runs wait for, such as a callback's, has its own queue and sees only that.
    """

    def __init__(self) -> None:
        self._destroy = _library.quick("tilerun_launches_destroy")
        self._mark = ctypes.c_void_p()
        _library.call("tilerun_launches_mark", ctypes.byref(self._mark))

    def __del__(self) -> None:
        self._destroy(self._mark)

    def ended(self) -> bool:
        return _library.quick("tilerun_launches_ended")(self._mark)


def await_runs(patience: float = math.inf) -> bool:
    """Returns whether the runs launched so far have ended within ``patience`` seconds."""
    return wait_until(Launches().ended, patience)


def wait_until(condition: Callable[[], bool], patience: float = math.inf) -> bool:
    """Returns whether ``condition`` has come to hold within ``patience`` seconds."""
    deadline, steps = time.monotonic() + patience, naps()
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(next(steps))
    return True


def naps() -> Iterator[float]:
    """Waiting in these steps, in seconds, is prompt and cheap."""
    return itertools.chain((50e-6 * 1.5**n for n in range(16)), itertools.repeat(0.03))
