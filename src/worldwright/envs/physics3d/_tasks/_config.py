"""The hooks that every task shares. A task is only the data that they read."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.keys import uniform
from worldwright.core.types import PyTree
from worldwright.envs.physics3d._tasks._goals import evaluate_goal
from worldwright.envs.physics3d._tasks._placement import draw_start, parked
from worldwright.envs.physics3d._tasks._scene import Scene
from worldwright.envs.physics3d._tasks._task import Shaping, Task, packed, unpacked
from worldwright.envs.physics3d.config import Physics3dEnvConfig, Result
from worldwright.envs.physics3d.data import Data, Model


class Episode(NamedTuple):
    """The data's `extra`."""

    task: jax.Array  # packed, as it was at the reset, so that a change of task waits for the next one
    misplaced: jax.Array  # int32[]: the free slot that found no room, or -1
    success: jax.Array  # bool[]: the goal holds
    success_any: jax.Array  # bool[]: it has held after some step


class TaskConfig(Physics3dEnvConfig):
    normalized_actions = sync_kinematics = True
    static = ("_form",)

    def __init__(self, scene: Scene, task: Task, shaping: Shaping, starts: np.ndarray | None, max_steps: int) -> None:
        self.scene, self.task, self.shaping, self.starts = scene, packed(task), shaping, starts
        self._form = jax.tree.map(np.zeros_like, task)
        self.frame_skip, self.max_steps = scene.frame_skip, max_steps

    def reset(self, model: Model, data: Data, key: jax.Array) -> Data:
        task, no = unpacked(jnp.asarray(self.task), self._form), jnp.zeros((), bool)
        if self.starts is None:
            data, misplaced = draw_start(self.scene, task, model, data, key)
        else:
            row = (uniform(key, 1)[0] * len(self.starts)).astype(int)
            data, misplaced = data.replace(qpos=jnp.asarray(self.starts)[row]), jnp.int32(-1)
        return parked(self.scene, task.active, data).replace(extra=Episode(jnp.asarray(self.task), misplaced, no, no))

    def task_in(self, data: Data) -> Task:
        return unpacked(data.extra.task, self._form)

    def goal_status(self, data: Data) -> tuple[jax.Array, jax.Array]:
        """Whether the goal holds, and its shortfall."""
        return evaluate_goal(self.task_in(data).goal, self.scene.view(data), self.scene.regions)

    def reward_and_done(self, model: Model, data: Data, memo: PyTree, action: PyTree, step: jax.Array) -> Result:
        (holds, shortfall), weights = self.goal_status(data), self.shaping
        _, to_subject, _ = self._offsets(data)
        reward = (
            weights.success_weight * holds
            + weights.goal_weight * _closeness(shortfall, weights.goal_margin)
            + weights.reach_weight * _closeness(jnp.linalg.norm(to_subject), weights.reach_margin)
        )
        failed = data.extra.misplaced >= 0
        return jnp.where(failed, 0, reward), failed

    def observe(self, model: Model, data: Data) -> jax.Array:
        active, scene = self.task_in(data).active, self.scene
        state = [jnp.where(active[scene.qpos_owner], data.qpos, 0), jnp.where(active[scene.dof_owner], data.qvel, 0)]
        return jnp.concatenate([*state, active[scene.movables.owner].astype(float), *self._offsets(data)])

    def info(self, model: Model, data: Data, memo: PyTree, action: PyTree, step: jax.Array) -> dict[str, jax.Array]:
        episode = data.extra
        return {"success": episode.success, "success_any": episode.success_any, "misplaced": episode.misplaced >= 0}

    def _offsets(self, data: Data) -> list[jax.Array]:
        """The gripper's position, then subject - gripper and target - subject for the goal's first term."""
        points, first = self.scene.view(data).points, self.task_in(data).goal.predicates
        gripper, subject, target = points[self.scene.gripper], points[first.subject[0]], points[first.target[0]]
        return [gripper, subject - gripper, target - subject]


def _closeness(distance: jax.Array, margin: float) -> jax.Array:
    return 0.1 ** jnp.square(distance / jnp.maximum(margin, 1e-9))
