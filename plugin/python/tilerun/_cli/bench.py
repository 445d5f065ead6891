"""``tilerun bench``."""

import argparse
import importlib


def main(arguments: argparse.Namespace) -> None:
    subject = arguments.subject or "programs"
    module = importlib.import_module(f"tilerun_bench.{subject}")
    if subject in ("programs", "sharding"):
        module.run(arguments.files, arguments.match)
    elif subject in ("libraries", "cliffs"):
        module.run(arguments.match)
    elif subject == "models":
        module.run(arguments.match, arguments.peers)
    elif subject == "cores":
        module.run(arguments.files, arguments.match, arguments.threads, arguments.bandwidth)
    elif subject != "feeds":
        module.run()
    elif arguments.soak is None:
        module.run(arguments.seconds)
    else:
        module.soak(arguments.soak)
