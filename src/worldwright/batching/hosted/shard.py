"""Stateful environments stepped one after another. It imports no JAX, so workers start quickly."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from worldwright.batching.hosted._snapshots import OVER, Snapshots
from worldwright.core.errors import ContractError, UsageError
from worldwright.core.spaces.plain import NUMBERS, elements, leaves_of, random_action, stacked, write_row
from worldwright.core.stateful import authored, has_turns, python_hook
from worldwright.sources.styles import adapted
from worldwright.sources.teams import Team

_PROBE_SECONDS = 0.05
_PROBE_STEPS = 300


class Facts(NamedTuple):
    """What a batch must know about its environment before anything is compiled."""

    info_names: tuple[str, ...]  # the numbers seen in `info` during a short trial
    step_seconds: float
    turns: bool  # whether it is a two-player game


def build(factory: Callable[[], Any]) -> gymnasium.Env[Any, Any]:
    """The environment from `factory`, in Gymnasium's form. One with several agents becomes a `Team`."""
    env = adapted(factory())
    if not isinstance(env, gymnasium.Env):
        return Team(env)
    for name in () if isinstance(env, Team) else ("observation_space", "action_space"):
        if not isinstance(getattr(env, name, None), spaces.Space):
            raise ContractError(f"{type(authored(env)).__name__} has no {name}. Set it to one of Gymnasium's spaces.")
    return env


def groups_of(env: gymnasium.Env[Any, Any]) -> dict[str, int] | None:
    return env.groups if isinstance(env, Team) else None


def probe(env: gymnasium.Env[Any, Any]) -> Facts:
    """Play briefly at random, to time a step and to see which numbers `info` holds."""
    names: set[str] = set()
    times: list[float] = []
    rng = np.random.default_rng(0)
    with contextlib.suppress(Exception):  # the real steps will report it, with their row
        if declared := python_hook(env, "info_names"):  # those that a short trial would not reach
            names.update(declared())
        obs, _ = env.reset(seed=0)
        while len(times) < _PROBE_STEPS and (len(times) < 3 or sum(times) < _PROBE_SECONDS):
            action = env.random_action(obs, rng) if isinstance(env, Team) else random_action(env.action_space, obs, rng)
            began = time.perf_counter()
            obs, _, terminated, truncated, info = env.step(action)
            times.append(time.perf_counter() - began)
            names.update(key for key, value in info.items() if isinstance(key, str) and isinstance(value, NUMBERS))
            if terminated or truncated:
                if len(times) >= 3:  # the first steps are slow, whatever the environment
                    break
                obs, _ = env.reset()
    return Facts(tuple(sorted(names)), float(np.quantile(times or [0.0], 0.25, method="lower")), has_turns(env))


