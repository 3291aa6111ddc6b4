"""Each engine on one core and on two, by turns, beside two separate processes, which show what the machine allows."""

import contextlib
import os
import statistics
import subprocess

from batching.cores import CASES
from harness import HERE, OURS, ROUNDS, print_table, work


def speeds(case: str) -> list[list[float]]:
    """For each turn: one core, two cores, and two processes together."""

    def together(*chosen: subprocess.Popen) -> float:
        for process in chosen:
            print(file=process.stdin, flush=True)
        return sum(float(process.stdout.readline()) for process in chosen)

    a, b = sorted(os.sched_getaffinity(0))[:2]
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(HERE)]))
    options = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "text": True,
        "env": os.environ | {"PYTHONPATH": path},
    }
    with contextlib.ExitStack() as stack:
        first, second, both = (
            stack.enter_context(subprocess.Popen(work(OURS, "batching/cores.py", case, *cores), **options))
            for cores in ([a], [b], [a, b])
        )
        together(first, second, both)  # they compile
        return [[together(first), together(both), together(first, second)] for _ in range(3 * ROUNDS)]


def row(case: str) -> list[str]:
    turns = speeds(case)
    one, two, _ = map(statistics.median, zip(*turns, strict=True))
    threads, processes = (statistics.median(turn[i] / turn[0] for turn in turns) for i in (1, 2))
    serial = max(2 / threads - 1, 0)  # Karp and Flatt's measure, which counts every loss as serial
    estimates = (f"{1 / (serial + (1 - serial) / cores):.1f}x" for cores in (16, 64))
    return [case, f"{one:,.0f}", f"{two:,.0f}", f"{threads:.2f}x", f"{processes:.2f}x", f"{serial:.0%}", *estimates]


def main() -> None:
    header = ["Steps/s", "One core", "Two cores", "Ratio", "Two processes", "Serial share", "16 cores", "64 cores"]
    print_table(header, map(row, CASES))
