import itertools
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any, Self

import jax
import numpy as np

from tilerun._feeds import base, element_types, infeed_ops, infeed_reader
from tilerun._feeds.base import FeedStats, check_count
from tilerun._feeds.element_types import Array, ElementType
from tilerun._feeds.native import ENDLESS, NativeFeed, addresses_of, spec_of

_PREFETCH = 4


def _as_array(leaf: Any) -> Array:
    """A mapped file is never copied, as it may not fit in memory."""
    array = np.asarray(leaf)
    if isinstance(leaf, np.memmap):
        array.flags.writeable = False  # Only this view of it.
    return array


class _Arrays:
    """Arrays of one length, as the elements or batches that lie along their first axis."""

    def __init__(self, arrays: Any, batch_size: int | None, epochs: int | None) -> None:
        leaves, tree = jax.tree.flatten(arrays)
        self.mapped = any(isinstance(leaf, np.memmap) for leaf in leaves)
        self.leaves = [_as_array(leaf) for leaf in leaves]
        shapes = [leaf.shape for leaf in self.leaves]
        if len({shape[:1] for shape in shapes}) != 1 or not shapes[0]:
            raise ValueError(f"an infeed needs arrays of one length, but their shapes are {shapes}")
        self.epoch_length = shapes[0][0]
        if batch_size is not None:
            size = check_count("batch_size", batch_size, 1)
            if size > self.epoch_length:
                raise ValueError(f"batch_size is {size}, but there are {self.epoch_length} rows")
            self.epoch_length //= size
            self.leaves = [
                leaf[: self.epoch_length * size].reshape(self.epoch_length, size, *leaf.shape[1:])
                for leaf in self.leaves
            ]
        repeats = ENDLESS if epochs is None else check_count("epochs", epochs, 0)
        self.length = min(self.epoch_length * repeats, ENDLESS)
        types = map(element_types.leaf_type, self.leaves)
        self.element = element_types.from_leaves(
            tree, [(shape[1:], dtype) for shape, dtype in types]
        )

    def are_dense(self) -> bool:
        """Whether they already have the layout and the dtypes that a program needs."""
        pairs = zip(self.leaves, self.element.leaves, strict=True)
        return all(leaf.flags.c_contiguous and leaf.dtype == dtype for leaf, (_, dtype) in pairs)

    def iterate(self, start: int) -> Iterator[Any]:
        for number in range(start, self.length):
            yield self.element.tree.unflatten(x[number % self.epoch_length] for x in self.leaves)


