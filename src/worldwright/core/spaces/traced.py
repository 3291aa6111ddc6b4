"""Elements of spaces as JAX arrays: their shapes, checks and random draws."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright.core.errors import ContractError
from worldwright.core.spaces.mapping import WIDE, has_mark
from worldwright.core.spaces.plain import (
    choice_counts,
    flat_mask,
    has_bound,
    map_space,
    map_space_named,
    mask_of,
    mask_parts,
)
from worldwright.core.trees import holds_integers
from worldwright.core.types import Groups, PyTree


def jax_dtype(space: Any) -> np.dtype:
    """The dtype in which JAX holds an element of an array space."""
    return np.dtype(jax.dtypes.canonicalize_dtype(float if has_mark(space, WIDE) else space.dtype))


def shapes_of(space: Any, lead: tuple[int, ...] = (), groups: Groups = None) -> PyTree:
    """A ShapeDtypeStruct for each array of an element, after the axes `lead` and the agent axis."""
    if groups:
        return {group: shapes_of(space[group], (*lead, count)) for group, count in groups.items()}
    return map_space(lambda leaf: jax.ShapeDtypeStruct((*lead, *leaf.shape), jax_dtype(leaf)), space)


def conform(value: PyTree, space: Any, where: str, lead: tuple[int, ...] = (), groups: Groups = None) -> PyTree:
    """`value` as arrays of the space's dtypes, or an error if its structure or shape is another."""
    if groups:
        if not isinstance(value, Mapping) or set(value) != set(groups):
            raise ContractError(f"The {where} must be a dict with one entry for each group: {list(groups)}.")
        return {g: conform(value[g], space[g], f"{where}[{g!r}]", (*lead, n)) for g, n in groups.items()}

    def leaf(where: str, space: Any, value: PyTree) -> Any:
        if type(value) is np.ndarray and value.shape == (*lead, *space.shape) and value.dtype == jax_dtype(space):
            return value.copy()
        try:
            traced = any(isinstance(part, jax.Array) for part in jax.tree.leaves(value))
            array = jnp.asarray(value) if traced else np.asarray(value)
        except (TypeError, ValueError):
            array = None
        if array is None or not (jnp.issubdtype(array.dtype, jnp.number) or array.dtype == bool):
            raise ContractError(f"The {where} is {value!r:.80}, but {space} needs an array of numbers.")
        if array.shape != (wanted := (*lead, *space.shape)):
            leading = f", with the leading axes {lead}" if lead else ""
            raise ContractError(
                f"The {where} has shape {array.shape}, but must have shape {wanted}: its space is "
                f"{space}{leading}. Reshape it, or correct the space."
            )
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and array.dtype.kind == "f":
            raise ContractError(f"The {where} is {array.dtype}, but {space} needs integers. Convert it.")
        if not traced and not holds_integers(dtype := jax_dtype(space), array):
            raise ContractError(f"The {where} is {value!r:.80}, which does not fit {dtype}, and would wrap round.")
        return array.astype(jax_dtype(space))

    return map_space_named(leaf, space, value, where=where)


def conform_action(action: PyTree, space: Any, where: str, lead: tuple[int, ...] = (), groups: Groups = None) -> PyTree:
    """As `conform`, and a choice that is known, and not traced, must be one that the space offers."""
    conformed = conform(action, space, where, lead, groups)
    map_space_named(_require_offered, space, action, where=where)
    return conformed


def _require_offered(where: str, space: Any, value: PyTree) -> None:
    if type(value) is np.ndarray and type(space) is spaces.Discrete and value.size:  # the usual case, at every step
        if space.start <= value.min() and value.max() < space.start + space.n:
            return
    elif isinstance(space, spaces.Box) or any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(value)):
        return
    low, count = getattr(space, "start", 0), 2 if isinstance(space, spaces.MultiBinary) else getattr(space, "n", None)
    if (outside := ((given := np.asarray(value)) < low) | (given >= low + (count or space.nvec))).any():
        raise ContractError(
            f"The {where} {'holds' if given.ndim else 'is'} {given[outside][0]}, which is not in {space}."
        )


