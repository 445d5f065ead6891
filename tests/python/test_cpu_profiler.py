"""Where tilecpu's time goes: reports, jax.profiler and perf. No test here judges a time."""

import json
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from jax import lax

SCRIPT = """\
import jax, jax.numpy as jnp
def trip(i, state):
    x, s = state
    s = jax.lax.cond(i % 4 == 0, lambda: jnp.sin(s) * 0.5, lambda: s)
    return x @ x, s  # <b>
f = jax.jit(lambda x, s: jax.lax.fori_loop(0, 20, trip, (x, s)))
for _ in range(3):
    f(jnp.eye(128), jnp.ones(32))
"""


@pytest.fixture
def report(python, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = python("-m", "tilerun", "run", "--platform", "tilecpu", "--report", "out", "script.py")
    return done.stderr, json.loads((tmp_path / "out/report.json").read_text())


def test_a_report_sees_inside_a_compiled_loop(report, python, tmp_path):
    summary, data = report
    (program,) = (p for p in data["cpu"]["programs"] if "lambda" in p["name"])
    (product,) = (k for k in program["kernels"] if k["name"] == "dot_general")
    (sine,) = (k for k in program["kernels"] if "sine" in k["name"])
    assert (program["runs"], product["calls"], sine["calls"]) == (3, 60, 15)
    assert (product["flops"], product["lines"][0]["line"]) == (2 * 128**3, 5)
    assert (sine["kind"], sine["lines"][0]["line"]) == ("inline", 4)
    assert 0 < sine["seconds"] < sum(k["seconds"] for k in program["kernels"]) <= program["seconds"]

    assert re.search(r"\d% +dot_general f32\[128,128\] +script.py:5", summary)
    assert python("-m", "tilerun", "show", "out").stdout in summary
    page = (tmp_path / "out/report.html").read_text()
    assert "Time by kernel" in page and "# &lt;b&gt;" in page and "# <b>" not in page
    events = json.loads((tmp_path / "out/trace.json").read_text())["traceEvents"]
    assert sum(event["name"] == "dot_general" for event in events) == 60


def test_a_script_that_runs_nothing_says_so(python, tmp_path):
    for text in ("", "import jax; jax.devices()"):
        (tmp_path / "empty.py").write_text(text)
        done = python("-m", "tilerun", "run", "--platform=tilecpu", "empty.py")
        assert "Nothing ran on tilecpu" in done.stderr


def test_the_profiler_of_jax_shows_ops_with_their_lines(tmp_path):
    def fn(x, s):
        return x @ x, lax.fori_loop(0, 100, lambda _, s: jnp.tanh(s), s)

    arguments = jax.device_put((jnp.ones((200, 200)), jnp.ones(8)), jax.devices("tilecpu")[0])
    jax.block_until_ready(jax.jit(fn)(*arguments))
    with jax.profiler.trace(tmp_path):
        jax.block_until_ready(jax.jit(fn)(*arguments))
    profile = jax.profiler.ProfileData.from_file(str(next(tmp_path.rglob("*.xplane.pb"))))
    (plane,) = (plane for plane in profile.planes if plane.name.endswith("tilecpu:0"))
    rows = {
        line.name.split()[0]: {e.name: dict(e.stats) for e in line.events} for line in plane.lines
    }
    assert list(rows["Programs"]) == ["jit_fn"]
    line = fn.__code__.co_firstlineno + 1
    assert rows["Ops"]["dot_general"]["source"].endswith(f"test_cpu_profiler.py:{line}")
    assert "while" in rows["Ops"] and any("tanh" in name for name in rows["Inside"])


def test_perf_gets_the_names_of_generated_code_only_if_asked(python):
    code = """
        import os, jax, jax.numpy as jnp
        jax.jit(lambda x: jnp.tanh(x).sum())(jnp.ones(100_000)).block_until_ready()
        print(f"/tmp/perf-{os.getpid()}.map")
    """
    assert not Path(python(code, JAX_PLATFORMS="tilecpu").stdout.strip()).exists()
    done = python(code, JAX_PLATFORMS="tilecpu", TILERUN_OPTIONS="perf_map: true")
    text = (path := Path(done.stdout.strip())).read_text()
    path.unlink()
    assert re.search(
        r"^[0-9a-f]+ [1-9a-f][0-9a-f]* kernel fusion at <string>:3", text, re.MULTILINE
    )
