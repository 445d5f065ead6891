"""A few of the random JAX programs of tests/random_programs agree with XLA:CPU."""

from pathlib import Path

RANDOM_PROGRAMS = str(Path(__file__).parents[1] / "random_programs")


def test_random_programs_agree_plain_donated_and_sharded(python, platform):
    seeds = {"tilecpu": "0-3", "tilesim": "4-7"}[platform]
    assert python(RANDOM_PROGRAMS, seeds, "--platform", platform).stdout == "agree: 4\n"
