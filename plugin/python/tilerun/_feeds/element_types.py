"""The type of a feed's elements: a tree of shapes, which C++ and programs know by its signature."""

import dataclasses
import math
import threading
from typing import Any

import jax
import numpy as np

Array = np.ndarray[Any, Any]
Leaf = tuple[tuple[int, ...], np.dtype[Any]]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ElementType:
    """Equal types are one object, and differing types have differing signatures."""

    tree: Any
    leaves: tuple[Leaf, ...]
    signature: str

    def __repr__(self) -> str:
        return self.signature

    @property
    def leaf_bytes(self) -> list[int]:
        return [math.prod(shape) * dtype.itemsize for shape, dtype in self.leaves]

    @property
    def spec(self) -> Any:
        return self.tree.unflatten(jax.ShapeDtypeStruct(*leaf) for leaf in self.leaves)


_lock = threading.Lock()
_by_signature: dict[str, ElementType] = {}


def from_signature(signature: str) -> ElementType:
    return _by_signature[signature]


def from_leaves(tree: Any, leaves: list[Leaf]) -> ElementType:
    signature = describe(tree, leaves)
    with _lock:
        while True:
            new = ElementType(tree, tuple(leaves), signature)
            known = _by_signature.setdefault(signature, new)
            if (known.tree, known.leaves) == (new.tree, new.leaves):
                return known
            signature += "'"  # Two classes of nodes have one name.


def from_example(example: Any) -> ElementType:
    """The type that JAX would give to a tree of arrays, scalars or ``ShapeDtypeStruct``s."""
    leaves, tree = jax.tree.flatten(example)
    return from_leaves(tree, [leaf_type(leaf) for leaf in leaves])


def check_narrowed(wide: Array, narrow: Any) -> None:
    """NumPy wraps an integer that does not fit its new type, and so would give a wrong value."""
    if wide.dtype.kind in "iu" and np.count_nonzero(lost := wide != narrow):
        raise OverflowError(
            f"{wide[lost][0]} does not fit in {narrow.dtype}, to which JAX narrows {wide.dtype} "
            "unless jax_enable_x64 is set"
        )


def leaf_type(leaf: Any) -> Leaf:
    if not isinstance(leaf, jax.Array | jax.ShapeDtypeStruct):
        leaf = np.asarray(leaf)
    if jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        raise TypeError("a feed cannot hold a random key; send jax.random.key_data(key)")
    dtype = np.dtype(leaf.dtype).newbyteorder("=")
    if dtype != np.bool_ and not jax.dtypes.issubdtype(dtype, np.number):
        raise TypeError(f"a feed holds arrays of numbers, but was given one of dtype {dtype}")
    return tuple(leaf.shape), np.dtype(jax.dtypes.canonicalize_dtype(dtype))


def describe(tree: Any, leaves: list[Leaf]) -> str:
    """As in ``float32[8,3], int32[8] as (*, *)``."""
    text = ", ".join(f"{dtype.name}[{','.join(map(str, shape))}]" for shape, dtype in leaves)
    structure = str(tree).removeprefix("PyTreeDef(").removesuffix(")")
    return text if structure == "*" else f"{text} as {structure}".lstrip()
