"""Helpers for the tests of physics2d."""

import functools

import jax
import numpy as np

from worldwright.core.xla_options import UNOPTIMISED


def quickly(fn, **options):
    """`jit`, for a program that runs once."""
    return jax.jit(fn, compiler_options=UNOPTIMISED, **options)


@functools.partial(quickly, static_argnums=2)
def _history(physics, state, steps):
    def advance(state, _):
        state = physics.step(state)
        return state, (state._replace(terrain=None), physics.energy(state))

    return jax.lax.scan(advance, state, length=steps)[1]


@quickly
def _started(physics, terrain, velocity, spin):
    state = physics.initial(terrain)
    return state._replace(bodies=state.bodies._replace(velocity=velocity, spin=spin))


def start(physics, terrain=None, velocity=0.0, spin=0.0):
    """The first state, with velocities for all the bodies."""
    zeros = 0 * physics._geometry.positions
    return _started(
        physics,
        terrain if terrain is None else np.float32(terrain),
        zeros + np.float32(velocity),
        zeros[:, 0] + np.float32(spin),
    )


def history(physics, steps, **initial):
    """The states after each step, stacked, and their energies; as NumPy arrays."""
    return jax.device_get(_history(physics, start(physics, **initial), steps))
