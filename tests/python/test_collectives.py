"""Collectives as JAX programs use them: values, overlap, callbacks and failures."""

import concurrent.futures
import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.errors import JaxRuntimeError
from jax.experimental import io_callback
from jax.extend import backend
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_array_equal

from tilerun._jax_internals import effects

RING = [(0, 1), (1, 2), (2, 0)]


@pytest.fixture
def mesh(platform):
    return Mesh(jax.devices(platform)[:3], "x")


def mapped(mesh, function, **options):
    """Each device gets one row of each argument, and gives one row of each result."""

    def on_rows(*rows):
        return jax.tree.map(lambda y: y[None], function(*(row[0] for row in rows)))

    body = jax.shard_map(on_rows, mesh=mesh, in_specs=P("x"), out_specs=P("x"), check_vma=False)
    return jax.jit(body, **options)


def put(mesh, array):
    return jax.device_put(array, NamedSharding(mesh, P("x")))


def count(name, function, *args):
    text = function.lower(*args).compile().as_text()
    return text.count(f" {name}(")


@pytest.mark.filterwarnings("ignore:jax.lax.p(send|recv) is deprecated")
def test_every_kind_of_collective(mesh):
    def all_kinds(x):
        return (
            lax.psum(x, "x"),
            lax.pmax(x, "x"),
            lax.all_gather(x, "x", axis=1, tiled=True),
            lax.psum_scatter(x, "x", scatter_dimension=1, tiled=True),
            lax.all_to_all(x, "x", 1, 0, tiled=True),
            lax.ppermute(x, "x", [(0, 2), (1, 1)]),
            lax.pbroadcast(x, "x", 1),
            lax.precv(lax.psend(x, "x", RING[:2]), jax.typeof(x), "x", RING[:2]),
            lax.axis_index("x"),
        )

    x = np.random.default_rng(0).integers(-99, 99, (3, 2, 6)).astype(np.float32)
    zero = np.zeros_like(x[0])
    expected = (
        [x.sum(0)] * 3,
        [x.max(0)] * 3,
        [np.concatenate(x, 1)] * 3,
        np.split(x.sum(0), 3, 1),
        [part.reshape(6, 2) for part in np.split(x, 3, 2)],
        [zero, x[1], x[0]],
        [x[1]] * 3,
        [zero, x[0], x[1]],
        [0, 1, 2],
    )
    for actual, wanted in zip(mapped(mesh, all_kinds)(x), expected, strict=True):
        assert_array_equal(actual, wanted)


@pytest.mark.filterwarnings("ignore:jax.lax.p(send|recv) is deprecated")
def test_sends_cannot_run_far_ahead_of_their_receives(mesh):
    def stream(x, receives):
        def trip(i, total):
            token = lax.psend(jnp.full(2**17, i), "x", [(0, 1)])
            if not receives:
                return total
            return total + lax.precv(token, jax.typeof(jnp.full(2**17, i)), "x", [(0, 1)])[-1]

        return lax.fori_loop(0, 400, trip, x)

    zeros = np.zeros((3, 1), np.int32)
    assert_array_equal(
        mapped(mesh, lambda x: stream(x, True))(zeros), [[0], [sum(range(400))], [0]]
    )
    with pytest.raises(JaxRuntimeError, match="have not been received"):
        mapped(mesh, lambda x: stream(x, False))(zeros).block_until_ready()
    effects.forget_effects([mesh.devices.flat[0].platform])  # Or JAX raises it again at exit.


@pytest.mark.parametrize(
    "dtype", ["int4", "uint8", "int16", "float8_e4m3fn", "bfloat16", "float16", "complex64"]
)
def test_element_types(mesh, dtype):
    x = np.arange(3 * 2100).reshape(3, -1) % 7 % 3
    total, gathered = mapped(mesh, lambda x: (lax.psum(x, "x"), lax.all_gather(x, "x")))(
        x.astype(jnp.dtype(dtype))
    )
    assert_array_equal(total[2], x.sum(0).astype(total.dtype))
    assert_array_equal(gathered[1], x.astype(total.dtype))


