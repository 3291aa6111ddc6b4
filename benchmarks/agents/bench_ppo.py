"""PPO on CartPole-v1 at the RL Zoo's settings: the whole process, with an empty compilation cache."""

from harness import OURS, compare, print_table, rejax, stable_baselines3, work


def main() -> None:
    interpreters = {"ours": OURS, "stable_baselines3": stable_baselines3(), "rejax": rejax()}
    figures = compare({name: work(python, "agents/ppo_zoo.py", name) for name, python in interpreters.items()})
    ours = figures["ours"]["wall_seconds"]
    print_table(
        ["", "Seconds", "Times ours", "CPU seconds", "Peak MB", "Return"],
        (
            [name, f"{f['wall_seconds']:.1f}", f"{f['wall_seconds'] / ours:.1f}x"]
            + [f"{f[key]:.0f}" for key in ("cpu_seconds", "peak_mb", "return")]
            for name, f in figures.items()
        ),
    )
