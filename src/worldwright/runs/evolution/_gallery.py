"""Pictures of an evolution."""

import io

import numpy as np
from PIL import Image

from worldwright.drawing.canvas import BLUE, INK, ORANGE, RED, Canvas
from worldwright.drawing.charts import as_png
from worldwright.envs.soft.pictures import COLORS
from worldwright.runs.evolution._genomes import Individual
from worldwright.runs.evolution._scoring import Sinking
from worldwright.runs.evolution._selection import BINS, cell_of
from worldwright.runs.reports.charts import new_axes

_ACROSS = 6


def fitness_curve(history: list[dict[str, float]], title: str) -> bytes:
    axes, generations = new_axes(title), np.arange(1, len(history) + 1)
    marker = "." if len(history) < 20 else ""
    for name, label, color in (("best", "best so far", BLUE), ("median", "median of the generation", ORANGE)):
        axes.plot(generations, [entry[name] for entry in history], color=color, label=label, marker=marker)
    axes.set(xlabel="generation")
    axes.locator_params("x", integer=True)
    axes.legend(frameon=False)
    return as_png(axes)


def gallery(ranked: list[Individual], sinkings: list[Sinking | None]) -> bytes:
    """A PNG of the bodies in order of rank, each above its rank, its return and how deep it entered the ground."""
    side, lines = max(ranked[0].body.shape), -(-len(ranked) // _ACROSS)
    canvas = Canvas((0, 1.25 * _ACROSS), (-1.5 * lines, 0), 900, 180 * lines)
    for rank, (one, sinking) in enumerate(zip(ranked, sinkings, strict=True)):
        corner = np.array([1.25 * (rank % _ACROSS) + 0.125, -1.5 * (rank // _ACROSS) - 0.125])
        for row, column in np.argwhere(one.body):
            square = corner + (np.array([column, -row]) + [[0, 0], [1, 0], [1, -1], [0, -1]]) / side  # noqa: RUF005
            canvas.polygon(square, tuple(COLORS[one.body[row, column]].tolist()), INK)
        canvas.text(corner + np.array([0.5, -1.12]), f"{rank + 1}: {one.score:.2f}", size=15, align="center")
        if sinking:
            words, color = ("rests on sinking", RED) if sinking.explains(one.score) else ("sank", INK)
            canvas.text(corner + np.array([0.5, -1.27]), f"{words} {sinking.depth:.2f}", color, 12, "center")
    Image.fromarray(canvas.array()).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def elite_map(elites: list[Individual], title: str) -> bytes:
    scores = np.full((BINS, BINS), np.nan)
    for one in elites:
        scores[cell_of(one.body)] = one.score
    axes, edges = new_axes(title), np.linspace(0, 1, BINS + 1)
    axes.grid(visible=False)
    axes.figure.colorbar(axes.pcolormesh(edges, edges, scores.T), label="return")
    axes.set(xlabel="share of the grid that is filled", ylabel="share of voxels that are actuators")
    axes.xaxis.set_major_formatter("{x:.1f}")
    return as_png(axes)
