"""Between elements of a space and arrays with a row for each. It imports no JAX."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

NUMBERS = (bool, int, float, np.bool_, np.integer, np.floating)
_ARRAY_SPACES = {spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary}


def leaves_of(space: Any, value: Any) -> list[Any]:
    """The arrays in an element of `space`, in the order in which JAX flattens it."""
    if type(space) in _ARRAY_SPACES:  # first, since isinstance is slow on the abstract bases of the others
        return [value]
    if isinstance(space, spaces.Dict):
        return [leaf for key in sorted(space.keys()) for leaf in leaves_of(space[key], value[key])]
    if isinstance(space, spaces.Tuple):
        return [leaf for i, part in enumerate(space) for leaf in leaves_of(part, value[i])]
    return [value]


def rebuilt(space: Any, leaves: list[Any]) -> Any:
    """The inverse of `leaves_of`. Uses up `leaves`."""
    if type(space) in _ARRAY_SPACES:
        return leaves.pop(0)
    if isinstance(space, spaces.Dict):
        return {key: rebuilt(space[key], leaves) for key in sorted(space.keys())}
    return tuple(rebuilt(part, leaves) for part in space) if isinstance(space, spaces.Tuple) else leaves.pop(0)


def elements(space: Any, columns: list[np.ndarray]) -> list[Any]:
    """Each row's element of `space`, as a private copy."""
    if type(space) is spaces.Discrete:
        return columns[0].tolist()
    parts = [
        column.tolist() if isinstance(leaf, spaces.Discrete) else list(column.astype(leaf.dtype))
        for leaf, column in zip(leaves_of(space, space), columns, strict=True)
    ]
    return parts[0] if type(space) in _ARRAY_SPACES else [rebuilt(space, [*row]) for row in zip(*parts, strict=True)]


def write_row(columns: list[np.ndarray], row: int, space: Any, value: Any) -> bool:
    """Copy an element of `space` into one row, and say whether it fitted."""
    try:
        for column, leaf in zip(columns, leaves_of(space, value), strict=True):
            if (leaf.shape if type(leaf) is np.ndarray else np.shape(leaf)) != column.shape[1:]:
                return False
            column[row] = leaf
    except (KeyError, IndexError, TypeError, ValueError):
        return False
    return True


def random_action(space: Any, obs: Any, rng: np.random.Generator) -> Any:
    """An action that the mask in `obs` allows. The space's own generator is left alone."""
    masked = isinstance(obs, Mapping) and "action_mask" in obs and isinstance(space, spaces.Discrete)
    space = copy.copy(space) if type(space) in _ARRAY_SPACES else copy.deepcopy(space)
    space.seed(int(rng.integers(2**31)))
    return space.sample(np.asarray(obs["action_mask"], np.int8)) if masked else space.sample()
