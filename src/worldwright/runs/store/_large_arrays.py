"""Reading a large array from a checkpoint piece by piece, into the memory of the array that it replaces."""

import dataclasses
import functools
from pathlib import Path
from typing import Self

import jax
import numpy as np
from safetensors import safe_open

from worldwright.core.trees import is_key

PIECE_BYTES = 16 * 2**20


def is_large(leaf: object) -> bool:
    return isinstance(leaf, jax.Array) and not is_key(leaf) and leaf.nbytes > PIECE_BYTES


@dataclasses.dataclass(frozen=True)
class StoredArray:
    """An array in a safetensors file, not yet read."""

    file: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def of(cls, file: Path, name: str) -> Self:
        with safe_open(file, "numpy") as opened:
            view = opened.get_slice(name)
            shape = tuple(view.get_shape())
            return cls(file, name, shape, (view[:1] if shape and shape[0] else opened.get_tensor(name)).dtype)

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        with safe_open(self.file, "numpy") as opened:
            return opened.get_tensor(self.name)

    def read_into(self, array: jax.Array) -> jax.Array:
        """The stored values. `array`, which has their shape, is used up."""
        rows = max(1, len(array) * PIECE_BYTES // array.nbytes)
        for start in range(0, len(array), rows):
            start = min(start, len(array) - rows)  # pieces of one size need one compilation
            with safe_open(self.file, "numpy") as opened:  # it maps the file, and pages stay until it is closed
                piece = opened.get_slice(self.name)[start : start + rows]
            array = _overwritten(array, piece, start).block_until_ready()
        return array


@functools.partial(jax.jit, donate_argnums=0)
def _overwritten(array: jax.Array, piece: jax.Array, start: jax.Array) -> jax.Array:
    return jax.lax.dynamic_update_slice_in_dim(array, piece, start, axis=0)