def test_sums_follow_the_order_of_the_group_and_narrow_floats_round_once(mesh):
    psum = mapped(mesh, lambda x: lax.psum(x, "x"))
    assert_array_equal(psum(np.float32([[2**24, 1], [1, 1], [1, 2**24]]))[0], [2**24, 2**24 + 2])
    assert psum(jnp.bfloat16([256, 1, 1]))[0] == 258


def test_groups_of_different_sizes(mesh):
    psum = mapped(mesh, lambda x: lax.psum(x, "x", axis_index_groups=[[1], [2, 0]]))
    assert_array_equal(psum(np.int32([1, 10, 100])), [101, 10, 101])


def test_any_combiner_on_replicas(mesh):
    text = """
    module attributes {mhlo.num_replicas = 3 : i32} {
      func.func @main(%x: tensor<1xi32>) -> tensor<1xi32> {
        %0 = "stablehlo.all_reduce"(%x) ({
          ^bb0(%a: tensor<i32>, %b: tensor<i32>):
            %ten = stablehlo.constant dense<10> : tensor<i32>
            %shifted = stablehlo.multiply %a, %ten : tensor<i32>
            %digits = stablehlo.add %shifted, %b : tensor<i32>
            stablehlo.return %digits : tensor<i32>
        }) {replica_groups = dense<[[2, 0, 1]]> : tensor<1x3xi64>}
          : (tensor<1xi32>) -> tensor<1xi32>
        return %0 : tensor<1xi32>
      }
    }"""
    devices = list(mesh.devices)
    program = devices[0].client.compile_and_load(text, devices, backend.get_compile_options(3, 1))
    results = program.execute_sharded([put(mesh, np.int32([1, 2, 3]))])
    assert [int(x[0]) for x in results.disassemble_into_single_device_arrays()[0]] == [312] * 3


def test_ragged_all_to_all(mesh):
    exchange = mapped(mesh, functools.partial(lax.ragged_all_to_all, axis_name="x"))
    sizes = np.int32([[1, 0, 2], [2, 1, 0], [0, 1, 1]])
    starts, places = np.cumsum(sizes, 1) - sizes, np.cumsum(sizes, 0) - sizes
    data, blank = np.arange(9).reshape(3, 3), np.full((3, 4), -1)
    assert_array_equal(
        exchange(data, blank, starts, sizes, places, sizes.T),
        [[0, 3, 4, -1], [5, 6, -1, -1], [1, 2, 7, -1]],
    )
    with pytest.raises(JaxRuntimeError, match=r"OUT_OF_RANGE.*test_collectives.py.*from row 4"):
        exchange(data, blank, starts, sizes, places + 4, sizes.T).block_until_ready()


@pytest.mark.parametrize("engine", ["AUTO", "JIT", "EVALUATOR"])
def test_overlapped_collectives_in_loops_and_branches(mesh, engine):
    def step(i, carry, psum, shift):
        a, b = carry
        moved, total = shift(a), psum(b)
        a = (a * 3 + i) % 17  # Overwrites what the permute reads.
        b = lax.cond(i % 2 == 0, psum, lambda b: b + 1, b % 5)
        return (a + total) % 19, (b + moved) % 23

    def run(a, b, **collectives):
        return lax.fori_loop(0, 7, functools.partial(step, **collectives), (a, b))

    a, b = np.random.default_rng(1).integers(0, 99, (2, 3, 300), np.int32)
    on_devices = functools.partial(
        run, psum=lambda x: lax.psum(x, "x"), shift=lambda x: lax.ppermute(x, "x", RING)
    )
    actual = mapped(mesh, on_devices, compiler_options={"engine": engine})(a, b)
    expected = run(a, b, psum=lambda x: x * 0 + x.sum(0), shift=lambda x: jnp.roll(x, 1, 0))
    assert_array_equal(actual, expected)


def test_collectives_of_constants_are_not_folded(mesh):
    def fn(x):
        return lax.ppermute(jnp.ones(2), "x", [(0, 1)]) + lax.axis_index("x") * 10

    assert_array_equal(mapped(mesh, fn)(np.zeros(3))[:, 0], [0, 11, 20])


