"""Small games whose perfect play is known."""

import functools

import jax
import jax.numpy as jnp
from gymnasium import spaces

import worldwright as ww

STICKS = 11


class Encore(ww.Env):
    """Take one to three sticks, and win by taking the last. Whoever leaves five or ten moves again."""

    action_space = spaces.Discrete(3, start=1)
    observation_space = spaces.Dict(sticks=spaces.Discrete(STICKS + 1), action_mask=spaces.MultiBinary(3))

    def initial(self, key):
        return STICKS, jax.random.bernoulli(key).astype(jnp.int32)

    def transition(self, world, action, key):
        left = jnp.maximum(world[0] - action, 0)
        return left, jnp.where(left % 5 == 0, world[1], 1 - world[1])

    def observe(self, world):
        return {"sticks": world[0], "action_mask": jnp.arange(1, 4) <= world[0]}

    def reward(self, world, action, next_world):
        return jnp.where(action > world[0], -1.0, (next_world[0] == 0) * 1.0)

    def terminal(self, world):
        return world[0] == 0

    def current_player(self, world):
        return world[1]


@functools.cache
def encore_values(sticks):
    """What each legal move is worth to the mover."""

    def after(taken):
        return (
            1 if taken == sticks else max(encore_values(sticks - taken).values()) * (-1 if (sticks - taken) % 5 else 1)
        )

    return {taken: after(taken) for taken in (1, 2, 3) if taken <= sticks}


def perfect_encore(obs):
    values = encore_values(int(obs["sticks"]))
    return max(values, key=values.get)


class Coin(ww.Env):
    """Call a toss, or settle for 0.5. Only one who foresaw the toss would call."""

    action_space, observation_space = spaces.Discrete(3), spaces.Discrete(1)

    def initial(self, key):
        return 0.0, 0

    def transition(self, world, action, key):
        return jnp.where(action == 2, 0.5, jnp.where(action == jax.random.bernoulli(key), 1.0, -1.0)), 1

    def observe(self, world):
        return 0

    def reward(self, world, action, next_world):
        return next_world[0]

    def terminal(self, world):
        return world[1] == 1

    def current_player(self, world):
        return world[1]
