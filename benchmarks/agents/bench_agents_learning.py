"""What each agent learns with its defaults: the final greedy policy's mean return, for three seeds."""

import statistics
import tempfile

from harness import print_table

import worldwright as ww

SEEDS, EPISODES = range(3), 2000
# The agent, the task, and the RL Zoo's published return and steps (its benchmark.md).
CASES = [
    ("q-learning", "CliffWalking-v1", ""),
    *((agent, "FrozenLake-v1", "") for agent in ("q-learning", "sarsa")),
    *((agent, "Taxi-v4", "") for agent in ("q-learning", "sarsa")),
    *((agent, "GridWorld-v0", "") for agent in ("q-learning", "sarsa", "monte-carlo")),
    ("tile-coding", "MountainCar-v0", "DQN: -100.8, 120k"),
    ("dqn", "CartPole-v1", "500, 50k"),
    ("rainbow", "CartPole-v1", "DQN: 500, 50k"),
    ("dqn", "Acrobot-v1", "-76.6, 100k"),
    ("rainbow", "Acrobot-v1", "DQN: -76.6, 100k"),
    ("ddpg", "Pendulum-v1", "-152.1, 20k"),
    ("td3", "Pendulum-v1", "-151.9, 20k"),
    ("sac", "Pendulum-v1", "-157.0, 20k"),
]


def row(agent: str, task: str, published: str) -> tuple[object, ...]:
    returns = []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as out:
            steps = 20_000 if task == "Pendulum-v1" else None  # as in the RL Zoo
            run = ww.train(task, agent, steps, seed, out=out, eval_episodes=0, progress=False)
        returns.append(ww.evaluate(task, run.policy, EPISODES, seed=1000, max_steps=1000).mean_return)
    median = statistics.median(returns)
    return agent, task, f"{run.steps:,}", f"{median:.4g}", ", ".join(f"{x:.4g}" for x in returns), published


def main(cases: list[tuple[str, str, str]] = CASES) -> None:
    print_table(("agent", "task", "steps", "median", "seeds", "RL Zoo"), (row(*case) for case in cases))
