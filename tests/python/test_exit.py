"""Runs with effects at exit, and the status after work was lost. test_fork_and_exit.py has more."""

import textwrap

import pytest

PRELUDE = """
import atexit, itertools, os, signal, sys, threading, time
import jax, jax.numpy as jnp, numpy as np, tilerun
from jax import lax
from jax.experimental import io_callback

devices = jax.devices()

def on(device, function, *args):
    with jax.default_device(devices[device]):
        return jax.jit(function)(*args)

def forward(feed, out):
    lax.while_loop(lambda _: feed.has_next(), lambda _: out.enqueue(feed.dequeue()), None)

def total(feed):
    result = lax.while_loop(lambda _: feed.has_next(), lambda x: x + feed.dequeue(), 0)
    jax.debug.print("total {}", result)

def stuck():
    yield from (1, 2)
    threading.Event().wait()

def check(loss):
    raise ValueError("the loss is NaN")
"""


@pytest.fixture
def run(python):
    def run(code, platform="tilecpu", status=0):
        variables = {"JAX_PLATFORMS": platform, "TILERUN_OPTIONS": "device_count: 4"}
        return python(PRELUDE + textwrap.dedent(code), status=status, **variables)

    return run


def test_exit_waits_for_effects_and_names_the_run(run, platform, tmp_path):
    code = """
        def save():
            exiting.wait()
            time.sleep(2.5)
            on(1, lambda: jax.debug.callback(lambda: time.sleep(0.2) or print("nested")))
            print("saved", file=file)

        def slowly():
            for number in range(5):
                yield number
                time.sleep(0.3)

        def train():
            def step(*_):
                table.update(0, endless.dequeue())
                return io_callback(lambda: time.sleep(0.1), None), None
            lax.scan(step, None, length=9)

        file, rows = open("checkpoint", "w"), np.zeros(1, np.float32)
        atexit.register(lambda: file.close() or print(rows))
        table = tilerun.HostEmbedding(rows)
        endless = tilerun.Infeed.from_arrays(np.ones(2, np.float32), epochs=None)
        exiting = threading.Event()
        on(0, lambda: io_callback(save, None))
        on(2, total, tilerun.Infeed(slowly()))
        on(3, train)
        exiting.set()
        sys.exit()
    """
    done = run(code, platform)
    assert (tmp_path / "checkpoint").read_text() == "saved\n"
    assert sorted(done.stdout.splitlines()) == ["[9.]", "nested", "total 10"]
    message = f"Tilerun waits for the run of jit__lambda on {platform}:0"
    assert done.stderr.startswith(message)
    assert done.stderr.endswith("Ctrl-C cancels it.\n")


def test_runs_on_endless_feeds_and_failures_that_were_seen_are_quiet(run):
    code = """
        def read(out):
            threading.Thread(target=lambda: sum(out), daemon=True).start()

        endless = lambda: tilerun.Infeed.from_arrays(np.arange(3), epochs=None)
        on(0, forward, endless(), tilerun.Outfeed(capacity_bytes=4))
        on(1, forward, tilerun.Infeed([1], synthetic=True), tilerun.Outfeed("last"))
        on(1, forward, tilerun.Infeed(itertools.count(), synthetic=True), out := tilerun.Outfeed())
        read(out)
        mesh = jax.sharding.Mesh(devices[2:], "x")
        def on_the_last(x):
            lax.cond(x[0] == 1, lambda: jax.debug.callback(check, x), lambda: None)
            return lax.psum(x, "x")
        sharded = jax.shard_map(on_the_last, mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P())
        try:
            np.asarray(jax.jit(sharded)(np.arange(2)))
        except jax.errors.JaxRuntimeError:
            print("seen")
    """
    done = run(code)
    assert done.stdout == "seen\n"
    assert "Tilerun" not in done.stderr  # JAX itself logs a callback's exception.


def test_an_idle_server_sees_the_end_of_its_feed(run):
    done = run("on(0, total, tilerun.Infeed(stuck(), name='requests'))", "tilesim")
    assert done.stdout == "total 3\n"
    assert 'ends the infeed "requests" at exit, as the run of jit_total' in done.stderr


def test_an_outfeed_that_nobody_reads_is_an_error(run):
    code = (
        "on(0, forward, tilerun.Infeed(range(9)), tilerun.Outfeed(capacity_bytes=8, timeout=None))"
    )
    message = "jit_forward on tilecpu:0 at exit: the outfeed was full after 2 elements"
    assert message in run(code, status=1).stderr


