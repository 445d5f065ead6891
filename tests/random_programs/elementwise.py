"""Ops that compute each element alone."""

from scope import DTYPES, EXACT, INTEGERS


def add_unary(s):
    x = s.pick()
    forms = ["-{0}", "{0}.conj()", "lax.optimization_barrier({0})", "jnp.full_like({0}, 2)"]
    if x.is_real:
        forms += ["abs({0})", "jnp.sign({0})", "jnp.maximum({0}, 0)", "{0} // 2", "{0} % 3"]
    if x.is_int:
        forms += ["~{0}", "lax.population_count({0})", "lax.clz({0})", "{0} >> 1", "{0} << 3"]
    if x.dtype in ("float32", "float64"):
        x = s.tame(x)
        forms += [f"jnp.round(2.3 * jnp.{f}({{0}}))" for f in ("tanh", "sin", "cos")]
    s.emit(s.random.choice(forms).format(x), 8 * x.bound + 64 if x.is_int else x.bound + 2)


def add_binary(s):
    x = s.pick()
    shape = [1 if s.random.random() < 0.15 else n for n in x.shape]
    y = s.like(shape, x.dtype)
    forms = ["{} + {}", "{} - {}", "{} * {}", "{} == {}"] if x.is_number else []
    if not x.is_complex:
        forms += ["jnp.maximum({}, {})", "jnp.minimum({}, {})", "{} < {}", "{} >= {}"]
    if x.is_int or x.dtype == "bool":
        forms += ["{} & {}", "{} | {}", "{} ^ {}"]
    if x.is_int:
        forms += ["lax.div({}, {} | 1)", "lax.rem({}, {})", "lax.shift_right_logical({}, {})"]
    if x.dtype in EXACT and 2 * (x.bound + 1) * (y.bound + 1) > EXACT[x.dtype]:
        x, y = s.tame(x), s.tame(y)
    form = s.random.choice(forms)
    bound = x.bound * y.bound * (1 + x.is_complex) if "*" in form else x.bound + y.bound
    s.emit(form.format(*s.shuffled([x, y])), 2.0**64 if x.is_int else bound)


def add_select(s):
    x = s.pick()
    y, mask = s.like(x.shape, x.dtype), s.like(x.shape, "bool")
    form = s.random.choice([f"jnp.where({mask}, {x}, {y})", f"jnp.tril({x}, 1)"])
    s.emit(form, max(x.bound, y.bound))


def add_cast(s):
    s.cast(s.pick(), s.random.choice([*s.dtypes, s.random.choice(DTYPES)]))


def add_bitcast(s):
    x = s.pick(lambda v: v.is_int)
    s.emit(f"lax.bitcast_convert_type({x}, jnp.{s.random.choice(INTEGERS)})", 2.0**64)


def add_iota(s):
    x = s.pick(lambda v: v.dtype in ("int32", "float32", "int8", "int64", "float64"))
    axis = s.axis(x)
    iota = f"lax.broadcasted_iota({x}.dtype, {x.shape}, {axis})"
    s.emit(f"{x} + {iota}", x.bound + x.shape[axis])


OPS = [add_unary, add_binary, add_select, add_cast, add_bitcast, add_iota]
