"""``tilerun bench cores``: speed by the number of threads, measured and then modelled."""

import ctypes
import dataclasses
import re
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tilerun import _library
from tilerun_bench import comparison, workers

_TRACES = 3
_CULPRITS = 3
_Triple = ctypes.c_double * 3


@dataclasses.dataclass(frozen=True, order=True)
class _Replayed:
    """base/tasks/replay.h explains the fields."""

    seconds: float
    work_seconds: float
    idle: list[tuple[float, str]]  # The greatest share first.


def _usable_cpus() -> int:
    count = ctypes.c_int()
    _library.call("tilerun_usable_cpus", ctypes.byref(count))
    return count.value


def _thread_costs() -> tuple[float, ...]:
    costs = _Triple()
    _library.call("tilerun_measure_thread_costs", costs)
    return tuple(costs)


def _load(name: str) -> int:
    """Runs in a backend's process, as does the next. Returns the least bytes that a call moves."""
    return workers.load(name).least_bytes


def _replay(costs: Sequence[float]) -> _Replayed:
    replays = []
    for _ in range(_TRACES):
        times, lines = (ctypes.c_double * 2)(), ctypes.c_char_p()
        _library.call("tilerun_begin_trace")
        try:
            workers.time_call()
        finally:
            _library.call("tilerun_replay_trace", _Triple(*costs), times, ctypes.byref(lines))
        pairs = (line.split(" ", 1) for line in (lines.value or b"").decode().splitlines())
        idle = sorted(((float(share), label) for share, label in pairs), reverse=True)
        replays.append(_Replayed(times[0], times[1], idle))
    return min(replays)


def _brief(label: str) -> str:
    """Leaves a thunk's kind, file and line."""
    return re.sub(r" at (?:\S*/)?([^/:\s]+:\d+).*", r" at \1", label) or "the call itself"


def thread_counts(cpus: int, most: int) -> tuple[list[int], list[int]]:
    """Those to measure, and those to model. The greatest of the first is in both, as a check."""
    doublings = {2**n for n in range(most.bit_length())} | {most}
    measured = sorted({count for count in doublings if count < cpus} | {min(cpus, most)})
    modelled = sorted({count for count in doublings if count > cpus} | {measured[-1]})
    return measured, modelled


@dataclasses.dataclass
class _Table:
    measured: list[int]
    modelled: list[int]
    costs: tuple[float, ...]
    bytes_per_second: float

    def head(self) -> str:
        titles = [
            "ms on 1",
            *(f"On {count}" for count in self.measured[1:]),
            *(f"Modelled on {count}" for count in self.modelled),
            "Work",
        ]
        return f"| Workload | {' | '.join(titles)} | Idle during |\n|---|{'--:|' * len(titles)}---|"

    def row(self, path: Path, name: str) -> str:
        """A process holds a whole model, so only one lives at a time."""
        seconds, replays = [], []
        for count in sorted({*self.measured, *self.modelled}):
            with workers.started([("tilecpu", "")], threads=count) as pools:
                least_seconds = self._load(pools, path, name)
                if count in self.measured:
                    seconds += workers.run_seconds(pools)
                if count in self.modelled:
                    replays.append(pools[0].submit(_replay, self.costs).result())
        one, last = seconds[0], replays[-1]
        times = [*seconds[1:], *(max(replay.seconds, least_seconds) for replay in replays)]
        cells = [
            f"{one * 1e3:.2f}",
            *(f"{one / time:.2f}" for time in times),
            f"{last.work_seconds / one:.2f}",
            "; ".join(f"{share:.0%} {_brief(label)}" for share, label in last.idle[:_CULPRITS]),
        ]
        return f"| {name} | {' | '.join(cells)} |"

    def _load(self, pools: Sequence[ProcessPoolExecutor], path: Path, name: str) -> float:
        """Returns the time that the modelled memory needs for a call."""
        workers.select(pools, path, name)
        return pools[0].submit(_load, name).result() / self.bytes_per_second


def run(files: Sequence[Path], match: str, most_threads: int, bandwidth: float) -> None:
    """Prints a Markdown table. ``bandwidth`` is that of the modelled memory, in GB/s."""
    if not 1 <= most_threads <= 1024:
        raise ValueError(f"--threads is {most_threads}, and must be from 1 to 1024")
    if not bandwidth > 0:
        raise ValueError(f"--bandwidth is {bandwidth:g}, and must be above 0")
    chosen = []
    for path in files or [comparison.BUILT_IN / "models.py"]:
        with workers.started([("tilecpu", "")]) as pools:
            chosen += [(path, name) for name in workers.select(pools, path, match)]
    if not chosen:
        raise ValueError(f"no workload has {match!r} in its name")
    table = _Table(*thread_counts(_usable_cpus(), most_threads), _thread_costs(), bandwidth * 1e9)
    hand_off, waking, rising = (cost * 1e6 for cost in table.costs)
    print(
        f"The model has memory of {bandwidth:g} GB/s. As measured here, a hand-off takes it "
        f"{hand_off:.2f} µs, and waking a thread {waking:.1f} µs, which then runs after "
        f"{rising:.1f} µs.\n\n{table.head()}",
        flush=True,
    )
    for path, name in chosen:
        print(table.row(path, name), flush=True)
