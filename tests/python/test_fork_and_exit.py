"""Forks and exits with work in flight. test_exit.py has the runs that exit waits for."""

import textwrap

import pytest

OPTIONS = "device_count: 5"

# Leaves devices 0 and 2 free, and blocks the others for good.
WORK_IN_FLIGHT = """
import itertools, os, signal, sys, threading, time, warnings
import jax, jax.numpy as jnp, numpy as np, tilerun
from jax.sharding import Mesh, PartitionSpec

warnings.simplefilter("ignore")  # JAX's, and Python's, about forking with threads.
devices = jax.devices()

def forever(body):
    return lambda x: jax.lax.while_loop(lambda x: x.min() > 0, body, x)

def starve():
    def stuck():
        yield np.int32(1)
        threading.Event().wait()
    feed = tilerun.Infeed(stuck())
    with jax.default_device(devices[2]):
        return feed, jax.jit(lambda: feed.dequeue() + feed.dequeue())()

def keep(work):
    started = threading.Event()
    def repeat():
        for count in itertools.count():
            work(count)
            started.set()
    threading.Thread(target=repeat, daemon=True).start()
    started.wait()

ones = np.ones(2, np.int32)
spinning = jax.jit(forever(lambda x: x % 7 + 1))(jax.device_put(ones, devices[1]))
exchanging = jax.jit(jax.shard_map(
    forever(lambda x: jax.lax.psum(x, "x") % 7 + x % 2 + 1),
    mesh=Mesh(devices[3:], "x"), in_specs=PartitionSpec("x"), out_specs=PartitionSpec("x"),
))(ones)
step = jax.jit(lambda x: jnp.tanh(x @ x), donate_argnums=0)
"""


def script(code):
    return WORK_IN_FLIGHT + textwrap.dedent(code)


def test_a_forked_child_reads_arrays_and_is_refused_all_else(python, platform):
    code = """
        import multiprocessing, subprocess
        from jax.experimental import io_callback

        feed, hungry = starve()
        double = jax.jit(lambda x: x * 2)
        data = double(np.arange(40_000)).block_until_ready()
        unread = double(np.arange(40_000)).block_until_ready()
        packed = jax.device_put(np.array([1, -2, 3], "int4"))
        spinning.is_ready()  # JAX now waits for it.
        # No thread is inside JAX at the fork, as JAX's own locks could then hang the child.
        called, answer = threading.Event(), threading.Event()
        def echo(x):
            called.set()
            answer.wait()
            return x
        echoed = jax.jit(lambda x: io_callback(echo, x, x, ordered=True))(5)
        called.wait()

        def outcome(use):
            try:
                use()
            except (RuntimeError, ValueError) as error:
                return "refused" if 'after os.fork()' in str(error) else error

        def load(index):
            return int(np.asarray(data)[index])

        if os.fork() == 0:
            signal.alarm(60)
            print(np.asarray(unread).sum(), *{outcome(use) for use in [
                lambda: double(np.arange(40_000)),
                lambda: jax.jit(lambda x: x - 1)(1),
                lambda: jax.device_put(data, devices[1]),
                spinning.block_until_ready,
                lambda: np.asarray(hungry),
                devices[0].memory_stats,
                lambda: tilerun.link_stats(devices[0]),
                lambda: tilerun.Infeed([1]),
            ]})
            assert np.asarray(packed).tolist() == [1, -2, 3]
            unread.delete()
            feed.close()
            del data, spinning, double, feed
            sys.exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)

        with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
            print(sum(pool.map_async(load, range(10), chunksize=1).get(60)))
        print(subprocess.check_output(["echo", "ran"], preexec_fn=int, text=True), end="")
        answer.set()
        print(np.asarray(double(unread))[-1], echoed, spinning.is_ready(), flush=True)
        os._exit(0)
    """
    done = python(script(code), JAX_PLATFORMS=platform, TILERUN_OPTIONS=OPTIONS)
    assert done.stdout == "1599960000 refused\n7\n90\nran\n159996 5 False\n"
    assert done.stderr == ""


def test_a_child_that_is_forked_before_the_devices_open_can_use_them(python):
    code = """
        import os, jax, tilerun

        tilerun.configure(device_count=2)
        if os.fork() == 0:
            print(jax.numpy.arange(4).sum(), jax.device_count())
        else:
            print(os.wait()[1])
    """
    assert python(code, JAX_PLATFORMS="tilesim").stdout == "6 2\n0\n"


@pytest.mark.parametrize(
    ("platform", "ending", "status", "last_words"),
    [
        ("tilecpu", "pass", 0, []),
        ("tilesim", "sys.exit(3)", 3, []),
        ("tilesim", "os._exit(4)", 4, []),
        ("tilecpu", "raise KeyError('lost')", 1, ["KeyError: 'lost'"]),
    ],
)
def test_exit_with_work_in_flight(python, platform, ending, status, last_words):
    code = f"""
        queued = [step(jnp.ones((200, 200))) for _ in range(100)]
        # Otherwise jaxlib itself crashes on such threads, on any backend: see docs/faults.md.
        if jax.__version_info__ < (0, 11) or sys.version_info >= (3, 14):
            square, x = jax.jit(lambda x: x @ x), jnp.ones((200, 200))
            keep(lambda _: square(x).block_until_ready())
        if sys.version_info >= (3, 14):
            keep(lambda n: jax.jit(lambda x: jnp.sin(x) + n).lower(np.ones(9999)).compile())
            threading.Thread(target=spinning.block_until_ready, daemon=True).start()
        signal.alarm(60)
        {ending}
    """
    done = python(script(code), status=status, JAX_PLATFORMS=platform, TILERUN_OPTIONS=OPTIONS)
    assert done.stderr.splitlines()[-1:] == last_words


@pytest.mark.parametrize("ending", ["pass", "clear_backends(); gc.collect(); del view"])
def test_numpy_views_outlive_the_backend(python, platform, ending):
    code = f"""
        import gc, jax
        from jax.extend.backend import clear_backends

        view = jax.device_get(jax.numpy.arange(3) + 1)
        print(view)
        {ending}
    """
    # glibc then overwrites what is freed.
    done = python(code, JAX_PLATFORMS=platform, MALLOC_PERTURB_="165")
    assert (done.stdout, done.stderr) == ("[1 2 3]\n", "")
