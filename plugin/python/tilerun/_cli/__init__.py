"""The ``tilerun`` command: its flags. Each subcommand is the ``main`` of a module of its name."""

import argparse
import functools
import importlib
import math
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

from tilerun import _library
from tilerun._cli import ops, run


def main() -> int:
    # argparse would not leave a script's arguments alone.
    if sys.argv[1:2] == ["run"]:
        return run.main(sys.argv[2:])
    if sys.argv[1:2] == ["ops"]:
        return ops.main(sys.argv[2:])
    arguments = _parse_arguments()
    try:
        # Imported only now, as some need JAX and others must work without it.
        importlib.import_module(f"{__name__}.{arguments.command}").main(arguments)
    except (OSError, RuntimeError, ValueError) as error:
        print(f"tilerun: {error}", file=sys.stderr)
        return 1
    return 0


def _parse_arguments() -> argparse.Namespace:
    parser = make_parser()
    arguments, rest = parser.parse_known_args()
    # Older argparse ends a list of positional arguments at the first flag.
    if arguments.command == "exec" and not any(word.startswith("-") for word in rest):
        arguments.inputs = [*arguments.inputs, *map(Path, rest)]
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return arguments


def make_parser() -> argparse.ArgumentParser:
    # An abbreviation that works today would break when a later flag begins alike.
    strict: Any = functools.partial(argparse.ArgumentParser, allow_abbrev=False)
    parser = strict(prog="tilerun", description="Tilerun's devices for JAX.")
    parser.add_argument("--version", action="version", version=metadata.version("tilerun"))
    commands = parser.add_subparsers(dest="command", required=True, parser_class=strict)
    commands.add_parser("devices", help="list the devices that TILERUN_OPTIONS gives")
    commands.add_parser("run", help="run a script on tilesim or tilecpu, and say what it cost")
    commands.add_parser("ops", help="run a script on a third platform, and list the host's ops")
    _add_show(commands)
    _add_cache(commands)
    _add_exec(commands)
    bench = commands.add_parser("bench", help="measure this machine")
    bench.set_defaults(files=[], match="")
    _add_bench_subjects(bench.add_subparsers(dest="subject", parser_class=strict))
    return parser


def _add_show(commands: Any) -> None:
    show = commands.add_parser("show", help="print the summary of a stored report")
    show.add_argument("path", type=Path, help="a report.json, or its folder")
    show.add_argument("--report", type=Path, metavar="FOLDER", help="also write its files there")


def _add_bench_subjects(subjects: Any) -> None:
    programs = subjects.add_parser(
        "programs", help="run and compile times beside XLA:CPU's (the default)"
    )
    programs.add_argument("files", nargs="*", type=Path, help="files that define WORKLOADS")
    libraries = subjects.add_parser("libraries", help="the same, for scientific libraries")
    cliffs = subjects.add_parser(
        "cliffs", help="the points of a sweep over ops, types and shapes that are slow"
    )
    models = subjects.add_parser(
        "models", help="whole models beside XLA:CPU, ONNX Runtime, PyTorch and llama.cpp"
    )
    models.add_argument(
        "--peers",
        nargs="*",
        metavar="PEER",
        help="which of onnxruntime, torch and llama.cpp to add to XLA:CPU (those installed)",
    )
    cores = subjects.add_parser(
        "cores", help="speed by the number of threads, modelled beyond this machine's"
    )
    cores.add_argument("files", nargs="*", type=Path, help="files that define WORKLOADS")
    cores.add_argument("--threads", type=int, default=32, metavar="N", help="the most (32)")
    cores.add_argument(
        "--bandwidth", type=float, default=400, metavar="GB/S", help="of the modelled memory (400)"
    )
    subjects.add_parser("overheads", help="the cost of calls, eager ops and memory")
    sharding = subjects.add_parser(
        "sharding", help="traffic, memory and time on 8 devices, beside XLA:CPU's"
    )
    sharding.add_argument("files", nargs="*", type=Path, help="files that define CASES")
    for subject in (programs, libraries, cliffs, models, cores, sharding):
        subject.add_argument("--match", default="", help="only the names that contain this")
    subjects.add_parser("simulator", help="the wall time of tilesim beside tilecpu's")
    subjects.add_parser("cache", help="a hit of the executable cache beside a cold compile")
    feeds = subjects.add_parser(
        "feeds", help="the throughput and latency of feeds, beside other queues"
    )
    feeds.add_argument("--seconds", type=_positive(float), default=0.2, help="for each row (0.2)")
    feeds.add_argument(
        "--soak",
        type=_positive(int),
        nargs="?",
        const=100_000_000,
        metavar="ELEMENTS",
        help="instead, check this many elements (100 million) under random stalls and cancels",
    )


def _add_cache(commands: Any) -> None:
    cache = commands.add_parser("cache", help="show or clear the executable cache")
    cache.add_argument("action", nargs="?", choices=("show", "clear"), default="show")


def _add_exec(commands: Any) -> None:
    execute = commands.add_parser("exec", help="run an exported executable on .npy files")
    execute.add_argument("file", type=Path, help="a file from tilerun.export_executable")
    execute.add_argument("inputs", nargs="*", type=Path, help="a .npy file for each argument")
    execute.add_argument(
        "-o", "--output", type=Path, default=Path(), help="the folder for result0.npy, ... (.)"
    )
    execute.add_argument(
        "--platform", choices=_library.PLATFORMS, help="instead of the one it was exported for"
    )
    execute.add_argument(
        "--describe", action="store_true", help="only list its arguments and results"
    )


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def positive_number(text: str) -> float:
        if not 0 < (number := kind(text)) < math.inf:
            raise ValueError(text)
        return number

    return positive_number
