"""With tilecpu listed and cpu not, as the README starts it, tilecpu is JAX's cpu backend."""

import textwrap

import pytest

PRELUDE = """
import jax, jax.numpy as jnp, numpy as np
from jax import lax
from jax.extend.backend import backends
from jax.extend.core import Primitive
from jax.interpreters import mlir
from numpy.testing import assert_allclose, assert_array_equal


def constant(**values):
    primitive = Primitive("constant")
    primitive.def_abstract_eval(lambda: jax.core.ShapedArray((), np.int32))
    for platform, value in values.items():
        rule = mlir.lower_fun(lambda value=value: np.int32(value), multiple_results=False)
        mlir.register_lowering(primitive, rule, None if platform == "common" else platform)
    return jax.jit(lambda: primitive.bind())
"""
NO_XLA = "assert all('Tilerun' in b.platform_version for b in backends().values())"


@pytest.fixture
def run(python):
    def run(code, platforms="tilecpu", **variables):
        script = "\n".join([PRELUDE, textwrap.dedent(code), NO_XLA])
        return python(script, JAX_PLATFORMS=platforms, **variables).stdout

    return run


def test_names(run):
    run("""
        import tilerun

        (device,) = jax.devices()
        assert (jax.default_backend(), device.platform) == ("cpu", "cpu")
        assert device.device_kind == "tilecpu"
        assert jax.devices("cpu") == jax.devices("tilecpu") == [device]
        assert tilerun.link_stats(device).bytes_to_host == 0
    """)


def test_the_first_platform_stays_the_default(run):
    code = 'print(jax.default_backend(), jax.devices("cpu")[0].device_kind)'
    assert run(code, "tilesim,tilecpu") == "tilesim tilecpu\n"


@pytest.mark.parametrize("setting", ["jax_platforms", "jax_platform_name"])
def test_a_library_that_asks_for_cpu_stays_here(run, setting):
    run(f"""
        jax.config.update("{setting}", "cpu")
        assert jnp.ones(2).device == jax.devices("tilecpu")[0]
    """)


def test_listing_cpu_too_gives_xla(python):
    code = """
        import jax
        jax.config.update("jax_platforms", "tilecpu,cpu")
        print(jax.default_backend(), "Tilerun" in jax.devices("cpu")[0].client.platform_version)
    """
    assert python(code, JAX_PLATFORMS="tilecpu").stdout == "tilecpu False\n"


def test_the_number_of_devices(run, python):
    count = "print(jax.device_count())"
    flag = {"XLA_FLAGS": "--xla_force_host_platform_device_count=4"}
    assert run(count, **flag) == "4\n"
    assert run('jax.config.update("jax_num_cpu_devices", 3)\n' + count, **flag) == "3\n"
    assert run(count, TILERUN_OPTIONS="device_count: 1", **flag) == "1\n"
    code = "import jax; jax.devices()"
    done = python(code, status=1, JAX_PLATFORMS="tilecpu", JAX_NUM_CPU_DEVICES="1025")
    assert "1025 CPU devices, and Tilerun has at most 1024" in done.stderr


def test_hundreds_of_devices(run):
    code = """
        mesh = jax.make_mesh((16, 16), ("x", "y"), axis_types=(jax.sharding.AxisType.Auto,) * 2)
        ones = jax.device_put(np.ones((64, 64), "f"), jax.NamedSharding(mesh, jax.P("x", "y")))
        print(jax.jit(lambda x: (x @ x).sum())(ones))
    """
    assert run(code, XLA_FLAGS="--xla_force_host_platform_device_count=256") == f"{64.0**3}\n"


def test_which_rule_lowers(run):
    run("""
        jax.devices()
        assert constant(cpu=1, common=2)() == 1
        assert constant(tilecpu=3, cpu=1)() == constant(tilecpu=3)() == 3
        assert jax.export.export(constant(tilecpu=3, cpu=1))().call() == 1

        def branch(**values):
            branches = {name: (lambda value=value: value) for name, value in values.items()}
            return jax.jit(lambda: lax.platform_dependent(**branches))()

        assert branch(cpu=1, default=2) == 1
        assert branch(cpu=1, tilecpu=3, default=2) == branch(tilecpu=3) == 3

        # JAX's rule for "cpu" is a loop, which would not fuse.
        assert "while" not in jax.jit(jax.random.bits).lower(jax.random.key(0)).as_text()
        assert "tilerun.eigh" in jax.jit(jnp.linalg.eigh).lower(np.eye(2)).as_text()
    """)


