"""What test_sharding.py runs with eight devices on each platform. XLA:CPU is the oracle."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from tilerun_bench.traffic import bytes_sent
from tilerun_bench.workloads.sharded import CASES


def mesh_of(platform, **options):
    return Mesh(np.reshape(jax.devices(platform), (2, 4)), ("a", "b"), **options)


@pytest.fixture(params=["tilecpu", "tilesim"])
def mesh(request):
    return mesh_of(request.param)


def numbers(*shape):
    """Small whole numbers, which sum exactly in any order."""
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(np.float32)


def run(mesh, fn, *inputs, **options):
    """Takes pairs of a shape and a spec. Checks the results, and returns them with the program."""
    arrays = [numbers(*shape) for shape, _ in inputs]
    args = jax.device_put(arrays, [NamedSharding(mesh, spec) for _, spec in inputs])
    compiled = jax.jit(fn, compiler_options=options).lower(*args).compile()
    results = compiled(*args)
    jax.tree.map(np.testing.assert_array_equal, results, jax.jit(fn)(*arrays))
    return results, compiled.as_text()


def collectives(text):
    kinds = (
        "all-gather|all-reduce|all-to-all|collective-broadcast|collective-permute|reduce-scatter"
    )
    return set(re.findall(rf" ({kinds})\(", text))


@pytest.mark.parametrize("name", [name for name in CASES if "transformer" not in name])
def test_whole_programs_agree_with_xla(name):
    def leaves(platform):
        with jax.default_device(jax.devices(platform)[0]):
            fn, args, _ = CASES[name]()
        return jax.tree.leaves(jax.jit(fn)(*args))

    expected = leaves("cpu")
    for platform in ["tilecpu", "tilesim"]:
        for got, want in zip(leaves(platform), expected, strict=True):
            np.testing.assert_allclose(got, want, atol=1e-4 * np.abs(want).max())
            assert got.sharding.spec == want.sharding.spec


def pool(x):
    return lax.reduce_window(x, -np.inf, lax.max, (3, 2), (2, 1), "SAME")


BORDERS_ONLY = {
    "stencil": lambda u: u.at[2:-2, 1:-1].set(u[:-4, 2:] + u[4:, :-2]),
    "stencil_gradient": jax.grad(lambda u: (u.at[1:-1].add(u[2:] * u[:-2]) ** 2).sum()),
    "roll": lambda u: jnp.roll(u, (3, -1), (0, 1)),
    "reverse": lambda u: u[::-1],
    "pad": lambda u: lax.pad(u, 5.0, [(3, 2, 1), (-1, 1, 0)]),
    "strided_slice": lambda u: u[9::2],
    "pool_gradient": jax.grad(lambda u: (pool(u) ** 2).sum()),
    "dilated_convolution": lambda u: lax.conv_general_dilated(
        u[None, None], numbers(2, 1, 3, 3), (1, 1), [(2, 1), (1, 1)], (2, 1)
    ),
}


@pytest.mark.parametrize("name", BORDERS_ONLY)
def test_only_borders_are_exchanged(mesh, name):
    _, text = run(mesh, BORDERS_ONLY[name], ((32, 16), P("b", "a")))
    assert collectives(text) == {"collective-permute"}


@pytest.mark.parametrize("window", [(3, 3), (2, 2)], ids=["overlapping", "apart"])
def test_padding_never_takes_the_gradient_of_a_max_pool(mesh, window):
    def pool(x):
        return lax.reduce_window(x, -np.inf, lax.max, window, (2, 2), [(1, 1), (1, 1)]).sum()

    x = np.full((8, 4), -np.inf, np.float32)
    x[-1] = np.nan
    gradient = jax.jit(jax.grad(pool))
    sharded = gradient(jax.device_put(x, NamedSharding(mesh, P("b", "a"))))
    assert sharded.sum() == {(3, 3): 4 * 2, (2, 2): 5 * 3}[window]  # One for each window.
    # JAX pads with -inf for XLA:CPU, which is therefore no oracle.
    np.testing.assert_array_equal(sharded, gradient(jax.device_put(x, mesh.devices[0, 0])))


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (P("a"), P(("a", "b")), set()),
        (P("a"), P("b"), {"collective-permute"}),
        (P(("a", "b")), P(("b", "a")), {"collective-permute"}),
        (P("b"), P(None, "b"), {"all-to-all"}),
        (P("a", "b"), P("a"), {"all-gather"}),
    ],
)
def test_a_reshard_takes_the_cheapest_collective(before, after, expected):
    mesh = mesh_of("tilecpu")
    x = jax.device_put(numbers(16, 8), NamedSharding(mesh, before))
    compiled = jax.jit(lambda x: x, out_shardings=NamedSharding(mesh, after)).lower(x).compile()
    assert collectives(compiled.as_text()) == expected
    np.testing.assert_array_equal(compiled(x), x)


def test_a_forced_reshard_is_kept_even_if_undone(mesh):
    def there_and_back(x):
        for spec in [P(None, "b"), P("b")]:
            x = lax.with_sharding_constraint(x, NamedSharding(mesh, spec))
        return x

    text = (
        jax.jit(there_and_back, in_shardings=NamedSharding(mesh, P("b")))
        .lower(numbers(8, 8))
        .compile()
    )
    assert text.as_text().count(" all-to-all(") == 2


def test_indexing_sorting_and_sums_need_no_whole_array(mesh):
    def fn(table, x):
        rows = (x.astype(int) * 3)[:, 0]
        return table[rows], table.at[rows].add(x), jnp.sort(table, axis=0), table[rows[0]]

    _, text = run(mesh, fn, ((32, 8), P("b")), ((6, 8), P()))
    assert "all-gather" not in collectives(text)
    run(mesh, lambda x: (x.cumsum(1), lax.top_k(x, 3), x.argmax(1)), ((4, 32), P("a", "b")))


def test_indexing_an_array_whose_type_has_no_zero(mesh):
    scales = (2.0 ** np.arange(8)).astype(jnp.float8_e8m0fnu)
    x = jax.device_put(scales, NamedSharding(mesh, P("b")))
    three, picked = jax.jit(lambda x, i: (lax.dynamic_slice(x, [i[0]], [3]), x[i]))(
        x, np.int32([3, 6])
    )
    assert (three.tolist(), picked.tolist()) == ([8, 16, 32], [8, 64])


def test_random_bits_are_made_where_they_are_needed(mesh):
    def draw(seed):
        return jax.random.bits(jax.random.key(seed), (16, 8))

    compiled = jax.jit(draw, out_shardings=NamedSharding(mesh, P("a", "b"))).lower(7).compile()
    assert not collectives(compiled.as_text())
    np.testing.assert_array_equal(compiled(7), draw(7))


def test_linear_algebra_works_on_its_batches(mesh):
    matrices = numbers(8, 4, 4) + 30 * np.eye(4, dtype=np.float32)
    x = jax.device_put(matrices, NamedSharding(mesh, P(("a", "b"))))
    compiled = jax.jit(jnp.linalg.inv).lower(x).compile()
    assert not collectives(compiled.as_text())
    np.testing.assert_allclose(compiled(x), np.linalg.inv(matrices), atol=1e-6)


def test_recompute_gathers_weights_again_for_the_backward_pass(mesh):
    def loss(weights, x):
        for w in weights:
            x = jnp.tanh(x @ lax.with_sharding_constraint(w, NamedSharding(mesh, P())))
        return x.sum()

    rows = NamedSharding(mesh, P(("a", "b")))
    args = jax.device_put(([numbers(128, 128) / 99] * 8, numbers(8, 128)), rows)
    lowered = jax.jit(jax.grad(loss, 1)).lower(*args)
    plain = {"collectives.combine_bytes": 0, "sim.model": "generic"}
    kept, again = lowered.compile(plain), lowered.compile(plain | {"schedule.recompute": True})
    held = [c.memory_analysis().temp_size_in_bytes / (128 * 128 * 4) for c in (kept, again)]
    assert held[0] > 8 and held[1] < 4  # In whole weights.
    np.testing.assert_allclose(again(*args), kept(*args), atol=1e-6)


@pytest.mark.parametrize("unroll", [False, True])
@pytest.mark.parametrize("both_ways", [False, True])
def test_a_windowed_einsum_gathers_nothing(unroll, both_ways):
    options = {
        "spmd.windowed_einsum_bytes": 1,
        "spmd.unroll_windowed_einsum": unroll,
        "spmd.bidirectional_windowed_einsum": both_ways,
    }
    everyone = P(("a", "b"))
    _, text = run(
        mesh_of("tilecpu"), jnp.matmul, ((256, 16), everyone), ((16, 24), everyone), **options
    )
    assert collectives(text) == {"collective-permute"}
    assert (" while(" in text) != unroll


@pytest.mark.parametrize(
    ("rows", "spec", "rings"),
    [
        (8 * 8192, P(("a", "b")), []),  # Its sums would take more than the weights do.
        (8 * 4096, P(("a", "b")), ["MEMORY"]),
        (8 * 8192, P(None, ("a", "b")), ["TIME", "MEMORY"]),
    ],
)
def test_a_large_product_takes_the_ring_if_that_pays(rows, spec, rings):
    mesh = mesh_of("tilecpu")
    by_rows = NamedSharding(mesh, P(("a", "b")))
    x = jax.ShapeDtypeStruct((rows, 8192), np.float32, sharding=by_rows)
    w = jax.ShapeDtypeStruct((8192, 16384), np.float32, sharding=NamedSharding(mesh, spec))

    def product(x, w):
        return lax.with_sharding_constraint(x @ w, by_rows)

    lowered = jax.jit(product).lower(x, w)
    for goal in ("TIME", "MEMORY"):
        text = lowered.compile({"spmd.windowed_einsum_goal": goal}).as_text()
        if goal in rings:
            assert "all-gather" not in collectives(text)
        else:
            assert collectives(text) == {"all-gather"}


def test_merging_collectives_keeps_the_saving_of_checkpoints(mesh):
    whole, rows = NamedSharding(mesh, P()), NamedSharding(mesh, P(("a", "b")))
    shapes = (128, 512), (512, 128), (128,)
    layers = [[jax.ShapeDtypeStruct(shape, "f4", sharding=whole) for shape in shapes]] * 12

    def loss(layers, x):
        for layer in layers:
            x = jax.checkpoint(lambda x, a, b, c: x + jnp.tanh(x @ a) @ b + c)(x, *layer)
        return jnp.square(x).sum()

    x = jax.ShapeDtypeStruct((32_768, 128), "f4", sharding=rows)
    lowered = jax.jit(jax.grad(loss)).lower(layers, x)
    merged, apart = (
        lowered.compile({"sim.model": "generic", "collectives.combine_bytes": size})
        for size in (1 << 20, 0)
    )
    held = [each.memory_analysis().temp_size_in_bytes for each in (merged, apart)]
    assert held[0] <= 1.15 * held[1]
    assert merged.as_text().count(" all-reduce(") < apart.as_text().count(" all-reduce(") / 2


@pytest.mark.parametrize("trips", [0, 5])
def test_accumulated_gradients_are_reduced_once(mesh, trips):
    def summed(w, start, batches):
        gradient = jax.grad(lambda w, x: jnp.square(x @ w).sum())
        count = batches[0, 0, 0].astype(int) * 0 + trips
        return lax.fori_loop(0, count, lambda i, g: g + gradient(w, batches[i]) / 4, start)

    inputs = ((6, 4), P()), ((6, 4), P()), ((5, 16, 6), P(None, ("a", "b")))
    _, text = run(mesh, summed, *inputs)
    assert re.search(r" while\(.*f32\[[46],[46]\]\S* all-reduce\(", text, re.DOTALL)


def test_a_stencil_of_a_pad_and_slices_sends_single_rows(mesh):
    def stencil(u):
        p = jnp.pad(u, 1, constant_values=3)
        return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + 2 * p[1:-1, 2:]

    _, text = run(mesh, stencil, ((128, 50), P(("a", "b"))))
    assert bytes_sent(text, 8) == 2 * 50 * 4


def test_top_k_sends_only_the_indices_of_winners(mesh):
    _, text = run(mesh, lambda x: lax.top_k(x, 10), ((3, 800), P(None, ("a", "b"))))
    assert bytes_sent(text, 8) < 1.3 * 7 * 3 * 10 * 4


@pytest.mark.parametrize(("on_left", "features"), [(False, 2), (True, 6)])
def test_the_option_keeps_halos_on_the_left_operand(on_left, features):
    space = P(None, None, "b")
    _, text = run(
        mesh_of("tilecpu"),
        lambda x, y: lax.conv(x, y, (1,), "VALID"),
        ((6, 3, 64), space),
        ((2, 3, 60), space),
        **{"spmd.halo_on_left_operand": on_left},
    )
    assert set(re.findall(r"f32\[(\d+),3,.* collective-permute\(", text)) == {str(features)}


def test_shardings_pass_through_loops_and_branches(mesh):
    def fn(x):
        y = lax.fori_loop(0, 3, lambda _, y: y + x, jnp.zeros(x.shape))
        return lax.cond(y[0, 0] > 0, lambda: y.T, lambda: -y.T)

    y, _ = run(mesh, fn, ((8, 4), P("a", "b")))
    assert y.sharding.spec == P("b", "a")


def test_the_members_of_a_group_are_sharded_alike(mesh):
    shard_alike = pytest.importorskip("jax.experimental.shard_alike").shard_alike  # JAX 0.10
    ones, _ = run(mesh, lambda x: shard_alike(x, jnp.ones(x.shape))[1], ((8, 4), P("a", "b")))
    assert ones.sharding.spec == P("a", "b")


@pytest.mark.parametrize("shardy", [True, False])
def test_partly_manual_computations(mesh, shardy):
    def body(x):
        return lax.psum(x @ x.T * (1 + lax.axis_index("a")), "a")

    x = numbers(8, 16)
    mapped = jax.shard_map(body, mesh=mesh, in_specs=P("a"), out_specs=P(), axis_names={"a"})
    jax.config.update("jax_use_shardy_partitioner", shardy)
    try:
        result = jax.jit(mapped)(jax.device_put(x, NamedSharding(mesh, P("a", "b"))))
    finally:
        jax.config.update("jax_use_shardy_partitioner", True)
    np.testing.assert_array_equal(result, x[:4] @ x[:4].T + 2 * x[4:] @ x[4:].T)


def test_unreduced_products_are_summed_once(mesh):
    mesh = Mesh(mesh.devices, mesh.axis_names, axis_types=(AxisType.Explicit,) * 2)

    def fn(x):
        part = jnp.einsum("ij,kj->ik", x, x, out_sharding=P(unreduced={"b"}))
        return jax.sharding.reshard(part + part, P("b"))

    x = numbers(8, 16)
    with jax.set_mesh(mesh):
        sharded = jax.device_put(x, P(None, "b"))
        compiled = jax.jit(fn).lower(sharded).compile()
        np.testing.assert_array_equal(compiled(sharded), 2 * x @ x.T)
    # Newer JAX stacks the partial products, and an all-to-all of those sends the same bytes.
    assert collectives(compiled.as_text()) in [{"reduce-scatter"}, {"all-to-all"}]


def test_a_callback_runs_once_on_the_whole_array(mesh):
    seen = []

    def double(x):
        seen.append(x.shape)
        return 2 * np.asarray(x)

    x = jax.device_put(numbers(8, 4), NamedSharding(mesh, P("a", "b")))
    result = jax.jit(lambda x: x + jax.pure_callback(double, x, x))(x)
    np.testing.assert_array_equal(result, 3 * numbers(8, 4))
    assert seen == [(8, 4)]


def test_donated_shards_are_reused(mesh):
    x = jax.device_put(numbers(256, 256), NamedSharding(mesh, P("a", "b")))
    compiled = jax.jit(lambda x: x - x.sum(), donate_argnums=0).lower(x).compile()
    assert compiled.memory_analysis().alias_size_in_bytes == x.nbytes // 8
    np.testing.assert_array_equal(compiled(x), numbers(256, 256) - numbers(256, 256).sum())
    assert x.is_deleted()


@pytest.mark.parametrize(("rows", "groups"), [(32, 8), (29, 5)])
@pytest.mark.parametrize(
    ("x_spec", "w_spec"), [(P("a"), P("b")), (P("b"), P("a")), (P(None, "a"), P("b", "a"))]
)
def test_a_ragged_product_split_two_ways(rows, groups, x_spec, w_spec):
    mesh, sizes = mesh_of("tilecpu"), np.int32([3, 0, 9, 1, 12, 2, 0, 4][:groups])

    def split(x, w):
        specs = NamedSharding(mesh, x_spec), NamedSharding(mesh, w_spec)
        return lax.with_sharding_constraint((x, w), specs)

    def with_gradients(split, x, w):
        y, pull = jax.vjp(lambda x, w: lax.ragged_dot(x, w, sizes), *split(x, w))
        return y, split(*pull(jnp.sign(y)))

    arrays = numbers(rows, 7), numbers(groups, 7, 6)
    args = jax.device_put(arrays, NamedSharding(mesh, P()))
    compiled = jax.jit(with_gradients, static_argnums=0).lower(split, *args).compile()
    expected = with_gradients(lambda *whole: whole, *arrays)
    jax.tree.map(np.testing.assert_array_equal, compiled(*args), expected)
    assert compiled.as_text().count('custom_call_target="tilerun.ragged_') == 3
