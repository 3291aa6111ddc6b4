"""Gymnasium's spaces as trees of arrays: shapes, checks, sampling and JSON."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright.core.errors import ContractError

MASK = "action_mask"
ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
Groups = Mapping[str, int] | None


def map_space(fn: Callable[..., Any], space: Any, *values: Any, where: str = "value") -> Any:
    """Apply `fn(leaf space, *leaf values)` throughout a Dict, a Tuple or a dict of spaces by group."""
    return map_space_named(lambda _, *leaves: fn(*leaves), space, *values, where=where)


def map_space_named(fn: Callable[..., Any], space: Any, *values: Any, where: str) -> Any:
    """As `map_space`, giving `fn` each leaf's description first."""
    if isinstance(space, Mapping):
        for value in values:
            if not isinstance(value, Mapping) or set(value) != set(space.keys()):
                got = f"has the keys {list(value)}" if isinstance(value, Mapping) else "is not a dict"
                raise ContractError(f"The {where} {got}, but its space needs the keys {list(space.keys())}.")
        return {
            key: map_space_named(fn, part, *(value[key] for value in values), where=f"{where}[{key!r}]")
            for key, part in space.items()
        }
    if isinstance(space, spaces.Tuple):
        if any(not isinstance(value, tuple | list) or len(value) != len(space) for value in values):
            raise ContractError(f"The {where} must be a tuple of {len(space)}, as its space is {space}.")
        return tuple(
            map_space_named(fn, part, *(value[i] for value in values), where=f"{where}[{i}]")
            for i, part in enumerate(space)
        )
    if not isinstance(space, ARRAY_SPACES):
        raise ContractError(
            f"The space of the {where} is {space!r}, which is not made of fixed-size arrays. Use Gymnasium's "
            "Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them."
        )
    return fn(where, space, *values)


def jax_dtype(space: Any) -> np.dtype:
    """The dtype in which JAX holds an element of an array space."""
    return np.dtype(jax.dtypes.canonicalize_dtype(space.dtype))


def shapes_of(space: Any, lead: tuple[int, ...] = (), groups: Groups = None) -> Any:
    """A ShapeDtypeStruct for each array of an element, after the axes `lead` and the agent axis."""
    if groups:
        return {group: shapes_of(space[group], (*lead, count)) for group, count in groups.items()}
    return map_space(lambda leaf: jax.ShapeDtypeStruct((*lead, *leaf.shape), jax_dtype(leaf)), space)


def conform(value: Any, space: Any, where: str, lead: tuple[int, ...] = (), groups: Groups = None) -> Any:
    """`value` as arrays of the space's dtypes, or an error if its structure or shape is another."""
    if groups:
        if not isinstance(value, Mapping) or set(value) != set(groups):
            raise ContractError(f"The {where} must be a dict with one entry for each group: {list(groups)}.")
        return {g: conform(value[g], space[g], f"{where}[{g!r}]", (*lead, n)) for g, n in groups.items()}

    def leaf(where: str, space: Any, value: Any) -> Any:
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


def to_numpy(value: Any, space: Any) -> Any:
    """A fresh NumPy copy of `value` in exactly the space's dtypes, as Gymnasium wants it."""

    def leaf(space: Any, value: Any) -> Any:
        array = np.array(value, dtype=space.dtype)
        return array[()] if isinstance(space, spaces.Discrete) else array

    return map_space(leaf, space, value)


def mask_of(obs: Any) -> Any:
    """The legal-move mask in an observation, or None."""
    return obs.get(MASK) if isinstance(obs, Mapping) else None


def choice_counts(space: spaces.Discrete | spaces.MultiDiscrete) -> list[int]:
    """How many choices each component of a discrete action has."""
    return [int(n) for n in np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)]


def one_hot(space: spaces.Discrete | spaces.MultiDiscrete, value: Any) -> jax.Array:
    """float32[sum of choice counts]: 1 at each component's choice."""
    counts = choice_counts(space)
    chosen = jnp.repeat(jnp.ravel(value - space.start), np.array(counts), total_repeat_length=sum(counts))
    return (chosen == np.concatenate([np.arange(n) for n in counts])).astype(jnp.float32)


def flat_mask(mask: Any) -> jax.Array:
    """One observation's mask as bool[sum of choice counts], however its components were laid out."""
    return jnp.concatenate([jnp.ravel(part) for part in jax.tree.leaves(mask)]) != 0


def sample(space: Any, key: jax.Array, mask: Any = None) -> Any:
    """A random element of `space`, legal under `mask`. Unbounded entries are drawn from a normal."""
    keys = iter(jax.random.split(key, len(jax.tree.leaves(shapes_of(space)))))

    def leaf(space: Any) -> jax.Array:
        key, dtype = next(keys), jax_dtype(space)
        if isinstance(space, spaces.MultiBinary):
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
        return (choices.reshape(space.shape) + space.start).astype(dtype)

    return map_space(leaf, space)


def space_to_json(space: Any) -> dict[str, Any]:
    """A description from which `space_from_json` rebuilds an equal space."""
    if isinstance(space, Mapping):
        kind = "Dict" if isinstance(space, spaces.Dict) else "Groups"
        return {"type": kind, "spaces": {key: space_to_json(part) for key, part in space.items()}}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [space_to_json(part) for part in space]}
    if isinstance(space, spaces.Box):
        bounds = {"low": _bound_to_json(space.low), "high": _bound_to_json(space.high)}
        return {"type": "Box", "shape": list(space.shape), "dtype": str(space.dtype), **bounds}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start), "dtype": str(space.dtype)}
    if isinstance(space, spaces.MultiDiscrete):
        counts = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
        return {"type": "MultiDiscrete", **counts, "dtype": str(space.dtype)}
    return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}


def space_from_json(data: dict[str, Any]) -> Any:
    """The inverse of `space_to_json`."""
    kind = data["type"]
    if kind in ("Dict", "Groups"):
        parts = {key: space_from_json(part) for key, part in data["spaces"].items()}
        return spaces.Dict(list(parts.items())) if kind == "Dict" else parts
    if kind == "Tuple":
        return spaces.Tuple([space_from_json(part) for part in data["spaces"]])
    if kind == "Box":
        low, high = (np.full(data["shape"], np.asarray(data[end], data["dtype"])) for end in ("low", "high"))
        return spaces.Box(low, high, dtype=data["dtype"])
    build = {"Discrete": spaces.Discrete, "MultiDiscrete": spaces.MultiDiscrete, "MultiBinary": spaces.MultiBinary}
    return build[kind](**{name: value for name, value in data.items() if name != "type"})


def _bound_to_json(bound: np.ndarray) -> Any:
    """One value where all are equal. Floats are written as text, since JSON has no infinity."""
    if bound.size and (bound == bound.flat[0]).all():
        bound = np.asarray(bound.flat[0])
    return (bound.astype(str) if bound.dtype.kind == "f" else bound).tolist()
