"""How JAX's transformations and its barrier treat an effect."""

from collections.abc import Callable, Container
from typing import Any

import jax.interpreters.batching
import jax.interpreters.mlir
from jax.interpreters import partial_eval

from tilerun._jax_internals.lowerings import wrap_lowering


def allow_effect(effect_type: type) -> None:
    """Allows an unordered effect in programs, their loops and branches, and custom derivatives."""
    from jax._src import effects

    jax.interpreters.mlir.lowerable_effects.add_type(effect_type)
    effects.control_flow_allowed_effects.add_type(effect_type)
    effects.custom_derivatives_allowed_effects.add_type(effect_type)


def forget_effects(platforms: Container[str]) -> None:
    """Keeps ``jax.effects_barrier`` from waiting for this thread's runs on those platforms."""
    from jax._src import dispatch

    tokens: Any = dispatch.runtime_tokens
    for device in list(tokens.output_runtime_tokens):
        if device.platform in platforms:
            del tokens.output_runtime_tokens[device]
    for effect, token in list(tokens.current_tokens.items()):
        if any(device.platform in platforms for device in token._buf.devices()):
            del tokens.current_tokens[effect]


def keep_in_loops(effect: Any) -> None:
    """Stops ``grad`` from hoisting ops with invariant operands out of a scan with ``effect``."""
    from jax._src.lax.control_flow import loops

    if jax.__version_info__ >= (0, 12, 2):  # These hoist nothing.
        return
    original = loops._scan_known_hoisting

    def hoist(body: Any, constants: Any, residual_count: int, *more: Any) -> Any:
        if effect in body.effects:
            return body, constants, [False] * residual_count, []
        return original(body, constants, residual_count, *more)

    loops._scan_known_hoisting = hoist


def refuse_in_batched_cond(effect: Any, message: str) -> None:
    """``vmap`` turns a cond with a mapped predicate into a select, which runs every branch."""
    original = jax.interpreters.batching.fancy_primitive_batchers[jax.lax.cond_p]

    def batch(axis: Any, args: Any, dims: Any, *, branches: Any, **params: Any) -> Any:
        if dims[0] is not None and any(effect in branch.effects for branch in branches):
            raise NotImplementedError(message)
        return original(axis, args, dims, branches=branches, **params)

    jax.interpreters.batching.fancy_primitive_batchers[jax.lax.cond_p] = batch


def refuse_in_linearized_while(effect: Any, message: str) -> None:
    """``grad`` and ``linearize`` run a while loop twice: for its values, and for its tangents."""
    original = partial_eval.custom_partial_eval_rules[jax.lax.while_p]

    def split(trace: Any, *tracers: Any, **params: Any) -> Any:
        has_effect = effect in params["cond_jaxpr"].effects | params["body_jaxpr"].effects
        if has_effect and not all(tracer.pval.is_known() for tracer in tracers):
            raise NotImplementedError(message)
        return original(trace, *tracers, **params)

    partial_eval.custom_partial_eval_rules[jax.lax.while_p] = split


def check_batched_while(effect: Any, check: Callable[[Any, Any], None]) -> None:
    """Calls ``check`` on the cond and body of each loop with ``effect`` whose predicate is mapped.

    ``vmap`` runs its body for lanes that have ended too, and its cond twice for each trip.
    """

    def lower(rule: Any, ctx: Any, *args: Any, **params: Any) -> Any:
        cond, body = params["cond_jaxpr"], params["body_jaxpr"]
        if cond.out_avals[0].shape and effect in cond.effects | body.effects:
            check(cond, body)
        return rule(ctx, *args, **params)

    wrap_lowering(jax.lax.while_p, lower)
