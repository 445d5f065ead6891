import collections
import itertools
import threading
from collections.abc import Iterator
from ctypes import c_int64
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from tilerun._feeds import base, element_types, ops
from tilerun._feeds.base import FeedStats
from tilerun._feeds.element_types import Array, ElementType
from tilerun._feeds.native import ENDLESS, NativeFeed, spec_of
from tilerun._launches import Launches, naps

# Iteration takes about this much at a time, so that a slow loop holds the program back.
_STEP_BYTES = 64 << 10


class Outfeed(base.Feed):
    """A stream of elements from running programs to the host. See docs/feeds.md.

    Args:
        mode: Keep ``"all"`` elements, or only the ``"last"``.
        spec: A pytree of ``jax.ShapeDtypeStruct``. Without it, the first element sets the type.
        name: Shown in errors. A program compiled for a closed feed uses the next of its name.
        capacity_bytes: How much ``"all"`` holds before a program waits for it to be drained.
        timeout: The seconds that a program then waits before it fails. None is for ever.
    """

    def __init__(
        self,
        mode: Literal["all", "last"] = "all",
        *,
        spec: Any = None,
        name: str | None = None,
        capacity_bytes: int = 64 << 20,
        timeout: float | None = 20.0,
    ) -> None:
        if mode not in ("all", "last"):
            raise ValueError(f'an outfeed\'s mode is "all" or "last", not {mode!r}')
        arguments = (
            spec_of(None if spec is None else element_types.from_example(spec)),
            mode == "last",
            base.check_count("capacity_bytes", capacity_bytes, 1),
            base.check_timeout(timeout),
        )
        self._own(NativeFeed("tilerun_outfeed_open", "outfeed", name, *arguments))
        # Elements that have left the C++ queue, and that nobody has been given yet.
        self._taken: collections.deque[Any] = collections.deque(
            maxlen=1 if mode == "last" else None
        )
        # Those on their way there. Ctrl-C may strike at any call, and must lose none.
        self._arriving: tuple[ElementType, list[Array], c_int64] | None = None
        self._lock = threading.Lock()

    def enqueue(self, element: Any) -> None:
        """In a program, adds a pytree of arrays. All elements of a feed have one type."""
        leaves, tree = jax.tree.flatten(element)
        ops.enqueue(self._handle, tree, [jnp.asarray(leaf) for leaf in leaves])

    def drain(self) -> list[Any]:
        """Removes and returns the elements that are there now, as pytrees of NumPy arrays.

        It does not wait for programs, and it still works after ``close``. If there are none and a
        run that used the feed has failed, it raises that failure.
        """
        self._native.reader = threading.current_thread()
        has_failure = self._native.has_failure()  # First, as a run's elements come before that.
        available = self._native.await_elements(0)
        with self._lock:
            self._take(*available, ENDLESS)
            elements = list(self._taken)
            self._taken.clear()
        if has_failure and not elements:
            self._native.raise_failure(even_if_seen=True)
        return elements

    def __iter__(self) -> Iterator[Any]:
        """Yields elements as they come, until the programs launched before this have ended.

        If one that used the feed has failed, it then raises that failure.
        """
        return self._follow(self._native, Launches())

    def _follow(self, native: NativeFeed, launches: Launches) -> Iterator[Any]:
        native.reader = threading.current_thread()
        patience = naps()
        with self._lock:
            self._unpack()
        while True:
            with self._lock:
                next_one = [self._taken.popleft()] if self._taken else []
            if next_one:
                yield next_one[0]
                continue
            is_over = native.closed or launches.ended()
            count, signature = native.await_elements(0 if is_over else next(patience))
            if count > 0:
                patience = naps()
                with self._lock:
                    self._take(count, signature, _STEP_BYTES)
            elif is_over:
                native.raise_failure(even_if_seen=True)
                return

    def _take(self, count: int, signature: str, byte_limit: int) -> None:
        self._unpack()
        if count == 0:
            return
        element = element_types.from_signature(signature)
        count = min(count, byte_limit // max(sum(element.leaf_bytes), 1) + 1)
        arrays = [np.empty((count, *shape), dtype) for shape, dtype in element.leaves]
        self._arriving = element, arrays, (taken := c_int64())
        self._native.take(arrays, count, taken)
        self._unpack()

    def _unpack(self) -> None:
        if self._arriving is None:
            return
        element, arrays, count = self._arriving
        rows = zip(*arrays, strict=True) if arrays else itertools.repeat(())
        elements = list(map(element.tree.unflatten, itertools.islice(rows, count.value)))
        self._arriving = None
        self._taken.extend(elements)

    def stats(self) -> FeedStats:
        return base.stats_of(self._native)
