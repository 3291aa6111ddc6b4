"""The checker on the reference zoo of faults, for five seeds."""

import multiprocessing
import runpy
import statistics
import sys
import time

from harness import HERE, print_table

import worldwright as ww

ZOO = HERE.parents[1] / "shared" / "reference" / "faults" / "zoo.py"
SEEDS = range(5)


def verdict(case: tuple[str, str, int]) -> tuple[bool, float]:
    """Whether the checker is right about one task, and the seconds that it took."""
    group, name, seed = case
    entry = runpy.run_path(str(ZOO))[group][name]
    kind, factory = entry if group == "FAULTY" else (None, entry)
    check, began = ww.check, time.perf_counter()
    kinds = [finding.kind for finding in check(factory, seed).faults]
    if not (right := kind in kinds if kind else not kinds):
        print(f"Wrong about {case}: {kinds}", file=sys.stderr)
    return right, time.perf_counter() - began


def main() -> None:
    if not ZOO.exists():
        print("The reference zoo is not here.")
        return
    zoo = runpy.run_path(str(ZOO))

    def row(group: str) -> list[object]:
        right, seconds = zip(*pool.map(verdict, [(group, n, s) for n in zoo[group] for s in SEEDS], 1), strict=True)
        return [
            group.lower(),
            f"{sum(right)} of {len(right)}",
            f"{statistics.median(seconds):.1f}",
            f"{max(seconds):.1f}",
        ]

    with multiprocessing.get_context("spawn").Pool(2) as pool:
        print_table(["Tasks", "Right", "Median seconds", "Most seconds"], map(row, ("FAULTY", "CLEAN", "REPAIRED")))
