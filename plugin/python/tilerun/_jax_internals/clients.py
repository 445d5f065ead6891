"""Opening our devices, and XLA:CPU's for callbacks."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax.interpreters.batching

from tilerun._after_import import after_import

_profiled: list[str] = []


def make_client(platform: str, library: Path, alias: str = "") -> Any:
    """Loads the PJRT plugin for ``platform``, and opens its devices, perhaps under another name."""
    from jax._src import distributed, xla_bridge
    from jax._src.lib import xla_client

    if not xla_client.pjrt_plugin_loaded(platform):
        api = xla_client.load_pjrt_plugin_dynamically(platform, str(library))
        if not _profiled:  # One profiler has the rows of all our platforms.
            _profiled.append(platform)
            xla_bridge._profiler.register_plugin_profiler(api)
    coordinator = distributed.global_state.coordinator_address or ""
    options = {"platform": platform, "alias": alias, "coordinator": coordinator}
    return xla_bridge.make_pjrt_c_api_client(platform, options)


def start_cpu_for_callbacks(after_start: Callable[[], None]) -> None:
    """Starts the CPU backend when a callback asks for it, even if JAX_PLATFORMS leaves it out."""
    from jax._src import xla_bridge
    from jax._src.lib import xla_client

    original, lock = xla_bridge.local_devices, threading.Lock()

    @functools.wraps(original)
    def local_devices(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get("backend") == "cpu" and "cpu" not in xla_bridge.backends():
            with lock:
                if "cpu" not in xla_bridge._backends:
                    # JAX's own client would wait for other processes, which may run no callback.
                    alone = not jax.distributed.is_initialized()
                    start = xla_bridge.make_cpu_client if alone else xla_client.make_cpu_client
                    xla_bridge._backends["cpu"] = start()
                    after_start()
        return original(*args, **kwargs)

    xla_bridge.local_devices = local_devices


@functools.cache
def leave_cluster_quietly() -> None:
    """Turns jaxlib's warnings off once this process leaves a job of several.

    The client of a plugin watches the coordinator for as long as any array holds it, and would
    report each second that the coordinator has gone.
    """
    from jax._src import distributed
    from jax._src.lib import utils

    state: Any = distributed.global_state
    original, set_level = state.shutdown, utils.absl_set_min_log_level

    def shutdown() -> None:
        if jax.distributed.is_initialized():
            set_level(max(int(os.environ.get("TF_CPP_MIN_LOG_LEVEL", "0")), 2))
        original()

    state.shutdown = shutdown


class Renamed:
    """A backend as it is, but for its platform's name."""

    def __init__(self, backend: Any, platform: str) -> None:
        self.platform = platform
        self._backend = backend

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)


def thread_owners() -> list[Any]:
    """JAX's objects that join threads when they are destroyed. This takes no lock."""
    from jax._src import xla_bridge
    from jax._src.interpreters import mlir

    return [*xla_bridge._backends.values(), mlir.global_thread_pool]


def colocate_python_on(devices: Callable[[], Sequence[Any]]) -> None:
    """Has ``colocated_python`` find those of ``devices()`` by their ids, if there are any."""

    def adapt(serialization: Any) -> None:
        original = getattr(serialization, "_get_cpu_device_map", dict)
        serialization._get_cpu_device_map = lambda: {d.id: d for d in devices()} or original()

    after_import("jax.experimental.colocated_python.serialization", adapt)
