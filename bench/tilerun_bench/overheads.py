"""``tilerun bench overheads``: calls, eager ops, memory and long programs, beside XLA:CPU's."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tilerun import configure
from tilerun_bench import comparison
from tilerun_bench.workloads import standard

_ROUNDS = 15
_TRAINING = ("mlp_train", "transformer_train", "cnn_train", "gru_grad")


def _seconds(fn: Callable[..., object], *args: object) -> float:
    began = time.perf_counter()
    jax.block_until_ready(fn(*args))
    return time.perf_counter() - began


def _tiny_call(device: Any, _: int) -> float:
    step, x = jax.jit(lambda x: x + 1), jax.device_put(np.ones(4, np.float32), device)

    def call_often() -> None:
        for _ in range(2000):
            step(x).block_until_ready()

    step(x)
    return _seconds(call_often) / 2000 * 1e6


def _first_eager_op(device: Any, turn: int) -> float:
    x = jax.device_put(np.ones((3, 5 + turn), np.float32), device)
    return statistics.mean(_seconds(op, x) for op in (jnp.exp, jnp.sum, jnp.transpose)) * 1e3


def _peak_megabytes(device: Any, workload: str) -> float:
    fn, args, _ = standard.WORKLOADS[workload][1]()
    return comparison.peak_bytes(jax.jit(fn).lower(*jax.device_put(args, device)).compile()) / 1e6


def _compile_seconds(device: Any, layers: int) -> float:
    """Every layer has shapes of its own, so that none shares another's kernels."""

    def network(x: Array) -> Array:
        for layer in range(layers):
            x = jax.nn.softmax(jnp.tanh(jnp.pad(x, ((0, 0), (0, 1))) * (layer + 1)))
        return x

    x = jax.device_put(np.ones((16, 64), np.float32), device)
    return min(_seconds(jax.jit(lambda x: network(x)).lower(x).compile) for _ in range(2))


def run() -> None:
    """Prints a Markdown table."""
    configure(cache={"disabled": True})
    jax.config.update("jax_platforms", "cpu,tilecpu")
    devices = jax.devices("tilecpu")[0], jax.devices("cpu")[0]

    def show(name: str, figures: Any) -> None:
        ours, theirs = figures
        print(f"| {name} | {ours:.3g} | {theirs:.3g} | {ours / theirs:.2f} |", flush=True)

    print("| Cost | tilecpu | XLA:CPU | Ratio |\n|---|--:|--:|--:|")
    for name, measure in (
        ("Calling a tiny `jit` and waiting, µs", _tiny_call),
        ("The first call of an eager op, ms", _first_eager_op),
    ):
        rounds = [[measure(device, turn) for device in devices] for turn in range(_ROUNDS)]
        show(name, np.median(rounds, axis=0))
    for workload in _TRAINING:
        show(f"Peak memory of {workload}, MB", [_peak_megabytes(d, workload) for d in devices])
    growth = [_compile_seconds(device, 100) / _compile_seconds(device, 10) for device in devices]
    show("Compile time of 100 layers over that of 10", growth)
