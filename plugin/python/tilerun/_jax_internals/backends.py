"""JAX's private table of backends. Every program that has Tilerun installed imports this.

``jax.extend`` has public names for some of it. But importing that takes 40 ms, and adds to what JAX
keys its traces by, so the ``jit`` that starts the backends would be compiled twice.
"""

import threading
from collections.abc import Callable, Iterator
from typing import Any

from jax._src import xla_bridge
from jax._src.xla_bridge import register_backend_factory

__all__ = [
    "add_backend",
    "cpu_factory",
    "have_started",
    "register_backend_factory",
    "start_on_first_use",
]


def add_backend(name: str, client: Any) -> None:
    """Makes ``name`` find ``client`` too. Only a backend's factory may call."""
    xla_bridge._backends[name] = client


def have_started() -> bool:
    """Unlike JAX's own test, this takes no lock, so a plugin may call while JAX finds it."""
    return bool(xla_bridge._backends)


def cpu_factory() -> Callable[[], Any]:
    """What starts XLA:CPU."""
    return xla_bridge.make_cpu_client


def start_on_first_use(platform: str, start: Callable[[], Any]) -> None:
    """Has the first lookup of ``platform`` start it. JAX itself starts all backends or none.

    This replaces no function of JAX. The name becomes an alias of itself, which JAX has to expand.
    """
    xla_bridge._alias_to_platforms[platform] = _Unstarted(platform, start)


class _Unstarted(list[str]):
    _lock = threading.RLock()

    def __init__(self, platform: str, start: Callable[[], Any]) -> None:
        super().__init__([platform])
        self._start: Callable[[], Any] | None = start

    def __iter__(self) -> Iterator[str]:
        platform = self[0]
        with self._lock:
            # A start looks the name up too. With no backend, JAX is about to start them all anew.
            if (start := self._start) is not None and xla_bridge._backends:
                self._start = None
                try:
                    add_backend(platform, start())
                except Exception as error:
                    self._start = start
                    raise RuntimeError(f"Backend '{platform}' failed to start: {error}") from error
                del xla_bridge._alias_to_platforms[platform]
        return super().__iter__()
