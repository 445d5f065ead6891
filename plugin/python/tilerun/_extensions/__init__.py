"""Adds what JAX otherwise does only for the platforms that it knows by name."""

import contextlib
import functools
import importlib
import logging
from collections.abc import Iterator

import jax

from tilerun import _interrupt, _platforms, _process
from tilerun._jax_internals import clients, compiles

# Each module's `install` adds the feature beside it. Those of the first table take the platform.
_FOR_EACH_PLATFORM = {
    "borrowed_lowerings": "lowering rules that are only for CPUs or GPUs",
    "ffi": "FFI handlers",
    "linalg": "matrix decompositions",
    "math_functions": "its own special functions",
    "pallas": "its message on compiled Pallas kernels",
    "ragged_dot": "its quick ragged_dot",
}
_FOR_ALL_PLATFORMS = {
    "callbacks": "host callbacks",
    "custom_partitioning": "custom_partitioning",
    "dlpack": "DLPack",
}
_FOR_STANDING_IN = {
    "cpu_lowerings": 'its own lowering rules under the name "cpu"',
    "cpu_kind": "arrays of strings and colocated Python",
}


@functools.cache
def install(platform: str) -> None:
    _interrupt.watch_for_ctrl_c()
    _process.guard_fork_and_exit()
    with _failing_alone("donation"):
        compiles.enable_donation(platform)
    with _failing_alone("JAX's persistent cache"):
        compiles.enable_persistent_cache(platform)
    with _failing_alone("lowered.cost_analysis"):
        compiles.compile_for_cost_analysis(_platforms.OURS)
    with _failing_alone("a quiet end for jobs of several processes"):
        clients.leave_cluster_quietly()
    _install_modules(_FOR_EACH_PLATFORM, platform)
    _install_modules(_FOR_ALL_PLATFORMS)


def stand_in() -> None:
    _install_modules(_FOR_STANDING_IN)


def _install_modules(features: dict[str, str], *arguments: str) -> None:
    for module, feature in features.items():
        with _failing_alone(feature):
            importlib.import_module(f"{__name__}.{module}").install(*arguments)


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
