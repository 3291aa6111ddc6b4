"""The acrobot, with the equations of motion in Sutton and Barto's book (1998, section 11.3)."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright.core.env import Env
from worldwright.core.keys import uniform
from worldwright.core.trig import sincos, wrapped
from worldwright.envs.classic._pictures import draw_acrobot

_MAX_SPIN = (4 * math.pi, 9 * math.pi)
_BOUNDS = np.array([1, 1, 1, 1, *_MAX_SPIN], np.float32)


class AcrobotWorld(NamedTuple):
    shoulder: jax.Array  # anticlockwise from hanging down
    elbow: jax.Array  # relative to the upper link
    shoulder_spin: jax.Array
    elbow_spin: jax.Array


class Acrobot(Env):
    """Swing the tip of a hanging two-link arm one link's length above its shoulder.

    Observation: float32[6], the cosine and sine of each joint's angle, then both spins.
    Action: 0, 1 or 2, for an elbow torque of -1, 0 or 1.
    Reward: -1 a step, and 0 for the step that succeeds.
    Ends: terminated on success; truncated after 500 steps.
    Each link has length, mass and moment of inertia 1, with its centre of mass halfway along.
    """

    observation_space = spaces.Box(-_BOUNDS, _BOUNDS)
    action_space = spaces.Discrete(3)
    render_fps = 15

    def __init__(self, *, gravity: float = 9.8, dt: float = 0.2, max_steps: int | None = 500) -> None:
        self.gravity, self.dt, self.max_steps = gravity, dt, max_steps

    def initial(self, key: jax.Array, low: float = -0.1, high: float = 0.1) -> AcrobotWorld:
        return AcrobotWorld(*uniform(key, 4, low, high))

    def transition(self, world: AcrobotWorld, action: jax.Array, key: jax.Array) -> AcrobotWorld:
        torque = (action - 1).astype(world.elbow.dtype)

        def ahead(rates: tuple[jax.Array, ...], time: float) -> AcrobotWorld:
            return AcrobotWorld(*(value + time * rate for value, rate in zip(world, rates, strict=True)))

        # One step of the classical Runge-Kutta method.
        k1 = self._rates(world, torque)
        k2 = self._rates(ahead(k1, self.dt / 2), torque)
        k3 = self._rates(ahead(k2, self.dt / 2), torque)
        k4 = self._rates(ahead(k3, self.dt), torque)
        after = ahead(tuple(a + 2 * (b + c) + d for a, b, c, d in zip(k1, k2, k3, k4, strict=True)), self.dt / 6)
        spins = after.shoulder_spin, after.elbow_spin
        clipped = (jnp.clip(spin, -most, most) for spin, most in zip(spins, _MAX_SPIN, strict=True))
        return AcrobotWorld(wrapped(after.shoulder), wrapped(after.elbow), *clipped)

    def observe(self, world: AcrobotWorld) -> jax.Array:
        (sin1, cos1), (sin2, cos2) = sincos(world.shoulder), sincos(world.elbow)
        return jnp.stack([cos1, sin1, cos2, sin2, world.shoulder_spin, world.elbow_spin])

    def reward(self, world: AcrobotWorld, action: jax.Array, next_world: AcrobotWorld) -> jax.Array:
        return jnp.where(self.terminal(next_world), 0.0, -1.0)

    def terminal(self, world: AcrobotWorld) -> jax.Array:
        return -sincos(world.shoulder)[1] - sincos(world.shoulder + world.elbow)[1] > 1.0

    def render(self, world: AcrobotWorld) -> np.ndarray:
        return draw_acrobot(float(world.shoulder), float(world.elbow))

    def _rates(self, world: AcrobotWorld, torque: jax.Array) -> tuple[jax.Array, ...]:
        """Solve inertia @ accelerations = forces, with the links' constants worked in."""
        (sin1, cos1), (sin2, cos2) = sincos(world.shoulder), sincos(world.elbow)
        spin1, spin2 = world.shoulder_spin, world.elbow_spin
        whole, coupling, lower = 3.5 + cos2, 1.25 + 0.5 * cos2, 1.25
        lower_weight = 0.5 * self.gravity * (sin1 * cos2 + cos1 * sin2)
        on_shoulder = sin2 * spin2 * (0.5 * spin2 + spin1) - 1.5 * self.gravity * sin1 - lower_weight
        on_elbow = torque - 0.5 * sin2 * spin1**2 - lower_weight
        determinant = whole * lower - coupling**2
        shoulder = (lower * on_shoulder - coupling * on_elbow) / determinant
        elbow = (whole * on_elbow - coupling * on_shoulder) / determinant
        return spin1, spin2, shoulder, elbow
