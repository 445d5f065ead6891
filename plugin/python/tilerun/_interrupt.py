"""What Ctrl-C does to runs, as PJRT does not pass it on: the first spares them, a second not."""

import contextlib
import functools
import logging
import os
import signal
import threading
import time
from collections.abc import Callable

from tilerun import _launches
from tilerun._feeds import native
from tilerun._feeds.native import Excuse, NativeFeed

# In seconds.
_SILENCE = 0.05  # Runs that end in this time need no message.
# A run that has waited this long at a feed is not going to end by itself. Nor are those behind it.
PATIENCE_AT_A_FEED = 2.0
_PATIENCE_BEHIND_IT = 0.02

_logger = logging.getLogger("tilerun")


@functools.cache
def watch_for_ctrl_c() -> None:
    """Listens on Python's wakeup descriptor, and so leaves every signal handler as it is."""
    if threading.current_thread() is not threading.main_thread():
        return  # Only the main thread may set the descriptor.
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    earlier = signal.set_wakeup_fd(writer, warn_on_full_buffer=False)

    def leave_in_child() -> None:
        if (current := signal.set_wakeup_fd(earlier)) != writer:
            signal.set_wakeup_fd(current)

    os.register_at_fork(after_in_child=leave_in_child)
    threading.Thread(
        target=_watch, args=(reader, earlier), name="tilerun-signals", daemon=True
    ).start()


def _watch(reader: int, earlier: int) -> None:
    last_press = 0.0
    while signals := os.read(reader, 256):
        if earlier != -1:
            with contextlib.suppress(OSError):
                os.write(earlier, signals)
        for _ in range(0 if _user_handles_ctrl_c() else signals.count(signal.SIGINT)):
            is_second = _launches.any_in_flight(last_press)
            last_press = time.monotonic()
            _start(_launches.cancel_runs if is_second else _let_runs_end, last_press)


def _start(work: Callable[[float], None], pressed: float) -> None:
    with contextlib.suppress(RuntimeError):  # Python starts no thread once it is exiting.
        threading.Thread(target=work, args=(pressed,), name="tilerun-ctrl-c", daemon=True).start()


def _user_handles_ctrl_c() -> bool:
    """If so, the work may be meant to go on. A notebook ignores the signal once its cell ends."""
    handler = signal.getsignal(signal.SIGINT)
    return callable(handler) and handler is not signal.default_int_handler


def _let_runs_end(pressed: float) -> None:
    launched = {run.number for run in _launches.effectful_runs()}
    if _launches.wait_until(lambda: not _launches.any_in_flight(pressed), _SILENCE):
        return
    _logger.warning("Tilerun lets the runs in flight end. A second Ctrl-C cancels them.")
    interrupted: set[NativeFeed] = set()
    while runs := [run for run in _launches.effectful_runs() if run.number in launched]:
        for feed in native.used_by(runs):
            patience = _PATIENCE_BEHIND_IT if feed in interrupted else PATIENCE_AT_A_FEED
            if feed.wait().seconds > patience:
                interrupted.add(feed)
                feed.interrupt(Excuse.USER_KNOWS)
        time.sleep(_PATIENCE_BEHIND_IT / 2)