def test_a_borrowed_rule_lowers_for_cpu_and_builds_on_ours(python):
    code = """
        def rule(ctx, a):
            assert tuple(ctx.module_context.platforms) == ("cpu",)
            def inner(a):
                return jax.pure_callback(np.negative, a[0], jnp.linalg.eigvalsh(a))
            return mlir.lower_fun(inner, multiple_results=False)(ctx, a)

        primitive = Primitive("cpu_only")
        primitive.def_abstract_eval(lambda a: a.update(shape=a.shape[:1]))
        mlir.register_lowering(primitive, rule, platform="cpu")
        lowered = jax.jit(primitive.bind).lower(np.eye(2))
        assert "tilerun.eigh" in lowered.as_text()
        assert_allclose(lowered.compile()(np.eye(2)), -1)
    """
    python(PRELUDE + textwrap.dedent(code), JAX_PLATFORMS="tilesim")


def test_exports_for_cpu_run_without_tilerun_and_those_for_tilecpu_here(run, python):
    run("""
        fn = jax.jit(lambda a: jnp.linalg.eigvalsh(a) + lax.lgamma(a[0, 0]))
        a = np.diag(np.float32([1, 2]))
        for platforms in [["tilecpu"], ["tilecpu", "cpu"], None]:
            exported = jax.export.export(fn, platforms=platforms)(a)
            assert_allclose(exported.call(a), [1, 2], atol=1e-6)
        assert exported.platforms == ("cpu",) and "@tilerun" not in exported.mlir_module()
        open("module.mlir", "w").write(exported.mlir_module())
    """)
    code = """
        import jax, jax.extend.backend as backend, numpy as np

        jax.numpy.linalg.eigh(np.eye(2))  # Loads LAPACK.
        (device,) = jax.devices()
        options = backend.get_compile_options(1, 1)
        program = device.client.compile_and_load(open("module.mlir").read(), [device], options)
        print(program.execute([jax.device_put(np.eye(2, dtype="float32"))])[0].round())
    """
    assert python(code, JAX_PLATFORMS="cpu").stdout == "[1. 1.]\n"


def test_callbacks_feeds_and_analyses(run):
    run("""
        import tilerun
        from jax.experimental.buffer_callback import buffer_callback

        x = np.arange(4, dtype="float32")
        assert_array_equal(jax.jit(lambda x: jax.pure_callback(lambda y: y * 2, x, x))(x), x * 2)

        def increment(_, out, y):
            np.asarray(out)[...] = np.asarray(y) + 1

        assert_array_equal(jax.jit(buffer_callback(increment, jax.typeof(x)))(x), x + 1)

        with tilerun.Infeed([x]) as infeed:
            assert_array_equal(jax.jit(infeed.dequeue)(), x)
        assert jax.jit(lambda x: x @ x).lower(np.eye(4)).cost_analysis()["flops"] == 2 * 4**3
    """)


def test_dlpack_as_the_first_operation(run):
    run("""
        from jax.dlpack import from_dlpack

        memory = np.arange(64, dtype="float32")
        start = -memory.ctypes.data % 64 // 4
        aligned = memory[start : start + 12]
        assert from_dlpack(aligned).unsafe_buffer_pointer() == aligned.ctypes.data
        for host in aligned[1:], aligned.reshape(3, 4).T, aligned[:0]:
            assert_array_equal(from_dlpack(host) + 0, host)
            assert_array_equal(from_dlpack(host, copy=True), host)
    """)


def test_importing_tilerun_leaves_the_choice_open(python):
    python("import sys, tilerun; assert 'jax' not in sys.modules")


@pytest.mark.parametrize(
    "reader", ["threading.Thread(target=log).start(); train()", "train(); log()"]
)
def test_a_callback_may_wait_for_a_thread_that_computes_with_its_argument(run, reader):
    code = f"""
        import queue, threading
        batches = queue.Queue(2)

        def log():
            print(sum(float((batches.get() * 2).mean()) for _ in range(10)))

        @jax.jit
        def train():
            step = lambda x, _: (x + 1, jax.debug.callback(batches.put, x))
            jax.lax.scan(step, jnp.zeros(100_000), length=10)

        {reader}
    """
    assert run(code) == "90.0\n"


