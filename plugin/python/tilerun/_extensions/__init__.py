"""Adds what JAX otherwise does only for the platforms that it knows by name."""

import contextlib
import functools
import importlib
import logging
from collections.abc import Iterator

import jax

from tilerun import _interrupt, _jax_internals, _platforms, _process

# Each module has an `install(platform)`, and adds the feature beside it.
_MODULES = {
    "borrowed_lowerings": "lowering rules that are only for CPUs or GPUs",
    "callbacks": "host callbacks",
    "custom_partitioning": "custom_partitioning",
    "dlpack": "DLPack",
    "ffi": "FFI handlers",
    "linalg": "matrix decompositions",
    "math_functions": "its own special functions",
    "pallas": "its message on compiled Pallas kernels",
}


@functools.cache
def install(platform: str) -> None:
    _interrupt.watch_for_ctrl_c()
    _process.guard_fork_and_exit()
    with _failing_alone("donation"):
        _jax_internals.enable_donation(platform)
    with _failing_alone("JAX's persistent cache"):
        _jax_internals.enable_persistent_cache(platform)
    with _failing_alone("lowered.cost_analysis"):
        _jax_internals.compile_for_cost_analysis(_platforms.OURS)
    with _failing_alone("a quiet end for jobs of several processes"):
        _jax_internals.leave_cluster_quietly()
    for module, feature in _MODULES.items():
        with _failing_alone(feature):
            importlib.import_module(f"{__name__}.{module}").install(platform)


def stand_in() -> None:
    with _failing_alone('its own lowering rules under the name "cpu"'):
        from tilerun._extensions import cpu_lowerings

        cpu_lowerings.install()
    with _failing_alone("arrays of strings and colocated Python"):
        from tilerun._extensions import cpu_kind

        cpu_kind.install()


@contextlib.contextmanager
def _failing_alone(feature: str) -> Iterator[None]:
    """For these errors, the likely cause is that JAX has changed one of its private names."""
    try:
        yield
    except (AttributeError, ImportError, LookupError, TypeError) as error:
        _warn(f"Tilerun starts without {feature}, as JAX {jax.__version__} has changed: {error!r}")


@functools.cache
def _warn(message: str) -> None:
    """Once for both platforms."""
    logging.getLogger("tilerun").warning(message)
