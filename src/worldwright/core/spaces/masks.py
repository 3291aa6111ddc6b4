"""Action masks that an environment gives outside its observation, and how they join it. It imports no JAX.

A mask joins a Dict observation as one more entry. Any other observation becomes the "observation" of a Dict.
"""

from collections.abc import Mapping
from typing import Any

from gymnasium import spaces

from worldwright.core.errors import ContractError
from worldwright.core.spaces.plain import MASK, flat_mask, mask_entries, mask_of, unmasked
from worldwright.core.types import Groups, PyTree

_REST = "observation"


def mask_size(observation_space: Any, action_space: Any) -> int:
    """The entries of a mask from outside the observation; 0 if it has its own, or the actions are not choices."""
    return 0 if mask_of(observation_space) is not None else mask_entries(action_space)


def checked_mask(mask: PyTree, space: Any, xp: Any, agents: int | None = None) -> Any:
    """int8[entries] for the actions `space`, from one array or one for each component; or int8[agents, entries]."""
    flat, size = flat_mask(mask, space, xp), mask_entries(space)
    if flat.size != size * (agents or 1):
        raise ContractError(
            f"The action mask has {flat.size // (agents or 1)} entries, but the actions need {size}: one for each "
            "choice of each component, in order."
        )
    return flat.astype(xp.int8).reshape((agents, size) if agents else size)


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
    """The inverse of `with_mask`. An observation that no mask has joined stays as it is."""
    if groups:
        return {group: as_declared(obs[group], declared_space[group]) for group in groups}
    if isinstance(declared_space, Mapping):
        return {key: obs[key] for key in declared_space}
    return obs[_REST] if isinstance(obs, Mapping) else obs


def without_mask(obs: PyTree, declared_space: Any) -> tuple[PyTree, PyTree]:
    """One agent's observation, and the mask that has joined it or None. Anything else is left for a later check."""
    if mask_of(obs) is None or mask_of(declared_space) is not None:
        return obs, None
    rest = unmasked(obs)
    return rest if isinstance(declared_space, Mapping) else rest.get(_REST, rest), obs[MASK]


def bare(obs: PyTree, groups: Groups = None) -> PyTree:
    """An observation or its space, without any mask or the Dict that held one. What a policy learns from."""
    if groups:
        return {group: bare(obs[group]) for group in groups}
    rest = unmasked(obs)
    return rest[_REST] if isinstance(rest, Mapping) and list(rest) == [_REST] else rest
