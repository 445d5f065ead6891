"""Feeds as whole processes meet them: signals, the command, and other backends."""

import re
from pathlib import Path

import jax
import pytest

import tilerun

BLOCKED_RUN = """
    import os, signal, threading, jax, tilerun

    def stuck():
        yield 1
        threading.Event().wait()

    feed = tilerun.Infeed(stuck())
    result = jax.jit(lambda: feed.dequeue() + feed.dequeue())()
"""


def test_ctrl_c_ends_a_blocked_run(python):
    code = """
    try:
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        result.block_until_ready()
    except KeyboardInterrupt:
        print(jax.jit(tilerun.Infeed.dequeue)(tilerun.Infeed([5])), feed.position)
    """
    assert python(BLOCKED_RUN + code, JAX_PLATFORMS="tilesim").stdout == "5 1\n"


def test_ctrl_c_ends_every_run_that_is_queued_on_a_starved_feed(python):
    code = """
    take = jax.jit(lambda: feed.dequeue() + 1)
    queued = [take() for _ in range(16)]
    try:
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        queued[-1].block_until_ready()
    except KeyboardInterrupt:
        print(jax.jit(tilerun.Infeed.dequeue)(tilerun.Infeed([5])))
    for run in queued:
        try:
            run.block_until_ready()
        except jax.errors.JaxRuntimeError as error:
            print(str(error).split(":")[0])
    """
    printed = python(BLOCKED_RUN + code, JAX_PLATFORMS="tilecpu").stdout.split()
    assert printed == ["5"] + ["CANCELLED"] * 16


def test_a_full_outfeed_warns(python):
    code = """
    import contextlib, jax, tilerun

    out = tilerun.Outfeed(name="losses", capacity_bytes=1, timeout=0.8)
    with contextlib.suppress(jax.errors.JaxRuntimeError):
        jax.jit(lambda: [out.enqueue(i) for i in range(2)])()
        jax.effects_barrier()
    """
    assert 'the outfeed "losses" is full' in python(code, JAX_PLATFORMS="tilecpu").stderr


def test_a_program_holds_no_handle(python, tmp_path):
    code = """
    import jax, tilerun

    feeds = [tilerun.Infeed([i]) for i in range(5)]
    print(jax.jit(lambda: feeds[4].dequeue() - feeds[3].dequeue())())
    """
    options = 'dump_directory: "dumps"'
    assert python(code, JAX_PLATFORMS="tilecpu", TILERUN_OPTIONS=options).stdout == "1\n"
    text = "".join(path.read_text() for path in tmp_path.glob("dumps/**/*.*"))
    lines = [line for line in text.splitlines() if "tilerun.feed.handle" in line]
    assert {re.search(r'backend_config = "(\d+)"', line)[1] for line in lines} == {"0", "1"}


@pytest.mark.parametrize("name", ["train_from_feed", "host_embedding"])
def test_the_examples_learn(python, name):
    example = Path(__file__).parents[2] / f"examples/{name}.py"
    done = python(f"import runpy; runpy.run_path({str(example)!r}, run_name='__main__')")
    first, *_, last = map(float, re.findall(r"loss (\S+)", done.stdout))
    assert last < 0.1 < 1 < first


def test_bench(python):
    table = python("-m", "tilerun", "bench", "feeds", "--seconds", "0.001").stdout
    for row in ("16 MiB", "Boost queue", "io_callback", "from a generator", "idle"):
        assert row in table


def test_soak(python):
    assert "intact" in python("-m", "tilerun", "bench", "feeds", "--soak", "10000").stdout


@pytest.mark.beside_xla
def test_another_backend_is_refused():
    cpu = jax.devices("cpu")[0]
    with jax.default_device(cpu), pytest.raises(NotImplementedError, match="needs tilecpu"):
        tilerun.Infeed([1]).dequeue()
