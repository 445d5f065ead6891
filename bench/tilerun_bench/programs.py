"""``tilerun bench programs``: run and compile times on tilecpu, beside XLA:CPU's."""

from pathlib import Path

from tilerun_bench import comparison, workers

_BUILT_IN = [comparison.BUILT_IN / name for name in ("standard.py", "further.py")]
# The flags that recover most of XLA:CPU's known losses on loops and reductions.
_TUNED_FLAGS = (
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"
    " --xla_cpu_experimental_ynn_fusion_type="
)
_BACKENDS = [("tilecpu", ""), ("cpu", ""), ("cpu", _TUNED_FLAGS)]


def _race(path: Path, match: str) -> int:
    """Prints a Markdown table, and returns how many workloads it has."""
    ratios = []
    with workers.started(_BACKENDS) as pools:
        if not (groups := workers.select(pools, path, match)):
            return 0
        peak_flops, peak_bytes = pools[0].submit(workers.peaks).result()
        print(f"Peaks: {peak_flops / 1e9:.0f} GFLOP/s in f32, and {peak_bytes / 1e9:.0f} GB/s.\n")
        print("| Workload | Group | ms | Run | Run, tuned too | Compile | Of peak |")
        print("|---|---|--:|--:|--:|--:|--:|")
        for name, group in groups.items():
            ours, stock, _ = (pool.submit(workers.load, name).result() for pool in pools)
            comparison.check_results(name, ours.results, stock.results, stock.tolerance)
            mine, plain, tuned = workers.run_seconds(pools)
            row = (
                plain / mine,
                min(plain, tuned) / mine,
                stock.compile_seconds / ours.compile_seconds,
            )
            ratios.append(row)
            least = max(ours.flops / peak_flops, ours.least_bytes / peak_bytes)
            share = f"{least / mine:.0%}" if group in ("dense", "memory") else ""
            print(f"| {name} | {group} | {mine * 1e3:.2f} | {_cells(row)} | {share} |", flush=True)
    for title, measure in comparison.MEASURES.items():
        print(f"| **{title}** | | | {_cells(tuple(map(measure, zip(*ratios, strict=True))))} | |")
    print()
    return len(ratios)


def _cells(ratios: tuple[float, ...]) -> str:
    return " | ".join(f"{ratio:.2f}" for ratio in ratios)


def run(paths: list[Path], match: str) -> None:
    if sum(_race(path, match) for path in paths or _BUILT_IN) == 0:
        raise ValueError(f"no workload has {match!r} in its name")
