"""Tasks' speeds through `Batch.step`: in Python, compiled on one thread, and compiled on all. They take turns."""

import json
import sys
import time

import jax
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

import worldwright as ww

ROWS, TURNS, SECONDS_A_TURN = 1024, 5, 0.12


def legal_actions(space, obs, lead, rng):
    if isinstance(space, dict):
        return {group: legal_actions(own, obs[group], (*lead, -1), rng) for group, own in space.items()}
    first = obs
    while isinstance(first, dict):
        first = next(iter(first.values()))
    lead = first.shape[: len(lead)]
    if isinstance(space, spaces.Discrete):
        mask = obs.get("action_mask", 1) if isinstance(obs, dict) else 1
        return space.start + (rng.random((*lead, space.n)) * mask).argmax(-1)
    for count in reversed(lead):
        space = batch_space(space, count)
    space.seed(int(rng.integers(2**31)))
    return space.sample()


def play(envs, seconds):
    """Yields the steps, wall seconds and CPU seconds of each turn. Choosing the actions is not timed."""
    (obs, state), rng = envs.reset(0), np.random.default_rng(0)
    obs = jax.tree.map(np.asarray, obs)
    while True:
        steps = wall = cpu = 0
        while wall < seconds or steps < 4 * ROWS:
            actions = legal_actions(envs.action_space, obs, (ROWS,), rng)
            began, used = time.perf_counter(), time.process_time()
            state, step = envs.step(state, actions)
            steps, obs = steps + ROWS, step.obs
            wall, cpu = wall + time.perf_counter() - began, cpu + time.process_time() - used
        yield steps, wall, cpu


def speeds(task):
    options = {"python": dict(workers=0), "one": dict(compile=True, workers=0), "all": dict(compile=True)}
    batches = {name: ww.batch(task, ROWS, **own) for name, own in options.items()}
    players = {name: play(envs, SECONDS_A_TURN) for name, envs in batches.items()}
    turns = [{name: next(player) for name, player in players.items()} for _ in range(1 + TURNS)][1:]
    steps, wall, cpu = ({name: sum(turn[name][i] for turn in turns) for name in batches} for i in range(3))
    assert batches["one"].compiled and batches["all"].compiled
    return {
        "python": steps["python"] / cpu["python"],
        "compiled": steps["one"] / cpu["one"],
        "cores": steps["all"] / wall["all"] / (steps["one"] / wall["one"]),
    }


if __name__ == "__main__":
    for task in sys.argv[1:]:
        print(json.dumps(speeds(task)), flush=True)
