"""Action masks that an environment gives outside its observation, and how they join it. It imports no JAX.

A mask joins a Dict observation as one more entry. Any other observation becomes the "observation" of a Dict.
"""

import math
from collections.abc import Mapping
from typing import Any

from gymnasium import spaces

from worldwright.core.errors import ContractError
from worldwright.core.spaces.plain import MASK, choice_counts, unmasked
from worldwright.core.types import Groups, PyTree

_REST = "observation"


def mask_size(observation_space: Any, action_space: Any) -> int:
    """The entries of a mask from outside the observation; 0 if it has its own, or the actions are not choices."""
    if isinstance(observation_space, Mapping) and MASK in list(observation_space):
        return 0
    choices = isinstance(action_space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)
    return sum(choice_counts(action_space)) if choices else 0


def checked_mask(mask: PyTree, size: int, xp: Any, lead: tuple[int, ...] = ()) -> Any:
    """int8[*lead, size], from one array or from one for each component of the action."""
    ragged = isinstance(mask, tuple | list) and not lead and any(xp.ndim(part) for part in mask[:1])
    flat = xp.concatenate([xp.ravel(xp.asarray(part)) for part in mask]) if ragged else xp.asarray(mask)
    if flat.size != size * math.prod(lead):
        raise ContractError(
            f"The action mask has {flat.size // math.prod(lead)} entries, but the actions need {size}: one for each "
            "choice of each component, in order."
        )
    return (flat != 0).astype(xp.int8).reshape(*lead, size)


def with_mask(obs: PyTree, mask: PyTree, groups: Groups = None) -> PyTree:
    """`obs` with `mask` in it. With groups the mask is a dict, which may leave groups out. None changes nothing."""
    if mask is None:
        return obs
    if groups:
        return {group: with_mask(obs[group], mask.get(group)) for group in groups}
    return {**obs, MASK: mask} if isinstance(obs, Mapping) else {_REST: obs, MASK: mask}


def masked_space(observation_space: Any, action_space: Any, groups: Groups = None) -> Any:
    """The space of what `with_mask` gives."""
    if groups:
        return {group: masked_space(observation_space[group], action_space[group]) for group in groups}
    if not (size := mask_size(observation_space, action_space)):
        return observation_space
    return spaces.Dict(list(with_mask(observation_space, spaces.MultiBinary(size)).items()))


def as_declared(obs: PyTree, declared_space: Any, groups: Groups = None) -> PyTree:
    """The inverse of `with_mask`: the observation as the environment gave it."""
    if groups:
        return {group: as_declared(obs[group], declared_space[group]) for group in groups}
    if isinstance(declared_space, Mapping):
        return {key: obs[key] for key in declared_space}
    return obs[_REST] if isinstance(obs, Mapping) else obs


def bare(obs: PyTree, groups: Groups = None) -> PyTree:
    """An observation or its space, without any mask or the Dict that held one. What a policy learns from."""
    if groups:
        return {group: bare(obs[group]) for group in groups}
    rest = unmasked(obs)
    return rest[_REST] if isinstance(rest, Mapping) and list(rest) == [_REST] else rest
