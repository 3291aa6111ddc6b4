"""A convolutional torso for board games."""

import math
from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright.agents.networks.features import Features, channels_last, feature_shapes
from worldwright.agents.networks.layers import Dense, Torso
from worldwright.core.naming import stored
from worldwright.core.spaces.mapping import FLAT, has_mark
from worldwright.core.spaces.plain import unmasked
from worldwright.core.types import Space

_WINDOW, _CHANNELS = 4, 64
LARGEST_PIECE = 16  # in a board's cell


def board_shape(space: Space) -> tuple[int, ...] | None:
    """The shape of an observation that, its mask aside, is one small grid of at least 5 by 5 cells."""
    parts = list(seen.values()) if isinstance(seen := unmasked(space), dict) else [seen]
    if len(parts) != 1 or not isinstance(parts[0], spaces.Box) or len(shape := parts[0].shape) not in (2, 3):
        return None
    if has_mark(parts[0], FLAT) and np.abs([parts[0].low, parts[0].high]).max() > LARGEST_PIECE:
        return None  # a table, whose numbers must be standardised
    grid = jax.eval_shape(channels_last, jax.ShapeDtypeStruct(shape, np.float32)).shape[:2]
    return shape if min(grid) > _WINDOW and feature_shapes(space).measurements.size == math.prod(shape) else None


@stored("convolution", "mlp")
class BoardTorso(eqx.Module):
    """One convolution over every 4 by 4 window, whose outputs join the other features as the input of an MLP."""

    convolution: Dense
    mlp: Torso
    shape: tuple[int, ...] = eqx.field(static=True)

    def __init__(self, space: Space, shape: tuple[int, ...], hidden: Sequence[int], rng: np.random.Generator) -> None:
        self.shape, shapes = shape, feature_shapes(space)
        count, inputs = jax.eval_shape(lambda x: _windows(x, shape), shapes.measurements).shape
        self.convolution = Dense(inputs, _CHANNELS, rng)
        widened = jax.ShapeDtypeStruct((shapes.measurements.size + count * _CHANNELS,), np.float32)
        self.mlp = Torso(shapes._replace(measurements=widened), hidden, "relu", rng)  # type: ignore[arg-type]

    @property
    def size(self) -> int:
        return self.mlp.size

    def __call__(self, features: Features) -> jax.Array:
        found = jax.nn.relu(self.convolution(_windows(features.measurements, self.shape)))
        return self.mlp(features._replace(measurements=jnp.concatenate([features.measurements, found.ravel()])))


def _windows(cells: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """float[windows, 4 * 4 * channels]."""
    board = channels_last(cells.reshape(shape))
    rows, columns = (range(side - _WINDOW + 1) for side in board.shape[:2])
    strips = jnp.stack([board[:, j : j + _WINDOW].reshape(len(board), -1) for j in columns])
    return jnp.concatenate([strips[:, i : i + _WINDOW].reshape(len(columns), -1) for i in rows])