def test_a_call_returns_after_its_callbacks_unless_they_wait_for_the_caller(run):
    code = """
        import threading
        seen, go = [], threading.Event()
        note = lambda i, _: jax.debug.callback(seen.append, i)
        jax.jit(lambda: lax.fori_loop(0, 300, note, None))()
        print(len(seen))
        jax.jit(lambda: jax.debug.callback(lambda: go.wait() and print("second")))()
        print("first")
        go.set()
    """
    assert run(code) == "300\nfirst\nsecond\n"


def test_a_callback_may_run_programs_with_callbacks_on_threads_that_wait_for_each_other(run):
    code = """
        import concurrent.futures, threading
        meeting, met = threading.Barrier(3), []
        step = lambda: jax.debug.callback(lambda: met.append(meeting.wait()))
        meet = jax.jit(step).lower().compile()

        def spawn():
            with concurrent.futures.ThreadPoolExecutor(3) as pool:
                list(pool.map(lambda _: meet(), range(3)))
            print(sorted(met))

        jax.jit(lambda: jax.debug.callback(spawn))()
    """
    assert run(code) == "[0, 1, 2]\n"


def test_a_later_launch_of_the_same_thread_waits_for_callbacks(run):
    code = """
        import time
        jax.jit(lambda: jax.debug.callback(lambda: time.sleep(0.3) or print("first")))()
        print(jax.device_put(1) + 1)
    """
    assert run(code) == "first\n2\n"


def test_from_dlpack_shares_a_small_jax_array(run):
    code = """
        x = jnp.ones(4)
        for copy in False, True:
            y = jnp.from_dlpack(x, copy=copy)
            print(y.unsafe_buffer_pointer() == x.unsafe_buffer_pointer())
    """
    assert run(code) == "True\nFalse\n"


def test_features_that_jax_keeps_for_devices_of_the_kind_cpu(run):
    code = """
        words = np.array(["a", "bc"], np.dtypes.StringDType())
        assert_array_equal(jax.device_put(words, jax.devices()[0]), words)
        from jax.experimental.colocated_python import colocated_python
        print(colocated_python(lambda x: x + 1)(jax.device_put(1, jax.devices()[0])))
    """
    assert run(code) == "2\n"


def test_a_buffer_callback_that_asks_for_a_stream_gets_an_error(run):
    code = """
        from jax.experimental.buffer_callback import buffer_callback

        def ask(context, out):
            try:
                context.stream
            except jax.errors.JaxRuntimeError as error:
                print(str(error).split(":")[0])

        buffer_callback(ask, jax.ShapeDtypeStruct((), "int32"))().block_until_ready()
    """
    assert run(code) == "UNIMPLEMENTED\n"


def test_a_scheduling_hint_changes_no_value(run):
    code = """
        @jax.jit
        def both(x):
            jax.ffi.ffi_call("control_dep", (), has_side_effect=True)(x + 1, x * 2)
            return x + 1, x * 2
        print(*both(3))
    """
    assert run(code) == "4 6\n"


def test_a_thread_s_callbacks_keep_their_order_after_one_has_overtaken(run):
    code = """
        import threading, time
        seen, began, go = [], threading.Event(), threading.Event()

        def call(function):
            jax.jit(lambda: jax.debug.callback(function))()

        threading.Thread(target=call, args=[lambda: began.set() or go.wait()]).start()
        began.wait()
        call(lambda: time.sleep(1.5) or seen.append(1))
        go.set()
        time.sleep(0.1)
        call(lambda: seen.append(2))
        jax.effects_barrier()
        print(seen)
    """
    assert run(code) == "[1, 2]\n"


def test_ctrl_c_during_a_callback_keeps_donated_state(run):
    code = """
        import os, signal, threading, time
        stored = threading.Event()

        def interrupt():
            deadline = time.monotonic() + 1
            while not stored.is_set() and time.monotonic() < deadline:
                pass
            os.kill(os.getpid(), signal.SIGINT)

        state = jnp.ones(9)
        step = jax.jit(lambda x: (jax.debug.callback(interrupt), x + 1)[1], donate_argnums=0)
        try:
            state = step(state)
            stored.set()
            time.sleep(20)
        except KeyboardInterrupt:
            print(state[0])
    """
    assert run(code) == "2.0\n"
