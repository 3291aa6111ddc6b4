"""Several agents played by several policies: one for each group, or one for each agent of a group."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.errors import UsageError, WorldwrightError, suggest
from worldwright.core.fingerprint import Static
from worldwright.core.spaces.mapping import decoded
from worldwright.core.spaces.masks import as_declared
from worldwright.core.spaces.plain import to_numpy
from worldwright.core.spaces.traced import conform_action, shapes_of
from worldwright.core.types import Groups, PyTree
from worldwright.native.host import broadcast_rows, call_host
from worldwright.playing.actors import Actor, Function, as_actor, is_traceable
from worldwright.sources.spec import EnvSpec


def actor_for(policy: Any, spec: EnvSpec, sample: bool = False) -> Actor:
    """As `as_actor`, and a dict by group too. `sample` is whether the policies in that draw their actions."""
    if isinstance(policy, Actor) and policy.always_draws and policy.by_group():
        policy = policy.by_group()
    if not isinstance(policy, Mapping):
        return as_actor(policy, spec)
    require_groups(policy, spec.groups, "policy")
    specs, groups = spec.for_policy().by_group(), spec.groups or {}
    actors = {group: group_actors(policy[group], group, specs[group], count) for group, count in groups.items()}
    return Lineup(actors, tuple(groups.items()), sample)


def is_compilable(policy: Any) -> bool:
    """Whether `policy`, in any form that `actor_for` takes, holds no plain function."""
    return all(map(is_traceable, jax.tree.leaves(policy, lambda x: not isinstance(x, dict | list | tuple))))


def require_groups(given: Mapping[Any, Any], groups: Groups, what: str) -> None:
    """Refuse a dict by group that names an unknown group, or leaves one out."""
    if not groups:
        raise UsageError(f"This environment has one agent and no groups, so give it one {what}, and not a dict.")
    for name in given:
        require_group(name, groups)
    if missing := [group for group in groups if group not in given]:
        raise UsageError(f"No {what} is given for the group {missing[0]!r}. {listed(groups)} Give one for each.")


def require_group(name: Any, groups: Groups) -> None:
    """Refuse a name that is no group's."""
    if not isinstance(name, str) or name not in (groups or {}):
        raise UsageError(f"There is no group {name!r}.{suggest(str(name), groups or {})} {listed(groups)}")


def listed(groups: Groups) -> str:
    """A sentence that names the groups."""
    return f"The groups: {', '.join(groups)}." if groups else "This environment has one agent, and no groups."


def group_actors(policy: Any, group: str, spec: EnvSpec, count: int) -> tuple[Actor, ...]:
    """One actor for all `count` agents of a group, or from a list one for each. `spec` is one agent's."""
    policies = list(policy) if isinstance(policy, list | tuple) else [policy]
    try:
        if isinstance(policy, list | tuple) and len(policies) != count:
            raise UsageError(f"The list holds {len(policies)} policies, but there are {count} agents.")
        actors = tuple(member_actor(own_part(one, group), spec, group) for one in policies)
        for index, actor in enumerate(actors, count - len(actors)):
            actor.for_agent(index)  # it refuses an index that it never had
    except WorldwrightError as error:
        raise type(error)(f"For the group {group!r}: {error}") from None
    return actors


def own_part(policy: Any, group: str) -> Any:
    """Of a policy for several groups, the part for this one. Any other stays as it is."""
    if not isinstance(policy, Actor) or not (parts := policy.by_group()):
        return policy
    if group not in parts:
        raise UsageError(f"The policy has no part for it, only for {', '.join(parts)}. Choose one, as policy[group].")
    return parts[group]


