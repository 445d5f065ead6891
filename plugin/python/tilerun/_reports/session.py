"""The report of a whole process, which `tilerun run` or the option `report.directory` asks for."""

import atexit
import contextlib
import ctypes
import logging
import os
import sys
import threading
import weakref
from pathlib import Path

from tilerun import _library
from tilerun._launches import await_runs
from tilerun._reports import recorder

_PATIENCE_AT_EXIT = 5.0  # In seconds, for runs that nothing has waited for.

_logger = logging.getLogger("tilerun")
_session: "_Session | None" = None


def begin(title: str, platform: str, directory: Path | None, fallback: Path | None) -> None:
    """Prints a summary at exit. Files go to `directory`, else the option's, else `fallback`."""
    global _session
    _session = _Session(title, platform, directory, fallback, prints=True)


def note_error(error: BaseException) -> None:
    if _session is not None:
        _session.error = recorder.describe_error(error)


def on_start(platform: str, process_index: int, holder: object) -> None:
    """Called when a framework has opened a platform's devices, and before it gives them work.

    They stay open while `holder` lives.
    """
    global _session
    if platform != ("tilesim" if _session is None else _session.platform):
        return
    options = recorder.options()
    if _session is None and options.directory:
        _session = _Session(Path(sys.argv[0]).name or "Python", platform, None, None, prints=False)
    if _session is not None:
        _session.record(options, process_index, holder)


def _tell(text: str) -> None:
    """The files must be written even if standard error is closed."""
    if sys.__stderr__ is not None:
        with contextlib.suppress(OSError, ValueError):
            print(text, file=sys.__stderr__)


class _Session:
    def __init__(
        self,
        title: str,
        platform: str,
        directory: Path | None,
        fallback: Path | None,
        *,
        prints: bool,
    ) -> None:
        self.error = ""
        self.platform = platform
        self._title = title
        self._chosen = directory
        self._directory = directory or fallback
        self._prints = prints
        self._process = os.getpid()
        self._subfolder = ""
        self._max_bytes = sys.maxsize
        self._recorders: list[recorder.Recorder] = []  # JAX may start its backends more than once.
        self._holders: weakref.WeakSet[object] = weakref.WeakSet()
        self._complete = True
        self._writing = threading.Lock()
        self._listener = ctypes.CFUNCTYPE(None)(self._on_refusal)
        atexit.register(self._finish)

    def record(self, options: recorder.Options, process_index: int, holder: object) -> None:
        if options.directory and self._chosen is None:
            self._directory = self._chosen = Path(options.directory).absolute()
        self._subfolder = f"process-{process_index}" if process_index else ""
        self._max_bytes = options.max_bytes
        max_events = options.max_events if self._directory else 0
        if self.platform == "tilecpu":
            self._recorders = self._recorders or [recorder.Recorder(max_events, times_cpu=True)]
        elif not self._holders:  # Or else these are the devices that are being recorded.
            for earlier in self._recorders:
                earlier.stop()
            self._recorders.append(recorder.Recorder(max_events))
        self._holders.add(holder)
        if self._directory is not None:
            _library.call("tilerun_set_refusal_listener", self._listener)
        atexit.register(self._await_runs)  # Hooks run last to first, and JAX's closes the devices.

    def _await_runs(self) -> None:
        if os.getpid() == self._process:
            self._complete = False
            self._complete = await_runs(_PATIENCE_AT_EXIT)

    def _on_refusal(self) -> None:
        """The error may well end the process in a way that skips the hooks at exit."""
        with self._writing:
            complete = await_runs(0)
            self._write(recorder.make_report(self._title, self._recorders, complete=complete))

    def _finish(self) -> None:
        if os.getpid() != self._process:
            return
        from tilerun._reports import analysis, cpu_time, summary

        if self._recorders:
            _library.call("tilerun_set_refusal_listener", None)
        with self._writing:
            report = recorder.make_report(
                self._title, self._recorders, complete=self._complete, error=self.error
            )
            if self.platform == "tilecpu" and not self._recorders:
                _tell(f"\n{cpu_time.NOTHING_RAN}")
                return
            if self._prints:
                _tell(f"\n{summary.summarize(report)}")
            elif not analysis.Analysis(report).devices:
                return  # JAX starts tilesim even in processes that never use it.
            for path in self._write(report):
                if self._prints:
                    _tell(f"Wrote {path}")

    def _write(self, report: recorder.Json) -> list[Path]:
        if self._directory is None:
            return []
        from tilerun._reports import files

        try:
            return files.write(report, self._directory / self._subfolder, self._max_bytes)
        except OSError as error:
            _logger.error("Tilerun could not write its report: %s", error)
            return []
