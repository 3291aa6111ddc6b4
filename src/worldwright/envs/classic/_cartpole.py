"""The cart and pole of Barto, Sutton and Anderson (1983)."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright.core.env import Env
from worldwright.core.keys import uniform
from worldwright.core.trig import sincos
from worldwright.envs.classic._pictures import draw_cartpole

_TRACK_LIMIT = 2.4
_ANGLE_LIMIT = math.radians(12)
_BOUNDS = np.array([2 * _TRACK_LIMIT, np.inf, 2 * _ANGLE_LIMIT, np.inf], np.float32)


class CartPoleWorld(NamedTuple):
    position: jax.Array
    velocity: jax.Array
    angle: jax.Array  # clockwise from upright
    spin: jax.Array


class CartPole(Env):
    """Keep a pole upright on a cart.

    Observation: float32[4], the cart's position and velocity, then the pole's angle and spin.
    Action: 0 pushes left, 1 right.
    Reward: 1 a step; with `sutton_barto_reward`, 0 a step and -1 for the fall.
    Ends: terminated beyond 12 degrees or 2.4 m; truncated after 500 steps.
    `length` is half the pole's length.
    """

    observation_space = spaces.Box(-_BOUNDS, _BOUNDS)
    action_space = spaces.Discrete(2)
    render_fps = 50

    def __init__(
        self,
        sutton_barto_reward: bool = False,
        *,
        gravity: float = 9.8,
        masscart: float = 1.0,
        masspole: float = 0.1,
        length: float = 0.5,
        force_mag: float = 10.0,
        tau: float = 0.02,
        max_steps: int | None = 500,
    ) -> None:
        self.sutton_barto_reward, self.max_steps = sutton_barto_reward, max_steps
        self.gravity, self.masscart, self.masspole = gravity, masscart, masspole
        self.length, self.force_mag, self.tau = length, force_mag, tau

    def initial(self, key: jax.Array, low: float = -0.05, high: float = 0.05) -> CartPoleWorld:
        return CartPoleWorld(*uniform(key, 4, low, high))

    def transition(self, world: CartPoleWorld, action: jax.Array, key: jax.Array) -> CartPoleWorld:
        sin, cos = sincos(world.angle)
        per_mass = 1 / (self.masscart + self.masspole)
        lever = self.masspole * self.length * per_mass
        push = jnp.where(action == 1, self.force_mag, -self.force_mag) * per_mass + lever * world.spin**2 * sin
        turning = (self.gravity * sin - cos * push) / (self.length * 4 / 3 - lever * cos**2)
        rates = (world.velocity, push - lever * turning * cos, world.spin, turning)
        return CartPoleWorld(*(value + self.tau * rate for value, rate in zip(world, rates, strict=True)))

    def observe(self, world: CartPoleWorld) -> jax.Array:
        return jnp.stack(world)

    def reward(self, world: CartPoleWorld, action: jax.Array, next_world: CartPoleWorld) -> jax.Array | float:
        return jnp.where(self.terminal(next_world), -1.0, 0.0) if self.sutton_barto_reward else 1.0

    def terminal(self, world: CartPoleWorld) -> jax.Array:
        return (jnp.abs(world.position) > _TRACK_LIMIT) | (jnp.abs(world.angle) > _ANGLE_LIMIT)

    def render(self, world: CartPoleWorld) -> np.ndarray:
        return draw_cartpole(float(world.position), float(world.angle), 2 * float(self.length), _TRACK_LIMIT)
