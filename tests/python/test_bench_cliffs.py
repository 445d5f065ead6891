"""`tilerun bench cliffs` and `tilerun bench libraries`."""

import dataclasses
import importlib.util

import pytest

from tilerun_bench import cliffs, libraries

FINE = cliffs.Point("sum f32 8x9", "sum f32", seconds=1e-3, xla_seconds=2e-3, peak_seconds=1e-4)


def test_a_series_is_swept(python):
    output = python("-m", "tilerun", "bench", "cliffs", "--match=shift_loop f64").stdout
    assert " of 7 points are listed. Speed: geometric mean " in output
    assert "differ" not in output


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"agrees": False}, ["The results differ"]),
        ({"xla_seconds": 0.8e-3}, ["Slower than XLA:CPU"]),
        ({"seconds": 40e-6, "xla_seconds": 10e-6}, []),
        ({"seconds": 4e-3, "xla_seconds": 1}, ["Jumps 4.0-fold after 8x9"]),
        ({"seconds": 4e-3, "xla_seconds": 1, "peak_seconds": 2e-4}, []),
        ({"seconds": 4e-3, "xla_seconds": 1, "series": "sum f64"}, []),
    ],
)
def test_what_is_listed(changes, expected):
    assert cliffs.findings(dataclasses.replace(FINE, **changes), before=FINE) == expected


def test_no_point_matches():
    with pytest.raises(ValueError, match="no point has 'nothing' in its name"):
        cliffs.run("nothing")


@pytest.mark.skipif(importlib.util.find_spec("jaxley") is not None, reason="Jaxley is installed")
def test_a_missing_library_is_named():
    with pytest.raises(ValueError, match=r"'jaxley'; pip install 'tilerun\[libraries\]'"):
        libraries.run("jaxley")