@pytest.mark.parametrize(("ending", "status"), [("pass", 1), ("sys.exit(5)", 5)])
def test_a_failure_that_nobody_saw_fails_the_script(run, tmp_path, ending, status):
    code = f"""
        def broken():
            yield 1
            raise OSError("bad disk")

        unflushed = open("log", "w")
        unflushed.write("kept")
        result = on(0, lambda feed: feed.dequeue() + feed.dequeue(), tilerun.Infeed(broken()))
        while not result.is_ready():
            time.sleep(0.01)
        on(0, lambda: jax.debug.callback(check, 1))
        on(0, lambda: jax.debug.print("this one works"))
        jax.effects_barrier()  # It asks only the last.
        {ending}
    """
    errors = run(code, status=status).stderr
    assert "2 runs on Tilerun failed" in errors
    assert "OSError: bad disk" in errors
    assert (tmp_path / "log").read_text() == "kept"


def test_a_forked_worker_waits_and_fails_likewise(python):
    code = """
        import multiprocessing, time, jax

        def work(results):
            jax.jit(lambda: jax.debug.callback(lambda: time.sleep(0.3) or results.put("done")))()
            jax.jit(lambda: jax.debug.callback(lambda: 1 / 0))()

        context = multiprocessing.get_context("fork")
        worker = context.Process(target=work, args=(results := context.Queue(),))
        worker.start()
        worker.join()
        print(results.get(timeout=10), worker.exitcode)
    """
    assert python(code, JAX_PLATFORMS="tilecpu").stdout == "done 1\n"


def test_an_uncaught_exception_cancels_runs(run):
    code = """
        on(0, lambda: jax.debug.print("printed"))
        on(1, total, tilerun.Infeed(stuck()))
        on(2, lambda: io_callback(threading.Event().wait, None))
        raise KeyError("lost")
    """
    done = run(code, status=1)
    assert done.stdout == "printed\n"
    last_words = [
        "KeyError: 'lost'",
        "Tilerun cancelled the run of jit__lambda on tilecpu:2 at exit.",
    ]
    assert done.stderr.splitlines()[-2:] == last_words


def test_ctrl_c_cancels_what_exit_waits_for(run):
    code = """
        signal.signal(signal.SIGINT, lambda *_: print("too late for this handler"))
        on(0, lambda feed: [feed.dequeue() for _ in range(3)], tilerun.Infeed(stuck()))
        press = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
        press.daemon = True
        press.start()
    """
    done = run(code, status=130)
    assert (done.stdout, done.stderr.count("Tilerun cancelled the run")) == ("", 1)


def test_a_callback_may_use_a_thread_pool_during_exit(run):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor()
        save = lambda: time.sleep(0.5) or pool.submit(print, "saved").result()
        on(0, lambda: io_callback(save, None))
    """
    assert run(code).stdout == "saved\n"


def test_an_exception_that_a_console_caught_ends_nothing(run):
    code = """
        import code
        code.InteractiveInterpreter().runsource("1 / 0")
        on(0, lambda: io_callback(lambda: time.sleep(2.3) or print("saved"), None))
    """
    assert run(code).stdout == "saved\n"


def test_catching_one_failure_of_a_loop_of_calls_is_enough(run):
    code = """
        def refuse(x):
            raise ValueError(f"bad step {x}")

        step = jax.jit(lambda x: io_callback(refuse, x, x))
        results = [step(np.int32(number)) for number in range(5)]
        try:
            results[0].block_until_ready()
        except jax.errors.JaxRuntimeError:
            print("caught")
    """
    assert run(code).stdout == "caught\n"


def test_a_daemon_thread_that_waits_in_a_callback_does_not_hold_the_exit(run):
    code = """
        waits = threading.Event()

        def serve():
            on(0, lambda: io_callback(lambda: waits.set() or threading.Event().wait(), None))
            threading.Event().wait()

        threading.Thread(target=serve, daemon=True).start()
        waits.wait()
    """
    assert "with the daemon thread that launched it" in run(code).stderr


def test_the_workers_of_a_pool_lose_no_callback(python, tmp_path):
    script = """
        import multiprocessing, pathlib, time

        def work(name):
            import jax
            save = lambda: time.sleep(0.5) or pathlib.Path(name).write_text("saved")
            jax.jit(lambda: jax.debug.callback(save))()

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.map(work, ["first", "second"])
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    python("script.py", "-", JAX_PLATFORMS="tilecpu")
    assert (tmp_path / "second").read_text() == "saved"


def test_a_hook_at_exit_may_be_what_ends_a_run(run, platform):
    code = """
        stop = threading.Event()
        going = lambda _: io_callback(lambda: not stop.wait(0.4), jax.ShapeDtypeStruct((), bool))
        on(0, lambda: lax.while_loop(going, lambda _: None, None))
        atexit.register(stop.set)
    """
    assert run(code, platform).stderr == ""


def test_a_failure_is_not_covered_by_those_of_later_programs(run):
    code = """
        def fail(message):
            def callback():
                raise OSError(message)
            return on(0, lambda: (io_callback(callback, None), 1)[1])

        fail("checkpoint lost")
        for number in range(30):
            try:
                fail(f"expected {number}").block_until_ready()
            except jax.errors.JaxRuntimeError:
                pass
    """
    assert "checkpoint lost" in run(code, status=1).stderr.split("nothing waited")[1]
