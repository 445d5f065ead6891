"""tilesim's model of memory and time. Nearly all of it needs only a compile."""

import functools
import runpy
import statistics
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.errors import JaxRuntimeError
from jax.sharding import PartitionSpec as P

import tilerun

pytestmark = pytest.mark.usefixtures("sim")

MIB = 1 << 20
PUBLISHED = runpy.run_path(Path(__file__).parents[2] / "tools" / "check_model.py")


def f32(*shape, memory=None):
    return jax.ShapeDtypeStruct(shape, jnp.float32, sharding=memory and placed(memory))


def f16(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float16)


def placed(memory):
    return jax.device_put(0, jax.devices("tilesim")[0]).sharding.with_memory_kind(memory)


def compile_for(fn, *args, **sim):
    jitted = fn if hasattr(fn, "lower") else jax.jit(fn)
    return jitted.lower(*args).compile({f"sim.{name}": value for name, value in sim.items()})


def estimate(fn, *args, **sim):
    return tilerun.estimate(compile_for(fn, *args, **sim))


def arrays_at_peak(fn, *args):
    """In MiB, which is the size of the arrays that these tests use."""
    return round(estimate(fn, *args, model="generic").peak_bytes / MIB, 1)


def test_one_tile_is_within_a_tenth_of_the_hardware():
    assert max(abs(point.error) for point in PUBLISHED["one_tile"]()) < 0.1


def test_whole_chip_products_are_near_the_hardware():
    errors = [abs(point.error) for point in PUBLISHED["whole_chip"]()]
    assert statistics.median(errors) < 0.15
    assert max(errors) < 0.35


def test_products_that_were_not_fitted_are_near_too():
    assert statistics.median(abs(point.error) for point in PUBLISHED["poplibs"]("mk2")) < 0.15


def test_a_product_for_each_tile_needs_no_exchange():
    whole = estimate(jnp.matmul, f16(1472, 256, 16), f16(1472, 16, 16), model="bow")
    assert whole.cycles == estimate(jnp.matmul, f16(256, 16), f16(16, 16), tiles=1).cycles
    assert whole.seconds == whole.cycles / 1.85e9


def test_a_large_product_fits_by_taking_turns():
    x = f32(4096, 4096)
    roomy, tight = (estimate(jnp.matmul, x, x, matmul_memory_share=s) for s in (0.6, 0.1))
    assert 3 * 64 * MIB < tight.peak_bytes < roomy.peak_bytes <= roomy.peak_tile_bytes * 1472
    assert tight.peak_tile_bytes < 3 * 64 * MIB / 1470 + 0.1 * 624 * 1024
    assert roomy.peak_tile_bytes < 624 * 1024
    assert 2 * 4096**3 / (32 * 1472) < roomy.cycles < tight.cycles
    assert sum(roomy.cycles_by_phase.values()) == roomy.cycles


def test_a_refusal_names_the_tile_the_moment_the_tensors_and_a_way_out():
    def too_large(a, b):
        return a @ b

    x = f32(16384, 16384)
    with pytest.raises(JaxRuntimeError, match="RESOURCE_EXHAUSTED") as error:
        compile_for(too_large, x, x)
    line = f"dot_general at {__file__}:{too_large.__code__.co_firstlineno + 1}"
    for part in (
        "jit_too_large does not fit on mk2: tile 0 needs",
        f"at step 1 of 2, {line}",
        f"of 1,073,741,824 bytes: argument 1, f32[16384,16384], first read by {line}",
        f"result 0, f32[16384,16384], made by {line}",
        "shard it over at least 4 devices",
    ):
        assert part in str(error.value)


def test_a_sharded_program_is_told_how_many_devices_it_needs_in_all():
    halves = jax.NamedSharding(jax.sharding.Mesh(jax.devices("tilesim")[:2], "x"), P("x"))
    x = jax.ShapeDtypeStruct((1024, 1024), jnp.float32, sharding=halves)
    with pytest.raises(JaxRuntimeError, match="shard it over at least 8 devices"):
        compile_for(jnp.sin, x, model="generic", memory_bytes=MIB)


def test_flat_memory_holds_exactly_its_size():
    x = f32(512, 512)
    assert estimate(jnp.matmul, x, x, model="generic", memory_bytes=3 * MIB).peak_bytes == 3 * MIB
    with pytest.raises(JaxRuntimeError, match="needs 3,145,728 bytes of memory and has 3,145,727"):
        compile_for(jnp.matmul, x, x, model="generic", memory_bytes=3 * MIB - 1)


def update_rows(x):
    return lax.fori_loop(0, 512, lambda i, x: x.at[i].set(x[i - 1] * 2), x)


