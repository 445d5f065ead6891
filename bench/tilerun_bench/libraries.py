"""``tilerun bench libraries``: programs of scientific libraries, beside XLA:CPU."""

from tilerun_bench import comparison, programs


def run(match: str) -> None:
    try:
        programs.run([comparison.BUILT_IN / "libraries.py"], match)
    except ModuleNotFoundError as error:
        raise ValueError(f"{error}; pip install 'tilerun[libraries]' adds it") from None
