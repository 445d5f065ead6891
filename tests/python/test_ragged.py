"""Ragged products make one product for each group. JAX's expansion, on tilesim, is the oracle."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_array_equal

from tilerun._extensions import ragged_dot
from tilerun_bench.comparison import peak_bytes

RNG = np.random.default_rng(0)


def whole(*shape, dtype="float32"):
    """Small whole numbers, whose sums of products are exact in any order."""
    return RNG.integers(-1, 2, shape).astype(jnp.dtype(dtype))


def sizes_of(rows, *shape):
    """Some groups are empty. Some lists leave rows over, and some ask for too many."""
    sizes = RNG.integers(0, 3 * rows // shape[-1] + 1, shape) * (RNG.random(shape) < 0.7)
    return sizes.astype(np.int32)


def with_gradients(product):
    def fn(x, w, sizes):
        y, pull = jax.vjp(lambda x, w: product(x, w, sizes), x, w)
        return y, *pull(jnp.sign(y))

    return fn


def calls(compiled):
    return compiled.as_text().count('custom_call_target="tilerun.ragged_')


def check(fn, *args, count, oracle=None):
    with jax.default_device(jax.devices("tilesim")[0]):
        expected = jax.jit(oracle or fn)(*args)
    compiled = jax.jit(fn).lower(*args).compile()
    jax.tree.map(lambda a, b: assert_array_equal(a, b, strict=True), compiled(*args), expected)
    assert calls(compiled) == count
    return compiled


def one_by_one(fn):
    """JAX's expansion of a gradient fails under two vmaps."""
    return lambda *args: lax.map(lambda each: fn(*each), args)


def general(summed, ragged, groups=(), batch=((), ())):
    numbers = lax.RaggedDotDimensionNumbers((summed, batch), [ragged], groups)
    return lambda x, w, sizes: lax.ragged_dot_general(x, w, sizes, numbers)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float64"])
@pytest.mark.parametrize("batch", [(1,), (5,), (2, 3)])
def test_under_vmap(dtype, batch):
    x, w = whole(*batch, 40, 12, dtype=dtype), whole(*batch, 4, 12, 7, dtype=dtype)
    fn = oracle = with_gradients(lax.ragged_dot)
    for _ in batch:
        fn, oracle = jax.vmap(fn), one_by_one(oracle)
    with jax.enable_x64(dtype == "float64"):
        check(fn, x, w, sizes_of(40, *batch, 4), count=3, oracle=oracle)


def test_a_batch_does_the_work_of_one_product():
    args = whole(3, 512, 64), whole(3, 16, 64, 128), sizes_of(512, 3, 16)
    compiled = jax.jit(with_gradients(jax.vmap(lax.ragged_dot))).lower(*args).compile()
    assert compiled.cost_analysis()["flops"] == pytest.approx(3 * 3 * 2 * 512 * 64 * 128, rel=0.05)


