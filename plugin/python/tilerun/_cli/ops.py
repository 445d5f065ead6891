"""``tilerun ops``."""

import argparse
import atexit
import collections
import ctypes
import dataclasses
import os
import sys
from ctypes import c_bool, c_char_p, c_double

from tilerun import _library
from tilerun._cli import script

_TakeOp = ctypes.CFUNCTYPE(None, c_char_p, c_char_p, c_char_p, c_bool, c_double, c_double)


@dataclasses.dataclass
class _Kind:
    """The ops of one name and types, on one side."""

    times: float = 0
    work_by_line: dict[str, float] = dataclasses.field(default_factory=dict)

    @property
    def work(self) -> float:
        return sum(self.work_by_line.values())


def main(words: list[str]) -> int:
    parser = make_parser()
    arguments = parser.parse_args(words)
    if arguments.platform in (*_library.PLATFORMS, "cpu") or not arguments.platform.isidentifier():
        parser.error(f"--platform must name a third platform, and not {arguments.platform!r}")
    source = script.read(arguments.script, parser)
    os.environ["JAX_PLATFORMS"] = f"{arguments.platform},tilecpu"  # The first is the default.
    _library.quick("tilerun_op_tally_start")()
    # Hooks run last to first, so this follows the one that waits for the runs.
    atexit.register(_print_tally, arguments.platform, os.getpid())
    return script.run_as_main(source, [arguments.script, *arguments.argument])


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tilerun ops",
        usage="%(prog)s [-h] --platform NAME script [argument ...]",
        description="Runs a script on a third platform, and prints to standard error which ops ran "
        "on the host and which on the device.",
        allow_abbrev=False,
    )
    parser.add_argument("--platform", required=True, metavar="NAME", help="such as toy")
    parser.add_argument("script", help="a Python file; what follows it is its own arguments")
    parser.add_argument("argument", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def _read_tally() -> dict[tuple[bool, str, str], _Kind]:
    """By whether the device took them, name and types."""
    kinds: dict[tuple[bool, str, str], _Kind] = collections.defaultdict(_Kind)

    def take(
        name: bytes, types: bytes, line: bytes, is_taken: bool, times: float, work: float
    ) -> None:
        kind, place = kinds[is_taken, os.fsdecode(name), types.decode()], os.fsdecode(line)
        kind.times += times
        kind.work_by_line[place] = kind.work_by_line.get(place, 0) + times * work

    _library.call("tilerun_op_tally_read", _TakeOp(take))
    return {key: kind for key, kind in kinds.items() if kind.times > 0}


def _print_tally(platform: str, process: int) -> None:
    if os.getpid() != process:
        return
    kinds = sorted(_read_tally().items(), key=lambda item: (item[0][0], -item[1].work, item[0]))
    if not kinds:
        print(f"No op ran on {platform}, nor on the host for it.", file=sys.stderr)
        return
    total = sum(kind.work for _, kind in kinds)
    rows = [("WHERE", "WORK", "TIMES", "OP", "TYPES", "BUSIEST LINE")]
    for (is_taken, name, types), kind in kinds:
        line = max(kind.work_by_line, key=kind.work_by_line.__getitem__)
        figures = f"{kind.work / total:.1%}", f"{kind.times:,.0f}"
        rows.append(
            (platform if is_taken else "host", *figures, name, types, os.path.basename(line))
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            f"{cell:{side}{width}}" for cell, side, width in zip(row, "<>><<<", widths, strict=True)
        )
        print("  ".join(cells).rstrip(), file=sys.stderr)
    on_host = sum(kind.work for (is_taken, _, _), kind in kinds if not is_taken)
    print(f"The host did {on_host / total:.1%} of the work, counted in flops.", file=sys.stderr)
