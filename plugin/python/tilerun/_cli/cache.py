"""``tilerun cache``: what the executable cache holds."""

import argparse
import ctypes
import dataclasses
import os

from tilerun import _library
from tilerun._reports.text import size

_TakeCache = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_bool, *[ctypes.c_int64] * 3)


@dataclasses.dataclass
class _Survey:
    directory: str  # Empty if the options name none and the user has no home.
    disabled: bool
    max_bytes: int
    entries: int
    bytes: int


def main(arguments: argparse.Namespace) -> None:
    clear = arguments.action == "clear"
    cache = _survey(clear=clear)
    folder = cache.directory or "none; set cache.directory or HOME"
    print(f"Folder   {folder}{' (disabled)' if cache.disabled else ''}")
    if clear:
        print(f"Removed  {cache.entries}, of {size(cache.bytes)}")
    else:
        print(f"Entries  {cache.entries}")
        print(f"Size     {size(cache.bytes)} of {size(cache.max_bytes)}")


def _survey(*, clear: bool) -> _Survey:
    """What the cache of ``TILERUN_OPTIONS`` holds, or held before it was cleared."""
    found = []
    take = _TakeCache(lambda path, *figures: found.append(_Survey(os.fsdecode(path), *figures)))
    _library.call("tilerun_cache_survey", clear, take)
    return found[0]
