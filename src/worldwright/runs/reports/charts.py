"""Plots of a run's metrics."""

import html
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from worldwright.drawing.canvas import BLUE, GREEN, GREY, INK, ORANGE
from worldwright.drawing.charts import as_png, new_figure, styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Rows = list[dict[str, float]]
_MOST_POINTS = 300
_OPPONENTS = {
    "versus/random": ("against random play", BLUE),
    "versus/search": ("against plain tree search", ORANGE),
    "versus/earlier": ("against itself a tenth of the run earlier", GREEN),
}


class Series(NamedTuple):
    steps: np.ndarray
    values: np.ndarray


def series(metrics: Rows, name: str) -> Series:
    """The steps at which a metric was logged, and its values there."""
    return Series(*np.array([(line["steps"], line[name]) for line in metrics if name in line], float).reshape(-1, 2).T)


def matches(metrics: Rows) -> list[str]:
    """The metrics that hold a game's results against fixed opponents."""
    return [name for name in _OPPONENTS if any(name in line for line in metrics)]


def new_axes(title: str) -> "Axes":
    """Axes for returns against steps, on a figure of their own."""
    from matplotlib.ticker import EngFormatter  # slow to import

    axes = styled(new_figure((7.2, 3.8), dpi=120).add_axes((0.11, 0.14, 0.86, 0.76)))
    axes.set_title(title, loc="left", y=1.0, color=INK, parse_math=False)
    axes.set(xlabel="environment steps", ylabel="return")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return axes


def learning_curve(metrics: Rows, title: str) -> bytes:
    """A PNG of the training episodes' returns, and of any evaluations. A game shows its matches instead."""
    axes = new_axes(title)
    axes.set_xlim(0, max([line["steps"] for line in metrics], default=1) * 1.01)
    if matches(metrics):
        for name in matches(metrics):
            label, color = _OPPONENTS[name]
            axes.plot(*series(metrics, name), marker="o", label=label, color=color)
        axes.set_ylabel("mean result, both seats")
        axes.legend(frameon=False)
        return as_png(axes)
    steps, returns = series(metrics, "return")
    axes.plot(steps, returns, color=BLUE, marker="." if len(steps) < 20 else "", label="training episodes")
    if not len(steps):
        axes.text(0.5, 0.5, "No episode ended.", transform=axes.transAxes, ha="center", color=INK)
    if (evaluations := series(metrics, "eval/return")).steps.size:
        axes.plot(*evaluations, color=ORANGE, marker="o", label="greedy evaluation")
        axes.legend(frameon=False)
    return as_png(axes)


def seed_spread(runs: list[Rows], title: str) -> bytes:
    """A PNG of several runs' returns (in a game, against random play): each run, their median, and their range."""
    axes = new_axes(title)
    curves = [series(metrics, (matches(metrics) or ["return"])[0]) for metrics in runs]
    if curves := [curve for curve in curves if curve.steps.size]:
        steps = np.unique(np.concatenate([curve.steps for curve in curves]))
        returns = np.array([np.interp(steps, *curve) for curve in curves])  # episodes end at different steps
        axes.fill_between(steps, returns.min(0), returns.max(0), color=BLUE, alpha=0.15, linewidth=0, label="range")
        axes.plot(steps, returns.T, color=BLUE, alpha=0.35, linewidth=0.6)
        axes.plot(steps, np.median(returns, axis=0), color=BLUE, linewidth=2, label="median of the seeds")
        axes.legend(frameon=False)
    else:
        axes.text(0.5, 0.5, "No episode ended.", transform=axes.transAxes, ha="center", color=INK)
    axes.set_xlim(0, max([line["steps"] for metrics in runs for line in metrics], default=1) * 1.01)
    return as_png(axes)


def sparkline(metrics: Rows, name: str) -> str:
    """A small SVG plot of one metric, with its range."""
    steps, values = (column[:: len(column) // _MOST_POINTS + 1] for column in series(metrics, name))
    low, high = values.min(), values.max()
    x, y = 58 + 177 * steps / metrics[-1]["steps"], 72 - 62 * ((values - low) / (high - low) if high > low else 0.5)
    points = " ".join(f"{a:.1f},{b:.1f}" for a, b in np.broadcast(x, y))
    return (
        f'<svg viewBox="0 0 240 82" role="img" aria-label="{html.escape(name)}">'
        f'<path d="M58 10H235M58 72H235" stroke="{GREY}" stroke-width="0.5"/>'
        f'<text x="53" y="14">{high:.3g}</text><text x="53" y="76">{low:.3g}</text>'
        f'<polyline points="{points} {points.split()[-1]}"/></svg>'
    )
