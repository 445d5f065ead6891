import collections
import gc
import itertools
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import tilerun
from tilerun import Infeed, Outfeed

pytestmark = pytest.mark.usefixtures("device")

INT = jax.ShapeDtypeStruct((), jnp.int32)
RunError = jax.errors.JaxRuntimeError


@pytest.fixture(autouse=True)
def device_still_works(device):
    yield
    with Infeed([7]) as feed:
        assert take(feed, 1).tolist() == [7]


@jax.jit(static_argnums=1)
def take(feed, count):
    return lax.scan(lambda *_: (None, feed.dequeue()), None, length=count)[1]


@jax.jit
def forward(feed, out):
    def step(count):
        out.enqueue(feed.dequeue())
        return count + 1

    return lax.while_loop(lambda _: feed.has_next(), step, 0)


@jax.jit
def count_to(out, end):
    return lax.fori_loop(0, end, lambda i, _: (out.enqueue(i), i)[1], 0)


@pytest.fixture
def stuck():
    """An iterator that gives 0 and 1, and then blocks until the test ends."""
    over = threading.Event()

    def numbers():
        yield from range(2)
        over.wait()

    yield numbers()
    over.set()


@pytest.mark.parametrize("options", [{}, {"prefetch": 1, "io_batch": 1}, {"io_batch": 7}])
@pytest.mark.parametrize("source", [np.asarray, iter, np.ndarray.tolist])
def test_all_elements_arrive_in_order(source, options):
    with Infeed(source(np.arange(5000)), **options) as feed, Outfeed(capacity_bytes=256) as out:
        count = forward(feed, out)
        assert list(out) == list(range(5000))
        assert count == feed.position == out.stats().elements == 5000


def test_pytrees_of_many_types():
    Pair = collections.namedtuple("Pair", "x y")
    elements = [
        {
            "pair": Pair(np.full((2, 3), i, jnp.bfloat16).T, i % 2 == 0),
            "rest": [np.zeros((0, 2)), None, np.complex64(i), np.array([i], jnp.int4)],
        }
        for i in range(3)
    ]
    with Infeed(elements) as feed, Outfeed() as out:
        assert feed.spec["pair"].x == jax.ShapeDtypeStruct((3, 2), jnp.bfloat16)
        assert forward(feed, out) == 3
        drained = out.drain()
    assert jax.tree.all(jax.tree.map(np.array_equal, drained, elements))


def test_a_generator_may_reuse_its_buffer_and_use_jax(device):
    def numbers():
        buffer = np.zeros(2, np.int32)
        for i in range(4):
            buffer[:] = lax.while_loop(lambda x: x < 9, jnp.square, jax.device_put(i + 2, device))
            yield buffer

    with Infeed(numbers(), prefetch=1, io_batch=1, timeout=60) as feed:
        assert take(feed, 4)[:, 0].tolist() == [16, 9, 16, 25]


def test_program_order_through_cond_and_unused_results():
    @jax.jit
    def program(feed, out):
        def step(i, _):
            feed.dequeue()
            first, second = feed.dequeue(), feed.dequeue()
            out.enqueue(second)
            lax.cond(i % 2 == 0, lambda: out.enqueue(feed.dequeue()), lambda: None)
            out.enqueue(first)

        lax.fori_loop(0, 2, step, None)

    with Infeed(range(7)) as feed, Outfeed() as out:
        program(feed, out)
    assert out.drain() == [2, 3, 1, 6, 5]


def test_outside_jit():
    with Infeed([1.5]) as feed, Outfeed() as out:
        out.enqueue(feed.dequeue() * 2)
        assert not feed.has_next()
        assert list(out) == [3]


