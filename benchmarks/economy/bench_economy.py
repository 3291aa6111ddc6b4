"""The tutorial economy beside Foundation 1.7.1, which needs Python 3.8: `python3.8` on PATH, or FOUNDATION_PYTHON."""

import os
import tempfile
from pathlib import Path

from harness import HERE, OURS, compare, peer, print_table, work

LAYOUT = HERE.parent / "src/worldwright/envs/economy/layouts/quadrants_25x25.txt"


def main() -> None:
    installs = ("numpy==1.21.0 scipy==1.6.3 lz4 pycryptodome", "--no-deps ai-economist==1.7.1")
    foundation = peer("foundation", *installs, python=os.environ.get("FOUNDATION_PYTHON", "python3.8"))
    with tempfile.TemporaryDirectory() as scratch:
        layout = Path(scratch, "layout.txt")  # as Foundation reads one
        layout.write_text(LAYOUT.read_text().replace("\n", ";"))
        figures = compare(
            {
                "Foundation": work(foundation, "economy/economy_python.py", "foundation", layout, 4),
                "Python form": work(OURS, "economy/economy_python.py", "ours", layout, 4, 40),
                "Compiled form": work(OURS, "economy/economy_compiled.py", layout, 4, 40),
            }
        )
    theirs, compiled = figures["Foundation"]["4"], figures["Compiled form"]
    print_table(
        ["Four agents", "Steps per CPU-second", "Ratio", "Cost of 40 agents", "Peak MB"],
        [
            (
                name,
                f"{f['4']:,.0f}",
                f"{f['4'] / theirs:.1f}x",
                f"{f['4'] / f['40']:.1f}x" if "40" in f else "",
                f"{f['peak_mb']:,.0f}",
            )
            for name, f in figures.items()
        ],
    )
    print(f"\nCompiling took {compiled['4 compile']:.0f} s.")
