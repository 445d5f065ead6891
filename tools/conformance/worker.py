"""Runs tests of one of JAX's files with pytest, in a process that tools/jax_tests may lose.

Reads a job from standard input, as JSON. Writes a line of JSON to the job's `events` file as soon
as each thing happens, so that the test that a crash interrupts is known.
"""

import gc
import json
import signal
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any, TextIO

import jax
import pytest

from tilerun import _failures, _launches

# JAX's caches keep an MLIR context for each program, and each one slows all later lowering. Left
# alone, they grow to gigabytes.
_TESTS_BETWEEN_CLEANUPS = 30


class Recorder:
    """A pytest plugin."""

    def __init__(self, job: dict[str, Any], events: TextIO) -> None:
        self._job = job
        self._events = events
        self._reports: list[pytest.TestReport] = []
        self._finished = 0

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._emit(unloadable=report.longreprtext)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self._job["only"] is not None:
            only = set(self._job["only"])
            items[:] = [item for item in items if _name(item.nodeid) in only]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if session.testsfailed:
            return
        if self._job["platform"] == "tilesim" and jax.config.read("jax_test_dut") != "cpu":
            self._stop("the file does not read JAX's flags, so it would skip its tests for CPUs")
        self._check_platform()
        self._emit(collected=[_name(item.nodeid) for item in session.items])
        gc.freeze()  # Spares every later collection the walk over all modules and test cases.

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        # Left unhandled, the signal ends the process even if it hangs outside Python.
        signal.alarm(self._job["timeout"])
        self._reports = []
        self._emit(started=_name(nodeid))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._check_platform()
        # Set-up, each subtest, the test and tear-down report apart. The worst of them counts.
        worst = max(self._reports, key=lambda report: (report.failed, report.skipped))
        self._emit(finished=_name(nodeid), outcome=worst.outcome, detail=worst.longreprtext)
        self._finished += 1
        if self._finished % _TESTS_BETWEEN_CLEANUPS == 0:
            jax.clear_caches()
            gc.collect()

    def _check_platform(self) -> None:
        device = min(
            _probe().devices(), key=lambda device: device.id
        )  # A test may leave a mesh set.
        ran_on = "tilecpu" if device.device_kind == "tilecpu" else device.platform
        if ran_on != self._job["platform"]:
            self._stop(f"work runs on {ran_on}, not on {self._job['platform']}")

    def _stop(self, reason: str) -> None:
        self._emit(error=reason)
        pytest.exit(reason)

    def _emit(self, **event: object) -> None:
        print(json.dumps(event), file=self._events, flush=True)


class Helpers:
    """Finds in the checkout the modules for tests that JAX's wheel leaves out."""

    def __init__(self, checkout: Path) -> None:
        self._checkout = checkout

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if not name.startswith("jax."):
            return None
        return PathFinder.find_spec(name, [str(self._checkout.joinpath(*name.split(".")[:-1]))])


@jax.jit
def _probe() -> Any:
    return 0


def _name(nodeid: str) -> str:
    return nodeid.partition("::")[2]


def main() -> None:
    job = json.load(sys.stdin)
    signal.alarm(job["timeout"])
    # JAX's test utilities pick skips and tolerances by this name, and read it from the command
    # line. It has no effect on where work runs.
    if job["platform"] == "tilesim":
        sys.argv.append("--jax_test_dut=cpu")
    sys.meta_path.append(Helpers(Path(job["checkout"])))
    options = ["--quiet", "--tb=short", "--assert=plain", "-p", "no:cacheprovider"]
    with open(job["events"], "w") as events:
        pytest.main([job["path"], "-k", job["match"], *options], plugins=[Recorder(job, events)])
    # A test may make a run fail and never ask. The status that this would give is no crash.
    _launches.await_runs(patience=5)
    _failures.take_unseen()


if __name__ == "__main__":
    main()
