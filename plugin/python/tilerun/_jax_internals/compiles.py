"""What JAX does around a compile, and what it keeps of a compiled function."""

from collections.abc import Callable, Collection, Container
from typing import Any

import jax.interpreters.batching
import numpy as np

from tilerun._jax_internals.arrays import stored_as
from tilerun._jax_internals.clients import Renamed


def enable_donation(platform: str) -> None:
    """Makes JAX tell the compiler which arguments are donated."""
    from jax._src.interpreters import mlir

    if platform not in mlir._platforms_with_donation:
        mlir._platforms_with_donation.append(platform)


def enable_persistent_cache(platform: str) -> None:
    """JAX keeps its own cache to the platforms that it knows by name."""
    from jax._src import compilation_cache

    original = compilation_cache.is_cache_used

    def is_cache_used(backend: Any) -> bool:
        known: Any = Renamed(backend, "cpu") if backend.platform == platform else backend
        return original(known)

    compilation_cache.is_cache_used = is_cache_used


def before_each_compile(platforms: Container[str], hook: Callable[[], None]) -> None:
    """Has the thread that asks for a compile on those platforms call ``hook`` first."""
    from jax._src import compiler

    original = compiler.compile_or_get_cached

    def compile_or_get_cached(backend: Any, *args: Any, **kwargs: Any) -> Any:
        if backend.platform in platforms:
            hook()
        return original(backend, *args, **kwargs)

    compiler.compile_or_get_cached = compile_or_get_cached


def compile_for_cost_analysis(platforms: Container[str]) -> None:
    """Has a lowered function report the cost of its executable. JAX analyses none of a plugin."""
    from jax._src.interpreters import pxla

    lowered: Any = pxla.MeshComputation
    original = lowered.cost_analysis

    def cost_analysis(self: Any) -> Any:
        is_ours = self.compile_args["backend"].platform in platforms
        return self.compile().cost_analysis() if is_ours else original(self)

    lowered.cost_analysis = cost_analysis


def used_arguments(compiled: Any) -> Collection[int]:
    """Which leaves of its arguments a compiled function hands to its executable."""
    hidden = len(compiled._params.const_args)
    return {i - hidden for i in compiled._executable._kept_var_idx if i >= hidden}


def uses_outer_refs(compiled: Any) -> bool:
    """Whether a compiled function takes or closes over a ``jax.Ref``."""
    return compiled._executable._mut is not None


def hidden_arguments(compiled: Any) -> list[np.ndarray[Any, Any]]:
    """The closed-over arrays that a compiled function hands over before its arguments."""
    arrays = []
    for value, aval in zip(
        compiled._params.const_args, compiled._executable.in_avals, strict=False
    ):
        is_key = jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key)
        arrays.append(
            np.asarray(jax.random.key_data(value) if is_key else value, stored_as(aval)[1])
        )
    return arrays
