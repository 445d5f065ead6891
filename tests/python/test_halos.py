"""Arrays with explicit halos."""

import functools

import jax
import numpy as np
import pytest
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose, assert_array_equal

from tilerun import HaloArray
from tilerun_bench.traffic import bytes_sent

GRID = np.random.default_rng(0).random((9, 5), np.float32)


@pytest.fixture
def rows(platform):
    return NamedSharding(Mesh(jax.devices(platform)[::-1], "x"), P("x"))


def blocks_of(x):
    return np.reshape(x.blocks, (3, -1)).tolist()


def test_a_block_has_halos_around_its_own_elements_and_then_padding(rows):
    options = {"widths": [(1, 2)], "sizes": [(2, 3, 2)]}
    x = HaloArray(np.arange(1, 8), rows, **options)
    assert blocks_of(x) == [[0, 1, 2, 3, 4, 0], [2, 3, 4, 5, 6, 7], [5, 6, 7, 0, 0, 0]]
    x = HaloArray(np.arange(1, 8), rows, **options, periodic=True)
    assert blocks_of(x) == [[7, 1, 2, 3, 4, 0], [2, 3, 4, 5, 6, 7], [5, 6, 7, 1, 2, 0]]


def laplace(u):
    return (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] + u[2:, 2:]) / 4


def with_gradient(function):
    @jax.jit
    def both(x):
        y, pull_back = jax.vjp(function, x)
        return y, *pull_back(2 * y)

    return both


@functools.cache
def without_halos(periodic):
    def whole(u):
        for _ in range(4):
            u = laplace(jax.numpy.pad(u, 1, "wrap" if periodic else "constant"))
        return u

    return with_gradient(whole)(GRID)


@pytest.mark.parametrize(
    ("axis_type", "sizes", "periodic"),
    [
        (AxisType.Auto, None, False),
        (AxisType.Auto, (4, 3, 2), True),
        (AxisType.Explicit, (2, 6, 1), False),
        (AxisType.Explicit, None, True),
    ],
)
def test_a_stencil_in_a_loop_and_its_gradient(rows, axis_type, sizes, periodic):
    rows = NamedSharding(Mesh(rows.mesh.devices, "x", (axis_type,)), P("x"))

    def sharded(grid):
        u = HaloArray(grid, rows, 1, sizes=(sizes, None), periodic=periodic)
        return lax.fori_loop(0, 4, lambda _, u: u.map(laplace).update_halo(), u).join()

    with jax.set_mesh(rows.mesh):
        actual = with_gradient(sharded)(jax.device_put(GRID, rows))
    assert_allclose(actual, without_halos(periodic), rtol=1e-5)


def test_no_pass_drops_the_exchange_after_an_update_in_place(rows):
    def twice(x):
        first = x.update_halo()
        stale = first.map(lambda block: block.at[1].add(10))
        return stale, stale.update_halo()

    x = HaloArray(np.arange(6), rows, 1)
    stale, fresh = jax.jit(twice, donate_argnums=0)(x)
    assert blocks_of(stale) == [[0, 10, 1, 2], [1, 12, 3, 4], [3, 14, 5, 0]]
    assert blocks_of(fresh) == [[0, 10, 1, 12], [1, 12, 3, 14], [3, 14, 5, 0]]


def test_only_borders_move_and_the_block_stays_in_place(rows):
    x = HaloArray(np.ones((300, 50), np.float32), rows, (2, 0))
    lowered = jax.jit(HaloArray.update_halo, donate_argnums=0).lower(x)
    compiled = lowered.compile({"sim.model": "generic"})  # Other chips count exchange buffers.
    assert bytes_sent(compiled.as_text(), 3) == 2 * (2 * 50 * 4)
    assert compiled.memory_analysis().temp_size_in_bytes < x.blocks.nbytes / 3 / 4


def test_a_forced_reshard_is_kept_in_a_loop_that_undoes_it(rows):
    def there_and_back(_, x):
        x = lax.with_sharding_constraint(x, rows.update(spec=P(None, "x")))
        return lax.with_sharding_constraint(x, rows)

    x = jax.device_put(np.arange(36).reshape(6, 6), rows)
    compiled = jax.jit(lambda x, n: lax.fori_loop(0, n, there_and_back, x)).lower(x, 2).compile()
    assert compiled.as_text().count(" all-to-all(") == 2
    assert_array_equal(compiled(x, 2), x)


def test_outer_halos_keep_boundary_values_inside_shard_map_too(rows):
    @jax.shard_map(mesh=rows.mesh, in_specs=P("x"), out_specs=P("x"))
    def add_neighbours(x, y):
        return x.update_halo().map(lambda a, b: a[:-2] + a[2:] + b, y)

    x = HaloArray(np.zeros(4, np.int32), rows, 1).map(lambda block: block + 7)
    y = HaloArray(np.arange(4), rows, 0)
    total = add_neighbours(x, y).update_halo()
    assert_array_equal(total.join(), [14, 15, 16, 17])
    assert blocks_of(total)[2][:3] == [16, 17, 7]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"widths": 3}, "smallest shard has only 2"),
        ({"widths": -1}, "a count or a pair"),
        ({"widths": (1, 1)}, "widths has 2 entries"),
        ({"widths": 0, "sizes": [(3, 3)]}, "3 sizes that add up to 6"),
    ],
)
def test_bad_layouts_are_refused(rows, options, message):
    with pytest.raises(ValueError, match=message):
        HaloArray(np.arange(6), rows, **options)


def test_map_checks_shapes(rows):
    x = HaloArray(np.arange(6), rows, 1)
    with pytest.raises(ValueError, match=r"\(4,\), or \(2,\) without halos"):
        x.map(lambda block: block[1:])
    with pytest.raises(ValueError, match="the same sizes"):
        x.map(lax.add, HaloArray(np.arange(6), rows, 1, sizes=[(1, 3, 2)]))


def test_corners_on_a_mesh_of_two_axes(python):
    python(
        """
        import jax, numpy as np, tilerun
        from jax import P

        jax.set_mesh(jax.make_mesh((2, 3), ("a", "b")))
        grid = np.arange(12 * 6).reshape(12, 6)
        for spec, (down, across) in (P("b", "a"), (3, 2)), (P(("b", "a")), (6, 1)):
            x = tilerun.HaloArray(grid, spec, 1, periodic=True)
            high, wide, wrapped = 12 // down, 6 // across, np.pad(grid, 1, "wrap")
            block = lambda i, j: wrapped[i * high:, j * wide:][:high + 2, :wide + 2]
            blocks = np.block([[block(i, j) for j in range(across)] for i in range(down)])
            np.testing.assert_array_equal(x.blocks, blocks)
            np.testing.assert_array_equal(x.join(), grid)
        """,
        JAX_PLATFORMS="tilecpu",
        TILERUN_OPTIONS="device_count: 6",
    )
