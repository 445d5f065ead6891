"""Which failures of runs the user has seen. driver/runtime/failure_log.h keeps the books."""

import ctypes
import functools
from typing import Any

from tilerun import _library


@functools.cache
def watch(error_type: Any) -> None:
    """Counts a failure as seen once a framework has made an exception of this type for it.

    PJRT cannot tell: a framework listens to each run's event whether or not its user ever asks.
    """
    original = error_type.__init__
    note_seen = _library.quick("tilerun_note_error_seen")

    def init(error: BaseException, *args: object, **kwargs: object) -> None:
        original(error, *args, **kwargs)
        texts = (part for part in (*args, *kwargs.values()) if isinstance(part, str))
        text = "\n".join(texts).encode(errors="replace")
        note_seen(text, len(text))

    error_type.__init__ = init


def take_unseen() -> tuple[int, str]:
    """How many failures nobody has seen, and the first. They count as seen from now on."""
    count, error = ctypes.c_int64(), ctypes.c_char_p()
    _library.call("tilerun_take_unseen_failures", ctypes.byref(count), ctypes.byref(error))
    return count.value, (error.value or b"").decode(errors="replace")
