"""The picture of an episode that has no `render`: its image observations, or a plot of its numbers."""

from collections.abc import Iterator, Sequence, Sized

import numpy as np

from worldwright.core.types import PyTree
from worldwright.drawing.canvas import BLUE, GREEN, GREY, INK, ORANGE, RED, Canvas

_COLORS = (BLUE, ORANGE, GREEN, RED, "#8566b3", "#8c6a4f", "#d076b5", "#3aa6ad")
_MAX_POINTS = 400
_IMAGE_PIXELS = 256


def trace_frames(
    observations: PyTree, actions: PyTree, rewards: np.ndarray, times: Sequence[int]
) -> Iterator[np.ndarray]:
    """A frame for each of `times`, showing the episode up to then."""
    for leaf in _leaves(observations):
        if leaf.dtype == np.uint8 and leaf.ndim == 4 and leaf.shape[-1] in (1, 3):
            zoom = max(1, _IMAGE_PIXELS // max(leaf.shape[1:3]))
            return (leaf[t].repeat(zoom, 0).repeat(zoom, 1).repeat(3 // leaf.shape[-1], 2) for t in times)
    panels = {"observation": _columns(observations), "action": _columns(actions), "reward": _columns(rewards)}
    return (_plot(panels, time, len(rewards)) for time in times)


def _plot(panels: dict[str, np.ndarray], time: int, steps: int) -> np.ndarray:
    canvas = Canvas((-0.16 * steps, 1.04 * steps), (-0.25, len(panels)), width=420, height=330)
    for place, (name, values) in enumerate(reversed(panels.items())):
        low, high = values.min(), values.max()
        heights = place + 0.05 + 0.7 * (values - low) / (high - low or 1)
        canvas.text((0, place + 0.87), name)
        for height, label in ((0.05, low), (0.75, high))[: 1 + (high > low)]:
            canvas.line([(0, place + height), (steps, place + height)], GREY, 0.5)
            canvas.text((-0.02 * steps, place + height), f"{label:.3g}", INK, 10, "right")
        shown = np.arange(0, min(time + 1, len(values)), steps // _MAX_POINTS + 1)
        for column, color in zip(heights.T, _COLORS, strict=False):
            canvas.line(np.stack([shown, column[shown]], axis=1), color, 1.5)
    canvas.text((steps, -0.12), f"step {time} of {steps}", INK, 11, "right")
    return canvas.array()


def _columns(tree: PyTree) -> np.ndarray:
    columns = np.concatenate([leaf.reshape(len(leaf), -1) for leaf in _leaves(tree)], axis=1, dtype=float)
    return np.nan_to_num(columns[:, : len(_COLORS)], posinf=0, neginf=0)


def _leaves(tree: PyTree) -> list[np.ndarray]:
    """The arrays of numbers in `tree`. A text or a sequence stands as its length."""
    if isinstance(tree, dict | tuple):
        return [leaf for part in (tree.values() if isinstance(tree, dict) else tree) for leaf in _leaves(part)]
    return [np.array([len(x) if isinstance(x, Sized) else 0 for x in tree]) if tree.dtype == object else tree]
