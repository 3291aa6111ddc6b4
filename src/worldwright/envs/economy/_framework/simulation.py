"""The loop of an economy: one scenario and a list of components, played by mobile agents and a planner."""

import abc
import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from worldwright.core.errors import ContractError, UsageError
from worldwright.core.values import MAX_COUNT, flag, sequence, whole_number
from worldwright.envs.economy._framework import _assembly as assembly
from worldwright.envs.economy._framework import _in_machine_code  # noqa: F401
from worldwright.envs.economy._framework._journal import Journal
from worldwright.envs.economy._framework._observations import MASK, Packager, Report, action_space_of, space_around
from worldwright.envs.economy._framework._randomness import GlobalGenerator
from worldwright.envs.economy._framework.agents import AgentIndex, BaseAgent
from worldwright.envs.economy._framework.component import check_declarations, subspaces_of
from worldwright.envs.economy._framework.entities import entities_for
from worldwright.envs.economy._framework.errors import refuse_options, returned_dict, unknown
from worldwright.envs.economy._framework.world import World

MAX_AGENTS, LONGEST_SIDE = 10_000, 1000


class Simulation(abc.ABC):
    """Builds the world and the components, and runs episodes. Scenarios subclass it through `BaseEnvironment`."""

    name: str = ""
    agent_subclasses: Sequence[str] | None = None
    required_entities: Sequence[str] | None = None
    render_fps = 10
    has_constant_features = True  # tells the checker that some are so by design, such as equal skills

    def __init__(
        self,
        components: Sequence[Any] | None = None,
        n_agents: int | None = None,
        world_size: Sequence[int] | None = None,
        episode_length: int = 1000,
        multi_action_mode_agents: bool = False,
        multi_action_mode_planner: bool = True,
        flatten_observations: bool = True,
        flatten_masks: bool = True,
        allow_observation_scaling: bool = True,
        dense_log_frequency: int | None = None,
        world_dense_log_frequency: int = 50,
        collate_agent_step_and_reset_data: bool = False,
        seed: int | None = None,
        **unknown: Any,
    ) -> None:
        check_declarations(type(self))
        refuse_options(self, unknown)
        listed = assembly.listed_components(components)
        self.n_agents = whole_number(n_agents, "n_agents", 2, MAX_AGENTS)
        self.num_agents = self.n_agents + 1
        sides = sequence(world_size, "world_size", 2, "[rows, columns]")
        self.world_size = [whole_number(side, "world_size", 1, LONGEST_SIDE) for side in sides]
        self.episode_length = whole_number(episode_length, "episode_length", 1, MAX_COUNT)
        self.multi_action_mode_agents = flag(multi_action_mode_agents, "multi_action_mode_agents")
        self.multi_action_mode_planner = flag(multi_action_mode_planner, "multi_action_mode_planner")
        self._flatten_observations = flag(flatten_observations, "flatten_observations")
        self._flatten_masks = flag(flatten_masks, "flatten_masks")
        self._collate = flag(collate_agent_step_and_reset_data, "collate_agent_step_and_reset_data") or None
        scaling = flag(allow_observation_scaling, "allow_observation_scaling")
        self.inv_scale, self._time_unit = (0.01, self.episode_length) if scaling else (1.0, 1)
        every = dense_log_frequency
        every = None if every is None else whole_number(every, "dense_log_frequency", 1, MAX_COUNT)
        snapshots = whole_number(world_dense_log_frequency, "world_dense_log_frequency", 1, MAX_COUNT)
        self._journal: Journal | None = Journal(self, every, snapshots)

        classes = [type(self), *(cls for cls, _ in listed)]
        self.resources, self.landmarks, self.endogenous = entities_for(classes)
        modes = (self.multi_action_mode_agents, self.multi_action_mode_planner)
        self.world = world = World(self.world_size, self.n_agents, self.resources, self.landmarks, *modes)
        if seed is not None:
            self.seed(seed)
        self._all_built_in = all(cls.__module__.startswith("worldwright.") for cls in classes)
        self._own_generator = contextlib.nullcontext() if self._all_built_in else GlobalGenerator(world.rng)
        self._agents = {key: agent for agent in self.all_agents for key in (agent.idx, str(agent.idx))}
        self._indices = {key: str(agent.idx) for key, agent in self._agents.items()}
        self._empty_holdings()
        with self._own_generator:
            self.components = [assembly.built_component(*c, world, self.episode_length, self.inv_scale) for c in listed]
            for agent in self.all_agents:
                sizes = {name: size for c in self.components for name, size in subspaces_of(c, agent.name).items()}
                agent._set_subspaces(sizes)
            for component in self.components:
                component._give_fields()

        self._packager: Packager | None = None
        self._observation_bounds: dict[str, tuple[float, float]] = {}
        self._in_episode = self._has_begun = False
        self.dense_log: dict[str, Any] = {}
        self.replay_log: dict[str, Any] = {}
        self.previous_episode_metrics: dict[str, Any] | None = None
        self.previous_episode_dense_log: dict[str, Any] = {"world": [], "states": [], "actions": [], "rewards": []}
        self.previous_episode_replay_log: dict[str, Any] = {"reset": {"seed_state": None}, "step": []}

    @abc.abstractmethod
    def reset_starting_layout(self) -> None:
        """Fill the maps."""

    @abc.abstractmethod
    def reset_agent_states(self) -> None:
        """Set the agents' inventories and places."""

    @abc.abstractmethod
    def scenario_step(self) -> None:
        """What happens by itself, after the components have stepped."""

    @abc.abstractmethod
    def generate_observations(self) -> dict[AgentIndex, dict[str, Any]]:
        """As a component's. Each agent that it lists also gets the time."""

    @abc.abstractmethod
    def compute_reward(self) -> dict[AgentIndex, float]:
        """`{agent.idx: reward}` for the step just taken."""

    def additional_reset_steps(self) -> None:  # noqa: B027
        """Runs last in a reset, after the components' own."""

    def scenario_metrics(self) -> dict[str, Any] | None:
        """`{key: number}` about the episode so far."""
        return None

    @property
    def all_agents(self) -> list[BaseAgent]:
        """The mobile agents, then the planner."""
        return [*self.world.agents, self.world.planner]

    @property
    def completions(self) -> int:
        """How many episodes have been finished. Set it to move a warm-up or an annealing schedule."""
        return self.world.completions

    @completions.setter
    def completions(self, count: int) -> None:
        self.world.completions = whole_number(count, "completions", 0, MAX_COUNT)

    _completions = completions  # the name that scenarios written for Foundation read

    @property
    def metrics(self) -> dict[str, Any]:
        """The scenario's metrics, and each component's under its shorthand."""
        return (self.scenario_metrics() or {}) | assembly.gathered_metrics(self.components)

    @functools.cached_property
    def observation_space(self) -> spaces.Dict:
        """The space of what `reset` gives, by agent index."""
        return space_around(self._collated(self._example_observation()), self._observation_bounds)

    @functools.cached_property
    def action_space(self) -> spaces.Dict:
        """The space of what `step` takes, by agent index."""
        return spaces.Dict({str(agent.idx): action_space_of(agent) for agent in self.all_agents})

    def get_agent(self, agent_idx: AgentIndex) -> BaseAgent:
        if agent_idx not in self._agents:
            raise unknown("agent", agent_idx, dict.fromkeys(self._indices.values()))
        return self._agents[agent_idx]

    def get_component(self, component_name: str) -> Any:
        """The component of this name, or else the last one with this shorthand."""
        known = {c.shorthand: c for c in self.components} | {c.name: c for c in self.components}
        if component_name not in known:
            raise unknown("component in this economy called", component_name, known)
        return known[component_name]

    def seed(self, seed: int) -> None:
        """Seed this economy's own generator."""
        self._set_generator(np.random.PCG64(whole_number(seed, "seed", 0, 2**64 - 1)).state)

    def parse_actions(self, action_dictionary: Mapping[AgentIndex, Any]) -> None:
        """Buffer actions for the next step. If one is refused, none is buffered."""
        if not isinstance(action_dictionary, Mapping):
            raise UsageError(f"Actions are a dict by agent index, such as {{'0': 1}}, not {action_dictionary!r:.80}.")
        chosen = [((agent := self.get_agent(idx)), agent._decoded(a)) for idx, a in action_dictionary.items()]
        for agent, buffered in chosen:
            agent.action.update(buffered)

    def set_agent_component_action(self, agent_idx: AgentIndex, component_name: str, action: int) -> None:
        """Buffer one agent's action in one subspace."""
        self.get_agent(agent_idx).set_component_action(component_name, action)

    def reset(self, seed_state: Mapping[str, Any] | None = None, force_dense_logging: bool = False) -> dict[str, Any]:
        """Start an episode, and give each agent's observation."""
        if seed_state is not None:
            self._set_generator(seed_state)
        if self._journal is not None:
            self._journal.before_reset(force_dense_logging)
        obs = self._begin()
        self._in_episode = self._has_begun = True
        if self._journal is not None:
            self._journal.after_reset()
        return self._collated(obs)

    def step(
        self, actions: Mapping[AgentIndex, Any] | None = None, seed_state: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Any], ...]:
        """Take `{agent index: action}`, and give `(obs, rewards, done, info)`. Absent agents do nothing."""
        world, journal = self.world, self._journal
        if not self._in_episode:
            over = f"The episode ended after its {self.episode_length} steps" if self._has_begun else "None has begun"
            raise UsageError(f"{self.name} cannot step outside an episode. {over}: call reset() first.")
        ahead = set() if journal is None else journal.buffered_ahead()
        self.parse_actions({} if actions is None else actions)
        if seed_state is not None:
            self._set_generator(seed_state)
        if journal is not None:
            journal.before_step(actions or {}, ahead)

        world.timestep += 1
        with self._own_generator:
            for component in self.components:
                if world.timestep % component.timescale == 0:
                    component.component_step()
            self.scenario_step()
            obs = self._observe()
            earned = returned_dict(self, "compute_reward", self.compute_reward())
        rewards = {str(idx): float(reward) for idx, reward in earned.items()}
        for agent in self.all_agents:
            agent.reset_actions()
        done = world.timestep >= self.episode_length
        if journal is not None:
            journal.after_step(rewards, done)
        if done:
            self._in_episode = False
            world.completions += 1
            self.previous_episode_metrics = self.metrics
        info: dict[str, Any] = {index: {} for index in obs}
        if self._collate is not None:
            info = {"a": {i: {} for i in info if i != "p"}, "p": {}}
        return self._collated(obs), self._collated(rewards), {"__all__": done}, info

    def _empty_holdings(self) -> None:
        for agent in self.all_agents:
            agent._empty_holdings(self.resources, () if agent is self.world.planner else self.endogenous)

    def _begin(self) -> dict[str, Any]:
        self.world.timestep = 0
        with self._own_generator:
            self.reset_starting_layout()
            self.reset_agent_states()
            for component in self.components:
                component.reset()
            self.additional_reset_steps()
            for agent in self.all_agents:
                agent.reset_actions()
            return self._observe()

    def _observe(self) -> dict[str, Any]:
        own = returned_dict(self, "generate_observations", self.generate_observations())
        time = {"time": [self.world.timestep / self._time_unit]}
        clock = {idx: time for idx in own if idx in self._agents}
        reports: list[Report] = [(self.name, "world-", own), (self.name, "", clock)]
        for c in self.components:
            reports.append((c.name, c.name + "-", returned_dict(c, "generate_observations", c.generate_observations())))
        if self._packager is None:
            self._packager = Packager(reports, self.n_agents, self._flatten_observations)
        obs = self._packager.package(reports)
        for index, masks in assembly.gathered_masks(self.components, self.world, self._indices).items():
            flat = (agent := self._agents[index]).flatten_masks(masks)  # which also checks them
            obs[index][MASK] = flat if self._flatten_masks else {k: np.array(masks[k], "f4") for k in agent._sizes}
        return obs

    def _example_observation(self) -> dict[str, Any]:
        """An observation, got without disturbing the generator or an episode."""
        before = self.world.rng.bit_generator.state
        with self._own_generator:
            obs = self._observe() if self._packager else self._begin()
        self._set_generator(before)
        return obs

    def _map_marks(self, index: str) -> dict[str, list[str]]:
        """How networks are to take the maps in one agent's observation, by key."""
        return {}

    def _collated(self, by_agent: dict[str, Any]) -> dict[str, Any]:
        def stacked(values: list[Any]) -> Any:
            if not isinstance(values[0], dict):
                return np.stack(values, axis=-1)
            if any(value.keys() != values[0].keys() for value in values):
                raise ContractError("collate_agent_step_and_reset_data needs the same observations for all agents.")
            return {key: stacked([value[key] for value in values]) for key in values[0]}

        if self._collate is None:
            return by_agent
        return {"a": stacked([by_agent[str(i)] for i in range(self.n_agents)]), "p": by_agent["p"]}

    def _set_generator(self, state: Mapping[str, Any]) -> None:
        try:
            self.world.rng.bit_generator.state = state
        except (KeyError, TypeError, ValueError):
            raise UsageError(f"seed_state must come from a replay log, but is {state!r:.80}.") from None

    def _history(self) -> dict[str, Any]:
        """The state that persists across episodes, in the form that `_restore` takes."""
        return {"completions": self.completions, "components": [c._history() for c in self.components]}

    def _restore(self, history: dict[str, Any]) -> None:
        self.world.completions = history["completions"]
        for component, own in zip(self.components, history["components"], strict=True):
            component._restore(own)
