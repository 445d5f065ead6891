"""The pytest fixture `tilesim_budget`."""

import jax
import numpy as np
import pytest

MATRIX = np.ones((256, 256), np.float32)


@jax.jit
def square(x):
    return x @ x


LINE = f"test_budget.py:{square.__wrapped__.__code__.co_firstlineno + 2}"


def test_a_budget_may_be_spent_in_full(tilesim_budget):
    assert square(MATRIX).device.platform == "tilesim"
    with tilesim_budget(transferred_bytes=2 * MATRIX.nbytes, swaps=0) as report:
        np.asarray(square(MATRIX))
    sums = report.to_dict()["devices"][0]["sums"]
    limits = {
        name: sums[name] for name in ("peak_bytes", "peak_tile_bytes", "cycles", "run_cycles")
    }
    with tilesim_budget(**limits):
        np.asarray(square(MATRIX))
    with (
        pytest.raises(AssertionError, match=r"^run_cycles"),
        tilesim_budget(run_cycles=sums["run_cycles"] - 1),
    ):
        square(MATRIX)


@pytest.mark.parametrize(
    ("limit", "where"),
    [
        ("peak_bytes", f"f32[256,256], argument 0  {LINE}"),
        ("peak_tile_bytes", "in jit_square"),
        ("cycles", f"{LINE}  return x @ x"),
        ("run_cycles", "in 1 run of jit_square"),
        ("transferred_bytes", "256 KiB  arguments sent to the chip"),
        ("swaps", "1 swap to jit_square"),
    ],
)
def test_a_failure_says_what_was_over_and_where(tilesim_budget, limit, where):
    jax.numpy.negative(MATRIX)
    with pytest.raises(AssertionError) as failure, tilesim_budget(**{limit: 0}):
        square(MATRIX)
    assert str(failure.value).startswith(f"{limit} is over budget on tilesim:0: ")
    assert where in str(failure.value)


def test_a_chosen_device_stays_the_default(small_sim, tilesim_budget):
    with pytest.raises(AssertionError, match=str(small_sim)), tilesim_budget(cycles=1):
        square(MATRIX)


@pytest.mark.beside_xla
def test_a_budget_that_checks_nothing_fails(tilesim_budget):
    with pytest.raises(AssertionError, match="Nothing ran on tilesim"), tilesim_budget(cycles=1):
        square(jax.device_put(MATRIX, jax.devices("cpu")[0]))
    with pytest.raises(TypeError, match="at least one of: peak_bytes"):
        tilesim_budget()
    with pytest.raises(TypeError, match="no limit 'cycels'"):
        tilesim_budget(cycels=1)
    with pytest.raises(ValueError, match="cycles must be a number"):
        tilesim_budget(cycles=float("nan"))


def test_an_exception_passes_through(tilesim_budget):
    with pytest.raises(KeyError), tilesim_budget(cycles=0):
        square(MATRIX)
        raise KeyError


def test_other_projects_do_not_feel_the_plugin(python, tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import os, pathlib, sys\n"
        "def test_other():\n"
        "    assert 'tilerun._pytest_plugin' in sys.modules and 'jax' not in sys.modules\n"
        "    assert 'JAX_PLATFORMS' not in os.environ\n"
        "    assert 'libtilerun' not in pathlib.Path('/proc/self/maps').read_text()\n"
    )
    # Importing the package first must not make pytest warn that it cannot rewrite it.
    python("import pytest, tilerun; raise SystemExit(pytest.main(['-Werror', 'test_other.py']))")
