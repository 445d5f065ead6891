"""Lets ``numpyro.set_platform()`` accept our platforms in ``JAX_PLATFORMS``.

It checks that variable against a list of its own, and scripts call it before JAX has loaded any
plugin. So tilerun.pth brings this in as Python starts, and only if the variable names one of ours.
"""

import functools
import importlib.util
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def adapt_on_import() -> None:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


class _Finder:
    @staticmethod
    def find_spec(name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name != "numpyro.util":
            return None
        sys.meta_path.remove(_Finder)
        spec: Any = importlib.util.find_spec(name)
        if spec is not None:
            spec.loader.exec_module = functools.partial(_adapt, spec.loader.exec_module)
        return spec


def _adapt(execute: Callable[[ModuleType], None], module: Any) -> None:
    execute(module)
    original = module.set_platform

    @functools.wraps(original)
    def set_platform(platform: str | None = None) -> None:
        listed = os.environ.get("JAX_PLATFORMS", "")
        if platform is None and "tile" in listed:
            module.jax.config.update("jax_platforms", listed)
        else:
            original(platform)

    module.set_platform = set_platform
