"""A Python goal environment's verdict on steps under other goals. It imports no JAX, as it may run in a worker."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from worldwright.core.stateful import python_hook


def judge_hosted(
    env: Any, achieved: Any, desired: Any, actual: Any, terminated: np.ndarray, info: Mapping[str, np.ndarray]
) -> list[np.ndarray]:
    """As `judge_goals`: the rewards and terminal flags of n steps."""
    columns = {name: values.tolist() for name, values in info.items()}
    infos = np.array([{name: values[i] for name, values in columns.items()} for i in range(len(terminated))])
    reward = _for_each(python_hook(env, "compute_reward"), achieved, desired, infos)
    if ends := python_hook(env, "compute_terminated"):
        fell = np.zeros_like(terminated)
        if terminated.any():
            ended = (_row(achieved, terminated), _row(actual, terminated), infos[terminated])
            fell[terminated] = _for_each(ends, *ended) == 0
        terminated = fell | (_for_each(ends, achieved, desired, infos) != 0)
    return [reward, terminated]


def _for_each(hook: Callable[..., Any], achieved: Any, desired: Any, infos: np.ndarray) -> np.ndarray:
    """`hook` on all steps at once, as Stable-Baselines3 calls it, or one by one if it was not written for that."""
    with contextlib.suppress(Exception):  # a real fault is raised again below
        if (results := np.asarray(hook(achieved, desired, infos))).shape == infos.shape:
            return results
    return np.array([hook(_row(achieved, i), _row(desired, i), info) for i, info in enumerate(infos)]).reshape(
        len(infos)
    )


def _row(goals: Any, i: Any) -> Any:
    return {name: _row(part, i) for name, part in goals.items()} if isinstance(goals, Mapping) else goals[i]
