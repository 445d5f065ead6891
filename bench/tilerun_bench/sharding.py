"""``tilerun bench sharding``: programs on 8 tilecpu devices, beside 8 of XLA:CPU's."""

import statistics
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tilerun import configure
from tilerun_bench import comparison, traffic

_BUILT_IN = comparison.BUILT_IN / "sharded.py"
_DEVICES = 8
_ROUNDS = 3
_CALLS_PER_ROUND = 9


class _Program:
    """One case, compiled for one platform."""

    def __init__(self, platform: str, builder: Callable[[], Any]) -> None:
        with jax.default_device(jax.devices(platform)[0]):
            fn, self._args, self.tolerance = builder()
            self._compiled = jax.jit(fn).lower(*self._args).compile()
        self.held = comparison.peak_bytes(self._compiled)
        self.sent = traffic.bytes_sent(self._compiled.as_text() or "", _DEVICES)
        self.results = jax.device_get(jax.tree.leaves(self._call()))

    def _call(self) -> Any:
        return jax.block_until_ready(self._compiled(*self._args))

    def seconds(self) -> float:
        return statistics.median(timeit.repeat(self._call, number=1, repeat=_CALLS_PER_ROUND))


def _row(name: str, builder: Callable[[], Any]) -> str:
    ours, theirs = _Program("tilecpu", builder), _Program("cpu", builder)
    comparison.check_results(name, ours.results, theirs.results, ours.tolerance)
    mine, plain = np.min([(ours.seconds(), theirs.seconds()) for _ in range(_ROUNDS)], axis=0)
    cells = [
        f"{ours.sent:,.0f} | {_ratio(ours.sent, theirs.sent)}",
        f"{ours.held:,} | {_ratio(ours.held, theirs.held)}",
        f"{mine * 1e3:.2f} | {_ratio(mine, plain)}",
    ]
    return f"| {name} | {' | '.join(cells)} |"


def _ratio(ours: float, theirs: float) -> str:
    return f"{ours / theirs:.2f}" if theirs else ("inf" if ours else "1.00")


def run(paths: list[Path], match: str) -> None:
    """Prints a Markdown table. All figures are for one device, and lower ratios are better."""
    configure(device_count=_DEVICES, cache={"disabled": True})
    jax.config.update("jax_platforms", "tilecpu,cpu")
    jax.config.update("jax_num_cpu_devices", _DEVICES)
    tables = (comparison.load(path, "CASES", match) for path in paths or [_BUILT_IN])
    if not (cases := [case for table in tables for case in table.items()]):
        raise ValueError(f"no case has {match!r} in its name")
    print("| Program | Bytes sent | Of XLA's | Peak bytes | Of XLA's | ms | Of XLA's |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, builder in cases:
        print(_row(name, builder), flush=True)
