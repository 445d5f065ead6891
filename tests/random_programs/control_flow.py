"""Ops with functions in them."""

import dataclasses
import math

from scope import need
from source import Value, listed, tupled


def shaped_as(s, like: list, own: list) -> list:
    """Picks freely among a function's values, so carries get swapped, kept and repeated."""
    results = []
    for v in like:
        same = [w for w in own if (w.shape, w.dtype) == (v.shape, v.dtype)]
        if same and s.random.random() < 0.5:
            results.append(s.tame(s.random.choice(same)))
            continue
        new = s.tame(s.cast(s.fit(s.random.choice(own[-3:]), v.shape), v.dtype))
        if same and v.is_number and s.random.random() < 0.6:
            new = s.emit(f"{new} + {s.tame(s.random.choice(same))}", 6)
        results.append(s.tame(new))
    return results


def carries(s) -> list:
    first = s.pick()
    others = [
        s.random.choice([s.pick(), s.like(first.shape, first.dtype)])
        for _ in range(s.random.randrange(3))
    ]
    return [dataclasses.replace(s.tame(v), bound=3) for v in [first, *others]]


def add_scan(s):
    state, xs = carries(s), s.pick(lambda v: v.rank and v.shape[0] <= 17)
    row = Value("", xs.shape[1:], xs.dtype, xs.bound)
    f, results = s.function(
        [*state, row], lambda _, own: [*shaped_as(s, state, own), s.random.choice(own)]
    )
    f.result = f"{tupled(results[:-1])}, {results[-1]}"
    options = f"reverse={s.random.random() < 0.3}, unroll={s.random.choice([1, 1, 1, 2, 3])}"
    s.emit_all(
        f"jax.tree.leaves(lax.scan(lambda c, x: {f.name}(*c, x), {tupled(state)}, {xs}, "
        f"{options}))",
        [v.bound for v in state + results[-1:]],
        [f],
    )


def add_loop(s):
    state = carries(s)
    trips = s.random.choice([0, 1, 2, 3, 4, 5, f"{s.like((), 'int32')} % 5"])
    f, _ = s.function([Value("", (), "int32", 5), *state], lambda _, own: shaped_as(s, state, own))
    s.emit_all(
        f"lax.fori_loop(0, {trips}, lambda i, c: {f.name}(jnp.int32(i), *c), {tupled(state)})",
        [3] * len(state),
        [f],
    )


def add_switch(s):
    state, index = carries(s), s.like((), "int32")
    branches = [
        s.function(state, lambda _, own: shaped_as(s, state, own))[0]
        for _ in range(s.random.choice([2, 2, 3]))
    ]
    s.emit_all(
        f"lax.switch({index}, [{listed(f.name for f in branches)}], {listed(state)})",
        [3] * len(state),
        branches,
    )


def add_vmap(s):
    x = s.pick(lambda v: v.rank)
    axis = s.axis(x)
    need(x.shape[axis] <= 33)
    row = Value("", x.shape[:axis] + x.shape[axis + 1 :], x.dtype, x.bound)
    f, (y,) = s.function([row], lambda _, own: own[-1:])
    s.emit_all(f"jax.vmap({f.name}, {axis}, {s.random.randint(0, y.rank)})({x})", [y.bound], [f])


def add_gradient(s):
    need(not s.depth and not s.has_nans)
    x = s.cast(s.pick(), s.random.choice(["float32", "float64"]))
    f, (y,) = s.function([x], lambda _, own: [v for v in own if v.is_float][-1:])
    wrap = s.random.choice(["", "jax.checkpoint"])
    s.emit_all(
        f"jax.vjp({wrap}({f.name}), {x})[1](({s.new_input(y.shape, y.dtype)},))", [math.inf], [f]
    )


def add_collective(s):
    need(s.in_shard and s.depth == 1)
    count = s.mesh_shape[0]
    x = s.summable(s.pick(lambda v: v.is_real and v.size and v.rank), count)
    mapped = f"jnp.where(lax.axis_index('a') < 0, 0, {x})"  # vmap needs this for all_to_all.
    ring = list(enumerate(s.shuffled(range(count))))
    s.emit(
        s.random.choice(
            [
                f"lax.psum({x}, 'a')",
                f"lax.pmax({x}, 'a')",
                f"lax.ppermute({x}, 'a', {ring})",
                f"lax.all_gather({x}, 'a', axis={s.axis(x)}, tiled=True)",
                f"lax.psum_scatter({x}, 'a', scatter_dimension={s.axis(x)}, tiled=True)",
                f"lax.all_to_all({mapped}, 'a', {s.axis(x)}, {s.axis(x)}, tiled=True)",
                f"jnp.roll({x}, lax.axis_index('a'), 0)",
            ]
        ),
        x.bound * count,
    )


def add_shard_map(s):
    need(not s.depth)
    count, ops = s.mesh_shape[0], s.ops
    x = s.pick(lambda v: v.rank and v.size and v.shape[0] % count == 0)
    s.in_shard, s.ops = True, ops + [add_collective] * 60
    try:
        shard = Value("", (x.shape[0] // count, *x.shape[1:]), x.dtype, x.bound)
        f, (y,) = s.function([shard], lambda _, own: [v for v in own if v.rank][-1:])
    finally:
        s.in_shard, s.ops = False, ops
    s.emit_all(f"(per_shard(lambda t: {f.name}(t)[0], {x}),)", [y.bound], [f])


OPS = [add_scan, add_loop, add_switch, add_vmap, add_gradient, add_shard_map]
