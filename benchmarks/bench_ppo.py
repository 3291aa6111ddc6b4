"""PPO on CartPole-v1 at the RL Zoo's settings: the whole process, with an empty compilation cache."""

import sys

from harness import OURS, compare, print_table, rejax, stable_baselines3, work


def main(rounds: int = 3) -> None:
    interpreters = {"ours": OURS, "stable_baselines3": stable_baselines3(), "rejax": rejax()}
    figures = compare({name: work(python, "ppo_zoo.py", name) for name, python in interpreters.items()}, rounds)
    ours = figures["ours"]["wall_seconds"]
    print_table(
        ["", "Seconds", "Times ours", "CPU seconds", "Peak MB", "Return"],
        (
            [name, f"{f['wall_seconds']:.1f}", f"{f['wall_seconds'] / ours:.1f}x"]
            + [f"{f[key]:.0f}" for key in ("cpu_seconds", "peak_mb", "return")]
            for name, f in figures.items()
        ),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
