"""A multi-agent `ww.Env` as a PettingZoo parallel environment."""

import copy
from typing import Any

import jax
import numpy as np
from pettingzoo import ParallelEnv

from worldwright.batching.compiled.stepper import Stepper, drawn_bits
from worldwright.core.advance import global_states
from worldwright.core.env import Env
from worldwright.core.errors import UsageError
from worldwright.core.hooks import hook
from worldwright.core.options import with_options
from worldwright.core.spaces.plain import MASK, blank, to_numpy
from worldwright.core.spaces.traced import conform, conform_action
from worldwright.core.types import PyTree
from worldwright.core.validate import validate
from worldwright.export._turns import TurnBasedEnv
from worldwright.export.gymnasium import to_gymnasium
from worldwright.playing.players import draw
from worldwright.sources.source import resolve


class PettingZooEnv(ParallelEnv[str, Any, Any]):  # type: ignore[misc]
    """Steps `env`, as it stood at the last reset. Agent i of a group is `"<group>_<i>"`.

    An agent that `alive` drops has terminated, and stays out for the rest of the episode.
    """

    def __init__(self, env: Env, render_mode: str | None = None) -> None:
        validate(env)
        modes = ["rgb_array"] if hook(env, "render") else []
        if render_mode not in (None, *modes):
            raise UsageError(f"{type(env).__name__} cannot render as {render_mode!r}. Its modes: {modes or 'none'}.")
        self.env, self.render_mode, self._groups = env, render_mode, dict(env.groups or {})
        self.metadata = {"name": type(env).__name__, "render_modes": modes, "render_fps": env.render_fps}
        self._places = {f"{group}_{i}": (group, i) for group, count in self._groups.items() for i in range(count)}
        self.possible_agents = list(self._places)
        self.agents: list[str] = []
        # Each agent has its own copies, so that seeding one seeds no other.
        self.observation_spaces = {a: copy.deepcopy(env.observation_space[g]) for a, (g, _) in self._places.items()}
        self.action_spaces = {a: copy.deepcopy(env.action_space[g]) for a, (g, _) in self._places.items()}
        self._idle = {agent: conform(blank(space), space, "action") for agent, space in self.action_spaces.items()}
        self._rng = np.random.default_rng()
        self._stepper: Any = None

    @property
    def env_state(self) -> Any:
        """The environment's own state. PettingZoo keeps the name `state` for a method."""
        return self._stepper and self._stepper.state

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def group_of(self, agent: str) -> str:
        return self._places[agent][0]

    def reset(self, seed: int | None = None, options: dict[Any, Any] | None = None) -> tuple[PyTree, PyTree]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        env = with_options(self.env, options)
        self._stepper = self._stepper or Stepper(env)
        first = self._stepper.reset(self._key_bits(seed), seed is None, env)  # a seed starts afresh
        self._finished: set[str] = set()
        self.agents = [agent for agent in self.possible_agents if self._own(first.alive, agent)]
        return {a: self._view(first.obs, a) for a in self.agents}, {
            a: self._info({}, first.mask, a) for a in self.agents
        }

    def step(self, actions: dict[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        if not self.agents:
            raise UsageError("No episode is under way. Call reset() first.")
        if missing := [agent for agent in self.agents if agent not in actions]:
            raise UsageError(f"step was given no action for {', '.join(missing)}. Give one for each of env.agents.")
        outcome = self._stepper.step(self.by_group({agent: actions[agent] for agent in self.agents}))
        alive = {a for a in self.possible_agents if a not in self._finished and self._own(outcome.alive, a)}
        concerned = [agent for agent in self.possible_agents if agent in alive or agent in self.agents]
        terminated = {agent: bool(outcome.terminated) or agent not in alive for agent in concerned}
        truncated = {agent: bool(outcome.truncated) and not terminated[agent] for agent in concerned}
        self._finished.update(agent for agent in concerned if terminated[agent] or truncated[agent])
        self.agents = [agent for agent in concerned if agent not in self._finished]
        return (
            {agent: self._view(outcome.obs, agent) for agent in concerned},
            {agent: float(self._own(outcome.reward, agent)) for agent in concerned},
            terminated,
            truncated,
            {agent: self._info(outcome.info, outcome.mask, agent) for agent in concerned},
        )

    def state(self) -> np.ndarray:
        """What the hook `global_state` gives, as one vector."""
        if not hook(self.env, "global_state"):
            raise NotImplementedError(f"{type(self.env).__name__} has no hook global_state(self, world).")
        if self._stepper is None:
            raise UsageError("Call reset() before state().")
        return np.asarray(global_states(self.env, self.env_state)[0])

    def render(self) -> Any:
        if self.render_mode and self._stepper is None:
            raise UsageError("Call reset() before render().")
        return draw(self.env, self.env_state) if self.render_mode else None

    def by_group(self, actions: dict[str, Any]) -> dict[str, Any]:
        """Actions by agent as the environment takes them. Agents without one do nothing."""
        chosen = self._idle | {a: conform_action(actions[a], self.action_spaces[a], f"action of {a}") for a in actions}
        return {
            group: jax.tree.map(lambda *parts: np.stack(parts), *(chosen[f"{group}_{i}"] for i in range(count)))
            for group, count in self._groups.items()
        }

    def _key_bits(self, seed: int | None) -> np.ndarray:
        return drawn_bits(self._rng)

    def _own(self, values: dict[str, Any], agent: str) -> Any:
        group, place = self._places[agent]
        return jax.tree.map(lambda leaf: leaf[place], values[group])

    def _info(self, shared: dict[str, Any], mask: PyTree, agent: str) -> dict[str, Any]:
        own = {MASK: self._own(mask, agent)} if mask and self.group_of(agent) in mask else {}
        return jax.tree.map(lambda leaf: np.array(leaf)[()], shared | own) if shared or own else {}

    def _view(self, obs: dict[str, Any], agent: str) -> Any:
        return to_numpy(self._own(obs, agent), self.observation_spaces[agent])


def to_pettingzoo(env: Any, render_mode: str | None = None) -> Any:
    """A multi-agent environment of any style, or whatever `ww.make` builds, as a PettingZoo environment.

    A two-player game becomes a turn-based (AEC) one, and anything else a parallel one.
    """
    source = resolve(env).first
    if (spec := source.spec).turns:
        return TurnBasedEnv(to_gymnasium(source, render_mode), spec)
    if not spec.groups:
        raise UsageError(f"{spec.name} declares no `groups` of agents. Use ww.to_gymnasium.")
    return source.borrow(render_mode) if spec.stateful else PettingZooEnv(source.borrow(), render_mode)
