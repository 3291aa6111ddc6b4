"""From a template to the simulator's arrays. The work is done on the host, in float64."""

import functools
import zlib
from collections.abc import Collection
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from worldwright.core.errors import UsageError
from worldwright.core.types import PyTree
from worldwright.envs.soft import types as T
from worldwright.envs.soft._contact import find_contacts
from worldwright.envs.soft.engine import no_static_voxels
from worldwright.envs.soft.lattice import BOTTOM, LEFT, RIGHT, TOP, Lattice, lattice_of, surface_of
from worldwright.envs.soft.worlds.templates import WorldTemplate, compile_world_template, is_static
from worldwright.envs.soft.worlds.voxels import CONTRACTILE, EMPTY, H_ACT, MAX_MOVING_VOXELS, V_ACT, as_structure
from worldwright.envs.soft.worlds.world import WorldObject, new_object, occupied, world_of


class BuiltWorld(NamedTuple):
    """Everything that stepping, observing and drawing a world take."""

    sim_state: T.SimState
    topology: T.SpringTopology
    constants: T.PhysicsConstants
    collision_data: T.CollisionData
    static_collider_data: T.StaticColliderData
    actuator_info: T.ActuatorInfo
    per_axis_info: T.PerAxisActuatorInfo
    deformation_info: T.DeformationInfo
    robot_point_indices: jax.Array  # int32[robot points]: in Evolution Gym's order; padding repeats the first
    robot_point_mask: jax.Array  # bool[n]: which of the state's points are the robot's
    dynamic_terrain_point_indices: jax.Array  # int32[k]: the state's other points
    fixed_terrain_sample_positions: jax.Array  # float[m, 2]: the points of terrain that never move
    render_info: T.RenderInfo
    grid_h: int
    grid_w: int


def instantiate_world(
    template: WorldTemplate, robot_override: ArrayLike | None = None, *, pad_to: tuple[int, int] | None = None
) -> BuiltWorld:
    """Build a world at rest: in float32, or in float64 if JAX's x64 is on.

    `robot_override` replaces the robot's array with another of the same shape. With `pad_to`, (rows, columns),
    all bodies up to that size give arrays of the same shapes, and the action has an entry for every cell.
    """
    if robot_override is not None:
        template = _with_robot(template, as_structure(robot_override, "robot_override"))
    return build(template, pad_to)[0]


def build(
    template: WorldTemplate, pad_to: tuple[int, int] | None, placed_later: Collection[str] = ()
) -> tuple[BuiltWorld, dict[str, np.ndarray]]:
    """Also gives each moving object's points. Objects `placed_later` have points even if they are wholly FIXED."""
    world, points, _ = build_on_host(template, pad_to, placed_later)
    plain = {name: getattr(world, name) for name in ("constants", "grid_h", "grid_w")}
    *sides, voxels = world.deformation_info
    arrays = on_device(world._replace(**dict.fromkeys(plain), deformation_info=None))  # type: ignore[arg-type]
    return arrays._replace(**plain, deformation_info=T.DeformationInfo._make([*on_device(sides), voxels])), points


class HostWorld(NamedTuple):
    """A world in NumPy's float64."""

    world: BuiltWorld
    points: dict[str, np.ndarray]  # by moving object: its points, in Evolution Gym's order
    driven: dict[str, np.ndarray]  # by moving object: int[actuators, 2], the springs that each drives


