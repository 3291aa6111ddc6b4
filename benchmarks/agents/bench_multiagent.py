"""What PPO, with its defaults, learns in the plain-Python example worlds. Each has three agents."""

import functools
import statistics
import tempfile
import time

from harness import print_table

import worldwright as ww
from worldwright.multiagent import GridWorld, ResourceEnvironment

STEPS, SEEDS, EPISODES = 100_000, (0, 1, 2), 100


def arrivals(evaluation: ww.Evaluation) -> float:
    return float((evaluation.lengths < 100).mean())


def collected(evaluation: ww.Evaluation) -> float:
    return evaluation.info["total_collected"]


def row(world: type, measure: object) -> list[object]:
    env = functools.partial(world, n_agents=3)
    scores, seconds = [], []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            began = time.perf_counter()
            run = ww.train(env, "ppo", STEPS, seed, folder, eval_episodes=0, progress=False)
            seconds.append(time.perf_counter() - began)
        scores.append(measure(ww.evaluate(env, run.policy, EPISODES, seed=100)))
    chance = measure(ww.evaluate(env, None, EPISODES, seed=100))
    trained = ", ".join(f"{score:.2f}" for score in scores)
    return [world.__name__, measure.__name__, f"{chance:.2f}", trained, f"{statistics.median(seconds):.0f}"]


def main() -> None:
    header = ["World", "Measure", "Random play", f"Greedy after {STEPS:,} steps, by seed", "Seconds to train"]
    print_table(header, (row(*pair) for pair in ((GridWorld, arrivals), (ResourceEnvironment, collected))))
