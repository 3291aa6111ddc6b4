"""Asking a goal environment, from compiled code, what its steps would have earned under other goals."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.batching.compiled.batch import CompiledBatch
from worldwright.batching.hosted.batch import HostedBatch
from worldwright.batching.hosted.goals import judge_hosted
from worldwright.core.env import Env, as_flag, as_reward, hook
from worldwright.native.host import call_host


def judge_goals(envs: Any, state: Any, rows: jax.Array, *steps: Any) -> tuple[jax.Array, jax.Array]:
    """The reward and the terminal flag of n steps, had their goals been others.

    `rows` is the row that took each step. `steps` is, with n leading: the goal achieved, the goal to judge
    by, the goal at the time, whether the step was terminal at the time, and its info. An ending that the
    goal at the time does not explain, such as a fall, stands under any goal.
    """
    if isinstance(envs, CompiledBatch):
        return jax.vmap(lambda row, *step: _judge(envs._env_at(state, row), *step))(rows, *steps)
    if not isinstance(envs, HostedBatch) and isinstance(envs.env, Env):
        return jax.vmap(functools.partial(_judge, envs.env))(*steps)
    leaves, structure = jax.tree.flatten(steps)
    shapes = [jax.ShapeDtypeStruct(rows.shape, kind) for kind in (jnp.float32, bool)]

    def fill(inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
        outputs[0][...], outputs[1][...] = judge_hosted(envs.env, *jax.tree.unflatten(structure, inputs))

    reward, terminated = (
        envs._ask(judge_hosted, shapes, *steps) if isinstance(envs, HostedBatch) else call_host(fill, shapes, leaves)
    )
    return reward, terminated


def _judge(env: Env, achieved: Any, desired: Any, actual: Any, terminated: jax.Array, info: Any) -> tuple[Any, Any]:
    reward = as_reward(env, hook(env, "compute_reward")(achieved, desired, info))
    if (ends := hook(env, "compute_terminated")) is None:
        return reward, terminated
    now, then = (as_flag(ends(achieved, goal, info), "compute_terminated") for goal in (desired, actual))
    return reward, now | (terminated & ~then)
