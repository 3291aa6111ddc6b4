"""Small operations on pytrees of arrays."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.errors import ContractError
from worldwright.core.types import PyTree


def is_key(leaf: Any) -> bool:
    """Whether `leaf` is, or describes, an array of typed random keys."""
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def select(condition: Any, if_true: PyTree, if_false: PyTree, xp: Any = jnp) -> PyTree:
    """Choose between two trees. The axes of `condition` are each leaf's leading axes."""

    def leaf(a: jax.Array, b: jax.Array) -> jax.Array:
        return xp.where(xp.expand_dims(condition, tuple(range(xp.ndim(condition), xp.ndim(a)))), a, b)

    return jax.tree.map(leaf, if_true, if_false)


def zeros_like(shapes: PyTree) -> PyTree:
    """Zeros shaped like a tree of ShapeDtypeStructs, made without compiling anything."""

    def leaf(shape: Any) -> Any:
        if not is_key(shape):
            return np.zeros(shape.shape, shape.dtype)
        return jax.random.wrap_key_data(leaf(jax.eval_shape(jax.random.key_data, shape)), dtype=shape.dtype)

    return jax.tree.map(leaf, shapes)


def as_arrays(tree: PyTree, what: str) -> PyTree:
    """`tree` with every leaf an array of a definite dtype, so that a second step cannot retrace."""
    if tree is None:
        raise ContractError(f"{what} is None. Is a `return` missing?")

    def leaf(path: Any, value: Any) -> jax.Array:
        if is_key(value):
            return value
        array = _as_array(value, what, path)
        return jax.lax.convert_element_type(array, array.dtype)

    return jax.tree_util.tree_map_with_path(leaf, tree)


def like(before: PyTree, after: PyTree, what: str) -> PyTree:
    """`after` as arrays, or an error if its structure, shapes or dtypes are not those of `before`."""
    rule = "A state must keep its structure, shapes and dtypes from step to step"
    old: Any = jax.tree.structure(before)
    if old != (new := jax.tree.structure(after)):
        hint = " Is a `return` missing?" if after is None else ""
        raise ContractError(f"{what} changed its structure from {old} to {new}. {rule}.{hint}")

    def leaf(path: Any, old: Any, new: Any) -> jax.Array:
        old, new = _as_array(old, what, path), _as_array(new, what, path)
        place = f" at {jax.tree_util.keystr(path)}" if path else ""
        if new.shape != old.shape:
            raise ContractError(
                f"{what} changed shape{place}, from {old.shape} to {new.shape}. {rule}: "
                "look for an unintended broadcast, or start with the final shape."
            )
        if is_key(old) and is_key(new):
            return new
        # A bare Python number, such as the 0 in `x=0`, takes the dtype of the value that it replaces.
        bare = not is_key(old) and not is_key(new) and new.weak_type and jnp.result_type(old, new) == old.dtype
        if new.dtype != old.dtype and not bare:
            raise ContractError(
                f"{what} changed dtype{place}, from {old.dtype} to {new.dtype}. {rule}: "
                f"start with {new.dtype} (0.0 is a float, 0 is not), or convert back with .astype."
            )
        return jax.lax.convert_element_type(new, old.dtype)

    return jax.tree_util.tree_map_with_path(leaf, before, after)


def _as_array(value: Any, what: str, path: Any) -> Any:
    if not isinstance(value, jax.Array | np.ndarray | np.number | np.bool_ | int | float | complex):
        raise ContractError(
            f"{what} holds a {type(value).__name__}{' at ' + jax.tree_util.keystr(path) if path else ''}. "
            "It may hold only numbers and arrays, in tuples, lists, dicts or NamedTuples."
        )
    if isinstance(value, jax.Array):
        return value
    given = np.asarray(value)
    if given.dtype == object or not holds_integers(jax.dtypes.canonicalize_dtype(given.dtype), given):
        raise ContractError(
            f"{what} holds {value!r:.60}{' at ' + jax.tree_util.keystr(path) if path else ''}, which does not fit "
            "JAX's 32-bit integers, and would wrap round. Count in larger units, or turn on 64 bits with "
            'jax.config.update("jax_enable_x64", True).'
        )
    return jnp.asarray(value)


def holds_integers(dtype: Any, array: Any) -> bool:
    """False only if `array` holds 64-bit integers that would wrap round in `dtype`."""
    if dtype.kind not in "iu" or array.dtype.kind not in "iu" or dtype.itemsize != 4 or array.dtype.itemsize != 8:
        return True
    return not array.size or (np.iinfo(dtype).min <= array.min() and array.max() <= np.iinfo(dtype).max)
