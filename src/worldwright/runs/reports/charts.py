"""Plots of a run's metrics."""

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from worldwright.drawing.canvas import BLUE, GREEN, GREY, INK, ORANGE
from worldwright.drawing.charts import as_png, new_figure, styled
from worldwright.drawing.pages import Html, tag

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Rows = list[dict[str, float]]
_MOST_POINTS, _MOST_BARS, _MOST_GROUPS = 300, 25, 4
_LEVEL_STYLES = (ORANGE, "-."), (INK, ":"), (GREEN, "--")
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


def groups_in(metrics: Rows, prefix: str = "return/") -> list[str]:
    """The groups that have a metric with this prefix."""
    names = dict.fromkeys(name for line in metrics for name in line if name.startswith(prefix))
    return [name.removeprefix(prefix) for name in names]


def of_group(metrics: Rows, group: str) -> Rows:
    """The rows as one group sees them: its own metrics in the place of those of all agents."""
    shared, suffix = ("steps", "seconds", "episodes"), f"/{group}"
    if not groups_in(metrics):  # it is the only one
        return [{name.removesuffix(suffix): x for name, x in line.items()} for line in metrics]
    return [
        {k.removesuffix(suffix): x for k, x in line.items() if k in shared or k.endswith(suffix)} for line in metrics
    ]


def new_axes(title: str) -> "Axes":
    """Axes for returns against steps, on a figure of their own."""
    from matplotlib.ticker import EngFormatter  # slow to import

    axes = styled(new_figure((5.6, 3.4), dpi=160, layout="constrained").add_subplot())
    axes.set_title(title, loc="left", y=1.0, color=INK, parse_math=False)
    axes.set(xlabel="environment steps", ylabel="return")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return axes


def learning_curve(metrics: Rows, title: str, levels: Mapping[str, float] | None = None) -> bytes:
    """A PNG of the training episodes' returns, any evaluations, and named levels. A game shows its matches instead."""
    axes = new_axes(title)
    axes.set_xlim(0, max([line["steps"] for line in metrics], default=1) * 1.01)
    if groups := groups_in(metrics):
        return _group_curves(axes, metrics, groups)
    if matches(metrics):
        for name in matches(metrics):
            label, color = _OPPONENTS[name]
            axes.plot(*series(metrics, name), marker="o", label=label, color=color)
        axes.set_ylabel("mean result, over the seats")
        axes.legend(frameon=False)
        return as_png(axes)
    steps, returns = series(metrics, "return")
    axes.plot(steps, returns, color=BLUE, marker="." if len(steps) < 20 else "", label="training episodes")
    if not len(steps):
        axes.text(0.5, 0.5, "No episode ended.", transform=axes.transAxes, ha="center", color=INK)
    if (evaluations := series(metrics, "eval/return")).steps.size:
        axes.plot(*evaluations, color=ORANGE, marker="o", label="greedy evaluation")
    for (name, level), (color, dashes) in zip((levels or {}).items(), _LEVEL_STYLES, strict=False):
        axes.axhline(level, color=color, linestyle=dashes, linewidth=1.2, label=name)
    if evaluations.steps.size or levels:
        axes.figure.legend(frameon=False, loc="outside lower center", ncols=2, fontsize=9)
    return as_png(axes)


def _group_curves(axes: "Axes", metrics: Rows, groups: list[str]) -> bytes:
    for group, color in zip(groups[:_MOST_GROUPS], itertools.cycle((BLUE, ORANGE, GREEN, INK)), strict=False):
        name = group.replace("$", r"\$").lstrip("_")  # as text, and not as a formula or a hidden label
        axes.plot(*series(metrics, f"return/{group}"), color=color, linewidth=1, label=f"{name}, in training")
        for prefix, label in (("versus/random", "against random rivals"), ("eval/return", "greedy evaluation")):
            if (points := series(metrics, f"{prefix}/{group}")).steps.size:
                axes.plot(*points, color=color, marker="o", markersize=4, linestyle="--", label=f"{name}, {label}")
    axes.figure.legend(frameon=False, loc="outside lower center", ncols=2, fontsize=8)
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


def sparkline(metrics: Rows, name: str) -> Html:
    """A small SVG plot of one metric, with its range."""
    steps, values = (column[:: len(column) // _MOST_POINTS + 1] for column in series(metrics, name))
    low, high = values.min(), values.max()
    x, y = 64 + 133 * steps / metrics[-1]["steps"], 72 - 62 * ((values - low) / (high - low) if high > low else 0.5)
    points = [f"{a:.1f},{b:.1f}" for a, b in np.broadcast(x, y)]
    ends = (tag("text", _short(value), x=60, y=at, text_anchor="end") for value, at in ((high, 14), (low, 76)))
    frame = tag("path", d="M64 10H197M64 72H197", stroke=GREY, stroke_width=0.5)
    return _svg(name, frame, ends, tag("polyline", points=" ".join([*points, points[-1]])))


def histogram(values: np.ndarray, low: float, high: float, discrete: bool, name: str) -> Html:
    """A small SVG of how often each value occurs, between bounds; where one is huge, as far as the values go."""
    low, high = (end if abs(end) < 1e8 else seen for end, seen in ((low, values.min()), (high, values.max())))
    bins, pad = (int(min(high - low + 1, _MOST_BARS)), 0.5) if discrete else (_MOST_BARS, 0.5 * (low == high))
    counts, _ = np.histogram(values, bins, (low - pad, high + pad))
    heights, width = 60 * counts / max(counts.max(), 1), 200 / bins
    bars = (
        tag(
            "rect",
            tag("title", f"{count / len(values):.1%}"),
            x=f"{(i + 0.08) * width:.1f}",
            y=f"{64 - height:.1f}",
            width=f"{0.84 * width:.1f}",
            height=f"{height:.1f}",
        )
        for i, (count, height) in enumerate(zip(counts, heights, strict=True))
    )
    if discrete and bins <= 10:
        labels = [
            tag("text", f"{low + i:g}", x=f"{(i + 0.5) * width:.1f}", y=79, text_anchor="middle") for i in range(bins)
        ]
    else:
        labels = [tag("text", f"{low:.3g}", x=0, y=79), tag("text", f"{high:.3g}", x=200, y=79, text_anchor="end")]
    return _svg(name, tag("path", d="M0 64H200", stroke=GREY), bars, labels)


def _short(value: float) -> str:
    """In at most seven characters."""
    text = f"{value:,.0f}" if 100 <= abs(value) < 1e5 else f"{value:.3g}"
    return text if len(text) <= 7 else f"{value:.1e}".replace("e+0", "e").replace("e-0", "e-").replace("e+", "e")


def _svg(name: str, *content: object) -> Html:
    return tag("svg", *content, viewBox="0 0 200 82", role="img", aria_label=name)
