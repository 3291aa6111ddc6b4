"""Bodies and open-loop gaits, and how they vary."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from worldwright.envs.soft.types import LEAST_ACTION, MOST_ACTION
from worldwright.envs.soft.worlds.voxels import H_ACT, V_ACT, has_actuator, is_connected

PERIODS = (6.0, 80.0)  # steps
_CODE_ODDS = np.array([2, 1, 1, 2, 2]) / 8  # EMPTY to V_ACT
_SHARPNESS = 2.0  # above 1, a wave rests at its extremes
_MOST_DRAWS = 1000


class Gait(NamedTuple):
    """Each cell follows a clipped sine wave. All share a period."""

    period: Any  # float[]
    phase: Any  # float[cells]: radians
    bias: Any  # float[cells]: beyond ±3, the cell holds still at one end


class Individual(NamedTuple):
    body: np.ndarray  # int[rows, columns]
    gait: Gait | None  # None where a policy was trained
    score: float = -np.inf


def action_at(gait: Gait, time: Any) -> Any:
    """float[cells]."""
    level = jnp.clip(_SHARPNESS * jnp.sin(2 * jnp.pi * time / gait.period + gait.phase) + gait.bias, -1, 1)
    return LEAST_ACTION + (MOST_ACTION - LEAST_ACTION) * (level + 1) / 2


def actuators(body: np.ndarray) -> np.ndarray:
    """bool[cells]."""
    return np.isin(body, (H_ACT, V_ACT)).ravel()


def random_gait(body: np.ndarray, rng: np.random.Generator) -> Gait:
    """A wave that travels through the body, since neighbours that move together achieve more than noise."""
    rows, columns = np.indices(body.shape).reshape(2, -1)
    down, across = rng.normal(0, 0.7, 2)
    phase = down * rows + across * columns + rng.uniform(0, 2 * np.pi) * (body.ravel() == V_ACT)
    return _tidied(np.exp(rng.uniform(np.log(10), np.log(50))), phase, rng.normal(0, 0.3, body.size))


def varied_gait(gait: Gait, rng: np.random.Generator) -> Gait:
    strength, cells = np.exp(rng.uniform(np.log(0.1), np.log(1.2))), len(gait.phase)
    phase, bias = strength * rng.normal(size=(2, cells)) * (rng.random((2, cells)) < rng.uniform(0.1, 0.6))
    return _tidied(gait.period * np.exp(0.1 * strength * rng.normal()), gait.phase + phase, gait.bias + bias)


def _tidied(period: float, phase: np.ndarray, bias: np.ndarray) -> Gait:
    return Gait(
        *(np.asarray(x, np.float32) for x in (np.clip(period, *PERIODS), phase % (2 * np.pi), bias.clip(-3, 3)))
    )


def varied_body(body: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`body` with a few cells redrawn, still in one piece and with an actuator."""
    for _ in range(_MOST_DRAWS):
        child, count = body.copy(), min(body.size, rng.geometric(0.55))
        child.flat[rng.choice(body.size, count, replace=False)] = rng.choice(len(_CODE_ODDS), count, p=_CODE_ODDS)
        if (child != body).any() and has_actuator(child) and is_connected(child):
            return child
    return body
