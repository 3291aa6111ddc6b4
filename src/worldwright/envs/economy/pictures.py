"""Pictures of an economy: its map, and charts of a logged episode."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import ImageColor

from worldwright.drawing.animation import MOST_FRAMES, save_gif
from worldwright.drawing.canvas import GREY, INK, Canvas
from worldwright.drawing.charts import new_figure, styled
from worldwright.envs.economy._framework.entities import SOURCE, landmark_registry, resource_registry
from worldwright.envs.economy._framework.logs import logged_episode

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_AGENT_COLORS = ("#e6553f", "#f0a830", "#49b6e8", "#c77ddb", "#8fd14f", "#f48fb1", "#3fc9b0", "#b08968")
_GROUND = (38, 41, 48)
_MAP_PIXELS, _SMALLEST_CELL, _BARS_HEIGHT = 300, 3, 56
_MAX_LABELS = 10


def draw_economy(maps: Mapping[str, Any], states: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """uint8[height, width, 3], from `maps.state_dict` and the mobile agents' states."""
    coin = [_coin(state) for state in states]
    if not maps:
        return _coin_bars(coin, _MAP_PIXELS, 3 * _BARS_HEIGHT)
    picture = _map(maps, [state["loc"] for state in states])
    return np.concatenate([picture, _coin_bars(coin, picture.shape[1], _BARS_HEIGHT)])


