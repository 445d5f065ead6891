"""What infeeds, outfeeds and host embeddings share: a handle for programs, and a lifetime."""

import contextlib
import dataclasses
import math
import operator
import os
import threading
import weakref
from typing import Any, Self

import jax

from tilerun import _exit
from tilerun._feeds import closing, ops
from tilerun._feeds.element_types import ElementType
from tilerun._feeds.native import ENDLESS, NativeFeed
from tilerun._launches import Launches, await_runs, wait_until


@dataclasses.dataclass(frozen=True, kw_only=True)
class FeedStats:
    """A feed's counts since it was opened. The side that has waited less is the slow one."""

    elements: int
    """How many programs have dequeued or enqueued."""
    queued: int
    """How many are in the queue now."""
    capacity: int
    """How many the queue can hold."""
    device_wait_seconds: float
    """How long programs have waited for the host."""
    host_wait_seconds: float
    """How long the host has waited for programs."""


class Feed:
    """A pytree whose one leaf is the handle. JAX's copies of it have no host side."""

    _leaf: Any
    _element: ElementType | None = None
    _owned: NativeFeed | None = None

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    def _flatten(self) -> tuple[tuple[Any], ElementType | None]:
        return (self._handle,), self._element

    @classmethod
    def _unflatten(cls, element: ElementType | None, leaves: Any) -> Self:
        feed = object.__new__(cls)
        feed._element, (feed._leaf,) = element, leaves
        return feed

    def _own(self, native: NativeFeed) -> None:
        self._owned = native
        weakref.finalize(self, _close_when_unused, native, os.getpid()).atexit = False
        _exit.finish_runs_at_exit("feeds")

    @property
    def _handle(self) -> Any:
        return self._leaf if self._owned is None else ops.make_handle(self._owned.handle)

    @property
    def _native(self) -> NativeFeed:
        if self._owned is None:
            raise TypeError(
                f"this is JAX's copy of a feed, which only programs can use; call this on the "
                f"{type(self).__name__} that you made, outside jit"
            )
        return self._owned

    def close(self) -> None:
        """Closes it now, and frees its name. A program that goes on using it fails."""
        closing.close(self._native)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        """Lets the programs launched so far finish, closes, and raises a failure not yet seen."""
        closing.leave(self._native, error_type)


def stats_of(native: NativeFeed) -> FeedStats:
    elements, queued, capacity, device_wait, host_wait = native.stats()
    return FeedStats(
        elements=elements,
        queued=queued,
        capacity=capacity,
        device_wait_seconds=device_wait / 1e9,
        host_wait_seconds=host_wait / 1e9,
    )


def check_count(option: str, value: Any, least: int) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{option} must be an integer, not {value!r}")
    if not least <= value <= ENDLESS:
        raise ValueError(f"{option} must be from {least} to 2**63 - 1, but is {value}")
    return operator.index(value)


def check_timeout(timeout: float | None) -> float:
    if timeout is not None and not timeout >= 0:
        raise ValueError(f"timeout must be None or at least 0 seconds, but is {timeout}")
    return math.inf if timeout is None else timeout


def _close_when_unused(native: NativeFeed, process: int) -> None:
    """A program that was given the feed may outlast the last Python reference to it."""
    if native.closed or os.getpid() != process:
        return
    launches = Launches()

    def close() -> None:
        wait_until(launches.ended)
        await_runs()  # The collector may have run on a thread with its own queue.
        native.close()

    if launches.ended() and threading.current_thread() is threading.main_thread():
        native.close()
        return
    with contextlib.suppress(RuntimeError):  # Python starts no thread once it is exiting.
        threading.Thread(target=close, name="tilerun-feed-closer", daemon=True).start()
