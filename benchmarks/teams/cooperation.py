"""One run on a cooperative task, and its greedy score on fresh episodes.

Usage: cooperation.py cover | foraging  SEED  STEPS  [SETTING=JSON ...]
"""

import json
import runpy
import sys
import tempfile
import time
from pathlib import Path

import worldwright as ww
from worldwright.agents import PPO

COVER = str(Path(__file__).parents[1] / "compiler/corpus/cover_landmarks.py")
EPISODES = {"episodes": 300, "seed": 1000}


def cover_score(policy):
    """0 for random play, and 1 for the task's own heuristic."""
    task = runpy.run_path(COVER)

    def heuristic(env, obs):
        return {"drone": list(task["heuristic"](env, dict(enumerate(obs["drone"]))).values())}

    ours, best, worst = (ww.evaluate(COVER, one, **EPISODES).mean_return for one in (policy, heuristic, None))
    return (ours - worst) / (best - worst)


def foraging_score(env, policy, sample):
    """The share of the food that the team collects, as the published figures give it."""
    return float(ww.evaluate(env, policy, **EPISODES, sample=sample).groups["agent"].agent_returns.sum(axis=1).mean())


def main(task, seed, steps, *settings):
    env = COVER if task == "cover" else "gym:lbforaging:Foraging-8x8-2p-2f-coop-v3"
    agent = PPO(**{name: json.loads(value) for name, value in (setting.split("=") for setting in settings)})
    with tempfile.TemporaryDirectory() as folder:
        run = ww.train(env, agent, int(float(steps)), int(seed), folder)
    figures = {"steps": run.steps, "training_cpu_seconds": time.process_time()}
    if task == "cover":
        return figures | {"score": cover_score(run.policy)}
    return figures | {name: foraging_score(env, run.policy, name == "sampled") for name in ("score", "sampled")}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
