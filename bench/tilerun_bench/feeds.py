"""``tilerun bench feeds``."""

import ctypes
import itertools
import time
from collections.abc import Callable, Iterator
from ctypes import c_double, c_int, c_int64, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.experimental import io_callback

from tilerun import Infeed, Outfeed

_PAYLOADS = {4: "4 B", 64: "64 B", 4 << 10: "4 KiB", 64 << 10: "64 KiB", 1 << 20: "1 MiB"}
_PAYLOADS[16 << 20] = "16 MiB"
_FEED_COUNTS = (1, 4, 16)
_TRANSPORTS = ("memcpy", "infeed", "Boost queue", "mutex queue")  # As feeds::Transport.
_MAX_PAYLOAD_IN_FLIGHT = 16 << 20  # Over all feeds, which keeps the memory under 200 MB.
_REPEATS = 5

_ARGUMENT_TYPES = {
    "tilerun_feeds_measure": (c_int, c_int64, c_int, c_double, c_void_p),
    "tilerun_feeds_soak": (c_int64, c_uint64, c_void_p),
}


def run(seconds: float) -> None:
    """Prints all measurements. Each row of queues takes about ``seconds``."""
    jax.config.update("jax_platforms", "cpu,tilecpu")
    _between_threads(seconds)
    with jax.default_device(jax.devices("tilecpu")[0]):
        _round_trips(seconds)
        _large_elements(seconds)
        _idle(seconds)


def soak(elements: int) -> None:
    report, seed = (ctypes.c_int64 * 3)(), time.time_ns()
    totals, start, step = np.zeros(3, np.int64), time.perf_counter(), 5_000_000
    print(f"Sending {elements:,} checksummed elements, with seed {seed}", flush=True)
    for done in range(0, elements, step):  # In steps, so that Ctrl-C gets through.
        _call("tilerun_feeds_soak", min(step, elements - done), seed + done, report)
        totals += list(report)
    rounds, stalls, cancels = totals
    print(
        f"All arrived intact and in order, in {time.perf_counter() - start:.1f} s: "
        f"{rounds:,} sets of feeds, {stalls:,} stalls, {cancels:,} cancelled calls"
    )


def _call(name: str, *arguments: Any) -> None:
    """One of bench/feeds_api.cc."""
    function = ctypes.CDLL(str(Path(__file__).with_name("libtilerun_bench.so")))[name]
    function.argtypes, function.restype = _ARGUMENT_TYPES[name], ctypes.c_char_p
    if error := function(*arguments):
        raise RuntimeError(error.decode())


def _between_threads(seconds: float) -> None:
    print("From threads to one reader. Latency is through one empty queue.")
    print(f"{'PAYLOAD':8} FEEDS  {'THROUGH':12} {'ELEMENTS/S':>13} {'GB/S':>8}", end="")
    print(f" {'MEDIAN µS':>10} {'P99 µS':>10}")
    for (size, payload), feeds in itertools.product(_PAYLOADS.items(), _FEED_COUNTS):
        if size * feeds > _MAX_PAYLOAD_IN_FLIGHT:
            continue
        for name, (rate, *latencies) in _transports(size, feeds, seconds):
            times = "".join(f" {latency * 1e6:10.2f}" for latency in latencies if latency)
            figures = f"{rate:13,.0f} {rate * size / 1e9:8.3f}{times}"
            print(f"{payload:8} {feeds:5}  {name:12} {figures}", flush=True)


def _transports(size: int, feeds: int, seconds: float) -> Iterator[tuple[str, list[float]]]:
    for number, name in enumerate(_TRANSPORTS):
        if feeds == 1 or name != "memcpy":
            result = (ctypes.c_double * 3)()
            _call("tilerun_feeds_measure", number, size, feeds, seconds, result)
            yield name, list(result)
    if feeds == 1:
        yield "io_callback", _callback_source(size, seconds)


