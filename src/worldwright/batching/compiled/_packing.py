"""A tree of arrays as one array of words. Passing an array to or from JAX costs more than a small step does."""

import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.trees import is_key
from worldwright.core.types import PyTree


class Packer:
    """Packs and unpacks trees that are shaped like `example`. Narrow dtypes travel as 32 bits."""

    def __init__(self, example: PyTree) -> None:
        self._structure: Any
        leaves, self._structure = jax.tree.flatten(example)
        self._key_dtypes = {i: leaf.dtype for i, leaf in enumerate(leaves) if is_key(leaf)}
        leaves = [jax.eval_shape(jax.random.key_data, leaf) if is_key(leaf) else leaf for leaf in leaves]
        sizes = [math.prod(leaf.shape) * _carrier(leaf.dtype).itemsize // 4 for leaf in leaves]
        spans = itertools.starmap(slice, itertools.pairwise([0, *itertools.accumulate(sizes)]))
        self._fields = [(x.shape, x.dtype, _carrier(x.dtype), span) for x, span in zip(leaves, spans, strict=True)]
        self._record = np.dtype([("", carrier, shape) for shape, _, carrier, _ in self._fields])
        self._narrow = [(i, dtype) for i, (_, dtype, carrier, _) in enumerate(self._fields) if dtype != carrier]

    def pack(self, tree: PyTree, xp: Any = jnp) -> Any:
        """uint32[n], made by `xp`: outside compiled code, NumPy is quicker."""
        leaves = [jax.random.key_data(leaf) if is_key(leaf) else leaf for leaf in jax.tree.leaves(tree)]
        words = [xp.asarray(x, field[2]).ravel().view(np.uint32) for x, field in zip(leaves, self._fields, strict=True)]
        return xp.concatenate([xp.zeros(0, np.uint32), *words])

    def unpack(self, words: Any) -> PyTree:
        """The tree, as JAX arrays."""
        leaves = [
            words[span].view(carrier).reshape(shape).astype(dtype) for shape, dtype, carrier, span in self._fields
        ]
        if isinstance(words, np.ndarray):
            leaves = jax.device_put(leaves)
        for i, dtype in self._key_dtypes.items():
            leaves[i] = jax.random.wrap_key_data(leaves[i], dtype=dtype)
        return jax.tree.unflatten(self._structure, leaves)

    def fetch(self, words: np.ndarray) -> PyTree:
        """The tree, as fresh NumPy arrays and scalars."""
        record = words.copy().view(self._record)[0]
        leaves = [record[i] for i in range(len(self._fields))]
        for i, dtype in self._narrow:
            leaves[i] = leaves[i].astype(dtype) if leaves[i].shape else dtype.type(leaves[i])
        return self._structure.unflatten(leaves)


def _carrier(dtype: Any) -> np.dtype:
    if dtype.itemsize >= 4:
        return dtype
    return np.dtype(np.float32 if jnp.issubdtype(dtype, jnp.floating) else np.int32)
