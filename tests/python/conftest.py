"""Most tests share one JAX, in which tilecpu is the CPU backend, as the README starts it.

Those with the mark `beside_xla` compare with XLA:CPU. The flag --beside-xla starts that too, and
runs them in place of the rest. Tests of start-up get their own process.
"""

import functools
import os
import signal
import subprocess
import sys
import tempfile
import textwrap

import pytest

os.environ["TILERUN_OPTIONS"] = "device_count: 3 devices { ordinal: 2 sim { memory_bytes: 4e6 } }"
# Keeps the executable cache, here and in child processes, out of the user's folder.
os.environ["XDG_CACHE_HOME"] = (_caches := tempfile.TemporaryDirectory()).name

import jax

from tilerun import _platforms
from tilerun._jax_internals import effects

# A background job ignores Ctrl-C, and so would the processes that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--beside-xla", action="store_true", help="run the tests that need XLA:CPU")


def pytest_configure(config):
    platforms = "cpu,tilecpu,tilesim" if config.option.beside_xla else "tilecpu,tilesim"
    os.environ["JAX_PLATFORMS"] = platforms
    jax.config.update("jax_platforms", platforms)
    if not config.option.beside_xla:
        jax.devices = functools.partial(_devices_but_of_xla, jax.devices)


def _devices_but_of_xla(devices, backend=None):
    assert backend != "cpu", "without the mark beside_xla, this would compare tilecpu with itself"
    return devices(backend)


def pytest_collection_modifyitems(config, items):
    def is_chosen(item):
        return (item.get_closest_marker("beside_xla") is not None) == config.option.beside_xla

    config.hook.pytest_deselected(items=[item for item in items if not is_chosen(item)])
    items[:] = filter(is_chosen, items)


@pytest.fixture(autouse=True)
def forget_effects():
    """JAX would raise a failed run's error again from another test's effects_barrier."""
    yield
    effects.forget_effects(_platforms.OURS)


@pytest.fixture(params=["tilecpu", "tilesim"])
def platform(request):
    return request.param


@pytest.fixture
def device(platform):
    """The first device of each platform in turn, as JAX's default."""
    with jax.default_device(jax.devices(platform)[0]):
        yield jax.devices(platform)[0]


@pytest.fixture
def sim():
    """The first tilesim device, as JAX's default."""
    with jax.default_device(jax.devices("tilesim")[0]):
        yield jax.devices("tilesim")[0]


@pytest.fixture
def small_sim():
    """A tilesim device of 4,000,000 bytes, as JAX's default."""
    with jax.default_device(jax.devices("tilesim")[2]):
        yield jax.devices("tilesim")[2]


@pytest.fixture
def python(tmp_path):
    """Runs code, or `-m` and a module's arguments, in a new process in an empty folder."""

    def run(code, *args, status=0, **variables):
        env = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_", "TILERUN_"))}
        if "PYTHONPATH" in env:
            env["PYTHONPATH"] = ":".join(map(os.path.abspath, env["PYTHONPATH"].split(":")))
        command = [code, *args] if args else ["-c", textwrap.dedent(code)]
        done = subprocess.run(
            [sys.executable, *command],
            env=env | variables,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run
