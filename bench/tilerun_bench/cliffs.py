"""``tilerun bench cliffs``: the points of a sweep that lose to XLA:CPU or to their neighbour."""

import dataclasses
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor

from tilerun_bench import comparison, workers

# Below this, the time is mostly that of a call from Python.
_LEAST_SECONDS = 50e-6
_LEAST_SPEED = 0.9
_LARGEST_JUMP = 3
# Most points are plainly fine, so only suspects get the usual time.
_GLANCE_SECONDS = 0.004


@dataclasses.dataclass
class Point:
    name: str
    series: str
    seconds: float
    xla_seconds: float
    peak_seconds: float  # What its flops and its bytes take at the measured peaks.
    agrees: bool = True


def findings(point: Point, before: Point | None) -> list[str]:
    """``before`` is the point that the sweep visited last."""
    found = [] if point.agrees else ["The results differ"]
    if point.seconds < _LEAST_SECONDS:
        return found
    if point.xla_seconds < _LEAST_SPEED * point.seconds:
        found.append("Slower than XLA:CPU")
    if before and before.series == point.series:
        growth = max(point.peak_seconds / before.peak_seconds, 1)
        if (jump := point.seconds / before.seconds / growth) > _LARGEST_JUMP:
            found.append(f"Jumps {jump:.1f}-fold after {before.name.split()[-1]}")
    return found


def _measure(
    pools: Sequence[ProcessPoolExecutor], name: str, series: str, peaks: tuple[float, float]
) -> Point:
    ours, xla = [loading.result() for loading in [p.submit(workers.load, name) for p in pools]]
    seconds, xla_seconds = workers.run_seconds(pools, _GLANCE_SECONDS, rounds=1)
    peak_seconds = ours.flops / peaks[0] + ours.least_bytes / peaks[1]
    agrees = comparison.agree(ours.results, xla.results, xla.tolerance)
    return Point(name, series, seconds, xla_seconds, peak_seconds, agrees)


def run(match: str) -> None:
    """Prints a Markdown table of the findings, and then a summary of all the points."""
    speeds, listed, before = [], 0, None
    with workers.started([("tilecpu", ""), ("cpu", "")]) as pools:
        if not (points := workers.select(pools, comparison.BUILT_IN / "sweep.py", match)):
            raise ValueError(f"no point has {match!r} in its name")
        peaks = pools[0].submit(workers.peaks).result()
        print("| Point | µs | Speed | Finding |\n|---|--:|--:|---|", flush=True)
        for name, series in points.items():
            point = _measure(pools, name, series, peaks)
            if findings(point, before):
                point.seconds, point.xla_seconds = workers.run_seconds(pools, 0.03)
            speeds.append(point.xla_seconds / point.seconds)
            if found := ". ".join(findings(point, before)):
                listed += 1
                row = f"| {name} | {point.seconds * 1e6:.0f} | {speeds[-1]:.2f} | {found} |"
                print(row, flush=True)
            before = point
    figures = ", ".join(f"{title} {m(speeds):.2f}" for title, m in comparison.MEASURES.items())
    print(f"\n{listed} of {len(speeds)} points are listed. Speed: {figures.lower()}.")
