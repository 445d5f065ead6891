"""Host callbacks through JAX. test_interrupt.py has Ctrl-C, and test_exit.py exit."""

import gc
import inspect
import threading
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback
from jax.experimental.sparse.linalg import spsolve

import tilerun


@pytest.fixture(autouse=True)
def _leave_no_failure_behind(device):
    yield
    jax.jit(lambda: jax.debug.callback(lambda: None))()
    jax.effects_barrier()


def test_print(capsys):
    jax.jit(lambda x: jax.debug.print("x is {}, twice {y}", x, y=2 * x))(jnp.arange(3))
    jax.effects_barrier()
    assert capsys.readouterr().out == "x is [0 1 2], twice [0 2 4]\n"


@pytest.mark.parametrize("dtype", ["bool", "int4", "uint8", "bfloat16", "float32", "complex64"])
def test_arrays_go_both_ways(dtype):
    values = np.arange(-3, 3).reshape(2, 3).astype(jnp.dtype(dtype))
    arrays = (values, np.zeros((0, 2), np.int32), np.int8(7), np.float32(1.5))

    def swap(a, b, c, d):
        return d, c, b, np.asarray(a).T

    results = jax.jit(lambda *xs: jax.pure_callback(swap, swap(*arrays), *xs))(*arrays)
    for result, expected in zip(results, swap(*arrays), strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)


def test_64_bits_enabled_on_one_thread():
    with jax.enable_x64(True):
        x = jnp.float64(1 + 2**-40)
        assert jax.pure_callback(lambda x: x + 1, x, x).item() == 2 + 2**-40


@pytest.mark.parametrize("engine", ["AUTO", "EVALUATOR"])
@pytest.mark.parametrize("ordered", [False, True])
def test_program_order_in_loops_and_branches(ordered, engine):
    log = []

    def note(label, x):
        def function(x):
            log.append((label, int(x)))
            return x + 1

        return io_callback(function, x, x, ordered=ordered)

    def step(i, total):
        lax.cond(i % 2 == 0, lambda: note("even", i), lambda: note("odd", i))
        return note("total", total)

    def program(n):
        return lax.fori_loop(0, n, step, note("first", jnp.int32(10)))

    assert jax.jit(program, compiler_options={"engine": engine})(2) == 13
    assert log == [("first", 10), ("even", 0), ("total", 11), ("odd", 1), ("total", 12)]


def test_grad_and_vmap():
    seen = []

    def f(x):
        jax.debug.callback(lambda x: seen.append(float(x)), x)
        return x * x

    assert jax.jit(jax.vmap(jax.grad(f)))(jnp.array([1.0, 2.0])).tolist() == [2, 4]
    jax.effects_barrier()
    assert seen == [1, 2]


def test_a_callback_uses_its_own_device(device):
    """Each level keeps temporaries across its callback, which the level below must leave alone."""

    @jax.jit
    def descend(depth, x):
        def below(depth, x):
            return descend(*jax.device_put((depth - 1, x), device))

        square = x @ x
        deeper = lax.cond(depth > 0, lambda: jax.pure_callback(below, x, depth, x + 1), lambda: x)
        return square + deeper

    x = np.eye(64, dtype=np.float32)
    expected = sum((x + i) @ (x + i) for i in range(4)) + x + 3
    np.testing.assert_array_equal(descend(3, x), expected)


def test_a_callback_donates_what_a_queued_run_reads():
    shared, launched = jnp.ones(1000).block_until_ready(), threading.Event()
    overwrite = jax.jit(lambda x: x + 1, donate_argnums=0)

    def donate():
        launched.wait()
        return overwrite(committed)[0]

    committed = jax.device_put(shared, shared.device)
    first = jax.jit(lambda: io_callback(donate, jax.ShapeDtypeStruct((), np.float32)))()
    total = jnp.sum(committed)
    launched.set()
    assert (first, total) == (2, 1000)


@pytest.mark.parametrize("ordered", [False, True])
def test_an_exception_keeps_its_message(ordered):
    def picky(x):
        if x < 0:
            raise ValueError("négatif")
        return x

    f = jax.jit(lambda x: io_callback(picky, x, x, ordered=ordered))
    with pytest.raises(jax.errors.JaxRuntimeError, match="ValueError: négatif"):
        f(-1).block_until_ready()
    assert f(1) == 1


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (np.zeros(2, np.float32), "Incorrect output shape"),
        (np.int32(0), "Incorrect output dtype"),
        ((1.0, 2.0), "Mismatched number of outputs"),
    ],
)
def test_a_wrong_answer(answer, message):
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        jax.pure_callback(lambda: answer, jnp.float32(0)).block_until_ready()


def test_bytes_count_on_the_link(device):
    f = jax.jit(lambda x: jax.pure_callback(lambda x: x[:10], x[:10], x))
    x = jnp.ones(1000)
    f(x).block_until_ready()
    before = tilerun.link_stats(device)
    f(x).block_until_ready()
    traffic = tilerun.link_stats(device) - before
    expected = (4000, 40) if device.platform == "tilesim" else (0, 0)
    assert (traffic.bytes_to_host, traffic.bytes_from_host) == expected


def test_a_callback_outlives_its_function_until_the_run_ends():
    go = threading.Event()
    jax.jit(lambda: jax.debug.callback(go.wait))()
    function = jax.jit(lambda x: jax.pure_callback(lambda x: x + 1, x, x))
    result, reference = function(1), weakref.ref(function)
    del function
    gc.collect()
    gone = reference() is None
    go.set()
    assert gone
    assert result == 2


def test_without_the_cpu_platform(platform, python):
    code = """
        import jax, jax.numpy as jnp
        jax.debug.print("eager {}", jnp.ones(()))
        y = jax.jit(lambda x: jax.pure_callback(jnp.negative, x, x))(2)
        jax.jit(lambda y: jax.debug.print("{}", y))(y)
        assert jax.devices() == [y.device]
    """
    done = python(code, JAX_PLATFORMS=platform)
    assert (done.stdout, done.stderr) == ("eager 1.0\n-2\n", "")


def test_a_lowering_rule_may_emit_a_callback_of_its_own(device):
    data, columns, row_starts = jnp.array([2.0, 4.0]), jnp.array([0, 1]), jnp.array([0, 1, 2])
    assert spsolve(data, columns, row_starts, jnp.ones(2)).tolist() == [0.5, 0.25]


@pytest.mark.skipif(jax.__version_info__ >= (0, 12, 2), reason="JAX itself hides the mesh")
def test_a_callback_sees_the_kind_of_device_that_its_caller_named(device):
    fields = {"device_kind": "imagined", "num_cores": 1, "platform": "cpu"}
    names = inspect.signature(jax.sharding.AbstractDevice).parameters
    named = jax.sharding.AbstractDevice(**{name: fields[name] for name in names})
    seen = []
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=named)):
        jax.jit(lambda: io_callback(lambda: seen.append(jax.sharding.get_abstract_mesh()), None))()
    jax.effects_barrier()
    assert seen[0].abstract_device == named
