"""Networks for a set of items, or a grid of cells, that the actions refer to: one score for each, by shared weights."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright.agents.networks.distributions import amounts_of, counts_of
from worldwright.agents.networks.features import Features, feature_shapes, features_of
from worldwright.agents.networks.layers import Dense
from worldwright.agents.normalizer import RunningMeanStd
from worldwright.agents.types import Array
from worldwright.core.naming import stored
from worldwright.core.spaces.mapping import POOLED, has_mark
from worldwright.core.spaces.plain import MASK, ArrayForm
from worldwright.core.types import PyTree, Space

_FEWEST_ITEMS, _MOST_ITEMS = 5, 1024  # with fewer, a match of sizes is often chance, and an MLP does as well
_SMALLEST_SIDE, _MOST_CODES = 3, 16
_MOST_ACTIONS_PER_CELL, _MOST_OTHER_ACTIONS = 4, 2
_MIXING_LAYERS = 2


class _Part(NamedTuple):
    """An array of the observation that has an entry for each item."""

    key: str | None  # in a Dict; None for the whole observation
    items_last: bool
    width: int  # numbers for each item
    codes: range | None  # the values of whole numbers that are one-hot encoded
    binary: bool


class _Scores(NamedTuple):
    """A way to lay `each` scores of every item into the outputs, from `start` on."""

    start: int
    each: int
    by_item: bool  # one item's scores are neighbours; otherwise one kind of score of all items


class ItemLayout(NamedTuple):
    """Where the items lie in an observation, and their scores among a policy's outputs."""

    shape: tuple[int, ...]  # (items,) or (height, width)
    parts: tuple[_Part, ...]
    scores: tuple[_Scores, ...]  # every reading that fits the sizes. They are summed, and training finds the right one

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def widths(self) -> tuple[int, int]:
        """The measurements and the indicators of one item."""
        measured = sum(part.width for part in self.parts if not (part.codes or part.binary))
        return measured, sum(part.width * (len(part.codes) if part.codes else part.binary) for part in self.parts)

    def features(self, space: Space, obs: PyTree) -> Features:
        """As `features_of`, with the items' numbers first, item by item."""
        measurements, indicators = ([jnp.zeros((self.size, 0), jnp.float32)] for _ in range(2))
        for part in self.parts:
            value = jnp.asarray(obs if part.key is None else obs[part.key])
            value = value.reshape(-1, self.size).T if part.items_last else value.reshape(self.size, -1)
            if part.codes:
                value = (value[..., None] == np.array(part.codes, value.dtype)).reshape(self.size, -1)
            (indicators if part.codes or part.binary else measurements).append(value.astype(jnp.float32))
        others = _others(space, self.parts)
        rest = features_of(others, {key: obs[key] for key in others})
        both = ((measurements, rest.measurements), (indicators, rest.indicators))
        first, second = (jnp.concatenate([jnp.concatenate(own, axis=1).ravel(), other]) for own, other in both)
        return Features(first, second, ())

    def pooled(self, stats: RunningMeanStd) -> RunningMeanStd:
        """The measurements' statistics, with one scale for all items, so that they stay comparable."""
        end = self.size * self.widths[0]
        means, variances = (jnp.reshape(x[:end], (self.size, self.widths[0])) for x in (stats.mean, stats.variance))
        mean = means.mean(axis=0)
        variance = (variances + jnp.square(means - mean)).mean(axis=0)
        pairs = ((mean, stats.mean), (variance, stats.variance))
        mean, variance = (jnp.concatenate([jnp.tile(shared, self.size), own[end:]]) for shared, own in pairs)
        return RunningMeanStd(mean, variance, stats.count)

    def items(self, features: Features) -> jax.Array:
        """float[items, measurements + indicators]."""
        pairs = zip((features.measurements, features.indicators), self.widths, strict=True)
        return jnp.concatenate([x[: self.size * width].reshape(self.size, width) for x, width in pairs], axis=1)