def one_hot(space: spaces.Discrete | spaces.MultiDiscrete, value: PyTree) -> jax.Array:
    """float32[sum of choice counts]: 1 at each component's choice."""
    counts = choice_counts(space)
    chosen = jnp.repeat(jnp.ravel(value - space.start), np.array(counts), total_repeat_length=sum(counts))
    return (chosen == np.concatenate([np.arange(n) for n in counts])).astype(jnp.float32)


def held_bounds(box: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    """The bounds of an action's Box in JAX's dtype, rounded inwards, so that all between them is in the Box."""
    dtype = jax_dtype(box)
    if dtype == box.dtype:
        return box.low, box.high
    if dtype.kind != "f":
        low, high = (np.clip(end, np.iinfo(dtype).min, np.iinfo(dtype).max) for end in (box.low, box.high))
        return low.astype(dtype), high.astype(dtype)
    with np.errstate(over="ignore"):
        low, high = box.low.astype(dtype), box.high.astype(dtype)
    inner_low = np.where(low < box.low, np.nextafter(low, dtype.type(np.inf)), low)
    inner_high = np.where(high > box.high, np.nextafter(high, dtype.type(-np.inf)), high)
    # Where no number lies between, the rounded bound stands for the bound: see `to_numpy`.
    return np.where(inner_low > inner_high, low, inner_low), np.where(inner_low > inner_high, low, inner_high)


def sample(space: Any, key: jax.Array, mask: PyTree = None) -> PyTree:
    """A random element of `space`, legal under `mask`. Unbounded entries are drawn from a normal."""
    keys = iter(jax.random.split(key, len(jax.tree.leaves(shapes_of(space)))))
    part_of = mask_parts(None if mask is None else flat_mask(mask, space, jnp))

    def leaf(space: Any) -> jax.Array:
        key, dtype, legal = next(keys), jax_dtype(space), part_of(space)
        if isinstance(space, spaces.MultiBinary) and legal is None:
            return jax.random.bernoulli(key, shape=space.shape).astype(dtype)
        if isinstance(space, spaces.Box):
            return _sample_box(space, key)
        counts = choice_counts(space)
        scores = jax.random.uniform(key, (sum(counts),))
        scores = scores if legal is None else jnp.where(legal, scores, -1.0)
        choices = jnp.stack([part.argmax() for part in jnp.split(scores, np.cumsum(counts)[:-1])])
        return (choices.reshape(space.shape) + getattr(space, "start", 0)).astype(dtype)

    return map_space(leaf, space)


def _sample_box(box: spaces.Box, key: jax.Array) -> jax.Array:
    dtype, (lowest, highest) = jax_dtype(box), held_bounds(box)
    below, above = has_bound(box.low, box.bounded_below), has_bound(box.high, box.bounded_above)
    if dtype.kind != "f":
        low, high = (np.asarray(end, np.int64).clip(-(2**31), 2**31 - 2) for end in (lowest, highest))
        near = np.clip(0, low, high)  # an end that is not bounded lies a few steps from the other, or from 0
        low, high = np.where(below, low, near - 3), np.where(above, high, near + 3)
        return jax.random.randint(key, box.shape, low.clip(lowest), high + 1).astype(dtype)
    bounded = below & above
    low, high = np.where(bounded, lowest, 0), np.where(bounded, highest, 0)
    unit = jax.random.uniform(key, box.shape, minval=1e-7)
    value = jnp.where(bounded, low * (1 - unit) + high * unit, jax.scipy.special.ndtri(unit))
    return jnp.clip(value, lowest, highest).astype(dtype)


def sample_legal(action_space: Any, groups: Groups, obs: PyTree, key: jax.Array) -> PyTree:
    """A random action that the mask in `obs` allows, for one agent or for each of every group."""
    if not groups:
        return sample(action_space, key, mask_of(obs))
    actions = {}
    for i, (group, count) in enumerate(groups.items()):
        keys = jax.random.split(jax.random.fold_in(key, i), count)
        actions[group] = jax.vmap(sample, (None, 0, 0))(action_space[group], keys, mask_of(obs[group]))
    return actions