class Infeed(base.Feed):
    """A stream of elements from the host to running programs. See docs/feeds.md.

    Args:
        source: An iterable of pytrees of arrays, or one array, whose rows are the elements.
        spec: A pytree of ``jax.ShapeDtypeStruct``. Without it, the first element is read at once.
        name: Shown in errors. A program compiled for a closed feed uses the next of its name.
        position: How many elements to skip, as saved from ``position``.
        prefetch: How many IO batches are read ahead: 4, or none from arrays in memory.
        io_batch: The elements in an IO batch: by default 256 KiB of them, and at most 1024.
        timeout: The seconds that a program waits for an element before it fails.
        synthetic: Repeat the first element, or zeros if ``spec`` is given, and read no more.
    """

    _element: ElementType

    def __init__(
        self,
        source: Iterable[Any],
        *,
        spec: Any = None,
        name: str | None = None,
        position: int = 0,
        prefetch: int | None = None,
        io_batch: int | None = None,
        timeout: float | None = None,
        synthetic: bool = False,
    ) -> None:
        self._start = check_count("position", position, 0)
        prefetch = None if prefetch is None else check_count("prefetch", prefetch, 0)
        io_batch = 0 if io_batch is None else check_count("io_batch", io_batch, 1)
        seconds = base.check_timeout(timeout)

        def open_native(
            depth: int, arrays: list[Array] | None = None, epoch_length: int = 0, length: int = 0
        ) -> NativeFeed:
            arguments = (
                spec_of(self._element),
                depth,
                io_batch,
                self._start,
                seconds,
                synthetic,
                None if arrays is None else addresses_of(arrays),
                epoch_length,
                length,
            )
            self._own(NativeFeed("tilerun_infeed_open", "infeed", name, *arguments, lent=arrays))
            return self._native

        data = _Arrays(source, None, 1) if isinstance(source, np.ndarray | jax.Array) else source
        self._element, elements, skip = _begin(data, spec, self._start)
        if synthetic:
            first = next(elements, None) if spec is None else None
            open_native(0, _repeatable(self._element, first), 1, _length_of(data))
        elif isinstance(data, _Arrays) and (data.are_dense() or not data.mapped):
            pairs = zip(data.leaves, self._element.leaves, strict=True)
            dense = [_dense_and_fixed(leaf, dtype) for leaf, (_, dtype) in pairs]
            depth = _PREFETCH if data.mapped else 0
            depth = depth if prefetch is None else prefetch
            open_native(depth, dense, data.epoch_length, data.length)
        elif prefetch == 0:
            raise ValueError("prefetch=0 needs arrays that a program can read in place")
        else:
            native = open_native(prefetch or _PREFETCH)
            native.filler = infeed_reader.start(native, self._element, elements, skip)
        self._native.is_endless = synthetic or (
            isinstance(data, _Arrays) and data.length == ENDLESS
        )

    @classmethod
    def from_arrays(
        cls, arrays: Any, *, batch_size: int | None = None, epochs: int | None = 1, **options: Any
    ) -> Self:
        """Feeds a pytree of whole or memory-mapped arrays along their first axis, without Python.

        Args:
            arrays: One that is writable and not memory-mapped is copied, so it may then change.
            batch_size: The rows in an element; the last rows are dropped if they are too few.
                With None, an element is one row, without that axis.
            epochs: How many times to go through the arrays. None is for ever.
            **options: Those of ``Infeed``.
        """
        source: Any = _Arrays(arrays, batch_size, epochs)
        return cls(source, **options)

    def dequeue(self, sharding: Any = None) -> Any:
        """In a program, takes the next element. Past the end, the run fails with OUT_OF_RANGE.

        Inside ``shard_map`` the devices take consecutive elements, in the order of the mesh.

        Args:
            sharding: Splits the element over the devices. It is a ``Sharding``, a
                ``PartitionSpec`` for the mesh that is set, or a pytree of those for the leaves.
        """
        leaves = infeed_ops.dequeue(self._handle, self._element, sharding)
        return self._element.tree.unflatten(leaves)

    def has_next(self) -> jax.Array:
        """In a program, whether an element is left; inside ``shard_map``, one for each device.

        It waits until that is known.
        """
        return infeed_ops.has_next(self._handle)

    @property
    def spec(self) -> Any:
        """The elements' pytree of ``jax.ShapeDtypeStruct``."""
        return self._element.spec

    @property
    def position(self) -> int:
        """The number of the next element. For a checkpoint, first wait for the run's results."""
        return self.stats().elements + self._start

    def stats(self) -> FeedStats:
        return base.stats_of(self._native)


def _begin(data: Any, spec: Any, start: int) -> tuple[ElementType, Iterator[Any], int]:
    """Returns the elements' type, an iterator, and how many of its elements come before `start`."""
    wanted = None if spec is None else element_types.from_example(spec)
    if isinstance(data, _Arrays):
        if wanted not in (None, data.element):
            raise ValueError(f"spec is {wanted}, but the arrays' elements are {data.element}")
        return data.element, data.iterate(start), 0
    if isinstance(data, Mapping):
        raise TypeError("an infeed needs an iterable; for a dict of arrays use Infeed.from_arrays")
    elements = iter(data)
    if wanted is not None:
        return wanted, elements, start
    for first in elements:
        return element_types.from_example(first), itertools.chain([first], elements), start
    raise ValueError("the infeed's source is empty, so it needs spec= to know its shapes")


def _dense_and_fixed(leaf: Array, dtype: np.dtype[Any]) -> Array:
    """Programs read it later, so it is a copy unless its owner has declared it constant."""
    dense = np.array(leaf, dtype, order="C", copy=leaf.flags.writeable or None)
    if leaf.dtype != dtype:
        element_types.check_narrowed(leaf, dense)
    return dense


def _repeatable(element: ElementType, value: Any) -> list[Array]:
    if value is None:
        return [np.zeros(*leaf) for leaf in element.leaves]
    pairs = zip(jax.tree.leaves(value), element.leaves, strict=True)
    return [np.asarray(leaf).astype(dtype, order="C") for leaf, (_, dtype) in pairs]


def _length_of(data: Any) -> int:
    if isinstance(data, _Arrays):
        return data.length
    return len(data) if isinstance(data, Sized) else ENDLESS