def item_layout(observations: Space, actions: Space) -> ItemLayout | None:
    """The grid or the set in an observation whose size the actions have, if there is one."""
    named = observations.items() if isinstance(observations, Mapping) else [(None, observations)]
    arrays: dict[Any, Any] = {key: part for key, part in named if _is_array(part) and not has_mark(part, POOLED)}
    shapes = [part.shape for key, part in arrays.items() if key != MASK]
    grids = [ends for shape in shapes if len(shape) in (2, 3) for ends in (shape[:2], shape[-2:])]
    sets = [shape[:1] for shape in shapes if len(shape) == 2 or (len(shape) == 1 and shapes.count(shape) > 1)]
    sets += [shape[1:] for shape in shapes if len(shape) == 2]
    for shape in [grid for grid in grids if min(grid) >= _SMALLEST_SIDE] + sets:
        if _FEWEST_ITEMS <= math.prod(shape) <= _MOST_ITEMS and (scores := _scores(shape, actions)):
            parts = tuple(filter(None, (_part(key, space, shape) for key, space in arrays.items())))
            board = len(shape) == 1 and any(arrays[p.key].shape == shape * 2 and _levels(arrays[p.key]) for p in parts)
            if not board and not feature_shapes(_others(observations, parts)).images:  # as many moves as it has rows
                return ItemLayout(shape, parts, scores)
    return None


def _is_array(space: Any) -> bool:
    return isinstance(space, spaces.Box | spaces.MultiBinary | spaces.MultiDiscrete) and not isinstance(
        space, ArrayForm
    )


def _others(space: Any, parts: Sequence[_Part]) -> Any:
    taken = {part.key for part in parts}
    return {} if None in taken else {key: part for key, part in space.items() if key not in taken}


def _levels(space: Any) -> range | None:
    """The values of an array of a few whole numbers."""
    if isinstance(space, spaces.MultiBinary):
        return range(2)
    if space.dtype.kind == "f":
        return None
    box = isinstance(space, spaces.Box)
    low, high = (space.low, space.high) if box else (space.start, space.start + space.nvec - 1)
    low, high = int(low.min()), int(high.max())
    return range(low, high + 1) if high - low < _MOST_CODES else None


def _part(key: str | None, space: Any, shape: tuple[int, ...]) -> _Part | None:
    first = space.shape[: len(shape)] == shape or space.shape == (math.prod(shape),)
    if not first and space.shape[-len(shape) :] != shape:
        return None
    levels = range(2) if key == MASK else _levels(space)
    coded = levels != range(2) and (len(shape) == 2 or isinstance(space, spaces.MultiDiscrete))
    width = math.prod(space.shape) // math.prod(shape)
    return _Part(key, not first, width, levels if coded else None, levels == range(2))