@pytest.mark.parametrize(("limit", "expected"), [(0, 5), (800, 3), (1 << 20, 2)])
def test_independent_collectives_are_combined_up_to_a_size(mesh, limit, expected):
    def fn(x):
        sums = [lax.psum(x * k, "x") + 1 for k in range(2, 6)]
        return lax.psum(sum(sums), "x")

    x = np.ones((3, 100), np.float32)
    function = mapped(mesh, fn, compiler_options={"collectives.combine_bytes": limit})
    assert count("all-reduce", function, x) == expected
    assert_array_equal(function(x), x * 3 * (3 * 14 + 4))


def test_donation_and_analysis(mesh):
    x = put(mesh, np.ones((3, 64), np.float32))
    step = mapped(mesh, lambda x: lax.psum(x, "x"), donate_argnums=0).lower(x).compile()
    assert step.memory_analysis().argument_size_in_bytes == 256
    assert step.input_shardings[0][0].is_equivalent_to(x.sharding, 2)
    y = step(x)
    assert x.is_deleted()
    assert y.sharding.is_equivalent_to(NamedSharding(mesh, P("x")), 2)
    assert_array_equal(y, np.full((3, 64), 3))


def test_arrays_move_between_shardings_and_memories(mesh):
    values = np.arange(36.0).reshape(6, 6)
    x = put(mesh, values)
    backwards = Mesh(mesh.devices[::-1], "x")
    for sharding in [
        NamedSharding(mesh, P(None, "x")),
        NamedSharding(backwards, P("x")),
        NamedSharding(backwards, P("x"), memory_kind="pinned_host"),
        NamedSharding(jax.make_mesh((2,), "y", devices=mesh.devices[1:]), P()),
        jax.sharding.make_single_device_sharding(mesh.devices[0]),
    ]:
        x = jax.device_put(x, sharding)
        assert x.sharding == sharding
        assert_array_equal(x, values)
    host = NamedSharding(mesh, P(None, "x"), memory_kind="pinned_host")
    y = jax.jit(lambda x: x + 1, out_shardings=host)(put(mesh, values))
    assert y.sharding == host
    assert_array_equal(y, values + 1)


def test_threads_that_share_devices_do_not_deadlock(platform):
    devices = jax.devices(platform)

    def work(order):
        mesh = Mesh([devices[i] for i in order], "x")
        psum = mapped(mesh, lambda x: lax.pmax(x, "x") + 1)
        x = put(mesh, np.zeros(len(order), np.float32))
        for _ in range(60):
            x = psum(x)
            # Work on one device that waits for work on another.
            y = jax.device_put(x.addressable_data(0) + 1, devices[order[1]]) + 1
        return float(y[0])

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, [(0, 1), (1, 0), (2, 1, 0), (1, 2)])) == [62] * 4


def test_callbacks_run_on_each_device_of_a_shard_map(mesh):
    seen = []

    def fn(x):
        jax.debug.callback(lambda i, x: seen.append((int(i), int(x))), lax.axis_index("x"), x)
        return lax.psum(jax.pure_callback(np.square, x, x), "x")

    assert_array_equal(mapped(mesh, fn)(np.int32([1, 2, 3])), [14] * 3)
    jax.effects_barrier()
    assert sorted(seen) == [(0, 1), (1, 2), (2, 3)]


def test_callbacks_of_a_sharded_jit_run_once_on_whole_arrays(mesh, capsys):
    seen = []

    def reverse(x):
        seen.append(x.tolist())
        return x[::-1]

    @jax.jit
    def fn(x):
        jax.debug.print("{}", x)
        y = io_callback(reverse, x, x + 1, ordered=True)
        last = jax.sharding.make_single_device_sharding(mesh.devices[2])
        return io_callback(reverse, x, y * 2, ordered=True, sharding=last) + x

    for _ in range(2):
        assert_array_equal(fn(put(mesh, np.int32([1, 2, 3]))), [5, 8, 11])
    jax.effects_barrier()
    assert seen == [[2, 3, 4], [8, 6, 4]] * 2
    assert capsys.readouterr().out == "[1 2 3]\n" * 2


def test_a_partitioned_callback_sees_each_shard(mesh):
    seen = []

    @jax.jit
    def fn(x):
        record = lambda *arrays: seen.append([x.tolist() for x in arrays])  # noqa: E731
        jax.debug.callback(record, x.T, x.sum(), partitioned=True)

    fn(put(mesh, np.arange(6).reshape(3, 2)))
    jax.effects_barrier()
    assert sorted(seen) == [[[[0], [1]], 15], [[[2], [3]], 15], [[[4], [5]], 15]]