def save_map_gif(log: Any, path: str | Path, fps: float = 10) -> None:
    """Write a logged episode's map as a GIF. `log` is a dense log, or an economy that has one.

    It has a frame for each snapshot of the maps, so `world_dense_log_frequency` sets how smooth it is.
    """
    log = logged_episode(log)
    times = [time for time, maps in enumerate(log["world"]) if maps] or list(range(len(log["states"])))
    times = times[: -1 : len(times) // MOST_FRAMES + 1] + times[-1:]
    save_gif([draw_economy(log["world"][time], _mobile(log["states"][time])) for time in times], path, fps)


def plot_episode(log: Any, path: str | Path | None = None) -> "Figure":
    """A Matplotlib figure of a logged episode: coin, labour, and any trades and tax schedules.

    `log` is a dense log, or an economy that has one. With a `path`, the figure is also saved there.
    """
    log = logged_episode(log)
    charts = [_chart_coin, _chart_labor]
    charts += [_chart_trades] * any(log.get("Trade", ())) + [_chart_taxes] * any(log.get("PeriodicTax", ()))
    figure = new_figure((10, 3.2 * ((len(charts) + 1) // 2)), dpi=100, layout="constrained")
    for place, chart in enumerate(charts):
        chart(styled(figure.add_subplot((len(charts) + 1) // 2, 2, place + 1)), log)
    if path is not None:
        figure.savefig(path)
    return figure


def _mobile(states: Mapping[str, Any]) -> list[Any]:
    return [states[str(i)] for i in range(len(states) - 1)]


def _coin(state: Mapping[str, Any]) -> float:
    return state["inventory"]["Coin"] + state["escrow"]["Coin"]


def _color_of(agent: int) -> str:
    return _AGENT_COLORS[agent % len(_AGENT_COLORS)]


def _map(maps: Mapping[str, Any], locs: Sequence[Sequence[int]]) -> np.ndarray:
    first = next(iter(maps.values()))
    size = np.shape(first["health"] if isinstance(first, Mapping) else first)
    cell = max(_SMALLEST_CELL, _MAP_PIXELS // max(size))
    square, lump, house, disc, ring = _stencils(cell)
    tiles = np.empty((*size, cell, cell, 3), np.uint8)
    tiles.reshape(-1, cell * 3)[:] = _GROUND * cell
    palette = np.array([ImageColor.getrgb(color) for color in _AGENT_COLORS])

    def stamp(rows: np.ndarray, columns: np.ndarray, stencil: np.ndarray, colors: ArrayLike) -> None:
        tiles[rows, columns] = np.where(stencil[..., None], np.reshape(colors, (-1, 1, 1, 3)), tiles[rows, columns])

    for name, layer in reversed(list(maps.items())):  # sources lie under the rest
        if isinstance(layer, Mapping):
            rows, columns = np.nonzero(owned := np.asarray(layer["health"]) > 0)
            stamp(rows, columns, house, 0.75 * palette[np.asarray(layer["owner"])[owned] % len(palette)])
            continue
        rows, columns = np.nonzero(np.asarray(layer) > 0)
        color = _entity_color(name.removesuffix(SOURCE))
        color = 0.25 * color + 0.75 * np.array(_GROUND) if name.endswith(SOURCE) else color
        stamp(rows, columns, lump if resource_registry.has(name) else square, color)
    present = np.flatnonzero(np.asarray(locs)[:, 0] >= 0)
    rows, columns = np.asarray(locs)[present].T
    stamp(rows, columns, ring, (255, 255, 255))
    stamp(rows, columns, disc, palette[present % len(palette)])
    return tiles.swapaxes(1, 2).reshape(size[0] * cell, size[1] * cell, 3)


def _entity_color(name: str) -> np.ndarray:
    """RGB from 0 to 255. A saved log may name an entity that this program has not registered."""
    known = [registry.get(name) for registry in (resource_registry, landmark_registry) if registry.has(name)]
    return 255 * np.clip(np.asarray(known[0].color if known else (0.5, 0.5, 0.5), float), 0, 1)


@functools.cache
def _stencils(cell: int) -> tuple[np.ndarray, ...]:
    """bool[cell, cell] each: a full square, a smaller one, a house, a disc, and a larger disc."""
    y, x = (np.indices((cell, cell)) + 0.5) / cell * 2 - 1
    house = (y < 0.85) & (abs(x) < np.where(y > 0, 0.7, y + 1.0))
    return abs(x) < 1, np.maximum(abs(x), abs(y)) < 0.7, house, np.hypot(x, y) < 0.72, np.hypot(x, y) < 1


def _coin_bars(coin: Sequence[float], width: int, height: int) -> np.ndarray:
    canvas, most = Canvas((-0.5, len(coin) - 0.5), (-2, height - 2), width, height), max(*coin, 1)
    for agent, amount in enumerate(coin):
        top = max(amount, 0) / most * (height - 20)
        canvas.rectangle((agent, top / 2), (0.7, top), _color_of(agent))
        if len(coin) <= _MAX_LABELS:
            canvas.text((agent, top + 8), f"{amount:,.0f}", INK, 11, "center")
    return canvas.array()


def _chart_agents(axes: "Axes", log: dict[str, Any], title: str, reading: Callable[[dict[str, Any]], float]) -> None:
    values = np.array([[reading(state) for state in _mobile(states)] for states in log["states"]])
    for agent, own in enumerate(values.T):
        axes.plot(own, color=_color_of(agent), label=f"agent {agent}")
    axes.set(title=title, xlabel="step")


def _chart_coin(axes: "Axes", log: dict[str, Any]) -> None:
    _chart_agents(axes, log, "Coin", _coin)
    if len(axes.lines) <= len(_AGENT_COLORS):
        axes.legend(frameon=False)


def _chart_labor(axes: "Axes", log: dict[str, Any]) -> None:
    _chart_agents(axes, log, "Labour", lambda state: state["endogenous"]["Labor"])


def _chart_trades(axes: "Axes", log: dict[str, Any]) -> None:
    trades = [(time + 1, trade) for time, own in enumerate(log["Trade"]) for trade in own]
    for name in sorted({trade["commodity"] for _, trade in trades}):
        times, prices = np.array([(time, trade["price"]) for time, trade in trades if trade["commodity"] == name]).T
        label, color = f"{name} ({len(times)})".replace("$", r"\$"), _entity_color(name) / 255
        axes.scatter(times, prices, s=18, color=color, edgecolors=INK, linewidths=0.5, label=label)
    axes.set(title="Trades", xlabel="step", ylabel="price")
    axes.set_ylim(-0.5, 1.25 * max(trade["price"] for _, trade in trades) + 1)
    axes.legend(ncols=3, loc="upper right", framealpha=1)  # framed, or its dots would pass for trades


def _chart_taxes(axes: "Axes", log: dict[str, Any]) -> None:
    days = [day for day in log["PeriodicTax"] if day]
    schedules, edges = np.array([day["schedule"] for day in days]), np.arange(len(days[0]["cutoffs"]) + 1)
    for i, schedule in enumerate(schedules):
        axes.stairs(schedule, edges, baseline=None, color=GREY, label=None if i else "each period")
    axes.stairs(schedules.mean(axis=0), edges, baseline=None, color=INK, linewidth=2, label="mean")
    axes.set_xticks(edges[:-1], [f"{cutoff:.3g}" for cutoff in days[0]["cutoffs"]])
    axes.set(title="Tax schedules", xlabel="income at which each bracket starts", ylabel="marginal rate")
    axes.set_ylim(-0.02, 1.15)
    axes.legend(frameon=False, ncols=2, loc="upper right")
