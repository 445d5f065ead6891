"""The page of a report on tilecpu."""

from collections.abc import Iterator

from tilerun._reports import charts, cpu_time
from tilerun._reports.cards import card, figure_row, long_table
from tilerun._reports.cpu_time import Cost, CpuTime
from tilerun._reports.markup import Content, tag
from tilerun._reports.recorder import Json
from tilerun._reports.text import counted, duration, share


def sections(report: Json) -> Iterator[Content]:
    time = CpuTime(report)
    yield tag("header", tag("h1", report["title"]), tag("span.quiet", "tilecpu"))
    if not time.runs:
        yield tag("p", cpu_time.NOTHING_RAN)
        return
    least = sum(program.least_seconds for program in time.programs)
    yield figure_row(
        [
            ("Time in runs", duration(time.seconds), "measured"),
            ("Runs", f"{time.runs:,}", f"of {counted(len(time.programs), 'program')}"),
            ("Of the machine's peak", share(least, time.seconds), time.describe_peaks()),
        ]
    )
    yield (tag("p.quiet", caveat) for caveat in time.caveats())
    yield card("Time by source line", _costs("Line", time.lines, time.seconds))
    yield card("Time by kernel", _costs("Kernel", time.kernels, time.seconds))
    yield card("Programs", _costs("Program", time.programs, time.seconds))


def _costs(heading: str, costs: list[Cost], whole: float) -> Content:
    rows = [
        (
            tag("span", tag("code", cost.name), " ", tag("code.quiet", cost.text), title=cost.text),
            f"{cost.calls:,}",
            cpu_time.time_of(cost),
            cost.of_peak,
            (charts.meter(cost.seconds, costs[0].seconds), share(cost.seconds, whole)),
        )
        for cost in costs
    ]
    numbers = dict.fromkeys(("Calls", "Time", "Of peak"), "number")
    return long_table({heading: "fill", **numbers, "Of all time": "bar"}, rows)
