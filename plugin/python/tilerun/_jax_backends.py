"""JAX's private table of backends. Every program that has Tilerun installed imports this.

``jax.extend`` has public names for some of it. But importing that takes 40 ms, and adds to what JAX
keys its traces by, so the ``jit`` that starts the backends would be compiled twice.
"""

from collections.abc import Callable
from typing import Any

from jax._src import xla_bridge
from jax._src.xla_bridge import register_backend_factory

__all__ = ["add_backend", "cpu_factory", "register_backend_factory"]


def add_backend(name: str, client: Any) -> None:
    """Makes ``name`` find ``client`` too. Only a backend's factory may call, under JAX's lock."""
    xla_bridge._backends[name] = client


def cpu_factory() -> Callable[[], Any]:
    """What starts XLA:CPU."""
    return xla_bridge.make_cpu_client
