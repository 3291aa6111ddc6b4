"""An economy with a component of the user's own, beside the last release: stepping a batch, and default training."""

import os

from harness import HERE, OURS, compare, print_table, work
from release.bench_release import released_source

BUDGETS = {"now": "minutes=2", "release": "steps=8192"}  # each side's default is of that kind, and longer


def main() -> None:
    sources, rows = {"now": HERE.parent / "src", "release": released_source()}, []

    def command(side: str, task: str, name: str) -> list[str]:
        budget = [BUDGETS[side]] * (task == "train")
        path = os.pathsep.join(map(str, (sources[side], HERE)))
        return ["env", f"PYTHONPATH={path}", *work(OURS, "economy/economy_own.py", task, name, *budget)]

    for name in ("starter", "tutorial"):
        for task in ("step", "train"):
            now, then = compare({side: command(side, task, name) for side in sources}).values()
            same = "" if task == "train" else "yes" if now["digest"] == then["digest"] else "NO"
            speeds = (f"{figures['speed']:,.0f}" for figures in (then, now))
            rows.append([name, task, *speeds, f"{now['speed'] / then['speed']:.1f}x", same])
    print_table(["Economy", "Work", "Release, steps per CPU-second", "Now", "Ratio", "Same episodes"], rows)