def _scores(shape: tuple[int, ...], actions: Space) -> tuple[_Scores, ...]:
    items, counts, amounts = math.prod(shape), counts_of(actions), amounts_of(actions)
    if len(counts) == items and len(set(counts)) == 1:  # a choice for each item
        return (_Scores(0, counts[0], True),)
    found, start = [], 0
    for count in [*counts, amounts]:
        each, others = divmod(count, items)
        most_each = _MOST_ACTIONS_PER_CELL if len(shape) == 2 else 1
        if 0 < each <= most_each and others <= min(_MOST_OTHER_ACTIONS, items // _FEWEST_ITEMS):
            # Actions such as "wait" may come before the items' or after them.
            orders = (True, False) if each > 1 else (True,)
            found += [_Scores(start + skip, each, by_item) for skip in sorted({0, others}) for by_item in orders]
        start += count
    return tuple(found)


@stored("first", "places", "whole", "layers")
class ItemTorso(eqx.Module):
    """Encodes each item, and the observation as a whole."""

    first: Dense  # of one item; on a grid, of its 3x3 neighbourhood
    places: Array  # float[items, width]: a bias for each place, since one item, such as a depot, may be special
    whole: Dense  # of the flat observation, so that this network can learn whatever an MLP can
    layers: tuple[Dense, ...]
    layout: ItemLayout = eqx.field(static=True)

    def __init__(self, layout: ItemLayout, shapes: Features, hidden: Sequence[int], rng: np.random.Generator) -> None:
        inputs, hidden = shapes.measurements.size + shapes.indicators.size, hidden or (64,)
        width = max(hidden[0] // 2, 1)
        self.first = Dense(sum(layout.widths) * (9 if len(layout.shape) == 2 else 1), width, rng)
        self.places, self.whole = np.zeros((layout.size, width), np.float32), Dense(inputs, width, rng, 0.3)
        sizes = [2 * width, *hidden[1:]]
        self.layers = tuple(Dense(sizes[i], sizes[i + 1], rng) for i in range(len(sizes) - 1))
        self.layout = layout

    @property
    def size(self) -> int:
        return len(self.layers[-1].bias) if self.layers else 2 * len(self.first.bias)

    def __call__(self, features: Features) -> jax.Array:
        return self.encoded(features)[1]

    def encoded(self, features: Features) -> tuple[jax.Array, jax.Array]:
        """float[items, width], and float[size] for the whole."""
        items = self.layout.items(features)
        if len(self.layout.shape) == 2:
            items = jnp.concatenate(_neighbours(items, self.layout.shape), axis=1)
        items = jax.nn.relu(self.first(items) + self.places)
        whole = jnp.concatenate([items.mean(axis=0), jax.nn.relu(self.whole(features.vector()))])
        for layer in self.layers:
            whole = jax.nn.relu(layer(whole))
        return items, whole


@stored("torso", "context", "layers", "scores", "head")
class ItemNetwork(eqx.Module):
    """An actor whose outputs are its items' scores, added to a linear head on the whole."""

    torso: ItemTorso
    context: Dense  # tells each item of the whole
    layers: tuple[Dense, ...]
    scores: Dense
    head: Dense

    def __init__(self, torso: ItemTorso, outputs: int, gain: float, rng: np.random.Generator) -> None:
        width, grid = len(torso.first.bias), len(torso.layout.shape) == 2
        self.torso, self.context = torso, Dense(torso.size, width, rng, 0.5)
        self.layers = tuple(Dense(width * (1 + grid), width, rng) for _ in range(_MIXING_LAYERS if grid else 1))
        self.scores = Dense(width, sum(way.each for way in torso.layout.scores), rng, gain)
        self.head = Dense(torso.size, outputs, rng, gain)

    def __call__(self, features: Features) -> jax.Array:
        layout = self.torso.layout
        items, whole = self.torso.encoded(features)
        for i, layer in enumerate(self.layers):
            if len(layout.shape) == 2:  # a sum of the neighbours reaches as far as a convolution, at a quarter the cost
                items = jnp.concatenate([items, _neighbourhood_sum(items, layout.shape) / 3], axis=1)
            items = jax.nn.relu(layer(items) + (0 if i else self.context(whole)))
        outputs, column = self.head(whole), 0
        scores = self.scores(items)
        for start, each, by_item in layout.scores:
            own, column = scores[:, column : column + each], column + each
            own = (own if by_item else own.T).ravel()
            outputs += jnp.pad(own, (start, len(outputs) - start - len(own)))
        return outputs


def _neighbours(cells: jax.Array, shape: tuple[int, ...]) -> list[jax.Array]:
    """Nine of float[cells, d]: the grid shifted each way, with zeros beyond its edge."""
    height, width = shape
    padded = jnp.pad(cells.reshape(height, width, -1), [(1, 1), (1, 1), (0, 0)])
    return [padded[i : i + height, j : j + width].reshape(cells.shape) for i in range(3) for j in range(3)]


def _neighbourhood_sum(cells: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    first, *rest = _neighbours(cells, shape)
    return sum(rest, first)
