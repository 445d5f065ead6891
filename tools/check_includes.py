"""Refuses an include that points to a folder above its own, and a machine's name below targets/."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

ROOT = Path(__file__).resolve().parent.parent

# For each folder, its parts from the lowest up. "." stands for its own files. Parts that share a
# string stand side by side, and never include each other.
ORDERS = {
    ".": ("base", "config", "compiler feeds", "driver", "targets", "plugin bench", "tests"),
    "compiler": (
        "ir special", "eval formulas loops", "memory passes", "spmd", "frontend", "."
    ),
    "compiler/frontend": ("expand", "hlo mlir"),
    "driver": ("executor collectives", "runtime", "cache ffi sharded", "."),
    "targets": ("cpu", "sim", "external", "."),
}  # fmt: skip

# A device's author builds on this folder without knowing the compiler.
EXECUTOR = "driver/executor/"
MACHINE_FREE = ("compiler/", "driver/")
MACHINE_NAME = re.compile(r"(\b|_)(chip|avx|neon)|vector.?unit|CpuMachine|HostMachine", re.I)


def heights_in(folder: str) -> dict[str, int]:
    return {part: i for i, parts in enumerate(ORDERS[folder]) for part in parts.split()}


def may_include(source: str, header: str) -> bool:
    if header.split("/")[0] not in heights_in("."):
        return not header.startswith(".")
    if source.startswith(EXECUTOR) and header.startswith("compiler/"):
        return False
    ours, theirs = ((*PurePosixPath(path).parent.parts, ".") for path in (source, header))
    for depth, (our_part, their_part) in enumerate(zip(ours, theirs, strict=False)):
        folder = "/".join(ours[:depth]) or "."
        if our_part != their_part:
            return folder not in ORDERS or (
                heights_in(folder)[their_part] < heights_in(folder)[our_part]
            )
    return True


def violations() -> Iterator[str]:
    for layer in heights_in("."):
        for path in sorted((ROOT / layer).rglob("*")):
            if path.suffix not in (".h", ".cc", ".inc", ".proto"):
                continue
            source = path.relative_to(ROOT).as_posix()
            for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
                found = re.match(r'\s*(?:#\s*include|import)\s*["<](.+?)[">]', line)
                if found and not may_include(source, found[1]):
                    yield f"{source}:{number}: may not include {found[1]}"
                if source.startswith(MACHINE_FREE) and (name := MACHINE_NAME.search(line)):
                    yield f"{source}:{number}: only targets/ may speak of {name[0]}"


if __name__ == "__main__":
    sys.exit("\n".join(violations()) or None)
