"""The private JAX names that we use. tests/python/test_jax_internals.py has a test for each.

Each function imports its own, so that a later JAX which moves one breaks that function alone.
"""

import collections
import contextvars
import dataclasses
import functools
import os
from collections.abc import Callable, Collection, Container, Sequence
from pathlib import Path
from typing import Any

import jax.interpreters.batching
import jax.interpreters.mlir
import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from tilerun import _library
from tilerun._after_import import after_import

# While a rule for "cpu" is at work for another platform, that platform.
borrowing_platform = contextvars.ContextVar[str | None]("borrowing_platform", default=None)


def make_client(platform: str, library: Path, alias: str = "") -> Any:
    """Loads the PJRT plugin for ``platform``, and opens its devices, perhaps under another name."""
    from jax._src import distributed, xla_bridge
    from jax._src.lib import xla_client

    if not xla_client.pjrt_plugin_loaded(platform):
        api = xla_client.load_pjrt_plugin_dynamically(platform, str(library))
        if platform == "tilesim":
            xla_bridge._profiler.register_plugin_profiler(api)
    coordinator = distributed.global_state.coordinator_address or ""
    options = {"platform": platform, "alias": alias, "coordinator": coordinator}
    return xla_bridge.make_pjrt_c_api_client(platform, options)


@functools.cache
def leave_cluster_quietly() -> None:
    """Turns jaxlib's warnings off once this process leaves a job of several.

    The client of a plugin watches the coordinator for as long as any array holds it, and would
    report each second that the coordinator has gone.
    """
    from jax._src import distributed
    from jax._src.lib import utils

    state: Any = distributed.global_state
    original, set_level = state.shutdown, utils.absl_set_min_log_level

    def shutdown() -> None:
        if state.client is not None:
            set_level(max(int(os.environ.get("TF_CPP_MIN_LOG_LEVEL", "0")), 2))
        original()

    state.shutdown = shutdown


def default_device() -> Any:
    """Where JAX puts an array unless it is told."""
    from jax._src.interpreters import pxla

    return pxla.get_default_device()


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
        known: Any = _Renamed(backend, "cpu") if backend.platform == platform else backend
        return original(known)

    compilation_cache.is_cache_used = is_cache_used


class _Renamed:
    """A backend as it is, but for its platform's name."""

    def __init__(self, backend: Any, platform: str) -> None:
        self.platform = platform
        self._backend = backend

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)


def thread_owners() -> list[Any]:
    """JAX's objects that join threads when they are destroyed. This takes no lock."""
    from jax._src import xla_bridge
    from jax._src.interpreters import mlir

    return [*xla_bridge._backends.values(), mlir.global_thread_pool]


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


def array_class() -> Any:
    """The class of the concrete arrays behind ``jax.Array``."""
    from jax._src import array

    return array.ArrayImpl


def copy_dlpack_with(copy_to: Callable[[Any, Any], Any]) -> None:
    """Has ``copy_to(capsule, device)`` make the copies that older jaxlibs refuse to plugins."""
    from jax._src.lib import _jax

    if jax.__version_info__ >= (0, 12, 2):
        return
    original: Any = _jax.dlpack_managed_tensor_to_buffer

    def to_buffer(capsule: Any, device: Any, stream: Any, copy: Any = None, *more: Any) -> Any:
        try:
            return original(capsule, device, stream, copy, *more)
        except jax.errors.JaxRuntimeError as error:
            if copy is False or "HostBufferSemantics" not in str(error):
                raise
        return copy_to(capsule, device)

    _jax.dlpack_managed_tensor_to_buffer = to_buffer  # type: ignore[assignment]


def qr_primitive(*, pivoting: bool) -> Any:
    """The primitive behind ``jax.lax.linalg.qr``."""
    from jax._src.lax import linalg

    return linalg.geqp3_p if pivoting else linalg.geqrf_p


