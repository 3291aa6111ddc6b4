"""A racing track: a closed road steered through twelve random checkpoints, with the figures of Gymnasium's."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.keys import fold_in, uniform
from worldwright.core.trig import cross, sincos

MAX_TILES = 448
TILE_LENGTH, HALF_WIDTH = 3.5, 20 / 3
_CHECKPOINTS, _RADIUS = 12, 150.0
_SECTOR = math.tau / _CHECKPOINTS
_START_LINE = np.array([math.cos(_SECTOR / 2), -math.sin(_SECTOR / 2)])
_STEERING, _SHARPEST = 0.006, 0.31  # radians a tile: for each metre that the checkpoint lies aside, and at most
_WIDEST_GAP, _WORST_KINK, _MAX_DRAWS = 3 * TILE_LENGTH, 0.03, 20
_RUN_UP = 6  # checkpoints before the start line at which the road sets off, so that it arrives as a lap would


class Track(NamedTuple):
    """Tile i is the road from point i - 1 to point i. Rows from `tiles` on are padding."""

    points: jax.Array  # float[MAX_TILES, 2]: the centre line, anticlockwise
    tiles: jax.Array  # int32[]

    def point(self, index: jax.Array) -> jax.Array:
        return self.points[index % self.tiles]

    def direction(self, index: jax.Array) -> jax.Array:
        """The unit vector along the road at a point."""
        chord = self.point(index + 1) - self.point(index - 1)
        return chord * jax.lax.rsqrt((chord**2).sum(axis=-1, keepdims=True))

    def nearest(self, position: jax.Array) -> jax.Array:
        squares = (self.points[:, 0] - position[0]) ** 2 + (self.points[:, 1] - position[1]) ** 2
        return jnp.argmin(jnp.where(np.arange(MAX_TILES) < self.tiles, squares, jnp.inf)).astype(jnp.int32)


class _Cursor(NamedTuple):
    position: jax.Array
    heading: jax.Array
    goal: jax.Array  # the next checkpoint, counted from the one after the start line


def random_track(key: jax.Array) -> Track:
    """A closed track. One whose ends do not meet is drawn again."""

    def unclosed(carry: tuple[Track, jax.Array, jax.Array]) -> jax.Array:
        _, has_gap, draws = carry
        return has_gap & (draws < _MAX_DRAWS)

    def draw(carry: tuple[Track, jax.Array, jax.Array]) -> tuple[Track, jax.Array, jax.Array]:
        *_, draws = carry
        return *_one_lap(fold_in(key, draws)), draws + 1

    blank = Track(jnp.zeros((MAX_TILES, 2)), jnp.zeros((), jnp.int32))
    return jax.lax.while_loop(unclosed, draw, (blank, jnp.asarray(True), jnp.asarray(0)))[0]


def _one_lap(key: jax.Array) -> tuple[Track, jax.Array]:
    """A track, with the gap between its ends spread along it; and whether they were too far apart for that."""
    turn, reach = uniform(key, 2 * _CHECKPOINTS).reshape(2, -1)
    place = np.arange(_CHECKPOINTS)
    on_straight = np.isin(place, (0, _CHECKPOINTS - 1))
    sin, cos = sincos(_SECTOR * (jnp.where(on_straight, 0, turn) + place))
    radius = _RADIUS * jnp.where(on_straight, 1.5, (1 + 2 * reach) / 3)
    checkpoints = jnp.stack([radius * cos, radius * sin], axis=1)

    def advance(cursor: _Cursor) -> _Cursor:
        goal = cursor.goal + (cross(checkpoints[cursor.goal % _CHECKPOINTS], cursor.position) > 0)
        forward = jnp.stack(sincos(cursor.heading)[::-1])
        aside = cross(forward, checkpoints[goal % _CHECKPOINTS] - cursor.position)
        heading = cursor.heading + jnp.clip(_STEERING * aside, -_SHARPEST, _SHARPEST)
        return _Cursor(cursor.position + TILE_LENGTH * forward, heading, goal)

    def has_lapped(laps: int, cursor: _Cursor) -> jax.Array:
        due = laps * _CHECKPOINTS
        return (cursor.goal > due) | ((cursor.goal == due) & (cross(jnp.asarray(_START_LINE), cursor.position) > 0))

    x, y = checkpoints[1 - _RUN_UP] - checkpoints[-_RUN_UP]
    cursor = _Cursor(checkpoints[-_RUN_UP], jnp.arctan2(y, x), jnp.asarray(1 - _RUN_UP, jnp.int32))

    def before_start(carry: tuple[_Cursor, int]) -> jax.Array:
        cursor, tiles = carry
        return ~has_lapped(0, cursor) & (tiles < MAX_TILES)

    cursor, _ = jax.lax.while_loop(before_start, lambda at: (advance(at[0]), at[1] + 1), (cursor, 0))
    _, lap = jax.lax.scan(lambda cursor, _: (advance(cursor), cursor), cursor, length=MAX_TILES)
    tiles = jnp.argmax(has_lapped(1, lap).at[-1].set(True)).astype(jnp.int32)
    gap, share = lap.position[tiles] - lap.position[0], np.arange(MAX_TILES)[:, None] / tiles
    kink = abs(lap.heading[tiles] - lap.heading[0] - math.tau)
    return Track(lap.position - share * gap[None], tiles), (jnp.linalg.norm(gap) > _WIDEST_GAP) | (kink > _WORST_KINK)
