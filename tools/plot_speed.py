"""Draws docs/speed.svg from the table of workloads in docs/performance.md. It needs matplotlib."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"
ROW = re.compile(r"^\| (\w+) \| (\w+) \| [\d.]+ \| ([\d.]+) \|", re.MULTILINE)


def main() -> None:
    _, _, workloads = (DOCS / "performance.md").read_text().partition("## Workloads")
    found = ROW.findall(workloads)
    rows = sorted((float(ratio), name, group) for name, group, ratio in found)
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tilerun", "font.size": 9})
    figure, axes = plt.subplots(figsize=(7, 8), layout="constrained")
    for group in ("loops", "memory", "dense", "irregular"):
        places = [place for place, row in enumerate(rows) if row[2] == group]
        axes.barh(places, [rows[place][0] - 1 for place in places], left=1, label=group)
    axes.set_yticks(range(len(rows)), [name for _, name, _ in rows])
    axes.set(xscale="log", xlabel="Stock XLA:CPU's run time over tilecpu's", ylim=(-1, len(rows)))
    ticks = [0.5, 1, 2, 5, 10, 20, 50, 100]
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.axvline(1, color="black", linewidth=0.8)
    axes.legend(loc="lower right")
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
