"""``tilerun bench simulator``: the wall time of tilesim, beside tilecpu's."""

import statistics
import time

from tilerun_bench import comparison, workers

_REFUSED_SIDE = 16384


def _refusal_seconds() -> float:
    import jax

    x = jax.ShapeDtypeStruct((_REFUSED_SIDE, _REFUSED_SIDE), "float32")
    began = time.perf_counter()
    try:
        jax.jit(jax.numpy.matmul).lower(x, x).compile({"sim.model": "mk2"})
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        return time.perf_counter() - began
    raise RuntimeError("a product that is too large for mk2 was not refused")


def run() -> None:
    """Prints a Markdown table."""
    ratios = []
    with workers.started([("tilesim", ""), ("tilecpu", "")]) as pools:
        print("| Workload | tilesim, ms | tilecpu, ms | Run | Compile |\n|---|--:|--:|--:|--:|")
        for name in workers.select(pools, comparison.BUILT_IN / "standard.py", ""):
            sim, cpu = (pool.submit(workers.load, name).result() for pool in pools)
            sim_seconds, cpu_seconds = workers.run_seconds(pools)
            ratios.append((sim_seconds / cpu_seconds, sim.compile_seconds / cpu.compile_seconds))
            cells = (sim_seconds * 1e3, cpu_seconds * 1e3, *ratios[-1])
            print(f"| {name} | {' | '.join(f'{cell:.2f}' for cell in cells)} |", flush=True)
        running, compiling = map(statistics.geometric_mean, zip(*ratios, strict=True))
        print(f"| **Geometric mean** | | | {running:.2f} | {compiling:.2f} |\n")
        seconds = pools[0].submit(_refusal_seconds).result()
        print(f"Refusing an f32 product with sides of {_REFUSED_SIDE:,} took {seconds:.3f} s.")
