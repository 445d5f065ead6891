"""Ops that move data to places known beforehand, or between devices."""

import math

from scope import need
from source import listed


def add_transpose(s):
    x = s.pick(lambda v: v.rank > 1)
    s.emit(f"{x}.transpose({s.shuffled(range(x.rank))})", x.bound)


def add_reshape(s):
    x, shape = s.pick(lambda v: v.size), []
    for _ in range(s.random.randrange(4)):
        left = x.size // math.prod(shape)
        shape.append(s.random.choice([d for d in range(1, 70) if left % d == 0]))
    s.emit(f"{x}.reshape({s.shuffled([*shape, -1])})", x.bound)


def add_broadcast(s):
    x = s.pick()
    shape, at = list(x.shape), s.random.randint(0, x.rank)
    shape.insert(at, s.random.choice(s.sizes))
    kept = tuple(d for d in range(len(shape)) if d != at)
    s.emit(f"lax.broadcast_in_dim({x}, {tuple(shape)}, {kept})", x.bound)


def add_slice(s):
    x = s.pick(lambda v: v.rank)
    cuts = [":", ":", ":", "1:", ":-1", "2:-1", "::2", "1::3", "::-1", "-2::-2"]
    parts = [s.random.choice([*cuts, f"{n // 2}:", f":{n // 2 + 1}"]) for n in x.shape]
    s.emit(f"{x}[{listed(parts)}]", x.bound)


def add_pad(s):
    x, choose = s.pick(lambda v: v.rank), s.random.choice
    edges = [0, 0, 0, 1, 2, 5, -1, -2]
    widths = [(choose(edges), choose(edges), choose([0, 0, 0, 1, 2])) for _ in x.shape]
    fill = s.like((), x.dtype)
    mode = choose(["edge", "wrap", "reflect"])
    forms = [f"lax.pad({x}, {fill}, {widths})"] * 3 + [f"jnp.pad({x}, 1, '{mode}')"]
    s.emit(choose(forms), max(x.bound, fill.bound))


def add_concatenate(s):
    x = s.pick()
    axis, parts = s.axis(x), [x]
    for _ in range(s.random.choice([1, 1, 2, 4])):
        shape = list(x.shape)
        shape[axis] = s.random.choice([shape[axis], shape[axis], 1, 3])
        parts.append(s.like(shape, x.dtype))
    join = s.random.choice(["concatenate", "concatenate", "stack"])
    s.emit(f"jnp.{join}([{listed(s.shuffled(parts))}], {axis})", max(p.bound for p in parts))


def add_roll(s):
    x = s.pick()
    shift = s.random.choice([1, -1, 3, s.like((), "int32")])
    s.emit(f"jnp.roll({x}, {shift}, {s.axis(x)})", x.bound)


def add_static_update(s):
    x = s.pick(lambda v: v.size and v.rank)
    pairs = [(":", ":"), ("1:", ":-1"), (":-1", "1:"), ("::-1", ":"), ("0", "-1"), ("2:", "1:-1")]
    to, source = zip(*s.random.choices(pairs, k=x.rank), strict=True)
    name = s.random.choice(["set", "add"])
    s.emit(f"{x}.at[{listed(to)}].{name}({x}[{listed(source)}])", 2 * x.bound)


def add_hint(s):
    x = s.pick(lambda v: v.rank)
    need(not s.in_shard)
    s.emit(f"hint({x}, {listed(s.random_spec(x.rank))})", x.bound)


OPS = [
    add_transpose,
    add_reshape,
    add_broadcast,
    add_slice,
    add_pad,
    add_concatenate,
    add_roll,
    add_static_update,
    add_hint,
]
