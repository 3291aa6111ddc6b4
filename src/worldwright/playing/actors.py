"""One interface over what may choose actions: a policy, a function, or chance."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import jax
import numpy as np

from worldwright.batching.lookahead import Lookahead
from worldwright.core.errors import UsageError
from worldwright.core.fingerprint import Static
from worldwright.core.spaces.mapping import array_space
from worldwright.core.spaces.masks import bare
from worldwright.core.spaces.plain import map_space
from worldwright.core.spaces.traced import conform, sample_legal, shapes_of
from worldwright.core.stateful import required_arguments
from worldwright.core.types import PyTree
from worldwright.sources.spec import EnvSpec


class Actor:
    """Chooses an action for one observation."""

    traceable: ClassVar[bool] = True  # it is a pytree that compiled code can call; if not, it is plain Python
    is_users_function: ClassVar[bool] = False  # it gets observations as the environment gives them, with no mask added
    always_draws: ClassVar[bool] = False  # it has no greedy choice, so it always needs a key
    can_search: ClassVar[bool] = False  # it has `search_moves`, and its `act` takes a game's `state` and `env`
    sees_index: ClassVar[bool] = False  # it observes a state's number, where there is a choice: see `EnvSpec.indexed`

    @property
    def expects_mask(self) -> bool:
        """Whether it must be given a mask from outside the observation, if only one that forbids nothing."""
        return False

    @property
    def takes_env(self) -> bool:
        """Whether its `act` takes the instance that is being played, as `env`."""
        return False

    def by_group(self) -> Mapping[str, "Actor"]:
        """Its part for each group, if it is made of such parts."""
        return {}

    def for_agent(self, index: Any) -> "Actor":
        """As it acts for the agent with this index in its group. The index may be traced."""
        return self

    def initial_state(self) -> PyTree:
        return None

    def act(self, obs: PyTree, memory: PyTree = None, key: jax.Array | None = None) -> tuple[PyTree, PyTree]:
        """`(action, memory)`. With a key the action is drawn; without, it is greedy."""
        raise NotImplementedError

    def search_moves(self, obs: PyTree, look: Lookahead | None, key: jax.Array, noise: jax.Array) -> jax.Array:
        """An action for each of B rows, found by search. Only if `can_search`."""
        raise NotImplementedError


def as_actor(policy: Any, spec: EnvSpec) -> Actor:
    """`policy` as an actor for this environment: a trained policy that fits it, a function, or None for chance."""
    if policy is None:
        return _Chance(Static((spec.action_space, spec.groups)))
    if isinstance(policy, Actor):
        _require_fit(policy, spec)
        return policy
    if isinstance(policy, jax.stages.Wrapped):
        return _Jitted(policy, Static((spec.action_space, spec.groups)))
    if not callable(policy):
        raise UsageError(f"A policy is a function of the observation, or comes from ww.load; got {policy!r:.80}.")
    return Function(policy)


def is_traceable(policy: Any) -> bool:
    """Whether compiled code may call `policy`, in any form that `as_actor` takes."""
    return policy.traceable if isinstance(policy, Actor) else policy is None or isinstance(policy, jax.stages.Wrapped)


def sees_index(policy: Any) -> bool:
    """Whether `policy`, in any form that `as_actor` takes, observes a state's number."""
    return isinstance(policy, Actor) and policy.sees_index


def action_bits(seeds: Any, step: Any, xp: Any = np) -> Any:
    """uint32[..., 2]: the data of the key for this step of the episodes with these seeds. Resets use (0, seed)."""
    return xp.stack(xp.broadcast_arrays(xp.uint32(step + 1), xp.asarray(seeds, xp.uint32)), axis=-1)


def _require_fit(policy: Actor, spec: EnvSpec) -> None:
    """A policy takes an observation with or without a mask, whichever it was trained with."""

    def form(name: str, space: Any) -> Any:
        if name == "action_space":
            return shapes_of(space), _choices(space)
        grouped = spec.groups and isinstance(space, Mapping) and set(space.keys()) == set(spec.groups)
        return shapes_of(bare(array_space(space), spec.groups if grouped else None))

    for name in ("observation_space", "action_space"):
        own, space = getattr(policy, name, getattr(spec, name)), getattr(spec, name)
        if form(name, own) != form(name, space):
            raise UsageError(f"The policy was made for the {name} {own}, but this environment has {space}.")


def _choices(space: Any) -> Any:
    return map_space(lambda leaf: np.asarray(getattr(leaf, "n", getattr(leaf, "nvec", 0))).tolist(), space)


@dataclasses.dataclass(frozen=True)
class Function(Actor):
    """A plain function of `(obs)` or `(env, obs)`. It is never traced, so its own state and randomness count."""

    fn: Callable[..., PyTree]
    traceable, is_users_function = False, True

    @functools.cached_property
    def takes_env(self) -> bool:
        with contextlib.suppress(TypeError, ValueError):  # a built-in may have no signature
            return required_arguments(self.fn) == 2
        return False

    def act(
        self, obs: PyTree, memory: None = None, key: jax.Array | None = None, env: Any = None
    ) -> tuple[PyTree, None]:
        if self.takes_env and env is None:
            raise UsageError("A function of (env, obs) cannot play a batch. Give the environment itself.")
        return self.fn(env, obs) if self.takes_env else self.fn(obs), None


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Jitted(Actor):
    fn: Callable[[PyTree], PyTree]
    actions: Static  # the action space and the groups
    is_users_function = True

    def act(self, obs: PyTree, memory: None = None, key: jax.Array | None = None) -> tuple[PyTree, None]:
        space, groups = self.actions.value
        return conform(self.fn(obs), space, "policy's action", groups=groups), None


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Chance(Actor):
    actions: Static  # the action space and the groups
    always_draws = True

    def act(self, obs: PyTree, memory: None = None, key: jax.Array | None = None) -> tuple[PyTree, None]:
        return _sample(self.actions, obs, key), None


@functools.partial(jax.jit, static_argnums=0)
def _sample(actions: Static, obs: PyTree, key: jax.Array) -> PyTree:
    space, groups = actions.value
    return sample_legal(space, groups, obs, key)
