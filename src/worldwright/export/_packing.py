"""A tree of arrays as one array of bytes. Fetching an array from JAX costs more than a small step does."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def pack(tree: Any) -> jax.Array:
    """uint8[n]: the leaves one after another, widest first, so that each stays aligned."""
    leaves = sorted(jax.tree.leaves(tree), key=lambda leaf: -leaf.dtype.itemsize)
    return jnp.concatenate([leaf.ravel().view(jnp.uint8) for leaf in leaves])


class Unpacker:
    """Turns what `pack` gave for a tree shaped like `shapes` into that tree, in NumPy."""

    def __init__(self, shapes: Any) -> None:
        leaves, self._structure = jax.tree.flatten(shapes)
        offsets, end = {}, 0
        for i, leaf in sorted(enumerate(leaves), key=lambda pair: -pair[1].dtype.itemsize):
            offsets[i], end = end, end + math.prod(leaf.shape) * leaf.dtype.itemsize
        self._fields = [(leaf.shape, leaf.dtype, offsets[i]) for i, leaf in enumerate(leaves)]

    def __call__(self, packed: jax.Array) -> Any:
        data = np.array(packed)
        leaves = [np.ndarray(shape, dtype, data, offset)[()] for shape, dtype, offset in self._fields]
        return jax.tree.unflatten(self._structure, leaves)
