"""The inverted pendulum swing-up."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright.core.env import Env
from worldwright.core.keys import uniform
from worldwright.core.trig import sincos, wrapped
from worldwright.envs.classic._pictures import draw_pendulum

_MAX_SPIN = 8.0
_MAX_TORQUE = 2.0
_BOUNDS = np.array([1, 1, _MAX_SPIN], np.float32)


class PendulumWorld(NamedTuple):
    angle: jax.Array  # anticlockwise from upright
    spin: jax.Array


class Pendulum(Env):
    """Swing a rod of mass `m` and length `l` upright, with a motor too weak to lift it directly.

    Observation: float32[3], the angle's cosine and sine, and the spin.
    Action: float32[1], a torque within ±2.
    Reward: -(angle² + 0.1 spin² + 0.001 torque²), before the move.
    Ends: never terminated; truncated after 200 steps.
    """

    observation_space = spaces.Box(-_BOUNDS, _BOUNDS)
    action_space = spaces.Box(-_MAX_TORQUE, _MAX_TORQUE, (1,))

    def __init__(
        self,
        g: float = 10.0,
        *,
        m: float = 1.0,
        l: float = 1.0,  # noqa: E741
        dt: float = 0.05,
        max_steps: int | None = 200,
    ) -> None:
        self.g, self.m, self.l, self.dt, self.max_steps = g, m, l, dt, max_steps

    def initial(self, key: jax.Array, x_init: float = math.pi, y_init: float = 1.0) -> PendulumWorld:
        angle, spin = uniform(key, 2, -1.0, 1.0)
        return PendulumWorld(x_init * angle, y_init * spin)

    def transition(self, world: PendulumWorld, action: jax.Array, key: jax.Array) -> PendulumWorld:
        turning = 1.5 * self.g / self.l * sincos(world.angle)[0] + 3 / (self.m * self.l**2) * _torque(action)
        spin = jnp.clip(world.spin + turning * self.dt, -_MAX_SPIN, _MAX_SPIN)
        return PendulumWorld(wrapped(world.angle + spin * self.dt), spin)

    def observe(self, world: PendulumWorld) -> jax.Array:
        sin, cos = sincos(world.angle)
        return jnp.stack([cos, sin, world.spin])

    def reward(self, world: PendulumWorld, action: jax.Array, next_world: PendulumWorld) -> jax.Array:
        return -(wrapped(world.angle) ** 2 + 0.1 * world.spin**2 + 0.001 * _torque(action) ** 2)

    def render(self, world: PendulumWorld) -> np.ndarray:
        return draw_pendulum(float(world.angle))


def _torque(action: jax.Array) -> jax.Array:
    return jnp.clip(action[0], -_MAX_TORQUE, _MAX_TORQUE)
