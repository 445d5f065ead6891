"""A run's failure reaches each of its feeds, after the elements that it enqueued."""

import itertools
import sys
import threading
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tilerun import HostEmbedding, Infeed, Outfeed
from tilerun._feeds.native import NativeFeed
from tilerun._launches import await_runs

pytestmark = pytest.mark.usefixtures("device")

INT = jax.ShapeDtypeStruct((), jnp.int32)
RunError = jax.errors.JaxRuntimeError


def broken(count):
    def numbers():
        yield from range(count)
        raise OSError("bad disk")

    return Infeed(numbers(), spec=INT)


def bad_disk():
    return pytest.raises(RunError, match="OSError: bad disk")


@jax.jit
def forward(feed, *outs):
    def step(count):
        element = feed.dequeue()
        for out in outs:
            lax.cond(element >= 0, out.enqueue, lambda _: None, element)
        return count + 1

    return lax.while_loop(lambda _: feed.has_next(), step, 0)


@pytest.mark.parametrize("count", [0, 40])
@pytest.mark.parametrize("closed_over", [False, True])
def test_each_outfeed_gives_its_elements_and_then_raises(count, closed_over):
    with broken(count) as feed, Outfeed() as iterated, Outfeed() as drained:
        feeds = (feed, iterated, drained)
        jax.jit(lambda: forward(*feeds))() if closed_over else forward(*feeds)
        elements = []
        with bad_disk():
            elements.extend(iterated)
        assert elements == list(range(count))
        if count > 0:
            assert drained.drain() == elements
        with bad_disk():
            drained.drain()
        assert drained.drain() == list(iterated) == []


def test_a_run_that_never_began_tells_its_feeds():
    with broken(0) as feed, Outfeed() as out:
        jax.jit(Outfeed.enqueue)(out, forward(feed))
        with bad_disk():
            list(out)


def test_a_run_on_many_devices_fails_once(platform):
    mesh = jax.sharding.Mesh(jax.devices(platform), "x")
    with broken(7) as feed, Outfeed() as out, jax.set_mesh(mesh):
        relay = lambda *feeds: forward(*feeds)[None]  # noqa: E731
        jax.jit(jax.shard_map(relay, in_specs=jax.P(), out_specs=jax.P(), check_vma=False))(
            feed, out
        )
        elements = []
        with bad_disk():
            elements.extend(out)
        assert (elements, out.drain()) == (list(range(6)), [])


def test_leaving_with_raises_what_was_not_seen():
    with bad_disk(), broken(2) as feed, Outfeed() as out:
        forward(feed, out)
    assert out.drain() == [0, 1]
    with bad_disk(), broken(2) as feed:
        forward(feed)
    with pytest.raises(RunError, match="OUT_OF_RANGE"), HostEmbedding(np.ones(2, "f4")) as table:
        table.update(5, 1.0)


@pytest.mark.parametrize(
    "see",
    [jax.block_until_ready, np.asarray, lambda x: int(x + 1), lambda _: jax.effects_barrier()],
)
def test_leaving_with_does_not_raise_what_was_seen(see):
    with broken(2) as feed:
        results = [forward(feed) for _ in range(5)]
        with bad_disk():
            see(results[0])


def test_the_same_failure_of_a_later_run_is_new():
    with bad_disk(), broken(2) as feed:
        with bad_disk():
            forward(feed).block_until_ready()
        forward(feed)


def test_a_retry_is_not_blamed_for_a_failure_that_was_seen():
    with Outfeed() as out:
        with bad_disk(), broken(1) as feed:
            forward(feed, out)
        with Infeed([5]) as feed:
            forward(feed, out)
        assert list(out) == [0, 5]


@pytest.mark.parametrize("outfeed_is_outer", [False, True])
def test_a_full_outfeed_that_has_lost_its_reader_raises(outfeed_is_outer):
    feed, out = Infeed(range(9)), Outfeed(capacity_bytes=8, timeout=None)
    outer, inner = (out, feed) if outfeed_is_outer else (feed, out)
    with pytest.raises(RunError, match="full after 2 elements, and nobody read it"), outer, inner:
        result = forward(feed, out)
    assert out.drain() == [0, 1]
    with pytest.raises(RunError, match="the outfeed is closed"):
        result.block_until_ready()


def test_leaving_with_waits_for_a_slow_reader_on_another_thread():
    elements, started = [], threading.Event()

    def read():
        for element in out:
            if not started.is_set():
                started.set()
                time.sleep(0.7)
            elements.append(element)

    with Infeed(range(9)) as feed, Outfeed(capacity_bytes=4) as out:
        forward(feed, out)
        (reader := threading.Thread(target=read)).start()
        started.wait()
    reader.join()
    assert elements == list(range(9))


def test_a_loop_on_an_endless_feed_may_be_stopped():
    with Infeed.from_arrays(np.arange(2), epochs=None) as feed, Outfeed(capacity_bytes=4) as out:
        forward(feed, out)
        assert list(itertools.islice(out, 3)) == [0, 1, 0]
    with Infeed.from_arrays(np.arange(2), epochs=None) as feed, Outfeed("last") as out:
        forward(feed, out)
        feed.close()
        await_runs()
        assert len(list(out)) <= 1


def test_a_run_of_known_length_on_an_endless_feed_may_not():
    endless = Infeed.from_arrays(np.arange(2), epochs=None)
    with pytest.raises(RunError, match="nobody read it"), endless, Outfeed(capacity_bytes=4) as out:
        jax.jit(lambda: lax.fori_loop(0, 9, lambda *_: out.enqueue(endless.dequeue()), None))()


def test_an_interrupt_lets_a_loop_end_with_its_results():
    with (
        pytest.raises(KeyboardInterrupt),
        Infeed(itertools.count()) as feed,
        Outfeed("last") as out,
    ):
        count = forward(feed, out)
        next(iter(out))
        raise KeyboardInterrupt
    assert count == feed.position > 0


@pytest.mark.parametrize("read", [list, Outfeed.drain])
def test_an_interrupt_in_the_middle_of_a_read_loses_no_element(read):
    def interrupt_after_a_take(frame, event, _):
        if event == "return" and frame.f_code is NativeFeed.take.__code__:
            raise KeyboardInterrupt

    with Infeed(range(9)) as feed, Outfeed() as out:
        forward(feed, out)
    with pytest.raises(KeyboardInterrupt):
        sys.setprofile(interrupt_after_a_take)  # Python removes it when it raises.
        read(out)
    assert read(out) == list(range(9))
