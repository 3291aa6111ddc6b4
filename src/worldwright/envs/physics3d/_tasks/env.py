"""A task's file as an environment."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from worldwright.core.errors import RunError, UsageError
from worldwright.core.files import read_arrays
from worldwright.core.pytree import note, set_note
from worldwright.core.types import PyTree
from worldwright.core.values import whole_number
from worldwright.envs.physics3d._tasks import _faults
from worldwright.envs.physics3d._tasks._config import TaskConfig
from worldwright.envs.physics3d._tasks._family import SHIPPED, family_of
from worldwright.envs.physics3d._tasks._placement import parked
from worldwright.envs.physics3d._tasks._scene import compile_scene
from worldwright.envs.physics3d._tasks._task import compile_task, read_task_file, shaping_of
from worldwright.envs.physics3d.engine import wants_mjx
from worldwright.envs.physics3d.env import Physics3dEnv, World

MAX_STARTS = 1_000_000


class TaskEnv(Physics3dEnv):
    """One task of a family. Any tasks of one family share a batch and a compilation.

    Args:
        file: the task's TOML file.
        family: the family's file, if it is not beside the task or in a `families` folder beside it or its folder.
        reward: "sparse" or "shaped", in place of what the file says.
        starts: a table from `draw_starts`, or its `.npy` file. Each episode then starts from one of its rows.
        max_steps: in place of the family's horizon.
        engine: as for `Physics3dEnv`.

    Observation: qpos and qvel with parked slots zeroed; 0 or 1 for each free slot; the gripper's position; and for
    the goal's first term, subject - gripper and target - subject. Action: -1 to 1 for each actuator.
    Success does not end an episode: `info` has `success`, `success_any` and `misplaced`.
    """

    config: TaskConfig
    has_constant_features = True  # tells the checker that parked slots are meant to read 0

    def __init__(
        self,
        file: str | Path,
        *,
        family: str | Path | None = None,
        reward: str | None = None,
        starts: Any = None,
        max_steps: int | None = None,
        engine: str = "auto",
    ) -> None:
        table = read_task_file(Path(file).expanduser())
        # Words are kept outside the pytree, or tasks that differ in them could not share a batch.
        words = {"task": table.text("task"), **{key: table.text(key, "") for key in ("suite", "instruction")}}
        set_note(self, "words", words)
        shaping, own = shaping_of(table, reward), family_of(table, family)
        scene = compile_scene(own, by_geom=wants_mjx(engine))
        frozen = None if starts is None else _table_of_starts(starts, scene.mj.nq)
        limit = own.horizon if max_steps is None else max_steps
        config = TaskConfig(scene, compile_task(table, own, scene), shaping, frozen, limit)
        super().__init__(scene.model, config, engine=engine)

    @property
    def name(self) -> str:
        return note(self, "words", {}).get("task", "")

    @property
    def suite(self) -> str:
        return note(self, "words", {}).get("suite", "")

    @property
    def instruction(self) -> str:
        return note(self, "words", {}).get("instruction", "")

    @property
    def task(self) -> np.ndarray:
        """The task as numbers. `envs.update(state, task=env.task)` gives it to a batch's coming episodes."""
        return self.config.task

    def initial(self, key: jax.Array) -> World:
        world = super().initial(key)
        if not isinstance(slot := world.data.extra.misplaced, jax.core.Tracer) and slot >= 0:
            raise RunError(_faults.no_room(self.config.scene, int(slot)))
        return world

    def transition(self, world: World, action: PyTree, key: jax.Array) -> World:
        episode, active = world.data.extra, self.config.task_in(world.data).active
        world = world._replace(data=parked(self.config.scene, active, world.data))
        world = super().transition(world, action, key)
        success = self.config.goal_status(world.data)[0] & ~world.ended
        episode = episode._replace(success=success, success_any=episode.success_any | success)
        return world._replace(data=world.data.replace(extra=episode))

    def draw_starts(self, count: int, seed: int = 0) -> np.ndarray:
        """float[count, nq]: start states to keep, with `numpy.save`, and to pass as `starts`."""
        seeds = np.random.SeedSequence(whole_number(seed, "seed", 0, 2**32 - 1))
        qpos, misplaced, _ = _faults.starts(self, seeds.generate_state(whole_number(count, "count", 1, MAX_STARTS)))
        if (misplaced >= 0).any():
            raise RunError(_faults.no_room(self.config.scene, int(misplaced.max())))
        return qpos

    def find_faults(self, seed: int) -> Iterator[dict[str, Any]]:
        """For `ww.check`: also a start that cannot be drawn, and a goal met at reset or by a constant action."""
        yield from super().find_faults(seed)
        yield from _faults.find_faults(self, seed)


def shipped(task: str, **options: Any) -> TaskEnv:
    """One of the tasks of the family that comes with the library."""
    return TaskEnv(SHIPPED / "tasks" / f"{task}.toml", **options)


def _table_of_starts(starts: Any, size: int) -> np.ndarray:
    given = read_arrays(starts) if isinstance(starts, str | Path) else starts
    try:
        table = np.asarray(given, np.float32)
    except (ValueError, TypeError):
        raise UsageError(f"starts must be an array of numbers or its .npy file, but is {starts!r:.200}.") from None
    if table.ndim != 2 or table.shape[1] != size or not len(table) or not np.isfinite(table).all():
        raise UsageError(f"starts must be finite, with shape (count, {size}), but has shape {table.shape}.")
    return table
