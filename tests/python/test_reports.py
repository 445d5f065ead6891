"""Reports from `tilerun.Report`, their files, and the rows in JAX's profiler."""

import gzip
import itertools
import json
from html.parser import HTMLParser
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tilerun
from tilerun._reports import analysis, files, page, recorder, summary

SAMPLE = Path(__file__).with_name("report_v1.json")
MATRIX = np.ones((256, 256), np.float32)


@jax.jit
def layer(x):
    product = x @ x
    return jnp.tanh(product)


PRODUCT_LINE = f"test_reports.py:{layer.__wrapped__.__code__.co_firstlineno + 2}"


@jax.jit
def doubled(x, times):
    return jax.lax.fori_loop(0, times, lambda _, x: x * 2, x)


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def sums_of(report, ordinal=0):
    return report.to_dict()["devices"][ordinal]["sums"]


def test_sums_agree_with_the_clock_and_the_link(sim):
    time, link = tilerun.time_stats(sim), tilerun.link_stats(sim)
    with tilerun.Report() as report:
        for _ in range(2):
            np.asarray(doubled(layer(MATRIX), 3))
    time, link = tilerun.time_stats(sim) - time, tilerun.link_stats(sim) - link
    layer(MATRIX).block_until_ready()  # Too late to count.

    sums, facts = sums_of(report), analysis.Analysis(report.to_dict())
    assert {name: sums[name] for name in vars(time) if name != "seconds"} | {
        "seconds": pytest.approx(sum(facts.phases().values()))
    } == vars(time)
    assert facts.moved_bytes("to_device") == link.bytes_from_host > 0
    assert facts.moved_bytes("to_host") == link.bytes_to_host > 0
    for costs in (facts.by_line(), facts.by_op()):
        assert sum(cost.cycles for cost in costs) == time.run_cycles
    assert (facts.by_line()[0].name, facts.by_line()[0].text) == (PRODUCT_LINE, "product = x @ x")
    assert PRODUCT_LINE in report.summary()


def test_ops_count_the_trips_of_every_run(sim):
    with tilerun.Report() as report:
        for times in (1, 20, 300):
            doubled(MATRIX, times)
    by_op = {cost.name: cost for cost in analysis.Analysis(report.to_dict()).by_op()}
    assert by_op["multiply"].runs == 321


def test_reports_nest_and_keep_devices_apart(sim):
    with tilerun.Report() as outer:
        layer(MATRIX)
        with tilerun.Report() as inner:
            layer(jax.device_put(MATRIX, jax.devices("tilesim")[1]))
    assert [sums_of(outer, ordinal)["runs"] for ordinal in range(3)] == [1, 1, 0]
    assert [sums_of(inner, ordinal)["runs"] for ordinal in range(3)] == [0, 1, 0]
    text = Page(page.render(outer.to_dict())).text
    assert "tilesim:0" in text
    assert "tilesim:1" in text
    assert "tilesim:2" not in text


@pytest.mark.parametrize("kept", [0, 5])
def test_sums_count_dropped_events(sim, kept):
    x = layer(MATRIX)
    with tilerun.Report() as whole:
        bounded = recorder.Recorder(kept * len(jax.devices("tilesim")))
        for times in range(50):
            doubled(x, times)
    expected, device = whole.to_dict()["devices"][0], bounded.read()["devices"][0]
    assert device["events"] == expected["events"][len(expected["events"]) - kept :]
    assert device["dropped_events"] == len(expected["events"]) - kept
    assert (device["sums"], device["programs"]) == (expected["sums"], expected["programs"])


def test_a_report_keeps_its_costliest_programs(sim):
    compiled = layer.lower(MATRIX).compile()
    lowered = jax.jit(lambda x: -x).lower(MATRIX[0])
    with tilerun.Report() as report:
        compiled(MATRIX)
        for tiles in range(1005):  # Each gives another plan.
            lowered.compile({"sim.tiles": 100 + tiles, "engine": "EVALUATOR"})
    data = report.to_dict()
    assert (len(data["programs"]), data["devices"][0]["dropped_programs"]) == (1000, 6)
    assert PRODUCT_LINE in summary.summarize(data)
    assert len(page.render(data)) < 500_000


def test_a_refused_program_shows_why(small_sim):
    with tilerun.Report() as report, pytest.raises(jax.errors.JaxRuntimeError, match="not fit"):
        layer.lower(jax.ShapeDtypeStruct((2048, 2048), np.float32)).compile()
    for text in (report.summary(), Page(page.render(report.to_dict())).text):
        assert "does not fit" in text.lower()
        assert "f32[2048,2048], argument 0" in text
        assert PRODUCT_LINE in text


def test_names_stay_text(sim, tmp_path):
    name = """</style></title><script>alert(1)</script><img src=x onerror="'&amp;"""
    scope = {"jax": jax}
    source = f"def f(x):\n with jax.named_scope({name!r}): return x @ x"
    exec(compile(source, name.replace("/", "") + "\x1b[2J.py", "exec"), scope)
    scope["f"].__name__ = name
    with tilerun.Report(name + "\udcff") as report:
        jax.jit(scope["f"])(MATRIX)
    data = report.to_dict()
    for program in data["programs"].values():  # JAX itself tames the names of programs.
        program["name"] = name
    files.write(data, tmp_path, 10**7)

    parsed = Page((tmp_path / "report.html").read_text())
    assert not parsed.tags & {"script", "img", "link", "a", "iframe"}
    assert not parsed.attributes & {"src", "href", "onerror"}
    assert name in parsed.text
    for text in (parsed.text, summary.summarize(data)):
        assert name.replace("/", "") + r"\x1b[2J.py:2" in text
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert any(name in event["args"].get("scope", "") for event in events)


