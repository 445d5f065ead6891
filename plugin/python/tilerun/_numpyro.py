"""Lets ``numpyro.set_platform()`` accept our platforms in ``JAX_PLATFORMS``.

It checks that variable against a list of its own, and scripts call it before JAX has loaded any
plugin. So tilerun.pth brings this in as Python starts, and only if the variable names one of ours.
"""

import functools
import os
from typing import Any

from tilerun._after_import import after_import


@functools.cache
def adapt_on_import() -> None:
    after_import("numpyro.util", _adapt)


def _adapt(module: Any) -> None:
    original = module.set_platform

    @functools.wraps(original)
    def set_platform(platform: str | None = None) -> None:
        listed = os.environ.get("JAX_PLATFORMS", "")
        if platform is None and "tile" in listed:
            module.jax.config.update("jax_platforms", listed)
        else:
            original(platform)

    module.set_platform = set_platform
