"""Plots of a run's metrics."""

import html
from typing import Any

import numpy as np

from worldwright.drawing.canvas import BLUE, GREEN, GREY, INK, ORANGE
from worldwright.drawing.charts import as_png, new_figure, styled

Rows = list[dict[str, float]]
_MOST_POINTS = 300
_OPPONENTS = {
    "versus/random": ("against random play", BLUE),
    "versus/search": ("against plain tree search", ORANGE),
    "versus/earlier": ("against itself a tenth of the run earlier", GREEN),
}


def series(rows: Rows, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The steps at which a metric was read, and its values there."""
    steps, values = np.array([(row["steps"], row[name]) for row in rows if name in row], float).reshape(-1, 2).T
    return steps, values


def matches(rows: Rows) -> list[str]:
    """The metrics that hold a game's results against fixed opponents."""
    return [name for name in _OPPONENTS if any(name in row for row in rows)]


def new_axes(title: str) -> Any:
    """Axes for returns against steps, on a figure of their own."""
    from matplotlib.ticker import EngFormatter  # slow to import

    axes = styled(new_figure((7.2, 3.8), dpi=120).add_axes((0.11, 0.14, 0.86, 0.76)))
    axes.set_title(title, loc="left", y=1.0, color=INK, parse_math=False)
    axes.set(xlabel="environment steps", ylabel="return")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return axes


def learning_curve(rows: Rows, title: str) -> bytes:
    """A PNG of the training episodes' returns, and of any evaluations. A game shows its matches instead."""
    axes = new_axes(title)
    axes.set_xlim(0, max([row["steps"] for row in rows], default=1) * 1.01)
    if matches(rows):
        for name in matches(rows):
            axes.plot(*series(rows, name), marker="o", label=_OPPONENTS[name][0], color=_OPPONENTS[name][1])
        axes.set_ylabel("mean result, both seats")
        axes.legend(frameon=False)
        return as_png(axes)
    steps, returns = series(rows, "return")
    axes.plot(steps, returns, color=BLUE, marker="." if len(steps) < 20 else "", label="training episodes")
    if not len(steps):
        axes.text(0.5, 0.5, "No episode ended.", transform=axes.transAxes, ha="center", color=INK)
    if len((evaluations := series(rows, "eval/return"))[0]):
        axes.plot(*evaluations, color=ORANGE, marker="o", label="greedy evaluation")
        axes.legend(frameon=False)
    return as_png(axes)


def seed_spread(runs: list[Rows], title: str) -> bytes:
    """A PNG of several runs' returns (in a game, against random play): each run, their median, and their range."""
    axes = new_axes(title)
    if curves := [curve for rows in runs if len((curve := series(rows, (matches(rows) or ["return"])[0]))[0])]:
        steps = np.unique(np.concatenate([own for own, _ in curves]))
        returns = np.array([np.interp(steps, *curve) for curve in curves])  # episodes end at different steps
        axes.fill_between(steps, returns.min(0), returns.max(0), color=BLUE, alpha=0.15, linewidth=0, label="range")
        axes.plot(steps, returns.T, color=BLUE, alpha=0.35, linewidth=0.6)
        axes.plot(steps, np.median(returns, axis=0), color=BLUE, linewidth=2, label="median of the seeds")
        axes.legend(frameon=False)
    else:
        axes.text(0.5, 0.5, "No episode ended.", transform=axes.transAxes, ha="center", color=INK)
    axes.set_xlim(0, max([row["steps"] for rows in runs for row in rows], default=1) * 1.01)
    return as_png(axes)


def sparkline(rows: Rows, name: str) -> str:
    """A small SVG plot of one metric, with its range."""
    steps, values = (column[:: len(column) // _MOST_POINTS + 1] for column in series(rows, name))
    low, high = values.min(), values.max()
    x, y = 58 + 177 * steps / rows[-1]["steps"], 72 - 62 * ((values - low) / (high - low) if high > low else 0.5)
    points = " ".join(f"{a:.1f},{b:.1f}" for a, b in np.broadcast(x, y))
    return (
        f'<svg viewBox="0 0 240 82" role="img" aria-label="{html.escape(name)}">'
        f'<path d="M58 10H235M58 72H235" stroke="{GREY}" stroke-width="0.5"/>'
        f'<text x="53" y="14">{high:.3g}</text><text x="53" y="76">{low:.3g}</text>'
        f'<polyline points="{points} {points.split()[-1]}"/></svg>'
    )
