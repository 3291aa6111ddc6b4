"""The policies of an environment with groups."""

import dataclasses
import warnings
from collections.abc import KeysView, Mapping
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright.agents.policy import Policy
from worldwright.agents.types import Array
from worldwright.core.errors import UsageError
from worldwright.core.fingerprint import Static
from worldwright.core.keys import as_key
from worldwright.core.naming import stored
from worldwright.core.spaces.plain import CHOICE_SPACES, blank, choice_counts, leaf_spaces
from worldwright.core.spaces.traced import conform
from worldwright.core.types import PyTree, Space
from worldwright.playing.lineup import listed, member_actor
from worldwright.sources.spec import EnvSpec

INDEX = "agent_index"


class UnknownGroup(UsageError, KeyError):
    """A policy has no part for this group."""

    __str__ = Exception.__str__  # KeyError's would put the sentence in quotes


@stored("policies")
class GroupPolicy(Policy):
    """A policy for each group. `policy[group]` acts for one agent of it, and `{**policy}` is a dict of those."""

    policies: dict[str, Policy]

    def __getitem__(self, group: str) -> Any:
        if group not in self.policies:
            raise UnknownGroup(f"There is no group {group!r}. {listed(self._groups)}")
        return self.policies[group]

    def keys(self) -> KeysView[str]:
        return (self._groups or {}).keys()

    def by_group(self) -> Mapping[str, Policy]:
        return {group: self[group] for group in self.keys()}

    @property
    def always_draws(self) -> bool:  # type: ignore[override]
        return any(policy.always_draws for policy in self.policies.values())

    def initial_state(self) -> dict[str, PyTree]:
        return {g: jax.vmap(self[g].initial_state, axis_size=n)() for g, n in (self._groups or {}).items()}

    def _choose(self, obs: PyTree, memory: PyTree, key: jax.Array | None) -> tuple[PyTree, PyTree]:
        actions, memories = {}, {}
        for i, (group, count) in enumerate((self._groups or {}).items()):
            keys = None if key is None else jax.random.split(jax.random.fold_in(key, i), count)
            actions[group], memories[group] = choose_for_group(self[group], obs[group], memory and memory[group], keys)
        return actions, memories


def choose_for_group(policy: Any, obs: PyTree, memory: PyTree, keys: jax.Array | None) -> tuple[PyTree, PyTree]:
    """`Policy._choose` for every agent of a group, along the first axis."""
    indices = np.arange(len(jax.tree.leaves(obs)[0]), dtype=np.int32)
    return jax.vmap(lambda index, *given: policy.for_agent(index)._choose(*given))(indices, obs, memory, keys)


