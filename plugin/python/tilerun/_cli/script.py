"""Runs a user's script as ``python`` would."""

import argparse
import builtins
import os
import signal
import sys
import types
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path


def read(script: str, parser: argparse.ArgumentParser) -> bytes:
    try:
        return Path(script).read_bytes()
    except OSError as error:
        parser.error(f"cannot read {script}: {error.strerror}")


def run_as_main(
    source: bytes, argv: list[str], note_error: Callable[[BaseException], None] | None = None
) -> int:
    """Returns the exit status."""
    sys.argv, file = argv, os.path.abspath(argv[0])
    # Not runpy, which takes `__main__` away again while threads and hooks at exit may need it.
    main = types.ModuleType("__main__")
    vars(main).update(
        __file__=file, __builtins__=builtins, __loader__=SourceFileLoader("__main__", file)
    )
    sys.modules["__main__"] = main
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(file))
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(main))
    except (Exception, KeyboardInterrupt) as error:
        if note_error is not None:
            note_error(error)
        sys.last_value = error  # As Python notes it, for the hooks at exit.
        assert error.__traceback__ is not None
        frames = error.__traceback__.tb_next  # The script's own.
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0
