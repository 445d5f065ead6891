"""The models as they are written, on JAX's default platform."""

import time
from typing import Any

import jax

from tilerun_bench.peers import Loaded, family_of
from tilerun_bench.workloads import models


def load(name: str) -> Loaded:
    fn, arrays, tolerance = models.WORKLOADS[name][1]()
    args = list(jax.block_until_ready(jax.device_put(arrays)))
    # As a server would, a decoder donates its cache, which is its second argument and result.
    donated = [1] if family_of(name) == "llama" else []
    lowered = jax.jit(fn, donate_argnums=donated).lower(*args)
    began = time.perf_counter()
    compiled = lowered.compile()
    seconds = time.perf_counter() - began

    def run() -> Any:
        results = jax.block_until_ready(compiled(*args))
        for position in donated:
            args[position] = results[position]
        return results

    return Loaded(run, seconds, tolerance)