def _callback_source(size: int, seconds: float) -> list[float]:
    """A scan on XLA:CPU that gets each element from a callback. Its latency is a step's time."""
    element, calls = np.ones(size, np.uint8), []

    def produce() -> Any:
        calls.append(time.perf_counter())
        return element

    spec = jax.ShapeDtypeStruct(element.shape, element.dtype)
    steps = max(int(seconds / (50e-6 + size * 1e-9)), 10)
    with jax.default_device(jax.devices("cpu")[0]):
        _loop(lambda: io_callback(produce, spec, ordered=True), steps)()
    gaps = np.diff(calls)
    return [1 / gaps.mean(), *np.percentile(gaps, [50, 99])]


def _loop(step: Callable[..., Any], steps: int) -> Callable[..., float]:
    """Compiles a scan of ``step`` over some feeds. Calling the result gives its steps a second."""

    @jax.jit
    def program(*feeds: Any) -> Any:
        return lax.scan(lambda total, _: (total + step(*feeds)[0], None), 0.0, length=steps)[0]

    def rate(*feeds: Any) -> float:
        start = time.perf_counter()
        program(*feeds).block_until_ready()
        return steps / (time.perf_counter() - start)

    return rate


def _forward(feed: Infeed, out: Outfeed) -> Any:
    element = feed.dequeue()
    out.enqueue(element)
    return element


def _round_trips(seconds: float) -> None:
    element = np.ones(16, np.float32)
    steps = min(max(int(seconds * 2e6), 1000), 1_000_000)  # They fit in a default outfeed.

    def best(steps: int, source: Callable[[], Any]) -> float:
        loop, rates = _loop(_forward, steps), []
        for _ in range(_REPEATS + 1):
            with Infeed(source()) as feed, Outfeed() as out:
                rates.append(loop(feed, out))
        return max(rates)

    with jax.default_device(jax.devices("cpu")[0]):
        loop = _loop(lambda: io_callback(lambda x: x, element, element, ordered=True), steps // 200)
        rates = {"io_callback on XLA:CPU": max(loop() for _ in range(_REPEATS + 1))}
    array = np.tile(element, (steps, 1))
    rates["feeds, from an array"] = best(steps, lambda: array)
    rates["feeds, from a generator"] = best(steps // 5, lambda: (row for row in array))
    print(f"\nA scan that takes and gives 64 bytes a step, best of {_REPEATS}:")
    for name, rate in rates.items():
        print(f"{name:26} {rate:13,.0f} steps/s {rate / rates['io_callback on XLA:CPU']:8.1f}x")


def _large_elements(seconds: float) -> None:
    array = np.ones((min(int(seconds * 1280) + 4, 256), 1 << 18), np.float32)
    sink, loop = np.empty_like(array[0]), _loop(Infeed.dequeue, len(array))

    def copy() -> float:
        start = time.perf_counter()
        for row in array:
            np.copyto(sink, row)
        return len(array) / (time.perf_counter() - start)

    def through(source: Any, **options: Any) -> float:
        with Infeed(source, **options) as feed:
            return loop(feed)

    ways: dict[str, Callable[[], float]] = {
        "memcpy": copy,
        "an array": lambda: through(array),
        "an array, prefetch=4": lambda: through(array, prefetch=4),
        "a generator": lambda: through(row for row in array),
    }
    through(array)
    rates = {name: max(way() for _ in range(_REPEATS)) for name, way in ways.items()}
    print(f"\nA scan that takes 1 MiB a step, best of {_REPEATS}:")
    for name, rate in rates.items():
        print(f"{name:26} {rate * sink.nbytes / 1e9:13.2f} GB/s    {rate / rates['memcpy']:8.0%}")


def _idle(seconds: float) -> None:
    rows = np.ones((100_000, 16), np.float32)
    with Infeed(rows, prefetch=4), Infeed(iter(rows)), Outfeed():
        time.sleep(0.2)  # For the queues to fill.
        used, start = time.process_time(), time.perf_counter()
        time.sleep(10 * seconds)
        share = (time.process_time() - used) / (time.perf_counter() - start)
    print(f"\nThree idle feeds use {share:.2%} of a core.")
