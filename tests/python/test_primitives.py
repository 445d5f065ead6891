"""Every primitive of `lax` gives what XLA:CPU gives. One that is new in JAX fails until it has a
case in primitive_cases.py."""

import contextlib
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend import core

if jax.__version_info__ < (0, 12, 2):
    pytest.skip("the cases follow the newest JAX", allow_module_level=True)

from agree import assert_agree
from primitive_cases import CASES, DEVICES

pytestmark = [
    pytest.mark.beside_xla,
    pytest.mark.filterwarnings("ignore:jax.lax.p(send|recv) is deprecated"),
]

PRIMITIVES = {
    value.name
    for name, module in list(sys.modules.items())
    if name.startswith(("jax.lax", "jax._src.lax"))
    for value in vars(module).values()
    if isinstance(value, core.Primitive)
}
# `lax` does not export these, and XLA:CPU cannot run them.
FOR_TPUS_ALONE = {"dynamic_update_slice_async_start", "dynamic_update_slice_async_done"}
# Between them, these reach generated code, the library kernels and the evaluator.
ENGINES = {"tilecpu": "JIT", "tilesim": "EVALUATOR"}


def test_every_primitive_has_a_case():
    assert len(PRIMITIVES) > 200
    covered = {name for names in CASES for name in names.split()}
    assert PRIMITIVES - covered == FOR_TPUS_ALONE


def draw(random, shape, dtype, between):
    if dtype.startswith("u"):
        between = np.maximum(between, 0)
    x = random.uniform(*between, shape)
    if dtype.startswith("complex"):
        x = x + 1j * random.uniform(-1, 1, shape)
    return x > np.mean(between) if dtype == "bool" else x.astype(getattr(jnp, dtype))


def on_one_row_each(function, mesh):
    def on_rows(*rows):
        return jax.tree.map(lambda y: y[None], function(*(row[0] for row in rows)))

    return jax.shard_map(on_rows, mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"))


def for_each_type(function):
    return lambda arguments: [function(*of_one_type) for of_one_type in arguments]


def primitives_in(jaxpr):
    inner = (name for sub in core.subjaxprs(jaxpr) for name in primitives_in(sub))
    return {equation.primitive.name for equation in jaxpr.eqns}.union(inner)


def arguments_of(case, function):
    """One list for each of the case's types that JAX accepts."""
    random = np.random.default_rng(0)
    leading = (DEVICES,) if case.is_collective else ()
    accepted = []
    for dtype in case.dtypes:
        arguments = [draw(random, leading + shape, dtype, case.between) for shape in case.shapes]
        with contextlib.suppress(TypeError):
            jax.eval_shape(function, *arguments)
            accepted.append(arguments)
    return accepted


def tolerance_of(dtype):
    return 16 * float(jnp.finfo(dtype).eps) if jnp.issubdtype(dtype, jnp.inexact) else 0


@pytest.mark.parametrize("names", CASES)
@jax.enable_x64(True)
def test_a_primitive_agrees_with_xla(names):
    case = CASES[names]
    oracle = case.on_xla or case.function
    if case.is_collective:
        oracle = jax.vmap(oracle, axis_name="x")
    arguments = arguments_of(case, oracle)
    quickly = {"xla_backend_optimization_level": 0}
    on_xla = jax.jit(for_each_type(oracle), compiler_options=quickly)
    expected = jax.tree.leaves(jax.device_get(on_xla(arguments)))
    assert expected

    everywhere = for_each_type(case.function)  # One object, so that JAX traces it once.
    for platform, engine in ENGINES.items():
        devices = jax.devices(platform)[:DEVICES]
        function = everywhere
        if case.is_collective:
            function = for_each_type(
                on_one_row_each(case.function, jax.sharding.Mesh(devices, "x"))
            )
        with jax.default_device(devices[0]):
            traced = jax.jit(function, compiler_options={"engine": engine}).trace(arguments)
            # Tracing turns a `stage` into a constant.
            assert set(names.split()) - {"stage"} <= primitives_in(traced.jaxpr.jaxpr)
            actual = jax.tree.leaves(traced.lower().compile()(arguments))
        for got, wanted in zip(actual, expected, strict=True):
            assert {device.platform for device in got.devices()} == {platform}
            narrow = wanted.dtype.itemsize == 2
            tolerance = tolerance_of(wanted.dtype) * case.slack / (8 if narrow else 1)
            assert_agree([np.asarray(got)], [wanted], tolerance)
