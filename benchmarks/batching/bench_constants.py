"""A constant table of 100 MB against a small one. It should cost nothing at a step, an iteration or a checkpoint."""

from harness import OURS, compare, print_table, work


def main() -> None:
    sizes = {"400 bytes": 100, "400 kB": 100_000, "100 MB": 25_000_000}
    figures = compare({name: work(OURS, "batching/constant_table.py", size) for name, size in sizes.items()})
    rows = [
        [name, f"{one['step_us']:.0f}", f"{one['iteration_ms']:.1f}", f"{one['checkpoints_mb']:.2f}"]
        for name, one in figures.items()
    ]
    print_table(["Table", "A step of 16 rows from Python, µs", "An iteration of PPO, ms", "Checkpoints, MB"], rows)
