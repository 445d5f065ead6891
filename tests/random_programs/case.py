"""One random program: how it is drawn, run, compared with XLA:CPU and shrunk."""

import dataclasses
import math
import time
from typing import NamedTuple

import jax
import numpy as np

import control_flow
import elementwise
import indexing
import movement
import reductions
from scope import Scope, Unsuitable
from source import Function, Value, build, names_in, tupled

OPS = [
    *elementwise.OPS,
    *movement.OPS,
    *indexing.OPS,
    *reductions.OPS,
    *control_flow.OPS,
    *[elementwise.add_binary] * 6,
    *[movement.add_hint] * 3,
]
REFERENCE_OPTIONS = {"xla_backend_optimization_level": 0, "xla_allow_excess_precision": False}


class Fault(NamedTuple):
    result: Value | None  # None if the program did not run.
    message: str


def difference(result: Value, got, want) -> str | None:
    """Only results without a bound, such as a gradient or a softmax, get a tolerance."""
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return f"{result} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    if not result.is_int:
        got, want = (
            x.astype("complex128" if result.is_complex else "float64") for x in (got, want)
        )
    wrong = (got != want) & ((got == got) | (want == want))
    if result.bound == math.inf and wrong.any():
        wrong &= ~(abs(got - want) <= 1e-3 * (1 + abs(want).max()))
    if not wrong.any():
        return None
    at = tuple(map(int, np.argwhere(wrong)[0]))
    return (
        f"{result}{list(at)} is {got[at]}, not {want[at]} ({wrong.sum()} of {result.size} differ)"
    )


@dataclasses.dataclass
class Case:
    inputs: dict
    body: list
    results: list
    mesh_shape: tuple
    specs: dict
    donated: set

    @classmethod
    def from_seed(cls, seed: int) -> "Case":
        s = Scope(seed, OPS)
        s.given = [s.new_input() for _ in range(3)]
        s.extend(s.random.randint(4, 14))
        read = names_in(" ".join(line.expression + " ".join(line.lines()[:-1]) for line in s.body))
        results = [v for v in s.values if v.name not in read or s.random.random() < 0.1]
        results += s.random.choices(s.given + results, k=s.random.choice([0, 0, 1]))
        counts = dict(zip("ab", s.mesh_shape, strict=True))
        specs = {
            v: [
                axes if axes and n % math.prod(map(counts.get, axes)) == 0 else None
                for axes, n in zip(s.random_spec(v.rank), v.shape, strict=True)
            ]
            for v in s.inputs
        }
        donated = {v for v in s.inputs if s.random.random() < 0.8}
        return cls(s.inputs, s.body, results, s.mesh_shape, specs, donated)

    def source(self) -> tuple:
        main = Function("main", [], self.body, tupled(self.results))
        used = names_in(" ".join(main.lines()))
        main.parameters = [v for v in self.inputs if v.name in used]
        return "\n".join(main.lines()), main.parameters

    def run(self, platform: str, mode: str = "plain") -> list:
        source, parameters = self.source()
        devices, mesh = jax.devices(platform), None
        places = [devices[0]] * len(parameters)
        if mode == "sharded":
            grid = np.reshape(devices[: math.prod(self.mesh_shape)], self.mesh_shape)
            mesh = jax.sharding.Mesh(grid, ("a", "b"))
            places = [jax.NamedSharding(mesh, jax.P(*self.specs.get(v, []))) for v in parameters]
        arguments = [
            jax.device_put(self.inputs[v].copy(), p)
            for v, p in zip(parameters, places, strict=True)
        ]
        donated = [i for i, v in enumerate(parameters) if v in self.donated and mode != "plain"]
        options = REFERENCE_OPTIONS if platform == "cpu" else None
        with jax.default_device(devices[0]):
            main = jax.jit(
                build(source, self.mesh_shape, mesh),
                donate_argnums=donated,
                compiler_options=options,
            )
            try:
                main.trace(*arguments)
            except Exception as error:  # JAX itself refuses it, on any platform.
                raise Unsuitable from error
            results = main(*arguments)
        results = [np.array(result) for result in results]
        for i, v in enumerate(parameters):
            if i not in donated and np.asarray(arguments[i]).tobytes() != self.inputs[v].tobytes():
                raise AssertionError(f"the argument {v} was changed")
        return results

    def fault(self, platform: str, mode: str, expected: list) -> Fault | None:
        try:
            actual = self.run(platform, mode)
        except Unsuitable:
            return None
        except Exception as error:
            return Fault(None, f"{type(error).__name__}: {str(error)[:400]}")
        for result, got, want in zip(self.results, actual, expected, strict=True):
            if message := difference(result, got, want):
                return Fault(result, message)
        return None

    def shrunk(self, platform: str, mode: str, culprit, seconds: float) -> "Case":
        """Drops results, and then turns statements into arguments, while the fault stays."""
        deadline = time.monotonic() + seconds
        every = [v for statement in self.body for v in statement.targets]
        known = (
            dict(zip(every, dataclasses.replace(self, results=every).run("cpu"), strict=True))
            | self.inputs
        )

        def fails(case):
            expected = [known[v] for v in case.results]
            return time.monotonic() < deadline and case.fault(platform, mode, expected)

        case = self
        for v in [
            v for v in every if culprit and v.name in names_in(self.source()[0])
        ] or self.results:
            if fails(smaller := dataclasses.replace(self, results=[v])):
                case = smaller
                break
        for statement in reversed(case.body):
            if {v.name for v in statement.targets} & names_in(case.source()[0]):
                smaller = dataclasses.replace(
                    case,
                    body=[s for s in case.body if s is not statement],
                    inputs=case.inputs | {v: known[v] for v in statement.targets},
                )
                case = smaller if fails(smaller) else case
        return case

    def __str__(self):
        source, parameters = self.source()
        lines = [f"# mesh (a, b): {self.mesh_shape}"]
        for v in parameters:
            use = f"spec {self.specs.get(v)}, donated {v in self.donated}"
            data = f", {self.inputs[v].tolist()}" if v.size <= 6 else ""
            lines.append(f"# {v}: {v.dtype}{list(v.shape)}, {use}{data}")
        return "\n".join([*lines, source])
