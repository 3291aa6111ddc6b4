"""`EvoViewer`: pictures of an `EvoSim`, from a camera that can track objects."""

import time
from typing import Any

import numpy as np

from worldwright.core.errors import UsageError, suggest
from worldwright.core.values import as_array, choice, positive_number, whole_number
from worldwright.drawing.animation import Window
from worldwright.envs.soft.evogym.sim import EvoSim
from worldwright.envs.soft.pictures import RENDER_MODES, Camera, Style, picture
from worldwright.envs.soft.types import VOXEL_SIZE

_LOCKS = ("lock_x", "lock_y", "lock_width", "lock_height")
_CATCH_UP = np.array([0.1, 0.1, 0.03, 0.03])  # how much of the way to its target each of those goes in a step


class EvoViewer:
    """Draws `sim_to_view`. `pos`, the camera's centre, and `view_size` are in voxels, and `resolution` is in pixels.

    A window shows at most `target_rps` pictures a second; None sets no limit.
    """

    def __init__(
        self,
        sim_to_view: EvoSim,
        target_rps: float | None = 50,
        pos: tuple[float, float] = (12, 4),
        view_size: tuple[float, float] = (40, 20),
        resolution: tuple[int, int] = (1200, 600),
    ) -> None:
        self._sim = sim_to_view
        self._tracked: tuple[str, ...] = ()
        self._tracking: dict[str, Any] = {"padding": (5, 3), "scale": (0.2, 0.2)} | dict.fromkeys(_LOCKS, False)
        self._tracked_at: int | None = None  # the time at which the camera last moved
        self._window: Window | None = None
        self._shown: list[float] = []  # when the pictures since the last report were drawn
        self.set_target_rps(target_rps)
        self.set_pos(pos)
        self.set_view_size(view_size)
        self.set_resolution(resolution)

    def set_pos(self, pos: tuple[float, float]) -> None:
        """Centre the camera here."""
        self.pos = _pair(pos, "pos")

    def set_view_size(self, view_size: tuple[float, float]) -> None:
        """Show this width and height."""
        width, height = (positive_number(side, "Each side of view_size") for side in _pair(view_size, "view_size"))
        self.view_size = width, height

    def set_resolution(self, resolution: tuple[int, int]) -> None:
        """Draw pictures of this width and height."""
        _pair(resolution, "resolution")
        width, height = (whole_number(side, "Each side of resolution", 1, 8192) for side in resolution)
        self.resolution = width, height

    def set_target_rps(self, target_rps: float | None) -> None:
        """Set the window's pace."""
        self._fps = np.inf if target_rps is None else positive_number(target_rps, "target_rps")
        self.close()

    def track_objects(self, *objects: str) -> None:
        """Keep these objects in view. With none, the camera stays where it is put."""
        for name in objects:
            self._sim.object_pos_at_time(0, name)
        self._tracked, self._tracked_at = objects, None

    def set_tracking_settings(self, **settings: Any) -> None:
        """`padding` in voxels and `scale` as a share add room around the tracked objects, each as (x, y).

        `lock_x`, `lock_y`, `lock_width` and `lock_height` hold that part of the camera at a number, until False.
        """
        for name, value in settings.items():
            if name not in self._tracking:
                known = list(self._tracking)
                raise UsageError(f"There is no tracking setting {name!r}.{suggest(name, known)} There are {known}.")
            if name not in _LOCKS:
                _pair(value, name)
            elif value is True or not isinstance(value, int | float | np.number):
                raise UsageError(f"{name} must be a number of voxels, or False, but is {value!r:.60}.")
            elif value is not False and name in _LOCKS[2:]:
                positive_number(value, name)
        self._tracking, self._tracked_at = self._tracking | settings, None

    def render(
        self,
        mode: str = "screen",
        verbose: bool = False,
        hide_background: bool = False,
        hide_grid: bool = False,
        hide_edges: bool = False,
        hide_voxels: bool = False,
    ) -> np.ndarray | None:
        """Draw the present step: in a window for "screen" and "human", or as uint8[height, width, 3] for "img" and
        "rgb_array". `verbose` prints the pace every second."""
        choice(mode, "The render mode", RENDER_MODES)
        self._track()
        camera = Camera(VOXEL_SIZE * np.array(self.pos), VOXEL_SIZE * np.array(self.view_size), self.resolution)
        style = Style(not hide_background, not hide_grid, not hide_edges, not hide_voxels)
        frame = picture(self._sim.render_info, self._sim.moving_points(), camera=camera, style=style)
        if verbose:
            self._report()
        if mode in ("img", "rgb_array"):
            return frame
        self.show_debug_window().show(frame)
        return None

    def show_debug_window(self) -> Window:
        """Open the window, if that has not happened yet."""
        self._window = self._window or Window("worldwright", self._fps)
        return self._window

    def close(self) -> None:
        """Close the window. Drawing to the screen opens another."""
        if self._window:
            self._window.close()
            self._window = None

    hide_debug_window = close

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_window": None}

    def _track(self) -> None:
        """Move towards a view of the tracked objects, or jump there at first and after a reset."""
        if not self._tracked:
            return
        now, settings = self._sim.get_time(), self._tracking
        points = np.nan_to_num(np.hstack([self._sim.object_pos_at_time(now, name) for name in self._tracked]))
        low, high = points.min(axis=1).clip(-1e6, 1e6), points.max(axis=1).clip(-1e6, 1e6)
        size = np.maximum((high - low + 2 * np.array(settings["padding"])) * (1 + np.array(settings["scale"])), 1)
        view = np.array([*(low + high) / 2, *size])
        if self._tracked_at is not None and now >= self._tracked_at:
            view += (1 - _CATCH_UP) ** (now - self._tracked_at) * (np.array([*self.pos, *self.view_size]) - view)
        locked = np.array([settings[name] is not False for name in _LOCKS])
        view[locked] = [settings[name] for name in _LOCKS if settings[name] is not False]
        if not locked[2:].all():  # voxels stay square
            voxels_a_pixel = view[2:] / self.resolution
            view[2:] = np.array(self.resolution) * voxels_a_pixel[locked[2:] | ~locked[2:].any()].max()
        self.pos, self.view_size, self._tracked_at = (view[0], view[1]), (view[2], view[3]), now

    def _report(self) -> None:
        self._shown.append(time.monotonic())
        if (seconds := self._shown[-1] - self._shown[0]) >= 1:
            print(f"{(len(self._shown) - 1) / seconds:.0f} pictures a second")
            del self._shown[:-1]


def _pair(value: Any, name: str) -> tuple[float, float]:
    if (pair := as_array(value)).shape != (2,) or pair.dtype.kind not in "iuf" or not np.isfinite(pair).all():
        raise UsageError(f"{name} must be two numbers, (x, y), but is {value!r:.60}.")
    return float(pair[0]), float(pair[1])
