"""Processes that time workloads, one for each backend.

They take turns, so that drift in the machine's speed hits all alike. ``load`` and ``peaks`` are
for submitting to them.
"""

import contextlib
import dataclasses
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from tilerun import configure
from tilerun_bench import comparison

_ROUNDS = 3
_SECONDS_PER_ROUND = 0.12
_NAP_SECONDS, _MOST_NAPS = 0.01, 100


@dataclasses.dataclass
class FirstRun:
    compile_seconds: float
    results: list[np.ndarray]
    tolerance: float
    flops: float
    least_bytes: int  # Reading each argument and writing each result once.


class _Worker:
    """The state of a backend's process."""

    workloads: dict[str, tuple[str, Callable[[], Any]]]
    call: Callable[[], object]


def _start(platform: str, xla_flags: str, threads: int | None) -> None:
    os.environ.update(JAX_PLATFORMS=platform, XLA_FLAGS=xla_flags)
    configure(cache={"disabled": True})
    if threads is not None:
        configure(threads=threads)
    import jax

    jax.jit(lambda x: x + 1)(1.0).block_until_ready()


def _select(path: Path, match: str) -> dict[str, str]:
    """Returns the group of each workload."""
    _Worker.workloads = comparison.load(path, "WORKLOADS", match)
    return {name: group for name, (group, _) in _Worker.workloads.items()}


def load(name: str) -> FirstRun:
    return _compile(*_Worker.workloads[name][1]())


def _compile(fn: Callable[..., Any], args: tuple[Any, ...], tolerance: float) -> FirstRun:
    import jax

    args = jax.block_until_ready(jax.device_put(args))
    lowered = jax.jit(fn).lower(*args)
    began = time.perf_counter()
    compiled = lowered.compile()
    _Worker.call = lambda: jax.block_until_ready(compiled(*args))
    results = _Worker.call()
    # Work that a backend puts off until the first run counts as compiling.
    seconds = time.perf_counter() - began - time_call()
    analysis: Any = compiled.cost_analysis()
    return FirstRun(
        compile_seconds=max(seconds, 1e-4),
        results=[np.asarray(leaf) for leaf in jax.tree.leaves(results)],
        tolerance=tolerance,
        flops=analysis.get("flops", 0),
        least_bytes=sum(leaf.nbytes for leaf in jax.tree.leaves((args, results))),
    )


def adopt(call: Callable[[], object]) -> None:
    """In a backend's process, makes ``call`` the workload that is timed."""
    _Worker.call = call


def time_call() -> float:
    """In a backend's process."""
    began = time.perf_counter()
    _Worker.call()
    return time.perf_counter() - began


def _time_round(seconds: float = _SECONDS_PER_ROUND) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        times.append(time_call())
    _wait_until_idle()
    return statistics.median(times)


def _wait_until_idle() -> None:
    """Threads that spin after their work would slow the process whose turn is next."""
    for _ in range(_MOST_NAPS):
        began = time.process_time()
        time.sleep(_NAP_SECONDS)
        if time.process_time() - began < _NAP_SECONDS / 10:
            return


def peaks() -> tuple[float, float]:
    """Flops a second in a large f32 product, and bytes a second in a pass over 4 MiB."""
    x = np.ones((1024, 1024), np.float32)
    flops = _compile(lambda x: x @ x, (x,), 0).flops
    flops /= min(_time_round() for _ in range(_ROUNDS))
    moved = _compile(lambda x: x + 1, (x,), 0).least_bytes
    return flops, moved / min(_time_round() for _ in range(_ROUNDS))


@contextlib.contextmanager
def started(
    backends: Sequence[tuple[str, str]], threads: int | None = None
) -> Iterator[list[ProcessPoolExecutor]]:
    """A backend is a platform and its XLA_FLAGS. Its process starts with its first task."""
    context = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(ProcessPoolExecutor(1, context, _start, (*backend, threads)))
            for backend in backends
        ]


def select(pools: Sequence[ProcessPoolExecutor], path: Path, match: str) -> dict[str, str]:
    """Returns the group of each workload. If there is none, only the first process starts."""
    if groups := pools[0].submit(_select, path, match).result():
        for selecting in [pool.submit(_select, path, match) for pool in pools[1:]]:
            selecting.result()
    return groups


def run_seconds(
    pools: Sequence[ProcessPoolExecutor], seconds: float = _SECONDS_PER_ROUND, rounds: int = _ROUNDS
) -> list[float]:
    """Of the workload that each has loaded: the least of the rounds' medians."""
    medians = [
        [pool.submit(_time_round, seconds).result() for pool in pools] for _ in range(rounds)
    ]
    return [min(times) for times in zip(*medians, strict=True)]
