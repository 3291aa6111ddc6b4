"""What PPO learns with several agents: in the plain-Python worlds, in a zero-sum game, and with a shared critic."""

import functools
import statistics
import tempfile
import time

from harness import HERE, OURS, peer, print_table, run_once, work

import worldwright as ww
from worldwright.multiagent import GridWorld, ResourceEnvironment

STEPS, COOPERATION_STEPS, SEEDS, EPISODES = 100_000, 2_000_000, (0, 1, 2), 100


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


def cooperation(interpreter: str, task: str) -> None:
    def row(shared: str, seed: int) -> list[object]:
        figures = run_once(
            work(interpreter, "teams/cooperation.py", task, seed, COOPERATION_STEPS, f"shared_critic={shared}")
        )
        return [
            shared,
            seed,
            f"{figures['steps']:,}",
            f"{figures['training_cpu_seconds']:.0f}",
            f"{figures['score']:.2f}",
        ]

    rows = (row(shared, seed) for shared in ("true", "false") for seed in SEEDS)
    print_table([f"{task}: shared critic", "Seed", "Steps", "CPU seconds", "Score"], rows)


def example_worlds() -> None:
    header = ["World", "Measure", "Random play", f"Greedy after {STEPS:,} steps, by seed", "Seconds to train"]
    print_table(header, (row(*pair) for pair in ((GridWorld, arrivals), (ResourceEnvironment, collected))))


def main() -> None:
    example_worlds()
    bouts = [run_once([OURS, str(HERE.parent / "examples/sumo.py"), "run", str(seed)]) for seed in SEEDS]
    print_table(
        ["Sumo: bouts won against", *(f"Seed {seed}" for seed in SEEDS)],
        ([k, *(f"{x[k]:.2f}" for x in bouts)] for k in bouts[0]),
    )
    cooperation(OURS, "cover")
    foraging = peer("lbforaging", f"--editable {HERE.parent} lbforaging==2.0.0")
    cooperation(foraging, "foraging")
