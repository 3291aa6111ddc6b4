"""Templates: a world's objects in their order of simulation, checked and frozen."""

import dataclasses
from typing import Literal, NamedTuple

import numpy as np

from worldwright.core.errors import UsageError, suggest
from worldwright.core.values import choice, positive_number
from worldwright.envs.soft.worlds.voxels import EMPTY, FIXED, MAX_MOVING_VOXELS, Links
from worldwright.envs.soft.worlds.world import EvoWorld, WorldObject, world_of


class WorldTemplate(NamedTuple):
    """What `instantiate_world` builds from."""

    grid_h: int
    grid_w: int
    robot_name: str
    object_templates: tuple[WorldObject, ...]  # the robot, then the rest by name
    robot_template_index: int
    spring_stiffness_scale: float = 1.0


class WorldTemplateSet(NamedTuple):
    """A world and, if it was asked for, its mirror image."""

    primary: WorldTemplate
    mirror: WorldTemplate | None
    mirror_mode: str


def compile_world_template(
    world: EvoWorld, robot_name: str = "robot", spring_stiffness_scale: float = 1.0
) -> WorldTemplate:
    """Freeze `world`. Only the actuators of the object named `robot_name` are driven."""
    world = world_of(list(world.objects.values()), world.grid_width, world.grid_height)
    if robot_name not in world.objects:
        raise UsageError(
            f"The world has no object named {robot_name!r}.{suggest(robot_name, world.objects)} "
            f"Add one, or give one of {list(world.objects)} as robot_name."
        )
    positive_number(spring_stiffness_scale, "spring_stiffness_scale")
    robot, *others = sorted(world.objects.values(), key=lambda thing: (thing.name != robot_name, thing.name))
    moving = sum(np.count_nonzero(one.structure) for one in [robot, *others] if one is robot or not is_static(one))
    if moving > MAX_MOVING_VOXELS:
        raise UsageError(
            f"The world has {moving:,} moving voxels, and may have at most {MAX_MOVING_VOXELS:,}. Objects that are "
            "wholly FIXED do not count, so keep the ground apart from what moves."
        )
    return WorldTemplate(world.grid_height, world.grid_width, robot_name, (robot, *others), 0, spring_stiffness_scale)


def compile_world_templates(
    world: EvoWorld,
    robot_name: str = "robot",
    mirror_mode: Literal["none", "paired"] = "none",
    spring_stiffness_scale: float = 1.0,
) -> WorldTemplateSet:
    """With the mode "paired", also the world reflected left to right, for scoring one controller on both."""
    choice(mirror_mode, "mirror_mode", ("none", "paired"))
    primary = compile_world_template(world, robot_name, spring_stiffness_scale)
    if mirror_mode == "none":
        return WorldTemplateSet(primary, None, mirror_mode)
    reflected = tuple(_mirrored(thing, primary.grid_w) for thing in primary.object_templates)
    return WorldTemplateSet(primary, primary._replace(object_templates=reflected), mirror_mode)


def is_static(thing: WorldObject) -> bool:
    return bool(np.all((thing.structure == FIXED) | (thing.structure == EMPTY)))


def _mirrored(thing: WorldObject, width: int) -> WorldObject:
    links = Links(*(linked[:, ::-1] for linked in thing.links))
    x = width - thing.x - thing.structure.shape[1]
    return dataclasses.replace(thing, x=x, structure=thing.structure[:, ::-1], links=links)
