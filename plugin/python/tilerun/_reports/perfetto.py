"""A report as a trace in the Trace Event format, which Perfetto and chrome://tracing open."""

import json
from collections.abc import Iterator

from tilerun._reports import analysis
from tilerun._reports.analysis import Analysis, Program
from tilerun._reports.cpu_time import CpuTime
from tilerun._reports.recorder import Json

_PROGRAMS, _OPS, _TRANSFERS = 1, 2, 3
_ROWS = {_PROGRAMS: "Programs", _OPS: "Ops", _TRANSFERS: "Loads and transfers"}
_NOT_ARGUMENTS = {"kind", "start", "wall_ns", "program", "step_runs", "step_cycles"}


def render(report: Json) -> str:
    facts = Analysis(report)
    events: list[Json] = []
    for process, device in enumerate(facts.devices, 1):
        events += ({"pid": process} | event for event in _device_events(device, facts))
    events += ({"pid": len(facts.devices) + 1} | event for event in _compiles(facts))
    if "cpu" in report:
        events += _cpu_events(CpuTime(report))
    return json.dumps({"displayTimeUnit": "ns", "traceEvents": events}, separators=(",", ":"))


def _cpu_events(time: CpuTime) -> Iterator[Json]:
    for process, device in enumerate(time.record["devices"], 1):
        yield {"ph": "M", "pid": process, "name": "process_name", "args": {"name": device}}
        for row in (_PROGRAMS, _OPS):
            named = {"name": "thread_name", "tid": row, "args": {"name": _ROWS[row]}}
            yield {"ph": "M", "pid": process} | named
    origin = min((start for *_, start, _ in time.record["events"]), default=0)
    for device, position, index, start, length in time.record["events"]:
        span = {"ph": "X", "pid": device + 1, "ts": (start - origin) / 1e3, "dur": length / 1e3}
        program = time.record["programs"][position]
        if index < 0:
            yield span | {"tid": _PROGRAMS, "name": program["name"]}
            continue
        kernel = program["kernels"][index]
        arguments = {"result": kernel["shape"], "source": time.line_of(kernel["lines"][0])}
        yield span | {"tid": _OPS, "name": kernel["name"], "args": arguments}


def _device_events(device: Json, facts: Analysis) -> Iterator[Json]:
    yield {"ph": "M", "name": "process_name", "args": {"name": device["name"]}}
    for row, name in _ROWS.items():
        yield {"ph": "M", "name": "thread_name", "tid": row, "args": {"name": name}}
    for event in device["events"]:
        span = _span(device, event["start"], event["cycles"])
        arguments = {key: value for key, value in event.items() if key not in _NOT_ARGUMENTS}
        if event["kind"] == "execute":
            yield span | {"tid": _PROGRAMS, "name": event["name"], "args": arguments}
            if not event["on_host"]:
                memory = {"bytes": event["memory_bytes"]}
                yield {"ph": "C", "name": "Memory", "ts": span["ts"], "args": memory}
            if "step_cycles" in event and event["program"] in facts.by_id:
                yield from _steps(device, event, facts.by_id[event["program"]])
        elif event["cycles"]:
            yield span | {"tid": _TRANSFERS, "name": event["kind"], "args": arguments}


def _steps(device: Json, run: Json, program: Program) -> Iterator[Json]:
    """A step in a loop appears once, for the time of all its trips."""
    start = run["start"]
    steps = zip(program.plan["steps"], run["step_runs"], run["step_cycles"], strict=True)
    for step, runs, cycles in steps:
        if not cycles:
            continue
        arguments = {"result": step["shape"], "runs": runs, "cycles": cycles}
        arguments |= {"source": program.line(step), "scope": program.source(step)["scope"]}
        yield _span(device, start, cycles) | {"tid": _OPS, "name": step["name"], "args": arguments}
        start += cycles


def _span(device: Json, start: int, cycles: int) -> Json:
    # Viewers round to nanoseconds. Rounding both ends here keeps neighbours from overlapping.
    begin, end = (round(analysis.seconds(device, at) * 1e9) for at in (start, start + cycles))
    return {"ph": "X", "ts": begin / 1e3, "dur": (end - begin) / 1e3}


def _compiles(facts: Analysis) -> Iterator[Json]:
    """They take no modelled time. Several may be under way at once, so they are async events."""
    events = [e for d in facts.devices for e in d["events"] if e["kind"].startswith("compile")]
    if not events:
        return
    yield {"ph": "M", "name": "process_name", "args": {"name": "Compiler (wall clock)"}}
    events.sort(key=lambda event: event["wall_ns"])
    for event in events:
        yield {
            "ph": "b" if event["kind"] == "compile_begin" else "e",
            "cat": "compile",
            "id": event["name"],
            "name": event["name"],
            "ts": (event["wall_ns"] - events[0]["wall_ns"]) / 1e3,
            "args": {"error": event["error"]} if "error" in event else {},
        }