def build_on_host(
    template: WorldTemplate, pad_to: tuple[int, int] | None = None, placed_later: Collection[str] = ()
) -> HostWorld:
    pad_to = _checked_padding(pad_to)
    robot, *others = template.object_templates
    things = [robot, *(thing for thing in others if thing.name in placed_later or not is_static(thing))]
    static, static_points, static_cells = _static_geometry(tuple(thing for thing in others if thing not in things))
    parts = [lattice_of(robot, pad_to), *map(_terrain_lattice, things[1:])]
    starts = np.cumsum([0, *(len(part.positions) for part in parts)])
    shifted = [
        p._replace(order=p.order + i, ends=p.ends + i, corners=p.corners + i)
        for p, i in zip(parts, starts, strict=False)
    ]
    columns = zip(Lattice._fields, *shifted, strict=True)
    whole = Lattice._make(np.concatenate(arrays, axis=int(name == "ends")) for name, *arrays in columns)
    points = {thing.name: part.order for thing, part in zip(things, shifted, strict=True)}
    objects = np.repeat(np.arange(len(parts)), [len(part.types) for part in parts])

    index, own, padded = np.arange(starts[-1]), parts[0], pad_to is not None
    in_contact = (whole.exposed != 0) | (padded & (objects == 0))
    watched = ~np.isin(index, [point for name in placed_later for point in points[name]])
    actuators, per_axis = _actuators(own, len(whole.lengths), pad_to or robot.structure.shape, padded)
    pinned = whole.positions[whole.fixed & watched & (index >= starts[1])]
    arrays: dict[str, Any] = {
        "sim_state": _state_at_rest(whole, template.spring_stiffness_scale),
        "topology": T.SpringTopology(*whole.ends),
        "collision_data": _collision_data(whole, objects, in_contact, watched, static),
        "static_collider_data": static,
        "actuator_info": actuators,
        "per_axis_info": per_axis,
        "robot_point_indices": np.pad(own.order, (0, starts[1] - len(own.order)), constant_values=own.order[0]),
        "robot_point_mask": np.isin(index, own.order),
        "dynamic_terrain_point_indices": index[starts[1] :],
        "fixed_terrain_sample_positions": np.concatenate([static_points, pinned]),
        "render_info": T.RenderInfo._make([whole.corners, whole.types, objects, static_cells]),
    }
    deformation = T.DeformationInfo._make([own.sides[:, [TOP, BOTTOM]], own.sides[:, [LEFT, RIGHT]], len(own.types)])
    plain: dict[str, Any] = {"constants": T.PhysicsConstants(), "grid_h": template.grid_h, "grid_w": template.grid_w}
    first_springs = np.cumsum([0, *(len(part.lengths) for part in parts)])
    driven = {t.name: _driven(part) + i for t, part, i in zip(things, parts, first_springs, strict=False)}
    return HostWorld(BuiltWorld(**arrays | plain, deformation_info=deformation), points, driven)


def _driven(part: Lattice) -> np.ndarray:
    pairs = np.where((part.types == H_ACT)[:, None], part.sides[:, [TOP, BOTTOM]], part.sides[:, [LEFT, RIGHT]])
    return pairs[np.isin(part.types, (H_ACT, V_ACT))]


def on_device(arrays: PyTree) -> PyTree:
    """NumPy arrays as int32, bool and JAX's default float."""
    dtypes: dict[str, Any] = {"i": np.int32, "b": bool, "f": jax.dtypes.canonicalize_dtype(float)}
    return jax.device_put(jax.tree.map(lambda array: np.asarray(array, dtypes[array.dtype.kind]), arrays))


def _with_robot(template: WorldTemplate, structure: np.ndarray) -> WorldTemplate:
    robot, *others = template.object_templates
    if structure.shape != robot.structure.shape:
        raise UsageError(
            f"robot_override has shape {structure.shape}, but must have the robot's, {robot.structure.shape}. "
            "Fill the rest with EMPTY."
        )
    same_cells = np.array_equal(structure != EMPTY, robot.structure != EMPTY)
    robot = new_object(robot.name, structure, robot.x, robot.y, robot.get_connections() if same_cells else None)
    world = world_of([*others, robot], template.grid_w, template.grid_h)
    return compile_world_template(world, robot.name, template.spring_stiffness_scale)


def _checked_padding(pad_to: ArrayLike | None) -> tuple[int, int] | None:
    if pad_to is None:
        return None
    size = np.asarray(pad_to)
    if size.shape != (2,) or size.dtype.kind != "i" or size.min() < 1 or size.prod(dtype=float) > MAX_MOVING_VOXELS:
        raise UsageError(f"pad_to must be (rows, columns), of 1 to {MAX_MOVING_VOXELS} cells, but is {pad_to!r}.")
    return int(size[0]), int(size[1])


_terrain_lattice = functools.lru_cache(maxsize=64)(lattice_of)


