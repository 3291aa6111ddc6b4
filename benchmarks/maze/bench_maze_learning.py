"""SAC on the sparse medium maze with and without hindsight, and Stable-Baselines3's buffer on Maze2DEnv."""

from harness import HERE, OURS, peer, print_table, run_once, work


def main() -> None:
    runs = ((name, run_once(work(OURS, "maze/maze_learning.py", name))) for name in ("hindsight", "plain"))
    print_table(
        ["SAC", "Steps", "Success in 240 greedy episodes", "Seconds", "CPU seconds"],
        (
            [n, f"{f['steps']:,}", f"{f['success']:.0%}", f"{f['wall_seconds']:.0f}", f"{f['cpu_seconds']:.0f}"]
            for n, f in runs
        ),
    )
    together = peer("sb3-with-ours", "torch==2.13.0 stable-baselines3==2.9.2", f"--editable {HERE.parent}")
    theirs = run_once(work(together, "maze/maze_learning.py", "stable_baselines3"))
    print(f"\nHerReplayBuffer trained for {theirs['steps']} steps; {theirs['rewarded']:.0%} of its samples pay.")