@pytest.mark.parametrize("loop", ["scan", "fori_loop", "nested"])
@pytest.mark.parametrize("wrap", [jax.jit, lambda f: f])
def test_grad_dequeues_once_a_step(loop, wrap):
    def loss(w):
        def step(total):
            total += w * feed.dequeue()
            out.enqueue(total)
            return total

        def scan(body, total, length):
            return lax.scan(lambda c, _: (body(c), None), total, length=length)[0]

        if loop == "fori_loop":
            return lax.fori_loop(0, 4, lambda _, total: step(total), 0.0)
        if loop == "nested":
            return scan(lambda total: scan(jax.jit(step), total, 2), 0.0, 2)
        return scan(step, 0.0, 4)

    with Infeed([1.0, 2.0, 3.0, 4.0, 5.0]) as feed, Outfeed() as out:
        assert wrap(jax.grad(loss))(2.0) == 10
    assert (feed.position, out.drain()) == (4, [2, 6, 12, 20])


def test_vmap():
    def lane(x):
        out.enqueue(x + feed.dequeue())

    with Infeed([10, 20]) as feed, Outfeed() as out:
        jax.jit(jax.vmap(lane))(jnp.arange(2))
        np.testing.assert_array_equal(list(out), [[10, 11]])


def test_a_new_feed_needs_no_new_compile():
    traces = []

    @jax.jit
    def program(feed, out):
        traces.append(1)
        out.enqueue({"x": feed.dequeue()})

    for value, mode in enumerate(["all", "last"]):
        with Infeed([value]) as feed, Outfeed(mode) as out:
            program(feed, out)
        assert out.drain() == [{"x": value}]
    assert len(traces) == 1


def test_a_name_can_be_reused():
    with Infeed([1], name="train") as feed:
        program = jax.jit(feed.dequeue)
        assert program() == 1
        with pytest.raises(ValueError, match='"train" is already open'):
            Infeed([1], name="train")
    with pytest.raises(RunError, match="closed"):
        program().block_until_ready()
    with Infeed([2], name="train"):
        assert program() == 2
    with Infeed([2.0], name="train"), pytest.raises(RunError, match=r"holds float32.*has int32"):
        program().block_until_ready()


def test_a_run_keeps_its_feed_alive(stuck):
    with Infeed(stuck) as gate:
        blocked = take(gate, 3)
        result = take(Infeed(np.arange(3) + 4), 3)
        gc.collect()
        gate.close()
    assert result.tolist() == [4, 5, 6]
    with pytest.raises(RunError, match="closed"):
        blocked.block_until_ready()


def test_arrays_are_copied_unless_they_are_read_only_or_mapped(tmp_path):
    writable, lent = np.zeros((2, 3), np.int32)
    read_only = lent.view()
    read_only.flags.writeable = False
    mapped = np.memmap(tmp_path / "numbers", np.int32, "w+", shape=3)
    with Infeed.from_arrays((writable, read_only, mapped), prefetch=0) as feed:
        writable[:] = lent[:] = mapped[:] = 1
        assert [column.sum() for column in take(feed, 3)] == [0, 3, 3]


