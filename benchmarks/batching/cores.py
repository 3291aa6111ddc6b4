"""One engine under random actions, resets included. For each line of input, it prints its steps a second.

Usage: cores.py CASE CORE..., on Linux.
"""

import os
import sys
from pathlib import Path

from timing import timed

CASES = {  # the environment, rows, and steps in a call
    "Soft robots": ("Walker-v0", 256, 20),
    "Lander": ("LunarLander2D-v0", 1024, 50),
    "2D walker": ("BipedalWalker2D-v0", 1024, 50),
    "MuJoCo": ("Hopper-v5", 64, 20),
    "Compiled economy": ("GatherTradeBuild-v0", 256, 50),
    "Call-centre kernel": (Path(__file__).parents[2] / "examples" / "call_centre.py", 1024, 50),
    "CartPole": ("CartPole-v1", 4096, 200),
}


def stepping(env, rows, steps):
    import jax

    import worldwright as ww
    from worldwright.core.spaces.traced import sample_legal

    envs = ww.batch(env, rows)
    carry = [jax.tree.map(lambda x: x.copy(), envs.reset(jax.random.key(0)))]
    draw = jax.vmap(lambda obs, key: sample_legal(envs.action_space, envs.groups, obs, key))
    actions = jax.vmap(draw, (None, 0))(carry[0][0], jax.random.split(jax.random.key(1), (steps, rows)))

    def advance(carry, action):
        state, step = envs.step(carry[1], action)
        # The barrier makes XLA produce every observation at every step, as if a policy read it.
        return (jax.lax.optimization_barrier(step.obs), state), step.reward

    play = jax.jit(lambda carry, actions: jax.lax.scan(advance, carry, actions), donate_argnums=0)

    def go():
        carry[0] = jax.block_until_ready(play(carry[0], actions))[0]

    return go


if __name__ == "__main__":
    os.sched_setaffinity(0, map(int, sys.argv[2:]))
    env, rows, steps = CASES[sys.argv[1]]
    go = stepping(env, rows, steps)
    for _ in sys.stdin:
        print(timed(go, rows * steps, seconds=0.2)["steps_per_second"], flush=True)
