"""Stateful environments stepped one after another. It imports no JAX, so workers start quickly."""

import contextlib
import dataclasses
import inspect
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gymnasium import spaces

from worldwright.batching.hosted.snapshots import OVER, Positions
from worldwright.core.errors import ContractError, UsageError
from worldwright.core.hooks import GOAL_HOOKS, GOAL_KEYS, hook
from worldwright.core.reflection.code import may_read, mentions, unread_error
from worldwright.core.spaces.plain import MASK, elements, leaf_spaces, write_row
from worldwright.core.stateful import authored, vector_reward
from worldwright.core.types import GymEnv, PyTree
from worldwright.sources.adapters import spec_of
from worldwright.sources.batched import Masked, MaskReader, WithStates, as_batched, state_size
from worldwright.sources.infos import Counter, Numbers, Tally, is_flag, numbers_in
from worldwright.sources.precision import Parts, coarse_parts, lost_feature
from worldwright.sources.spec import EnvSpec
from worldwright.sources.teams import Team, as_one, random_actions

_PROBE_SECONDS = 0.05
_PROBE_STEPS = 300
_MASK_SEARCH_SECONDS, _MASK_SEARCH_STEPS = 2.0, 20_000
Objects: TypeAlias = dict[str, np.ndarray]  # compiled rows, for a checkpoint


class Probe(NamedTuple):
    """What a short trial shows of an environment, before anything is compiled."""

    info_absent: dict[str, float]  # the numbers seen in `info`, with what stands in for each: 0 for a flag, else NaN
    step_seconds: float
    masked: bool = False  # whether it gives an action mask outside its observations
    goals_agree: bool = True  # false if `compute_reward` does not give its steps' rewards, as under some wrappers
    lost: str = ""  # as on `EnvSpec`
    episode_steps: int = 0  # of its first episode, or as many as it played of that
    state_size: int = 0  # of PettingZoo's `state()`, where that is wanted and given


def probe(env: GymEnv, states: bool = False) -> Probe:
    """Play briefly at random, to time a step and to see which numbers `info` holds."""
    absent: dict[str, float] = {}
    times: list[float] = []
    rng, spec, goals_agree = np.random.default_rng(0), spec_of(env), True
    judge = hook(env, "compute_reward") if spec.goals and env is not env.unwrapped else None
    parallel, sizes = env.env if states and spec.groups else None, set()  # type: ignore[attr-defined]
    env, shown = as_batched(env, spec, maskable := bool(MaskReader(env, spec))), spec.batched(maskable)
    seen: list[Parts] = []
    with contextlib.suppress(Exception):  # the real steps will report it, with their row
        if declared := hook(env, "info_names"):  # those that a short trial would not reach
            absent = dict.fromkeys(declared(), np.nan)
        obs, _ = env.reset(seed=0)
        sizes.add(state_size(parallel))
        while len(times) < _PROBE_STEPS and (len(times) < 3 or sum(times) < _PROBE_SECONDS):
            action = random_actions(shown, obs, rng)
            began = time.perf_counter()
            obs, reward, terminated, truncated, info = env.step(action)
            times.append(time.perf_counter() - began)
            absent |= {name: 0.0 if is_flag(name, value) else np.nan for name, value in numbers_in(info).items()}
            sizes |= set() if terminated else {state_size(parallel)}
            seen.append(coarse_parts(shown, obs))
            if judge:
                goals_agree &= bool(
                    np.allclose(judge(*(obs[key] for key in GOAL_KEYS), info), float(reward), 1e-4, 1e-6)
                )
            if terminated or truncated:
                if len(times) >= 3:  # the first steps are slow, whatever the environment
                    break
                obs, _ = env.reset()
        if isinstance(env, Masked) and not env.reader.given and mentions(type(authored(env)), MASK):
            _play_until_masked(env, shown, rng)
    seconds, masked = np.quantile(times or [0.0], 0.25, method="lower"), isinstance(env, Masked) and env.reader.given
    lost, size = lost_feature(shown, seen), sizes.pop() if len(sizes) == 1 else 0
    return Probe(dict(sorted(absent.items())), float(seconds), masked, goals_agree, lost, len(times), size)


def _play_until_masked(env: Masked, spec: EnvSpec, rng: np.random.Generator) -> None:
    """Some environments give a mask only once it forbids something, which may be late in a rare episode."""
    obs, deadline = env.reset()[0], time.process_time() + _MASK_SEARCH_SECONDS
    for _ in range(_MASK_SEARCH_STEPS):
        if env.reader.given or time.process_time() > deadline:
            return
        obs, _, terminated, truncated, _ = env.step(random_actions(spec, obs, rng))
        if terminated or truncated:
            obs, _ = env.reset()