def lower_compiled_pallas_with(rule: Callable[..., Any], platform: str) -> None:
    """Adds to the rules that Pallas chooses among, without the cost of importing Pallas."""
    from jax._src.interpreters import mlir

    choose = mlir.lower_per_platform

    def lower(ctx: Any, name: str, rules: Any, default: Any, /, *args: Any, **params: Any) -> Any:
        if name == "pallas_call" and default is None:
            rules = {platform: rule, **rules}
        return choose(ctx, name, rules, default, *args, **params)

    mlir.lower_per_platform = lower  # type: ignore[assignment]


def take_ffi_registrations(
    platform: str, on_target: Callable[..., None], on_type: Callable[..., None]
) -> None:
    """Sends here what ``jax.ffi`` has registered for ``platform``, and what it will register."""
    from jax._src.lib import xla_client

    xla_client.register_custom_type_handler(platform, on_type)
    xla_client.register_custom_call_handler(platform, on_target)


def cpu_ffi_target(name: str) -> Any:
    """What is registered for "cpu" with the typed FFI: a handler, or a dictionary of stages."""
    from jax._src.lib import xla_client

    # Registrations wait here until XLA:CPU starts. Its table then lacks their instantiate stages.
    for target, handlers, api_version, _ in list(xla_client._custom_callback.get("Host", ())):
        if target == name and api_version == 1:
            return handlers
    stages = xla_client.custom_call_targets("cpu").get(name)
    return stages if isinstance(stages, dict) else None


def cpu_ffi_types() -> list[tuple[str, Any]]:
    """The names and registrations of the FFI types for "cpu", unless XLA:CPU has taken them."""
    from jax._src.lib import xla_client

    return list(xla_client._custom_type_id.get("Host", ()))


def allow_export(target: str) -> None:
    """Lets ``jax.export`` store calls to a custom call target, which must then never change."""
    from jax._src.export import _export

    _export._CUSTOM_CALL_TARGETS_GUARANTEED_STABLE.add(target)


def take_callbacks(platforms: Container[str], lower: Callable[..., Any]) -> None:
    """Has ``lower(ctx, function, operands, operand_avals, result_avals, partitioned)`` emit each.

    It returns the ops that it made. The last has the callback's results, and the others none.
    """
    from jax._src import callback, sharding_impls
    from jax._src.interpreters import mlir

    original = callback.emit_python_callback

    def emit(ctx: Any, callback: Any, token: Any, *args: Any, **kwargs: Any) -> Any:
        lowered_for = ctx.module_context.platforms
        if len(lowered_for) > 1 or (borrowing_platform.get() or lowered_for[0]) not in platforms:
            return original(ctx, callback, token, *args, **kwargs)
        named = (
            kwargs[name] for name in ("operands", "operand_avals", "result_avals")[len(args) :]
        )
        partitioned = kwargs.get("partitioned", False)
        *others, op = lower(ctx, callback, *args, *named, partitioned)
        if (sharding := kwargs.get("sharding")) is not None and not partitioned:
            mlir.set_sharding(ctx.module_context, op, sharding)
            if isinstance(sharding, sharding_impls.SdyArrayList):
                sharding = sharding_impls.SdyArrayList(sharding.shardings[:1])
            if isinstance(ctx.module_context.axis_context, sharding_impls.ShardingContext):
                for other in others:  # Outside shard_map, one device runs them all.
                    mlir.set_sharding(ctx.module_context, other, sharding)
        return list(op.results), token, None

    callback.emit_python_callback = emit
    jax.interpreters.mlir.emit_python_callback = emit  # The name that libraries use.


def take_sharding_inspections(platforms: Container[str], lower: Callable[..., None]) -> None:
    """Has ``lower(ctx, operand, report)`` emit ``jax.debug.inspect_array_sharding``.

    ``report`` takes a serialized ``OpSharding``. On one device, JAX needs no op.
    """
    from jax._src import debugging
    from jax._src.lib import xla_client

    def replace_op(rule: Any, ctx: Any, operand: Any, **params: Any) -> Any:
        kept = ctx.module_context.keepalives
        count = len(kept)
        results = rule(ctx, operand, **params)
        if len(kept) > count and all(name in platforms for name in ctx.module_context.platforms):
            on_sharding = kept[-1]

            def report(serialized: bytes) -> None:
                proto = xla_client.OpSharding()
                proto.ParseFromString(serialized)
                on_sharding(xla_client.HloSharding.from_proto(proto))

            list(ir.InsertionPoint.current.block.operations)[-1].erase()
            lower(ctx, operand, report)
        return results

    wrap_lowering(debugging.inspect_sharding_p, replace_op)


