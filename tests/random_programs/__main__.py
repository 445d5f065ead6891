"""Runs random JAX programs on Tilerun and on XLA:CPU, and prints a small one for each mismatch.

Each program runs plain, with donated arguments, and on a random mesh. The reference always runs on
one device, with vmap in place of shard_map. See CONTRIBUTING.md.
"""

import argparse
import collections
import faulthandler
import os
import subprocess
import sys
import warnings

MODES = ["plain", "donated", "sharded"]
HANG_SECONDS = 300
SHRINK_SECONDS = 20
# The outcomes that are no fault of Tilerun's.
HARMLESS = {"agree", "no reference", "crash or hang (reference)"}


def announce(seed, stage):
    """Tells the supervisor how far the worker got."""
    print(f"@ {seed} {stage}")


def check(case, seed, platform):
    announce(seed, "reference")
    try:
        expected = case.run("cpu")
    except Exception:
        return "no reference"
    for mode in MODES:
        announce(seed, mode)
        if fault := case.fault(platform, mode, expected):
            print(f"seed {seed}, {mode}: {fault.message}")
            announce(seed, "shrinking")
            print(case.shrunk(platform, mode, fault.result, SHRINK_SECONDS))
            return "wrong" if fault.result else "error"
    return "agree"


def work(seeds, options):
    os.environ["JAX_ENABLE_X64"] = "1"
    os.environ["JAX_PLATFORMS"] = f"cpu,{options.platform}"
    os.environ.setdefault("TILERUN_OPTIONS", "device_count: 8 cache { disabled: true }")
    from case import Case  # JAX reads those variables as it is imported.

    warnings.simplefilter("ignore")
    for seed in seeds:
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        announce(seed, "generating")
        case = Case.from_seed(seed)
        if options.show:
            print(case)
        announce(seed, f"done: {check(case, seed, options.platform)}")


def supervise(seeds):
    """Counts the outcomes. A worker runs the seeds, so that a crash or a hang costs only one."""
    tally, seed = collections.Counter(), seeds.start
    while seed < seeds.stop:
        stage = "starting"
        command = [sys.executable, *sys.argv, f"--work-from={seed}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as worker:
            for line in worker.stdout:
                if not line.startswith("@"):
                    print(line, end="")
                    continue
                _, number, stage = line.strip().split(" ", 2)
                seed = int(number)
                if stage.startswith("done: "):
                    tally[stage.removeprefix("done: ")] += 1
        if stage == "starting":
            sys.exit("the worker did not start")
        if not stage.startswith("done: "):
            print(f"seed {seed}, {stage}: the process ended with status {worker.returncode}")
            tally[f"crash or hang ({stage})"] += 1
        seed += 1
    return tally


def seed_range(text):
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("seeds", type=seed_range, help="one seed, or a range such as 0-999")
    parser.add_argument("--platform", default="tilecpu", help="tilecpu, tilesim or a third one")
    parser.add_argument("--show", action="store_true", help="print each program")
    parser.add_argument("--work-from", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    if options.work_from is not None:
        work(range(options.work_from, options.seeds.stop), options)
        return 0
    tally = supervise(options.seeds)
    print(", ".join(f"{outcome}: {count}" for outcome, count in tally.most_common()))
    return 0 if tally["agree"] and set(tally) <= HARMLESS else 1


if __name__ == "__main__":
    sys.exit(main())
