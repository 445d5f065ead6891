"""What a program that is lowered for "cpu" becomes, while tilecpu stands in for XLA:CPU.

What is registered for "tilecpu" comes first. A program that is exported for "cpu" must run without
Tilerun, so it gets JAX's rules alone.
"""

import functools
from collections.abc import Callable
from typing import Any

from tilerun import _platforms
from tilerun._jax_internals import lowerings

# JAX's rules for "cpu" work round XLA:CPU here, with loops, wider types or calls. Its common rules
# give our compiler more to work with.
_QUICKER_BY_COMMON_RULE = frozenset(
    {
        "cholesky",
        "conv_general_dilated",
        "dot_general",
        "dot_general_ext",
        "householder_product",
        "random_gamma",
        "random_gamma_grad",
        "select_and_scatter_add",
        "threefry2x32",
        "triangular_solve",
    }
)


@functools.cache
def install() -> None:
    lowerings.put_before_cpu_lowerings(_QUICKER_BY_COMMON_RULE, platform_served)
    lowerings.wrap_lowering(lowerings.primitive_named("call_exported"), _call_exported)


def platform_served(ctx: Any) -> str | None:
    """The platform of ours that will run what ``ctx`` lowers for "cpu", if that is known."""
    if borrower := lowerings.borrowing_platform.get():
        return borrower
    module = ctx.module_context
    is_ours = _platforms.stands_in() and not module.lowering_parameters.for_export
    return "tilecpu" if is_ours and tuple(module.platforms) == ("cpu",) else None


def _call_exported(rule: Callable[..., Any], ctx: Any, *args: Any, exported: Any) -> Any:
    platform = platform_served(ctx)
    if platform is not None and platform in exported.platforms:
        return lowerings.lower_for(platform, rule, ctx, *args, exported=exported)
    return rule(ctx, *args, exported=exported)