def custom_partitioning_primitive() -> Any:
    """The primitive behind ``jax.experimental.custom_partitioning``."""
    from jax._src import custom_partitioning

    return custom_partitioning.custom_partitioning_p


def partition_custom_call(
    key: bytes, operands: Sequence[Any], results: Sequence[Any], suggested: bytes, backend: Any
) -> tuple[bytes, bytes]:
    """Calls the ``partition`` function behind a backend_config. Returns shardings and a module.

    Shardings come and go as one serialized tuple: those of the operands, and then of the results.
    """
    from jax._src import custom_partitioning
    from jax._src.lib import _jax, xla_client

    shapes = [
        xla_client.Shape.array_shape(dtype, shape)
        for shape, dtype in map(stored_as, (*operands, *results))
    ]
    proto = xla_client.OpSharding()
    proto.ParseFromString(suggested)
    given = xla_client.HloSharding.from_proto(proto).tuple_elements()
    count, make_tuple = len(operands), xla_client.HloSharding.tuple_sharding
    result_shape = xla_client.Shape.tuple_shape(shapes[count:])
    module, of_operands, of_results = custom_partitioning._custom_partitioning_partition(
        shapes[:count], given[:count], result_shape, make_tuple(result_shape, given[count:]), key
    )
    chosen = [*of_operands, *of_results.tuple_elements()]
    proto = make_tuple(xla_client.Shape.tuple_shape(shapes), chosen).to_proto()
    ours = ".".join(map(str, backend.stablehlo_current_version))
    version = stablehlo.get_smaller_version(ours, stablehlo.get_current_version())
    return proto.SerializeToString(), _jax.mlir.serialize_portable_artifact(module, version, True)


def allow_strings(is_allowed: Callable[[Any], bool]) -> None:
    """Lets ``device_put`` place arrays of strings on the devices that ``is_allowed`` accepts."""
    from jax._src import api

    original = api._check_string_compatible_sharding

    def check(target: Any) -> None:
        devices = target.device_set if isinstance(target, jax.sharding.Sharding) else [target]
        if not all(map(is_allowed, devices)):
            original(target)

    api._check_string_compatible_sharding = check


def colocate_python_on(devices: Callable[[], Sequence[Any]]) -> None:
    """Has ``colocated_python`` find those of ``devices()`` by their ids, if there are any."""

    def adapt(serialization: Any) -> None:
        original = getattr(serialization, "_get_cpu_device_map", dict)
        serialization._get_cpu_device_map = lambda: {d.id: d for d in devices()} or original()

    after_import("jax.experimental.colocated_python.serialization", adapt)


