"""``tilerun bench cache``: a miss and a hit of the executable cache, each in a new process."""

import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from tilerun import _library, configure

_ROUNDS = 3
_WORKLOAD = "transformer_train"


def _compile_milliseconds(platform: str, cache: dict[str, object]) -> float:
    """Of the first compile in this process, so that the start of LLVM counts."""
    os.environ["JAX_PLATFORMS"] = platform
    configure(cache=cache)
    import jax

    from tilerun_bench.workloads import standard

    fn, args, _ = standard.WORKLOADS[_WORKLOAD][1]()
    lowered = jax.jit(fn).lower(*args)
    began = time.perf_counter()
    lowered.compile()
    return (time.perf_counter() - began) * 1e3


def _in_new_process(platform: str, cache: dict[str, object]) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_compile_milliseconds, platform, cache).result()


def _round(platform: str) -> list[float]:
    with tempfile.TemporaryDirectory() as directory:
        return [
            _in_new_process(platform, {"directory": directory, "disabled": disabled})
            for disabled in (True, False, False)
        ]


def run() -> None:
    """Prints a Markdown table."""
    print(f"| Compiling {_WORKLOAD}, ms | No cache | Miss | Hit |\n|---|--:|--:|--:|")
    for platform in _library.PLATFORMS:
        rounds = [_round(platform) for _ in range(_ROUNDS)]
        medians = (f"{statistics.median(times):.0f}" for times in zip(*rounds, strict=True))
        print(f"| {platform} | {' | '.join(medians)} |", flush=True)
