"""Counts the bytes that one device sends in a compiled program, from its HLO text.

Each collective counts as on a ring, once for each trip of the loops around it. A loop whose trips
the text does not give counts once, and a conditional counts its dearest branch.
"""

import math
import re

_KINDS = "all-gather|all-reduce|all-to-all|collective-broadcast|collective-permute|reduce-scatter"
_NAME = r"%[\w.-]+"


def bytes_sent(text: str, device_count: int) -> float:
    bodies = dict(re.findall(rf"^(?:ENTRY )?({_NAME}) .*?\{{\n(.*?)^\}}", text, re.M | re.S))

    def in_line(line: str) -> float:
        if op := re.search(rf" = (.*?) ({_KINDS})\(", line):
            result = sum(_array_bytes(*array) for array in re.findall(r"(\w+)\[(.*?)\]", op[1]))
            return result * _share(op[2], _group_size(line) or device_count)
        if loop := re.search(rf"condition=({_NAME}), body=({_NAME})", line):
            trips = re.search(r'trip_count(?:":\{"n":|=)"(\d+)"', line)
            return (in_body(loop[1]) + in_body(loop[2])) * (int(trips[1]) if trips else 1)
        if re.search(r" (call|conditional)\(", line):
            return max(in_body(name) for name in re.findall(_NAME, line) if name in bodies)
        return 0

    def in_body(name: str) -> float:
        return sum(map(in_line, bodies[name].splitlines()))

    return in_body(re.findall(rf"^ENTRY ({_NAME})", text, re.M)[0])


def _share(kind: str, members: int) -> float:
    """The bytes sent for each byte of the result."""
    if kind.startswith("collective"):
        return 1
    others = 1 - 1 / members
    return {"all-reduce": 2 * others, "reduce-scatter": members - 1}.get(kind, others)


def _array_bytes(element: str, dims: str) -> int:
    bits = re.search(r"\d+", element)
    return math.prod(map(int, re.findall(r"\d+", dims))) * max(int(bits[0]) // 8 if bits else 1, 1)


def _group_size(line: str) -> int | None:
    if mesh := re.search(r"replica_groups=mesh\[(.*?)\].*? \{(.*?)\}", line):
        sizes = dict(re.findall(r"('\w+')=(\d+)", mesh[1]))
        used = re.findall(r"('\w+')(?::\(\d+\)(\d+))?", mesh[2])
        return math.prod(int(part or sizes[axis]) for axis, part in used)
    if iota := re.search(r"replica_groups=\[\d+,(\d+)\]", line):
        return int(iota[1])
    listed = re.search(r"replica_groups=\{\{(.*?)\}", line)
    return listed[1].count(",") + 1 if listed else None
