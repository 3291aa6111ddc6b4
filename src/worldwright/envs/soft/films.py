"""Drawing an episode that `lax.scan` has played, under jax-evogym's names."""

import dataclasses
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from PIL import Image

from worldwright.core.errors import UsageError
from worldwright.core.files import write_file
from worldwright.core.types import PyTree
from worldwright.core.values import choice, positive_number, whole_number
from worldwright.drawing import animation
from worldwright.envs.soft.pictures import Camera, Style, picture, robot_quads
from worldwright.envs.soft.tasks.base import EvoGymBaseEnv
from worldwright.envs.soft.types import SUBSTEPS, PhysicsConstants, RenderInfo

_STEP_SECONDS = SUBSTEPS * PhysicsConstants().dt


class RenderStepOutput(NamedTuple):
    """What a scan collects for drawing."""

    positions: jax.Array  # float[n, 2]
    spring_rest_length: jax.Array  # float[s]
    reward: jax.Array
    done: jax.Array


@dataclasses.dataclass
class RenderConfig:
    """How `render_episode` draws. Lengths are in simulation units, of which a voxel is 0.1.

    Args:
        real_time: draw as many steps as make `fps` frames a simulated second. Otherwise one in `frame_skip`.
        target_frames: in place of either, so many frames, evenly spread.
        camera_mode: "fit_robot" follows the robot, with `camera_padding` around it. "follow" does so with a view
            that is `viewport_width` wide, and "fixed" keeps that view where the robot starts.
        camera_smoothing: how much of the way to the robot the camera goes in a frame.
        dynamic_actuator_colors: draw actuators dark when they are contracted, and pale when stretched.
        output_dir: where `save_gif` writes if it is given no path.
    """

    width: int = 600
    height: int = 300
    fps: float = 50
    real_time: bool = True
    frame_skip: int = 7
    target_frames: int | None = None
    viewport_width: float = 4.0
    camera_mode: str = "fit_robot"
    camera_padding: float = 0.3
    camera_smoothing: float = 0.18
    supersample: int = 2
    show_grid: bool = False
    show_edges: bool = True
    dynamic_actuator_colors: bool = True
    output_dir: str | Path = "renders"

    def __post_init__(self) -> None:
        for name, most in {"width": 8192, "height": 8192, "supersample": 8, "frame_skip": 2**31}.items():
            whole_number(getattr(self, name), name, 1, most)
        if self.target_frames is not None:
            whole_number(self.target_frames, "target_frames", 1)
        for name in ("fps", "viewport_width"):
            positive_number(getattr(self, name), name)
        choice(self.camera_mode, "camera_mode", ("fit_robot", "follow", "fixed"))
        if not (0 <= self.camera_smoothing <= 1 and self.camera_padding >= 0):
            raise UsageError("camera_smoothing must be from 0 to 1, and camera_padding at least 0.")


def make_render_episode_step(env: EvoGymBaseEnv) -> Callable[[PyTree, PyTree], tuple[PyTree, RenderStepOutput]]:
    """`env.step` as the body of a `lax.scan` over actions, giving what `render_episode` takes."""

    def episode_step(state: PyTree, action: jax.typing.ArrayLike) -> tuple[PyTree, RenderStepOutput]:
        _, state, reward, done = env.step(state, action)
        return state, RenderStepOutput(state.sim_state.positions, state.sim_state.spring_rest_length, reward, done)

    return episode_step


def render_episode(
    outputs: RenderStepOutput, render_info: RenderInfo, config: RenderConfig | None = None
) -> list[Image.Image]:
    """Pictures of the steps that a scan collected, up to the one that ended the episode."""
    config, positions, done = config or RenderConfig(), np.asarray(outputs.positions), np.asarray(outputs.done, bool)
    if positions.ndim != 3 or not len(positions) or positions.shape[1] <= np.max(np.asarray(render_info.corners)):
        raise UsageError(
            f"outputs.positions has shape {positions.shape}, but must be [steps, points, 2], for one episode in the "
            "world that render_info describes."
        )
    steps = int(done.argmax()) + 1 if done.any() else len(positions)
    if config.target_frames is not None:
        times = np.linspace(0, steps - 1, min(steps, config.target_frames)).round().astype(int)
    else:
        times = np.arange(
            0, steps, max(1, round(1 / (config.fps * _STEP_SECONDS))) if config.real_time else config.frame_skip
        )
    style = Style(True, config.show_grid, config.show_edges, True, config.dynamic_actuator_colors, config.supersample)
    cameras = _cameras(robot_quads(render_info, positions[times]), config)
    return [
        Image.fromarray(picture(render_info, points, camera=camera, style=style))
        for points, camera in zip(positions[times], cameras, strict=True)
    ]


def save_gif(frames: Sequence[Image.Image], path: str | Path | None = None, config: RenderConfig | None = None) -> str:
    """Write the frames as a looping GIF, making its folder, and give the path."""
    config = config or RenderConfig()
    if not len(frames):
        raise UsageError("There are no frames to save.")
    file = Path(config.output_dir, "episode.gif") if path is None else Path(path)
    animation.save_gif((np.asarray(frame)[..., :3] for frame in frames), content := io.BytesIO(), config.fps)
    file.expanduser().parent.mkdir(parents=True, exist_ok=True)
    write_file(file, content.getvalue())
    return str(file)


def _cameras(quads: np.ndarray, config: RenderConfig) -> list[Camera]:
    """One for each frame of the robot's `quads`, float[frames, voxels, 4, 2]. The zoom holds still."""
    low, high = quads.min(axis=(1, 2)).clip(-1e4, 1e6), quads.max(axis=(1, 2)).clip(-1e4, 1e6)
    centres, pixels = (low + high) / 2, np.array([config.width, config.height])
    for frame in range(1, len(centres)):
        share = 0 if config.camera_mode == "fixed" else config.camera_smoothing
        centres[frame] = centres[frame - 1] + share * (centres[frame] - centres[frame - 1])
    size = config.viewport_width * pixels / config.width
    if config.camera_mode == "fit_robot":
        reach = np.maximum(high - centres, centres - low).max(axis=0) + config.camera_padding
        size = pixels * (2 * reach / pixels).max()
    return [Camera(centre, size, (config.width, config.height)) for centre in centres]
