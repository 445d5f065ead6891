"""The benchmark workloads and the edge cases give what XLA:CPU gives."""

import functools

import pytest

from agree import assert_agree, run
from edge_cases import CASES
from tilerun_bench import comparison
from tilerun_bench.workloads.standard import WORKLOADS

pytestmark = pytest.mark.beside_xla

BUILDERS = CASES | {name: builder for name, (_, builder) in WORKLOADS.items()}


@functools.lru_cache(maxsize=1)
def run_on_xla(name):
    return run(BUILDERS[name], "cpu")[0]


# One platform follows the other for each name, so that XLA:CPU runs once for both.
@pytest.mark.parametrize(
    ("name", "platform"), [(n, p) for n in BUILDERS for p in ("tilecpu", "tilesim")]
)
def test_agrees_with_xla(name, platform):
    actual, tolerance, answer = run(BUILDERS[name], platform)
    assert_agree(actual, answer or run_on_xla(name), tolerance)


def test_the_benchmark_checks_and_times_a_workload(python):
    file = comparison.BUILT_IN / "further.py"
    table = python("-m", "tilerun", "bench", "programs", file, "--match=edit_distance").stdout
    assert "| edit_distance | loops |" in table
    assert "Geometric mean" in table


@pytest.mark.parametrize(
    ("text", "message"), [(None, "there is no file at"), ("", "does not define WORKLOADS")]
)
def test_the_benchmark_names_a_bad_file(tmp_path, text, message):
    if text is not None:
        (tmp_path / "mine.py").write_text(text)
    with pytest.raises(ValueError, match=message):
        comparison.load(tmp_path / "mine.py", "WORKLOADS", "")
