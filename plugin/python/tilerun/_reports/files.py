"""Writes a report's files within their size limit, and reads a report back."""

import json
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

from tilerun import _files
from tilerun._reports import page, perfetto
from tilerun._reports.analysis import Analysis
from tilerun._reports.recorder import FORMAT, VERSION, Json

_RENDERERS: dict[str, Callable[[Json], str]] = {
    "report.json": lambda report: json.dumps(report, separators=(",", ":")),
    "report.html": page.render,
    "trace.json": perfetto.render,
}

_logger = logging.getLogger("tilerun")


def write(report: Json, directory: Path, max_bytes: int) -> list[Path]:
    """Returns the files that it wrote. A reader never sees a part of one."""
    directory.mkdir(parents=True, exist_ok=True)
    written = []
    for name, render in _RENDERERS.items():
        path = directory / name
        for version in _ever_smaller(report):
            if len(content := render(version).encode()) <= max_bytes:
                _files.replace(path, content)
                written.append(path)
                break
        else:
            path.unlink(missing_ok=True)  # An older one would pass for this one.
            message = "Tilerun did not write %s: it needs %d bytes, and report.max_bytes is %d."
            _logger.warning(message, path, len(content), max_bytes)
    return written


def read(path: Path) -> Json:
    """Raises ValueError if the file is not a report in a version that we know."""
    try:
        report = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    if not isinstance(report, dict) or report.get("format") != FORMAT:
        raise ValueError(f"{path} is not a Tilerun report")
    if report.get("version") != VERSION:
        version = report.get("version")
        raise ValueError(f"{path} has version {version!r}, and this Tilerun reads {VERSION}")
    return report


def _ever_smaller(report: Json) -> Iterator[Json]:
    """Sheds the oldest events and then the cheapest programs. The totals stay as they are."""
    yield report
    while "cpu" in report and report["cpu"]["events"]:
        report = report | {"cpu": _with_half_its_events(report["cpu"])}
        yield report
    while any(device["events"] for device in report["devices"]):
        report = report | {"devices": list(map(_with_half_its_events, report["devices"]))}
        yield report
    by_id = Analysis(report).by_id
    kept = sorted(by_id, key=lambda key: (not by_id[key].refused, -by_id[key].total("cycles")))
    while kept:
        kept = kept[: len(kept) // 2]
        devices = [_with_programs(device, kept) for device in report["devices"]]
        programs = {key: report["programs"][key] for key in kept}
        yield report | {"devices": devices, "programs": programs}


def _with_half_its_events(device: Json) -> Json:
    shed = (len(device["events"]) + 1) // 2
    return device | {
        "events": device["events"][shed:],
        "dropped_events": device["dropped_events"] + shed,
    }


def _with_programs(device: Json, keys: list[str]) -> Json:
    kept = {key: device["programs"][key] for key in keys if key in device["programs"]}
    shed = len(device["programs"]) - len(kept)
    return device | {"programs": kept, "dropped_programs": device["dropped_programs"] + shed}
