"""`EvoGymBase`: the base of a task that is written as a Gymnasium environment."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from worldwright.core.errors import UsageError
from worldwright.core.values import as_array, choice
from worldwright.envs.soft.evogym.sim import EvoSim
from worldwright.envs.soft.evogym.viewer import EvoViewer
from worldwright.envs.soft.pictures import RENDER_MODES, style_of
from worldwright.envs.soft.types import LEAST_ACTION, MOST_ACTION
from worldwright.envs.soft.worlds.world import EvoWorld


class EvoGymBase(gymnasium.Env[Any, Any]):
    """Holds an `EvoSim` of `world`, and a viewer. A subclass sets the spaces, and extends `reset` and `step`.

    `render_options` are the keywords of `EvoViewer.render`. Lengths are in voxels.
    """

    metadata: dict[str, Any] = {"render_modes": list(RENDER_MODES), "render_fps": 50}  # noqa: RUF012

    def __init__(
        self, world: EvoWorld, render_mode: str | None = None, render_options: Mapping[str, Any] | None = None
    ) -> None:
        style_of(render_options)
        self.render_mode = render_mode and choice(render_mode, "render_mode", RENDER_MODES)
        self._render_options = dict(render_options or {})
        self._sim = EvoSim(world)
        self._default_viewer = EvoViewer(self._sim)

    @property
    def sim(self) -> EvoSim:
        """The simulation."""
        return self._sim

    @property
    def default_viewer(self) -> EvoViewer:
        """The viewer that `render` uses."""
        return self._default_viewer

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """Seed `np_random`, and go back to time 0. It returns nothing: a subclass gives `(obs, info)`."""
        super().reset(seed=seed)
        self._sim.reset()

    def step(self, action: Mapping[str, ArrayLike]) -> Any:
        """Step with an action for each robot by name, clipped to 0.6 to 1.6. It returns whether that was unstable."""
        if not isinstance(action, Mapping):
            raise UsageError(f"EvoGymBase.step takes actions by robot, as in {{'robot': action}}, not {action!r:.60}.")
        for name, own in action.items():
            if (numbers := as_array(own)).dtype.kind in "iuf":
                own = np.minimum(np.maximum(numbers, LEAST_ACTION), MOST_ACTION)  # quicker than `clip`
            self._sim.set_action(name, own)
        unstable = self._sim.step()
        if self.render_mode in ("human", "screen"):
            self.render()
        return unstable

    def render(self) -> Any:
        """What the viewer draws in `render_mode`."""
        return self.render_mode and self._default_viewer.render(self.render_mode, **self._render_options)

    def close(self) -> None:
        """Close the viewer's window."""
        self._default_viewer.close()

    def get_time(self) -> int:
        """As on `EvoSim`, like the getters that follow."""
        return self._sim.get_time()

    def get_actuator_indices(self, robot_name: str) -> np.ndarray:
        return self._sim.get_actuator_indices(robot_name)

    def get_dim_action_space(self, robot_name: str) -> int:
        return self._sim.get_dim_action_space(robot_name)

    def pos_at_time(self, time: int) -> np.ndarray:
        return self._sim.pos_at_time(time)

    def vel_at_time(self, time: int) -> np.ndarray:
        return self._sim.vel_at_time(time)

    def object_pos_at_time(self, time: int, object_name: str) -> np.ndarray:
        return self._sim.object_pos_at_time(time, object_name)

    def object_vel_at_time(self, time: int, object_name: str) -> np.ndarray:
        return self._sim.object_vel_at_time(time, object_name)

    def object_orientation_at_time(self, time: int, object_name: str) -> float:
        return self._sim.object_orientation_at_time(time, object_name)

    def get_pos_com_obs(self, object_name: str) -> np.ndarray:
        """float[2]: the mean of an object's points."""
        return _mean(self._points(object_name))

    def get_vel_com_obs(self, object_name: str) -> np.ndarray:
        """float[2]: the mean of their velocities."""
        return _mean(self._sim.object_vel_at_time(self.get_time(), object_name))

    def get_relative_pos_obs(self, object_name: str) -> np.ndarray:
        """float[2 * points]: the x of each point, and then each y, from their mean."""
        points = self._points(object_name)
        return (points - _mean(points)[:, None]).ravel()

    def get_ort_obs(self, object_name: str) -> np.ndarray:
        """float[1]: the object's orientation."""
        return np.array([self.object_orientation_at_time(self.get_time(), object_name)])

    def get_floor_obs(
        self, object_name: str, terrain_list: Sequence[str], sight_dist: int, sight_range: float = 5
    ) -> np.ndarray | None:
        """float[2 * sight_dist + 1]: from left to right, how far below the object's centre the nearest point of the
        objects in `terrain_list` is in each column, and at most `sight_range`. None if the list is empty."""
        return self._scan(object_name, terrain_list, sight_dist, sight_range, -1)

    def get_ceil_obs(
        self, object_name: str, terrain_list: Sequence[str], sight_dist: int, sight_range: float = 5
    ) -> np.ndarray | None:
        """As `get_floor_obs`, but upwards."""
        return self._scan(object_name, terrain_list, sight_dist, sight_range, 1)

    def _points(self, name: str) -> np.ndarray:
        return self._sim.object_pos_at_time(self.get_time(), name)

    def _scan(self, name: str, terrain: Sequence[str], sight: int, reach: float, upwards: int) -> np.ndarray | None:
        x, y = _mean(self._points(name))
        if not len(terrain):
            return None
        xs, ys = np.hstack([self._points(other) for other in terrain])
        edges, distances = x + (np.arange(-sight, sight + 2)[:, None] - 0.5), upwards * (ys - y)
        seen = (xs > edges[:-1]) & (xs < edges[1:]) & (distances > 0)
        return np.where(seen, distances, reach).min(axis=1, initial=reach)


def _mean(points: np.ndarray) -> np.ndarray:
    return np.add.reduce(points, 1) / points.shape[1]  # a third of the cost of `mean`