def sum_of_products(x):
    return sum(jnp.sin(x + i) @ x for i in range(8))


@pytest.mark.parametrize(
    ("fn", "arrays"),
    [
        (lambda x: jnp.tanh(x * 2 + 1) / (x.T - jnp.arange(512.0)), 2),
        (lambda x: jnp.exp(x[:, None] - x[None]).sum((1, 2)), 1),
        (jax.nn.softmax, 2),
        (lambda x: jnp.tanh(jnp.tanh(jnp.tanh(x @ x) @ x) @ x), 3),
        (jax.jit(lambda x: x + 1, donate_argnums=0), 1),
        (jax.jit(lambda x: x + x.T, donate_argnums=0), 2),
        (update_rows, 2),
        (jax.jit(update_rows, donate_argnums=0), 1),
        (lambda x: lax.fori_loop(0, 3, lambda _, y, w=x * 2: (y + w) @ y, x), 5),
        (sum_of_products, 4),
    ],
)
def test_arrays_alive_at_the_peak(fn, arrays):
    assert arrays_at_peak(fn, f32(512, 512)) == arrays


def test_checkpoints_trade_time_for_memory():
    def loss(wrap, x, w):
        for _ in range(4):
            x = wrap(lambda x: functools.reduce(lambda x, _: jnp.sin(x @ w), range(4), x))(x)
        return x.sum()

    kept, redone = (
        estimate(jax.grad(functools.partial(loss, wrap), 1), f32(8192, 64), f32(64, 64))
        for wrap in (lambda fn: fn, jax.checkpoint)
    )
    assert redone.peak_bytes < 0.7 * kept.peak_bytes
    assert redone.cycles > kept.cycles


def test_memory_analysis_agrees():
    compiled = compile_for(jax.jit(lambda x, w: x @ w @ w, donate_argnums=0), *[f32(512, 512)] * 2)
    stats = compiled.memory_analysis()
    held = stats.argument_size_in_bytes + stats.output_size_in_bytes - stats.alias_size_in_bytes
    assert held + stats.temp_size_in_bytes == tilerun.estimate(compiled).peak_bytes


def test_no_engine_moves_an_estimate():
    lowered = jax.jit(lambda x: jax.nn.softmax(x @ x.T).argmax(0) + jnp.arange(64)).lower(
        f32(64, 9)
    )
    engines = ("AUTO", "EVALUATOR", "JIT")
    assert len({tilerun.estimate(lowered.compile({"engine": name})) for name in engines}) == 1


def test_loops_cost_their_trips():
    def repeat(trips, x):
        return lax.fori_loop(0, trips, lambda _, x: jnp.tanh(x @ x), x)

    a, b, c = (estimate(functools.partial(repeat, n), f32(64, 64)) for n in (10, 20, 1010))
    assert c.cycles - a.cycles == 100 * (b.cycles - a.cycles) > 0
    assert (c.peak_bytes, c.assumptions) == (a.peak_bytes, ())

    unknown = estimate(repeat, 10, f32(64, 64))
    line = repeat.__code__.co_firstlineno + 1
    assert unknown.assumptions == (
        f"while at {__file__}:{line}: its trips are unknown, so one was counted",
    )
    assert unknown.cycles < a.cycles / 5


@pytest.mark.parametrize(
    ("first", "goes_on", "advance", "trips"),
    [
        (0, lambda i: i <= 9, lambda i: i + 1, 10),
        (1, lambda i: i < 10, lambda i: i + 2, 5),
        (10, lambda i: i > 0, lambda i: i - 3, 4),
        (10, lambda i: i >= 0, lambda i: i + -1, 11),
        (0, lambda i: i != 12, lambda i: i + 4, 3),
        (np.uint8(9), lambda i: i > 0, lambda i: i - 3, 3),
        (np.uint8(10), lambda i: i > 0, lambda i: i - 3, None),  # These wrap around.
        (np.int8(0), lambda i: i <= 127, lambda i: i + 1, None),
        (0, lambda i: i != 13, lambda i: i + 4, None),
        (0, lambda i: i < 5, lambda i: i - 1, None),
    ],
)
def test_a_counter_between_constants_gives_the_trips(first, goes_on, advance, trips):
    def body(state):
        i, x = state
        return advance(i), jnp.tanh(x @ x)

    def loop(x):
        return lax.while_loop(lambda s: goes_on(s[0]), body, (first, x))[1]

    x = f32(512, 512)
    whole = estimate(loop, x)
    hundred = estimate(lambda x: lax.fori_loop(0, 100, lambda _, x: jnp.tanh(x @ x), x), x)
    assert bool(whole.assumptions) == (trips is None)
    assert round(100 * whole.cycles / hundred.cycles) == (trips or 1)


