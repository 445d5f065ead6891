"""Refuses compiled Pallas kernels by name, where JAX would report a missing lowering rule."""

import functools
from collections.abc import Callable
from typing import Any

from tilerun._after_import import after_import
from tilerun._jax_internals import lowerings


def install(platform: str) -> None:
    def adapt(_module: Any) -> None:
        call = lowerings.primitive_named("pallas_call")
        lowerings.wrap_lowering(call, functools.partial(_lower, platform))

    after_import("jax.experimental.pallas", adapt)


def _lower(platform: str, rule: Callable[..., Any], ctx: Any, /, *args: Any, **params: Any) -> Any:
    if not params["interpret"] and platform in (ctx.platforms or ctx.module_context.platforms):
        raise NotImplementedError(
            "Tilerun does not support compiled Pallas kernels; pass interpret=True to pallas_call"
        )
    return rule(ctx, *args, **params)
