"""One instance of the environment, played through its public interface with every result checked."""

import contextlib
import time
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from worldwright.checker.checks.episodes import check_aliasing, check_dtypes, check_numbers, check_separate_views
from worldwright.checker.generators import global_states, moved_global, seed_globals
from worldwright.checker.layouts import MASK, Actions, Misfit, Observations
from worldwright.checker.session import Session, Stop, described, when
from worldwright.checker.trials import Policy, Role, Script, Track, Trial
from worldwright.checker.values import snapshot
from worldwright.core.errors import ContractError
from worldwright.core.stateful import authored

_RESULTS = ("observations", "rewards", "terminations", "truncations", "infos")
_FLAGS = (bool, np.bool_)
SLOW_START = 3.0  # how much longer building, and the first calls, may take


class Player:
    """Plays a Gymnasium or a PettingZoo parallel environment. The first is taken as having the one agent None."""

    def __init__(self, session: Session, env: Any, patience: float = SLOW_START) -> None:
        self.session, self.env, self.single = session, env, isinstance(env, gymnasium.Env)
        self.last: Trial | None = None
        self.dtypes: dict[Any, tuple[Any, ...]] = {}  # by agent, those of its first observation
        self._roles: dict[Any, Role] = {}
        self._quiet, self._patience = False, patience
        self._is_terminal = getattr(type(env), "terminal_but_not_done", None) and env.terminal_but_not_done
        self._action_masks = self.attribute("action_masks") if self.single else None

    def role(self, agent: Any) -> Role:
        if agent not in self._roles:
            pair = self.spaces(agent)
            alike = (r for r in self._roles.values() if (r.observations.space, r.actions.space) == pair)
            twin = next(alike, None)
            self._roles[agent] = Role(agent, *(twin[1:] if twin else (Observations(pair[0]), Actions(pair[1]))))
        return self._roles[agent]

    def spaces(self, agent: Any) -> tuple[Any, Any]:
        """An agent's spaces as they are now."""
        found = []
        for name in ("observation_space", "action_space"):
            try:
                space = getattr(self.env, name) if self.single else getattr(self.env, name)(agent)
            except Exception as error:
                raise self.fault("bad-space", f"Reading its {name} gave {described(error)}") from None
            if not isinstance(space, spaces.Space):
                raise self.fault("bad-space", f"Its {name} is {space!r:.100}, which is not one of Gymnasium's spaces.")
            found.append(space)
        return found[0], found[1]

    def attribute(self, name: str) -> Any:
        """A method of the environment or of a wrapper round it, or None."""
        with contextlib.suppress(AttributeError):
            return found if callable(found := self.env.get_wrapper_attr(name)) else None
        return None

    def as_actions(self, script: Script) -> list[Any]:
        steps = [{agent: self.role(agent).actions.build(row) for agent, row in step.items()} for step in script]
        return [step[None] for step in steps] if self.single else [*map(getattr(self.env, "by_group", dict), steps)]

    def play(
        self,
        seed: int | None,
        policy: Policy,
        limit: int,
        *,
        between: Callable[[], Any] | None = None,
        quiet: bool = False,
        heed_masks: bool = True,
    ) -> Trial:
        """An episode of at most `limit` steps.

        `between` is called after the reset and each step. A `quiet` episode, whose actions may be improper,
        reports nothing but a changed action.
        """
        session, trial = self.session, Trial(seed, policy, self.last)
        self.last = session.trial = trial
        self._quiet = quiet
        self._given: list[tuple[int, Any, Any]] = []  # the actions that could be changed, with their snapshots
        if session.uses_globals and seed is not None:  # so that the other checks can still compare episodes
            seed_globals(2**31 + seed)
        before = global_states()
        try:
            self._reset(trial)
            while not trial.ended and len(trial) < limit and (session.in_time or len(trial) < 2):
                if between:
                    between()
                    session.trial = trial
                self._step(trial, heed_masks)
        except Stop as stop:
            trial.error = stop.__cause__ or stop
        self._review(trial, before)
        session.trial = None
        return trial

    def call(self, name: str, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call into the environment, under the watch."""
        watch = self.session.watch
        watch.enter(name, self._patience)
        try:
            return method(*args, **kwargs)
        except (Exception, SystemExit) as error:
            watch.call = None
            if isinstance(error, ContractError) or (name == "reset" and "unexpected keyword" in str(error)):
                raise self.fault("bad-reset" if name == "reset" else "bad-step", str(error)) from error
            raise self.fault("raises", f"{name} raised {described(error)}") from error
        finally:
            watch.call = None

    def fault(self, kind: str, seen: str, **options: Any) -> Stop:
        """Report a finding at the current step. Raise the result if the episode cannot go on."""
        if not self._quiet:
            self.session.report(kind, seen, self.session.trial, **options)
        return Stop()

    def close(self) -> None:
        self._quiet = False
        with contextlib.suppress(Stop):
            if self.session.copyable:  # otherwise it is the caller's own
                self.call("close", self.env.close)

    def _reset(self, trial: Trial) -> None:
        result = self.call("reset", self.env.reset, seed=trial.seed)
        if not isinstance(result, tuple) or len(result) != 2 or not isinstance(result[1], Mapping):
            raise self.fault("bad-reset", f"reset must return (obs, info), but gave {result!r:.200}.")
        if trial.previous is not None:
            check_aliasing(self.session, trial.previous, later=trial)
        seen, infos = ({None: part} for part in result) if self.single else result
        if not isinstance(seen, Mapping) or not (agents := self._listed()):
            raise self.fault("bad-reset", "reset must list the agents in env.agents, and give a dict of observations.")
        self._require_keys(agents, observations=seen, infos=infos)
        self._admit(trial, agents, seen, infos)

    def _step(self, trial: Trial, heed_masks: bool) -> None:
        session, number, rows = self.session, len(trial), {}
        for agent in self._listed():
            track = trial.tracks[agent]
            rows[agent] = track.role.actions.zero if track.ended else trial.policy(number, track)
            if heed_masks and (mask := track.masks[-1]) is not None and not track.ended:
                rows[agent] = track.role.actions.legal(rows[agent], mask, number)
        given = {agent: self._roles[agent].actions.build(row) for agent, row in rows.items()}
        if not self.single or not isinstance(given[None], np.generic):
            self._given.append((number, given, snapshot(given)))
        trial.script.append(rows)
        began = time.perf_counter()
        session.steps += 1
        session.work += (1 + len(rows)) / 2
        result = self.call("step", self.env.step, given[None] if self.single else given)
        session.step_seconds += time.perf_counter() - began
        self._patience = 1.0
        if not isinstance(result, tuple) or len(result) != len(_RESULTS):
            raise self.fault(
                "bad-step", f"step must return (obs, reward, terminated, truncated, info), not {result!r:.200}."
            )
        if self.single:
            self._record(track, *result)
            trial.ended = track.ended
        else:
            self._record_team(trial, [agent for agent in rows if not trial.tracks[agent].ended], result)
        if not trial.ended and self._is_terminal and self.call("was_terminated", self._is_terminal):
            self.fault("terminated-not-done", f"was_terminated is true {when(len(trial))}, but done is false.")

    def _record_team(self, trial: Trial, acted: list[Any], result: tuple[Any, ...]) -> None:
        if not all(isinstance(part, Mapping) for part in result):
            raise self.fault("bad-step", f"step must return five dicts by agent, but gave {result!r:.200}.")
        self._require_keys(acted, **dict(zip(_RESULTS, result, strict=True)))
        seen, rewards, terminations, truncations, infos = result
        listed = self._listed()
        for agent in acted:
            track, ending = trial.tracks[agent], (terminations[agent], truncations[agent])
            self._record(track, seen[agent], rewards.get(agent, 0.0), *ending, infos.get(agent, {}))
            if agent not in listed and not track.ended:
                self.fault(
                    "agent-dropped", f"Agent {agent!r} left env.agents {when(len(trial))} with neither flag set."
                )
        self._require_keys(joining := [agent for agent in listed if agent not in trial.tracks], observations=seen)
        self._admit(trial, joining, seen, infos)
        if dead := [agent for agent in listed if trial.tracks[agent].ended]:
            stop = trial.tracks[dead[0]].stop
            self.fault(
                "dead-agent-listed",
                f"Agent {dead[0]!r} finished {when(stop)}, but is in env.agents after step {len(trial):,}.",
            )
        trial.ended = len(dead) == len(listed)

    def _admit(self, trial: Trial, agents: list[Any], seen: Mapping[Any, Any], infos: Mapping[Any, Any]) -> None:
        for agent in agents:
            trial.tracks[agent] = track = Track(self.role(agent), len(trial))
            self._observe(track, seen[agent], infos.get(agent, {}))
        if not self.single and not self._quiet:
            check_separate_views(self.session, trial, seen)

    def _record(self, track: Track, obs: Any, reward: Any, terminated: Any, truncated: Any, info: Any) -> None:
        if type(reward) is not float and (np.ndim(reward) or np.asarray(reward).dtype.kind not in "biuf"):
            raise self.fault("bad-step", f"The reward{track.role.whose} is {reward!r:.80}, but must be one number.")
        for name, flag in (("terminated", terminated), ("truncated", truncated)):
            if not isinstance(flag, _FLAGS) and (np.ndim(flag) or np.asarray(flag).dtype != bool):
                stop = self.fault("bad-step", f"{name}{track.role.whose} is {flag!r:.80}, but must be a bool.")
                if np.size(flag) != 1:
                    raise stop
        track.rewards.append(float(reward))
        track.terminated, track.truncated = bool(terminated), bool(truncated)
        self._observe(track, obs, info)

    def _observe(self, track: Track, obs: Any, info: Any) -> None:
        role = track.role
        if not isinstance(info, dict | Mapping):
            raise self.fault("bad-step", f"The info{role.whose} is {info!r:.80}, but must be a dict.")
        try:
            row, dtypes = role.observations.read(obs)
        except Misfit as misfit:
            raise self.fault("obs-shape", f"{misfit!s:.600} That was {when(track.stop)}{role.whose}.") from None
        if dtypes != self.dtypes.get(role.agent) and not self._quiet:
            check_dtypes(self.session, track, self.dtypes.get(role.agent), dtypes)
            self.dtypes.setdefault(role.agent, dtypes)
        track.rows.append(row)
        track.handed_out.append((obs, info, snapshot(info) if info else {}))
        track.masks.append(None)
        if role.actions.choices and not track.ended:
            track.masks[-1] = self._mask(track, obs, info)

    def _mask(self, track: Track, obs: Any, info: Mapping[Any, Any]) -> np.ndarray | None:
        given = obs[MASK] if isinstance(obs, dict) and MASK in obs else info.get(MASK)
        if given is None and self._action_masks:
            given = self.call("action_masks", self._action_masks)
        if given is None:
            return None
        parts, actions = given if isinstance(given, tuple | list) else [given], track.role.actions
        flat = np.ravel(parts[0]) if len(parts) == 1 else np.concatenate([[], *map(np.ravel, parts)])
        mask, name = flat != 0, f"The action mask{track.role.whose}"
        if len(mask) != sum(actions.choices):
            raise self.fault("bad-action-mask", f"{name} has {len(mask)} entries, but the actions are {actions.space}.")
        if not all(part.any() for part in actions.split(mask)):
            raise self.fault("bad-action-mask", f"{name} allows nothing {when(track.stop)}, yet the episode goes on.")
        return mask

    def _listed(self) -> list[Any]:
        return [None] if self.single else list(getattr(self.env, "agents", None) or ())

    def _require_keys(self, agents: list[Any], **results: Mapping[Any, Any]) -> None:
        for name, result in results.items():
            if absent := [agent for agent in agents if agent not in result]:
                step = len(self.last or ())
                stop = self.fault("agent-keys-missing", f"Agent {absent[0]!r} is absent from the {name} {when(step)}.")
                if name not in ("rewards", "infos"):
                    raise stop

    def _review(self, trial: Trial, globals_before: dict[str, Any]) -> None:
        session = self.session
        for number, given, original in self._given:
            if snapshot(given) != original:
                seen = f"The action given to step {number + 1:,} was changed by {type(authored(self.env)).__name__}."
                session.report("action-mutated", seen, trial, number + 2)
                break
        if touched := moved_global(globals_before):
            session.uses_globals = True
            session.report("global-rng", f"Playing an episode draws from or reseeds {touched} generator.", trial)
        if not self._quiet:
            check_numbers(session, trial)
            check_aliasing(session, trial)
        for track in trial.tracks.values():
            if "['achieved_goal']" not in (part.path for part in track.role.observations.parts):
                del track.handed_out[:-2]  # the last are looked at again after the next reset