@stored("policy", "index")
class IndexedPolicy(Policy):
    """The policy of a group whose agents tell themselves apart. `policy[i]` is agent i's."""

    policy: Policy  # it observes the index too
    index: Array = eqx.field(default_factory=lambda: np.array(-1, np.int32))  # int32[]: whom it acts for; -1 if untold

    @property
    def agents(self) -> int:
        """How many agents it was trained for."""
        return int(self.policy.observation_space[INDEX].n)

    def __getitem__(self, index: int) -> Self:
        if not isinstance(index, int | np.integer) or not 0 <= index < self.agents:
            raise UsageError(f"This policy tells the agents 0 to {self.agents - 1} apart, and has none for {index!r}.")
        return dataclasses.replace(self, index=np.array(index, np.int32))

    def for_agent(self, index: Any) -> Self:
        if not isinstance(self.index, jax.core.Tracer) and self.index >= 0:
            return self
        if isinstance(index, int):
            return self[index]
        return dataclasses.replace(self, index=jnp.where(self.index >= 0, self.index, index))

    def initial_state(self) -> PyTree:
        return self.policy.initial_state()

    def act(
        self, obs: PyTree, memory: PyTree = None, key: jax.Array | None = None, *, action_mask: PyTree = None
    ) -> tuple[PyTree, PyTree]:
        result = super().act(obs, memory, key, action_mask=action_mask)
        traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((self.index, result)))
        if traced or self.index >= 0:
            return result
        # Drawn with one key, so that a near tie between two actions does not count as a difference.
        first, *others = (self[i].act(obs, memory, as_key(0), action_mask=action_mask)[0] for i in range(self.agents))
        if not all(jax.tree.all(jax.tree.map(_alike, first, other)) for other in others):
            warnings.warn(
                "The agents of this group would act differently here, and this policy does not know which one it is, "
                "so it acts as the first. Call policy[group][i] for agent i, or train with agent_index=False.",
                stacklevel=3,
            )
        return result

    def value(self, obs: PyTree) -> jax.Array:
        """The discounted return that this agent expects; without an index, the mean over the agents."""
        return self._estimate("value", obs)

    def action_values(self, obs: PyTree) -> jax.Array:
        """As `value`, for each action, where the agent learns those."""
        return self._estimate("action_values", obs)

    def _estimate(self, name: str, obs: PyTree) -> jax.Array:
        obs = self._checked(obs)
        each = jax.vmap(lambda index: getattr(self.policy, name)(with_index(obs, index)))(np.arange(self.agents))
        return jnp.where(self.index >= 0, each[self.index], each.mean(axis=0))

    def _choose(self, obs: PyTree, memory: PyTree, key: jax.Array | None) -> tuple[PyTree, PyTree]:
        return self.policy._choose(with_index(obs, jnp.maximum(self.index, 0)), memory, key)


def _alike(one: Any, other: Any) -> bool:
    return np.allclose(one, other, 0.05, 0.05) if np.asarray(one).dtype.kind == "f" else np.array_equal(one, other)


def with_index(obs: PyTree, index: Any) -> PyTree:
    """`obs`, or its space, with the agent's index in it. The index joins it as a mask does."""
    return {**obs, INDEX: index} if isinstance(obs, Mapping) else {"observation": obs, INDEX: index}


def indexed_spec(spec: EnvSpec, agents: int) -> EnvSpec:
    """What the policy inside an `IndexedPolicy` is made for."""
    space = spaces.Dict(list(with_index(spec.observation_space, spaces.Discrete(agents)).items()))
    return dataclasses.replace(spec, observation_space=space)


@stored()
class ScriptedPolicy(Policy):
    """A group that a function plays, or chance. A function is code, so no file holds it."""

    function: Static = eqx.field(static=True)  # of the function; of None for chance; or of a name, if it is not at hand
    group: str = eqx.field(static=True)

    @classmethod
    def of(cls, spaces: Static, function: Any, group: str) -> Self:
        return cls(spaces, Static(function, function if isinstance(function, str) else id(function)), group)

    @property
    def always_draws(self) -> bool:  # type: ignore[override]
        return self.function.value is None and has_choice(self.action_space)

    @property
    def expects_mask(self) -> bool:
        return self.always_draws and super().expects_mask

    def at_hand(self) -> Any:
        """Its function, or None for chance."""
        if isinstance(function := self.function.value, str):
            raise UsageError(
                f"The group {self.group!r} was played by the function {function}, which a run does not store. Give it "
                f"again, as in ww.evaluate(env, {{**policy, {self.group!r}: function}})."
            )
        return function

    def _choose(self, obs: PyTree, memory: PyTree, key: jax.Array | None) -> tuple[PyTree, PyTree]:
        if (function := self.at_hand()) is None and not self.always_draws:
            return jax.tree.map(jnp.asarray, conform(blank(self.action_space), self.action_space, "action")), None
        if function is None and key is None:
            raise UsageError(f"The group {self.group!r} plays at random, so call policy.act(obs, key=key).")
        actor = member_actor(function, EnvSpec(self.observation_space, self.action_space), self.group)
        return actor.act(obs, None, key)


def has_choice(space: Space) -> bool:
    """Whether there is more than one action."""
    return any(not isinstance(x, CHOICE_SPACES) or max(choice_counts(x), default=1) > 1 for x in leaf_spaces(space))
