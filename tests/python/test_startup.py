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


def test_a_program_that_never_names_our_platforms_does_not_feel_them(python):
    done = python("""
        import signal, sys, threading, jax
        jax.jit(lambda x: jax.debug.print("{}", x))(1)
        modules = [m for name, m in list(sys.modules.items()) if name.startswith("jax")]
        values = [value for module in modules for value in list(vars(module).values())]
        codes = [value.__code__ for value in values if type(value) is type(lambda: 0)]
        print([code.co_name for code in codes if "/tilerun/" in code.co_filename])
        print(signal.set_wakeup_fd(-1), threading.active_count())
        print("libtilerun" in open("/proc/self/maps").read())
        print(jax.device_put(1, jax.devices("tilesim")[0]) + 1)
    """)
    assert done.stdout.splitlines() == ["1", "[]", "-1 1", "False", "2"]


def test_threads_may_be_the_first_to_ask_for_a_platform(python):
    done = python("""
        import concurrent.futures, jax
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            found = pool.map(lambda name: jax.devices(name)[0], ["tilecpu", "tilesim"] * 4)
            print(len(set(found)))
    """)
    assert done.stdout == "2\n"


def test_an_export_may_be_the_first_to_name_a_platform(python):
    done = python("""
        import jax, numpy as np
        exported = jax.export.export(jax.jit(jax.numpy.linalg.qr), platforms=["tilecpu"])(np.eye(3))
        print("tilerun.geqrf" in exported.mlir_module())
    """)
    assert done.stdout == "True\n"


def test_an_extension_that_jax_has_broken_fails_alone(python):
    code = """
        import jax
        jax._src.lax.linalg.geqp3_p.name = 'renamed'
        jax._src.interpreters.mlir._platforms_with_donation = ()
        print(jax.jit(lambda x: jax.pure_callback(abs, x, x) + 1)(-1))
    """
    done = python(code, JAX_PLATFORMS="tilesim,tilecpu")
    assert done.stdout == "2\n"
    missing = [re.search("without (.*), as JAX", line)[1] for line in done.stderr.splitlines()]
    assert missing == ["donation", "matrix decompositions"]


def test_a_library_that_checks_the_variable_accepts_our_names(python, tmp_path):
    (tmp_path / "numpyro").mkdir()
    (tmp_path / "numpyro/util.py").write_text("import jax\nset_platform = lambda name=None: 1 / 0")
    code = """
        import tilerun._numpyro
        tilerun._numpyro.adapt_on_import()  # As the installed package has Python do.
        import jax, numpyro.util
        numpyro.util.set_platform()
        print(jax.devices()[0])
    """
    assert python(code, JAX_PLATFORMS="tilecpu").stdout == "tilecpu:0\n"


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
        ("sys.modules['tilerun._jax_internals.clients'] = None", "does not support JAX"),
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
