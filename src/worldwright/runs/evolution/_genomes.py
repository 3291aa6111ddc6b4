"""Bodies and open-loop gaits, and their mutations."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.envs.soft.types import LEAST_ACTION, MOST_ACTION
from worldwright.envs.soft.worlds.voxels import H_ACT, V_ACT, has_actuator, is_connected, sample_robot

GAITS = 8  # for each body: they fill one of the kernel's tiles, which then holds that body's springs alone
_SAME_BODY = 0.3  # the share of children that only try new gaits
PERIODS = (6.0, 80.0)  # steps
_VOXEL_PROBS = np.array([2, 1, 1, 2, 2]) / 8  # EMPTY to V_ACT
_SHARPNESS = 2.0  # above 1, a wave rests at its extremes
_MOST_DRAWS = 1000


class Gait(NamedTuple):
    """Each cell follows a clipped sine wave. All share a period."""

    period: np.ndarray  # float[]
    phase: np.ndarray  # float[cells]: radians
    bias: np.ndarray  # float[cells]: beyond ±3, the cell holds still at one end


class Individual(NamedTuple):
    body: np.ndarray  # int[rows, columns]
    gait: Gait | None  # None where a policy was trained
    score: float = -np.inf


def action_at(gait: Gait, time: jax.Array) -> jax.Array:
    """float[cells]: the action that `gait` gives at step `time`."""
    level = jnp.clip(_SHARPNESS * jnp.sin(2 * jnp.pi * time / gait.period + gait.phase) + gait.bias, -1, 1)
    return LEAST_ACTION + (MOST_ACTION - LEAST_ACTION) * (level + 1) / 2


def actuators(body: np.ndarray) -> np.ndarray:
    """bool[cells]: which cells are actuators."""
    return np.isin(body, (H_ACT, V_ACT)).ravel()


def offspring(
    parent: Individual | None, shape: tuple[int, int], rng: np.random.Generator
) -> tuple[np.ndarray, list[Gait]]:
    """A child's body, and the gaits to try with it. With no parent they are random."""
    if parent is None:
        body, _ = sample_robot(shape, rng=rng)
        return body, [random_gait(body, rng) for _ in range(GAITS)]
    if parent.gait is None:
        return mutate_body(parent.body, rng), []
    body = parent.body if rng.random() < _SAME_BODY else mutate_body(parent.body, rng)
    first = random_gait(body, rng) if body is parent.body else parent.gait
    return body, [first, *(mutate_gait(parent.gait, rng) for _ in range(GAITS - 1))]


def random_gait(body: np.ndarray, rng: np.random.Generator) -> Gait:
    """A wave that travels through the body, since neighbours that move together achieve more than noise."""
    rows, columns = np.indices(body.shape).reshape(2, -1)
    down, across = rng.normal(0, 0.7, 2)
    phase = down * rows + across * columns + rng.uniform(0, 2 * np.pi) * (body.ravel() == V_ACT)
    return _normalized(np.exp(rng.uniform(np.log(10), np.log(50))), phase, rng.normal(0, 0.3, body.size))


def mutate_gait(gait: Gait, rng: np.random.Generator) -> Gait:
    strength, cells = np.exp(rng.uniform(np.log(0.1), np.log(1.2))), len(gait.phase)
    phase, bias = strength * rng.normal(size=(2, cells)) * (rng.random((2, cells)) < rng.uniform(0.1, 0.6))
    return _normalized(gait.period * np.exp(0.1 * strength * rng.normal()), gait.phase + phase, gait.bias + bias)


def _normalized(period: float, phase: np.ndarray, bias: np.ndarray) -> Gait:
    values = np.clip(period, *PERIODS), phase % (2 * np.pi), bias.clip(-3, 3)
    return Gait(*(np.asarray(value, np.float32) for value in values))


def mutate_body(body: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`body` with a few cells redrawn, still in one piece and with an actuator."""
    for _ in range(_MOST_DRAWS):
        child, count = body.copy(), min(body.size, rng.geometric(0.55))
        child.flat[rng.choice(body.size, count, replace=False)] = rng.choice(len(_VOXEL_PROBS), count, p=_VOXEL_PROBS)
        if (child != body).any() and has_actuator(child) and is_connected(child):
            return child
    return body
