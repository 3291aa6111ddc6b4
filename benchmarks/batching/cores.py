"""Steps a second of one engine on a number of cores, under random actions, resets included. Linux only.

On one core it also gives `serial`, the share of the time that is spent outside the part that threads would share.
Usage: cores.py CASE CORES
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from timing import timed, use_cores

CASES = {  # the environment, rows, and steps in a call
    "soft": ("Walker-v0", 256, 50),
    "lander": ("LunarLander2D-v0", 1024, 100),
    "walker": ("BipedalWalker2D-v0", 1024, 100),
    "mujoco": ("Hopper-v5", 64, 50),
    "economy": ("GatherTradeBuild-v0", 256, 100),
    "kernel": (Path(__file__).parents[2] / "examples" / "call_centre.py", 1024, 200),
}


def stepping(env, rows, steps):
    import jax

    import worldwright as ww
    from worldwright.core.spaces.traced import sample_legal

    envs = ww.batch(env, rows)
    carry = [envs.reset(jax.random.key(0))]
    draw = jax.vmap(lambda obs, key: sample_legal(envs.action_space, envs.groups, obs, key))
    actions = jax.vmap(draw, (None, 0))(carry[0][0], jax.random.split(jax.random.key(1), (steps, rows)))

    def advance(carry, action):
        state, step = envs.step(carry[1], action)
        # The barrier makes XLA produce every observation at every step, as if a policy read it.
        return (jax.lax.optimization_barrier(step.obs), state), step.reward

    play = jax.jit(lambda carry, actions: jax.lax.scan(advance, carry, actions))

    def go():
        carry[0] = jax.block_until_ready(play(carry[0], actions))[0]

    return go


def serial_share(go):
    from worldwright.native.rows import RowMapper

    spread, shared = RowMapper._spread, []

    def watched(*arguments):
        began = time.perf_counter()
        spread(*arguments)
        shared.append(time.perf_counter() - began)

    RowMapper._spread, began = watched, time.perf_counter()
    go()
    return 1 - np.sum(shared) / (time.perf_counter() - began)


if __name__ == "__main__":
    use_cores(cores := int(sys.argv[2]))
    env, rows, steps = CASES[sys.argv[1]]
    figures = timed(go := stepping(env, rows, steps), rows * steps)
    print(json.dumps(figures | ({"serial": serial_share(go)} if cores == 1 else {})))
