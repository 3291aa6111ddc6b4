"""A racing track: a closed road steered through twelve random checkpoints, with the figures of Gymnasium's."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.keys import fold_in, uniform
from worldwright.core.trig import sincos

MOST_TILES = 448
TILE_LENGTH, HALF_WIDTH = 3.5, 20 / 3
_CHECKPOINTS, _RADIUS = 12, 150.0
_SECTOR = math.tau / _CHECKPOINTS
_START_LINE = np.array([math.cos(_SECTOR / 2), -math.sin(_SECTOR / 2)])
_STEERING, _SHARPEST = 0.006, 0.31  # radians a tile: for each metre that the checkpoint lies aside, and at most
_WIDEST_GAP, _WORST_KINK, _MOST_DRAWS = 3 * TILE_LENGTH, 0.03, 20
_RUN_UP = 6  # checkpoints before the start line at which the road sets off, so that it arrives as a lap would


class Track(NamedTuple):
    """Tile i is the road from point i - 1 to point i. Rows from `tiles` on are padding."""

    points: jax.Array  # float[MOST_TILES, 2]: the centre line, anticlockwise
    tiles: jax.Array  # int32[]

    def point(self, index: jax.Array) -> jax.Array:
        return self.points[index % self.tiles]

    def direction(self, index: jax.Array) -> jax.Array:
        """The unit vector along the road at a point."""
        chord = self.point(index + 1) - self.point(index - 1)
        return chord * jax.lax.rsqrt((chord**2).sum(axis=-1, keepdims=True))

    def nearest(self, position: jax.Array) -> jax.Array:
        squares = (self.points[:, 0] - position[0]) ** 2 + (self.points[:, 1] - position[1]) ** 2
        return jnp.argmin(jnp.where(np.arange(MOST_TILES) < self.tiles, squares, jnp.inf)).astype(jnp.int32)


class _Paver(NamedTuple):
    position: jax.Array
    heading: jax.Array
    goal: jax.Array  # the next checkpoint, counted from the one after the start line


def cross(a: jax.Array, b: jax.Array) -> jax.Array:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def random_track(key: jax.Array) -> Track:
    """A road that cuts a corner on one lap and not on the next does not close, and is drawn again."""

    def unclosed(at: tuple[Track, jax.Array, jax.Array]) -> jax.Array:
        return at[1] & (at[2] < _MOST_DRAWS)

    blank = Track(jnp.zeros((MOST_TILES, 2)), jnp.zeros((), jnp.int32)), jnp.asarray(True), jnp.asarray(0)
    return jax.lax.while_loop(unclosed, lambda at: (*_one_lap(fold_in(key, at[2])), at[2] + 1), blank)[0]


def _one_lap(key: jax.Array) -> tuple[Track, jax.Array]:
    """A track, with the gap between its ends spread along it; and whether they were too far apart for that."""
    turn, reach = uniform(key, 2 * _CHECKPOINTS).reshape(2, -1)
    place = np.arange(_CHECKPOINTS)
    on_straight = np.isin(place, (0, _CHECKPOINTS - 1))
    sin, cos = sincos(_SECTOR * (jnp.where(on_straight, 0, turn) + place))
    radius = _RADIUS * jnp.where(on_straight, 1.5, (1 + 2 * reach) / 3)
    checkpoints = jnp.stack([radius * cos, radius * sin], axis=1)

    def pave(paver: _Paver) -> _Paver:
        goal = paver.goal + (cross(checkpoints[paver.goal % _CHECKPOINTS], paver.position) > 0)
        forward = jnp.stack(sincos(paver.heading)[::-1])
        aside = cross(forward, checkpoints[goal % _CHECKPOINTS] - paver.position)
        heading = paver.heading + jnp.clip(_STEERING * aside, -_SHARPEST, _SHARPEST)
        return _Paver(paver.position + TILE_LENGTH * forward, heading, goal)

    def has_done(laps: int, paver: _Paver) -> jax.Array:
        due = laps * _CHECKPOINTS
        return (paver.goal > due) | ((paver.goal == due) & (cross(jnp.asarray(_START_LINE), paver.position) > 0))

    x, y = checkpoints[1 - _RUN_UP] - checkpoints[-_RUN_UP]
    paver = _Paver(checkpoints[-_RUN_UP], jnp.arctan2(y, x), jnp.asarray(1 - _RUN_UP, jnp.int32))
    paver, _ = jax.lax.while_loop(
        lambda at: ~has_done(0, at[0]) & (at[1] < MOST_TILES), lambda at: (pave(at[0]), at[1] + 1), (paver, 0)
    )
    _, lap = jax.lax.scan(lambda paver, _: (pave(paver), paver), paver, length=MOST_TILES)
    tiles = jnp.argmax(has_done(1, lap).at[-1].set(True)).astype(jnp.int32)
    gap, share = lap.position[tiles] - lap.position[0], np.arange(MOST_TILES)[:, None] / tiles
    kink = abs(lap.heading[tiles] - lap.heading[0] - math.tau)
    return Track(lap.position - share * gap[None], tiles), (jnp.linalg.norm(gap) > _WIDEST_GAP) | (kink > _WORST_KINK)