@functools.lru_cache(maxsize=8)
def _static_geometry(things: tuple[WorldObject, ...]) -> tuple[T.StaticColliderData, np.ndarray, np.ndarray]:
    """The colliders, all their points, and the cells that they fill."""
    if not things:
        return no_static_voxels(), np.zeros((0, 2)), np.zeros((0, 0), bool)
    surfaces = [(surface_of(thing), thing.structure != EMPTY) for thing in things]
    y, x = np.concatenate([occupied(thing) for thing in things], axis=1)
    exposed = np.concatenate([surface.exposed[filled] for surface, filled in surfaces])
    corners = np.concatenate([surface.positions[surface.corners[filled]] for surface, filled in surfaces])
    filled, outer = np.zeros((y.max() + 1, x.max() + 1), bool), exposed != 0
    cells = np.full(filled.shape, -1)
    filled[y, x], cells[y[outer], x[outer]] = True, np.arange(outer.sum())
    signature = np.int32(zlib.crc32(corners.tobytes() + exposed.tobytes()) >> 1)
    arrays: Any = corners[outer], exposed[outer], cells, signature
    return T.StaticColliderData(*arrays), np.concatenate([surface.positions for surface, _ in surfaces]), filled


def _state_at_rest(whole: Lattice, stiffness_scale: float) -> T.SimState:
    zero, lengths = np.zeros_like(whole.positions), whole.lengths
    fields: Any = {
        "positions": whole.positions,
        "positions_last": whole.positions,
        **dict.fromkeys(("velocities", "velocities_true", "external_forces"), zero),
        "masses": zero + 1,
        "fixed": np.stack([whole.fixed] * 2, axis=1),
        "point_mask": np.isin(np.arange(len(zero)), whole.order),
        **dict.fromkeys(("spring_rest_length", "spring_rest_length_goal", "spring_init_rest_length"), lengths),
        "spring_const": whole.stiffness * stiffness_scale,
        "spring_mask": whole.stiffness > 0,
        "rigid_spring_mask": whole.rigid,
    }
    return T.SimState(**fields)


def _collision_data(
    whole: Lattice, objects: np.ndarray, kept: np.ndarray, watched: np.ndarray, static: T.StaticColliderData
) -> T.CollisionData:
    n, corners, exposed = len(whole.positions), whole.corners[kept], whole.exposed[kept]
    point_voxels, outer = np.full((n, 4), -1), np.flatnonzero(exposed)
    point_voxels[corners[outer], np.arange(4)] = outer[:, None]
    sums = np.zeros((2, n + 1, 2))
    voxels = corners, exposed, objects[kept], whole.cells[kept], point_voxels
    fields: Any = *voxels, whole.positions, watched, sums[0, :n], sums[1, :n], static.signature
    data = T.CollisionData(*fields)

    contacts = find_contacts(np, whole.positions, data, static)
    weight, point, ends, normal, depth = (column[contacts.weight != 0] for column in contacts)
    for total, amount in zip(sums, (weight, weight * depth), strict=True):
        np.add.at(total, point, amount[:, None] * normal)
        np.add.at(total, ends, -0.5 * (amount[:, None] * normal)[:, None])
    return data


def _actuators(
    robot: Lattice, springs: int, shape: tuple[int, ...], padded: bool
) -> tuple[T.ActuatorInfo, T.PerAxisActuatorInfo]:
    def pairs(codes: list[int], sides: list[int]) -> np.ndarray:
        by_cell, driving = np.full((*shape, 2), -1), np.isin(robot.types, codes)
        by_cell[*robot.cells[driving].T] = robot.sides[driving][:, sides]
        return by_cell.reshape(-1, 2)

    def tallied(*driven: np.ndarray) -> Any:
        count = np.bincount(np.ravel(driven) + 1, minlength=springs + 1)[1:]
        return *driven, count, count > 0

    either = np.maximum(pairs([H_ACT], [TOP, BOTTOM]), pairs([V_ACT], [LEFT, RIGHT]))
    per_axis = pairs([H_ACT, CONTRACTILE], [TOP, BOTTOM]), pairs([V_ACT, CONTRACTILE], [LEFT, RIGHT])
    return T.ActuatorInfo(*tallied(either[padded | (either[:, 0] >= 0)])), T.PerAxisActuatorInfo(*tallied(*per_axis))
