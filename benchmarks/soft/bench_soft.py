"""Soft robots beside EvoGym 2.0.0, which needs Python 3.10: `python3.10` on PATH, or EVOGYM_PYTHON."""

import os

from harness import OURS, compare, peer, print_table, work

TASKS = ["Walker-v0", "BridgeWalker-v0", "UpStepper-v0", "Climber-v0", "Carrier-v0"]
WALKERS = {
    "gymnasium": "one environment, through Gymnasium",
    "mixed": "256 different bodies, padded",
    "long": "ground 10,000 voxels long",
    "16x16": "a 16x16 body",
    "twin": "the pure-JAX twin",
}


def main() -> None:
    evogym = peer("evogym", "evogym==2.0.0 setuptools<80", python=os.environ.get("EVOGYM_PYTHON", "python3.10"))
    figures = compare(
        {
            "evogym": work(evogym, "soft/soft_evogym.py", *TASKS),
            "one": work(OURS, "soft/soft_ours.py", 1, *TASKS, *WALKERS),
        },
    )
    theirs, ours, walker = figures["evogym"], figures["one"], TASKS[0]
    print_table(
        ["Task", "EvoGym, steps per CPU-second", "Ours, 256 rows", "Ratio", "Compile, s"],
        [
            (t, f"{theirs[t]:,.0f}", f"{ours[t]:,.0f}", f"{ours[t] / theirs[t]:.0f}x", f"{ours[t + ' compile']:.1f}")
            for t in TASKS
        ],
    )
    print_table(
        [walker, "Steps per CPU-second", "Ratio to EvoGym's 5x5", "Cost against 256 rows of 5x5"],
        [
            (name, f"{ours[c]:,.0f}", f"{ours[c] / theirs[walker]:.1f}x", f"{ours[walker] / ours[c]:.2f}x")
            for c, name in WALKERS.items()
        ],
    )
