"""A PettingZoo parallel environment with its agents stacked by group. It imports no JAX."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from worldwright.core.errors import ContractError
from worldwright.core.hooks import hook
from worldwright.core.spaces.mapping import array_space, encoded, needs_encoding
from worldwright.core.spaces.plain import ARRAY_SPACES, elements, leaves_of, random_action, rebuilt, write_row
from worldwright.core.stateful import Forwarding, authored
from worldwright.core.types import GymEnv, PyTree
from worldwright.sources.infos import Numbers, Share, is_flag, numbers_in
from worldwright.sources.spec import EnvSpec

CUT = "agents_truncated"  # in a step's info: by group, who was cut off, perhaps while others play on


class Standing(NamedTuple):
    """One step's outcome for each agent, in the order of the groups."""

    reward: PyTree
    alive: Any  # after the step. One that was cut off is alive, so that its value is still bootstrapped.
    acted: Any
    truncated: Any


def grouped(env: Any) -> dict[str, list[Any]]:
    """The agents of each group: those whose names differ only in a final number, and whose spaces are equal.

    An environment may name each agent's group itself, with `group_of(agent)`.
    """
    if not getattr(env, "possible_agents", None):
        raise ContractError(f"{type(authored(env)).__name__} must list every agent in `possible_agents`.")
    group_of = getattr(env, "group_of", lambda agent: re.sub(r"[\W_]*\d+$", "", str(agent)) or "agent")
    members: dict[str, list[Any]] = {}
    kinds: list[tuple[Any, ...]] = []
    for agent in env.possible_agents:
        kind = (name := group_of(agent), env.observation_space(agent), env.action_space(agent))
        if kind not in kinds:
            kinds.append(kind)
            members[f"{name}:{agent}" if name in members else name] = []
        list(members.values())[kinds.index(kind)].append(agent)
    return members


def as_one(env: Any) -> GymEnv:
    """An adapted stateful environment in Gymnasium's form. One with several agents becomes a `Team`."""
    return env if isinstance(env, gymnasium.Env) else Team(env)


def by_group(values: Any, groups: Mapping[str, int]) -> dict[str, Any]:
    """Split an array whose last axis runs over all agents."""
    edges = np.cumsum([0, *groups.values()]).tolist()
    return {group: values[..., start:stop] for group, start, stop in zip(groups, edges, edges[1:], strict=False)}


def agent_rewards(reward: PyTree, acted: PyTree, alive: PyTree, xp: Any = np) -> dict[str, Any]:
    """A step's rewards by group, and none for a lone agent. One that was out all along earns 0."""
    return {g: xp.where(acted[g] | alive[g], r, 0) for g, r in reward.items()} if isinstance(reward, dict) else {}


def team_reward(reward: PyTree, acted: PyTree, alive: PyTree, xp: Any = np) -> Any:
    """The mean of a step's rewards over all agents, or a lone agent's own."""
    if not isinstance(reward, dict):
        return reward
    return xp.concatenate(list(agent_rewards(reward, acted, alive, xp).values()), axis=-1).mean(axis=-1)


