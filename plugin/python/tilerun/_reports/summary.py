"""A report in a few lines of text."""

from collections.abc import Iterable, Iterator

from tilerun._reports import analysis, cpu_time
from tilerun._reports.analysis import Analysis, Cost, Program
from tilerun._reports.recorder import Json
from tilerun._reports.text import clipped, counted, duration, printable, share, size

NOTHING_RAN = "Nothing was compiled for tilesim or run on it."

_ROWS = 5
_REFUSALS = 3


def summarize(report: Json) -> str:
    if "cpu" in report:
        return _summarize_cpu(report)
    facts = Analysis(report)
    if not facts.devices:
        return (
            f"DOES NOT FIT: {printable(facts.out_of_memory)}"
            if facts.out_of_memory
            else NOTHING_RAN
        )
    return _labelled(
        f"{report['title']} on {describe_devices(facts)}",
        ("Memory", _memory(facts)),
        ("Time", _time(facts)),
        ("Programs", _programs(facts)),
        ("Transfers", _transfers(facts)),
        ("Lines", costliest(facts.by_line(), facts.seconds("run_cycles"))),
        ("Note", facts.caveats()),
    )


def _summarize_cpu(report: Json) -> str:
    time = cpu_time.CpuTime(report)
    if not time.runs:
        return cpu_time.NOTHING_RAN

    def rows(costs: list[cpu_time.Cost]) -> Iterator[str]:
        width = max((len(clipped(cost.name, 56)) for cost in costs[:_ROWS]), default=0)
        for cost in costs[:_ROWS]:
            part, length = share(cost.seconds, time.seconds), cpu_time.time_of(cost)
            name, text = clipped(cost.name, 56), clipped(cost.text, max(60 - width, 24))
            yield f"{part:>5} {length:>8} {cost.of_peak:>8}  {name:{width}}  {text}"

    return _labelled(
        f"{report['title']} on tilecpu",
        ("Time", [time.describe_runs()]),
        ("Peak", [time.describe_peaks(), f"{'share':>5} {'time':>8} {'of peak':>8}"]),
        ("Programs", rows(time.programs)),
        ("Lines", rows(time.lines)),
        ("Kernels", rows(time.kernels)),
        ("Note", time.caveats()),
    )


def _labelled(title: str, *sections: tuple[str, Iterable[str]]) -> str:
    lines = [title]
    for label, rows in sections:
        lines += (f"  {'' if index else label:11}{row}" for index, row in enumerate(rows))
    return "\n".join(printable(line).rstrip() for line in lines)


def describe_devices(facts: Analysis) -> str:
    chips = ", ".join(dict.fromkeys(device["chip"]["name"] for device in facts.devices))
    if len(facts.devices) == 1:
        return f"{facts.devices[0]['name']} ({chips})"
    return f"{len(facts.devices)} tilesim devices ({chips})"


def describe_need(program: Program) -> str:
    needed, room, place = program.need
    return f"{program.name} needs {size(needed)} of {size(room)} ({share(needed, room)}) in {place}"


def largest_tensors(program: Program, count: int) -> Iterator[str]:
    if program.peak_step:
        yield f"the peak is at {program.peak_step}, with:"
    on_tiles = not program.uses[0].device["chip"]["flat_memory"]
    for tensor in program.memory["largest"][:count]:
        what = analysis.describe_tensor(tensor)
        part = f"{size(tensor['tile_bytes']):>10} on the tile, of" if on_tiles else ""
        yield f"{part}{size(tensor['bytes']):>9}  {what}  {program.line(tensor)}".rstrip()


def costliest(costs: list[Cost], whole_seconds: float) -> Iterator[str]:
    width = max((len(cost.name) for cost in costs[:_ROWS]), default=0)
    for cost in costs[:_ROWS]:
        figures = f"{share(cost.seconds, whole_seconds):>5} {duration(cost.seconds):>8}"
        yield f"{figures}  {cost.name:{width}}  {clipped(cost.text, max(68 - width, 24))}".rstrip()


def _memory(facts: Analysis) -> Iterator[str]:
    if facts.out_of_memory:
        yield f"DOES NOT FIT: {facts.out_of_memory}"
    for program in facts.refused[:_REFUSALS]:
        yield f"DOES NOT FIT: {describe_need(program)}"
        yield from (f"  {row}" for row in largest_tensors(program, 3))
    if len(facts.refused) > _REFUSALS:
        yield f"and {counted(len(facts.refused) - _REFUSALS, 'other refused program')}"
    if fullest := facts.fullest:
        verdict = "of the rest" if facts.refused or facts.out_of_memory else "fits"
        yield f"{verdict}: {describe_need(fullest)}"


def _time(facts: Analysis) -> Iterator[str]:
    device = facts.busiest
    if not (cycles := device["sums"]["cycles"]):
        return
    where = f" on the busiest, {device['name']}" if len(facts.devices) > 1 else ""
    yield f"{duration(analysis.seconds(device, cycles))} modelled ({cycles:,} cycles){where}"
    phases = facts.phases()
    if where:
        yield "all devices together:"
    for phase, time in sorted(phases.items(), key=lambda item: -item[1]):
        part = share(time, sum(phases.values()))
        yield f"{part:>5} {duration(time):>8}  {analysis.PHASES[phase]}"


def _programs(facts: Analysis) -> Iterator[str]:
    failed = f" ({facts.total('failed_runs'):,} failed)" if facts.total("failed_runs") else ""
    swaps = counted(facts.total("swaps"), "swap")
    if time := facts.seconds("swap_cycles"):
        swaps += f", which took {duration(time)} ({share(time, facts.seconds('cycles'))})"
    runs = counted(facts.total("runs"), "run")
    yield f"{runs}{failed} of {counted(len(facts.programs), 'program')}; {swaps}"


def _transfers(facts: Analysis) -> Iterator[str]:
    if not facts.total("cycles"):
        return
    yield (
        f"{size(facts.moved_bytes('to_device'))} from the host, "
        f"{size(facts.moved_bytes('to_host'))} to the host, "
        f"{size(facts.total('load_bytes'))} of programs"
    )
    yield from (f"{size(t.bytes)} {t.name}" for t in facts.transfers() if t.kind == "copy")
