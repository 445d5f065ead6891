"""The function that a random program is growing, with the values that its next op may use.

Floats hold only whole numbers, and each value has a bound that fits its type. So every sum is exact
in any order, and results must be equal.
"""

import math
import random

import jax
import jax.numpy as jnp
import numpy as np

from source import Function, Statement, Value, build, listed, names_in, tupled

INTEGERS = [f"{sign}int{bits}" for bits in (4, 8, 16, 32, 64) for sign in ("", "u")] + ["int32"] * 2
# Each float type holds every whole number up to here.
EXACT = {
    "float8_e5m2": 8,
    "float8_e4m3fn": 16,
    "bfloat16": 256,
    "float16": 2048,
    "float32": 2**22,
    "float64": 2**50,
    "complex64": 2**22,
    "complex128": 2**50,
}
DTYPES = ["bool", *INTEGERS, *EXACT, *["float32"] * 9, "float64", "bfloat16"]
SMALL = [1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33]
LARGE = [48, 63, 64, 65, 96, 100, 127, 128, 129, 255, 256, 257, 300, 512, 1000, 1024, 4099, 40001]
MESHES = [(2, 1), (3, 1), (4, 1), (2, 2), (2, 3), (2, 4), (4, 2), (8, 1), (5, 1), (7, 1)]
MOST_ELEMENTS = 300_000


class Unsuitable(Exception):
    """The op that was drawn does not suit the values at hand."""


def need(condition) -> None:
    if not condition:
        raise Unsuitable


