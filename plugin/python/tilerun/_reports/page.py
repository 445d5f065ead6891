"""A report as one HTML page, which has no script and fetches nothing."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from tilerun._reports import analysis, charts, cpu_page, summary
from tilerun._reports.analysis import Analysis, Cost, Program
from tilerun._reports.cards import ROWS, card, figure_row, long_table
from tilerun._reports.charts import Span
from tilerun._reports.markup import Content, Html, table, tag
from tilerun._reports.recorder import Json
from tilerun._reports.text import counted, duration, share, size

_HEAD = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy"'
    " content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_DETAILED_PROGRAMS = 20


def render(report: Json) -> str:
    sections = cpu_page.sections(report) if "cpu" in report else _sections(Analysis(report))
    style = Html(Path(__file__).with_name("page.css").read_text())
    head = tag("head", _HEAD, tag("title", f"{report['title']} - Tilerun"), tag("style", style))
    body = tag("body", tag("main", sections))
    return f"<!doctype html>{tag('html', head, body, lang='en')}\n"


def _sections(facts: Analysis) -> Iterator[Content]:
    title = tag("h1", facts.report["title"])
    if not facts.devices:
        yield tag("header", title), tag("p", summary.summarize(facts.report))
        return
    refused = facts.total("refusals") or facts.out_of_memory
    verdict = tag("b.verdict.bad", "Does not fit") if refused else tag("b.verdict", "Fits")
    yield tag("header", title, verdict, tag("span.quiet", summary.describe_devices(facts)))
    yield (tag("p.quiet", caveat) for caveat in facts.caveats())
    if facts.out_of_memory:
        yield tag("div.refusal", tag("pre", facts.out_of_memory))
    for index, program in enumerate(facts.refused[:_DETAILED_PROGRAMS]):
        yield _refusal(program, is_open=index == 0)
    if facts.total("cycles"):
        yield _figures(facts)
        yield card("Modelled time", charts.phase_bar(facts.phases()), _timeline(facts))
        whole = facts.seconds("run_cycles")
        yield tag(
            "div.pair.uneven",
            card("Cycles by source line", _costs("Line", facts.by_line(), whole)),
            card("Cycles by op", _costs("Op", facts.by_op(), whole)),
        )
    if facts.fullest is not None:
        yield card("Programs", _programs(facts))
    if facts.total("cycles"):
        yield tag("div.pair", card("Transfers", _transfers(facts)), card("Swaps", _swaps(facts)))


def _figures(facts: Analysis) -> Html:
    cycles = facts.busiest["sums"]["cycles"]
    time = duration(analysis.seconds(facts.busiest, cycles))
    label = "Busiest device" if len(facts.devices) > 1 else "Modelled time"
    figures = [(label, time, f"{cycles:,} cycles")]
    if fullest := facts.fullest:
        needed, room, _ = fullest.need
        figures.append(("Fullest memory", share(needed, room), f"{size(needed)} of {size(room)}"))
    failed = f", {facts.total('failed_runs'):,} failed" if facts.total("failed_runs") else ""
    swapping = share(facts.seconds("swap_cycles"), facts.seconds("cycles"))
    sent, fetched = facts.moved_bytes("to_device"), facts.moved_bytes("to_host")
    figures += [
        (
            "Runs",
            f"{facts.total('runs'):,}",
            f"of {counted(len(facts.programs), 'program')}{failed}",
        ),
        ("Swaps", f"{facts.total('swaps'):,}", f"{swapping} of the time"),
        ("Host link", size(sent + fetched), f"{size(sent)} in, {size(fetched)} out"),
    ]
    return figure_row(figures)


def _timeline(facts: Analysis) -> Iterator[Content]:
    devices = [d for d in facts.devices if any(event["cycles"] for event in d["events"])]
    if dropped := sum(device["dropped_events"] for device in facts.devices):
        yield tag("p.quiet", f"The rows leave out {counted(dropped, 'event')}; the totals do not.")
    if not devices:
        return
    ends = [(device, device["events"][0], device["events"][-1]) for device in devices]
    start = min(analysis.seconds(device, first["start"]) for device, first, _ in ends)
    end = max(analysis.seconds(device, last["start"] + last["cycles"]) for device, _, last in ends)
    if end <= start:
        return  # The clock has outgrown a float's precision.
    rows = (
        (
            tag("div", tag("b", device["name"]), tag("div.quiet", "activity, and memory in use")),
            tag("div", charts.device_row(device, start, end)),
        )
        for device in devices
    )
    # Late in a long run, three digits would not tell the times themselves apart.
    ticks = [f"{'+' if start else ''}{duration((end - start) * i / 4)}" for i in range(1, 5)]
    seen = {charts.activity(e) for device in devices for e in device["events"] if e["cycles"]}
    key = charts.legend(entry for entry in charts.ACTIVITIES.items() if entry[0] in seen)
    yield tag(
        "div.devices", rows, tag("div"), tag("div", charts.axis(duration(start), *ticks), key)
    )


def _costs(heading: str, costs: list[Cost], whole: float) -> Content:
    rows = [
        (
            tag("span", tag("code", cost.name), " ", tag("code.quiet", cost.text), title=cost.text),
            f"{cost.cycles:,}",
            (charts.meter(cost.seconds, costs[0].seconds), share(cost.seconds, whole)),
        )
        for cost in costs
    ]
    return long_table({heading: "fill", "Cycles": "number", "Of run time": "bar"}, rows)


def _refusal(program: Program, *, is_open: bool) -> Html:
    return tag(
        "details.refusal",
        tag("summary", summary.describe_need(program)),
        tag("pre", program.error.removeprefix("RESOURCE_EXHAUSTED: ") or program.plan["refusal"]),
        _memory(program),
        _tensors(program),
        open="" if is_open else None,
    )


def _programs(facts: Analysis) -> Iterator[Content]:
    fitting = [program for program in facts.programs if not program.refused]
    fullest = facts.fullest
    # The fullest keeps its details, however cheap it is.
    ordered = fitting[:1] + sorted(fitting[1:], key=lambda program: program is not fullest)
    headings = ["Program", "Runs", "Each run", "Total time", "Memory"]
    yield tag("div.row.quiet", (tag("span", heading) for heading in headings))
    rows = [
        tag("details", tag("summary.row", _program_row(p)), _details(p), open=None if i else "")
        for i, p in enumerate(ordered[:_DETAILED_PROGRAMS])
    ]
    rows += (tag("div.row", _program_row(program)) for program in ordered[_DETAILED_PROGRAMS:])
    yield rows[:ROWS]
    if rest := rows[ROWS:]:
        yield tag("details.more", tag("summary", f"{len(rest):,} more"), rest)


def _name(program: Program) -> Content:
    return tag("code", program.name), " ", tag("code.quiet", program.last_line)


def _program_row(program: Program) -> Content:
    runs = program.total("runs")
    needed, room, _ = program.need
    cells = [
        _name(program),
        f"{runs:,}",
        duration(program.seconds("run_cycles") / runs) if runs else "",
        duration(program.seconds("cycles")),
        (charts.meter(needed, room), share(needed, room)),
    ]
    return [tag("span", cell) for cell in cells]


def _details(program: Program) -> Content:
    error = tag("pre", program.error) if program.error else None
    if not program.plan["steps"]:
        return error or tag("p.quiet", "It has no steps on the chip.")
    costs = sorted(program.step_costs(), key=lambda pair: -pair[1].cycles)[: 3 * ROWS]
    rows = [
        (
            tag(
                "code",
                f"{step['name']} {step['shape']} ",
                tag("span.quiet", program.line(step)),
                title=f"{program.source(step)['scope']}\n{step['detail']}".strip(),
            ),
            f"{cost.runs:,}",
            f"{cost.cycles:,}",
        )
        for step, cost in costs
    ]
    steps = long_table({"Costliest steps": "fill", "Runs": "number", "Cycles": "number"}, rows)
    tables = tag("div.pair", tag("div", _tensors(program)), tag("div", steps))
    return tag("div.inside", error, _memory(program), tables)


def _memory(program: Program) -> Content:
    steps, tiles = program.plan["steps"], program.plan["tiles"]
    if not steps:
        return None
    device = program.uses[0].device
    flat = device["chip"]["flat_memory"]
    room = program.plan["bytes_per_tile"] - program.plan["reserved_bytes_per_tile"]
    field = "live_bytes" if flat else "live_tile_bytes"
    live = [Span(i / len(steps), (i + 1) / len(steps), s[field]) for i, s in enumerate(steps)]
    over_time = tag(
        "div",
        tag("h3", f"Memory {'' if flat else 'of the fullest tile '}through the program"),
        charts.memory_chart(live, device["memory_bytes"] if flat else room),
        charts.axis("step 1", f"{len(steps):,}"),
    )
    if flat:
        return over_time
    runs = program.memory["by_tile"]
    edges = [0, *itertools.accumulate(run["tiles"] for run in runs)]
    held = [Span(edges[i] / tiles, edges[i + 1] / tiles, r["bytes"]) for i, r in enumerate(runs)]
    by_tile = tag(
        "div",
        tag("h3", f"Memory by tile at the peak: {program.peak_step}"),
        charts.memory_chart(held, room),
        charts.axis("tile 0", f"{tiles - 1:,}"),
    )
    return tag("div.pair", over_time, by_tile)


def _tensors(program: Program) -> Content:
    rows = [
        (
            tag(
                "code",
                f"{analysis.describe_tensor(tensor)} ",
                tag("span.quiet", program.line(tensor)),
                title=program.source(tensor)["text"],
            ),
            size(tensor["tile_bytes"]),
            size(tensor["bytes"]),
        )
        for tensor in program.memory["largest"]
    ]
    columns = {"Largest tensors at the peak": "fill", "On the tile": "number", "In all": "number"}
    return long_table(columns, rows)


def _transfers(facts: Analysis) -> Content:
    rows = [
        (
            t.name,
            f"{t.count:,}" if t.count else "",
            size(t.bytes),
            duration(t.seconds) if t.count else "",
        )
        for t in facts.transfers()
    ]
    if loads := facts.total("loads"):
        time = duration(facts.seconds("load_cycles"))
        rows.append(("programs loaded", f"{loads:,}", size(facts.total("load_bytes")), time))
    return table({"What": "fill", "Times": "number", "Bytes": "number", "Time": "number"}, rows)


def _swaps(facts: Analysis) -> Content:
    swapped = [program for program in facts.programs if program.total("swaps")]
    rows = [
        (_name(p), f"{p.total('swaps'):,}", duration(p.seconds("swap_cycles")))
        for p in sorted(swapped, key=lambda program: -program.seconds("swap_cycles"))
    ]
    return long_table({"To the program": "fill", "Times": "number", "Time": "number"}, rows)
