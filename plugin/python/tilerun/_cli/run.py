"""``tilerun run``."""

import argparse
import os
from pathlib import Path

from tilerun._cli import script
from tilerun._reports import session

_DEFAULT_DIRECTORY = "tilerun-report"
# The first is the default.
_LISTED = {"tilesim": "tilesim,tilecpu,cpu", "tilecpu": "tilecpu"}


def main(words: list[str]) -> int:
    """Runs a script as ``python`` would. The session prints its summary when the process exits."""
    parser = make_parser()
    own, script_arguments = _split(words)
    arguments = parser.parse_args(own)
    source = script.read(arguments.script, parser)

    directory = Path(arguments.report).absolute() if arguments.report else None
    fallback = None if arguments.report is None else Path(_DEFAULT_DIRECTORY).absolute()
    if directory is not None:
        try:
            directory.mkdir(parents=True, exist_ok=True)  # Better to fail before a long run.
        except OSError as error:
            parser.error(f"cannot make the folder {arguments.report}: {error.strerror}")
    os.environ["JAX_PLATFORMS"] = _LISTED[arguments.platform]
    os.environ["PJRT_DEVICE"] = arguments.platform.upper()  # For torch_xla.
    session.begin(Path(arguments.script).name, arguments.platform, directory, fallback)
    return script.run_as_main(source, [arguments.script, *script_arguments], session.note_error)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tilerun run",
        usage="%(prog)s [-h] [--platform NAME] [--report [FOLDER]] script [argument ...]",
        description="Runs a script, and prints a summary of its costs to standard error.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--platform",
        choices=_LISTED,
        default="tilesim",
        help="tilesim (the default) for modelled costs, or tilecpu for measured times",
    )
    parser.add_argument(
        "--report",
        metavar="FOLDER",
        help="also write a page, JSON and a Perfetto trace; the default folder is the option "
        f"report.directory, or else {_DEFAULT_DIRECTORY}",
    )
    parser.add_argument("script", help="a Python file; what follows it is its own arguments")
    return parser


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """Into ours, which end with the script, and the script's. --report may lack its folder."""
    own: list[str] = []
    rest = list(words)
    while rest and rest[0].startswith("-"):
        word = rest.pop(0)
        if word == "--":
            return [*own, word, *rest[:1]], rest[1:]
        if word == "--report":
            has_folder = len(rest) > 1 and not rest[0].startswith("-") and not _is_script(rest[0])
            word += f"={rest.pop(0) if has_folder else ''}"
        elif word == "--platform" and rest:
            word += f"={rest.pop(0)}"
        own.append(word)
    return own + rest[:1], rest[1:]


def _is_script(word: str) -> bool:
    return word.endswith(".py") or os.path.isfile(word)
