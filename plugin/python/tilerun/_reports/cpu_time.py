"""Where the time on tilecpu went, from the field `cpu` of a report."""

import dataclasses
from collections.abc import Iterable, Iterator

from tilerun._reports.analysis import short_paths
from tilerun._reports.recorder import Json
from tilerun._reports.text import counted, duration, share

NOTHING_RAN = "Nothing ran on tilecpu."


@dataclasses.dataclass
class Cost:
    """Of a line, a program, or the kernels that look alike."""

    name: str
    text: str = ""
    calls: int = 0
    seconds: float = 0
    least_seconds: float = 0  # At the machine's peak of arithmetic or of reading, whichever binds.
    is_modelled: bool = False

    @property
    def of_peak(self) -> str:
        known = self.least_seconds > 0
        return share(min(self.least_seconds, self.seconds), self.seconds) if known else ""


class CpuTime:
    def __init__(self, report: Json) -> None:
        self.record: Json = report["cpu"]
        self._is_complete = report["complete"]
        programs = self.record["programs"]
        files = {line["file"] for p in programs for k in p["kernels"] for line in k["lines"]}
        self._paths = short_paths(files - {""})
        self.runs: int = sum(program["runs"] for program in programs)
        self.seconds: float = self.record["dropped_seconds"] + sum(p["seconds"] for p in programs)
        self.programs = _dearest_first(map(self._program_cost, programs))
        kernels = [kernel for program in programs for kernel in self._kernels_of(program)]
        self.lines = self._by_line(kernels)
        self.kernels = self._by_kernel(kernels)

    def line_of(self, source: Json) -> str:
        return f"{self._paths[source['file']]}:{source['line']}" if source["file"] else ""

    def describe_runs(self) -> str:
        programs = counted(len(self.programs), "program")
        return f"{duration(self.seconds)} in {counted(self.runs, 'run')} of {programs}"

    def describe_peaks(self) -> str:
        flops, (_, rate) = self.record["peak_flops"], self.record["peak_bandwidths"][-1]
        threads = counted(self.record["threads"], "thread")
        rates = f"{flops / 1e9:,.0f} GFLOP/s in f32 and {rate / 1e9:,.0f} GB/s from memory"
        return f"{rates}, on {threads}"

    def caveats(self) -> Iterable[str]:
        if any(cost.is_modelled for cost in self.kernels):
            yield "~ marks a modelled share of a compiled loop's measured time."
        if not self._is_complete:
            yield "Some runs had not ended, and are left out."
        if dropped := self.record["dropped_seconds"]:
            yield f"{duration(dropped)} in further programs counts only in the total."

    def _bandwidth(self, size: float) -> float:
        """That of the next smaller size measured, so that it is never too low."""
        rates = self.record["peak_bandwidths"]
        return next((rate for bound, rate in reversed(rates) if bound <= size), rates[0][1])

    def _kernels_of(self, program: Json) -> Iterator[Json]:
        """Those that ran, each with the least time that it could have taken."""
        for kernel in program["kernels"]:
            # The rest of the program has passed through the caches since arguments were last read.
            far, near = kernel["argument_bytes"], kernel["bytes"] - kernel["argument_bytes"]
            reading = far / self._bandwidth(program["memory_bytes"]) + near / self._bandwidth(near)
            least = max(kernel["flops"] / self.record["peak_flops"], reading) * kernel["calls"]
            if kernel["seconds"] > 0:
                yield kernel | {"least_seconds": min(least, kernel["seconds"])}

    def _program_cost(self, program: Json) -> Cost:
        least = sum(kernel["least_seconds"] for kernel in self._kernels_of(program))
        return Cost(program["name"], "", program["runs"], program["seconds"], least)

    def _by_line(self, kernels: list[Json]) -> list[Cost]:
        costs: dict[str, Cost] = {}
        for kernel in kernels:
            for source in kernel["lines"]:
                name = self.line_of(source) or "(no line)"
                self._add(
                    costs.setdefault(name, Cost(name, source["text"])), kernel, source["share"]
                )
        return _dearest_first(costs.values())

    def _by_kernel(self, kernels: list[Json]) -> list[Cost]:
        costs: dict[tuple[str, str], Cost] = {}
        for kernel in kernels:
            name = "between kernels" if kernel["kind"] == "sequence" else kernel["name"]
            key = f"{name} {kernel['shape']}".rstrip(), self.line_of(kernel["lines"][0])
            self._add(costs.setdefault(key, Cost(*key)), kernel, 1)
        return _dearest_first(costs.values())

    def _add(self, cost: Cost, kernel: Json, part: float) -> None:
        cost.calls += kernel["calls"]
        cost.seconds += kernel["seconds"] * part
        cost.least_seconds += kernel["least_seconds"] * part
        cost.is_modelled |= kernel["kind"] == "inline"


def time_of(cost: Cost) -> str:
    return "~" * cost.is_modelled + duration(cost.seconds)


def _dearest_first(costs: Iterable[Cost]) -> list[Cost]:
    return sorted(costs, key=lambda cost: (-cost.seconds, cost.name))
