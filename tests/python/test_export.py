"""Exported executables, `tilerun exec`, and jax.experimental.serialize_executable."""

import pickle
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import serialize_executable
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import tilerun

# Tilerun 0.1.0 exported this from `predict` for tilecpu. Never write it again: it stands for the
# files that users keep. A new format gets a file of its own.
STORED = Path(__file__).parent / "stored" / "format1.tilerun"
WEIGHTS = np.arange(1, 7, dtype=np.float32).reshape(2, 3)
X = np.array([1, 0, 2], np.float32)


def predict(layer, unused, x):
    y = jax.lax.fori_loop(0, 3, lambda _, y: 2 * y, layer["weights"] @ x)
    return y, {"largest": y.argmax()}


@pytest.fixture
def execute(python, tmp_path):
    """Runs `tilerun exec` on arrays, and returns the process with its results."""

    def run(file, *arrays, flags=(), options="", status=0):
        inputs = [f"{i}.npy" for i in range(len(arrays))]
        for name, array in zip(inputs, arrays, strict=True):
            np.save(tmp_path / name, array)
        command = ["-m", "tilerun", "exec", str(file), "-o", "out", *inputs, *flags]
        done = python(*command, status=status, TILERUN_OPTIONS=f"log_level: INFO {options}")
        done.results = [np.load(path) for path in sorted(tmp_path.glob("out/*.npy"))]
        return done

    return run


def export(path, fn, *args, **options):
    tilerun.export_executable(jax.jit(fn, **options).lower(*args).compile(), path)
    return path


def test_an_export_runs_without_compiling(device, execute, tmp_path):
    file = export(tmp_path / "f", predict, {"weights": WEIGHTS}, 0, X)
    done = execute(file, WEIGHTS, 0, X, options="fast_math: true sim { partials: F16 }")
    assert "took jit_predict from its exported code" in done.stderr
    assert [result.tolist() for result in done.results] == [[56, 128], 1]


def test_a_file_of_the_first_format_still_runs(execute, platform):
    done = execute(
        STORED, np.asfortranarray(WEIGHTS), 0, X.astype(">f8"), flags=["--platform", platform]
    )
    assert [result.tolist() for result in done.results] == [[56, 128], 1]


def test_a_file_that_calls_the_gamma_functions_still_runs(execute):
    """Tilerun 0.1.0 exported it, when these two were library calls."""
    lgamma, digamma = execute(STORED.with_name("gamma.tilerun"), X + 1).results
    np.testing.assert_allclose(lgamma, [0, 0, np.log(2)], rtol=1e-6)
    np.testing.assert_allclose(digamma, np.array([1, 0, 1.5]) - np.euler_gamma, rtol=1e-6)


def test_describe(execute):
    assert execute(STORED, flags=["--describe"]).stdout.splitlines() == [
        "jit_predict, exported for tilecpu by Tilerun 0.1.0",
        "  args[0]['weights']: float32[2, 3]",
        "  args[1]: unused",
        "  args[2]: float32[3]",
        "  result[0]: float32[2]",
        "  result[1]['largest']: int32[]",
    ]


def test_an_export_keeps_its_numerics_on_another_chip(sim, execute, tmp_path):
    x = np.full(3, 60_000, np.float16)
    options = {"sim.floating_point.saturate_f16": True}
    file = export(tmp_path / "f", lambda x: x + x, x, compiler_options=options)
    done = execute(file, x, options="sim { model: 'mk1' }")
    assert "compiled jit" in done.stderr
    assert done.results[0].tolist() == [65504] * 3


def test_constants_rare_types_donation_and_lapack(device, execute, tmp_path):
    table = np.random.default_rng(0).normal(size=(256, 256)).astype(np.float32)

    def fn(row, half, flags, empty):
        eigenvalues = jnp.linalg.eigvalsh(jnp.diag(row[:2]))
        return row + jnp.asarray(table).max(0, where=flags, initial=0), half * 2, eigenvalues, empty

    args = table[0], np.ones(3, jnp.bfloat16), table[1] > 0, np.ones((0, 2), np.int8)
    file = export(tmp_path / "f", fn, *args, donate_argnums=0)
    assert file.stat().st_size < 1.5 * table.nbytes
    for ours, expected in zip(execute(file, *args).results, jax.jit(fn)(*args), strict=True):
        np.testing.assert_array_equal(ours.view(expected.dtype), expected, strict=True)


def test_closed_over_keys_and_wide_arrays(execute, tmp_path):
    with jax.default_device(jax.devices("tilecpu")[0]):
        keys, wide, unread = jax.random.split(jax.random.key(1), 64), np.arange(64.0), jnp.ones(99)

        def fn(unused, x):
            _ = unread * x
            return jax.vmap(jax.random.uniform)(keys) + wide * x

        (result,) = execute(export(tmp_path / "f", fn, 0, 2.0), 0, 2.0).results
        np.testing.assert_array_equal(result, jax.jit(fn)(0, 2.0))


