"""Stateful environments stepped one after another. It imports no JAX, so workers start quickly."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from worldwright.core._errors import ContractError, UsageError
from worldwright.traits._adapter import TraitsAdapter, has_traits

_PROBE_SECONDS = 0.05
_PROBE_STEPS = 1000
_NUMBERS = (bool, int, float, np.bool_, np.integer, np.floating)


class Facts(NamedTuple):
    """What a batch must know about its environment before anything is compiled."""

    observation_space: Any
    action_space: Any
    info_names: tuple[str, ...]  # the numbers seen in `info` during a short trial
    step_seconds: float


class Stepped(NamedTuple):
    """One step of n rows. Observations are lists of arrays, one for each leaf of the space."""

    obs: list[np.ndarray]  # [n, ...]
    final_obs: list[np.ndarray]  # [n, ...]
    reward: np.ndarray  # float[n]
    terminated: np.ndarray  # bool[n]
    truncated: np.ndarray  # bool[n]
    info: np.ndarray  # float[names, n]; NaN where a step did not give that name


def leaves_of(space: Any, value: Any) -> list[Any]:
    """The arrays in an element of `space`, in the order in which JAX flattens it."""
    if isinstance(space, spaces.Dict):
        return [leaf for key in sorted(space.keys()) for leaf in leaves_of(space[key], value[key])]
    if isinstance(space, spaces.Tuple):
        return [leaf for i, part in enumerate(space) for leaf in leaves_of(part, value[i])]
    return [value]


def _elements(space: Any, columns: list[np.ndarray]) -> list[Any]:
    """Each row's element of `space`, as a private copy. Uses up `columns`."""
    if isinstance(space, spaces.Dict):
        parts = {key: _elements(space[key], columns) for key in sorted(space.keys())}
        return [dict(zip(parts, row, strict=True)) for row in zip(*parts.values(), strict=True)]
    if isinstance(space, spaces.Tuple):
        return list(zip(*[_elements(part, columns) for part in space], strict=True))
    column = columns.pop(0)
    return column.tolist() if isinstance(space, spaces.Discrete) else list(column.astype(space.dtype))


def build(factory: Callable[[], Any]) -> gymnasium.Env[Any, Any]:
    """The environment from `factory`, in Gymnasium's form."""
    env = factory()
    if not isinstance(env, gymnasium.Env) and has_traits(env):
        return TraitsAdapter(env)
    if not isinstance(env, gymnasium.Env):
        raise UsageError(
            f"A {type(env).__name__} is not an environment. Give a ww.Env, a Gymnasium environment, a function "
            "that builds one, or anything that ww.make takes."
        )
    return env


def probe(env: gymnasium.Env[Any, Any]) -> Facts:
    """Play briefly at random, to time a step and to see which numbers `info` holds."""
    for name in ("observation_space", "action_space"):
        if not isinstance(getattr(env, name, None), spaces.Space):
            raise ContractError(f"{type(env.unwrapped).__name__} has no {name}. Set it to one of Gymnasium's spaces.")
    names: set[str] = set()
    times: list[float] = []
    env.action_space.seed(0)
    with contextlib.suppress(Exception):  # the real steps will report it, with their row
        obs, _ = env.reset(seed=0)
        while len(times) < _PROBE_STEPS and (len(times) < 3 or sum(times) < _PROBE_SECONDS):
            masked = isinstance(obs, Mapping) and "action_mask" in obs and isinstance(env.action_space, spaces.Discrete)
            action = env.action_space.sample(np.asarray(obs["action_mask"], np.int8) if masked else None)
            began = time.perf_counter()
            obs, _, terminated, truncated, info = env.step(action)
            times.append(time.perf_counter() - began)
            names.update(key for key, value in info.items() if isinstance(key, str) and isinstance(value, _NUMBERS))
            if terminated or truncated:
                break
    return Facts(env.observation_space, env.action_space, tuple(sorted(names)), float(np.median(times or [0.0])))


