"""The C functions of plugin/python/feeds_api.cc."""

import ctypes
import enum
import functools
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from ctypes import byref, c_bool, c_char_p, c_double, c_int64, c_void_p
from typing import Any, NamedTuple

import jax

from tilerun import _library
from tilerun._feeds.element_types import Array, ElementType
from tilerun._launches import Run

ENDLESS = 2**63 - 1

# The seconds for which another thread that has read an outfeed is expected back.
_PATIENCE_FOR_A_READER = 20.0


class Need(enum.IntEnum):
    """As feeds::Need."""

    NOTHING = 0
    HAS_NEXT = 1
    ELEMENT = 2
    ROOM = 3


class Excuse(enum.IntEnum):
    """As feeds::Excuse."""

    NONE = 0
    USER_KNOWS = 1
    NOTHING_LOST = 2


class Wait(NamedTuple):
    need: Need
    seconds: float


class _Spec(ctypes.Structure):
    _fields_ = (
        ("signature", c_char_p),
        ("leaf_bytes", ctypes.POINTER(c_int64)),
        ("leaf_count", c_int64),
    )


class _NewFeed(ctypes.Structure):
    _fields_ = (
        ("label", c_char_p),
        ("name", c_char_p),
        ("feed", c_void_p),
        ("handle", ctypes.c_int32),
    )


def spec_of(element: ElementType | None) -> Any:
    if element is None:
        return None
    sizes = element.leaf_bytes
    return byref(_Spec(element.signature.encode(), (c_int64 * len(sizes))(*sizes), len(sizes)))


def addresses_of(arrays: Sequence[Array]) -> Any:
    return (c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))


class NativeFeed:
    """Owns a C++ feed, and keeps alive the arrays that it was lent. It must be closed."""

    _pointer = None
    is_endless = False
    filler: threading.Thread | None = None  # Runs an infeed's iterator.
    reader: threading.Thread | None = None  # The last to read an outfeed.

    def __init__(
        self, function: str, kind: str, name: str | None, *args: object, lent: object = None
    ) -> None:
        if name is not None and not (isinstance(name, str) and name and "\0" not in name):
            raise ValueError(f"a feed's name must be a string that is not empty, not {name!r}")
        self.label = f"the {kind}" if name is None else f'the {kind} "{name}"'
        self.closed = False
        self._lent = lent
        self._destroy = _library.quick("tilerun_feed_destroy")
        opened = _NewFeed(self.label.encode(), (name or "").encode())
        _library.call(function, byref(opened), *args)
        self._pointer = c_void_p(opened.feed)
        self.handle: int = opened.handle
        self.is_infeed = kind == "infeed"
        _by_handle[self.handle] = self

    def __del__(self) -> None:
        if self._pointer is not None and self.closed:
            self._destroy(self._pointer)

    def close(self, excuse: Excuse = Excuse.NONE) -> None:
        if not self.closed:
            self._excuse(excuse)
        _library.call("tilerun_feed_close", self._pointer)
        self.closed, self._lent = True, None

    def interrupt(self, excuse: Excuse) -> None:
        self._excuse(excuse)
        _library.quick("tilerun_feed_interrupt")(self._pointer)

    def _excuse(self, excuse: Excuse) -> None:
        _library.quick("tilerun_feed_excuse")(self._pointer, excuse)

    def cut_short(self) -> None:
        _library.quick("tilerun_infeed_cut_short")(self._pointer)

    def wait(self) -> Wait:
        seconds = c_double()
        need = _library.quick("tilerun_feed_wait")(self._pointer, byref(seconds))
        return Wait(Need(need), seconds.value)

    def is_unread(self, patience: float) -> bool:
        """Whether a run waits for room in vain, given that the calling thread will not make any."""
        reader = self.reader
        if reader is not None and reader.is_alive() and reader is not threading.current_thread():
            patience = _PATIENCE_FOR_A_READER
        need, seconds = self.wait()
        return need is Need.ROOM and seconds > patience

    def describe_unread(self) -> str:
        return f"{self.label} was full after {self.stats()[0]} elements, and nobody read it"

    def has_failure(self) -> bool:
        answer = c_bool()
        _library.call("tilerun_feed_has_failure", self._pointer, byref(answer))
        return answer.value

    def raise_failure(self, *, even_if_seen: bool) -> None:
        """Raises the failure of a run that used the feed, if there is one. Each is raised once."""
        error = c_char_p()
        arguments = (even_if_seen, byref(error))
        _library.call("tilerun_feed_take_failure", self._pointer, *arguments)
        if error.value is not None:
            raise jax.errors.JaxRuntimeError(error.value.decode(errors="replace"))

    def stats(self) -> list[int]:
        """The fields of feeds::Stats, with times in nanoseconds."""
        stats = (c_int64 * 5)()
        _library.quick("tilerun_feed_stats")(self._pointer, stats)
        return list(stats)

    def reserve(self, leaf_count: int) -> tuple[int, tuple[int, ...]]:
        leaves, count = (c_void_p * leaf_count)(), c_int64()
        arguments = (leaf_count, leaves, byref(count))
        _library.call("tilerun_infeed_reserve", self._pointer, *arguments)
        return count.value, tuple(leaves)

    def committer(self) -> Callable[[], bool]:
        return functools.partial(_library.quick("tilerun_infeed_commit"), self._pointer)

    def finish(self, code: int, message: str) -> None:
        text = message.replace("\0", "\\0").encode(errors="backslashreplace")
        _library.call("tilerun_infeed_finish", self._pointer, code, text)

    def await_elements(self, patience: float) -> tuple[int, str]:
        count, signature = c_int64(), c_char_p()
        arguments = (patience, byref(count), byref(signature))
        _library.call("tilerun_outfeed_await", self._pointer, *arguments)
        return count.value, (signature.value or b"").decode()

    def take(self, arrays: Sequence[Array], limit: int, count: c_int64) -> None:
        """Sets ``count`` to the number taken, which so outlasts a KeyboardInterrupt."""
        arguments = (addresses_of(arrays), limit, byref(count))
        _library.call("tilerun_outfeed_take", self._pointer, *arguments)


# A name's handle stands for the latest feed of that name.
_by_handle: weakref.WeakValueDictionary[int, NativeFeed] = weakref.WeakValueDictionary()


def open_feeds() -> list[NativeFeed]:
    feeds = (reference() for reference in _by_handle.valuerefs())
    return [feed for feed in feeds if feed is not None and not feed.closed]


def used_by(runs: Iterable[Run]) -> list[NativeFeed]:
    """Some may be closed."""
    feeds = map(_by_handle.get, dict.fromkeys(handle for run in runs for handle in run.feeds))
    return [feed for feed in feeds if feed is not None]