def test_inspect_array_sharding_reports_once_at_compile_time(mesh):
    seen = []

    def fn(x):
        jax.debug.inspect_array_sharding(x.T * 2, callback=seen.append)
        return x + 1

    x = put(mesh, np.ones((3, 2)))
    compiled = jax.jit(fn).lower(x).compile()
    assert seen == [NamedSharding(mesh, P(None, "x"))]
    assert_array_equal(compiled(x), np.full((3, 2), 2))
    assert len(seen) == 1


def fail_at_one(x):
    if x == 1:
        raise ValueError("a bad shard")
    return x


def test_a_failed_device_is_named_by_its_peers_and_all_stay_usable(mesh, platform):
    checked = mapped(mesh, lambda x: io_callback(fail_at_one, x, x))
    psum = mapped(mesh, lambda x: lax.psum(x, "x"))
    x = np.int32([0, 1, 2])
    # While it runs, and before it starts.
    for function in (jax.jit(lambda x: psum(checked(x))), lambda x: psum(checked(x))):
        shards = function(x).addressable_shards
        for peer in (0, 2):
            with pytest.raises(JaxRuntimeError, match=rf"(?s){platform}:1 failed.*a bad shard"):
                shards[peer].data.block_until_ready()
        assert_array_equal(function(x * 2), [6] * 3)
    jax.effects_barrier()


def test_devices_that_run_different_collectives_fail_at_once(mesh):
    def fn(x):
        return lax.cond(x > 0, lambda: lax.psum(x, "x"), lambda: x)

    with pytest.raises(JaxRuntimeError, match=r"test_collectives.py.*:1 ended its run without"):
        mapped(mesh, fn)(np.int32([1, 0, 1])).block_until_ready()


def test_a_launch_that_one_device_refuses_donates_nothing():
    devices = jax.devices("tilesim")
    mesh = Mesh(devices[:3], "x")
    x = put(mesh, np.ones((3, 8), np.float32))
    step = mapped(mesh, lambda x: lax.psum(x, "x"), donate_argnums=0).lower(x).compile()
    shards = [shard.data for shard in x.addressable_shards]
    shards[2].delete()
    with pytest.raises((JaxRuntimeError, RuntimeError, ValueError), match="deleted"):
        step(x)
    assert_array_equal(shards[0], np.ones((1, 8)))


PSUM = """
    import jax, numpy as np
    mesh = jax.make_mesh((jax.device_count(),), "x")
    total = lambda x: jax.lax.psum(x, "x")
    psum = jax.jit(jax.shard_map(total, mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x")))
    x = jax.device_put(np.arange(mesh.size, dtype="f"), jax.NamedSharding(mesh, jax.P("x")))
"""


def test_64_devices_and_mock(python):
    def run(options):
        code = PSUM + "    print(np.asarray(psum(x))[[0, 1, -1]])"
        return python(code, JAX_PLATFORMS="tilecpu", TILERUN_OPTIONS=options).stdout.strip()

    assert run("device_count: 64") == "[2016. 2016. 2016.]"
    assert run("device_count: 3 collectives { mock: true }") == "[0. 1. 2.]"


def test_mock_collectives_take_no_time_on_tilesim(python):
    def cycles(options):
        code = """
    import tilerun
    print(tilerun.estimate(psum.lower(x).compile()).cycles_by_phase["collective"])
    """
        done = python(PSUM + code, JAX_PLATFORMS="tilesim", TILERUN_OPTIONS=options)
        return int(done.stdout)

    assert cycles("device_count: 4") > 0
    assert cycles("device_count: 4 collectives { mock: true }") == 0


def test_a_stalled_device_is_named(python):
    code = """
    try:
        psum(x).block_until_ready()
    except jax.errors.JaxRuntimeError as error:
        print(error)
    """
    options = """device_count: 2 collectives { timeout_seconds: 0.1 }
        devices { ordinal: 1 sim { faults { stall_run: 1 stall_seconds: 3 } } }"""
    done = python(PSUM + code, JAX_PLATFORMS="tilesim", TILERUN_OPTIONS=options)
    assert re.match(r"DEADLINE_EXCEEDED.*tilesim:1 did not arrive in 0.1 s", done.stdout)
