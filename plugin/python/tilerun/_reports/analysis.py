"""What the summary, the page and budgets ask of a report."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from tilerun._reports.recorder import Json

PHASES = {
    "compute": "compute",
    "exchange": "exchange",
    "sync": "sync",
    "host": "waiting for the host",
    "remote": "remote memory",
    "collective": "collectives",
    "load": "program loads",
    "transfer": "transfers",
    "stall": "stalls",
}

# By the kind and the cause of an event. The last five are a run's own traffic.
_TRANSFERS = {
    ("to_device", "argument"): "arguments sent to the chip",
    ("to_device", "write"): "arrays put on the chip",
    ("to_host", "read"): "arrays read by the host",
    ("to_host", "argument"): "arguments fetched for scalar programs",
    ("to_host", "swap"): "arrays moved off for a swap",
    ("to_host", "room"): "arrays moved off to make room",
    ("copy", "on_chip"): "copies on the chip",
    ("copy", "fill"): "fills",
    ("copy", "from_peer"): "copies from other chips",
    ("copy", "to_peer"): "copies to other chips",
    ("to_device", "from_host"): "read from the host during runs",
    ("to_host", "to_host"): "written to the host during runs",
    ("copy", "from_remote"): "read from remote memory",
    ("copy", "to_remote"): "written to remote memory",
    ("copy", "to_chips"): "sent in collectives",
}
_TRAFFIC_KINDS = {"from_host": "to_device", "to_host": "to_host"}
_LIBRARY = "-packages/"  # In the path of an installed file.


@dataclasses.dataclass
class Cost:
    """What some steps took, on all devices together."""

    name: str
    text: str = ""
    cycles: int = 0
    seconds: float = 0
    runs: int = 0


@dataclasses.dataclass
class Transfer:
    name: str
    kind: str
    count: int = 0  # 0 for a run's own traffic, whose time is among its phases.
    bytes: int = 0
    seconds: float = 0


class Use(NamedTuple):
    """A program's record on one device."""

    device: Json
    record: Json


class Program:
    def __init__(self, facts: Json, uses: list[Use], short_paths: dict[str, str]) -> None:
        self.name: str = facts["name"]
        self.plan: Json = facts["plan"]
        self.memory: Json = self.plan["memory"]
        self.uses = uses
        self.refused = bool(self.plan["refusal"])
        self.error = next((use.record["error"] for use in uses if use.record["error"]), "")
        self._sources: Json = facts["sources"]
        self.short_paths = short_paths

    def total(self, field: str) -> int:
        return sum(use.record["sums"][field] for use in self.uses)

    def seconds(self, field: str) -> float:
        return sum(seconds(device, record["sums"][field]) for device, record in self.uses)

    @property
    def need(self) -> tuple[int, int, str]:
        """Of the memory that runs out first: the bytes needed, those there are, and its name."""
        device = min((use.device for use in self.uses), key=lambda device: device["memory_bytes"])
        if self.memory["remote_bytes"] > device["chip"]["remote_bytes"]:
            return self.memory["remote_bytes"], device["chip"]["remote_bytes"], "remote memory"
        if device["chip"]["flat_memory"] or not self.plan["tiles"]:
            return self.memory["peak_bytes"], device["memory_bytes"], "flat memory"
        room = self.plan["bytes_per_tile"] - self.plan["reserved_bytes_per_tile"]
        return self.memory["peak_tile_bytes"], room, f"tile {self.memory['peak_tile']}"

    @property
    def peak_step(self) -> str:
        if not self.plan["steps"]:
            return ""
        step = self.plan["steps"][self.memory["peak_step"]]
        return " at ".join(filter(None, (step["name"], self.line(step))))

    @property
    def last_line(self) -> str:
        """Tells programs of one name apart. The user's own line is better than a library's."""
        steps = [step for step in reversed(self.plan["steps"]) if self.source(step)["file"]]
        own = (step for step in steps if _LIBRARY not in self.source(step)["file"])
        return self.line(next(own, steps[0])) if steps else ""

    def source(self, item: Json) -> Json:
        """Of a step or a tensor."""
        unknown = {"file": "", "line": 0, "scope": "", "text": ""}
        return self._sources.get(str(item["origin"]), unknown)

    def line(self, item: Json) -> str:
        source = self.source(item)
        return f"{self.short_paths[source['file']]}:{source['line']}" if source["file"] else ""

    def step_costs(self) -> Iterator[tuple[Json, Cost]]:
        """Of the steps that took time."""
        ran = [use for use in self.uses if use.record["step_cycles"]]
        for index, step in enumerate(self.plan["steps"]):
            cost = Cost(step["name"])
            for device, record in ran:
                cost.cycles += record["step_cycles"][index]
                cost.seconds += seconds(device, record["step_cycles"][index])
                cost.runs += record["step_runs"][index]
            if cost.cycles:
                yield step, cost


