"""One test for each use of a private JAX name, so that a new JAX shows which has changed."""

import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas
from jax.extend.core import Primitive
from jax.interpreters import mlir

import tilerun
from tilerun._jax_internals import arrays, clients, compiles, effects, ffi_registrations, lowerings


@pytest.mark.beside_xla
def test_make_client(platform):
    client = jax.devices(platform)[0].client
    assert client.platform == platform
    assert "Tilerun" in client.platform_version


def test_enable_donation(device):
    lowered = jax.jit(lambda x: x + 1, donate_argnums=0).lower(jnp.ones(3))
    assert "tf.aliasing_output" in lowered.as_text()


def test_array_class(device):
    assert type(jnp.ones(3)) is arrays.array_class()


@pytest.mark.beside_xla
def test_compiled_pallas_is_refused_by_name(device):
    def kernel(x, y):
        y[...] = x[...]

    x = jnp.ones(8)
    with pytest.raises(NotImplementedError, match=r"compiled Pallas.*interpret=True"):
        pallas.pallas_call(kernel, jax.ShapeDtypeStruct(x.shape, x.dtype))(x)


def test_take_ffi_registrations():
    seen = []
    jax.ffi.register_ffi_target("early", None, platform="imagined")
    ffi_registrations.take_ffi_registrations(
        "imagined", lambda name, *_: seen.append(name), lambda name, _: seen.append(name)
    )
    jax.ffi.register_ffi_type("late", {"type_id": None}, platform="imagined")
    assert seen == ["early", "late"]


def test_cpu_ffi_target():
    assert "execute" in ffi_registrations.cpu_ffi_target("xla_ffi_python_cpu_callback")
    assert ffi_registrations.cpu_ffi_target("no such target") is None


@pytest.mark.beside_xla
def test_allow_export(device):
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, n"), jnp.float32)
    function = jax.jit(lambda a: (jnp.linalg.eigvalsh(a), jnp.linalg.det(a)))
    exported = jax.export.export(function, platforms=("cpu", device.platform))(spec)
    values, determinant = exported.call(jnp.diag(jnp.array([3.0, 2.0])))
    assert (values.tolist(), determinant) == ([2, 3], 6)


@pytest.mark.beside_xla
def test_take_callbacks(device):
    function = jax.jit(lambda x: jax.pure_callback(abs, x, x))
    assert "tilerun.send_start" in function.lower(1).as_text()
    with jax.default_device(jax.devices("cpu")[0]):
        assert function(-1) == 1


def test_start_cpu_for_callbacks(python):
    code = "import jax; jax.debug.callback(lambda x: print(x.device.platform), jax.numpy.ones(1))"
    assert python(code, JAX_PLATFORMS="tilesim").stdout == "cpu\n"


def test_stored_as():
    assert arrays.stored_as(jax.typeof(jax.random.key(0))) == ((2,), jnp.uint32)


def test_forget_effects(device):
    go = threading.Event()
    jax.jit(lambda: jax.debug.callback(go.wait, ordered=True))()
    effects.forget_effects([device.platform])
    jax.effects_barrier()  # Would never return.
    go.set()


def test_primitive_named():
    jaxpr = jax.make_jaxpr(lambda: jax.lax.platform_dependent(cpu=lambda: 1, tpu=lambda: 2))()
    assert jaxpr.eqns[0].primitive is lowerings.primitive_named("platform_index")
    for name in ("geqrf", "geqp3", "call_exported", "inspect_sharding"):
        assert lowerings.primitive_named(name).name == name
    with pytest.raises(LookupError, match="no primitive is named absent"):
        lowerings.primitive_named("absent")


def scaling_primitive(**factors):
    """Multiplies by a factor that depends on the rule; `common` names the common rule."""
    primitive = Primitive("scale")
    primitive.def_abstract_eval(lambda x: x)
    for name, factor in factors.items():
        rule = mlir.lower_fun(lambda x, factor=factor: x * factor, multiple_results=False)
        mlir.register_lowering(primitive, rule, platform=None if name == "common" else name)
    return primitive


def test_wrap_lowering(device):
    primitive = scaling_primitive(common=3)
    lowerings.wrap_lowering(primitive, lambda rule, ctx, x: rule(ctx, x, factor=5))
    assert jax.jit(primitive.bind)(1) == 5


@pytest.mark.beside_xla
def test_borrow_cpu_lowerings(device):
    assert jax.jit(scaling_primitive(cpu=2).bind)(1) == 2
    assert jax.jit(scaling_primitive(cpu=2, common=3).bind)(1) == 3
    assert jax.jit(scaling_primitive(cpu=2, **{device.platform: 4}).bind)(1) == 4
    with pytest.raises(NotImplementedError, match=device.platform):
        jax.jit(scaling_primitive(tpu=2).bind)(1)


def test_allow_effect(device):
    out = tilerun.Outfeed()
    assert "tilerun.feed.enqueue" in jax.jit(out.enqueue).lower(1).as_text()


