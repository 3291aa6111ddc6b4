"""Offscreen pictures from MuJoCo's own renderer."""

import atexit
import copy
import ctypes.util
import functools
import importlib
import os
import sys
import threading
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from worldwright.core.errors import RunError
from worldwright.envs.physics3d._layout import WHOLE_STATE
from worldwright.envs.physics3d.model import ModelDefFromXML, set_constants

WIDTH, HEIGHT = 400, 300
_MAX_GEOMS = 10_000
_NO_GL = (
    "MuJoCo cannot draw here, since OpenGL did not start ({}). On Debian or Ubuntu: "
    "apt-get install libegl1 libgl1-mesa-dri. With no display, MUJOCO_GL must be unset, egl or osmesa."
)
_lock = threading.Lock()  # a context is current on one thread
_renderers: list["_Renderer"] = []  # at most one: of the model last drawn


def picture(
    model: ModelDefFromXML, constants: Mapping[str, ArrayLike], state: np.ndarray, camera: str | None
) -> np.ndarray:
    """uint8[HEIGHT, WIDTH, 3]: one state of a model."""
    with _lock:
        try:
            context = _context()
        except Exception as error:  # each backend fails in its own ways
            raise RunError(_NO_GL.format(f"{type(error).__name__}: {error}")) from None
        with context.as_current():
            if _renderers and _renderers[0].source != (model, tuple(constants)):
                _renderers.pop().graphics.free()
            if not _renderers:
                _renderers.append(_Renderer(model, tuple(constants)))
            return _renderers[0].draw(constants, state, camera)


@functools.cache
def _context() -> Any:
    """MuJoCo's default needs a display on Linux, so there we take a backend that does not."""
    if os.environ.get("MUJOCO_GL") or sys.platform != "linux":
        backend = mujoco
    else:
        backend = importlib.import_module("mujoco.egl" if ctypes.util.find_library("EGL") else "mujoco.osmesa")
    context = backend.GLContext(WIDTH, HEIGHT)
    atexit.register(_close, context)
    return context


def _close(context: Any) -> None:
    with context.as_current():
        while _renderers:
            _renderers.pop().graphics.free()
    context.free()


class _Renderer:
    """A model's meshes and textures, loaded into the current context."""

    def __init__(self, source: ModelDefFromXML, varied: tuple[str, ...]) -> None:
        self.source, self._model = (source, varied), copy.copy(source.mj_model)
        look = self._model.vis
        look.global_.offwidth, look.global_.offheight = WIDTH, HEIGHT
        look.quality.shadowsize = min(look.quality.shadowsize, 1024)  # most machines that train draw in software
        self._data, self._scene = mujoco.MjData(self._model), mujoco.MjvScene(self._model, _MAX_GEOMS)
        mujoco.mj_forward(self._model, self._data)
        self._parts = self._model.body_weldid[self._model.geom_bodyid] > 0
        if self._parts.any():
            places = self._data.geom_xpos[self._parts]
            self._centre = places.mean(axis=0)
            reaches = np.linalg.norm(places - self._centre, axis=1) + self._model.geom_rbound[self._parts]
            self._radius = 1.4 * reaches.max()  # with room to move
        self._scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        try:
            self.graphics = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_100)
        except mujoco.FatalError as error:
            raise RunError(_NO_GL.format(error)) from None
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self.graphics)

    def draw(self, constants: Mapping[str, ArrayLike], state: np.ndarray, camera: str | None) -> np.ndarray:
        model, data = self._model, self._data
        if constants:
            set_constants(model, data, constants)
        mujoco.mj_setState(model, data, state, WHOLE_STATE)
        mujoco.mj_forward(model, data)
        everything, frame = mujoco.mjtCatBit.mjCAT_ALL, mujoco.MjrRect(0, 0, WIDTH, HEIGHT)
        mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, self._view(camera), everything, self._scene)
        mujoco.mjr_render(frame, self._scene, self.graphics)
        pixels = np.empty((HEIGHT, WIDTH, 3), np.uint8)
        mujoco.mjr_readPixels(pixels, None, frame, self.graphics)
        return pixels[::-1].copy()

    def _view(self, camera: str | None) -> mujoco.MjvCamera:
        model, view = self._model, mujoco.MjvCamera()
        mujoco.mjv_defaultFreeCamera(model, view)
        if model.ncam:
            view.type, view.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, model.camera(camera or 0).id
        elif self._parts.any():
            # It stands still until the robot has gone some way towards the edge of the picture.
            centre, now = self._centre, self._data.geom_xpos[self._parts].mean(axis=0)
            view.lookat[:] = now - np.clip(now - centre, -0.4 * self._radius, 0.4 * self._radius)
            view.distance, view.elevation = 3 * self._radius, -30
        return view
