"""A program is Python source, so that a failure can be printed and run again by hand."""

import dataclasses
import math
import re

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


@dataclasses.dataclass(eq=False)
class Value:
    name: str
    shape: tuple
    dtype: str
    bound: float  # Infinite if the value is not exact; nothing is then computed from it.

    def __str__(self):
        return self.name

    rank = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    is_int = property(lambda self: "int" in self.dtype)
    is_float = property(lambda self: "float" in self.dtype)
    is_complex = property(lambda self: "complex" in self.dtype)
    is_real = property(lambda self: self.is_int or self.is_float)
    is_number = property(lambda self: self.dtype != "bool")


@dataclasses.dataclass
class Statement:
    targets: list
    expression: str
    functions: list = dataclasses.field(default_factory=list)

    def lines(self) -> list:
        own = f"{', '.join(map(str, self.targets))} = {self.expression}"
        return [line for function in self.functions for line in function.lines()] + [own]


@dataclasses.dataclass
class Function:
    name: str
    parameters: list
    body: list
    result: str

    def lines(self) -> list:
        """Leaves out the statements that the result does not need."""
        lines, used = [f"return {self.result}"], names_in(self.result)
        for statement in reversed(self.body):
            if used & {target.name for target in statement.targets}:
                lines = statement.lines() + lines
                used |= names_in(" ".join(statement.lines()))
        return [f"def {self.name}({listed(self.parameters)}):"] + ["    " + line for line in lines]


def names_in(text: str) -> set:
    return set(re.findall(r"\bv\d+\b", text))


def listed(items) -> str:
    return ", ".join(map(str, items))


def tupled(items) -> str:
    return f"({listed(items)},)"


def build(source: str, mesh_shape: tuple, mesh=None):
    """Returns the function `main` of the source. Without a mesh it runs on one device."""

    def hint(x, *spec):
        return lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P(*spec))) if mesh else x

    def per_shard(f, x):
        if mesh:
            spec = jax.P("a")
            return jax.shard_map(
                f, mesh=mesh, in_specs=spec, out_specs=spec, axis_names={"a"}, check_vma=False
            )(x)
        y = jax.vmap(f, axis_name="a")(x.reshape(mesh_shape[0], -1, *x.shape[1:]))
        return y.reshape(y.shape[0] * y.shape[1], *y.shape[2:])

    names = {"jax": jax, "jnp": jnp, "lax": lax, "np": np, "hint": hint, "per_shard": per_shard}
    exec(source, names)
    return names["main"]
