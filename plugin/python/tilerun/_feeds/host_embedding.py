from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tilerun._feeds import base, element_types, ops
from tilerun._feeds.element_types import Array, ElementType
from tilerun._feeds.native import NativeFeed, spec_of


class HostEmbedding(base.Feed):
    """A table that stays in host memory, of which programs use single rows. See docs/feeds.md.

    Args:
        table: A C-contiguous NumPy array, which may be memory-mapped. It is used in place.
        accumulate: Sum updates aside, and change the table only at ``notify`` and ``close``.
        name: Shown in errors. A program compiled for a closed table uses the next of its name.
    """

    _element: ElementType  # Of one row.

    def __init__(self, table: Array, *, accumulate: bool = False, name: str | None = None) -> None:
        if not isinstance(table, np.ndarray):
            raise TypeError(f"a host embedding needs a NumPy array, not a {type(table).__name__}")
        if table.ndim == 0 or not (table.flags.c_contiguous and table.flags.aligned):
            raise ValueError("a host embedding needs a C-contiguous table with at least one axis")
        shape, dtype = element_types.leaf_type(table)
        if dtype != table.dtype:
            raise TypeError(f"the table is {table.dtype}, but JAX would use {dtype}; convert it")
        self._element = element_types.from_example(jax.ShapeDtypeStruct(shape[1:], dtype))
        can_update = table.flags.writeable and dtype in (np.float32, np.float64)
        arguments = (
            spec_of(self._element),
            table.ctypes.data,
            len(table),
            dtype.itemsize if can_update else 0,
            accumulate,
        )
        kind = "host embedding"
        self._own(NativeFeed("tilerun_embedding_open", kind, name, *arguments, lent=table))

    def lookup(self, indices: Any) -> jax.Array:
        """In a program, ``table[indices]``. An index outside the table fails the run."""
        return ops.lookup(self._handle, self._element, _as_indices(indices))

    def update(self, indices: Any, rows: Any) -> None:
        """In a program, adds ``rows`` to ``table[indices]``. Repeated indices add up."""
        indices, rows = _as_indices(indices), jnp.asarray(rows)
        ((shape, dtype),) = self._element.leaves
        if rows.shape != (wanted := (*indices.shape, *shape)):
            raise ValueError(f"the update must have shape {wanted}, but has {rows.shape}")
        ops.update(self._handle, self._element, indices, rows.astype(dtype))

    def notify(self) -> None:
        """In a program, applies the updates that have accumulated."""
        ops.bind("notify", self._handle)


def _as_indices(indices: Any) -> jax.Array:
    if isinstance(indices, np.ndarray | np.integer) and jnp.issubdtype(indices.dtype, np.integer):
        # JAX narrows 64 bits by wrapping, which could bring a bad index into range.
        limit = np.iinfo(jax.dtypes.canonicalize_dtype(indices.dtype))
        indices = np.clip(indices, limit.min, limit.max)
    indices = jnp.asarray(indices)
    if not jnp.issubdtype(indices.dtype, np.integer):
        raise TypeError(f"a host embedding's indices must be integers, not {indices.dtype}")
    return indices.astype(np.int64 if indices.dtype.itemsize == 8 else np.int32)
