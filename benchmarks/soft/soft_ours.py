"""Our steps per CPU-second. Arguments: the number of cores to use, then tasks or the names below."""

import functools
import json
import sys
import time

import gymnasium
import jax
import numpy as np
from soft_bodies import bodies
from timing import use_cores

import worldwright as ww
from worldwright.envs import soft

use_cores(sys.argv[1])
BODIES, STEPS, ROWS = 3, 100, 256


@functools.partial(jax.jit, donate_argnums=1)
def run(envs, state, actions):
    def one(carry, action):
        state, step = envs.step(carry[0], action)
        return (state, jax.tree.map(lambda a, b: a + b.sum(dtype=a.dtype), carry[1], (step.obs, step.reward))), None

    shapes = jax.eval_shape(envs.step, state, actions[0])[1]
    totals = jax.tree.map(lambda _: np.float32(0), (shapes.obs, shapes.reward))
    return jax.lax.scan(one, (state, totals), actions)[0]


def seconds_of(work) -> np.ndarray:
    began = np.array([time.process_time(), time.perf_counter()])
    jax.block_until_ready(work())
    return np.array([time.process_time(), time.perf_counter()]) - began


def batched(envs, steps: int = STEPS) -> np.ndarray:
    """CPU, wall and compile seconds per step of one row, from a reset."""
    shape = (steps, envs.num_envs, *envs.action_space.shape)
    actions = jax.device_put(np.random.default_rng(0).uniform(0.6, 1.6, shape).astype(np.float32))
    state = envs.reset(jax.random.key(0))[1]
    began = time.perf_counter()
    program = run.lower(envs, state, actions).compile()
    compiling = time.perf_counter() - began
    jax.block_until_ready(soft.env_step(*_smallest_step()))  # loads the kernel
    return np.append(seconds_of(lambda: program(envs, state, actions)) / (steps * envs.num_envs), compiling)


@functools.cache
def _smallest_step() -> tuple:
    env = ww.make("Walker-v0", body=[[3]])
    return env.reset()[1].sim_state, env.topology, env.constants, np.ones(1), env.actuator_info


def through_gymnasium(body) -> np.ndarray:
    env = gymnasium.make("worldwright/Walker-v0", body=body)
    actions = np.random.default_rng(0).uniform(0.6, 1.6, (10 * STEPS, *env.action_space.shape))

    def play(actions):
        env.reset()
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()

    compiling = seconds_of(lambda: play(actions[:2]))[1]
    return np.append(seconds_of(lambda: play(actions)) / len(actions), compiling)


def walker(**options):
    return ww.make("Walker-v0", **options)


def long_ground() -> soft.EvoWorld:
    world = soft.EvoWorld()
    world.add_from_array("ground", np.full((1, 10_000), soft.FIXED), 0, 0)
    return world


SMALL = bodies(5, BODIES)
CASES = {
    "gymnasium": lambda: [through_gymnasium(body) for body in SMALL],
    "mixed": lambda: [batched(ww.batch([walker(body=body, pad_to=(5, 5)) for body in bodies(5, ROWS)]))],
    "long": lambda: [batched(ww.batch(walker(body=body, terrain=long_ground()), ROWS)) for body in SMALL],
    "16x16": lambda: [batched(ww.batch(walker(body=bodies(16, 1)[0]), ROWS), STEPS // 2)],
    "twin": lambda: [batched(ww.batch(walker(body=SMALL[0], engine="jax"), ROWS), 3)],
}

figures = {}
for case in sys.argv[2:]:
    runs = CASES[case]() if case in CASES else [batched(ww.batch(ww.make(case, body=body), ROWS)) for body in SMALL]
    cpu, wall, compiling = np.mean(runs, axis=0)
    figures |= {case: 1 / cpu, f"{case} wall": 1 / wall, f"{case} compile": compiling}
print(json.dumps(figures))