def test_exec_does_not_import_jax(tmp_path):
    code = "import sys; from tilerun import _cli; sys.exit(_cli.main() or 'jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, "exec", STORED, "--describe"], check=True)


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda data: b"", "not a Tilerun exported executable"),
        (lambda data: data[:20], "header is cut"),
        (lambda data: data[:-1], "should have"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum is wrong"),
        (lambda data: data[:8] + b"\x63" + data[9:], "in format 99, and Tilerun"),
    ],
)
def test_a_damaged_file_is_refused(execute, tmp_path, damage, message):
    (tmp_path / "f").write_bytes(damage(STORED.read_bytes()))
    (line,) = execute("f", status=1).stderr.splitlines()
    assert line.startswith("tilerun: f: ") and message in line


@pytest.mark.parametrize(
    "arrays, message",
    [
        ((WEIGHTS,), "takes 3 arrays, and was given 1"),
        ((WEIGHTS.T, 0, X), "0.npy holds float32[3, 2], but it is given for args[0]['weights']"),
        ((WEIGHTS, 0, X.astype(np.int32)), "2.npy holds int32[3]"),
        ((WEIGHTS, 0, np.array([None] * 3)), "2.npy is not a .npy file of numbers"),
    ],
)
def test_wrong_inputs_are_refused(execute, arrays, message):
    done = execute(STORED, *arrays, status=1)
    assert message in done.stderr and not done.results


def sharded(platform):
    sharding = NamedSharding(Mesh(jax.devices(platform)[:2], "x"), PartitionSpec("x"))
    x = jax.device_put(np.arange(8, dtype=np.float32), sharding)
    return jax.jit(lambda x: x - x.mean()).lower(x).compile(), x


def with_callback():
    return jax.jit(lambda x: jax.pure_callback(np.sin, x, x)).lower(X).compile()


@pytest.mark.beside_xla
def test_what_cannot_be_exported_leaves_the_old_file(device, tmp_path):
    path = tmp_path / "f"
    path.write_text("old")
    on_cpu = jax.device_put(X, jax.devices("cpu")[0])
    with tilerun.Infeed([X]) as feed:
        with_feed = jax.jit(lambda feed: feed.dequeue()).lower(feed).compile()
    with_ref = jax.jit(lambda ref: ref.set(X)).lower(jax.new_ref(jnp.zeros(3))).compile()
    for compiled, error, message in [
        (jax.jit(jnp.sin), TypeError, "lower"),
        (jax.jit(jnp.sin).lower(on_cpu).compile(), ValueError, "is for cpu"),
        (with_callback(), RuntimeError, "(?i)callback"),
        (sharded(device.platform)[0], RuntimeError, "for 2 devices"),
        (with_feed, RuntimeError, "uses a feed"),
        (with_ref, RuntimeError, "jax.Ref"),
    ]:
        with pytest.raises(error, match=message):
            tilerun.export_executable(compiled, path)
    with pytest.raises(FileNotFoundError, match="absent/f"):
        export(tmp_path / "absent/f", jnp.sin, X)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_an_export_goes_through_a_symbolic_link(device, tmp_path):
    (tmp_path / "link").symlink_to("target")
    assert export(tmp_path / "link", jnp.sin, X).is_symlink()
    assert (tmp_path / "target").stat().st_size > 0


def reload(compiled, devices):
    parts = serialize_executable.serialize(compiled)
    return serialize_executable.deserialize_and_load(*parts, devices[0].client, devices)


def test_serialize_executable_in_a_new_process(platform, device, python, tmp_path):
    compiled = jax.jit(predict).lower({"weights": WEIGHTS}, 0, X).compile()
    stored = serialize_executable.serialize(compiled), ({"weights": WEIGHTS}, 0, X)
    (tmp_path / "f").write_bytes(pickle.dumps(stored))
    code = """
        import pickle
        from jax.experimental.serialize_executable import deserialize_and_load
        parts, args = pickle.load(open("f", "rb"))
        print(deserialize_and_load(*parts)(*args)[0])
    """
    done = python(code, JAX_PLATFORMS=platform, TILERUN_OPTIONS="log_level: INFO")
    assert done.stdout == "[ 56. 128.]\n"
    assert "took jit_predict from its exported code" in done.stderr


def test_serialize_executable_on_several_devices(platform):
    compiled, x = sharded(platform)
    result = reload(compiled, jax.devices(platform)[:2])(x)
    np.testing.assert_array_equal(result, np.arange(8) - 3.5)
    assert result.sharding == compiled(x).sharding


def test_a_serialized_feed_is_an_argument_and_never_an_id(device):
    with tilerun.Infeed([X]) as feed:
        with pytest.raises(jax.errors.JaxRuntimeError, match="closes over a feed"):
            reload(jax.jit(lambda: feed.dequeue()).lower().compile(), [device])
        compiled = jax.jit(lambda feed: feed.dequeue()).lower(feed).compile()
        np.testing.assert_array_equal(reload(compiled, [device])(feed), X)
