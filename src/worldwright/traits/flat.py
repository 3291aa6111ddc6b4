"""A batch's state as one float32[B, STATE_SIZE] array, and back, without loss."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.errors import UsageError
from worldwright.core.trees import is_key
from worldwright.core.types import PyTree

_LOW_BITS = 24  # float32 holds every integer of this many bits
_HIGH = ":high"


class _Field(NamedTuple):
    name: str
    shape: tuple[int, ...]  # of one row
    dtype: np.dtype
    key_impl: Any  # None unless it holds random keys


class StateLayout:
    """Where each field of a batch's state lies in a row of floats.

    `offsets` maps a name, such as `"states.world.position"`, to its slice of `size` columns. An integer of 32 bits
    reads as itself up to 2**23; the rest of it, and of a 64-bit number, is under `"<name>:high"`. Attributes that
    all rows have in common are held once, here, outside the array.
    """

    def __init__(self, state: PyTree) -> None:
        """`state` is one from `envs.reset` or `envs.step`, as an example."""
        if hasattr(state, "ticket"):
            raise UsageError("A hosted batch's state lives inside Python objects, so it has no flat layout.")
        self._structure: Any
        named, self._structure = jax.tree_util.tree_flatten_with_path(state)
        self._fields: list[_Field] = []
        self._shared: dict[int, jax.Array] = {}
        self.offsets: dict[str, slice] = {}
        self.size = 0
        for index, (path, leaf) in enumerate(named):
            name = jax.tree_util.keystr(path, simple=True, separator=".")
            if name.startswith(("attributes.shared", "shared")) or not np.ndim(leaf):
                self._shared[index] = leaf
                continue
            data = jax.eval_shape(_data, leaf)
            field = _Field(name, data.shape[1:], data.dtype, jax.random.key_impl(leaf) if is_key(leaf) else None)
            self._fields.append(field)
            for suffix, part in zip(("", _HIGH), jax.eval_shape(_encode, data), strict=False):
                self.offsets[name + suffix] = slice(self.size, self.size + part.shape[1])
                self.size += part.shape[1]

    def flatten(self, state: PyTree) -> jax.Array:
        """`state` as float32[B, size]."""
        leaves, structure = jax.tree.flatten(state)
        if self._structure != structure:
            raise UsageError("This state is not of the kind that the layout was made from. Make a layout for it.")
        parts = [_encode(_data(leaf)) for index, leaf in enumerate(leaves) if index not in self._shared]
        return jnp.concatenate([part for pair in parts for part in pair], axis=1)

    def unflatten(self, flat: jax.Array) -> PyTree:
        """The state that `flat` holds, with the common attributes of the example."""
        if flat.ndim != 2 or flat.shape[1] != self.size:
            raise UsageError(f"The array has shape {flat.shape}, but this layout needs [rows, {self.size}].")

        def leaf(field: _Field) -> jax.Array:
            parts = [
                jnp.asarray(flat)[:, self.offsets[n]] for n in (field.name, field.name + _HIGH) if n in self.offsets
            ]
            data = _decode(parts, field.dtype).reshape(len(flat), *field.shape)
            return data if field.key_impl is None else jax.random.wrap_key_data(data, impl=field.key_impl)

        rows = map(leaf, self._fields)
        count = self._structure.num_leaves
        return self._structure.unflatten([self._shared[i] if i in self._shared else next(rows) for i in range(count)])


def _data(leaf: jax.Array) -> jax.Array:
    return jax.random.key_data(leaf) if is_key(leaf) else jnp.asarray(leaf)


def _fits_a_float(dtype: np.dtype) -> bool:
    return dtype == jnp.float32 or dtype.itemsize <= 2


def _encode(data: jax.Array) -> list[jax.Array]:
    """float32[B, n] arrays: the values, followed by their remaining bits where float32 cannot hold them exactly."""
    table = data.reshape(len(data), int(np.prod(data.shape[1:])))
    if _fits_a_float(table.dtype):
        return [table.astype(jnp.float32)]
    if table.dtype.kind == "c":
        return _encode(jnp.stack([table.real, table.imag], axis=-1))
    words = jax.lax.bitcast_convert_type(table, jnp.int32)
    if table.dtype.itemsize == 8:
        return [table.astype(jnp.float32), jnp.concatenate(_encode(words), axis=1)]
    low = (words << (32 - _LOW_BITS)) >> (32 - _LOW_BITS)
    return [low.astype(jnp.float32), ((words - low) >> _LOW_BITS).astype(jnp.float32)]


def _decode(parts: list[jax.Array], dtype: np.dtype) -> jax.Array:
    if _fits_a_float(dtype):
        return parts[0].astype(dtype)
    if dtype.kind == "c":
        pairs = _decode(parts, np.finfo(dtype).dtype)
        return jax.lax.complex(pairs[:, ::2], pairs[:, 1::2])
    if dtype.itemsize == 8:
        words = _decode(jnp.split(parts[1], 2, axis=1), np.dtype(np.int32))
        return jax.lax.bitcast_convert_type(words.reshape(*parts[0].shape, 2), dtype)
    return jax.lax.bitcast_convert_type(parts[0].astype(jnp.int32) + (parts[1].astype(jnp.int32) << _LOW_BITS), dtype)
