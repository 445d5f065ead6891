"""The entry point through which JAX finds Tilerun."""

import contextlib
import functools
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from tilerun import _library, _platforms

_OLDEST_JAX = (0, 10, 2)
# JAX's default is the backend of the highest priority, and its CPU backend has 0.
_PRIORITY = -100
_OF_JAX = ("cpu", "cuda", "gpu", "rocm", "tpu")


def initialize() -> None:
    """Registers both platforms. JAX calls this once, whichever platforms it is going to use.

    All else waits until the user lists a platform or asks for one, so that a program which never
    names ours does not feel them.
    """
    try:
        from tilerun._jax_internals.backends import register_backend_factory
    except ImportError as error:
        # There will be no platform to ask for, so this is the only chance to say why.
        logging.getLogger("tilerun").warning(_too_old() or _changed(error))
        return
    for platform in _library.PLATFORMS:
        _offer(platform)
    _follow_cpu_registrations()
    if set(_listed()) & set(_library.PLATFORMS):  # A library may have JAX start "cpu" alone.
        register_backend_factory("cpu", _start_cpu, priority=0, fail_quietly=False)


def register_platform(name: str, library: str | os.PathLike[str]) -> None:
    """Makes the platform in a shared library one of JAX's. See docs/new-device.md.

    Call it from the ``initialize`` of a ``jax_plugins`` entry point, or before JAX starts. The
    library is loaded when a program first asks for the platform.

    Raises:
        ValueError: The name is taken, or is not of lower-case letters, digits and underscores.
        RuntimeError: JAX has already started its platforms.
    """
    with needing_supported_jax():
        from tilerun._jax_internals import backends

    path = Path(library).absolute()
    if _platforms.THIRD.get(name) == path:
        return
    if not re.fullmatch("[a-z][a-z0-9_]*", name):
        raise ValueError(
            f"{name!r} cannot name a platform; allowed: lower-case letters, digits and underscores"
        )
    if name in (*_library.PLATFORMS, *_platforms.THIRD, *_OF_JAX):
        raise ValueError(f"there is already a platform {name!r}")
    if backends.have_started():
        raise RuntimeError(f"JAX has already started its platforms; register {name!r} before that")
    _platforms.THIRD[name] = path
    _offer(name)


def _offer(platform: str) -> None:
    from tilerun._jax_internals.backends import register_backend_factory

    start = functools.partial(_start_if_listed, platform)
    register_backend_factory(platform, start, priority=_PRIORITY, fail_quietly=True)


@functools.cache
def _load_third(platform: str) -> None:
    path = os.fsencode(_platforms.THIRD[platform])
    _library.call("tilerun_load_platform", platform.encode(), path)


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


def _follow_cpu_registrations() -> None:
    # If a later JAX breaks this, the extension for FFI handlers says so, and only to our users.
    with contextlib.suppress(AttributeError, ImportError):
        from tilerun._jax_internals import ffi_registrations

        ffi_registrations.follow_cpu_registrations()


def _listed() -> list[str]:
    """The platforms that the user listed. A library may have asked for "cpu" since."""
    listed = jax.config.values["jax_platforms"] or ""
    if listed == "cpu":
        listed = os.environ.get("JAX_PLATFORMS", "")
    return listed.split(",")


def _should_stand_in() -> bool:
    return "tilecpu" in _listed() and "cpu" not in _listed()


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
    from tilerun._jax_internals import backends

    _follow_cpu_registrations()  # XLA:CPU has just started.
    backends.start_on_first_use(platform, functools.partial(_start, platform))
    raise RuntimeError("it starts when it is first asked for")


def _start_cpu() -> Any:
    if _should_stand_in():
        return _start("tilecpu")
    from tilerun._jax_internals import backends

    _platforms.set_stands_in(False)
    client = backends.cpu_factory()()
    _follow_cpu_registrations()
    return client


def _start(platform: str) -> Any:
    with needing_supported_jax():
        _library.load()
        if platform in _platforms.THIRD:
            _load_third(platform)
        from tilerun import _exit, _extensions, _process
        from tilerun._jax_internals import backends, clients
        from tilerun._reports import session

        _platforms.set_stands_in(_should_stand_in())
        if _platforms.stands_in() and (count := _requested_cpu_device_count()):
            _library.call("tilerun_set_default_device_count", count)
        _extensions.install(platform)
        alias = "cpu" if _platforms.behind("cpu") == platform else ""
        client = clients.make_client(platform, _library.PATH, alias)
        if alias:
            _extensions.stand_in()
            for name in (platform, alias):
                backends.add_backend(name, client)
    if platform == "tilecpu":
        # A NumPy view from `jax.device_get` uses the client when it goes, but does not hold it.
        _process.keep_forever(client)
    if platform == "tilesim":
        from tilerun._sim import traps

        traps.ask_for_call_sites(len(client.local_devices()))
    session.on_start(platform, client.process_index(), holder=client)
    _exit.finish_runs_at_exit(platform)  # Last, so that a report has the runs that this waits for.
    return client