class Scope:
    def __init__(self, seed: int, usual_ops: list):
        self.random = rng = random.Random(seed)
        self.data = np.random.default_rng(seed)
        self.mesh_shape = rng.choice(MESHES)
        self.sizes = rng.sample(SMALL, 3) + rng.sample(LARGE, rng.choice([0, 1, 2, 2]))
        self.sizes += [self.mesh_shape[0] * rng.choice([1, 2, 3, 8])] + [0] * (rng.random() < 0.06)
        self.dtypes = rng.sample(DTYPES, rng.choice([1, 2, 3]))
        self.has_nans = rng.random() < 0.1
        # Each program favours a few ops, so that rare pairs meet.
        self.ops = usual_ops + rng.sample(list(dict.fromkeys(usual_ops)), 5) * 6
        self.count = self.depth = 0
        self.inputs, self.body, self.values = {}, [], []
        self.given = []
        self.in_shard = False

    def fresh(self, shape, dtype, bound) -> Value:
        self.count += 1
        return Value(f"v{self.count}", tuple(shape), str(dtype), bound)

    def new_input(self, shape=None, dtype=None, low=-3, high=3) -> Value:
        while shape is None or math.prod(shape) > MOST_ELEMENTS:
            need(shape is None or dtype is None)
            shape = self.random.choices(
                self.sizes, k=self.random.choice([0, 1, 1, 2, 2, 2, 3, 3, 4])
            )
        value = self.fresh(shape, dtype or self.random.choice(self.dtypes), max(-low, high))
        low = 0 if value.dtype[0] in "ub" and not value.is_float else low
        array = self.data.integers(low, 2 if value.dtype == "bool" else high + 1, shape)
        if value.is_complex:
            array = array + 1j * self.data.integers(low, high + 1, shape)
        if value.is_float and self.has_nans:
            array = np.where(self.data.random(shape) < 1 / (value.size + 3), np.nan, array)
        self.inputs[value] = np.asarray(array).astype(jnp.dtype(value.dtype))
        return value

    def emit_all(self, expression: str, bounds, functions=()) -> list:
        statement = Statement(["out"], expression, list(functions))
        text = names_in(" ".join(statement.lines()))
        used = [v for v in dict.fromkeys([*self.inputs, *self.values]) if v.name in text]
        source = "\n    ".join([f"def main({listed(used)}):", *statement.lines(), "return out"])
        try:
            shapes = jax.make_jaxpr(
                build(source, self.mesh_shape), axis_env=[("a", self.mesh_shape[0])] * self.in_shard
            )(*(jax.ShapeDtypeStruct(v.shape, jnp.dtype(v.dtype)) for v in used)).out_avals
        except Exception as error:
            raise Unsuitable from error
        results = [self.fresh(s.shape, s.dtype, b) for s, b in zip(shapes, bounds, strict=True)]
        for v in results:
            need(v.size <= MOST_ELEMENTS and v.rank <= 6)
            need(v.bound == math.inf or v.bound <= EXACT.get(v.dtype, math.inf))
            if v.is_int and (v.dtype[0] == "u" or v.bound > jnp.iinfo(v.dtype).max):
                v.bound = 2.0 ** jnp.iinfo(v.dtype).bits  # It may have wrapped.
            elif v.dtype == "bool":
                v.bound = 1
        suffix = "[0]" if len(results) == 1 and functions else ""
        self.body.append(Statement(results, expression + suffix, list(functions)))
        self.values += results
        return results

    def emit(self, expression: str, bound) -> Value:
        return self.emit_all(expression, [bound])[0]

    def pick(self, suits=lambda v: True) -> Value:
        pool = [v for v in self.given + self.values if v.bound < math.inf and suits(v)]
        need(pool)
        return self.random.choice(pool[-3:] if self.random.random() < 0.6 else pool)

    def tame(self, x: Value, bound=3) -> Value:
        if x.bound <= bound:
            return x
        form = (
            "lax.complex({0}.real % 3, {0}.imag % 3)"
            if x.is_complex
            else self.random.choice(
                ["lax.rem({0}, jnp.array(4, {0}.dtype))"] * 3 + ["jnp.clip({0}, 0, 3)"]
            )
        )
        result = self.emit(form.format(x), 3)
        result.bound = 3
        return result

    def cast(self, x: Value, dtype: str) -> Value:
        if x.dtype == dtype:
            return x
        if not (x.is_int and "int" in dtype):
            x = self.tame(x, EXACT.get(dtype, 7))
        text = f"({x}.real - {x}.imag)" if x.is_complex and "complex" not in dtype else str(x)
        if dtype[0] == "u" and not x.is_int:
            text += ".astype('int32')"
        return self.emit(f"{text}.astype('{dtype}')", x.bound * (1 + x.is_complex))

    def summable(self, x: Value, terms) -> Value:
        """A value like x of which that many terms add up exactly."""
        if x.dtype in EXACT and x.bound * terms > EXACT[x.dtype]:
            x = self.tame(x)
            if 3 * terms > EXACT[x.dtype]:
                x = self.cast(x, "complex128" if x.is_complex else "float32")
        return x

    def like(self, shape, dtype) -> Value:
        """A value of this type, by preference made from those at hand."""
        shape, draw = tuple(shape), self.random.random()
        same = [v for v in self.values if v.shape == shape and v.bound < math.inf]
        if same and draw < 0.7:
            return self.cast(self.random.choice(same[-4:]), dtype)
        if draw > 0.85 or not all(shape):
            return self.new_input(shape, dtype)
        return self.cast(self.fit(self.pick(lambda v: v.size), shape), dtype)

    def fit(self, x: Value, shape) -> Value:
        size = math.prod(shape)
        need(x.size or not size)
        if x.shape == shape:
            return x
        if x.size < size:
            return self.emit(f"jnp.resize({x}, {shape})", x.bound)
        start = self.random.choice([0, x.size - size, (x.size - size) // 2])
        return self.emit(f"{x}.ravel()[{start}:{start + size}].reshape({shape})", x.bound)

    def indices(self, shape, size) -> Value:
        """Some are negative, some too large, and some depend on the program's values."""
        dtype = self.random.choice(["int32"] * 4 + ["int64", "uint32", "int16", "uint8", "int8"])
        high = min(size + 2, jnp.iinfo(dtype).max)
        base = self.new_input(shape, dtype, -min(high, self.random.choice([0, 2, high])), high)
        if self.random.random() < 0.5:
            return base
        return self.emit(f"{base} + {self.like(shape, dtype)}", 2.0**64)

    def axis(self, x: Value) -> int:
        need(x.rank)
        return self.random.randrange(x.rank)

    def shuffled(self, items) -> tuple:
        return tuple(self.random.sample(list(items), len(items)))

    def random_spec(self, rank: int) -> list:
        spec = [()] * rank
        for name in self.shuffled("ab"):
            if rank and self.random.random() < 0.75:
                spec[self.random.randrange(rank)] += (name,)
        return [names or None for names in spec]

    def function(self, like: list, finish) -> tuple:
        """Makes a function of values like these. `finish` picks what it returns."""
        need(self.depth < 3)
        parameters = [self.fresh(v.shape, v.dtype, v.bound) for v in like]
        saved = self.body, self.values
        self.body, self.values, self.depth = [], self.values + parameters, self.depth + 1
        try:
            self.extend(self.random.randint(1, 5 - self.depth))
            results = finish(parameters, self.values[len(saved[1]) :])
            return Function(
                f"f{self.fresh((), '', 0).name[1:]}", parameters, self.body, tupled(results)
            ), results
        finally:
            (self.body, self.values), self.depth = saved, self.depth - 1

    def extend(self, count: int) -> None:
        for _ in range(8 * count):
            marks = len(self.body), len(self.values)
            try:
                self.random.choice(self.ops)(self)
                count -= 1
            except Unsuitable:
                del self.body[marks[0] :], self.values[marks[1] :]
            if count == 0:
                return