def test_random_numbers_need_no_arrays_but_their_result():
    key, x = jax.random.key(0), f32(512, 512)
    assert arrays_at_peak(lambda key: jax.random.normal(key, x.shape), key) == 1
    assert arrays_at_peak(lambda key, x: x * jax.random.bernoulli(key, 0.9, x.shape), key, x) == 2


def test_a_cond_costs_its_slowest_branch():
    x = f32(512, 512)
    either = estimate(lambda i, x: lax.switch(i, [jnp.sin, lambda x: x @ x, jnp.cos], x), 0, x)
    assert either.cycles == pytest.approx(estimate(lambda x: x @ x, x).cycles, rel=0.1)
    assert "slowest branch" in either.assumptions[0]


def test_wide_partials_are_slower_and_larger():
    x = f16(1024, 1024)
    narrow, wide = (estimate(jnp.matmul, x, x, partials=name) for name in ("F16", "F32"))
    assert wide.cycles > 1.4 * narrow.cycles
    assert wide.peak_bytes > narrow.peak_bytes
    assert estimate(jnp.matmul, x, x) == narrow


def test_a_convolution_exchanges_less_than_the_product_of_its_windows():
    def convolve(x, kernel):
        return lax.conv(x, kernel, (1, 1), "SAME")

    direct = estimate(convolve, f32(16, 64, 56, 56), f32(64, 64, 3, 3))
    unrolled = estimate(jnp.matmul, f32(16 * 56 * 56, 576), f32(576, 64))
    assert direct.cycles > 2 * 16 * 56 * 56 * 576 * 64 / (32 * 1472)
    assert direct.peak_bytes < unrolled.peak_bytes
    assert direct.cycles < 1.1 * unrolled.cycles


def on_device(x):
    return jax.device_put(x, jax.memory.Space.Device)


def test_remote_arrays_pay_for_their_link_and_visit_the_chip_in_turn():
    def decay(arrays):
        return [on_device(x) * 0.9 for x in arrays]

    fn = jax.jit(decay, out_shardings=placed("pinned_host"))
    arrays = [f32(512, 512, memory="pinned_host")] * 8
    remote = estimate(fn, arrays)
    assert remote.peak_bytes == MIB
    assert remote.seconds == pytest.approx(16 * (MIB / 8e9 + 2e-6), rel=0.01)
    assert remote.cycles_by_phase["host"] == 0

    hosted = estimate(fn, arrays, min_remote_bytes=MIB + 1).cycles_by_phase
    assert (hosted["remote"], hosted["host"] > remote.cycles_by_phase["remote"]) == (0, True)


def test_a_lookup_in_a_remote_table_moves_only_its_rows():
    table = f32(8 * MIB, 64, memory="pinned_host")
    lookup = estimate(lambda table, ids: on_device(table)[ids], table, np.arange(1024))
    assert lookup.peak_bytes < MIB
    assert lookup.cycles_by_phase["remote"] == pytest.approx((2e-6 + 2**18 / 8e9) * 1.325e9, abs=1)


def momentum(params, state):
    """One tree.map after another, as optax has it."""
    state = jax.tree.map(lambda m, p: 0.9 * on_device(m) + p, state, params)
    return jax.tree.map(jnp.subtract, params, state), state


def adam(params, state):
    means = [0.9 * on_device(m) + p for m, p in zip(state[:8], params, strict=True)]
    squares = [0.99 * on_device(v) + p * p for v, p in zip(state[8:], params, strict=True)]
    updates = jax.tree.map(lambda m, v: m * lax.rsqrt(v), means, squares)
    return jax.tree.map(jnp.subtract, params, updates), means + squares


@pytest.mark.parametrize("model", ["generic", "mk2"])
@pytest.mark.parametrize(("update", "moments"), [(momentum, 1), (adam, 2)])
def test_remote_optimiser_state_visits_the_chip_leaf_by_leaf(update, moments, model):
    homes = (placed("device"), placed("pinned_host"))
    step = jax.jit(update, out_shardings=homes, donate_argnums=(0, 1))
    state = [f32(512, 512, memory="pinned_host")] * 8 * moments
    peak = estimate(step, [f32(512, 512)] * 8, state, model=model).peak_bytes
    assert peak == (8 + moments) * MIB


def read_layers(stack, x):
    return lax.scan(lambda x, w: (jnp.tanh(x @ w), None), x, on_device(stack))[0], stack


