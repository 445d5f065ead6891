"""`tilerun bench cores`."""

import re

import pytest

from tilerun_bench import cores

WORKLOAD = """
import numpy as np
WORKLOADS = {"square": ("", lambda: (lambda x: x @ x, (np.ones((512, 512), np.float32),), 0))}
"""


def test_a_workload_is_measured_and_modelled(python, tmp_path):
    (tmp_path / "mine.py").write_text(WORKLOAD)
    arguments = ("bench", "cores", "mine.py", "--threads=2", "--bandwidth=0.001")
    head, _, row = python("-m", "tilerun", *arguments).stdout.splitlines()[2:]
    cells = dict(zip(*(re.split(r" *\| *", line)[1:-1] for line in (head, row)), strict=True))
    assert cells["Workload"] == "square"
    # At that bandwidth, its two arrays take 2,097 ms.
    assert float(cells["Modelled on 2"]) == pytest.approx(float(cells["ms on 1"]) / 2097, abs=0.01)
    assert float(cells["Work"]) > 0
    assert "at mine.py:3" in cells["Idle during"]


def test_the_model_starts_where_the_machine_ends():
    assert cores.thread_counts(cpus=6, most=32) == ([1, 2, 4, 6], [6, 8, 16, 32])
    assert cores.thread_counts(cpus=1, most=3) == ([1], [1, 2, 3])
    assert cores.thread_counts(cpus=64, most=4) == ([1, 2, 4], [4])


@pytest.mark.parametrize(("threads", "bandwidth"), [(0, 1), (2000, 1), (2, 0), (2, float("nan"))])
def test_bad_numbers_are_refused(threads, bandwidth):
    with pytest.raises(ValueError, match="must be"):
        cores.run([], "", threads, bandwidth)
