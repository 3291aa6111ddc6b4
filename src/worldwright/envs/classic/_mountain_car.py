"""Moore's mountain car (1990), with discrete or continuous actions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright.core.env import Env
from worldwright.core.keys import uniform
from worldwright.core.trig import sincos
from worldwright.envs.classic._pictures import draw_mountain_car

_LEFT, _RIGHT = -1.2, 0.6
_MAX_SPEED = 0.07


class CarWorld(NamedTuple):
    position: jax.Array
    velocity: jax.Array


class _MountainCarBase(Env):
    """What both cars share. A subclass gives `_thrust` and `reward`."""

    observation_space = spaces.Box(np.float32([_LEFT, -_MAX_SPEED]), np.float32([_RIGHT, _MAX_SPEED]))  # type: ignore[arg-type]
    gravity: float = 0.0025
    goal_position: float
    goal_velocity: float

    def initial(self, key: jax.Array, low: float = -0.6, high: float = -0.4) -> CarWorld:
        return CarWorld(uniform(key, 1, low, high)[0], jnp.zeros(()))

    def transition(self, world: CarWorld, action: jax.Array, key: jax.Array) -> CarWorld:
        velocity = world.velocity + self._thrust(action) - self.gravity * sincos(3 * world.position)[1]
        velocity = jnp.clip(velocity, -_MAX_SPEED, _MAX_SPEED)
        position = jnp.clip(world.position + velocity, _LEFT, _RIGHT)
        return CarWorld(position, jnp.where((position <= _LEFT) & (velocity < 0), 0.0, velocity))

    def observe(self, world: CarWorld) -> jax.Array:
        return jnp.stack(world)

    def terminal(self, world: CarWorld) -> jax.Array:
        return (world.position >= self.goal_position) & (world.velocity >= self.goal_velocity)

    def render(self, world: CarWorld) -> np.ndarray:
        return draw_mountain_car(float(world.position), float(self.goal_position), _LEFT, _RIGHT)

    def _thrust(self, action: jax.Array) -> jax.Array:
        raise NotImplementedError


class MountainCar(_MountainCarBase):
    """Reach the flag with an engine too weak to climb straight up.

    Observation: float32[2], position and velocity.
    Action: 0 drives left, 1 coasts, 2 drives right.
    Reward: -1 a step.
    Ends: terminated at position 0.5; truncated after 200 steps.
    """

    action_space = spaces.Discrete(3)
    goal_position = 0.5

    def __init__(self, goal_velocity: float = 0.0, *, force: float = 0.001, max_steps: int | None = 200) -> None:
        self.goal_velocity, self.force, self.max_steps = goal_velocity, force, max_steps

    def reward(self, world: CarWorld, action: jax.Array, next_world: CarWorld) -> float:
        return -1.0

    def _thrust(self, action: jax.Array) -> jax.Array:
        return (action - 1).astype(float) * self.force


class MountainCarContinuous(_MountainCarBase):
    """Reach the flag with as little effort as possible.

    Observation: float32[2], position and velocity.
    Action: float32[1], the throttle, within ±1.
    Reward: -0.1 throttle² a step, and 100 at the flag.
    Ends: terminated at position 0.45; truncated after 999 steps.
    """

    action_space = spaces.Box(-1.0, 1.0, (1,))
    goal_position = 0.45

    def __init__(self, goal_velocity: float = 0.0, *, power: float = 0.0015, max_steps: int | None = 999) -> None:
        self.goal_velocity, self.power, self.max_steps = goal_velocity, power, max_steps

    def reward(self, world: CarWorld, action: jax.Array, next_world: CarWorld) -> jax.Array:
        return jnp.where(self.terminal(next_world), 100.0, 0.0) - 0.1 * action[0] ** 2

    def _thrust(self, action: jax.Array) -> jax.Array:
        return jnp.clip(action[0], -1.0, 1.0) * self.power
