"""The parts of a built scene that users do not change."""

from typing import NamedTuple

import numpy as np

from worldwright.drawing.canvas import Color
from worldwright.envs.physics2d._solver.records import Corner, Outline
from worldwright.envs.physics2d._solver.step import Step
from worldwright.native.backend import Engine


class Design(NamedTuple):
    """The static part, which is compiled in."""

    bodies: tuple[str, ...]
    joints: tuple[str, ...]
    colors: tuple[Color, ...]
    ground: bool
    step: Step
    engine: Engine


class Geometry(NamedTuple):
    """Sizes and places. They are traced under `jit`, so scenes that differ only in these share a batch."""

    outlines: Outline  # [shapes]
    corners: Corner  # [corners]
    centers: np.ndarray  # [bodies, 2]: the centre of mass in the body's own frame
    positions: np.ndarray  # [bodies, 2]: where that starts
    angles: np.ndarray  # [bodies]
    anchors: np.ndarray  # [joints, 2, 2]
    references: np.ndarray  # [joints]
