"""``tilerun bench models``: whole models on tilecpu, beside the runtimes that are installed."""

import collections
import dataclasses
import importlib
from types import ModuleType

import numpy as np

from tilerun_bench import comparison, peers, resident, workers

_BEST = "**The best peer**"


@dataclasses.dataclass
class _Row:
    """One model in one runtime. What a runtime does not tell is None, or empty."""

    seconds: float = 0
    compile_seconds: float | None = None
    held_bytes: int | None = None
    results: list[np.ndarray] = dataclasses.field(default_factory=list)
    tolerance: float = 0


def _module_of(runtime: peers.Runtime) -> ModuleType:
    return importlib.import_module(f"{peers.__name__}.{runtime.module}")


def _load(runtime: peers.Runtime, name: str) -> _Row | None:
    """Runs in the runtime's own process."""
    import jax

    module = _module_of(runtime)
    before = resident.settled_bytes()
    if (model := module.load(name)) is None:
        return None
    results = [np.asarray(leaf).copy() for leaf in jax.tree.leaves(model.run())]
    before += sum(result.nbytes for result in results)
    peak = resident.peak_bytes_during(model.run)
    workers.adopt(model.run)
    return _Row(0, model.compile_seconds, peak and peak - before, results, model.tolerance)


def _race(name: str, runtimes: list[peers.Runtime]) -> dict[peers.Runtime, _Row]:
    """Each model gets new processes, so that it inherits no memory."""
    libraries = [runtime for runtime in runtimes if runtime.program is None]
    rows, busy = {}, []
    with workers.started([(runtime.platform, "") for runtime in libraries]) as pools:
        for runtime, pool in zip(libraries, pools, strict=True):
            if row := pool.submit(_load, runtime, name).result():
                rows[runtime] = row
                busy.append(pool)
        ours, xla = rows[peers.TILECPU], rows[peers.XLA]
        comparison.check_results(name, ours.results, xla.results, xla.tolerance)
        for row, seconds in zip(rows.values(), workers.run_seconds(busy), strict=True):
            row.seconds = seconds
    for runtime in runtimes:
        if runtime.program and (seconds := _module_of(runtime).seconds(name)):
            rows[runtime] = _Row(seconds)
    return rows


def _cells(row: _Row, ours: _Row) -> list[str]:
    difference = ""
    if row.results and row is not ours:
        mine, theirs = ours.results[0], row.results[0]
        difference = f"{np.abs(theirs - mine).max() / np.abs(mine).max():.0e}"
    return [
        f"{row.seconds * 1e3:.2f}",
        "" if row is ours else f"{row.seconds / ours.seconds:.2f}",
        "" if row.compile_seconds is None else f"{row.compile_seconds:.2f}",
        "" if row.held_bytes is None else f"{row.held_bytes / 1e6:.0f}",
        difference,
    ]


def summary(speeds: dict[str, dict[str, float]]) -> str:
    """Takes tilecpu's speed beside each peer, by peer and then by model."""
    best: dict[str, float] = {}
    for by_model in speeds.values():
        best |= {name: min(speed, best.get(name, speed)) for name, speed in by_model.items()}
    lines = ["| Speed beside | Models | Geometric mean | Median | Worst | Worst model |"]
    lines.append("|---|--:|--:|--:|--:|---|")
    for peer, by_model in (speeds | {_BEST: best}).items():
        measures = comparison.MEASURES.values()
        figures = " | ".join(f"{measure(by_model.values()):.2f}" for measure in measures)
        worst = min(by_model, key=by_model.__getitem__)
        lines.append(f"| {peer} | {len(by_model)} | {figures} | {worst} |")
    return "\n".join(lines)


def _choose_peers(names: list[str] | None) -> list[peers.Runtime]:
    chosen = []
    for name in peers.OPTIONAL if names is None else dict.fromkeys(names):
        if (runtime := peers.OPTIONAL.get(name)) is None:
            raise ValueError(f"there is no peer {name!r}; choose from {', '.join(peers.OPTIONAL)}")
        if not (missing := " and ".join(runtime.missing())):
            chosen.append(runtime)
        elif names is None:
            print(f"{runtime.title} is left out, as it needs {missing}.\n")
        else:
            raise ValueError(f"{runtime.title} needs {missing}")
    return chosen


def run(match: str, peer_names: list[str] | None) -> None:
    """Prints two Markdown tables. With no list of peers, it takes those that are installed."""
    if not (names := comparison.load(comparison.BUILT_IN / "models.py", "WORKLOADS", match)):
        raise ValueError(f"no model has {match!r} in its name")
    runtimes = [peers.TILECPU, peers.XLA, *_choose_peers(peer_names)]
    speeds: dict[str, dict[str, float]] = collections.defaultdict(dict)
    print("| Model | Runtime | ms | Speed | Compile, s | MB | Difference |")
    print("|---|---|--:|--:|--:|--:|--:|", flush=True)
    for name in names:
        rows = _race(name, runtimes)
        ours = rows[peers.TILECPU]
        for runtime, row in rows.items():
            print(f"| {name} | {runtime.title} | {' | '.join(_cells(row, ours))} |", flush=True)
            if row is not ours:
                speeds[runtime.title][name] = row.seconds / ours.seconds
    print(f"\n{summary(speeds)}")
