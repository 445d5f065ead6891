"""A tf.data dataset as an infeed. TensorFlow has no op for one, so XlaCallModule brings ours."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import tensorflow as tf
from tensorflow.compiler.mlir.stablehlo import stablehlo
from tensorflow.compiler.tf2xla.python import xla

import tilerun

if TYPE_CHECKING:
    from tilerun._feeds.base import FeedStats

_CALL_MODULE_VERSION = 9


class Infeed:
    """A stream of a dataset's elements to running programs. See docs/tensorflow.md.

    Args:
        dataset: Its elements are numeric tensors of fixed shapes, in any nest.
        **options: Those of ``tilerun.Infeed``, except ``spec``.
    """

    def __init__(self, dataset: tf.data.Dataset, **options: Any) -> None:
        import jax  # Only a program that has a feed pays for this.

        self._spec = dataset.element_spec
        self._carried = [_carrier_of(spec) for spec in tf.nest.flatten(self._spec)]
        types = [jax.ShapeDtypeStruct(s.shape, s.dtype.as_numpy_dtype) for s in self._carried]
        with tf.device("CPU"):
            elements = dataset.as_numpy_iterator()
        self._feed = tilerun.Infeed(self._carry(elements, types), spec=types, **options)

    @staticmethod
    def _carry(elements: Iterator[Any], types: Sequence[Any]) -> Iterator[list[Any]]:
        for element in elements:
            pairs = zip(tf.nest.flatten(element), types, strict=True)
            yield [np.ravel(x).view(to.dtype).reshape(to.shape) for x, to in pairs]

    def dequeue(self) -> Any:
        """On a Tilerun device, takes the next element. Past the end the run fails."""
        leaves = self._call("dequeue", self._carried)
        pairs = zip(leaves, tf.nest.flatten(self._spec), strict=True)
        return tf.nest.pack_sequence_as(self._spec, [_unload(x, to.dtype) for x, to in pairs])

    def has_next(self) -> tf.Tensor:
        """On a Tilerun device, whether an element is left. It waits until that is known."""
        return self._call("has_next", [tf.TensorSpec((), tf.bool)])[0]

    def stats(self) -> "FeedStats":
        return self._feed.stats()

    def close(self) -> None:
        """Closes it now. A program that goes on using it fails."""
        self._feed.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *rest: object) -> None:
        """As ``tilerun.Infeed``: lets runs finish, closes, and raises a failure not yet seen."""
        self._feed.__exit__(error_type, *rest)

    def _call(self, op: str, results: Sequence[tf.TensorSpec]) -> Any:
        """driver/runtime/feed_thunks.h lists the targets."""
        types = ", ".join(map(_mlir_type, results))
        names = ", ".join(f"%r{i}" for i in range(len(results)))
        text = f"""
            func.func @main() -> ({types}) {{
              %handle = stablehlo.custom_call @tilerun.feed.handle()
                {{backend_config = "{self._feed._native.handle}"}} : () -> tensor<i32>
              {names} = stablehlo.custom_call @tilerun.feed.{op}(%handle)
                {{backend_config = "{self._feed._element.signature}", has_side_effect = true}}
                : (tensor<i32>) -> ({types})
              return {names} : {types}
            }}"""
        return xla.call_module(
            [],
            version=_CALL_MODULE_VERSION,
            module=stablehlo.serialize_portable_artifact_str(text, stablehlo.get_minimum_version()),
            Tout=[result.dtype for result in results],
            Sout=[result.shape for result in results],
            platforms=["CPU"],  # TensorFlow lowers for our devices as it does for the CPU.
        )


def _carrier_of(spec: Any) -> tf.TensorSpec:
    """What travels in the feed: the leaf's bits, since a feed narrows 64-bit types as JAX does."""
    if not isinstance(spec, tf.TensorSpec) or not (spec.dtype.is_numeric or spec.dtype.is_bool):
        raise TypeError(f"a feed holds dense tensors of numbers, but the dataset has {spec}")
    if not spec.shape.is_fully_defined():
        raise ValueError(
            f"a feed needs fixed shapes, but the dataset has {spec.shape}; "
            "batch it with drop_remainder=True"
        )
    if spec.dtype.is_bool:
        return spec
    size = spec.dtype.size
    if size > 4:
        return tf.TensorSpec([*spec.shape, size // 4], tf.uint32)
    return tf.TensorSpec(spec.shape, tf.as_dtype(f"uint{8 * size}"))


def _unload(bits: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    if not dtype.is_complex:
        return bits if bits.dtype == dtype else tf.bitcast(bits, dtype)
    real, imaginary = (
        tf.reshape(tf.bitcast(half, dtype.real_dtype), bits.shape[:-1])
        for half in tf.split(bits, 2, axis=-1)
    )
    return tf.complex(real, imaginary)


def _mlir_type(spec: tf.TensorSpec) -> str:
    element = "i1" if spec.dtype.is_bool else f"ui{8 * spec.dtype.size}"
    return f"tensor<{'x'.join([*map(str, spec.shape), element])}>"
