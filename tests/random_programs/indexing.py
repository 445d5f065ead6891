"""Ops whose places depend on values."""

from scope import need
from source import Value, listed


def subscript(s, x: Value) -> str:
    shape = s.random.choices(s.sizes, k=s.random.choice([0, 1, 1, 2]))
    axes = {s.axis(x) for _ in range(s.random.choice([1, 1, 2]))}
    cuts = [":", ":", ":", "1:", "::2"]
    return listed(
        s.indices(shape, n) if d in axes else s.random.choice(cuts) for d, n in enumerate(x.shape)
    )


def add_gather(s):
    x = s.pick(lambda v: v.size and v.rank)
    mode = s.random.choice(["mode='clip'", "mode='fill', fill_value=1"])
    if s.random.random() < 0.3:
        axis, shape = s.axis(x), list(x.shape)
        shape[axis] = s.random.choice([1, 3, shape[axis]])
        where = s.indices(shape, x.shape[axis])
        s.emit(f"jnp.take_along_axis({x}, {where}, {axis}, {mode})", x.bound + 1)
    else:
        s.emit(f"{x}.at[{subscript(s, x)}].get({mode})", x.bound + 1)


def add_scatter(s):
    x = s.tame(s.pick(lambda v: v.size and v.rank))
    where = subscript(s, x)
    taken = s.emit(f"{x}.at[{where}].get(mode='clip')", x.bound)
    update = s.tame(s.like(taken.shape, x.dtype))
    name = s.random.choice(["add", "add", "set"] + ["max", "min"] * (not x.is_complex))
    bound = 3 + 3 * taken.size if name == "add" else 3
    update = "1" if name == "set" else update  # Which of two updates wins is left open.
    mode = s.random.choice(["drop", "clip"])
    s.emit(f"{x}.at[{where}].{name}({update}, mode='{mode}')", bound)


def add_dynamic_slice(s):
    x = s.pick(lambda v: v.size and v.rank)
    shape = tuple(s.random.choice([n, n, 1, (n + 1) // 2, max(n - 1, 1)]) for n in x.shape)

    def starts():
        return listed(f"jnp.int32({s.random.choice([0, 1, s.indices((), n)])})" for n in x.shape)

    part = s.emit(f"lax.dynamic_slice({x}, [{starts()}], {shape})", x.bound)
    if s.random.random() < 0.7:
        part = s.random.choice([part, s.like(shape, x.dtype)])
        s.emit(f"lax.dynamic_update_slice({x}, {part}, [{starts()}])", max(x.bound, part.bound))


def add_sort(s):
    x = s.pick(lambda v: v.rank and v.size < 70_000)
    axis, draw = s.axis(x), s.random.random()
    if draw < 0.3:
        s.emit(f"jnp.sort({x}, {axis}, descending={draw < 0.1})", x.bound)
    elif draw < 0.55:
        s.emit(f"jnp.argsort({x}, {axis}, descending={draw < 0.4})", x.size)
    elif draw < 0.8:
        y = s.like(x.shape, s.random.choice(s.dtypes))
        keys = s.random.choice([1, 2])
        s.emit_all(f"lax.sort(({x}, {y}), {axis}, num_keys={keys})", [x.bound, y.bound])
    else:
        need(x.is_int and x.size)  # The place of -0.0 would show in the indices.
        k = s.random.randint(1, min(x.shape[-1], 40))
        s.emit_all(f"lax.top_k({x}, {k})", [x.bound, x.size])


OPS = [add_gather, add_scatter, add_dynamic_slice, add_sort]
