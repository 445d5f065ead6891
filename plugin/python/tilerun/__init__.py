"""Two platforms for JAX: ``tilecpu``, the real CPUs, and ``tilesim``, a simulated accelerator.

JAX finds both without this import. Choose one with ``JAX_PLATFORMS`` or ``jax.devices(name)``.

PYTEST_DONT_REWRITE, or pytest warns whenever this is imported before it loads our fixture.
"""

import importlib
from typing import TYPE_CHECKING

from tilerun._options import configure
from tilerun._sim.estimate import Estimate, estimate
from tilerun._sim.link import LinkStats, link_stats
from tilerun._sim.seed import reset_seed
from tilerun._sim.trace import TimeStats, drain_trace, time_stats

__all__ = [
    "Estimate",
    "FeedStats",
    "HaloArray",
    "HostEmbedding",
    "Infeed",
    "LinkStats",
    "Outfeed",
    "Report",
    "TimeStats",
    "configure",
    "drain_trace",
    "estimate",
    "export_executable",
    "link_stats",
    "register_platform",
    "reset_seed",
    "time_stats",
]

if TYPE_CHECKING:
    from tilerun._export import export_executable
    from tilerun._feeds.base import FeedStats
    from tilerun._feeds.host_embedding import HostEmbedding
    from tilerun._feeds.infeed import Infeed
    from tilerun._feeds.outfeed import Outfeed
    from tilerun._halos.array import HaloArray
    from tilerun._plugin import register_platform
    from tilerun._reports.report import Report
else:
    # These extend JAX, which a program that only has Tilerun installed must not feel.
    _ON_FIRST_USE = {
        "FeedStats": "_feeds.base",
        "HaloArray": "_halos.array",
        "HostEmbedding": "_feeds.host_embedding",
        "Infeed": "_feeds.infeed",
        "Outfeed": "_feeds.outfeed",
        "Report": "_reports.report",
        "export_executable": "_export",
        "register_platform": "_plugin",
    }

    def __getattr__(name: str) -> object:
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module 'tilerun' has no attribute {name!r}")
        from tilerun._plugin import needing_supported_jax

        with needing_supported_jax():
            return getattr(importlib.import_module(f"tilerun.{_ON_FIRST_USE[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
