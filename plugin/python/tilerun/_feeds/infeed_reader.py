"""The thread that runs a user's iterator, and copies its elements straight into an infeed."""

import ctypes
import itertools
import threading
import traceback
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from tilerun import _library
from tilerun._feeds import element_types
from tilerun._feeds.element_types import Array, ElementType
from tilerun._feeds.native import NativeFeed


class _WrongElement(Exception):
    pass


def start(
    feed: NativeFeed, element: ElementType, source: Iterator[Any], skip: int
) -> threading.Thread:
    arguments = (feed, element, source, skip, jax.dtypes.canonicalize_dtype(float) == np.float64)
    thread = threading.Thread(target=_read, args=arguments, name="tilerun-infeed", daemon=True)
    thread.start()
    return thread


def _read(
    feed: NativeFeed, element: ElementType, source: Iterator[Any], skip: int, x64: bool
) -> None:
    try:
        with jax.enable_x64(x64):  # Which types narrow is as it was for the feed's maker.
            feed.reserve(len(element.leaves))  # From here on the iterator may use JAX.
            for _ in itertools.islice(source, skip):
                if feed.closed:
                    return
            _fill(feed, element, source)
        feed.finish(_library.OK, "")
    except _WrongElement as error:
        feed.finish(_library.INVALID_ARGUMENT, str(error))
    except BaseException as error:
        summary = "".join(traceback.format_exception_only(error)).strip()
        frames = "".join(traceback.format_tb(error.__traceback__)[1:]).rstrip()
        feed.finish(_library.UNKNOWN, f"its iterator raised {summary}\n{frames}")


def _fill(feed: NativeFeed, element: ElementType, source: Iterator[Any]) -> None:
    commit, flatten = feed.committer(), jax.tree_util.default_registry.flatten
    tree, types = element.tree, element.leaves
    batches: dict[tuple[int, ...], list[Array]] = {}
    while True:
        count, addresses = feed.reserve(len(types))
        if count == 0:
            return
        if addresses not in batches:
            batches[addresses] = _view(element, addresses, count)
        columns = list(zip(batches[addresses], types, strict=True))
        index = -1
        for index, value in enumerate(itertools.islice(source, count)):
            leaves, structure = flatten(value)
            if structure != tree:
                raise _wrong(element, value)
            for leaf, (batch, (shape, dtype)) in zip(leaves, columns, strict=True):
                array = np.asarray(leaf)
                if array.shape != shape or (array.dtype != dtype and not _narrows(array, dtype)):
                    raise _wrong(element, value)
                batch[index] = array
                if array.dtype != dtype and dtype.kind in "iu":
                    _check_narrowed(array, batch[index])
            if not commit():
                return
        if index + 1 < count:
            return


def _view(element: ElementType, addresses: tuple[int, ...], count: int) -> list[Array]:
    return [
        np.ndarray((count, *shape), dtype, _memory(address, count * size))
        for address, size, (shape, dtype) in zip(
            addresses, element.leaf_bytes, element.leaves, strict=True
        )
    ]


def _memory(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_char * size).from_address(address))


def _narrows(array: Array, dtype: np.dtype[Any]) -> bool:
    """Whether JAX would take the array as one of ``dtype``, as it does float64 for float32."""
    return array.dtype.kind in "iufc" and dtype == jax.dtypes.canonicalize_dtype(
        array.dtype.newbyteorder("=")
    )


def _check_narrowed(wide: Array, narrow: Any) -> None:
    if narrow.astype(wide.dtype).tobytes() == wide.tobytes():  # Quicker than NumPy's comparison.
        return
    try:
        element_types.check_narrowed(wide, narrow)
    except OverflowError as error:
        raise _WrongElement(error) from None


def _wrong(element: ElementType, value: Any) -> _WrongElement:
    leaves, tree = jax.tree.flatten(value)
    given = element_types.describe(tree, [(x.shape, x.dtype) for x in map(np.asarray, leaves)])
    return _WrongElement(
        f"the shape, dtype or structure is wrong: expected {element}, but got {given}"
    )
