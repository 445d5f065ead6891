"""The option `threads`, and work that runs side by side on tilecpu."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import tilerun

PRELUDE = """
import hashlib, os, sys, time
import jax, jax.numpy as jnp, numpy as np
from jax import lax

def orbit(x, trips):
    return lax.fori_loop(0, trips, lambda _, x: jnp.sin(3 * x) + 0.1 * jnp.roll(x, 1), x)

def thread_names():
    return [open(f"/proc/self/task/{t}/comm").read().strip() for t in os.listdir("/proc/self/task")]
"""

MIXED = """
def branch(x, i):
    y = jnp.tanh(x @ x.T / (i + 1))
    root = jnp.linalg.cholesky(y @ y.T + 200 * jnp.eye(len(y)))
    return jnp.sort(root, axis=0).sum(1), orbit(y[0, : 8 + i], 3000), jnp.cumsum(y.ravel())

x = np.random.default_rng(0).standard_normal((160, 700), np.float32)
mixed = jax.jit(lambda x: [branch(x + i, i) for i in range(3)])
digests = {
    hashlib.sha1(b"".join(np.asarray(y).tobytes() for y in jax.tree.leaves(mixed(x)))).hexdigest()
    for _ in range(5)
}
print(thread_names().count("tilerun-pool"), *digests)
"""


def test_any_number_of_threads_and_any_checked_order_give_the_same_bits(python):
    def run(options):
        done = python(PRELUDE + MIXED, JAX_PLATFORMS="tilecpu", TILERUN_OPTIONS=options)
        workers, *digests = done.stdout.split()
        return int(workers), digests

    workers, digests = run("threads: 1")
    assert (workers, len(digests)) == (0, 1)
    for threads in (3, 8, 64):
        assert run(f"threads: {threads}") == (threads - 1, digests)
    assert run("checking { enabled: true seed: 5 }")[1] == digests


def test_a_fork_and_an_exit_in_the_middle_of_a_graph(python):
    code = """
endless = jax.jit(lambda xs, trips: [orbit(x, trips) for x in xs])
endless([np.ones(8 + i, np.float32) for i in range(4)], 2**31 - 1)
while "tilerun-pool" not in thread_names():
    time.sleep(0.01)
if (child := os.fork()) == 0:
    sys.exit(7)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
    done = python(PRELUDE + code, JAX_PLATFORMS="tilecpu", TILERUN_OPTIONS="threads: 3")
    assert done.stdout == "7\n"


@pytest.fixture
def elsewhere():
    """Calls a function on another thread, and returns its result."""
    with ThreadPoolExecutor(1) as pool:
        yield lambda function, *args: pool.submit(function, *args).result(timeout=120)


def held_feed(values):
    """An infeed that yields nothing until the event is set."""
    go = threading.Event()
    elements = (np.int32(value) for value in values if go.wait())
    return tilerun.Infeed(elements, spec=jax.ShapeDtypeStruct((), np.int32)), go


def test_other_threads_compute_on_the_weights_of_a_call_that_waits(elsewhere):
    weights = jnp.arange(1, 5) - 1
    take = jax.jit(lambda feed, w: w + feed.dequeue())
    feed, go = held_feed([10])
    with feed, tilerun.Infeed(np.int32([20])) as other_feed:
        held = take(feed, weights)
        try:
            assert elsewhere(lambda: (weights * 2).tolist()) == [0, 2, 4, 6]
            assert elsewhere(lambda: take(other_feed, weights).tolist()) == [20, 21, 22, 23]
            updated = elsewhere(jax.jit(lambda w: w - 5, donate_argnums=0), weights)
            assert not updated.is_ready()
        finally:
            go.set()
        assert (held.tolist(), updated.tolist()) == ([10, 11, 12, 13], [-5, -4, -3, -2])


def test_threads_that_share_a_feed_or_run_collectives_keep_the_order_of_their_calls(elsewhere):
    sharding = NamedSharding(Mesh(jax.devices("tilecpu")[:2], "x"), PartitionSpec("x"))
    ones = jax.device_put(np.ones(4, np.int32), sharding)
    take, total = jax.jit(lambda feed, _: feed.dequeue()), jax.jit(jnp.sum)
    total(ones)
    gate, go = held_feed([0])
    with gate, tilerun.Infeed(map(np.int32, itertools.count())) as numbers:
        try:
            held = take(gate, 0)
            first, first_total = take(numbers, held), total(ones)
            second = elsewhere(take, numbers, 0)
            assert not second.is_ready()
            with ThreadPoolExecutor(1) as third:
                second_total = third.submit(total, ones).result()
            assert not any(s.data.is_ready() for s in second_total.addressable_shards)
        finally:
            go.set()
        assert [int(x) for x in (first, second, first_total, second_total)] == [0, 1, 4, 4]


def test_independent_loops_get_temporaries_of_their_own():
    def temporary_bytes(count):
        def loops(x):
            step = lambda _, x: jnp.sin(x) - x.max()  # noqa: E731
            return [lax.fori_loop(0, 100 + i, step, x + i).max() for i in range(count)]

        compiled = jax.jit(loops).lower(np.ones(1000, np.float32)).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    assert temporary_bytes(4) > 3 * temporary_bytes(1) >= 3 * 4000
