"""Steps per CPU-second of GatherTradeBuild-v0 on one core, under random legal play, resets included.

Choosing the actions is timed too. Usage: economy_compiled.py LAYOUT AGENTS...
"""

import json
import os
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from economy_python import TUTORIAL

import worldwright as ww

WORKERS = 1024  # in all the rows together


def speed(layout, agents, **options):
    began = time.process_time()
    env = ww.make("GatherTradeBuild-v0", **TUTORIAL | options, env_layout_file=layout, n_agents=agents)
    envs = ww.batch(env, rows := max(1, WORKERS // agents))
    scores = jnp.asarray(np.random.default_rng(0).integers(2**16, size=(97, rows, agents, 50)) * 64 + np.arange(50))

    def advance(carry, time):
        obs, state, earned = carry
        moves = (scores[time % len(scores)] * obs["worker"]["action_mask"]).max(axis=-1) % 64
        state, step = envs.step(state, {"worker": moves, "planner": jnp.zeros((rows, 1, 1), int)})
        # The barrier makes XLA produce every observation at every step, as if a policy read it.
        return (jax.lax.optimization_barrier(step.obs), state, earned + step.reward["worker"]), None

    play = jax.jit(lambda carry: jax.lax.scan(advance, carry, jnp.arange(env.max_steps))[0])
    carry = jax.block_until_ready(play((*envs.reset(jax.random.key(0)), jnp.zeros((rows, agents), "float32"))))
    first, times = time.process_time() - began, []
    for _ in range(2):
        began = time.process_time()
        carry = jax.block_until_ready(play(carry))
        times.append(time.process_time() - began)
    return rows * env.max_steps / np.median(times), first - np.median(times)


if __name__ == "__main__":
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    figures = {}
    for agents in sys.argv[2:]:
        figures[agents], figures[f"{agents} compile"] = speed(sys.argv[1], int(agents))
    print(json.dumps(figures))
