"""JAX's tables of lowering rules."""

import collections
import contextvars
import dataclasses
import functools
from collections.abc import Callable, Container
from typing import Any

from jax.interpreters import mlir

from tilerun import _library
from tilerun._jax_internals.clients import Renamed

# While a rule for "cpu" is at work for another platform, that platform.
borrowing_platform = contextvars.ContextVar[str | None]("borrowing_platform", default=None)


def primitive_named(name: str) -> Any:
    """One that JAX does not export, by the name that a jaxpr shows. Its module may move freely."""
    for table in (mlir._lowerings, *mlir._platform_specific_lowerings.values()):
        for primitive in table:
            if primitive.name == name:
                return primitive
    raise LookupError(f"no primitive is named {name}")


def common_lowering(primitive: Any) -> Any:
    """The rule that a primitive has on a platform without one of its own."""
    return mlir._lowerings[primitive].rule


def wrap_lowering(primitive: Any, wrapper: Callable[..., Any]) -> None:
    """Calls ``wrapper`` in place of a primitive's common rule, which becomes its first argument."""
    entry = mlir._lowerings[primitive]
    rule = functools.partial(wrapper, entry.rule)
    mlir._lowerings[primitive] = dataclasses.replace(entry, rule=rule)


def lower_for(
    platform: str, rule: Callable[..., Any], ctx: Any, /, *args: Any, **params: Any
) -> Any:
    """Calls a lowering rule, and tells it that the module is for ``platform`` alone."""
    backend = ctx.module_context.backend and Renamed(ctx.module_context.backend, platform)
    told = ctx.replace(
        module_context=ctx.module_context.replace(platforms=(platform,), backend=backend)
    )
    results = rule(told, *args, **params)
    ctx.tokens_out = told.tokens_out
    return results


def allow_export(target: str) -> None:
    """Lets ``jax.export`` store calls to a custom call target, which must then never change."""
    from jax._src.export import _export

    _export._CUSTOM_CALL_TARGETS_GUARANTEED_STABLE.add(target)


def borrow_gpu_lowerings(names: Container[str], platform: str) -> None:
    """Gives ``platform`` GPU rules that make plain StableHLO, even if they check the platform."""
    for primitive, entry in mlir._platform_specific_lowerings["cuda"].items():
        if primitive.name in names:
            rule = functools.partial(lower_for, "cuda", entry.rule)
            mlir.register_lowering(primitive, rule, platform=platform)


def borrow_cpu_lowerings(platform: str, lend: Callable[..., Any]) -> None:
    """Gives ``platform`` the "cpu" rule of each primitive that has no other, now or later.

    ``lend`` is called in its place, with the rule as its first argument.
    """
    rules: Any = mlir._platform_specific_lowerings
    rules[platform] = collections.ChainMap(_own_lowerings(platform), _CpuOnlyLowerings(lend))


@functools.cache
def _own_lowerings(platform: str) -> dict[Any, Any]:
    """What is registered for the platform itself. Call it before that table is covered."""
    return mlir._platform_specific_lowerings[platform]


class _CpuOnlyLowerings(collections.UserDict[Any, Any]):
    def __init__(self, lend: Callable[..., Any]) -> None:
        self.data = _own_lowerings("cpu")
        self._lend = lend

    def __contains__(self, primitive: object) -> bool:
        return primitive in self.data and primitive not in mlir._lowerings

    def __getitem__(self, primitive: Any) -> Any:
        if primitive not in self:
            raise KeyError(primitive)
        entry = self.data[primitive]
        return dataclasses.replace(entry, rule=functools.partial(self._lend, entry.rule))


def put_before_cpu_lowerings(
    common_first: Container[str], platform_served: Callable[[Any], str | None]
) -> None:
    """Where ``platform_served(ctx)`` names a platform, its rules come before those of "cpu".

    So do the common rules of the primitives that ``common_first`` names.
    """
    rules: Any = mlir._platform_specific_lowerings
    rules["cpu"] = _CoveredCpuLowerings(common_first, platform_served)


class _CoveredCpuLowerings(collections.UserDict[Any, Any]):
    def __init__(
        self, common_first: Container[str], platform_served: Callable[[Any], str | None]
    ) -> None:
        self.data = _own_lowerings("cpu")
        self._covers = {platform: _own_lowerings(platform) for platform in _library.PLATFORMS}
        self._common_first = common_first
        self._platform_served = platform_served

    def __contains__(self, primitive: object) -> bool:
        return any(primitive in table for table in (self.data, *self._covers.values()))

    def __getitem__(self, primitive: Any) -> Any:
        tables = self.data, *self._covers.values()
        if not (entries := [table[primitive] for table in tables if primitive in table]):
            raise KeyError(primitive)
        return dataclasses.replace(entries[0], rule=functools.partial(self._lower, primitive))

    def _lower(self, primitive: Any, ctx: Any, /, *args: Any, **params: Any) -> Any:
        tables = [self.data, mlir._lowerings]
        if platform := self._platform_served(ctx):
            if primitive.name in self._common_first:
                tables.reverse()
            tables.insert(0, self._covers[platform])
        for table in tables:
            if primitive in table:
                return table[primitive].rule(ctx, *args, **params)
        raise NotImplementedError(
            f"MLIR translation rule for primitive '{primitive}' not found for platform cpu"
        )
