"""Steps per CPU-second of GatherTradeBuild-v0 on one core, under random legal play, resets included.

Choosing the actions is timed too. Usage: economy_compiled.py LAYOUT AGENTS...
"""

import json
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from economy_python import TUTORIAL
from timing import timed, use_cores

import worldwright as ww

WORKERS = 1024  # in all the rows together


def speed(layout, agents, **options):
    began = time.perf_counter()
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
    carry = [(*envs.reset(jax.random.key(0)), jnp.zeros((rows, agents), "float32"))]

    def go():
        carry[0] = jax.block_until_ready(play(carry[0]))

    figures = timed(go, rows * env.max_steps, since=began)
    return figures["steps_per_cpu_second"], figures["compile_seconds"]


if __name__ == "__main__":
    use_cores(1)
    figures = {}
    for agents in sys.argv[2:]:
        figures[agents], figures[f"{agents} compile"] = speed(sys.argv[1], int(agents))
    print(json.dumps(figures))
