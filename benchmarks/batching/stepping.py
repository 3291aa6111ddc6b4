"""Step a batch with random actions drawn beforehand, resets included, adding up all that it returns.

Usage: stepping.py CONTENDER ID ROWS STEPS
"""

import json
import sys

import numpy as np
from timing import timed

CHOICES = {"CartPole-v1": 2, "Acrobot-v1": 3}


def scanned(step, state, obs, actions):
    import jax
    import jax.numpy as jnp

    def add_up(carry, action):
        state, seen, earned = carry
        state, obs, reward, done = step(state, action)
        return (state, seen + obs, earned + reward + done), None

    run = jax.jit(lambda carry, actions: jax.lax.scan(add_up, carry, actions)[0])
    carry, actions = [(state, obs, jnp.zeros(len(obs)))], jnp.asarray(actions)

    def go():
        carry[0] = jax.block_until_ready(run(carry[0], actions))

    return go


def looped(envs, actions):
    seen, earned = envs.reset()[0], np.zeros(actions.shape[1], np.float32)

    def go():
        for action in actions:
            obs, reward, terminated, truncated, _ = envs.step(action)
            np.add(seen, obs, out=seen)
            np.add(earned, reward + (terminated | truncated), out=earned)

    return go


def worldwright(id, rows, actions):
    import jax

    import worldwright as ww

    envs = ww.batch(id, rows)

    def step(state, action):
        state, step = envs.step(state, action)
        return state, step.obs, step.reward, step.done

    obs, state = envs.reset(jax.random.key(0))
    return scanned(step, state, obs, actions)


def gymnax(id, rows, actions):
    import gymnax
    import jax

    env, parameters = gymnax.make(id)

    def step(carry, action):
        key, own = jax.random.split(carry[1])
        keys = jax.random.split(own, rows)
        obs, state, reward, terminated, truncated, _ = jax.vmap(env.step, (0, 0, 0, None))(
            keys, carry[0], action, parameters
        )
        return (state, key), obs, reward, terminated | truncated

    obs, state = jax.vmap(env.reset, (0, None))(jax.random.split(jax.random.key(0), rows), parameters)
    return scanned(step, (state, jax.random.key(1)), obs, actions)


def envpool(id, rows, actions):
    import envpool

    return looped(envpool.make_gymnasium(id, num_envs=rows), actions)


def gymnasium(id, rows, actions):
    """CartPole has a NumPy vector form. The others are stepped one by one, so a few steps suffice."""
    import gymnasium

    return looped(gymnasium.make_vec(id, rows), actions)


def main(contender, id, rows, steps):
    rng, shape = np.random.default_rng(0), (int(steps), int(rows))
    if id in CHOICES:
        actions = rng.integers(CHOICES[id], size=shape, dtype=np.int32)
    else:
        actions = 4 * rng.random((*shape, 1), np.float32) - 2
    print(json.dumps(timed(globals()[contender](id, int(rows), actions), int(steps) * int(rows))))


if __name__ == "__main__":
    main(*sys.argv[1:])