def test_the_perfetto_trace_has_runs_and_their_ops(sim, tmp_path):
    x = doubled(MATRIX, 1)
    with tilerun.Report() as report:
        layer(layer(x))
    report.write(tmp_path)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    rows = {
        event["args"]["name"]: event["tid"] for event in events if event["name"] == "thread_name"
    }
    spans = {
        name: [event for event in events if event["ph"] == "X" and event["tid"] == row]
        for name, row in rows.items()
    }
    first, second = spans["Programs"]
    assert first["name"] == second["name"] == "jit_layer"
    assert spans["Ops"][0]["ts"] == first["ts"]
    assert sum(op["dur"] for op in spans["Ops"]) == pytest.approx(first["dur"])
    assert PRODUCT_LINE in {op["args"]["source"] for op in spans["Ops"]}
    assert "load" in {event["name"] for event in spans["Loads and transfers"]}


def test_files_shed_detail_to_keep_within_their_limit(sim, tmp_path, caplog):
    with tilerun.Report() as report:
        for _ in range(100):
            doubled(layer(MATRIX), 1)
    whole = report.to_dict()
    paths = files.write(whole, tmp_path, 30_000)
    assert [path.stat().st_size <= 30_000 for path in paths] == [True] * 3
    device, expected = files.read(tmp_path / "report.json")["devices"][0], whole["devices"][0]
    assert device["sums"] == expected["sums"]
    assert 0 < len(device["events"]) == len(expected["events"]) - device["dropped_events"]

    assert files.write(whole, tmp_path, 10) == list(tmp_path.iterdir()) == []
    assert "report.max_bytes is 10" in caplog.text


def test_the_page_stays_small_with_many_programs_and_steps():
    report = files.read(SAMPLE)
    device = report["devices"][0]
    key = max(device["programs"], key=lambda key: device["programs"][key]["sums"]["run_cycles"])
    program, record = report["programs"][key], device["programs"][key]
    for steps in (program["plan"]["steps"], record["step_runs"], record["step_cycles"]):
        steps *= 2000 // len(steps)
    for copy in range(30):
        report["programs"][str(copy)], device["programs"][str(copy)] = program, record
    assert len(page.render(report)) < 500_000


def test_a_stored_report_opens(python, tmp_path):
    printed = python("-m", "tilerun", "show", str(SAMPLE), "--report", "again").stdout
    assert "DOES NOT FIT: jit_square" in printed
    assert "3 runs of 3 programs; 1 swap" in printed
    assert files.read(tmp_path / "again/report.json") == files.read(SAMPLE)
    assert "return x @ x" in Page((tmp_path / "again/report.html").read_text()).text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "is not JSON"),
        ("[]", "is not a Tilerun report"),
        ('{"format": "tilerun-report", "version": 2}', "has version 2, and this Tilerun reads 1"),
        ('{"format": "tilerun-report", "version": 1}', "is damaged"),
    ],
)
def test_other_files_are_refused(python, tmp_path, content, message):
    (tmp_path / "report.json").write_text(content)
    assert message in python("-m", "tilerun", "show", ".", status=1).stderr


@pytest.mark.filterwarnings("ignore:builtin type event_stats")  # Of jaxlib's own reader.
def test_the_profiler_has_rows_for_each_device(sim, tmp_path):
    arrays = [layer(jax.device_put(MATRIX, device)) for device in jax.devices("tilesim")[:2]]
    jax.block_until_ready(arrays)
    profiling = jax.profiler.trace(tmp_path, create_perfetto_trace=True)
    with tilerun.Report() as report, profiling, jax.profiler.TraceAnnotation("steps"):
        np.asarray(layer(layer(arrays[0])))
        np.asarray(layer(arrays[1]))

    profile = jax.profiler.ProfileData.from_file(str(next(tmp_path.rglob("*.xplane.pb"))))
    host = profile.find_plane_with_name("/host:CPU")
    (steps,) = (event for line in host.lines for event in line.events if event.name == "steps")
    for ordinal, count in enumerate((2, 1)):
        plane = profile.find_plane_with_name(f"/device:CUSTOM:tilesim:{ordinal}")
        rows = {line.name: list(line.events) for line in plane.lines}
        assert [run.name for run in rows["Programs"]] == ["jit_layer"] * count
        assert steps.start_ns <= rows["Programs"][0].start_ns <= steps.end_ns
        assert all(a.end_ns <= b.start_ns + 1 for a, b in itertools.pairwise(rows["Programs"]))
        ops = [dict(op.stats) for op in rows["Ops"]]
        assert sum(op["cycles"] for op in ops) == sums_of(report, ordinal)["run_cycles"]
        assert any(op.get("source", "").endswith(PRODUCT_LINE) for op in ops)
        assert [event.name for event in rows["Loads and transfers"]] == ["to_host"]
    viewed = gzip.decompress(next(tmp_path.rglob("perfetto_trace.json.gz")).read_bytes())
    assert b"/device:CUSTOM:tilesim:1" in viewed


@pytest.mark.beside_xla
def test_the_profiler_has_no_rows_for_idle_devices(tmp_path):
    with jax.profiler.trace(tmp_path):
        layer(jax.device_put(MATRIX, jax.devices("cpu")[0])).block_until_ready()
    profile = jax.profiler.ProfileData.from_file(str(next(tmp_path.rglob("*.xplane.pb"))))
    names = [plane.name for plane in profile.planes]
    assert "/host:CPU" in names
    assert not [name for name in names if "tilesim" in name]
