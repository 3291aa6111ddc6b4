"""Fly a drone to a ring and hold it there. Try: worldwright train examples/hover.py"""

import jax
import jax.numpy as jnp
from gymnasium import spaces

import worldwright as ww
from worldwright.drawing import Canvas


class Hover(ww.Env):
    observation_space = spaces.Box(-jnp.inf, jnp.inf, (6,))
    action_space = spaces.Box(-1.0, 1.0, (2,))  # the left and right rotors
    max_steps = 120

    def initial(self, key):  # x, y, tilt, and how fast each changes
        return jax.random.uniform(key, (6,), minval=-1.0, maxval=1.0) * jnp.array([2, 2, 0.6, 1, 1, 1])

    def transition(self, world, action, key):
        lift, tilt = 10 + 3 * action.sum(), world[2]
        push = jnp.array([-lift * jnp.sin(tilt), lift * jnp.cos(tilt) - 10, 8 * (action[1] - action[0])])
        velocity = 0.95 * world[3:] + 0.05 * push
        return jnp.concatenate([world[:3] + 0.05 * velocity, velocity])

    def observe(self, world):
        return world

    def reward(self, world, action, next_world):
        return jnp.exp(-jnp.linalg.norm(next_world[:2]))

    def terminal(self, world):
        return jnp.abs(world[:3]).max() > 3

    def render(self, world):
        canvas = Canvas(x=(-3, 3), y=(-3, 3), width=300)
        canvas.circle((0, 0), 0.6, "white", outline="seagreen")
        canvas.rectangle(world[:2], (0.8, 0.14), "steelblue", angle=world[2])
        return canvas.array()
