"""A hosted batch against Gymnasium's vector environments, on a Python environment whose step takes a set time."""

from harness import OURS, compare, print_table, work

CASES = ((10, 16), (10, 64), (1000, 16))  # microseconds a step, and rows
CONTENDERS = {"sync": "Gymnasium sync", "async": "Gymnasium async", "scan": "Ours in scan", "loop": "Ours from Python"}


def row(microseconds: int, rows: int) -> list[object]:
    figures = compare({name: work(OURS, "batching/hosted.py", name, microseconds, rows) for name in CONTENDERS})
    speeds = {name: own["steps_per_second"] for name, own in figures.items()}
    better = max(speeds["sync"], speeds["async"])
    ratios = f"{speeds['scan'] / better:.2f}x, {speeds['loop'] / better:.2f}x"
    return [f"{microseconds:,} µs", rows, *(f"{speed:,.0f}" for speed in speeds.values()), ratios]


def main() -> None:
    print_table(["Step", "Rows", *CONTENDERS.values(), "Ours over the better"], (row(*case) for case in CASES))