def gather_layers(stack, x):
    def rows(i):
        return on_device(stack)[jnp.stack([i, 15 - i])].sum(0)

    return lax.fori_loop(0, 16, lambda i, x: jnp.tanh(x @ rows(i)), x), stack


def write_layers(stack, x):
    def layer(i, carry):
        x, stack = carry
        return x @ x[:256], lax.dynamic_update_index_in_dim(stack, x[:256], i, 0)

    return lax.fori_loop(0, 16, layer, (x, on_device(stack)))


@pytest.mark.parametrize("layers", [read_layers, gather_layers, write_layers])
def test_io_tiles_hide_the_indexing_of_a_remote_array(layers):
    homes = (placed("device"), placed("pinned_host"))
    fn = jax.jit(layers, out_shardings=homes, donate_argnums=0)
    shapes = f32(16, 256, 256, memory="pinned_host"), f32(32768, 256)
    plain, overlapped = (estimate(fn, *shapes, io_tiles=n) for n in (0, 32))
    assert overlapped.cycles_by_phase["remote"] == 0 < plain.cycles_by_phase["remote"]
    assert overlapped.cycles < plain.cycles


def feeding(leaves):
    return tilerun.Infeed([[np.zeros((512, 512), np.float32)] * leaves])


def test_merged_infeed_copies_wait_once_and_take_more_memory():
    with feeding(4) as feed:
        apart, merged = (estimate(feed.dequeue, merge_infeed_copies=on) for on in (False, True))
    assert apart.seconds == pytest.approx(4 * (MIB / 8e9 + 8.81e-6), rel=0.001)
    assert merged.cycles_by_phase["host"] == pytest.approx(apart.cycles - 3 * 11673, abs=5)
    assert merged.peak_bytes > apart.peak_bytes + 3.9 * MIB


def test_io_tiles_hide_a_feed_behind_compute():
    with feeding(1) as feed:

        def train(w):
            return lax.fori_loop(0, 100, lambda _, w: w + feed.dequeue()[0].sum() * w @ w, w)

        plain, overlapped = (estimate(train, f32(2048, 2048), io_tiles=n) for n in (0, 32))
    assert overlapped.cycles_by_phase["host"] == 0 < plain.cycles_by_phase["host"]
    assert overlapped.cycles < 0.9 * plain.cycles


def test_a_chip_of_your_own(tmp_path):
    def on(text):
        path = tmp_path / f"{len(text)}.textproto"  # JAX caches by the path.
        path.write_text("tiles: 64 bytes_per_tile: 100000 " + text)
        return estimate(jnp.matmul, f32(256, 256), f32(256, 256), model=str(path))

    plain = on("")
    assert on("clock_hz: 2650000000").seconds == plain.seconds / 2
    assert on("f32 { cycles_per_row: 1 }").cycles < plain.cycles
    with pytest.raises(JaxRuntimeError, match=r"exchange\.bytes_per_cycle: 0 is out of range"):
        on("exchange { bytes_per_cycle: 0 }")


@pytest.mark.beside_xla
def test_estimate_says_what_it_needs():
    with pytest.raises(TypeError, match=r"compile\(\), not a Lowered"):
        tilerun.estimate(jax.jit(jnp.sin).lower(1.0))
    for platform in ("tilecpu", "cpu"):
        with jax.default_device(jax.devices(platform)[0]):
            compiled = jax.jit(jnp.sin).lower(1.0).compile()
        with pytest.raises(ValueError, match="compiled for tilesim"):
            tilerun.estimate(compiled)


def test_collectives_count_what_a_device_sends():
    mesh = jax.sharding.Mesh(jax.devices("tilesim")[:2], "i")
    total = jax.shard_map(lambda x: lax.psum(x, "i"), mesh=mesh, in_specs=P("i"), out_specs=P())
    summed = estimate(total, f32(2 * 512, 512))
    assert summed.collective_bytes == MIB
    assert summed.cycles_by_phase["collective"] > MIB / (4 * 13.6e9) * 1.325e9
    assert estimate(jnp.sin, f32(512)).collective_bytes == 0


@pytest.mark.parametrize(
    ("fn", "donated", "advised"),
    [(jnp.add, (), True), (jnp.add, (0,), False), (jnp.vdot, (), False)],
)
def test_a_refusal_advises_donation_only_if_a_result_can_use_it(fn, donated, advised):
    with pytest.raises(JaxRuntimeError, match="does not fit") as refusal:
        compile_for(jax.jit(fn, donate_argnums=donated), f32(200 * MIB), f32(200 * MIB))
    assert ("donate" in str(refusal.value)) == advised