class Shard:
    """Some rows of a hosted batch, in this process."""

    def __init__(self, factories: Sequence[Callable[[], Any]], first_row: int) -> None:
        self.envs = [build(factory) for factory in factories]
        if len({id(authored(env)) for env in self.envs}) < len(self.envs):
            raise UsageError("Several rows are the very same environment object. Build a new one for each row.")
        self._first_row, first = first_row, self.envs[0]
        self._space = stacked(first.observation_space, groups_of(first))
        self._action_space = stacked(first.action_space, groups_of(first))
        self._columns = [((len(self.envs), *x.shape), x.dtype) for x in leaves_of(self._space, self._space)]
        self._turns = has_turns(first)
        self._teams = [env for env in self.envs if isinstance(env, Team)]

    def probe(self) -> Facts:
        return probe(self.envs[0])

    def spaces(self) -> list[tuple[Any, Any, Any]]:
        return [(env.observation_space, env.action_space, groups_of(env)) for env in self.envs]

    def reset(self, seeds: list[int]) -> list[np.ndarray]:
        obs = self._empty()
        for row, seed in enumerate(seeds):
            self._start(obs, row, seed)
        return obs

    def step(self, actions: list[np.ndarray], info_names: tuple[str, ...]) -> list[np.ndarray]:
        """One step of n rows: the leaves of `obs`, those of `final_obs`, the numbers, and a team's standing.

        The numbers are float[n, 3 + names + turns]: reward, terminated, truncated, info (NaN where it is absent) and
        passed. The standing is float[n, 4, agents]: the fields of `Standing`.
        """
        final_obs, finished, envs, turns = self._empty(), [], self.envs, self._turns
        # A lone Box is the usual case, in which every call shows.
        plain, shape = final_obs[0], self._columns[0][0][1:] if type(self._space) is spaces.Box else None
        numbers: list[Any] = []
        for row, action in enumerate(elements(self._action_space, actions)):
            mover = turns and self._player(row)
            try:
                result = envs[row].step(action)
            except Exception as error:
                error.add_note(f"This was row {self._first_row + row} of the batch, given the action {action!r:.200}.")
                raise
            try:
                seen, reward, terminated, truncated, info = result
                numbers += (float(reward), 1.0 if terminated else 0.0, 1.0 if truncated and not terminated else 0.0)
            except (TypeError, ValueError):
                wanted = "(obs, reward, terminated, truncated, info), with one number as the reward"
                raise self._fault(row, f"step must return {wanted}, but gave {result!r:.200}") from None
            if type(seen) is np.ndarray and seen.shape == shape:
                plain[row] = seen  # at once: the environment may reuse its array
            else:
                self._write(final_obs, row, seen)
            if terminated or truncated:
                finished.append(row)
            if info_names:
                numbers += [v if isinstance(v := info.get(name), NUMBERS) else np.nan for name in info_names]
            if turns:
                numbers.append(self._player(row) != mover)
        standing = [np.array([team.standing for team in self._teams], float)] if self._teams else []
        obs = [column.copy() for column in final_obs] if finished else final_obs
        for row in finished:
            self._start(obs, row, None)
        return [*obs, *final_obs, np.array(numbers, float).reshape(len(envs), -1), *standing]

    def save(self) -> None:
        """Make where the games stand the root of the positions that `try_moves` knows."""
        self._snapshots = Snapshots(self.envs)

    def try_moves(self, positions: np.ndarray, actions: np.ndarray) -> list[np.ndarray]:
        """The observations after these moves, and float[n, 5] as `Snapshots.step` gives them."""
        obs = [np.zeros_like(column) for column in self._empty()]
        numbers = np.tile(np.array([0, True, False, False, OVER], float), (len(self.envs), 1))
        for row, (position, action) in enumerate(zip(positions.tolist(), actions.tolist(), strict=True)):
            if position != OVER:
                seen, numbers[row] = self._snapshots.step(row, position, action)
                self._write(obs, row, seen)
        return [*obs, numbers]

    def update(self, attributes: dict[str, Any]) -> None:
        for name in attributes:
            if not self.envs[0].has_wrapper_attr(name):
                raise UsageError(f"{type(authored(self.envs[0])).__name__} has no attribute `{name}` to update.")
        for env in self.envs:
            for name, value in attributes.items():
                env.set_wrapper_attr(name, value)

    def ask_first(self, question: Callable[..., Any], *arguments: Any) -> Any:
        return question(self.envs[0], *arguments)

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _start(self, obs: list[np.ndarray], row: int, seed: int | None) -> None:
        result = self.envs[row].reset(seed=seed)
        if not isinstance(result, tuple) or len(result) != 2 or not isinstance(result[1], Mapping):
            raise self._fault(row, f"reset must return (obs, info), but gave {result!r:.200}")
        self._write(obs, row, result[0])

    def _player(self, row: int) -> int:
        return int(self.envs[row].current_player())  # type: ignore[attr-defined]

    def _empty(self) -> list[np.ndarray]:
        return [np.empty(shape, dtype) for shape, dtype in self._columns]

    def _write(self, columns: list[np.ndarray], row: int, obs: Any) -> None:
        if not write_row(columns, row, self._space, obs):
            raise self._fault(row, f"observation {obs!r:.200} does not fit its space, {self._space}")

    def _fault(self, row: int, problem: str) -> ContractError:
        return ContractError(f"In row {self._first_row + row}, {type(authored(self.envs[row])).__name__}'s {problem}.")
