"""The walker's course: rolling ground, with stumps, stairs and pits of the sizes that Gymnasium's has."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.keys import uniform
from worldwright.core.trees import select
from worldwright.core.types import PyTree
from worldwright.envs.physics2d._box2d import PIXEL

CELL, POINTS, LEVEL = 14 * PIXEL, 200, 100 * PIXEL
START_CELLS = 20
_GRASS, _STUMP, _STAIRS_UP, _STAIRS_DOWN, _PIT = range(5)
_TREAD, _PIT_DEPTH = 4, 4  # in cells


class _Section(NamedTuple):
    """A run of points of one kind."""

    kind: jax.Array
    first: jax.Array
    length: jax.Array
    base: jax.Array  # the height at which it begins


def course(key: jax.Array, obstacles: bool) -> jax.Array:
    """float[200, 2]; or with obstacles float[398, 2], both ends of each cell, so that walls are upright."""

    def lay(carried: tuple[_Section, jax.Array, jax.Array], given: PyTree) -> tuple[PyTree, PyTree]:
        (section, height, slope), (point, draws) = carried, given
        following = _next_section(section, point, height, draws[1:], obstacles)
        section = select(point == section.first + section.length, following, section)
        into = point - section.first
        rolling = (section.kind == _GRASS) & (into > 0)
        bump = jnp.where(point > START_CELLS, (2 * draws[0] - 1) * PIXEL, 0)
        slope = jnp.where(rolling, 0.8 * slope + 0.01 * jnp.sign(LEVEL - height) + bump, slope)
        floor, block = _obstacle(section, into) if obstacles else (section.base, None)
        height = jnp.where(rolling, height + slope, floor)
        return (section, height, slope), (height, block)

    level, points = jnp.asarray(LEVEL, float), np.arange(POINTS, dtype=float)
    start = _Section(jnp.asarray(_GRASS), 0 * level, 0 * level + START_CELLS, level)
    draws = uniform(key, POINTS * (2 + obstacles)).reshape(POINTS, -1)
    _, (heights, blocks) = jax.lax.scan(lay, (start, level, 0 * level), (points, draws))
    if not obstacles:
        return jnp.stack([points * CELL, heights], axis=1)
    ends = jnp.maximum(jnp.stack([heights[:-1], heights[1:]], axis=1), blocks[:-1, None])
    return jnp.stack([points.repeat(2)[1:-1] * CELL, ends.ravel()], axis=1)


def _next_section(last: _Section, point: jax.Array, height: jax.Array, draws: jax.Array, obstacles: bool) -> _Section:
    grass = _Section(jnp.asarray(_GRASS), point, 5 + jnp.floor(5 * draws[0]), height)
    if not obstacles:
        return grass
    sixth, larger = jnp.floor(6 * draws[1]), jnp.floor(2 * draws[0])
    kind = jnp.select([sixth < 2, sixth < 3, sixth < 4], [_STUMP, _STAIRS_UP, _STAIRS_DOWN], _PIT)
    length = jnp.select([kind == _STUMP, kind == _PIT], [1 + larger, 5 + larger], _TREAD * (3 + larger))
    return select(last.kind == _GRASS, _Section(kind, point, length, height), grass)


def _obstacle(section: _Section, into: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The floor's height at this point, and the top of the block, if any, on the cell that starts here."""
    kind, length = section.kind, section.length
    climb = 1.0 * (kind == _STAIRS_UP) - 1.0 * (kind == _STAIRS_DOWN)
    ramp = jnp.where(into > 0, climb * (into - climb) / _TREAD, 0)
    floor = jnp.where((kind == _PIT) & (into > 0) & (into < length - 1), -_PIT_DEPTH, ramp)
    rim = (kind == _PIT) & ((into == 0) | (into == length - 2))
    top = jnp.select([kind == _STUMP, climb != 0, rim], [length, climb * jnp.floor(into / _TREAD), 0.0], -jnp.inf)
    return section.base + CELL * floor, section.base + CELL * top
