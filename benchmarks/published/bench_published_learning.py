"""The defaults on MiniGrid's DoorKey and on PettingZoo's tic-tac-toe, for three seeds."""

from harness import print_table, run_once, work
from published.bench_published import interpreter

TASKS = ("gym:MiniGrid-DoorKey-5x5-v0", "pettingzoo.classic.tictactoe_v3:env")


def row(task: str, seed: int) -> list[object]:
    figures = run_once(work(interpreter(), "published/solve_published.py", task, seed))
    result = ", ".join(f"{figures[name]:.1%} {name}" for name in ("solved", "won", "lost") if name in figures)
    return [f"`{task}`", seed, f"{figures['steps']:,}", result, f"{figures['cpu_seconds']:.0f}"]


def main() -> None:
    print_table(["Task", "Seed", "Steps", "Result", "CPU seconds"], (row(t, seed) for t in TASKS for seed in range(3)))