@pytest.mark.parametrize("source", [np.arange(9), range(9)])
def test_the_position_survives_and_can_be_restored(source):
    with Infeed(source) as feed:
        assert [take(feed, 2).tolist() for _ in range(2)] == [[0, 1], [2, 3]]
    with Infeed(source, position=feed.position) as feed:
        assert (take(feed, 2).tolist(), feed.position) == ([4, 5], 6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_batches_of_mapped_arrays(tmp_path, dtype):
    np.save(tmp_path / "x.npy", np.arange(10, dtype=dtype).reshape(5, 2))
    arrays = {"x": np.load(tmp_path / "x.npy", mmap_mode="r"), "y": np.arange(5, dtype=np.int8)}
    with Infeed.from_arrays(arrays, batch_size=2, epochs=2, position=1) as feed:
        batches = take(feed, 3)
        assert not feed.has_next()
    assert batches["y"].tolist() == [[2, 3], [0, 1], [2, 3]]
    assert batches["x"][0].tolist() == [[4, 5], [6, 7]]


def test_last_keeps_one():
    with Outfeed("last") as out:
        assert out.drain() == []
        count_to(out, 1000).block_until_ready()
        assert (out.drain(), out.drain()) == ([999], [])


def test_elements_are_seen_during_a_run_and_outlast_its_failure(stuck):
    with Infeed(stuck) as feed, Outfeed() as out:
        result = forward(feed, out)
        assert list(itertools.islice(out, 1)) == [0]
        while feed.stats().device_wait_seconds == 0 or out.stats().elements < 2:
            assert not result.is_ready()
        feed.close()
        with pytest.raises(RunError, match="the infeed is closed"):
            result.block_until_ready()
    assert out.drain() == [1]


def test_synthetic_data_reads_no_source():
    with Infeed(itertools.count(5), synthetic=True) as feed:
        assert take(feed, 3).tolist() == [5, 5, 5]
    with Infeed([8, 9], spec=INT, synthetic=True) as feed, Outfeed() as out:
        assert (int(forward(feed, out)), out.drain()) == (2, [0, 0])


def test_bytes_count_on_the_link(device):
    def traffic(steps, **options):
        before = tilerun.link_stats(device)
        with Infeed(np.ones((steps, 25), np.float32), **options) as feed, Outfeed() as out:
            forward(feed, out)
        return tilerun.link_stats(device) - before

    traffic(1)
    size = 1000 if device.platform == "tilesim" else 0
    for options, from_host in [({}, size), ({"synthetic": True}, 0)]:
        more = traffic(11, **options) - traffic(1, **options)
        assert (more.bytes_from_host, more.bytes_to_host) == (from_host, size)


def test_reading_past_the_end():
    message = r"OUT_OF_RANGE.*test_feeds\.py.*after 2 elements"
    with Infeed(range(2)) as feed, pytest.raises(RunError, match=message):
        take(feed, 3).block_until_ready()


def failing():
    yield from range(2)
    raise KeyError("no such shard")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (failing, r"element 2: its iterator raised KeyError: 'no such shard'"),
        (lambda: [0, 1, np.arange(2)], r"element 2.*expected int32\[\], but got int64\[2\]"),
        (lambda: [0, 1, 2.5], r"element 2.*but got float64\[\]"),
        (lambda: [0, 1, 2**31], r"INVALID_ARGUMENT.*element 2: 2147483648 does not fit in int32"),
        (lambda: [0, 1, (2,)], r"element 2.*but got int64\[\] as \(\*,\)"),
    ],
)
def test_a_bad_source_fails_the_run_after_its_good_elements(source, message):
    with Infeed(source()) as feed, Outfeed() as out, pytest.raises(RunError, match=message):
        forward(feed, out).block_until_ready()
    assert out.drain() == [0, 1]


def test_timeouts(stuck):
    with Infeed(stuck, timeout=0.05) as feed, pytest.raises(RunError, match="DEADLINE_EXCEEDED"):
        take(feed, 3).block_until_ready()
    with Outfeed(capacity_bytes=12, timeout=0.05) as out:
        with pytest.raises(RunError, match="is full at 12 bytes, and was not drained"):
            count_to(out, 9).block_until_ready()
        assert out.stats().queued == out.stats().capacity == 3
        assert out.stats().device_wait_seconds > 0
        assert out.drain() == [0, 1, 2]


def test_an_outfeed_has_one_type():
    with Outfeed(spec=np.ones(2)) as out, pytest.raises(RunError, match=r"holds float32\[2\]"):
        count_to(out, 1).block_until_ready()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Infeed([]), "needs spec="),
        (lambda: Infeed(["text"]), "arrays of numbers"),
        (lambda: Infeed({"x": np.ones(2)}), "from_arrays"),
        (lambda: Infeed([1], prefetch=0), "needs arrays"),
        (lambda: Infeed([1], prefetch=2**40), "cannot hold"),
        (lambda: Infeed([1], position=-1), "position must be"),
        (lambda: Infeed(np.ones(2), spec=INT), "spec is int32"),
        (lambda: Infeed.from_arrays((np.ones(2), np.ones(3))), "of one length"),
        (lambda: Infeed(np.array([[1, -(2**40)]])), "-1099511627776 does not fit in int32"),
        (lambda: Outfeed("first"), "mode"),
        (lambda: Outfeed().enqueue(jax.random.key(0)), "key_data"),
        (lambda: jax.jit(lambda out: out.drain())(Outfeed()), "outside jit"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((OverflowError, TypeError, ValueError), match=message):
        call()
