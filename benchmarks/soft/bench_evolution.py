"""Evolution from random 5x5 bodies, with each winner's actions replayed in EvoGym 2.0.0 (see bench_soft.py)."""

import os
import tempfile

from harness import OURS, peer, print_table, run_once, work


def row(task: str, evogym: str) -> list[object]:
    with tempfile.TemporaryDirectory() as folder:
        ours = run_once(work(OURS, "soft/evolution.py", task, folder))
        theirs = run_once(work(evogym, "soft/evolution_replay.py", task, folder))
    returns = (f"{value:.2f}" for value in (ours["first"], ours["best"], theirs["return"]))
    return [task, *returns, ours["generations"], f"{ours['cpu_seconds']:.0f}"]


def main() -> None:
    evogym = peer("evogym", "evogym==2.0.0 setuptools<80", python=os.environ.get("EVOGYM_PYTHON", "python3.10"))
    header = ["Task", "First generation's best", "Best", "Replayed in EvoGym", "Generations", "CPU seconds"]
    print_table(header, (row(task, evogym) for task in ("Walker-v0", "Climber-v0", "Carrier-v0")))