# The product, and the shapes of its operands. The ragged dimension has 20 rows.
FORMS = {
    "rows last": (general(([0], [1]), 1, [0]), (6, 20), (4, 6, 5), (4,)),
    "groups inside": (general(([1], [2]), 0, [1]), (20, 6), (5, 4, 6), (4,)),
    "two sums": (general(([2, 1], [1, 3]), 0, [0]), (20, 2, 3), (4, 3, 5, 2), (4,)),
    "two columns": (general(([1], [1]), 0, [0]), (20, 6), (4, 6, 2, 5), (4,)),
    "rows around": (general(([3], [1]), 1, [0]), (3, 20, 2, 6), (4, 6, 5), (4,)),
    "rows behind two": (general(([3], [1]), 2, [0]), (3, 2, 20, 6), (4, 6, 5), (4,)),
    "own sizes": (general(([3], [1]), 1, [0]), (3, 20, 2, 6), (4, 6, 5), (3, 4)),
    "batch inside": (general(([2], [2]), 0, [0], ([1], [1])), (20, 3, 6), (4, 3, 6, 5), (3, 4)),
    "shared sizes": (general(([2], [2]), 1, [1], ([0], [0])), (3, 20, 6), (3, 4, 6, 5), (4,)),
    "batch and own sizes": (
        general(([3], [2]), 2, [0], ([0], [1])),
        *((2, 3, 20, 6), (4, 2, 6, 5), (2, 3, 4)),
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_dimension_numbers(form):
    product, x, w, sizes = FORMS[form]
    check(with_gradients(product), whole(*x), whole(*w), sizes_of(20, *sizes), count=3)


@pytest.mark.parametrize("sizes", [(4,), (3, 4)])
def test_a_ragged_sum(sizes):
    product = general(([2, 0], [0, 2]), 0)
    check(product, whole(20, 6, 3), whole(3, 5, 20), sizes_of(20, *sizes), count=1)


def test_a_ragged_batch_is_a_plain_product():
    product = general(([2], [1]), 0, batch=([0], [0]))
    check(product, whole(6, 3, 4), whole(6, 4, 5), np.int32([2, 4]), count=0)


def mesh_of(platform, **options):
    return Mesh(jax.devices(platform), "x", **options)


def place(mesh, arrays, specs):
    """Any shape may be split inside a program."""
    arrays = jax.device_put(arrays, NamedSharding(mesh, P()))
    return arrays, lambda *xs: lax.with_sharding_constraint(
        xs, tuple(NamedSharding(mesh, spec) for spec in specs)
    )


# Of x, w and the sizes, on three devices.
SPLITS = {
    "nothing": (P(), P(), P()),
    "rows": (P("x"), P(), P()),
    "experts": (P(), P("x"), P()),
    "experts and sizes": (P(), P("x"), P("x")),
    "rows and experts": (P("x"), P("x"), P()),
    "depth": (P(None, "x"), P(None, "x"), P()),
    "columns": (P(), P(None, None, "x"), P()),
}


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize(("m", "g", "k", "n"), [(42, 6, 9, 12), (40, 7, 10, 8), (4, 2, 2, 2)])
@pytest.mark.parametrize("split", SPLITS)
def test_in_a_sharded_program(split, m, g, k, n, batch):
    product = jax.vmap(lax.ragged_dot) if batch else lax.ragged_dot
    arrays = whole(*batch, m, k), whole(*batch, g, k, n), sizes_of(m, *batch, g)
    specs = [P(*[None] * len(batch), *spec) for spec in SPLITS[split]]
    check_sharded(product, arrays, specs)


@pytest.mark.parametrize("batch", [3, 4])
def test_with_a_sharded_batch(batch):
    arrays = whole(batch, 20, 6), whole(batch, 4, 6, 5), sizes_of(20, batch, 4)
    check_sharded(jax.vmap(lax.ragged_dot), arrays, [P("x")] * 3)


def check_sharded(product, arrays, specs, count=3):
    args, constrain = place(mesh_of("tilecpu"), arrays, specs)

    def fn(*args):
        y, dx, dw = with_gradients(product)(*constrain(*args))
        return y, *constrain(dx, dw, args[2])[:2]

    with jax.default_device(jax.devices("tilesim")[0]):
        expected = jax.jit(with_gradients(product))(*arrays)
    compiled = jax.jit(fn).lower(*args).compile()
    jax.tree.map(assert_array_equal, compiled(*args), expected)
    assert calls(compiled) == count


def test_split_dimensions_are_not_merged():
    product, x, _, sizes = FORMS["two columns"]
    arrays = whole(*x), whole(4, 6, 2, 6), sizes_of(20, *sizes)
    check_sharded(product, arrays, [P(), P(None, None, None, "x"), P()], count=0)


def test_on_an_explicit_mesh():
    arrays = whole(42, 9), whole(6, 9, 12), sizes_of(42, 6)
    expected = lax.ragged_dot(*arrays)
    with jax.set_mesh(mesh_of("tilecpu", axis_types=(AxisType.Explicit,))):
        args = jax.device_put(arrays, (P("x"), P("x"), P()))
        fn = jax.jit(lambda *args: lax.ragged_dot(*args, out_sharding=P("x")))
        compiled = fn.lower(*args).compile()
        result = compiled(*args)
    assert_array_equal(result, expected)
    assert calls(compiled) == 1
    assert result.sharding.spec[0] == "x"


@pytest.mark.parametrize("form", ["groups inside", "own sizes"])
def test_inside_shard_map(form):
    product, x, w, sizes = FORMS[form]
    arrays = whole(3, *x), whole(3, *w), sizes_of(20, 3, *sizes)
    each = lambda x, w, sizes: product(x[0], w[0], sizes[0])[None]  # noqa: E731
    sharded = jax.shard_map(each, mesh=mesh_of("tilecpu"), in_specs=P("x"), out_specs=P("x"))
    compiled = jax.jit(sharded).lower(*arrays).compile()
    assert_array_equal(compiled(*arrays), [product(*one) for one in zip(*arrays, strict=True)])
    assert calls(compiled) == 1


@pytest.mark.parametrize("groups", [3, 24])
@pytest.mark.parametrize("split", ["rows", "experts", "rows and experts", "depth", "columns"])
def test_devices_share_one_product_in_no_more_memory(monkeypatch, split, groups):
    shapes = [((3072, 384), "f4"), ((groups, 384, 768), "f4"), ((groups,), "i4")]
    shardings = tuple(NamedSharding(mesh_of("tilecpu"), spec) for spec in SPLITS[split])
    args = [jax.ShapeDtypeStruct(*s, sharding=at) for s, at in zip(shapes, shardings, strict=True)]

    def compile_gradient():
        gradient = jax.grad(lambda *args: (lax.ragged_dot(*args) ** 2).sum(), (0, 1))
        return jax.jit(gradient, out_shardings=shardings[:2]).lower(*args).compile()

    ours = compile_gradient()
    monkeypatch.setattr(ragged_dot, "_is_covered", lambda *_: False)
    expansion = compile_gradient()
    assert (calls(ours), calls(expansion)) == (3, 0)
    # A device is also told three numbers.
    assert peak_bytes(ours) <= peak_bytes(expansion) + 1024
    # One expert may get all the rows. And to gather rows can cost less than to sum a large stack.
    sharers = 1 if split == "experts" or (groups == 24 and "rows" in split) else 3
    assert ours.cost_analysis()["flops"] < 1.05 * 3 * 2 * 3072 * 384 * 768 / sharers


@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 8, 4), (3, 2, 4, 5), (2, 2), (2, 8, 5)],
        [(2, 8, 4), (2, 2, 3, 5), (2, 2), (2, 8, 5)],
        [(2, 8, 4), (2, 2, 4, 5), (2, 2), (2, 9, 5)],
        [(8, 4), (2, 4, 5), (), (8, 5)],
    ],
)
def test_a_malformed_call_is_refused(shapes):
    x, w, sizes, result = shapes
    result = jax.ShapeDtypeStruct(result, np.float32)
    call = jax.ffi.ffi_call("tilerun.ragged_dot", result, custom_call_api_version=2)
    args, _ = place(mesh_of("tilecpu"), (whole(*x), whole(*w), whole(*sizes, dtype="i4")), [])
    with pytest.raises(jax.errors.JaxRuntimeError, match="do not suit its target"):
        jax.jit(call)(*args)
