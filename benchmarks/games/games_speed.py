"""Connect Four with random legal moves and restarts, reading every observation.

Usage: games_speed.py CONTENDER ROWS
"""

import json
import sys

import numpy as np
from timing import timed

STEPS = 100


def scanned(step, state, obs, mask):
    import jax
    import jax.numpy as jnp

    def add_up(carry, noise):
        state, mask, seen, earned = carry
        state, obs, mask, reward = step(state, (noise * mask).argmax(axis=1))
        return (state, mask, seen ^ obs, earned + reward), None

    run = jax.jit(lambda carry, noise: jax.lax.scan(add_up, carry, noise)[0])
    noise = jnp.asarray(1 + np.random.default_rng(0).random((STEPS, *mask.shape), np.float32))
    carry = [(state, mask, obs, jnp.zeros(len(obs)))]

    def go():
        carry[0] = jax.block_until_ready(run(carry[0], noise))

    return go, STEPS * len(obs)


def worldwright(rows):
    import jax

    import worldwright as ww

    envs = ww.batch("ConnectFour-v0", rows)

    def step(state, actions):
        state, step = envs.step(state, actions)
        return state, step.obs["observation"], step.obs["action_mask"], step.reward

    obs, state = envs.reset(jax.random.key(0))
    return scanned(step, state, obs["observation"], obs["action_mask"])


def pgx(rows):
    import jax
    import pgx
    from pgx.experimental import auto_reset

    env, keys = pgx.make("connect_four"), jax.random.split(jax.random.key(0), rows)
    restarting = jax.vmap(auto_reset(env.step, env.init))

    def step(state, actions):
        state = restarting(state, actions, keys)  # the same keys every time, which spares it drawing them
        return state, state.observation, state.legal_action_mask, state.rewards[:, 0]

    state = jax.vmap(env.init)(keys)
    return scanned(step, state, state.observation, state.legal_action_mask)


def pettingzoo(rows):
    from pettingzoo.classic.connect_four.connect_four import raw_env

    env, noise = raw_env(), 1 + np.random.default_rng(0).random((10 * STEPS, 7))
    env.reset()

    def go():
        for row in noise:
            obs, _, terminated, _, _ = env.last()
            if terminated:
                env.reset()
                obs = env.last()[0]
            env.step((row * obs["action_mask"]).argmax())

    return go, len(noise)


if __name__ == "__main__":
    print(json.dumps(timed(*globals()[sys.argv[1]](int(sys.argv[2])))))
