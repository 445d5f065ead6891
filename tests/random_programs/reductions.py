"""Ops that fold many elements into each result."""

import math

from scope import EXACT, need


def add_reduce(s):
    x = s.pick(lambda v: v.rank)
    axes = tuple(sorted({s.axis(x) for _ in range(s.random.randint(1, 3))}))
    name = s.random.choice(["sum"] * 3 + ["max", "min", "any", "all", "argmax", "argmin"])
    terms = max(math.prod(x.shape[a] for a in axes), 1) if name == "sum" else 1
    need(name == "sum" or not x.is_complex)
    x, axes = s.summable(x, terms), axes[0] if "arg" in name else axes
    keep, bound = s.random.random() < 0.5, x.size if "arg" in name else x.bound * terms
    y = s.emit(f"jnp.{name}({x}, {axes}, keepdims={keep})", bound)
    if keep and y.dtype == x.dtype and x.is_number:
        s.emit(f"{x} - {y}", x.bound + y.bound)


def add_cumulate(s):
    x = s.pick(lambda v: v.is_number)
    axis, name = s.axis(x), s.random.choice(["cumsum", "cumsum", "cummax", "cummin"])
    need((name == "cumsum" or x.is_real) and x.shape[axis] <= 4099)
    terms = max(x.shape[axis], 1) if name == "cumsum" else 1
    x = s.summable(x, terms)
    s.emit(f"lax.{name}({x}, {axis}, reverse={s.random.random() < 0.3})", x.bound * terms)


def add_window(s):
    x, choose = s.pick(lambda v: 0 < v.rank <= 4 and v.is_real), s.random.choice
    window, strides = ([choose(c) for _ in x.shape] for c in ([1, 1, 2, 3, 4], [1, 1, 2, 3]))
    padding = [(choose([0, 0, 1]), choose([0, 0, 2])) for _ in x.shape]
    x = s.summable(x, math.prod(window))
    call = f"{window}, {strides}, {padding}"
    if x.is_float and not s.has_nans and s.random.random() < 0.5:
        pool = f"lax.reduce_window(t, -np.inf, lax.max, {window}, {strides}, 'SAME')"
        s.emit(f"jax.grad(lambda t: {pool}.sum())({x})", math.prod(window))
        return
    if s.random.random() < 0.3:
        call += f", None, {[choose([1, 2]) for _ in x.shape]}"
    zero = f"np.zeros((), {x}.dtype)"
    s.emit(f"lax.reduce_window({x}, {zero}, lax.add, {call})", x.bound * math.prod(window))


def add_dot(s):
    x = s.tame(s.pick(lambda v: v.rank and v.is_number))
    order = s.shuffled(range(x.rank))
    summed = s.random.choice([0, 1, 1, 1, 1, 2])
    inner, batch = order[:summed], order[summed:][: s.random.choice([0, 0, 1])]
    shape = [x.shape[d] for d in inner + batch]
    shape += s.random.choices(s.sizes, k=s.random.choice([0, 1, 1, 1, 2]))
    need(x.size * math.prod(shape[len(inner + batch) :]) < 3e7)
    terms = 18 * max(math.prod(shape[: len(inner)]), 1)
    places = s.shuffled(range(len(shape)))
    y = s.tame(s.like([shape[places.index(d)] for d in range(len(shape))], x.dtype))
    sides = [(x, inner, batch), (y, places[: len(inner)], places[len(inner) : len(inner + batch)])]
    (p, p_inner, p_batch), (q, q_inner, q_batch) = s.shuffled(sides)
    wide = "float32" if x.is_float and terms > EXACT[x.dtype] else x.dtype
    wide = "int32" if x.dtype in ("int8", "int16") and s.random.random() < 0.6 else wide
    numbers = ((p_inner, q_inner), (p_batch, q_batch))
    s.emit(f"lax.dot_general({p}, {q}, {numbers}, preferred_element_type='{wide}')", terms)


def add_convolution(s):
    x = s.tame(s.pick(lambda v: 3 <= v.rank <= 5 and v.is_number and v.size))
    choose, space = s.random.choice, "HWD"[: x.rank - 2]
    layouts = tuple("".join(s.shuffled(p + space)) for p in ("NC", "OI", "NC"))
    channels = x.shape[layouts[0].index("C")]
    groups = choose([g for g in (1, 1, 2, channels) if channels % g == 0])
    sizes = {"O": groups * choose([1, 2, 5, 16]), "I": channels // groups}
    sizes |= {d: choose([1, 2, 3, 3, 5]) for d in space}
    kernel = s.tame(s.like([sizes[d] for d in layouts[1]], x.dtype))
    need(x.size * kernel.size / channels < 2e7)
    strides, holes, gaps = ([choose([1, 1, 1, 2, 3]) for _ in space] for _ in range(3))
    padding = [(choose([0, 1, 2, -1]), choose([0, 1, 3])) for _ in space]
    need(not s.has_nans)  # Whether padding is multiplied is left open.
    s.emit(
        f"lax.conv_general_dilated({x}, {kernel}, {strides}, {padding}, {holes}, {gaps}, "
        f"{layouts}, {groups})",
        18 * kernel.size / sizes["O"],
    )


def add_inexact(s):
    x = s.tame(s.pick(lambda v: v.dtype in ("float32", "float64") and v.size))
    form = s.random.choice(
        [
            "jax.nn.softmax({0}, {1})",
            "jax.nn.logsumexp({0}, {1})",
            "jnp.var({0}, {1})",
            "jax.nn.standardize({0}, {1}, epsilon=1.0)",
            "jnp.fft.rfft({0}, axis={1})",
            "jax.grad(lambda t: (jax.nn.log_softmax(t, {1}) * jax.nn.gelu(t)).sum())({0})",
        ]
    )
    need(not s.depth and not s.has_nans)
    s.emit(form.format(x, s.axis(x)), math.inf)


OPS = [add_reduce, add_cumulate, add_window, add_dot, add_convolution, add_inexact]
