"""The starter's bank beside the built-in components: steps per CPU-second of a batch, and of default training.

It runs on the last release too. Usage: economy_own.py step | train  starter | tutorial  [steps=N | minutes=N]
"""

import hashlib
import inspect
import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
from economy_python import TUTORIAL

import worldwright as ww
from worldwright.cli import main as command
from worldwright.envs import economy

ROWS, WARM_UP, COMPARED = 16, 1100, 1100  # steps of each row; both pass the end of an episode


def cpu_seconds():
    """With those of worker processes that have ended."""
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def environment(name, folder):
    command(["new", str(file := Path(folder, "banking.py")), "--style", "component"])
    starter = ww.make(str(file))  # which registers the bank
    options = TUTORIAL | {"components": [*TUTORIAL["components"], ("Bank", {})], "flatten_observations": True}
    return starter if name == "starter" else economy.make_env_instance(**options, n_agents=4)


def stepping(env, steps):
    """The digest is of the first row's masks, maps and rounded rewards, which must agree between the contenders."""
    compiles = "compile" in inspect.signature(ww.batch).parameters
    envs = ww.batch(env, ROWS, workers=0, **({"compile": True} if compiles else {}))
    (obs, state), rng = envs.reset(jax.random.key(0)), np.random.default_rng(0)
    digest, seconds, warm_up = hashlib.sha256(), 0.0, WARM_UP * compiles
    for count in range(warm_up + steps):
        masks = np.asarray(obs["worker"]["action_mask"])
        scores, rates = 1 + rng.random(masks.shape), rng.integers(4, size=(ROWS, 1, 1))
        actions = {"worker": (scores * masks).argmax(axis=-1), "planner": rates}
        began = time.process_time()
        state, step = jax.block_until_ready(envs.step(state, actions))
        obs, seconds = step.obs, seconds + (time.process_time() - began) * (count >= warm_up)
        if count < COMPARED:
            rewards = np.asarray(step.reward["worker"][0], np.float32).round(3) + 0
            digest.update(b"".join(np.asarray(x).tobytes() for x in (masks[0], obs["worker"]["world-map"][0], rewards)))
    return {"speed": envs.num_envs * steps / seconds, "digest": int(digest.hexdigest()[:8], 16)}


def training(env, budget, folder):
    """Over the second half of the run, so without start-up; and over all of it."""
    marks, began = [], cpu_seconds()
    options = {"workers": 0, "eval_episodes": 0, "progress": False, "out": Path(folder, "run")} | budget
    run = ww.train(env, callback=lambda record: marks.append((record.steps, cpu_seconds())), **options)
    taken, seconds = np.subtract(marks[-1], marks[(len(marks) - 1) // 2])
    return {"speed": taken / seconds, "whole": run.steps / (cpu_seconds() - began)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        work, env = sys.argv[1], environment(sys.argv[2], scratch)
        budget = {name: int(value) for name, value in (given.split("=") for given in sys.argv[3:])}
        print(json.dumps(stepping(env, COMPARED) if work == "step" else training(env, budget, scratch)))
