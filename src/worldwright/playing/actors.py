"""One interface over what may choose actions: a policy, a plain function, or chance."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from worldwright.core.errors import UsageError
from worldwright.core.fingerprint import Static
from worldwright.core.spaces.plain import mask_of
from worldwright.core.spaces.traced import conform, sample, shapes_of
from worldwright.core.types import Groups
from worldwright.native.host import call_host


def as_actor(policy: Any, observation_space: Any, action_space: Any, groups: Groups) -> Any:
    """A pytree with a policy's `initial_state` and `act`."""
    if policy is None:
        return _Chance(Static((action_space, groups)))
    if hasattr(policy, "act") and hasattr(policy, "initial_state"):
        for name, space in (("observation_space", observation_space), ("action_space", action_space)):
            own = getattr(policy, name, space)
            if shapes_of(own) != shapes_of(space) or (name == "action_space" and _choices(own) != _choices(space)):
                raise UsageError(f"The policy was made for the {name} {own}, but this environment has {space}.")
        return policy
    if not callable(policy):
        raise UsageError(f"A policy is a function of the observation, or comes from ww.load; got {policy!r:.80}.")
    return _Function(policy, Static((action_space, groups)))


def needs_key(actor: Any) -> bool:
    """Whether `actor` has no greedy choice."""
    return getattr(actor, "_always_draws", False)


def searches(actor: Any) -> bool:
    """Whether `actor` can use the state of a game, besides its observation."""
    return hasattr(actor, "_moves")


def _choices(space: Any) -> Any:
    return np.asarray(getattr(space, "n", getattr(space, "nvec", 0))).tolist()


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Chance:
    spaces: Static
    _always_draws = True

    def initial_state(self) -> None:
        return None

    def act(self, obs: Any, memory: None, key: jax.Array) -> tuple[Any, None]:
        space, groups = self.spaces.value
        if not groups:
            return sample(space, key, mask_of(obs)), None
        actions = {}
        for i, (group, count) in enumerate(groups.items()):
            keys = jax.random.split(jax.random.fold_in(key, i), count)
            actions[group] = jax.vmap(sample, (None, 0, 0))(space[group], keys, mask_of(obs[group]))
        return actions, None


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, eq=False)  # never equal to an earlier one: what it closes over may have changed
class _Function:
    """A function of one observation. It is ordinary Python, so compiled code calls out to it."""

    fn: Callable[[Any], Any]
    spaces: Static

    def initial_state(self) -> None:
        return None

    def act(self, obs: Any, memory: None, key: jax.Array | None = None) -> tuple[Any, None]:
        action_space, groups = self.spaces.value
        leaves, structure = jax.tree.flatten(obs)
        if not isinstance(leaves[0], jax.core.Tracer):
            return self.fn(obs), None
        outputs, action_structure = jax.tree.flatten(shapes_of(action_space, groups=groups))

        def fill(inputs: list[np.ndarray], results: list[np.ndarray]) -> None:
            for row in np.ndindex(results[0].shape[: results[0].ndim - outputs[0].ndim]):
                action = self.fn(jax.tree.unflatten(structure, [np.array(x[row])[()] for x in inputs]))
                action = conform(jax.device_get(action), action_space, "policy's action", groups=groups)
                for result, part in zip(results, jax.tree.leaves(action), strict=True):
                    result[row] = part

        try:  # it may be written in JAX, and JAX must not be called from inside a callback
            return conform(self.fn(obs), action_space, "policy's action", groups=groups), None
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
            return jax.tree.unflatten(action_structure, call_host(fill, outputs, leaves)), None