def start_cpu_for_callbacks() -> None:
    """Starts the CPU backend when a callback asks for it, even if JAX_PLATFORMS leaves it out."""
    from jax._src import distributed, xla_bridge
    from jax._src.lib import xla_client

    original = xla_bridge.local_devices

    @functools.wraps(original)
    def local_devices(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get("backend") == "cpu" and "cpu" not in xla_bridge.backends():
            with xla_bridge._backend_lock:
                if "cpu" not in xla_bridge._backends:
                    # JAX's own client would wait for other processes, which may run no callback.
                    alone = distributed.global_state.client is None
                    client = (
                        xla_bridge._init_backend("cpu") if alone else xla_client.make_cpu_client()
                    )
                    xla_bridge._backends["cpu"] = client
        return original(*args, **kwargs)

    xla_bridge.local_devices = local_devices


def stored_as(aval: Any) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The shape and type of the array behind an abstract value, such as a random key."""
    from jax._src import core

    stored = core.physical_aval(aval)
    return stored.shape, np.dtype(bool if stored.dtype == jax.dtypes.float0 else stored.dtype)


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


def platform_index_primitive() -> Any:
    """The primitive that picks the branch of a ``jax.lax.platform_dependent``."""
    from jax._src.lax.control_flow import conditionals

    return conditionals.platform_index_p


def call_exported_primitive() -> Any:
    """The primitive behind ``jax.export.Exported.call``."""
    from jax._src.export import _export

    return _export.call_exported_p


def wrap_lowering(primitive: Any, wrapper: Callable[..., Any]) -> None:
    """Calls ``wrapper`` in place of a primitive's common rule, which becomes its first argument."""
    from jax._src.interpreters import mlir

    entry = mlir._lowerings[primitive]
    rule = functools.partial(wrapper, entry.rule)
    mlir._lowerings[primitive] = dataclasses.replace(entry, rule=rule)


def lower_for(
    platform: str, rule: Callable[..., Any], ctx: Any, /, *args: Any, **params: Any
) -> Any:
    """Calls a lowering rule, and tells it that the module is for ``platform`` alone."""
    backend = ctx.module_context.backend and _Renamed(ctx.module_context.backend, platform)
    told = ctx.replace(
        module_context=ctx.module_context.replace(platforms=(platform,), backend=backend)
    )
    results = rule(told, *args, **params)
    ctx.tokens_out = told.tokens_out
    return results


def borrow_cpu_lowerings(platform: str, lend: Callable[..., Any]) -> None:
    """Gives ``platform`` the "cpu" rule of each primitive that has no other, now or later.

    ``lend`` is called in its place, with the rule as its first argument.
    """
    from jax._src.interpreters import mlir

    rules: Any = mlir._platform_specific_lowerings
    rules[platform] = collections.ChainMap(_own_lowerings(platform), _CpuOnlyLowerings(lend))


@functools.cache
def _own_lowerings(platform: str) -> dict[Any, Any]:
    """What is registered for the platform itself. Call it before that table is covered."""
    from jax._src.interpreters import mlir

    return mlir._platform_specific_lowerings[platform]


class _CpuOnlyLowerings(collections.UserDict[Any, Any]):
    def __init__(self, lend: Callable[..., Any]) -> None:
        self.data = _own_lowerings("cpu")
        self._lend = lend

    def __contains__(self, primitive: object) -> bool:
        from jax._src.interpreters import mlir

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
    from jax._src.interpreters import mlir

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
        from jax._src.interpreters import mlir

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


def common_lowering(primitive: Any) -> Any:
    """The rule that a primitive has on a platform without one of its own."""
    from jax._src.interpreters import mlir

    return mlir._lowerings[primitive].rule


def accuracy_attribute(accuracy: Any) -> Any:
    """StableHLO's form of the ``accuracy=`` of a function in ``lax``, or None for None."""
    from jax._src.lax import lax

    return lax.accuracy_attr(accuracy)


def gpu_only_collectives() -> list[Any]:
    """Those behind ``lax.pbroadcast``, ``lax.psend`` and ``lax.precv``, if JAX has them."""
    from jax._src.lax import parallel

    names = "pbroadcast_p", "pbroadcast_dynamic_p", "psend_p", "precv_p"
    return [getattr(parallel, name) for name in names if hasattr(parallel, name)]


def borrow_gpu_lowering(primitive: Any, platform: str) -> None:
    """Gives ``platform`` a GPU rule that makes plain StableHLO, even if it checks the platform."""
    from jax._src.interpreters import mlir

    rule: Any = mlir._platform_specific_lowerings["cuda"][primitive].rule
    jax.interpreters.mlir.register_lowering(
        primitive, functools.partial(lower_for, "cuda", rule), platform=platform
    )


def eager_rule(primitive: Any) -> Callable[..., Any]:
    """Runs a primitive outside ``jit`` by compiling it alone."""
    from jax._src import dispatch

    return functools.partial(dispatch.apply_primitive, primitive)


def allow_effect(effect_type: type) -> None:
    """Allows an unordered effect in programs, their loops and branches, and custom derivatives."""
    from jax._src import effects

    effects.lowerable_effects.add_type(effect_type)
    effects.control_flow_allowed_effects.add_type(effect_type)
    effects.custom_derivatives_allowed_effects.add_type(effect_type)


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
    from jax._src.interpreters import partial_eval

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
