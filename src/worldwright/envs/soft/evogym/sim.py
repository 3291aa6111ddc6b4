"""`EvoSim`: a world that is stepped in place, and remembers every step."""

import numpy as np
from numpy.typing import ArrayLike

from worldwright.core.errors import UsageError, suggest
from worldwright.core.values import as_array
from worldwright.envs.soft.building import build_on_host
from worldwright.envs.soft.engine import HostEngine
from worldwright.envs.soft.lattice import surface_of
from worldwright.envs.soft.observations import orientation
from worldwright.envs.soft.types import VOXEL_SIZE, RenderInfo
from worldwright.envs.soft.worlds.templates import compile_world_template, is_static
from worldwright.envs.soft.worlds.voxels import H_ACT, V_ACT
from worldwright.envs.soft.worlds.world import EvoWorld, WorldObject

_POSITIONS, _VELOCITIES = 0, 1
_WHOLE = (int, np.integer)


class EvoSim:
    """The simulation of `world` as it now stands, in float64. Every object with an actuator is a robot.

    Positions and velocities are float[2, points], in voxels, for any step since the reset.
    """

    VOXEL_SIZE = VOXEL_SIZE

    def __init__(self, world: EvoWorld) -> None:
        if not isinstance(world, EvoWorld) or not world.objects:
            raise UsageError(f"EvoSim takes an EvoWorld that has an object, but got {world!r:.60}.")
        first = min(world.objects.values(), key=lambda thing: (not _has_actuator(thing), is_static(thing), thing.name))
        template = compile_world_template(world, first.name)
        things = sorted(template.object_templates, key=lambda thing: (not _has_actuator(thing), thing.name))
        simulated = sorted(things, key=lambda thing: thing.name != first.name)
        built, points, driven = build_on_host(template._replace(object_templates=tuple(simulated)))

        self._actuators = {one.name: _actuator_cells(one) for one in things if _has_actuator(one)}
        self._springs = {name: driven[name].ravel() for name in self._actuators}
        # By name, in Evolution Gym's order: where a moving object's points are, or a static one's points themselves.
        self._points: dict[str, slice | np.ndarray] = {
            one.name: _span(points[one.name]) if one.name in points else surface_of(one).positions for one in things
        }
        state, robots = built.sim_state, len(self._actuators)
        self._engine = HostEngine(state, built.topology, built.collision_data, built.static_collider_data, robots)
        self._natural = np.asarray(state.spring_init_rest_length)
        # By robot: its springs' natural lengths, and how many actuators share each.
        self._driven = {name: (self._natural[own], np.bincount(own)[own]) for name, own in self._springs.items()}
        self._goals = self._natural.copy()
        self._history = [self._engine.at_rest]
        self.render_info: RenderInfo = built.render_info

    def reset(self) -> None:
        """Go back to time 0. As in Evolution Gym, each robot keeps its last action until it is given another."""
        self.revert(0)

    def revert(self, time: int) -> None:
        """Go back to an earlier step, and forget those after it."""
        del self._history[self._checked_time(time) + 1 :]

    def set_action(self, robot_name: str, action: ArrayLike) -> None:
        """The length for each actuator to aim for, over its natural one, top row first. It is not clipped."""
        wanted, springs = self.get_dim_action_space(robot_name), self._springs[robot_name]
        if (given := as_array(action)).dtype.kind not in "iuf" or given.size != wanted:
            got = f"has {given.size}" if given.dtype.kind in "iuf" else f"is {action!r:.60}"
            raise UsageError(f"The action for {robot_name!r} needs {wanted} numbers, one for each actuator, but {got}.")
        natural, sharing = self._driven[robot_name]
        self._goals[springs] = natural * (np.bincount(springs, given.repeat(2))[springs] / sharing)

    def step(self) -> bool:
        """Take a step. If a robot folds into itself, the step is not taken, and the result is true."""
        motion, unstable = self._engine.step(self._history[-1], self._goals, first=len(self._history) == 1)
        if not unstable:
            self._history.append(motion)
        return unstable

    def get_time(self) -> int:
        """The number of steps since the reset."""
        return len(self._history) - 1

    def get_actuator_indices(self, robot_name: str) -> np.ndarray:
        """The actuators' cells in the robot's array, as `row * W + column`."""
        self.get_dim_action_space(robot_name)
        return self._actuators[robot_name].copy()

    def get_dim_action_space(self, robot_name: str) -> int:
        """The number of the robot's actuators."""
        if robot_name not in self._actuators:
            why = (
                " That object has no actuator."
                if robot_name in self._points
                else suggest(str(robot_name), self._actuators)
            )
            raise UsageError(f"There is no robot named {robot_name!r}.{why} The robots are {list(self._actuators)}.")
        return len(self._actuators[robot_name])

    def pos_at_time(self, time: int) -> np.ndarray:
        """Where every point was: those of the robots by name, then those of the other objects."""
        return np.hstack([self.object_pos_at_time(time, name) for name in self._points])

    def vel_at_time(self, time: int) -> np.ndarray:
        """Every point's velocity, in the order of `pos_at_time`."""
        return np.hstack([self.object_vel_at_time(time, name) for name in self._points])

    def object_pos_at_time(self, time: int, object_name: str) -> np.ndarray:
        """Where an object's points were."""
        return self._motion(time, object_name, _POSITIONS).T / VOXEL_SIZE

    def object_vel_at_time(self, time: int, object_name: str) -> np.ndarray:
        """The velocities of an object's points."""
        return self._motion(time, object_name, _VELOCITIES).T / VOXEL_SIZE

    def object_orientation_at_time(self, time: int, object_name: str) -> float:
        """How far an object had turned anticlockwise since time 0, from 0 to 2π."""
        now, first = (self._motion(when, object_name, _POSITIONS) for when in (time, 0))
        return float(orientation(now, first, np.ones(len(now), bool), np))  # type: ignore[arg-type]

    def moving_points(self) -> np.ndarray:
        """float[n, 2]: the present positions that `render_info` describes, in simulation units."""
        return self._history[-1][_POSITIONS].copy()

    def _motion(self, time: int, name: str, part: int) -> np.ndarray:
        motion = self._history[self._checked_time(time)]
        if (points := self._points.get(name)) is None:
            near = suggest(str(name), self._points)
            raise UsageError(f"There is no object named {name!r}.{near} The objects are {list(self._points)}.")
        if isinstance(points, slice):
            return motion[part, points]
        return points if part == _POSITIONS else np.zeros_like(points)

    def _checked_time(self, time: int) -> int:
        if not (isinstance(time, _WHOLE) and 0 <= time < len(self._history)):
            raise UsageError(f"There is no time {time!r}. Give a whole number of steps from 0 to {self.get_time()}.")
        return int(time)


def _actuator_cells(thing: WorldObject) -> np.ndarray:
    return np.flatnonzero(np.isin(thing.structure, (H_ACT, V_ACT))).astype(np.int32)


def _has_actuator(thing: WorldObject) -> bool:
    return bool(_actuator_cells(thing).size)


def _span(points: np.ndarray) -> slice:
    return slice(points[0], points[-1] + 1)