def test_keep_in_loops(device):
    def loss(w):
        return jax.lax.scan(lambda c, _: (c + w * feed.dequeue(), None), 0.0, length=2)[0]

    with tilerun.Infeed([1.0, 2.0]) as feed:
        assert jax.grad(loss)(1.0) == 3


def test_refuse_in_batched_cond(device):
    feed = tilerun.Infeed([1])
    with pytest.raises(NotImplementedError, match="both branches"):
        jax.vmap(lambda p: jax.lax.cond(p, feed.dequeue, lambda: 0))(jnp.ones(2, bool))


def test_check_batched_while(device):
    def count(end, test=lambda i, end: i < end, use=lambda: None):
        return jax.lax.while_loop(lambda i: test(i, end), lambda i: (use(), i + 1)[1], 0)

    ends, rows = jnp.array([1, 3]), np.zeros(1, np.float32)
    with tilerun.Infeed(range(9)) as feed, tilerun.HostEmbedding(rows) as table:
        assert jax.vmap(lambda end: count(end, use=feed.dequeue))(ends).tolist() == [1, 3]
        with pytest.raises(NotImplementedError, match="twice a trip"):
            jax.vmap(lambda end: count(end, test=lambda _, end: feed.dequeue() < end))(ends)
        with pytest.raises(NotImplementedError, match="lanes that have ended"):
            jax.vmap(lambda end: count(end, use=jax.jit(lambda: table.update(0, end))))(ends)
        jax.vmap(lambda x: count(2, use=lambda: table.update(0, x)))(ends)
    assert (feed.position, rows[0]) == (3, 8)


def test_refuse_in_linearized_while(device):
    def total(x):
        return jax.lax.while_loop(lambda _: feed.has_next(), lambda c: c + feed.dequeue(), x)

    with tilerun.Infeed([1.0, 2.0]) as feed:
        assert jax.grad(lambda w: w * total(0.0))(1.0) == 3
        with pytest.raises(NotImplementedError, match="twice"):
            jax.linearize(total, 0.0)


def test_common_lowering(sim):
    primitive = Primitive("lowered_in_common")
    mlir.register_lowering(primitive, rule := lambda context, x: [x])
    mlir.register_lowering(primitive, lambda context, x: [], "tilesim")
    assert lowerings.common_lowering(primitive) is rule


def test_borrow_gpu_lowerings(platform):
    def send(x):
        jax.lax.psend(x, "x", [(0, 1)])

    mesh = jax.sharding.Mesh(jax.devices(platform)[:2], "x")
    mapped = jax.shard_map(send, mesh=mesh, in_specs=jax.P("x"), out_specs=None)
    assert "stablehlo.send" in jax.jit(mapped).lower(jnp.ones(2)).as_text()


def test_take_sharding_inspections(platform):
    def inspect(x):
        jax.debug.inspect_array_sharding(x, callback=print)

    rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices(platform)[:2], "x"), jax.P("x"))
    text = jax.jit(inspect, in_shardings=rows).lower(jax.ShapeDtypeStruct((2,), "f")).as_text()
    assert "tilerun.inspect_sharding" in text
    assert "InspectSharding" not in text


def test_enable_persistent_cache(python, platform, tmp_path):
    python(
        "import jax; jax.jit(lambda x: x + 1)(1)",
        JAX_PLATFORMS=platform,
        JAX_COMPILATION_CACHE_DIR="cache",
        JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
    )
    assert list(tmp_path.glob("cache/jit__lambda*"))


def test_thread_owners(device):
    assert device.client in clients.thread_owners()


def test_before_each_compile(monkeypatch):
    compiler, calls = sys.modules["jax._src.compiler"], []
    monkeypatch.setattr(compiler, "compile_or_get_cached", compiler.compile_or_get_cached)
    compiles.before_each_compile(["tilesim"], lambda: calls.append(platform))
    for platform in ("tilecpu", "tilesim"):
        jax.jit(lambda x: x + 1)(jax.device_put(1, jax.devices(platform)[0]))
    assert calls == ["tilesim"]


def test_used_arguments(device):
    compiled = jax.jit(lambda a, b, c: a + c[1]).lower(1, 2, (3, 4)).compile()
    assert set(compiles.used_arguments(compiled)) == {0, 3}


def test_uses_outer_refs(device):
    ref = jax.new_ref(jnp.ones(3))
    assert compiles.uses_outer_refs(jax.jit(lambda: ref[...]).lower().compile())
    own = jax.jit(lambda x: jax.new_ref(x)[...]).lower(1).compile()
    assert not compiles.uses_outer_refs(own)


def test_hidden_arguments(python):
    code = """
        import jax, numpy as np
        from tilerun._jax_internals import compiles
        table = np.arange(999)
        compiled = jax.jit(lambda unused, x: x + table).lower(0, 1).compile()
        (hidden,) = compiles.hidden_arguments(compiled)
        print(hidden.dtype, hidden[-1], compiles.used_arguments(compiled))
    """
    done = python(code, JAX_PLATFORMS="tilecpu", JAX_USE_SIMPLIFIED_JAXPR_CONSTANTS="1")
    assert done.stdout == "int32 998 {1}\n"
