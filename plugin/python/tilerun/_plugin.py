"""The entry point through which JAX finds Tilerun."""

import contextlib
import functools
import logging
import os
import re
from collections.abc import Iterator
from typing import Any

import jax

from tilerun import _library, _platforms

_OLDEST_JAX = (0, 10, 2)
# JAX's default is the backend of the highest priority, and its CPU backend has 0.
_PRIORITY = -100


def initialize() -> None:
    """Registers both platforms. JAX calls this once, whichever platforms it is going to use.

    All else waits until the user lists a platform or asks for one, so that a program which never
    names ours does not feel them.
    """
    try:
        from tilerun._jax_backends import register_backend_factory
    except ImportError as error:
        # There will be no platform to ask for, so this is the only chance to say why.
        logging.getLogger("tilerun").warning(_too_old() or _changed(error))
        return
    for platform in _library.PLATFORMS:
        start = functools.partial(_start_if_listed, platform)
        register_backend_factory(platform, start, priority=_PRIORITY, fail_quietly=True)
    if _should_stand_in():  # A library may have JAX start "cpu" and nothing else.
        register_backend_factory("cpu", _start_cpu, priority=0, fail_quietly=False)


@contextlib.contextmanager
def needing_supported_jax() -> Iterator[None]:
    """For code that imports JAX's internals: under a JAX that lacks them, the error says so."""
    if problem := _too_old():
        raise RuntimeError(problem)
    try:
        yield
    except (AttributeError, ImportError) as error:
        raise RuntimeError(_changed(error)) from error


def _too_old() -> str | None:
    if jax.__version_info__ >= _OLDEST_JAX:
        return None
    oldest = ".".join(map(str, _OLDEST_JAX))
    return f"Tilerun needs JAX {oldest} or newer, but this is {jax.__version__}"


def _changed(error: Exception) -> str:
    return f"Tilerun does not support JAX {jax.__version__}: {error}"


def _should_stand_in() -> bool:
    """Whether the user listed tilecpu and not cpu. A library may have asked for "cpu" since."""
    listed = jax.config.values["jax_platforms"] or ""
    if listed == "cpu":
        listed = os.environ.get("JAX_PLATFORMS", "")
    names = listed.split(",")
    return "tilecpu" in names and "cpu" not in names


def _requested_cpu_device_count() -> int | None:
    """What XLA:CPU would go by."""
    if (count := jax.config.values["jax_num_cpu_devices"]) >= 0:
        return int(count)
    counts = re.findall(
        r"--xla_force_host_platform_device_count=(\d+)", os.environ.get("XLA_FLAGS", "")
    )
    return max(int(counts[-1]), 1) if counts else None


def _start_if_listed(platform: str) -> Any:
    if jax.config.values["jax_platforms"]:
        return _start(platform)
    from tilerun import _jax_backends

    _jax_backends.start_on_first_use(platform, functools.partial(_start, platform))
    raise RuntimeError("it starts when it is first asked for")


def _start_cpu() -> Any:
    if _should_stand_in():
        return _start("tilecpu")
    from tilerun import _jax_backends

    _platforms.set_stands_in(False)
    return _jax_backends.cpu_factory()()


def _start(platform: str) -> Any:
    with needing_supported_jax():
        _library.load()
        from tilerun import _exit, _extensions, _jax_backends, _jax_internals, _process

        _platforms.set_stands_in(_should_stand_in())
        if _platforms.stands_in() and (count := _requested_cpu_device_count()):
            _library.call("tilerun_set_default_device_count", count)
        _extensions.install(platform)
        alias = "cpu" if _platforms.behind("cpu") == platform else ""
        client = _jax_internals.make_client(platform, _library.PATH, alias)
        if alias:
            _extensions.stand_in()
            for name in (platform, alias):
                _jax_backends.add_backend(name, client)
    if platform == "tilecpu":
        # A NumPy view from `jax.device_get` uses the client when it goes, but does not hold it.
        _process.keep_forever(client)
    if platform == "tilesim":
        from tilerun._reports import session
        from tilerun._sim import traps

        traps.ask_for_call_sites(len(client.local_devices()))
        session.on_start(client.process_index(), holder=client)
    _exit.finish_runs_at_exit(platform)  # Last, so that a report has the runs that this waits for.
    return client
