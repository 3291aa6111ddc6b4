"""One measurement of a task, in Python and compiled: speeds, memory or search, and then the task."""

import json
import random
import sys
import time

import jax
import numpy as np
import psutil
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

import worldwright as ww

ROWS, TURNS, SECONDS_A_TURN = 1024, 5, 0.12


def legal_actions(space, obs, lead, rng):
    if isinstance(space, dict):
        return {group: legal_actions(own, obs[group], (*lead, -1), rng) for group, own in space.items()}
    lead = jax.tree.leaves(obs)[0].shape[: len(lead)]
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
    drawn = [legal_actions(envs.action_space, obs, (ROWS,), rng) for _ in range(100)]
    masked = "action_mask" in str(jax.tree.structure(obs))
    while True:
        steps = wall = cpu = 0
        while wall < seconds or steps < 4 * ROWS:
            actions = legal_actions(envs.action_space, obs, (ROWS,), rng) if masked else random.choice(drawn)
            began, used = time.perf_counter(), time.process_time()
            state, step = envs.step(state, actions)
            steps, obs = steps + ROWS, step.obs
            wall, cpu = wall + time.perf_counter() - began, cpu + time.process_time() - used
        yield steps, wall, cpu


def build_seconds(task):
    began = time.perf_counter()
    ww.batch(task, 1, compile=True).close()
    return time.perf_counter() - began


def speeds(task):
    """Three batches take turns: in Python, compiled on one thread, and compiled on all."""
    batches = {"python": ww.batch(task, ROWS, workers=0)}
    cold, cached = build_seconds(task), build_seconds(task)
    batches |= {"one": ww.batch(task, ROWS, compile=True, workers=0), "all": ww.batch(task, ROWS, compile=True)}
    players = {name: play(envs, SECONDS_A_TURN) for name, envs in batches.items()}
    turns = [{name: next(player) for name, player in players.items()} for _ in range(1 + TURNS)][1:]
    steps, wall, cpu = ({name: sum(turn[name][i] for turn in turns) for name in batches} for i in range(3))
    assert all(batches[name].compiled for name in ("one", "all"))
    python, compiled = (1e6 * cpu[name] / steps[name] for name in ("python", "one"))
    cores = steps["all"] / wall["all"] / (steps["one"] / wall["one"])
    figures = {"python_us": python, "compiled_us": compiled, "ratio": python / compiled, "cores": cores}
    return figures | {"cold": cold, "cached": cached}


def memory(task):
    total, used = 0, {}
    for steps, _, _ in play(envs := ww.batch(task, ROWS, compile=True), 0.01):
        if (total := total + steps) >= 10**6:
            used["last"] = psutil.Process().memory_info().rss / 2**20
            used.setdefault("first", used["last"])
        if total >= 10**7:
            assert envs.compiled
            return used
    return None


def search(task):
    """The speed of self-play, with so few updates that nearly all the time is the search's."""
    agent, speed = ww.agents.AlphaZero(rollout_steps=1, updates_per_step=1 / 128), {}
    for name, compile in {"python": False, "compiled": True}.items():
        run = ww.train(task, agent, 768, compile=compile, eval_episodes=0, check=False, progress=False)
        speed[name] = agent.simulations * np.median([row["steps_per_second"] for row in run.metrics[1:]])
    return speed | {"ratio": speed["compiled"] / speed["python"]}


if __name__ == "__main__":
    print(json.dumps({"speeds": speeds, "memory": memory, "search": search}[sys.argv[1]](sys.argv[2])))
