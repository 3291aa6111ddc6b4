"""Steps of a goal task, judged again under other goals. It imports no JAX, as it may run in a worker."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from worldwright.core.hooks import hook
from worldwright.core.types import GymEnv, PyTree
from worldwright.sources.infos import nested


class GoalSteps(NamedTuple):
    """n steps to judge again. An ending that the goal at the time does not explain, such as a fall, still stands."""

    achieved: PyTree  # [n, ...]: the goal that each step reached
    desired: PyTree  # the goal to judge it by
    actual: PyTree  # the goal at the time
    terminated: Any  # bool[n]: at the time
    info: dict[str, Any]


def relabel_stateful(env: GymEnv, steps: GoalSteps) -> list[np.ndarray]:
    """The rewards and terminal flags that a stateful environment gives these steps."""
    columns, terminated = {name: values.tolist() for name, values in steps.info.items()}, steps.terminated
    infos = np.array([nested({name: values[i] for name, values in columns.items()}) for i in range(len(terminated))])
    reward = _for_each(hook(env, "compute_reward"), steps.achieved, steps.desired, infos)
    if ends := hook(env, "compute_terminated"):
        fell = np.zeros_like(terminated)
        if terminated.any():
            ended = (_row(steps.achieved, terminated), _row(steps.actual, terminated), infos[terminated])
            fell[terminated] = _for_each(ends, *ended) == 0
        terminated = fell | (_for_each(ends, steps.achieved, steps.desired, infos) != 0)
    return [reward, terminated]


def _for_each(judge: Callable[..., Any], achieved: Any, desired: Any, infos: np.ndarray) -> np.ndarray:
    """`judge` on all steps at once, as Stable-Baselines3 calls it, or one by one if it was not written for that."""
    with contextlib.suppress(Exception):  # a real fault is raised again below
        if (results := np.asarray(judge(achieved, desired, infos))).shape == infos.shape:
            return results
    return np.array([judge(_row(achieved, i), _row(desired, i), info) for i, info in enumerate(infos)]).reshape(
        len(infos)
    )


def _row(goals: Any, i: Any) -> Any:
    return {name: _row(part, i) for name, part in goals.items()} if isinstance(goals, Mapping) else goals[i]