def member_actor(policy: Any, spec: EnvSpec, group: str) -> Actor:
    """`policy` as an actor for one agent, which compiled code can call even if it is a plain function."""
    if not isinstance(actor := as_actor(policy, spec), Function):
        return actor if not actor.is_users_function else _Unmasked(actor, Static(spec.observation_space))
    return _Called(Static(actor, id(actor.fn)), Static((spec.observation_space, spec.action_space)), group)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Lineup(Actor):
    """Acts for every agent of an environment with groups."""

    actors: dict[str, tuple[Actor, ...]]  # by group: one for all its agents, or one for each
    groups: tuple[tuple[str, int], ...] = dataclasses.field(metadata={"static": True})
    sample: bool = dataclasses.field(metadata={"static": True})

    @property
    def always_draws(self) -> bool:  # type: ignore[override]
        return any(actor.always_draws for actor in self._everyone)

    @property
    def expects_mask(self) -> bool:
        return any(actor.expects_mask for actor in self._everyone)

    @property
    def takes_env(self) -> bool:
        return any(actor.takes_env for actor in self._everyone)

    @property
    def _everyone(self) -> list[Actor]:
        return [actor for actors in self.actors.values() for actor in actors]

    def initial_state(self) -> PyTree:
        return {
            group: [jax.vmap(actor.initial_state, axis_size=count // len(own))() for actor in own]
            for group, count in self.groups
            for own in [self.actors[group]]
        }

    def act(
        self, obs: PyTree, memory: PyTree = None, key: jax.Array | None = None, env: Any = None
    ) -> tuple[PyTree, PyTree]:
        traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(obs))
        actions, memories = {}, {}
        for number, (group, count) in enumerate(self.groups):
            results, size = [], count // len(self.actors[group])
            for place, actor in enumerate(self.actors[group]):
                agents = np.arange(place * size, (place + 1) * size, dtype=np.int32)
                seen = jax.tree.map(lambda x, agents=agents: x[agents[0] : agents[-1] + 1], obs[group])
                own = memory and memory[group][place]
                if isinstance(actor, _Called) and not traced:
                    results.append((actor.act_for_each(seen, env), None))
                else:
                    drawn = key if self.sample or actor.always_draws else None
                    results.append(_act_for_each(actor, seen, own, drawn, agents, number, count))
            join: Callable[..., Any] = jnp.concatenate if traced else np.concatenate
            actions[group] = jax.tree.map(lambda *parts, join=join: join(parts), *(chosen for chosen, _ in results))
            memories[group] = [after for _, after in results]
        return actions, memories


@functools.partial(jax.jit, static_argnums=(5, 6))
def _act_for_each(
    actor: Actor, obs: PyTree, memory: PyTree, key: jax.Array | None, agents: jax.Array, number: int, count: int
) -> tuple[PyTree, PyTree]:
    """For some of the `count` agents of the group with this number. Their keys are those that one policy would use."""
    keys = None if key is None else jax.random.split(jax.random.fold_in(key, number), count)[agents]
    return jax.vmap(lambda index, *given: actor.for_agent(index).act(*given))(agents, obs, memory, keys)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Unmasked(Actor):
    """A function from `jax.jit`, which gets observations as the environment gives them."""

    actor: Actor
    space: Static

    def act(self, obs: PyTree, memory: None = None, key: jax.Array | None = None) -> tuple[PyTree, None]:
        return self.actor.act(as_declared(obs, self.space.value))


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Called(Actor):
    """A plain function. It is never traced: compiled code calls back to it, once for each agent."""

    function: Static  # of a `Function`
    spaces: Static  # one agent's observations and actions
    group: str

    @property
    def takes_env(self) -> bool:
        return self.function.value.takes_env

    def act(self, obs: PyTree, memory: None = None, key: jax.Array | None = None) -> tuple[PyTree, None]:
        leaves, structure = jax.tree.flatten(obs)
        shapes, action_structure = jax.tree.flatten(shapes_of(self.spaces.value[1]))
        ranks = [leaf.ndim for leaf in leaves]

        def fill(inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
            mapped = outputs[0].shape[: outputs[0].ndim - len(shapes[0].shape)]
            rows = [np.array(broadcast_rows(x, mapped, rank)) for x, rank in zip(inputs, ranks, strict=True)]
            for output, chosen in zip(
                outputs, jax.tree.leaves(self.act_for_each(jax.tree.unflatten(structure, rows))), strict=True
            ):
                output[...] = chosen.reshape(output.shape)

        return jax.tree.unflatten(action_structure, call_host(fill, shapes, leaves)), None

    def act_for_each(self, obs: PyTree, env: Any = None) -> PyTree:
        """Actions for observations that are at hand, along their first axis."""
        (seen, allowed), where = self.spaces.value, f"action of the function for {self.group!r}"
        leaves, structure = jax.tree.flatten(as_declared(obs, seen))
        chosen = []
        for row in zip(*leaves, strict=True):
            given = decoded(seen, to_numpy(jax.tree.unflatten(structure, row), seen), seen)
            chosen.append(conform_action(jax.device_get(self.function.value.act(given, env=env)[0]), allowed, where))
        return jax.tree.map(lambda *rows: np.stack(rows), *chosen)
