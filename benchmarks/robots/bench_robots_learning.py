"""What PPO learns with its defaults on MuJoCo tasks."""

from harness import OURS, print_table, run_once, work

# By task: the steps, the seeds, the figure that counts and its target.
TARGETS = {
    "InvertedPendulum-v5": (300_000, 3, "return", 950),
    "Hopper-v5": (1_000_000, 3, "return", 2000),
    "ArmReach-v0": (300_000, 1, "success", 0.9),
}


def row(id: str, steps: int, seeds: int, figure: str, target: float) -> list[object]:
    runs = [run_once(work(OURS, "robots/robots_learning.py", id, steps, seed)) for seed in range(seeds)]
    greedy, exploring = (", ".join(f"{run[name]:.4g}" for run in runs) for name in (figure, "exploring"))
    return [id, f"{steps:,}", f"{figure} {greedy}", target, exploring, f"{max(r['cpu_seconds'] for r in runs):.0f}"]


def main() -> None:
    header = ["Task", "Steps", "Greedy, by seed", "Target", "Return in the last 5% of training", "CPU seconds a run"]
    print_table(header, (row(id, *target) for id, target in TARGETS.items()))
