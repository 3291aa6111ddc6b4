"""Whether tasks compile, and then give the interpreter's steps: STEPS TASK... It prints a row of a table for each.

A compiled batch plays, at random and then under a briefly trained policy. Each row's actions are replayed in Python.
"""

import sys
import tempfile
import warnings

import jax
import numpy as np
from compiled_speed import legal_actions

import worldwright as ww
from worldwright.batching.hosted.shard import Shard, probe
from worldwright.compiler.program import Root
from worldwright.core.spaces.plain import leaves_of
from worldwright.sources.source import resolve
from worldwright.sources.teams import as_one

ROWS, TRAINING_STEPS = 50, 40_000


def trained(task):
    agent = ww.agents.PPO(num_envs=64, rollout_steps=32, epochs=2, learning_rate=2e-3)
    with tempfile.TemporaryDirectory() as out:
        options = {"compile": True, "eval_episodes": 0, "check": False, "progress": False}
        policy = ww.train(task, agent, TRAINING_STEPS, out=out, **options).policy
    keys = iter(np.random.default_rng(0).integers(2**31, size=10**6))
    act = jax.jit(jax.vmap(lambda obs, seed: policy.act(obs, None, jax.random.key(seed))[0]))
    return lambda envs, obs: jax.tree.map(np.asarray, act(obs, next(keys) + np.arange(ROWS)))


def at_random(task):
    rng = np.random.default_rng(0)
    return lambda envs, obs: legal_actions(envs.action_space, obs, (ROWS,), rng)


def largest_difference(task, choose, steps):
    """Of any observation, reward or ending, relative to its size or to 1."""
    envs, factory = ww.batch(task, ROWS, compile=True), resolve(task).factory()
    (obs, state), space = (
        envs.reset_rows(np.array([[0, row] for row in range(ROWS)], np.uint32)),
        envs.spec.stacked_spaces,
    )
    actions, results = [], []
    for _ in range(steps // ROWS):
        state, step = envs.step(state, chosen := choose(envs, obs))
        obs, final, reward = step.obs, step.final_obs, step.reward
        actions.append(leaves_of(space[1], chosen))
        results.append([*leaves_of(space[0], obs), *leaves_of(space[0], final), step.terminated, step.truncated])
        results[-1] += [np.concatenate(list(reward.values()), 1) if envs.groups else reward]
    assert envs.compiled
    largest, trial = 0.0, probe(as_one(factory()))
    for row in range(ROWS):
        shard = Shard([factory], row)
        shard.specs(trial)
        with Root(row).active():  # a row has its own copies of the global generators
            shard.reset([row])
            wanted = [shard.step([leaf[row : row + 1].copy() for leaf in action], {}) for action in actions]
        columns = [np.concatenate(column) for column in zip(*wanted, strict=True)]
        rewards = columns.pop()[:, 0] if envs.groups else columns[-1][:, 0]
        numbers = columns.pop()
        for at, column in enumerate([*columns, numbers[:, 1], numbers[:, 2], rewards]):
            got = np.array([result[at][row] for result in results])
            own = column.astype(got.dtype).astype(float)
            largest = max(largest, np.max(np.abs(own - got) / np.maximum(np.abs(own), 1)))
    return largest


def main(steps, *tasks):
    warnings.simplefilter("ignore")
    for task in tasks:
        name = task.rpartition("/")[2].removesuffix(".py")
        try:
            envs = ww.batch(task, 1, compile=True)
        except ww.WorldwrightError as error:
            print(f"| {name} | No: {str(error).rpartition('`) ')[2]} | | |", flush=True)
            continue
        policies = [at_random, trained] if int(steps) >= TRAINING_STEPS else [at_random]
        found = [f"{largest_difference(task, policy(task), int(steps)):.1g}" for policy in policies]
        print(f"| {name} | {envs.native.speed_up:.0f}x | {' | '.join(found)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
