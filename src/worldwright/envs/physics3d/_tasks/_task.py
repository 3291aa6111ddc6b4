"""A task's file, as arrays whose shapes depend on its family alone."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.errors import UsageError
from worldwright.core.toml_table import Table
from worldwright.core.values import choice
from worldwright.envs.physics3d._tasks._family import Family
from worldwright.envs.physics3d._tasks._goal_names import compile_goal, scalar_joints
from worldwright.envs.physics3d._tasks._goal_text import GoalError, parse_goal
from worldwright.envs.physics3d._tasks._goals import Goal
from worldwright.envs.physics3d._tasks._scene import Scene

REWARDS = ("sparse", "shaped")
_KEYS = ("schema", "task", "family", "suite", "instruction", "goal", "active", "place", "joints", "reward", "shaping")


class Placement(NamedTuple):
    """One free slot's start, or with a leading axis all of them, in the order of the file."""

    slot: Any = -1  # among the free slots; -1 pads the table
    region: Any = -1
    on: Any = -1  # a free slot, in place of a region
    random_yaw: Any = False
    separation: Any = 0.0


class Task(NamedTuple):
    goal: Goal
    active: np.ndarray  # bool[owners]
    placements: Placement  # [free slots]
    drawn: np.ndarray  # bool[nq]: the joints that start in `ranges`
    ranges: np.ndarray  # float[nq, 2]


def packed(task: Task) -> np.ndarray:
    """A task as one array. Rows that differ in any part of it then differ in the same leaf, and compile alike."""
    return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(task)], dtype=np.float32)


def unpacked(numbers: jax.Array, like: Task) -> Task:
    leaves, structure = jax.tree.flatten(like)
    parts = jnp.split(numbers, np.cumsum([leaf.size for leaf in leaves])[:-1])
    shaped = (part.reshape(leaf.shape).astype(leaf.dtype) for part, leaf in zip(parts, leaves, strict=True))
    return jax.tree.unflatten(structure, shaped)


class Shaping(NamedTuple):
    """The reward's terms. The defaults are those of a shaped reward."""

    success_weight: float = 0.0
    goal_weight: float = 1.0
    goal_margin: float = 0.3
    reach_weight: float = 0.5
    reach_margin: float = 0.3


def read_task_file(file: Path) -> Table:
    table = Table.read(file)
    if "task" not in table and "robot" in table:
        raise UsageError(f"{file} describes a family. Give one of its tasks: a file with `task` and `goal`.")
    table.allow(*_KEYS)
    return table


def compile_task(table: Table, family: Family, scene: Scene) -> Task:
    named = [table.among("active", name, family.slots, "a slot") for name in table.texts("active", list(family.slots))]
    active = [0, *map(scene.owners.index, named)]
    text = table.text("goal")
    try:
        goal = compile_goal(parse_goal(text), family, scene, active)
    except GoalError as error:
        start = max(0, error.column - 50)
        excerpt = "".join(" " if c.isspace() else c for c in text[start : start + 100])
        pointer = f"\n  {excerpt}\n  {' ' * (error.column - start)}^"
        raise table.error("goal", f"at character {error.column + 1} {error}{pointer}") from None
    mask = np.isin(np.arange(len(scene.owners)), active)
    return Task(goal, mask, _placements(table, family, scene, named), *_joints(table.table("joints"), scene))


def shaping_of(table: Table, reward: str | None) -> Shaping:
    """The file's weights, for the kind of reward that the caller, or else the file, asks for."""
    entry = table.table("shaping")
    entry.allow(*Shaping._fields)
    shaping = Shaping(*(entry.number(name, default, least=0) for name, default in Shaping()._asdict().items()))
    for term in ("goal", "reach"):
        if getattr(shaping, f"{term}_weight") > 0 and getattr(shaping, f"{term}_margin") == 0:
            raise entry.error(f"{term}_margin", f"is 0, so the term never pays. Raise it, or set {term}_weight = 0.")
    own = table.choice("reward", REWARDS, "a kind of reward", "shaped" if "shaping" in table else "sparse")
    if choice(own if reward is None else reward, "reward", REWARDS) == "shaped":
        return shaping
    return shaping._replace(success_weight=1.0, goal_weight=0.0, reach_weight=0.0)


def _placements(table: Table, family: Family, scene: Scene, active: list[str]) -> Placement:
    free = [name for name, slot in family.slots.items() if slot.free]
    rows: dict[str, Placement] = {}
    for entry in table.tables("place"):
        entry.allow("slot", "region", "on", "random_yaw", "separation")
        name = entry.choice("slot", free, "a free slot")
        if name in rows or name not in active:
            problem = "is placed already. Remove one" if name in rows else "is parked. Add it to `active`"
            raise entry.error("slot", f"names {name!r}, which {problem}.")
        if ("region" in entry) == ("on" in entry):
            raise entry.error("", "needs either `region` or `on`, and not both.")
        row = Placement(free.index(name), -1, -1, entry.flag("random_yaw", False), entry.number("separation", 0, 0))
        if "on" in entry:
            rows[name] = row._replace(on=free.index(entry.choice("on", rows, "a slot that is placed before it")))
            continue
        region = list(family.regions).index(entry.choice("region", family.regions, "a region"))
        owner = scene.region_owner[region]
        if owner and ((carrier := scene.owners[owner]) not in active or (carrier in free and carrier not in rows)):
            raise entry.error(
                "region", f"lies on the slot {carrier!r}, which must be active, and placed first if free."
            )
        rows[name] = row._replace(region=region)
    if unplaced := [name for name in active if name in free and name not in rows]:
        raise table.error("place", f"has no entry for {unplaced[0]!r}, which is active. Place it, or park it.")
    padded = [*rows.values(), *[Placement()] * (len(free) - len(rows))]
    dtypes = (np.int32, np.int32, np.int32, bool, np.float32)
    return Placement(*(np.array([row[field] for row in padded], dtype) for field, dtype in enumerate(dtypes)))


def _joints(table: Table, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    mj, joints = scene.mj, scalar_joints(scene.mj)
    drawn, ranges = np.zeros(mj.nq, bool), np.zeros((mj.nq, 2), np.float32)
    for name in table.values:
        joint, (low, high) = joints[table.among(name, name, joints, "a hinge or a slide")], table.numbers(name, 2)
        least, most = mj.jnt_range[joint] if mj.jnt_limited[joint] else (-np.inf, np.inf)
        if not least - 1e-3 <= low <= high <= most + 1e-3:
            raise table.error(name, f"must be [low, high] within the joint's range, {least:.4g} to {most:.4g}.")
        drawn[mj.jnt_qposadr[joint]], ranges[mj.jnt_qposadr[joint]] = True, (low, high)
    return drawn, ranges
