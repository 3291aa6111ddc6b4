"""Small environments that many tests share."""

import os
import time
from typing import NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

import worldwright as ww


class Slider(ww.Env):
    observation_space = spaces.Box(-jnp.inf, jnp.inf, (1,))
    action_space = spaces.Box(-1.0, 1.0, (1,))

    def __init__(self, speed: float = 0.1, spread: float = 1.0, max_steps=100):
        self.speed, self.spread, self.max_steps = speed, spread, max_steps

    def initial(self, key):
        return self.spread * jax.random.uniform(key, (1,), minval=-1.0, maxval=1.0)

    def transition(self, world, action, key):
        return world + self.speed * action

    def observe(self, world):
        return world

    def reward(self, world, action, next_world):
        return -jnp.abs(next_world[0])

    def terminal(self, world):
        return jnp.abs(world[0]) > 2.0

    def info(self, world, action, next_world):
        return {"position": next_world[0], "speed": self.speed}


class Noise(ww.Env):
    """Shows its random bits, and ends by chance."""

    observation_space = spaces.Box(0, 2**31 - 1, (2,), np.int32)
    action_space = spaces.Discrete(1)
    max_steps = 5

    def initial(self, key):
        return jax.random.randint(key, (2,), 0, 2**31 - 1)

    def transition(self, world, action, key):
        return self.initial(key)

    def observe(self, world):
        return world

    def reward(self, world, action, next_world):
        return 0.0

    def terminal(self, world):
        return world[0] % 2 == 0


class Endless(ww.Env):
    """Pays 1 a step for ever, under a time limit."""

    observation_space = spaces.Box(-1.0, 1.0, (1,))
    action_space = spaces.Discrete(2)
    max_steps = 4

    def initial(self, key):
        return jnp.zeros(1)

    def transition(self, world, action, key):
        return world

    def observe(self, world):
        return world

    def reward(self, world, action, next_world):
        return 1.0


class WalkState(NamedTuple):
    position: jax.Array
    step_count: jax.Array
    done: jax.Array


class Walk(ww.Env):
    """Has its own state type and a reset with no key. Three steps right reach the goal."""

    observation_space = spaces.Box(-10.0, 10.0, (1,))
    action_space = spaces.Discrete(2)
    max_steps = 6

    def reset(self):
        return jnp.zeros(1), WalkState(jnp.zeros(1), 0, False)

    def step(self, state, action):
        position, count = state.position + 2 * action - 1, state.step_count + 1
        arrived = position[0] >= 3
        done = arrived | (count >= self.max_steps)
        return position, WalkState(position, count, done), jnp.where(arrived, 1.0, -0.1), done


class Counter(gymnasium.Env):
    """A Gymnasium environment that adds up its actions in an array which it reuses."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Discrete(3)

    def __init__(self, length=3, terminal=False, fault=None, pause=0.0):
        self.length, self.terminal, self.fault, self.pause, self.pay = length, terminal, fault, pause, 1.0
        self.seen = np.zeros(2, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count, self.seen[:] = 0, (0, self.np_random.random())
        return self.seen, {}

    def step(self, action):
        self._fail(action)
        if self.pause:
            time.sleep(self.pause)
        self.count += 1
        self.seen[0] += action
        ended = self.count >= self.length
        info = {"count": self.count, "pid": os.getpid(), "words": "text"} | ({"last": True} if ended else {})
        return self.seen, self.pay, ended and self.terminal, ended and not self.terminal, info

    def _fail(self, action):
        if action == 2 and self.fault == "raise":
            raise KeyError("no such lever")
        if action == 2 and self.fault == "die":
            os._exit(7)


def play(envs, actions, seed=0):
    """The first observations, and the steps for `actions` under one compiled scan."""

    def run(envs, key, actions):
        obs, state = envs.reset(key)
        return obs, jax.lax.scan(envs.step, state, actions)[1]

    return jax.device_get(jax.jit(run)(envs, jax.random.key(seed), actions))


def variant(base, **members):
    """An instance of a subclass of `base` with these methods or attributes replaced."""
    return type("Variant", (base,), members)()


def same_tree(first, second):
    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    return all(np.array_equal(a, b) for a, b in pairs)
