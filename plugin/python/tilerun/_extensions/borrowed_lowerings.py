"""Where JAX has no lowering rule for our platforms, borrows the one of "cpu" or of GPUs.

A rule only writes StableHLO, which Tilerun compiles and runs; JAX's own backends take no part. If
it names an FFI handler that is registered for "cpu", ffi.py finds that handler for the library.
"""

import functools
from collections.abc import Callable
from typing import Any

from jax import lax

from tilerun._extensions import cpu_lowerings
from tilerun._jax_internals import lowerings

_GPU_ONLY_COLLECTIVES = ("pbroadcast", "pbroadcast_dynamic", "psend", "precv")

# For each branch of a `lax.platform_dependent`, the platforms that take it. None is the default.
_BranchPlatforms = tuple[tuple[str, ...] | None, ...]


def install(platform: str) -> None:
    lowerings.borrow_cpu_lowerings(platform, functools.partial(_lend, platform))
    lowerings.borrow_gpu_lowerings(_GPU_ONLY_COLLECTIVES, platform)
    # These two make up a `lax.platform_dependent`.
    for primitive, parameter in (
        (lowerings.primitive_named("platform_index"), "platforms"),
        (lax.cond_p, "branches_platforms"),
    ):
        lowerings.wrap_lowering(primitive, functools.partial(_lower, platform, parameter))


def _lend(platform: str, rule: Callable[..., Any], ctx: Any, /, *args: Any, **params: Any) -> Any:
    """Tells the rule that it lowers for "cpu". What it lowers in turn still gets our rules."""
    if len(ctx.module_context.platforms) > 1:
        return rule(ctx, *args, **params)
    cpu_lowerings.install()
    token = lowerings.borrowing_platform.set(platform)
    try:
        return lowerings.lower_for("cpu", rule, ctx, *args, **params)
    finally:
        lowerings.borrowing_platform.reset(token)


def _lower(
    platform: str, parameter: str, rule: Callable[..., Any], ctx: Any, /, *args: Any, **params: Any
) -> Any:
    if branches := params.get(parameter):
        is_served = cpu_lowerings.platform_served(ctx) == platform
        route = _lead_cpu_to_branch if is_served else _join_cpu_branch
        params[parameter] = route(platform, branches)
    return rule(ctx, *args, **params)


def _lead_cpu_to_branch(platform: str, branches: _BranchPlatforms) -> _BranchPlatforms:
    if not any(names and platform in names for names in branches):
        return branches
    others = [names and tuple(name for name in names if name != "cpu") for names in branches]
    return tuple((*names, "cpu") if names and platform in names else names for names in others)


def _join_cpu_branch(platform: str, branches: _BranchPlatforms) -> _BranchPlatforms:
    if any(names is None or platform in names for names in branches):
        return branches
    return tuple((*names, platform) if names and "cpu" in names else names for names in branches)
