"""Maps of a world, [channels, height, width], pooled into 5 by 5 zones before a network sees them.

A sparse map is most of an observation, and each of its cells is rarely set. Zones cost a fraction, and are seen often.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.spaces.mapping import CENTRED, has_mark

_ZONES = 5


def pooled_map(space: Any, value: jax.Array) -> jax.Array:
    """float[features]. A map of integers holds codes, of which those above 1 stand for other agents."""
    centred = has_mark(space, CENTRED)
    if space.dtype.kind != "f":
        value = value > 1
    rows, columns = (_bands(side, centred) for side in space.shape[1:])
    return ((value.astype(jnp.float32) @ columns).swapaxes(1, 2) @ rows).ravel()


def _bands(side: int, centred: bool) -> np.ndarray:
    """float[side, zones]. Round an observer its own line and the next are exact, and the rest fade with distance."""
    if not centred:
        return np.eye(_ZONES, dtype=np.float32)[np.arange(side) * _ZONES // side]
    offsets = np.arange(side) - side // 2
    weights = 1 / np.maximum(np.abs(offsets) - 1, 1)
    return (np.eye(_ZONES)[np.clip(offsets, -2, 2) + 2] * weights[:, None]).astype(np.float32)
