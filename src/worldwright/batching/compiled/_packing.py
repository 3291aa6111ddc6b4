"""A tree of arrays as one array of words. Passing an array to or from JAX costs more than a small step does."""

import functools
import itertools
import math
import operator
from collections.abc import Callable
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
        self.size = sum(sizes)

    def pack(self, tree: PyTree, xp: Any = jnp) -> Any:
        """uint32[n], made by `xp`: outside compiled code, NumPy is quicker."""
        leaves = [jax.random.key_data(x) if i in self._key_dtypes else x for i, x in enumerate(jax.tree.leaves(tree))]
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

    def reader(self, words: np.ndarray) -> Callable[[], PyTree]:
        """A function that gives the tree which `words` then holds, as fresh NumPy arrays and scalars."""

        def getter(shape: tuple[int, ...], dtype: np.dtype, carrier: np.dtype, span: slice) -> Callable[[], Any]:
            view = words[span].view(carrier).reshape(shape)
            if shape:
                return functools.partial(view.astype, dtype)
            if dtype == carrier:
                return functools.partial(view.__getitem__, ())
            return (lambda: np.True_ if view else np.False_) if dtype.kind == "b" else lambda: dtype.type(view)

        getters, unflatten = [getter(*field) for field in self._fields], self._structure.unflatten
        return lambda: unflatten(list(map(operator.call, getters)))


def _carrier(dtype: Any) -> np.dtype:
    if dtype.itemsize >= 4:
        return dtype
    return np.dtype(np.float32 if jnp.issubdtype(dtype, jnp.floating) else np.int32)
