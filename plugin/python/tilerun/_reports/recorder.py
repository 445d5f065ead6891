"""Makes reports from the recordings of plugin/recorder.h."""

import ctypes
import json
import linecache
import os
import traceback
import weakref
from typing import Any, NamedTuple

from tilerun import _library

FORMAT = "tilerun-report"
VERSION = 1

Json = dict[str, Any]

_MAX_LINE_LENGTH = 200
_MAX_ERROR_LENGTH = 1000


class Options(NamedTuple):
    directory: str
    max_bytes: int
    max_events: int


def options() -> Options:
    """The `report` options. Reading them starts nothing."""
    directory, max_bytes, max_events = ctypes.c_char_p(), ctypes.c_int64(), ctypes.c_int64()
    _library.call("tilerun_report_options", *map(ctypes.byref, (directory, max_bytes, max_events)))
    return Options(os.fsdecode(directory.value or b""), max_bytes.value, max_events.value)


class Recorder:
    """Records the tilesim devices that are open now, and with ``times_cpu`` tilecpu's runs."""

    def __init__(self, max_events: int, *, times_cpu: bool = False) -> None:
        self.times_cpu = times_cpu
        self._native = ctypes.c_void_p()
        _library.call("tilerun_recorder_start", max_events, times_cpu, ctypes.byref(self._native))
        destroy = weakref.finalize(self, _library.call, "tilerun_recorder_destroy", self._native)
        destroy.atexit = False  # Reports are written later than that.

    def stop(self) -> None:
        _library.call("tilerun_recorder_stop", self._native)

    def read(self, function: str = "tilerun_recorder_read") -> Json:
        text = ctypes.c_char_p()
        _library.call(function, self._native, ctypes.byref(text))
        return dict(json.loads((text.value or b"").decode(errors="replace")))


def make_report(title: str, recorders: list[Recorder], *, complete: bool, error: str = "") -> Json:
    """`complete` is false if launched runs may be missing. `error` is what ended the work."""
    report: Json = {"format": FORMAT, "version": VERSION, "title": title, "complete": complete}
    report |= {"error": error, "devices": [], "programs": {}}
    for recorder in recorders:
        recorded = recorder.read()
        report["devices"] += recorded["devices"]
        report["programs"] |= recorded["programs"]
        if recorder.times_cpu:
            report["cpu"] = recorder.read("tilerun_recorder_read_cpu")
    sources = [s for program in report["programs"].values() for s in program["sources"].values()]
    for program in report.get("cpu", {}).get("programs", ()):
        sources += (line for kernel in program["kernels"] for line in kernel["lines"])
    for source in sources:
        source["text"] = _source_text(source["file"], source["line"])
    return report


def describe_error(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).partition("\n")[0][:_MAX_ERROR_LENGTH]


def _source_text(file: str, line: int) -> str:
    # A notebook's cells are in the cache alone. Reading a pipe or a terminal could block.
    if file not in linecache.cache and not os.path.isfile(file):
        return ""
    return linecache.getline(file, line).strip()[:_MAX_LINE_LENGTH]
