"""The three ways to give options. tests/config covers the grammar and the messages."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tilerun

LIMITS = 'import jax; print([d.memory_stats()["bytes_limit"] for d in jax.devices("tilesim")])'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.textproto", "device_count: 2\r\nsim { tiles: 1 }\r\n"),
        ("a.json", '\ufeff{"device_count": 2, "sim": {"tiles": 1}}'),
    ],
)
def test_options_from_a_file(python, tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert python(LIMITS, TILERUN_OPTIONS=name).stdout == f"{[624 * 1024] * 2}\n"


def test_a_misspelt_field_stops_a_platform_that_was_asked_for(python, platform):
    options = "device_count: 1\nsim { modle: 'mk1' }"
    done = python(LIMITS, TILERUN_OPTIONS=options, JAX_PLATFORMS=platform, status=1)
    assert 'line 2: there is no field named "sim.modle"; allowed: model, ' in done.stderr


def test_configure_overrides_the_environment(python, tmp_path):
    (tmp_path / "chip.textproto").write_text("tiles: 10 bytes_per_tile: 100")
    configure = (
        "import pathlib, tilerun; tilerun.configure(sim={'model': pathlib.Path('chip.textproto')});"
        "tilerun.configure(devices=[{'ordinal': 1, 'sim': {'memory_bytes': 1e6}}]);"
    )
    done = python(configure + LIMITS, TILERUN_OPTIONS="device_count: 2 sim { model: 'mk1' }")
    assert done.stdout == "[1000, 1000000]\n"


def test_configure_after_the_start_takes_only_the_same_options(device):
    tilerun.configure(device_count=np.int64(3), engine="auto", sim={"model": "mk2"})
    tilerun.configure(fast_math=np.False_)
    with pytest.raises(RuntimeError, match="already started with other options"):
        tilerun.configure(device_count=4)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"engin": "JIT"}, 'no field named "engin"; allowed: .*engine'),
        ({"device_count": 1025}, "device_count: 1025 is out of range; allowed: 1 to 1024"),
        ({"sim": "mk1"}, "expected the fields of sim"),
        ({"sim": {"tiles": object()}}, "is not valid; allowed: numbers"),
    ],
)
def test_configure_refuses_bad_fields(fields, message):
    with pytest.raises(ValueError, match=message):
        tilerun.configure(**fields)


def test_log_level(python):
    code = "import jax; jax.jit(lambda x: x + 1, compiler_options={'xla_dump_to': 'a'})(1)"
    done = python(code, JAX_PLATFORMS="tilecpu", TILERUN_OPTIONS="log_level: debug")
    assert "tilerun debug: ignoring XLA's compiler option xla_dump_to" in done.stderr


@pytest.mark.parametrize(("engine", "has_code"), [("evaluator", False), ("JIT", True)])
def test_engine_of_one_jit(device, engine, has_code):
    x = np.arange(8, dtype=np.float32)
    compiled = jax.jit(lambda x: x * 2 + 1, compiler_options={"engine": engine}).lower(x).compile()
    np.testing.assert_array_equal(compiled(x), x * 2 + 1)
    if device.device_kind == "tilecpu":  # tilesim gives the size of its plan's code.
        assert (compiled.memory_analysis().generated_code_size_in_bytes > 0) == has_code


def test_dump_directory_of_one_jit(device, tmp_path):
    jax.jit(jnp.tanh, compiler_options={"dump_directory": str(tmp_path)})(1.0)
    texts = [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    assert sum("tanh" in text for text in texts) > 1


def test_a_dump_has_loop_nests_llvm_ir_assembly_and_thunks(device, tmp_path):
    options = {"dump_directory": str(tmp_path)}
    jax.jit(lambda x: jnp.tanh(x).sum(1), compiler_options=options)(jnp.ones((64, 512)))
    texts = {path.name.split("-", 1)[1]: path.read_text() for path in tmp_path.glob("*/*")}
    assert re.search(r"fold by add.*for i\d < 512, \d+ lanes.*tanh", texts["loops.txt"], re.DOTALL)
    assert "define void @kernel_0" in texts["code.ll"]
    assert "kernel_0:" in texts["code.s"]
    assert 'symbol: "kernel_0"' in texts["thunks.textproto"]


def test_xla_options_are_ignored_and_others_refused(device):
    options = {"xla_cpu_enable_fast_math": True, "exec_time_optimization_effort": 0.5}
    assert jax.jit(lambda x: x + 1, compiler_options=options)(1) == 2
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"'engin'. One jit can set engine, dump"):
        jax.jit(lambda x: x + 1, compiler_options={"engin": "JIT"})(1)
