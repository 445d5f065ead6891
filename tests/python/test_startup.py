"""How JAX finds Tilerun, and what happens when it cannot start."""

import ctypes
import re
import subprocess

import pytest

from tilerun import _library


def test_installing_changes_no_default_and_prints_nothing(python):
    done = python("""
        import jax
        print(jax.default_backend(), jax.devices("tilecpu"), jax.devices("tilesim")[0].device_kind)
    """)
    assert done.stdout == "cpu [TilerunDevice(tilecpu:0)] mk2\n"
    assert done.stderr == ""


def test_jax_platforms_picks_the_platform_and_the_process_ends_cleanly(python, platform):
    done = python(
        """
        import jax, jax.numpy as jnp
        y = jax.jit(lambda x: x + 1)(jnp.arange(3))
        print(y, y.device)
        still_running = jnp.ones((500, 500)) @ jnp.ones((500, 500))
        """,
        JAX_PLATFORMS=platform,
    )
    assert (done.stdout, done.stderr) == (f"[1 2 3] {platform}:0\n", "")


def test_the_library_is_not_loaded_for_other_platforms(python):
    code = "import jax; jax.devices(); print('libtilerun' in open('/proc/self/maps').read())"
    assert python(code, JAX_PLATFORMS="cpu").stdout == "False\n"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("os.environ['TILERUN_OPTIONS'] = 'device_count: 0'", "device_count: 0 is out of range"),
        ("tilerun._library.PATH = 'absent.so'", "absent.so"),
        ("jax.__version_info__ = (0, 9, 0)", "needs JAX 0.10.2 or newer"),
        ("sys.modules['tilerun._jax_internals'] = None", "does not support JAX"),
    ],
    ids=["options", "library", "old_jax", "changed_jax"],
)
def test_a_failed_start_leaves_other_backends_working(python, damage, message):
    done = python(
        f"""
        import os, sys, jax, tilerun._library
        {damage}
        print(jax.numpy.arange(3).sum(), flush=True)
        jax.devices("tilesim")
        """,
        status=1,
    )
    assert done.stdout == "3\n"
    assert message in done.stderr.splitlines()[-1]


def test_a_jax_too_old_to_register_with_gets_one_line(python):
    done = python(
        """
        import jax, tilerun
        jax.__version_info__, jax.__version__ = (0, 4, 30), "0.4.30"
        del jax._src.xla_bridge.register_backend_factory
        print(jax.numpy.arange(3).sum())
        try:
            tilerun.Infeed
        except RuntimeError as error:
            print(error)
        """
    )
    line = "Tilerun needs JAX 0.10.2 or newer, but this is 0.4.30\n"
    assert (done.stdout, done.stderr) == ("3\n" + line, line)


def test_the_jit_that_starts_the_backends_is_traced_once(python, platform):
    code = """
        import jax
        step = jax.jit(lambda: print("traced") or 1)
        step(), step()
    """
    assert python(code, JAX_PLATFORMS=platform).stdout == "traced\n"


def test_backends_can_be_cleared_and_started_again(python, platform):
    code = """
        import jax, jax.extend.backend
        old = jax.numpy.arange(3) + 1
        jax.extend.backend.clear_backends()
        print(old, jax.numpy.arange(3) + 2)
    """
    assert python(code, JAX_PLATFORMS=platform).stdout == "[1 2 3] [2 3 4]\n"


def test_devices_command(python):
    options = "device_count: 2 devices { ordinal: 1 sim { model: 'mk1' } }"
    done = python("-m", "tilerun", "devices", TILERUN_OPTIONS=options, JAX_PLATFORMS="cpu")
    assert [line.split(None, 2) for line in done.stdout.splitlines()[1:]] == [
        ["tilecpu:0", "cpu", "the host's"],
        ["tilecpu:1", "cpu", "the host's"],
        ["tilesim:0", "mk2", "897 MiB"],
        ["tilesim:1", "mk1", "304 MiB"],
    ]


def test_devices_command_reports_bad_options_in_one_line(python):
    done = python("-m", "tilerun", "devices", TILERUN_OPTIONS="devise_count: 2", status=1)
    (line,) = done.stderr.splitlines()
    assert 'line 1: there is no field named "devise_count"' in line


def test_every_slot_of_the_pjrt_table_is_filled():
    get_api = ctypes.CDLL(str(_library.PATH)).GetPjrtApi
    get_api.restype = ctypes.POINTER(ctypes.c_size_t)
    words = get_api()
    header_words = 5  # The size, the extensions and the version.
    slots = words[header_words : words[0] // ctypes.sizeof(ctypes.c_size_t)]
    assert len(slots) > 100
    assert all(slots)


def test_the_library_exports_only_its_own_api():
    listing = subprocess.check_output(["nm", "-DC", "--defined-only", _library.PATH], text=True)
    names = [line.split(None, 2)[2] for line in listing.splitlines()]
    ours = re.compile(r"GetPjrtApi$|tilerun_\w+$|((typeinfo( name)?|vtable) for )?tilerun::")
    assert [name for name in names if not ours.match(name)] == []
    assert any(name.startswith("tilerun::Executor::Allocate") for name in names)
    assert not any("tilerun::pjrt::" in name for name in names)
