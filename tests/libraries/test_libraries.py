"""Libraries, started as the README starts them, beside XLA:CPU in another process."""

import os
import subprocess
import sys

import numpy as np
import programs
import pytest


def run(name, platform, folder):
    variables = {"JAX_PLATFORMS": platform, "XDG_CACHE_HOME": str(folder)}
    file = folder / f"{platform}.npz"
    command = [sys.executable, programs.__file__, name, file]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results = dict(np.load(file))
    assert results.pop("kind") == platform
    return results


@pytest.mark.parametrize("name", programs.PROGRAMS)
def test_a_library_gives_what_it_gives_on_xla(name, tmp_path):
    ours, theirs = (run(name, platform, tmp_path) for platform in ("tilecpu", "cpu"))
    tolerance = theirs["tolerance"]
    assert ours.keys() == theirs.keys()
    assert len(ours) > 1
    for key, expected in theirs.items():
        bound = tolerance * np.abs(expected).max() if expected.dtype.kind in "fc" else 0
        np.testing.assert_allclose(ours[key], expected, rtol=0, atol=bound, equal_nan=False)
