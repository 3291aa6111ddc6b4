"""An `Environment` as a PettingZoo parallel environment."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from worldwright.core.errors import ContractError, UsageError
from worldwright.core.options import keyword_options
from worldwright.core.spaces.plain import leaf_spaces, leaves_of, rebuilt
from worldwright.core.stateful import Forwarding, seeded_reset, takes
from worldwright.core.types import PyTree

_EXAMPLES = {"observation_space": "spaces.Box(0.0, 1.0, (3,))", "action_space": "spaces.Discrete(4)"}
_SLIPS = {"reward": "rewards", "dones": "done", "terminated": "done"}
_HOOKS = {"observation_space": "encode_observation(observation)", "action_space": "decode_action(action)"}


class ParallelAdapter(Forwarding, ParallelEnv[Any, Any, Any]):  # type: ignore[misc]
    """Its agents are those registered when it is built. One that a step unregisters has terminated."""

    default_reward: float | None = 0.0  # for an agent that a step does not pay; None leaves it out

    def __init__(self, env: Any) -> None:
        self.env, self._name = env, type(env).__name__
        if not hasattr(env, "_agents"):
            raise ContractError(f"{self._name}.__init__ must call super().__init__().")
        if missing := [name for name in _EXAMPLES if getattr(env, name, None) is None]:
            raise ContractError(
                f"{self._name} declares no {' and no '.join(missing)}, which training needs. "
                + " ".join(
                    f"Set {name} to one agent's space, such as {_EXAMPLES[name]}; the hook {_HOOKS[name]} can convert."
                    for name in missing
                )
            )
        self._members = env.agents
        if not self._members:
            raise ContractError(
                f"{self._name} has no agents. Call register_agent(Agent(name)) for each, before training or in its "
                "__init__; the example worlds take n_agents."
            )
        self.possible_agents = list(self._members)
        self.agents: list[Any] = []
        self.observation_spaces, self.action_spaces = (self._spaces(name) for name in _EXAMPLES)
        self._encode, self._decode = _Call(env.encode_observation), _Call(env.decode_action)
        self.render_mode = "rgb_array" if callable(getattr(env, "render", None)) else None
        modes = [self.render_mode] if self.render_mode else []
        self.metadata = {"name": self._name, "render_modes": modes, "render_fps": getattr(env, "render_fps", 30)}

    def observation_space(self, agent: Any) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: Any) -> Any:
        return self.action_spaces[agent]

    def group_of(self, agent: Any) -> str:
        return str(getattr(self._members[agent], "group", "agent"))

    def reset(self, seed: int | None = None, options: dict[Any, Any] | None = None) -> tuple[Any, Any]:
        given = keyword_options(self.env.reset, options, type(self.env).__name__)
        for id in [id for id in self._members if id not in self.env._agents]:
            self.env.register_agent(self._members[id])
        seeded_reset(self.env, seed, **given)
        self.agents = list(self.possible_agents)
        self._seen = {id: self._observation(id) for id in self.agents}
        return dict(self._seen), {id: {} for id in self.agents}

    def step(self, actions: dict[Any, Any]) -> tuple[Any, Any, Any, Any, Any]:
        if not (acting := self.agents):
            raise UsageError("No episode is under way. Call reset() first.")
        result = self.env.step({id: self._action(id, actions[id]) for id in acting if id in actions})
        paid = self._rewards_in(result)
        cut, present = bool(result.get("truncated")), self.env._agents
        over = bool(result.get("done")) and not cut
        terminated = {id: over or id not in present for id in acting}
        truncated = {id: cut and not terminated[id] for id in acting}
        self._seen = {id: self._observation(id) if id in present else copy.deepcopy(self._seen[id]) for id in acting}
        self.agents = [] if over or cut else [id for id in acting if id in present]
        rewards = {id: float(reward) for id in acting if (reward := paid.get(id, self.default_reward)) is not None}
        return dict(self._seen), rewards, terminated, truncated, {id: dict(result.get("info", {})) for id in acting}

    def render(self) -> Any:
        return self.env.render() if self.render_mode else None

    def close(self) -> None:
        if callable(close := getattr(self.env, "close", None)):
            close()

    def _rewards_in(self, result: Any) -> Mapping[Any, Any]:
        """The rewards, from a result that cannot be misread. An entry may be absent, but not misnamed."""
        if (
            not isinstance(result, Mapping)
            or not isinstance(paid := result.get("rewards", {}), Mapping)
            or any(isinstance(result.get(flag), Mapping | list | tuple) for flag in ("done", "truncated"))
            or any(slip in result and meant not in result for slip, meant in _SLIPS.items())
        ):
            raise ContractError(
                f"{self._name}.step must return {{'rewards': {{agent id: float}}, 'done': bool, 'info': dict}}, "
                f"but gave {result!r:.200}."
            )
        if paid and not any(id in self._members or id in self.env._agents for id in paid):
            raise ContractError(
                f"{self._name}.step pays {list(paid)!r:.200}, but the agents' ids are {self.possible_agents!r:.200}. "
                "Key the rewards as the actions are."
            )
        return paid

    def _spaces(self, name: str) -> dict[Any, Any]:
        declared, found = getattr(self.env, name), {}
        for id in self._members:
            space = declared.get(id, declared.get(self.group_of(id))) if isinstance(declared, dict) else declared
            if not isinstance(space, spaces.Space):
                raise ContractError(
                    f"{self._name}.{name} gives agent {id!r} no space. Make it one of Gymnasium's spaces, such as "
                    f"{_EXAMPLES[name]}, or a dict of them by agent id or by group."
                )
            found[id] = copy.deepcopy(space)  # seeding one agent's must not seed another's
        return found

    def _action(self, id: Any, action: Any) -> Any:
        discrete = isinstance(self.action_spaces[id], spaces.Discrete)
        return self._decode(int(action) if discrete else copy.deepcopy(action), self._members[id])

    def _observation(self, id: Any) -> Any:
        agent, space = self._members[id], self.observation_spaces[id]
        encoded = self._encode(self.env.observe(agent), agent)
        try:
            return _fitted(space, encoded)
        except (KeyError, IndexError, TypeError, ValueError):
            raise ContractError(
                f"{self._name}'s observation for agent {id!r} is {encoded!r:.200}, which does not fit {space}. "
                "Write encode_observation(self, observation) to map what observe gives onto that space."
            ) from None


class _Call:
    """Passes the agent only to a hook that asks for it. Unlike a closure, it is copied with its environment."""

    def __init__(self, hook: Callable[..., Any]) -> None:
        self._hook, self._wants_agent = hook, takes(hook, "agent")

    def __call__(self, value: Any, agent: Any) -> Any:
        return self._hook(value, agent=agent) if self._wants_agent else self._hook(value)


def _fitted(space: Any, value: PyTree) -> PyTree:
    """A copy of `value` in the space's dtypes. Entries that a Dict space does not name are left out."""
    if isinstance(space, spaces.Tuple) and len(value) != len(space):
        raise ValueError
    leaves = []
    for leaf, given in zip(leaf_spaces(space), leaves_of(space, value), strict=True):
        if (array := np.array(given, leaf.dtype, ndmin=int(leaf.shape == (1,)))).shape != leaf.shape:
            raise ValueError
        leaves.append(array[()] if isinstance(leaf, spaces.Discrete) else array)
    return rebuilt(space, leaves)
