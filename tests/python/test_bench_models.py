"""`tilerun bench models`, with no peer but XLA:CPU."""

import dataclasses
import re

import pytest

from tilerun_bench import models, peers


def test_a_model_is_checked_and_timed(python):
    output = python("-m", "tilerun", "bench", "models", "--match=mobilenet_v2_b1", "--peers").stdout
    rows = [re.split(r" *\| *", line)[1:-1] for line in output.splitlines()]
    ours, xla, best = rows[2], rows[3], rows[-1]
    assert (ours[:2], xla[:2]) == (["mobilenet_v2_b1", "tilecpu"], ["mobilenet_v2_b1", "XLA:CPU"])
    assert float(xla[3]) == pytest.approx(float(xla[2]) / float(ours[2]), rel=0.01, abs=0.01)
    assert ours[5] == "" or float(ours[5]) > 14  # The weights alone take 14 MB.
    assert float(xla[6]) < 1e-4
    assert best == ["**The best peer**", "1", xla[3], xla[3], xla[3], "mobilenet_v2_b1"]


def test_the_best_peer_is_chosen_for_each_model():
    table = models.summary({"one": {"a": 8.0, "b": 3.0, "c": 0.5}, "two": {"b": 2.0, "c": 4.0}})
    assert "| two | 2 | 2.83 | 3.00 | 2.00 | b |" in table
    assert table.endswith("| **The best peer** | 3 | 2.00 | 2.00 | 0.50 | c |")


@pytest.mark.parametrize(
    ("match", "names", "message"),
    [
        ("nothing", None, "no model has 'nothing' in its name"),
        ("bert", ["tvm"], "there is no peer 'tvm'; choose from onnxruntime, torch"),
        ("bert", ["torch"], "PyTorch needs an_absent_package"),
    ],
)
def test_what_is_missing_is_named(monkeypatch, match, names, message):
    absent = dataclasses.replace(peers.OPTIONAL["torch"], packages=("an_absent_package",))
    monkeypatch.setitem(peers.OPTIONAL, "torch", absent)
    with pytest.raises(ValueError, match=message):
        models.run(match, names)
