"""Elements of spaces as JAX arrays: their shapes, checks and random draws."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright.core.errors import ContractError
from worldwright.core.spaces.plain import choice_counts, map_space, map_space_named, mask_of
from worldwright.core.types import Groups, PyTree


def jax_dtype(space: Any) -> np.dtype:
    """The dtype in which JAX holds an element of an array space."""
    return np.dtype(jax.dtypes.canonicalize_dtype(space.dtype))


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
        return array.astype(jax_dtype(space))

    return map_space_named(leaf, space, value, where=where)


def one_hot(space: spaces.Discrete | spaces.MultiDiscrete, value: PyTree) -> jax.Array:
    """float32[sum of choice counts]: 1 at each component's choice."""
    counts = choice_counts(space)
    chosen = jnp.repeat(jnp.ravel(value - space.start), np.array(counts), total_repeat_length=sum(counts))
    return (chosen == np.concatenate([np.arange(n) for n in counts])).astype(jnp.float32)


def flat_mask(mask: PyTree) -> jax.Array:
    """One observation's mask as bool[sum of choice counts], however its components were laid out."""
    return jnp.concatenate([jnp.ravel(part) for part in jax.tree.leaves(mask)]) != 0


def sample(space: Any, key: jax.Array, mask: PyTree = None) -> PyTree:
    """A random element of `space`, legal under `mask`. Unbounded entries are drawn from a normal."""
    keys = iter(jax.random.split(key, len(jax.tree.leaves(shapes_of(space)))))

    def leaf(space: Any) -> jax.Array:
        key, dtype = next(keys), jax_dtype(space)
        if isinstance(space, spaces.MultiBinary) and mask is None:
            return jax.random.bernoulli(key, shape=space.shape).astype(dtype)
        if isinstance(space, spaces.Box):
            if dtype.kind != "f":
                return jax.random.randint(key, space.shape, space.low, space.high.astype(int) + 1).astype(dtype)
            bounded = np.isfinite(space.low) & np.isfinite(space.high)
            low, high = np.where(bounded, space.low, 0), np.where(bounded, space.high, 0)
            unit = jax.random.uniform(key, space.shape, minval=1e-7)
            value = jnp.where(bounded, low * (1 - unit) + high * unit, jax.scipy.special.ndtri(unit))
            return jnp.clip(value, space.low, space.high).astype(dtype)
        counts = choice_counts(space)
        scores = jax.random.uniform(key, (sum(counts),))
        scores = scores if mask is None else jnp.where(flat_mask(mask), scores, -1.0)
        choices = jnp.stack([part.argmax() for part in jnp.split(scores, np.cumsum(counts)[:-1])])
        return (choices.reshape(space.shape) + getattr(space, "start", 0)).astype(dtype)

    return map_space(leaf, space)


def sample_legal(action_space: Any, groups: Groups, obs: PyTree, key: jax.Array) -> PyTree:
    """A random action that the mask in `obs` allows, for one agent or for each of every group."""
    if not groups:
        return sample(action_space, key, mask_of(obs))
    actions = {}
    for i, (group, count) in enumerate(groups.items()):
        keys = jax.random.split(jax.random.fold_in(key, i), count)
        actions[group] = jax.vmap(sample, (None, 0, 0))(action_space[group], keys, mask_of(obs[group]))
    return actions
