"""Plays episodes on one instance through its public interface, and checks every result."""

import contextlib
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from worldwright.checker.checks.episodes import check_aliasing, check_dtypes, check_numbers, check_separate_views
from worldwright.checker.context import AbortCheck, CheckContext, describe_error, when
from worldwright.checker.episode import AgentId, AgentSpec, Episode, JointAction, Policy, Returned, Trajectory
from worldwright.checker.layouts import ActionLayout, ObservationLayout
from worldwright.checker.policies import replaying, sampling, uniform
from worldwright.checker.report import Severity
from worldwright.checker.rngs import changed_global_rng, global_rng_states, seed_global_rngs
from worldwright.checker.values import snapshot
from worldwright.checker.watchdog import SLOW_START
from worldwright.core.errors import ContractError
from worldwright.core.hooks import hook
from worldwright.core.spaces.plain import MASK, flat_mask
from worldwright.core.stateful import vector_reward
from worldwright.core.types import PyTree, Space

_UNRECORDED_STEPS = 64  # between looks at the clock
_RESULTS = ("observations", "rewards", "terminations", "truncations", "infos")


class _Given(NamedTuple):
    """A mutable action that was passed to `step`."""

    step: int
    action: PyTree
    snapshot: object


class Runner:
    """Plays a Gymnasium or a PettingZoo parallel environment. The first is treated as having the one agent None."""

    def __init__(self, context: CheckContext, env: Any, patience: float = SLOW_START) -> None:
        self.context, self.env, self.single = context, env, not context.spec.groups
        self._last: Episode | None = None
        self._dtypes: dict[AgentId, tuple[Any, ...]] = {}  # of each agent's first observation
        self._agents: dict[AgentId, AgentSpec] = {}
        self._quiet, self._patience = False, patience
        self._is_terminal = getattr(env, "terminal_but_not_done", None)
        self._action_masks = hook(env, "action_masks") if self.single else None

    @property
    def possible_agents(self) -> list[AgentId]:
        return [None] if self.single else list(self.env.possible_agents)

    def agent(self, agent_id: AgentId) -> AgentSpec:
        if agent_id not in self._agents:
            obs_space, action_space = self.spaces(agent_id)
            alike = (
                a for a in self._agents.values() if (a.observations.space, a.actions.space) == (obs_space, action_space)
            )
            if twin := next(alike, None):
                self._agents[agent_id] = twin._replace(id=agent_id)
            else:
                self._agents[agent_id] = AgentSpec(agent_id, ObservationLayout(obs_space), ActionLayout(action_space))
        return self._agents[agent_id]

    def spaces(self, agent_id: AgentId) -> tuple[Space, Space]:
        """An agent's observation and action spaces, as they are now."""

        def read(name: str) -> Space:
            try:
                space = getattr(self.env, name) if self.single else getattr(self.env, name)(agent_id)
            except Exception as error:
                raise self.fault("bad-space", f"Reading its {name} gave {describe_error(error)}") from None
            if not isinstance(space, spaces.Space):
                raise self.fault("bad-space", f"Its {name} is {space!r:.100}, which is not one of Gymnasium's spaces.")
            return space

        return read("observation_space"), read("action_space")

    def play(
        self,
        seed: int | None,
        policy: Policy,
        limit: int,
        *,
        before_step: Callable[[], object] | None = None,
        quiet: bool = False,
        obey_masks: bool = True,
    ) -> Episode:
        """Play at most `limit` steps. A `quiet` episode may take invalid actions, so its results are not reported."""
        context, episode = self.context, Episode(seed, policy, self._last, self._unflatten)
        self._last = context.episode = episode
        self._quiet = quiet
        self._given: list[_Given] = []
        if context.uses_global_rng and seed is not None:  # so that the other checks can still compare episodes
            seed_global_rngs(2**31 + seed)
        rngs_before = global_rng_states()
        try:
            self._reset(episode)
            while not episode.ended and len(episode) < limit and (context.in_time or len(episode) < 2):
                if before_step:
                    before_step()
                    context.episode = episode
                self._step(episode, obey_masks)
        except AbortCheck as abort:
            episode.error = abort.__cause__ or abort
        self._check_episode(episode, rngs_before)
        context.episode = None
        return episode

    def replay(self, episode: Episode, limit: int, **options: Any) -> Episode:
        """Play the seed and the first `limit` actions of `episode`, with the options of `play`."""
        return self.play(episode.seed, replaying(episode.actions), min(limit, len(episode)), **options)

    def outlast(self, seed: int | None, limit: int, reset: bool = True) -> tuple[int, bool]:
        """Play at random and record nothing, which is much quicker: the steps taken, and whether the episode ended."""
        context, episode = (
            self.context,
            self.play(seed, sampling(uniform, self.context.rng), 0) if reset else self._last,
        )
        assert episode is not None
        self._quiet, context.episode, steps = not reset, None, 0
        choices = {id: list(uniform(self.agent(id).actions, context.rng)) for id in self.possible_agents}
        masks = {id: traj.masks[-1 if reset else 0] for id, traj in episode.trajectories.items()}
        masked = any(mask is not None for mask in masks.values())

        def some_steps() -> bool:
            nonlocal steps
            for _ in range(_UNRECORDED_STEPS):
                given = {}
                for id in self._live_agents():
                    layout, action, mask = self.agent(id).actions, choices[id][steps % len(choices[id])], masks.get(id)
                    given[id] = layout.unflatten(action if mask is None else layout.make_legal(action, mask, steps))
                obs, _, terminated, truncated, info = self.env.step(given[None] if self.single else given)
                steps += 1
                if (terminated or truncated) if self.single else not self.env.agents:
                    return True
                for id in self._live_agents() if masked else ():
                    seen, told = (obs, info) if self.single else (obs[id], info.get(id, {}))
                    masks[id] = self._read_mask(Trajectory(episode, self.agent(id), steps), seen, told)
            return False

        try:
            while steps < limit and context.in_time:
                self._patience = SLOW_START
                if self.call("step", some_steps):
                    return steps, True
        except AbortCheck:
            return 0, True
        finally:
            context.steps += steps
        return steps, False

    def call(self, name: str, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call into the environment under the watchdog, and report what it raises."""
        try:
            with self.context.watchdog.timing(name, self._patience):
                return method(*args, **kwargs)
        except (Exception, SystemExit) as error:
            if isinstance(error, ContractError) or (name == "reset" and "unexpected keyword" in str(error)):
                raise self.fault("bad-reset" if name == "reset" else "bad-step", str(error)) from error
            raise self.fault("raises", f"{name} raised {describe_error(error)}") from error

    def fault(self, kind: str, seen: str, severity: Severity | None = None) -> AbortCheck:
        """Report a finding at the current step. Raise the result if the episode cannot go on."""
        if not self._quiet:
            self.context.report(kind, seen, self.context.episode, severity=severity)
        return AbortCheck()

    def close(self) -> None:
        self._quiet = False
        with contextlib.suppress(AbortCheck):
            if self.context.copyable:  # otherwise it is the caller's own
                self.call("close", self.env.close)

    def _unflatten(self, action: JointAction) -> PyTree:
        by_agent = {agent_id: self.agent(agent_id).actions.unflatten(flat) for agent_id, flat in action.items()}
        return by_agent[None] if self.single else getattr(self.env, "by_group", dict)(by_agent)

    def _reset(self, episode: Episode) -> None:
        result = self.call("reset", self.env.reset, seed=episode.seed)
        if not isinstance(result, tuple) or len(result) != 2 or not isinstance(result[1], Mapping):
            raise self.fault("bad-reset", f"reset must return (obs, info), but gave {result!r:.200}.")
        if episode.previous is not None:
            check_aliasing(self.context, episode.previous, later=episode)
        obs, infos = ({None: part} for part in result) if self.single else result
        if not isinstance(obs, Mapping) or not (live := self._live_agents()):
            raise self.fault("bad-reset", "reset must list the agents in env.agents, and give a dict of observations.")
        self._require_keys(live, observations=obs, infos=infos)
        self._add_agents(episode, live, obs, infos)

    def _step(self, episode: Episode, obey_masks: bool) -> None:
        context, step, flat = self.context, len(episode), {}
        for agent_id in self._live_agents():
            traj = episode.trajectories[agent_id]
            flat[agent_id] = traj.agent.actions.zero if traj.ended else episode.policy(step, traj)
            if obey_masks and (mask := traj.masks[-1]) is not None and not traj.ended:
                flat[agent_id] = traj.agent.actions.make_legal(flat[agent_id], mask, step)
        given = {agent_id: self._agents[agent_id].actions.unflatten(action) for agent_id, action in flat.items()}
        if not self.single or not isinstance(given[None], np.generic):
            self._given.append(_Given(step, given, snapshot(given)))
        episode.actions.append(flat)
        began = time.perf_counter()
        context.steps += 1
        context.work += (1 + len(flat)) / 2
        result = self.call("step", self.env.step, given[None] if self.single else given)
        context.step_seconds += time.perf_counter() - began
        self._patience = 1.0
        if not isinstance(result, tuple) or len(result) != len(_RESULTS):
            wanted = "(obs, reward, terminated, truncated, info)"
            raise self.fault("bad-step", f"step must return {wanted}, not {result!r:.200}.")
        if self.single:
            self._record_step(traj, *result)
            episode.ended = traj.ended
        else:
            self._record_joint_step(episode, [id for id in flat if not episode.trajectories[id].ended], result)
        if not episode.ended and self._is_terminal and self.call("was_terminated", self._is_terminal):
            self.fault("terminated-not-done", f"was_terminated is true {when(len(episode))}, but done is false.")

    def _record_joint_step(self, episode: Episode, acted: list[AgentId], result: tuple[Any, ...]) -> None:
        if not all(isinstance(part, Mapping) for part in result):
            raise self.fault("bad-step", f"step must return five dicts by agent, but gave {result!r:.200}.")
        self._require_keys(acted, **dict(zip(_RESULTS, result, strict=True)))
        obs, rewards, terminations, truncations, infos = result
        live, trajs = self._live_agents(), episode.trajectories
        for id in acted:
            self._record_step(
                trajs[id], obs[id], rewards.get(id, 0.0), terminations[id], truncations[id], infos.get(id, {})
            )
            if id not in live and not trajs[id].ended:
                self.fault("agent-dropped", f"Agent {id!r} left env.agents {when(len(episode))} with neither flag set.")
        self._require_keys(joining := [id for id in live if id not in trajs], observations=obs)
        self._add_agents(episode, joining, obs, infos)
        if dead := [id for id in live if trajs[id].ended]:
            seen = f"Agent {dead[0]!r} finished {when(trajs[dead[0]].stop)}, but is in env.agents"
            self.fault("dead-agent-listed", f"{seen} after step {len(episode):,}.")
        episode.ended = len(dead) == len(live)

    def _add_agents(self, episode: Episode, ids: list[AgentId], obs: Mapping, infos: Mapping) -> None:
        for id in ids:
            episode.trajectories[id] = traj = Trajectory(episode, self.agent(id), len(episode))
            self._record_obs(traj, obs[id], infos.get(id, {}))
        if not self.single and not self._quiet:
            check_separate_views(self.context, episode, obs)

    def _record_step(self, traj: Trajectory, obs: Any, reward: Any, terminated: Any, truncated: Any, info: Any) -> None:
        if type(reward) is not float and np.ndim(reward) and np.asarray(reward).dtype.kind in "biuf":
            raise self.fault("bad-step", f"{self.context.spec.name}'s {vector_reward(reward)}")
        if type(reward) is not float and (np.ndim(reward) or np.asarray(reward).dtype.kind not in "biuf"):
            raise self.fault("bad-step", f"The reward{traj.agent.whose} is {reward!r:.80}, but must be one number.")
        for name, flag in (("terminated", terminated), ("truncated", truncated)):
            if not isinstance(flag, bool | np.bool_) and (np.ndim(flag) or np.asarray(flag).dtype != bool):
                abort = self.fault("bad-step", f"{name}{traj.agent.whose} is {flag!r:.80}, but must be a bool.")
                if np.size(flag) != 1:
                    raise abort
        traj.rewards.append(float(reward))
        traj.terminated, traj.truncated = bool(terminated), bool(truncated)
        self._record_obs(traj, obs, info)

    def _record_obs(self, traj: Trajectory, obs: PyTree, info: object) -> None:
        agent = traj.agent
        if not isinstance(info, dict | Mapping):
            raise self.fault("bad-step", f"The info{agent.whose} is {info!r:.80}, but must be a dict.")
        try:
            flat, dtypes = agent.observations.flatten(obs)
        except ContractError as mismatch:
            raise self.fault("obs-shape", f"{mismatch!s:.600} That was {when(traj.stop)}{agent.whose}.") from None
        if dtypes != self._dtypes.get(agent.id) and not self._quiet:
            check_dtypes(self.context, traj, self._dtypes.get(agent.id), dtypes)
            self._dtypes.setdefault(agent.id, dtypes)
        traj.flat_obs.append(flat)
        traj.returned.append(Returned(obs, info, snapshot(info) if info else {}))
        traj.masks.append(None)  # first, so that the lists stay aligned if the mask is faulty
        if agent.actions.choices and not traj.ended:
            traj.masks[-1] = self._read_mask(traj, obs, info)

    def _read_mask(self, traj: Trajectory, obs: PyTree, info: Mapping) -> np.ndarray | None:
        given = obs[MASK] if isinstance(obs, dict) and MASK in obs else info.get(MASK)
        if given is None and self._action_masks:
            given = self.call("action_masks", self._action_masks)
        if given is None:
            return None
        actions, name = traj.agent.actions, f"The action mask{traj.agent.whose}"
        mask = flat_mask(given, actions.space)
        if len(mask) != sum(actions.choices):
            raise self.fault("bad-action-mask", f"{name} has {len(mask)} entries, but the actions are {actions.space}.")
        if not all(part.any() for part in actions.split(mask)):
            raise self.fault("bad-action-mask", f"{name} allows nothing {when(traj.stop)}, yet the episode goes on.")
        return mask

    def _live_agents(self) -> list[AgentId]:
        return [None] if self.single else list(getattr(self.env, "agents", None) or ())

    def _require_keys(self, ids: list[AgentId], **results: Mapping) -> None:
        for name, result in results.items():
            if absent := [id for id in ids if id not in result]:
                step = len(self._last or ())
                abort = self.fault("agent-keys-missing", f"Agent {absent[0]!r} is absent from the {name} {when(step)}.")
                if name not in ("rewards", "infos"):
                    raise abort

    def _check_episode(self, episode: Episode, rngs_before: dict[str, object]) -> None:
        context = self.context
        if changed := next((given for given in self._given if snapshot(given.action) != given.snapshot), None):
            seen = f"The action given to step {changed.step + 1:,} was changed by {context.spec.name}."
            context.report("action-mutated", seen, episode, changed.step + 2)
        if rng := changed_global_rng(rngs_before):
            context.uses_global_rng = True
            context.report("global-rng", f"Playing an episode draws from or reseeds {rng} generator.", episode)
        if not self._quiet:
            check_numbers(context, episode)
            check_aliasing(context, episode)
        for traj in episode.trajectories.values():
            if not traj.agent.observations.achieved_goal:  # the check of goals needs every info
                del traj.returned[:-2]  # the last two are checked again after the next reset
