"""What the benchmarks that run programs beside XLA:CPU have in common."""

import runpy
import statistics
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

BUILT_IN = Path(__file__).with_name("workloads")
# What sums up a set of speeds.
MEASURES: dict[str, Callable[[Collection[float]], float]] = {
    "Geometric mean": statistics.geometric_mean,
    "Median": statistics.median,
    "Worst": min,
}


def load(path: Path, table: str, match: str) -> dict[str, Any]:
    """Runs a file, and returns the entries of its ``table`` whose names contain ``match``."""
    if not path.is_file():
        raise ValueError(f"there is no file at {path}")
    names = runpy.run_path(str(path))
    if table not in names:
        raise ValueError(f"{path} does not define {table}")
    return {name: entry for name, entry in names[table].items() if match in name}


def agree(ours: Sequence[Any], theirs: Sequence[Any], tolerance: float) -> bool:
    """Floats must be within ``tolerance`` of XLA's largest, and all else equal."""

    def is_close(got: Any, expected: Any) -> bool:
        wide = expected.astype(np.result_type(expected.dtype, np.float64))
        exact = expected.dtype.kind in "biu"
        slack = 0 if exact else tolerance * np.abs(wide[np.isfinite(wide)]).max(initial=0)
        return np.allclose(got.astype(wide.dtype), wide, rtol=0, atol=slack, equal_nan=True)

    return all(is_close(*pair) for pair in zip(ours, theirs, strict=True))


def check_results(name: str, ours: Sequence[Any], theirs: Sequence[Any], tolerance: float) -> None:
    if not agree(ours, theirs, tolerance):
        raise RuntimeError(f"{name}: the results of tilecpu and XLA:CPU differ")


def peak_bytes(compiled: Any) -> int:
    """A device's arguments, results and temporaries."""
    use = compiled.memory_analysis()
    total = use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes
    return total - use.alias_size_in_bytes
