"""Feeds, host embeddings and remote buffers on several devices."""

import time

import jax
import numpy as np
import pytest
from jax import lax
from jax.errors import JaxRuntimeError
from jax.experimental import io_callback
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose, assert_array_equal

import tilerun
from tilerun import HostEmbedding, Infeed, Outfeed


@pytest.fixture
def mesh(platform):
    """Its order is not that of the devices."""
    return Mesh([jax.devices(platform)[i] for i in (1, 2, 0)], "x")


@pytest.fixture(params=[AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"])
def rows(mesh, request):
    return NamedSharding(Mesh(mesh.devices, "x", (request.param,)), P("x"))


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def on_each_device(mesh, function, out_specs=None):
    mapped = jax.shard_map(function, mesh=mesh, in_specs=P(), out_specs=out_specs)
    return jax.jit(mapped)


def test_a_sharding_splits_one_element(rows):
    data = counting(4, 6, 3)
    columns = rows.update(spec=P(None, "x"))
    with Infeed({"a": x, "b": x + 1, "n": i} for i, x in enumerate(data)) as feed:
        take = lambda feed: feed.dequeue(sharding={"a": rows, "b": columns, "n": None})  # noqa: E731
        elements = [jax.jit(take)(feed), jax.jit(lambda: take(feed))(), take(feed)]
        with jax.set_mesh(rows.mesh):
            elements.append(feed.dequeue({"a": P("x"), "b": P(None, "x"), "n": P()}))
    for i, element in enumerate(elements):
        assert element["n"] == i
        for name, sharding, expected in ("a", rows, data[i]), ("b", columns, data[i] + 1):
            assert element[name].sharding.is_equivalent_to(sharding, 2)
            assert_array_equal(element[name], expected)


def test_only_its_part_reaches_a_device():
    """The element is larger than the third device's memory."""
    rows = NamedSharding(Mesh(jax.devices("tilesim"), "x"), P("x"))
    before = [tilerun.link_stats(d).bytes_from_host for d in jax.devices("tilesim")]
    with Infeed(np.ones((1, 1200, 1000), np.float32)) as feed:
        assert jax.jit(lambda: feed.dequeue(rows).sum())() == 1_200_000
    for device, earlier in zip(jax.devices("tilesim"), before, strict=True):
        assert tilerun.link_stats(device).bytes_from_host - earlier == pytest.approx(1.6e6, abs=16)


def test_a_sharded_loop_takes_and_gives_whole_elements(mesh):
    @jax.jit
    def run(feed, out, total):
        def step(total):
            total += feed.dequeue(total_sharding) + feed.dequeue()
            out.enqueue(total)
            return total

        return lax.while_loop(lambda _: feed.has_next(), step, total)

    data, total_sharding = counting(200, 6), NamedSharding(mesh, P("x"))
    with Infeed(iter(data)) as feed, Outfeed() as out:
        run(feed, out, jax.device_put(np.zeros(6, np.float32), total_sharding))
    assert_array_equal(out.drain(), data.cumsum(0)[1::2])


def test_an_element_that_does_not_divide_evenly(mesh):
    with Infeed(counting(2, 7)) as feed:
        total = jax.jit(lambda: feed.dequeue(NamedSharding(mesh, P("x"))).sum())
        assert [total(), total()] == [21, 70]


def test_a_bad_sharding_costs_no_element(mesh):
    with Infeed(counting(1, 3)) as feed:
        for sharding, error, message in [
            (P("x"), ValueError, "needs a mesh"),
            ("x", TypeError, "expected a Sharding"),
            (NamedSharding(mesh, P(None, "x")), ValueError, "too long"),
            (NamedSharding(mesh, P("x"), memory_kind="pinned_host"), ValueError, "pinned_host"),
        ]:
            with pytest.raises(error, match=message):
                feed.dequeue(sharding)
        assert feed.position == 0


def test_calls_keep_their_order_on_other_lists_of_devices(mesh):
    def enqueue_on(devices, number, pause):
        def program(out):
            io_callback(lambda: time.sleep(pause), None)
            out.enqueue(number)

        whole = NamedSharding(Mesh(devices, "x"), P())
        jax.jit(program, in_shardings=whole)(out)

    first, second, third = mesh.devices
    with Outfeed() as out:
        enqueue_on([first, second], 0, 0.3)
        enqueue_on([second, first], 1, 0.2)
        enqueue_on([first], 2, 0.1)
        enqueue_on([third, first], 3, 0)
        assert list(out) == [0, 1, 2, 3]


def test_devices_take_turns_in_mesh_order_however_late_they_come(mesh):
    def relay(feed, out):
        def step(number, _):
            is_late = lax.axis_index("x") == number % 3
            io_callback(lambda is_late: time.sleep(0.01 * int(is_late)), None, is_late)
            element = feed.dequeue()
            out.enqueue((lax.axis_index("x"), element))
            return number + 1, element

        return lax.scan(step, 0, length=4)[1][:, None]

    with Infeed(range(24)) as feed, Outfeed() as out:
        run = on_each_device(mesh, relay, P(None, "x"))
        taken = [run(feed, out), run(feed, out)]
    assert_array_equal(taken, np.arange(24).reshape(2, 4, 3))
    assert out.drain() == [(i % 3, i) for i in range(24)]


@pytest.mark.parametrize("options", [{}, {"prefetch": 1, "io_batch": 1}])
def test_has_next_asks_for_an_element_for_each_device(mesh, options):
    def relay(feed):
        lax.while_loop(lambda _: feed.has_next(), lambda _: out.enqueue(feed.dequeue()), None)

    with Infeed(np.arange(302), **options) as feed, Outfeed() as out:
        on_each_device(mesh, relay)(feed)
        jax.effects_barrier()
        assert out.drain() == list(range(300))
        assert feed.position == 300
        with jax.default_device(mesh.devices[0]):
            assert [feed.dequeue(), feed.dequeue(), feed.has_next()] == [300, 301, False]


def test_devices_may_take_different_branches(mesh):
    def keep_odd():
        def step(*_):
            x = feed.dequeue()
            lax.cond(x % 2 == 1, lambda: [out.enqueue(x), out.enqueue(-x)], lambda: [None, None])

        lax.fori_loop(0, 10, step, None)

    with Infeed(range(30)) as feed, Outfeed() as out, jax.set_mesh(mesh):
        on_each_device(mesh, keep_odd)()
    odd = [[x for x in step if x % 2] for step in np.arange(30).reshape(10, 3)]
    assert out.drain() == [sign * x for step in odd for sign in (1, -1) for x in step]


def test_unequal_trips_fail_and_a_mesh_that_jax_would_ignore_is_refused(mesh):
    def uneven(out):
        lax.fori_loop(0, lax.axis_index("x"), lambda i, _: out.enqueue(i), None)
        return lax.axis_index("x")[None]

    with Outfeed() as out, jax.default_device(mesh.devices[0]):
        with pytest.raises(ValueError, match="no argument or result"):
            on_each_device(mesh, lambda: out.enqueue(1))()
        with pytest.raises(JaxRuntimeError, match="FAILED_PRECONDITION"):
            on_each_device(mesh, uneven, P("x"))(out).block_until_ready()


def test_pmap_and_a_shard_map_outside_jit(mesh):
    with Infeed(range(6)) as feed:
        add = lambda x: x + feed.dequeue()  # noqa: E731
        zeros = np.zeros(3, np.int32)
        assert_array_equal(jax.pmap(add, devices=list(mesh.devices))(zeros), [0, 1, 2])
        mapped = jax.shard_map(add, mesh=mesh, in_specs=P("x"), out_specs=P("x"))
        assert_array_equal(mapped(zeros), [3, 4, 5])


def test_the_end_of_the_data_fails_the_call_and_the_devices_go_on(mesh):
    take = on_each_device(mesh, lambda feed: feed.dequeue()[None], P("x"))
    with Infeed(range(1)) as feed:
        with pytest.raises(JaxRuntimeError, match=r"OUT_OF_RANGE.*end of its data"):
            take(feed).block_until_ready()
        assert feed.position == 1
    with Infeed(range(3)) as feed:
        assert_array_equal(take(feed), [0, 1, 2])


@pytest.mark.parametrize("manual", [False, True])
def test_an_embedding_trains_on_a_sharded_batch(rows, manual):
    def step(table, tokens):
        @jax.custom_vjp
        def embed(anchor, tokens):
            return table.lookup(tokens)

        embed.defvjp(
            lambda anchor, tokens: (table.lookup(tokens), tokens),
            lambda tokens, gradient: (table.update(tokens, -gradient / 8), None),
        )
        jax.grad(lambda anchor: (embed(anchor, tokens) ** 2).sum())(0.0)
        return table.lookup(tokens)

    if manual:
        step = jax.shard_map(step, mesh=rows.mesh, in_specs=(P(), P("x")), out_specs=P("x"))
    values, tokens = counting(5, 4), np.array([[0, 1], [1, 4], [1, 0]])
    expected = values * (1 - np.bincount(tokens.ravel())[:, None] / 4)
    with HostEmbedding(values) as table, jax.set_mesh(rows.mesh):
        after = jax.jit(step)(table, jax.device_put(tokens, rows))
    assert_allclose(values, expected)
    assert_allclose(after, expected[tokens])


def test_a_remote_buffer_is_partitioned(mesh):
    remote = NamedSharding(mesh, P("x"), memory_kind="pinned_host")

    def update(x):
        x = jax.device_put(x, remote.with_memory_kind("device"))
        return x + x.max()

    values = counting(6, 1024)
    state = jax.block_until_ready(jax.device_put(values, remote))
    before = [tilerun.link_stats(device) for device in mesh.devices]
    state = jax.jit(update, out_shardings=remote)(state).block_until_ready()
    for shard, earlier in zip(state.addressable_shards, before, strict=True):
        assert shard.data.sharding.memory_kind == "pinned_host"
        if shard.device.platform == "tilesim":
            stats = tilerun.link_stats(shard.device)
            assert stats.bytes_from_remote - earlier.bytes_from_remote == values.nbytes / 3
            assert stats.bytes_to_remote - earlier.bytes_to_remote == values.nbytes / 3
    assert_array_equal(state, values + values.max())


def test_meshes_of_two_axes(python):
    python(
        """
        import jax, numpy as np, tilerun
        from jax import P
        from numpy.testing import assert_array_equal

        mesh = jax.sharding.Mesh(np.reshape(jax.devices()[::-1], (2, 3)), ("a", "b"))
        jax.set_mesh(mesh)
        data = np.arange(20 * 6).reshape(20, 6)
        with tilerun.Infeed(data) as feed, tilerun.Outfeed() as out:
            def relay():
                out.enqueue(x := feed.dequeue())
                return x[None]

            def over(axis, function):
                return jax.shard_map(function, in_specs=(), out_specs=P(axis), axis_names={axis})

            both = jax.shard_map(relay, in_specs=(), out_specs=P(("a", "b")))
            assert_array_equal(jax.jit(both)(), data[:6])
            assert_array_equal(jax.jit(over("b", relay))(), data[6:9])
            assert_array_equal(jax.jit(over("a", over("b", relay)))(), data[9:15])
            assert_array_equal(feed.dequeue(P(("b", "a"))), data[15])
            assert_array_equal(feed.dequeue(P("b")), data[16])
        assert_array_equal(out.drain(), data[:15])
        """,
        JAX_PLATFORMS="tilecpu",
        TILERUN_OPTIONS="device_count: 6",
    )