class Analysis:
    def __init__(self, report: Json) -> None:
        self.report = report
        self.devices = [d for d in report["devices"] if d["sums"]["cycles"] or d["programs"]]
        uses = collections.defaultdict(list)
        for device in self.devices:
            for key, record in device["programs"].items():
                uses[key].append(Use(device, record))
        facts = report["programs"]
        paths = short_paths({s["file"] for key in uses for s in facts[key]["sources"].values()})
        self.by_id = {key: Program(facts[key], uses[key], paths) for key in uses}
        self.programs = sorted(self.by_id.values(), key=lambda p: (-p.seconds("cycles"), p.name))
        self.refused = [program for program in self.programs if program.refused]
        # Memory can also run out outside a compile, which leaves no event.
        exhausted = "RESOURCE_EXHAUSTED" in report["error"] and not self.refused
        self.out_of_memory: str = report["error"] if exhausted else ""

    def total(self, field: str) -> int:
        return sum(device["sums"][field] for device in self.devices)

    def seconds(self, field: str) -> float:
        return sum(seconds(device, device["sums"][field]) for device in self.devices)

    @property
    def busiest(self) -> Json:
        return max(self.devices, key=lambda device: seconds(device, device["sums"]["cycles"]))

    @property
    def fullest(self) -> Program | None:
        """Of the programs that fit, whether they ran or were only compiled."""
        fitting = (program for program in self.programs if not program.refused)
        return max(fitting, key=lambda p: p.need[0] / max(p.need[1], 1), default=None)

    def phases(self) -> dict[str, float]:
        """The seconds of those among PHASES that took any."""
        total = dict.fromkeys(PHASES, 0.0)
        for device in self.devices:
            sums = device["sums"]
            cycles = sums["phases"] | {
                kind: sums[f"{kind}_cycles"] for kind in ("load", "transfer")
            }
            cycles["stall"] = max(sums["cycles"] - sum(cycles.values()), 0)
            for phase in PHASES:
                total[phase] += seconds(device, cycles[phase])
        return {phase: time for phase, time in total.items() if time}

    def by_line(self) -> list[Cost]:
        return self._group(
            lambda program, step: (program.line(step) or "no line", program.source(step)["text"])
        )

    def by_op(self) -> list[Cost]:
        return self._group(lambda _, step: (step["name"], ""))

    def transfers(self) -> list[Transfer]:
        """Largest first."""
        rows: dict[tuple[str, str], Transfer] = {}

        def row(kind: str, cause: str) -> Transfer:
            name = _TRANSFERS.get((kind, cause), f"{kind}: {cause}")
            return rows.setdefault((kind, cause), Transfer(name, kind))

        for device in self.devices:
            for moved in device["sums"]["transfers"]:
                transfer = row(moved["kind"], moved["cause"])
                transfer.count += moved["count"]
                transfer.bytes += moved["bytes"]
                transfer.seconds += seconds(device, moved["cycles"])
            for cause, count in device["sums"]["traffic"].items():
                if count:
                    row(_TRAFFIC_KINDS.get(cause, "copy"), cause).bytes += count
        return sorted(rows.values(), key=lambda transfer: -transfer.bytes)

    def moved_bytes(self, kind: str) -> int:
        return sum(transfer.bytes for transfer in self.transfers() if transfer.kind == kind)

    def caveats(self) -> Iterator[str]:
        if self.report["error"] and "RESOURCE_EXHAUSTED" not in self.report["error"]:
            yield f"It ended early, with {self.report['error']}"
        if not self.report["complete"]:
            yield "Runs that had not ended when this report was made are left out."
        if any(device["dropped_programs"] for device in self.devices):
            yield "The cheapest programs are in the totals, but not in the lists."

    @functools.cached_property
    def _steps(self) -> list[tuple[Program, Json, Cost]]:
        return [(program, *pair) for program in self.programs for pair in program.step_costs()]

    def _group(self, label: Callable[[Program, Json], tuple[str, str]]) -> list[Cost]:
        groups: dict[str, Cost] = {}
        for program, step, cost in self._steps:
            name, text = label(program, step)
            group = groups.setdefault(name, Cost(name, text))
            group.cycles += cost.cycles
            group.seconds += cost.seconds
            group.runs += cost.runs
        return sorted(groups.values(), key=lambda group: (-group.seconds, group.name))


def seconds(device: Json, cycles: float) -> float:
    return cycles / device["chip"]["clock_hz"]


def host_link_bytes(sums: Json) -> int:
    """Both ways, and without programs' code, as in `link_stats`."""
    arrays = sum(moved["bytes"] for moved in sums["transfers"] if moved["kind"] != "copy")
    return arrays + sums["traffic"]["from_host"] + sums["traffic"]["to_host"]


def describe_tensor(tensor: Json) -> str:
    kind, step = tensor["kind"], tensor["name"]
    if kind == "temporary":
        return f"buffers of {step}"
    if kind in ("argument", "result"):
        return f"{tensor['shape']}, {kind} {tensor['index']}"
    return f"{tensor['shape']}, {'a constant' if kind == 'constant' else f'made by {step}'}"


def short_paths(files: set[str]) -> dict[str, str]:
    """The shortest ends that tell files apart. A library's file keeps the name of its package."""

    def end(file: str, depth: int) -> str:
        _, found, in_package = file.rpartition(_LIBRARY)
        return in_package if found else str(PurePosixPath(*PurePosixPath(file).parts[-depth:]))

    short = {file: file for file in files}
    for depth in range(4, 0, -1):
        counts = collections.Counter(end(file, depth) for file in files)
        short |= {file: end(file, depth) for file in files if counts[end(file, depth)] == 1}
    return short
