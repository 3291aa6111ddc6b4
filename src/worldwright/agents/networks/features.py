"""Any observation as a network's input: measurements to normalise, indicators, and images."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright.agents.networks.maps import pooled_map
from worldwright.agents.networks.sequences import sequence_features, text_features
from worldwright.agents.normalizer import RunningMeanStd
from worldwright.core.errors import UsageError
from worldwright.core.spaces.mapping import FLAT, POOLED, Padded, Utf8, has_mark
from worldwright.core.spaces.plain import MASK, choice_counts, map_space_named
from worldwright.core.spaces.traced import one_hot, shapes_of
from worldwright.core.types import PyTree, Space

_SMALLEST_IMAGE_SIDE = 8
_LARGEST_FLATTENED_IMAGE = 512  # a board this small learns faster without convolutions
MOST_INPUTS = 2**20


class Features(NamedTuple):
    """One observation, split by how a network encodes each part."""

    measurements: jax.Array  # float[M]: from Boxes, text and sequences
    indicators: jax.Array  # float[I]: one-hot choices, binary flags and the action mask
    images: tuple[jax.Array, ...]  # [height, width, channels] each; uint8 stays uint8, to be stored small

    def normalized(self, stats: RunningMeanStd | None) -> "Features":
        """These features with their measurements standardised."""
        return self if stats is None else self._replace(measurements=stats.normalize(self.measurements))

    def vector(self) -> jax.Array:
        """float[M + I]: everything but the images."""
        return jnp.concatenate([self.measurements, self.indicators], axis=-1)

    def float_images(self) -> list[jax.Array]:
        """The images as floats, with bytes scaled to [0, 1]."""
        return [image / np.float32(255) if image.dtype == np.uint8 else image for image in self.images]


def features_of(space: Space, obs: PyTree) -> Features:
    """The features of one observation from `space`."""
    measurements, indicators, images = [jnp.zeros(0, jnp.float32)], [jnp.zeros(0, jnp.float32)], []

    def classify(where: str, space: Any, value: jax.Array) -> None:
        value = jnp.asarray(value)
        if isinstance(space, Utf8):
            measurements.append(text_features(value))
        elif has_mark(space, POOLED):
            measurements.append(pooled_map(space, value))
        elif has_mark(space, FLAT):
            measurements.append(value.ravel().astype(jnp.float32))
        elif is_image(space):
            images.append(channels_last(value if _holds_bytes(space) else _scaled_by_bounds(value, space)))
        elif isinstance(space, spaces.MultiBinary) or space.dtype == bool or f"[{MASK!r}]" in where:
            indicators.append(value.ravel().astype(jnp.float32))
        elif isinstance(space, spaces.Box):
            pixels = _holds_bytes(space) and len(space.shape) > 1
            (indicators if pixels else measurements).append(value.ravel().astype(jnp.float32) / (255 if pixels else 1))
        else:
            indicators.append(one_hot(space, value))

    def visit(where: str, space: Any, value: PyTree) -> None:
        if isinstance(space, Padded):
            items = jax.vmap(lambda item: _item_vector(space.item, item))(value[0])
            measurements.append(sequence_features(items, jnp.asarray(value[1])))
        elif isinstance(space, Mapping | spaces.Tuple):
            for key, part in space.items() if isinstance(space, Mapping) else enumerate(space):
                visit(f"{where}[{key!r}]", part, value[key])
        else:
            classify(where, space, value)

    visit("observation", space, obs)
    return Features(jnp.concatenate(measurements), jnp.concatenate(indicators), tuple(images))


def _item_vector(space: Space, item: PyTree) -> jax.Array:
    features = features_of(space, item)
    return jnp.concatenate([features.vector(), *(image.ravel() for image in features.float_images())])


def feature_shapes(space: Space) -> Features:
    """The shapes of `features_of`."""

    def check_size(where: str, leaf: Any) -> None:
        one_hot = isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete)
        size = sum(choice_counts(leaf)) if one_hot else math.prod(leaf.shape)
        if size > MOST_INPUTS and not is_image(leaf):
            cure = "Declare it as a Box, which is read by its value" if one_hot else "Observe less"
            raise UsageError(f"The {where} would give a network {size:,} inputs, over {MOST_INPUTS:,}. {cure}.")

    map_space_named(check_size, space, where="observation")
    return jax.eval_shape(lambda obs: features_of(space, obs), shapes_of(space))


def is_image(space: Any) -> bool:
    """Whether it has two long axes, and either more axes (channels, stacked frames) or bytes as its values."""
    if not isinstance(space, spaces.Box | spaces.MultiBinary) or math.prod(space.shape) <= _LARGEST_FLATTENED_IMAGE:
        return False
    enough_axes = len(space.shape) > 2 or (len(space.shape) == 2 and _holds_bytes(space))
    return enough_axes and sorted(space.shape)[-2] >= _SMALLEST_IMAGE_SIDE


def _holds_bytes(space: Space) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and space.high.max() == 255


def _scaled_by_bounds(image: jax.Array, space: Space) -> jax.Array:
    largest = float(np.abs(np.array([space.low, space.high], float)).max()) if isinstance(space, spaces.Box) else 1.0
    return image.astype(jnp.float32) / (largest if 0 < largest < math.inf else 1.0)


def channels_last(image: jax.Array) -> jax.Array:
    """[height, width, channels]: the longest two neighbouring axes come first, and the others merge."""
    first = max(range(image.ndim - 1), key=lambda axis: min(image.shape[axis : axis + 2]))
    image = jnp.moveaxis(image, (first, first + 1), (0, 1))
    return image.reshape(*image.shape[:2], -1)