class Row(NamedTuple):
    """One environment as a shard steps it."""

    env: Any
    team: Any  # the `Team` within it, if it has several agents
    player: Any  # its `current_player`, if it is a game of turns
    positions: Any  # its `Positions`, if moves can be tried in it


def row_of(env: GymEnv, spec: EnvSpec, trial: Probe) -> Row:
    """`spec` is `env`'s own."""
    if isinstance(env, Team):
        env.prepare_for_batch()
    batched = as_batched(env, spec, trial.masked)
    batched = WithStates(batched, env.env) if trial.state_size else batched  # type: ignore[attr-defined]
    positions = Positions(batched) if spec.can_look_ahead else None
    return Row(batched, env if spec.groups else None, hook(env, "current_player") if spec.turns else None, positions)


class Shard:
    """Some rows of a hosted batch, in this process."""

    def __init__(self, factories: Sequence[Callable[[], Any]], first_row: int) -> None:
        self.envs: list[Any] = [as_one(factory()) for factory in factories]
        if len({id(authored(env)) for env in self.envs}) < len(self.envs):
            raise UsageError("Several rows are the very same environment object. Build a new one for each row.")
        self._first_row, self._specs = first_row, [spec_of(env) for env in self.envs]

    @classmethod
    def of(cls, rows: Sequence[Row], spec: EnvSpec, first_row: int) -> "Shard":
        """A shard of rows that another has built. `spec` is as `specs` gave it."""
        shard = object.__new__(cls)
        shard._first_row = first_row
        shard._take(rows, spec)
        return shard

    def _take(self, rows: Sequence[Row], spec: EnvSpec) -> None:
        self.rows, self.envs = rows, [row.env for row in rows]
        self._players = [row.player for row in rows] if spec.turns else []
        self._teams = [row.team for row in rows] if spec.groups else []
        self._space, self._action_space = spec.stacked_spaces
        self._columns = [((len(rows), *leaf.shape), leaf.dtype) for leaf in leaf_spaces(self._space)]
        self._lone_box = self._space.shape if type(self._space) is spaces.Box else None
        # Each row's latest readings of `info`, in this episode and in its last one.
        self._latest: list[Numbers] = [{} for _ in self.envs]
        self._last: list[Numbers] = list(self._latest)
        self._by_step, self._by_episode = Counter(), Counter()

    def ready(self) -> None:
        """Answered once the rows are built."""

    def probe(self, states: bool) -> Probe:
        return probe(self.envs[0], states)

    def specs(self, trial: Probe) -> list[EnvSpec]:
        """Take on what the trial found, and describe each row as it is now stepped."""
        rows = [row_of(env, spec, trial) for env, spec in zip(self.envs, self._specs, strict=True)]
        self._specs = [dataclasses.replace(x.batched(trial.masked), state_size=trial.state_size) for x in self._specs]
        self._take(rows, self._specs[0])
        hidden = set() if trial.goals_agree else set(GOAL_HOOKS)
        return [dataclasses.replace(spec, hooks=spec.hooks - hidden, lost=trial.lost) for spec in self._specs]

    def reset(self, seeds: list[int]) -> list[np.ndarray]:
        obs = self._empty()
        for row, seed in enumerate(seeds):
            self._start(obs, row, seed)
        return obs

    def step(self, actions: list[np.ndarray], info_absent: dict[str, float]) -> list[np.ndarray]:
        """One step of n rows: the leaves of `obs`, those of `final_obs`, the numbers, and a team's standing.

        The numbers are float[n, 3 + names + turns]: reward, terminated, truncated, those of `info_absent`, and
        passed. The standing is float[n, 4, agents]: the fields of `Standing`.
        """
        final_obs, finished, envs, players = self._empty(), [], self.envs, self._players
        plain, shape = final_obs[0], self._lone_box  # the usual case, in which every call shows
        numbers: list[Any] = []
        for row, action in enumerate(elements(self._action_space, actions)):
            mover = players and players[row]()
            try:
                result = envs[row].step(action)
            except Exception as error:
                error.add_note(f"This was row {self._first_row + row} of the batch, given the action {action!r:.200}.")
                raise
            try:
                seen, reward, terminated, truncated, info = result
                numbers += (float(reward), 1.0 if terminated else 0.0, 1.0 if truncated and not terminated else 0.0)
            except (TypeError, ValueError):
                raise self._fault(row, _wrong_result(result)) from None
            if type(seen) is np.ndarray and seen.shape == shape:
                plain[row] = seen  # at once: the environment may reuse its array
            else:
                self._write(final_obs, row, seen)
            if terminated or truncated:
                finished.append(row)
            if readings := info and numbers_in(info):
                self._latest[row].update(readings)
                if not readings.keys() <= info_absent.keys():
                    self._by_step.add(readings, readings.keys() - info_absent.keys())
            if info_absent:
                numbers += map((readings or {}).get, info_absent, info_absent.values())
            if players:
                numbers.append(players[row]() != mover)
        self._by_step.periods += len(envs)
        self._by_episode.periods += len(finished)
        standing = [np.array([team.standing for team in self._teams], float)] if self._teams else []
        obs = [column.copy() for column in final_obs] if finished else final_obs
        for row in finished:
            self._by_episode.add(self._latest[row], self._latest[row])
            self._start(obs, row, None)
        return [*obs, *final_obs, np.array(numbers, float).reshape(len(envs), -1), *standing]

    def episode_infos(self, ended: np.ndarray) -> list[Numbers]:
        return [
            dict(last if over else latest) for last, latest, over in zip(self._last, self._latest, ended, strict=True)
        ]

    def info_tallies(self) -> tuple[Tally, Tally]:
        """Since the last call: by step, the readings that `step` leaves out; and by episode, all."""
        return self._by_step.drain(), self._by_episode.drain()

    def save(self) -> None:
        """Make where the games stand the root of the positions that `try_moves` knows."""
        for row in self.rows:
            row.positions.restart()

    def try_moves(self, positions: np.ndarray, actions: np.ndarray) -> list[np.ndarray]:
        """The observations after these moves, and float[n, 5] as `Positions.step` gives them."""
        obs = [np.zeros_like(column) for column in self._empty()]
        numbers = np.tile(np.array([0, True, False, False, OVER], float), (len(self.envs), 1))
        for row, (position, action) in enumerate(zip(positions.tolist(), actions.tolist(), strict=True)):
            if position != OVER:
                seen, *numbers[row] = self.rows[row].positions.step(position, action)
                self._write(obs, row, seen)
        return [*obs, numbers]

    def update(self, attributes: dict[str, Any]) -> None:
        for name in attributes:
            if not self.envs[0].has_wrapper_attr(name):
                raise UsageError(f"{type(authored(self.envs[0])).__name__} has no attribute `{name}` to update.")
            if not _is_read(self.envs[0], name):
                raise unread_error(name, type(authored(self.envs[0])).__name__)
        for env in self.envs:
            for name, value in attributes.items():
                env.set_wrapper_attr(name, value)

    def ask_first(self, question: Callable[..., Any], *arguments: Any) -> Any:
        return question(self.envs[0], *arguments)

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _start(self, obs: list[np.ndarray], row: int, seed: int | None) -> None:
        self._last[row], self._latest[row] = self._latest[row], {}
        result = self.envs[row].reset(seed=seed)
        if not isinstance(result, tuple) or len(result) != 2 or not isinstance(result[1], Mapping):
            raise self._fault(row, f"reset must return (obs, info), but gave {result!r:.200}")
        self._write(obs, row, result[0])

    def _empty(self) -> list[np.ndarray]:
        return [np.empty(shape, dtype) for shape, dtype in self._columns]

    def _write(self, columns: list[np.ndarray], row: int, obs: PyTree) -> None:
        if not write_row(columns, row, self._space, obs):
            raise self._fault(row, f"observation {obs!r:.200} does not fit its space, {self._space}")

    def _fault(self, row: int, problem: str) -> ContractError:
        return ContractError(f"In row {self._first_row + row}, {type(authored(self.envs[row])).__name__}'s {problem}.")


def _is_read(env: Any, name: str) -> bool:
    """Whether the environment, its wrappers or the objects that they hold may read an attribute after `__init__`."""
    layers = [env, own := authored(env)]
    while (env := getattr(env, "__dict__", {}).get("env")) is not None and all(env is not x for x in layers):
        layers.append(env)
    held = [part for layer in layers for part in getattr(layer, "__dict__", {}).values()]
    if hasattr(type(getattr(type(own), name, None)), "__set__") or any(map(inspect.isfunction, held)):
        return True  # a property, or a lambda made in `__init__`
    helpers = [part for part in held if any(x is own for x in getattr(part, "__dict__", {}).values())]
    return may_read(name, map(type, layers + helpers))


def _wrong_result(result: Any) -> str:
    if isinstance(result, tuple) and len(result) == 5 and np.ndim(result[1]):
        return vector_reward(result[1]).removesuffix(".")
    wanted = "(obs, reward, terminated, truncated, info), with one number as the reward"
    return f"step must return {wanted}, but gave {result!r:.200}"