class Shard:
    """Some rows of a hosted batch, in this process."""

    def __init__(self, factories: Sequence[Callable[[], Any]], first_row: int) -> None:
        self.envs = [build(factory) for factory in factories]
        if len({id(env.unwrapped) for env in self.envs}) < len(self.envs):
            raise UsageError("Several rows are the very same environment object. Build a new one for each row.")
        self._first_row = first_row
        self._space = self.envs[0].observation_space

    def probe(self) -> Facts:
        return probe(self.envs[0])

    def spaces(self) -> list[tuple[Any, Any]]:
        return [(env.observation_space, env.action_space) for env in self.envs]

    def reset(self, seeds: list[int]) -> list[np.ndarray]:
        obs = self._empty()
        for row, seed in enumerate(seeds):
            self._start(obs, row, seed)
        return obs

    def step(self, actions: list[np.ndarray], info_names: tuple[str, ...]) -> Stepped:
        final_obs, rewards, terminals, cuts, infos = self._empty(), [], [], [], []
        for row, action in enumerate(_elements(self.envs[0].action_space, list(actions))):
            try:
                result = self.envs[row].step(action)
            except Exception as error:
                error.add_note(f"This was row {self._first_row + row} of the batch, given the action {action!r:.200}.")
                raise
            try:
                seen, reward, terminated, truncated, info = result
                rewards.append(float(reward))
            except (TypeError, ValueError):
                wanted = "(obs, reward, terminated, truncated, info), with one number as the reward"
                raise self._fault(row, f"step must return {wanted}, but gave {result!r:.200}") from None
            self._write(final_obs, row, seen)  # at once: the environment may reuse its array
            terminals.append(bool(terminated))
            cuts.append(bool(truncated and not terminated))
            if info_names:
                infos.append([v if isinstance(v := info.get(name), _NUMBERS) else np.nan for name in info_names])
        obs = final_obs
        if any(terminals) or any(cuts):
            obs = [column.copy() for column in final_obs]
            for row in np.flatnonzero(np.logical_or(terminals, cuts)).tolist():
                self._start(obs, row, None)
        numbers = np.array(infos, float).reshape(len(self.envs), len(info_names)).T
        return Stepped(obs, final_obs, np.array(rewards), np.array(terminals), np.array(cuts), numbers)

    def update(self, attributes: dict[str, Any]) -> None:
        for name in attributes:
            if not self.envs[0].has_wrapper_attr(name):
                raise UsageError(f"{type(self.envs[0].unwrapped).__name__} has no attribute `{name}` to update.")
        for env in self.envs:
            for name, value in attributes.items():
                env.set_wrapper_attr(name, value)

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _start(self, obs: list[np.ndarray], row: int, seed: int | None) -> None:
        result = self.envs[row].reset(seed=seed)
        if not isinstance(result, tuple) or len(result) != 2 or not isinstance(result[1], Mapping):
            raise self._fault(row, f"reset must return (obs, info), but gave {result!r:.200}")
        self._write(obs, row, result[0])

    def _empty(self) -> list[np.ndarray]:
        return [np.empty((len(self.envs), *leaf.shape), leaf.dtype) for leaf in leaves_of(self._space, self._space)]

    def _write(self, columns: list[np.ndarray], row: int, obs: Any) -> None:
        try:
            for column, leaf in zip(columns, leaves_of(self._space, obs), strict=True):
                if np.shape(leaf) != column.shape[1:]:
                    raise ValueError
                column[row] = leaf
        except (KeyError, IndexError, TypeError, ValueError):
            raise self._fault(row, f"observation {obs!r:.200} does not fit its space, {self._space}") from None

    def _fault(self, row: int, problem: str) -> ContractError:
        return ContractError(f"In row {self._first_row + row}, {type(self.envs[row].unwrapped).__name__}'s {problem}.")
