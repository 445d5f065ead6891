import ctypes
import dataclasses
from typing import Any

from tilerun import _library, _platforms
from tilerun._sim.counters import Counters


@dataclasses.dataclass(frozen=True, kw_only=True)
class LinkStats(Counters):
    """The bytes that have crossed a device's links. Subtract two to measure an interval."""

    bytes_from_host: int
    bytes_to_host: int
    bytes_from_peers: int
    bytes_from_remote: int
    bytes_to_remote: int


def link_stats(device: Any) -> LinkStats:
    """Returns the traffic of a ``jax.Device`` since JAX started. On ``tilecpu`` there is none.

    An array counts when it is asked for. What a run itself moves, such as the elements of feeds,
    counts by the end of that run.
    """
    if (platform := _platforms.behind(getattr(device, "platform", None))) is None:
        raise ValueError(f"link_stats needs a device of Tilerun, but was given {device!r}")
    names = [field.name for field in dataclasses.fields(LinkStats)]  # As in the C++ struct.
    counters = (ctypes.c_int64 * len(names))()
    ordinal = device.local_hardware_id
    _library.call("tilerun_link_stats", platform.encode(), ordinal, counters)
    return LinkStats(**dict(zip(names, counters, strict=True)))
