"""tools/jax_tests, on a made-up checkout whose tests end in every possible way."""

from pathlib import Path

import jax

TOOL = str(Path(__file__).parents[2] / "tools/jax_tests")

TESTS = """
import os, signal, unittest
import jax
from jax._src import test_util

jax.config.parse_flags_with_absl()

class Cases(unittest.TestCase):
    ours = property(lambda self: jax.devices()[0].device_kind == "tilecpu")

    def test_1_is_ended_by_the_watchdog(self):
        if self.ours:
            signal.setitimer(signal.ITIMER_REAL, signal.alarm(0) / 1e6)  # Runs its clock down.
            signal.pause()

    def test_2_crashes(self):
        if self.ours:
            os.kill(os.getpid(), signal.SIGKILL)

    @test_util.run_on_devices("cpu")
    def test_3_is_for_cpus(self):
        assert self.ours

    def test_4_fails_in_a_subtest(self):
        with self.subTest():
            assert not self.ours, "a wrong value"

    def test_5_fails_everywhere(self):
        self.fail()

    def test_6_is_skipped(self):
        if self.ours:
            self.skipTest("unsupported")
"""


def make_checkout(path, version):
    (path / "jax").mkdir(parents=True)
    (path / "jax/version.py").write_text(f'_version = "{version}"\n')
    (path / "tests").mkdir()
    (path / "tests/made_up_test.py").write_text(TESTS)
    return str(path)


def test_every_ending_is_counted(python, tmp_path):
    checkout = make_checkout(tmp_path / "checkout", jax.__version__)
    lines = python(TOOL, checkout, "made_up_test", "--logs=.", status=1).stdout.splitlines()
    assert lines[0].split()[1:6] == ["passed", "failed", "skipped", "crashed", "missed"]
    assert lines[1].split() == ["made_up_test", "1", "2", "1", "2", "4", "0"]
    assert "skipped: made_up_test::Cases::test_6_is_skipped" in lines
    log = (tmp_path / "made_up_test.log").read_text()
    assert "hung for 300 s" in log
    assert "a wrong value" in log


def test_all_takes_the_files_for_cpus_with_the_devices_that_they_ask_for(python, tmp_path):
    checkout = make_checkout(tmp_path / "checkout", jax.__version__)
    tests = Path(checkout, "tests")
    (tests / "BUILD").write_text('test(\n srcs = ["made_up_test.py"],\n enable_backends = [],\n)\n')
    (tests / "broken_test.py").write_text("import a_package_that_is_missing")
    (tests / "many_test.py").write_text(
        "import jax; jax.config.update('jax_num_cpu_devices', 5)\n"
        "def test_count(): assert jax.device_count() == 5"
    )
    lines = python(TOOL, checkout, "--all", "--logs=.").stdout.splitlines()
    rows = [line.split()[:2] for line in lines[1:4]]
    assert rows == [["broken_test", "0"], ["many_test", "1"], ["total", "1"]]


def test_a_checkout_of_another_version_is_refused(python, tmp_path):
    checkout = make_checkout(tmp_path / "checkout", "0.4.1")
    error = python(TOOL, checkout, "made_up_test", status=2).stderr
    assert f"holds JAX 0.4.1, but {jax.__version__} is installed" in error