class Team(Forwarding, gymnasium.Env[Any, Any]):
    """As in a multi-agent `ww.Env`, the spaces are one agent's, by group, and values are arrays with the agent axis.

    The episode ends when no agent is left. One that has finished keeps its last observation, and its
    actions are dropped. `step` gives the mean reward; `standing` holds each agent's own.
    """

    observation_space: Any
    action_space: Any

    def __init__(self, env: Any) -> None:
        self.env, self.members = env, grouped(env)
        self.groups = {group: len(agents) for group, agents in self.members.items()}
        self.observation_space = array_space({g: env.observation_space(own[0]) for g, own in self.members.items()})
        self._encodes = needs_encoding(self.observation_space)
        self.action_space = {group: env.action_space(agents[0]) for group, agents in self.members.items()}
        self.metadata, self.render_mode = dict(getattr(env, "metadata", {})), getattr(env, "render_mode", None)
        self._everyone = [agent for agents in self.members.values() for agent in agents]
        self._places = {agent: (g, i) for g, agents in self.members.items() for i, agent in enumerate(agents)}
        self._keys = {group: _plain_keys(space) for group, space in self.observation_space.items()}
        self._columns = {
            group: [np.zeros((self.groups[group], *leaf.shape), leaf.dtype) for leaf in leaves_of(space, space)]
            for group, space in self.observation_space.items()
        }
        self._lends = False

    def prepare_for_batch(self) -> None:
        """A batch copies observations at once, so it may borrow these arrays. The environment may shed work too."""
        self._lends = True
        if prepare := hook(authored(self.env), "prepare_for_batch"):
            prepare()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        result = self.env.reset(seed=seed, **({"options": options} if options else {}))
        if not isinstance(result, tuple) or len(result) != 2 or not isinstance(result[0], Mapping):
            raise self._fault(f"reset must return (observations, infos), as dicts by agent, but gave {result!r:.200}")
        for columns in self._columns.values():
            for column in columns:
                column.fill(0)
        self._finished: set[Any] = set()
        self.infos: Mapping[Any, Any] = result[1] or {}  # by agent, from the latest reset or step
        return self._observe(result[0], self.env.agents), {}

    def step(self, action: PyTree) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        listed, chosen = set(self.env.agents), {}
        for group, space in self.action_space.items():
            own = elements(space, [np.asarray(leaf) for leaf in leaves_of(space, action[group])])
            chosen.update({agent: a for agent, a in zip(self.members[group], own, strict=True) if agent in listed})
        result, acted = self.env.step(chosen), listed - self._finished
        if not isinstance(result, tuple) or len(result) != 5 or not all(isinstance(x, Mapping) for x in result):
            wanted = "(observations, rewards, terminations, truncations, infos), as dicts by agent"
            raise self._fault(f"step must return {wanted}, but gave {result!r:.200}")
        seen, rewards, terminations, truncations, infos = result
        joined = set(self.env.agents) - listed - self._finished  # they may be paid for the step that brings them in
        try:
            paid = {agent: rewards[agent] for agent in acted} | {agent: rewards.get(agent, 0.0) for agent in joined}
            earned = [float(paid.get(agent, 0.0)) for agent in self._everyone]
            dead = {agent for agent in acted if terminations[agent]}
            cut = {agent for agent in acted - dead if truncations[agent]}
        except KeyError as error:
            raise self._fault(f"step left agent {error}, which acted, out of its rewards or endings") from None
        except TypeError:
            wanted = "one number for each agent; weight several, as in float(np.dot(reward, weights))"
            raise self._fault(f"rewards are {rewards!r:.200}, but must be {wanted}") from None
        self._finished |= dead | cut
        self.infos = infos
        playing = set(self.env.agents) - self._finished
        flags = ([agent in who for agent in self._everyone] for who in (playing | cut, acted, cut))
        self.standing = Standing(earned, *flags)
        obs, over = self._observe(seen, playing | cut | (dead & seen.keys())), not playing
        return obs, sum(earned) / len(earned), over and not cut, over and bool(cut), _pooled(infos, self._everyone)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _observe(self, seen: Mapping[Any, Any], agents: Any) -> dict[str, Any]:
        for agent in agents:
            if agent not in self._places:
                raise self._fault(f"agent {agent!r} is not in possible_agents")
            group, place = self._places[agent]
            space, obs = self.observation_space[group], seen.get(agent)
            obs = encoded(space, obs) if self._encodes else obs
            columns, keys = self._columns[group], self._keys[group]
            if obs is None or not (
                write_row(columns, place, space, obs) if keys is None else _write_entries(columns, place, keys, obs)
            ):
                raise self._fault(f"observation for {agent!r} is {seen.get(agent)!r:.200}, which does not fit {space}")
        return {group: self._assembled(group) for group in self._columns}

    def _assembled(self, group: str) -> PyTree:
        columns = [column if self._lends else column.copy() for column in self._columns[group]]
        keys = self._keys[group]
        return (
            rebuilt(self.observation_space[group], columns) if keys is None else dict(zip(keys, columns, strict=True))
        )

    def _fault(self, problem: str) -> ContractError:
        return ContractError(f"{type(authored(self)).__name__}'s {problem}.")


def _plain_keys(space: Any) -> list[Any] | None:
    """The sorted keys of a Dict of arrays, which is the usual space after a lone array; else None."""
    plain = isinstance(space, Mapping) and all(type(part) in ARRAY_SPACES for part in space.values())
    return sorted(space.keys()) if plain else None


def _write_entries(columns: list[np.ndarray], row: int, keys: list[Any], obs: Any) -> bool:
    """`write_row` for such a space, without a walk through it."""
    try:
        for column, key in zip(columns, keys, strict=True):
            if np.shape(leaf := obs[key]) != column.shape[1:]:
                return False
            column[row] = leaf
    except (KeyError, IndexError, TypeError, ValueError):
        return False
    return True


def random_actions(spec: EnvSpec, obs: PyTree, rng: np.random.Generator) -> PyTree:
    """A legal action for one agent, or for every agent of a team."""
    if not spec.groups:
        return random_action(spec.action_space, obs, rng)
    actions = {}
    for group, own in spec.by_group().items():
        views = elements(own.observation_space, leaves_of(own.observation_space, obs[group]))
        drawn = [leaves_of(own.action_space, random_action(own.action_space, view, rng)) for view in views]
        actions[group] = rebuilt(own.action_space, [np.array(column) for column in zip(*drawn, strict=True)])
    return actions


def _pooled(infos: Mapping[Any, Any], agents: list[Any]) -> Numbers:
    """Each number's mean over the agents that report it, and for a flag the share of all that set it."""
    present = [infos[agent] for agent in agents if agent in infos]
    readings: dict[str, list[Any]] = {}
    for info in filter(None, present):
        for name, value in numbers_in(info).items():
            readings.setdefault(name, []).append(value)
    return {
        name: Share(sum(values) / len(present)) if is_flag(name, values[0]) else sum(values) / len(values)
        for name, values in readings.items()
    }
