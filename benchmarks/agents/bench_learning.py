"""What PPO learns with its defaults, on three seeds."""

import tempfile
from collections.abc import Iterator

from harness import print_table

import worldwright as ww

TARGETS = {"CartPole-v1": 475, "Acrobot-v1": -100, "Pendulum-v1": -200, "gym:CartPole-v1": 475}


def rows() -> Iterator[list[object]]:
    for id, target in TARGETS.items():
        returns = []
        for seed in range(3):
            with tempfile.TemporaryDirectory() as out:
                run = ww.train(id, "ppo", seed=seed, out=out, eval_episodes=0, progress=False)
            returns.append(ww.evaluate(id, run.policy, 100, seed=1000).mean_return)
        yield [id, f"{run.steps:,}", ", ".join(f"{value:.0f}" for value in returns), target]


def main() -> None:
    print_table(["Task", "Steps", "Mean of 100 greedy episodes, by seed", "Target"], rows())
