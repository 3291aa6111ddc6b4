"""Where the sources and the water are. A layout's `draw(rng)` gives int16[H, W], of the kinds below."""

import dataclasses
import math
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from worldwright.core.errors import UsageError, suggest
from worldwright.core.files import LARGEST_LAYOUT, read_text

LAND, STONE, WOOD, WATER = range(4)
DEFAULT_LAYOUT = "quadrants_25x25.txt"
_SHIPPED = Path(__file__).parents[1] / "layouts"
_FOUNDATIONS = re.compile(
    r"((closed_)?quadrant_25x25_20each_30clump|quadrant_40x40_50each|quadrant_8x8_4each_8clump|"
    r"env-pure_and_mixed-(15x15|25x25|40x40)|top_wood_bottom_stone_14x14|uniform_25x25_25each_65clump)(_no_water)?(\.txt)?"
)
_SYMBOLS = {"S": STONE, "W": WOOD, "@": WATER}
_ROW_END = re.compile(r"\n*;(?:[ \t]*\n)*|\n")
_TRIES, _THINNINGS, _GROWTHS = 100, 201, 1000


@dataclasses.dataclass(frozen=True)
class FixedLayout:
    """The same map in every episode."""

    size: tuple[int, int]
    kinds: bytes  # int16[H, W]

    def __post_init__(self) -> None:
        vars(self)["_drawn"] = np.frombuffer(self.kinds, np.int16).reshape(self.size).copy()

    def draw(self, rng: np.random.Generator | None = None) -> np.ndarray:
        return self._drawn.copy()  # type: ignore[attr-defined]


def flooded(layout: FixedLayout, row: int) -> FixedLayout:
    """`layout` with water all along one row."""
    kinds = layout.draw()
    kinds[row] = WATER
    return FixedLayout(layout.size, kinds.tobytes())


def split_starts(rng: np.random.Generator, kinds: np.ndarray, row: int, above: Sequence[bool]) -> list[tuple[int, int]]:
    """A cell of land for each agent, all different: above `row` or below it."""
    free, width, starts = kinds != WATER, kinds.shape[1], []
    for on_top in above:
        cells = np.flatnonzero(free[:row] if on_top else free[row + 1 :])
        r, c = divmod(int(cells[rng.integers(len(cells))]), width)
        starts.append((r if on_top else r + row + 1, c))
        free[starts[-1]] = False
    return starts


def read_layout(file: str | Path, size: tuple[int, int]) -> FixedLayout:
    """The layout in a file, or in one of ours that has this name. A row ends at a `;`, a line end, or both."""
    if not isinstance(file, str | Path):
        raise UsageError(f"env_layout_file must be a path, but is {file!r:.60}.")
    shipped = sorted(path.name for path in _SHIPPED.iterdir())
    path = Path(file).expanduser()
    path = _SHIPPED / path if str(file) in shipped and not path.exists() else path
    if not path.is_file() and _FOUNDATIONS.fullmatch(str(file)):
        raise UsageError(
            f"{file} is one of Foundation's maps, which are not included. Give the path of your copy, from the folder "
            f"foundation/scenarios/simple_wood_and_stone/map_txt of ai-economist. "
            f"Ours are other maps: {', '.join(shipped)}."
        )
    if not path.is_file():
        raise UsageError(
            f"There is no layout file {file}.{suggest(path.name, shipped)} Give the path of a file, such as one of "
            f"Foundation's maps, or the name of one of ours: {', '.join(shipped)}."
        )
    text = unicodedata.normalize("NFC", read_text(path, LARGEST_LAYOUT))  # so that an accent is no cell of its own
    if not text:
        raise UsageError(f"The layout {file} is an empty file. For a bare map, write a single dot in it.")
    if ";" not in text and "" in (lines := text.rstrip().split("\n")) and text.strip():
        raise UsageError(
            f"Line {lines.index('') + 1} of the layout {file} is blank, which may be an empty row or may not. "
            "Write a dot in it, or remove it."
        )
    rows = [row.rstrip() for row in _ROW_END.split(text.lstrip("\n") if ";" in text else text)]
    while rows and not rows[-1]:
        rows.pop()
    for r, row in enumerate(rows):
        if odd := re.search(r'[\x00-\x1f,"`]', row):  # what spreadsheets and Markdown add would shift the cells
            raise UsageError(
                f"Row {r + 1} of the layout {file} holds {odd[0]!r}, which may not be a cell. Write one character for "
                "each cell, with spaces or dots for empty ones, and save it as plain UTF-8."
            )
    height, width = len(rows), max(map(len, rows), default=0)
    if height > size[0] or width > size[1]:
        raise UsageError(
            f"The layout {file} has {height} rows and {width} columns, which do not fit world_size {list(size)}. "
            f"Set world_size to at least [{height}, {width}], or give another env_layout_file."
        )
    kinds = np.zeros(size, np.int16)
    for r, row in enumerate(rows):
        kinds[r, : len(row)] = [_SYMBOLS.get(symbol, LAND) for symbol in row]
    return FixedLayout(size, kinds.tobytes())


@dataclasses.dataclass(frozen=True)
class GradientLayout:
    """Clumps of wood towards the bottom, and of stone towards the top. Pairs are for wood, then stone."""

    size: tuple[int, int]
    coverages: tuple[float, ...]
    clumpiness: tuple[float, ...]
    steepness: float
    checkered: bool

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        priors = self._priors(rng)
        usable = np.indices(self.size).sum(axis=0) % 2 == 1 if self.checkered else np.ones(self.size, bool)
        targets = [coverage * (1 + self.checkered) for coverage in self.coverages]
        for _ in range(_TRIES):
            kinds = np.zeros(self.size, np.int16)
            for kind, prior, target, clumpiness in zip((WOOD, STONE), priors, targets, self.clumpiness, strict=True):
                kinds[_clumps(rng, prior, kinds == LAND, target, clumpiness)] = kind
            if all(1 / 1.4 <= (kinds == k).mean() / t <= 1.4 for k, t in zip((WOOD, STONE), targets, strict=True)):
                break
        return kinds * usable

    def _priors(self, rng: np.random.Generator) -> list[np.ndarray]:
        rising = np.linspace(0, 1, self.size[0])[:, None] ** self.steepness * np.ones(self.size)
        return self._scaled([rising, rising[::-1]])

    def _scaled(self, priors: list[np.ndarray]) -> list[np.ndarray]:
        return [_shares(prior) * prior.size * coverage for prior, coverage in zip(priors, self.coverages, strict=True)]


@dataclasses.dataclass(frozen=True)
class QuadrantLayout(GradientLayout):
    """Wood towards the top and stone towards the left, parted by a cross of water with gaps."""

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        kinds = super().draw(rng)
        kinds[self.size[0] // 2] = kinds[:, self.size[1] // 2] = LAND
        kinds[self._water()] = WATER
        return kinds

    def _priors(self, rng: np.random.Generator) -> list[np.ndarray]:
        from_far_edge = np.array(self.size)[:, None, None] - 1 - np.indices(self.size)
        up, left = (from_far_edge / max(self.size)) ** (self.steepness / 2)
        return [_shares((up + left) * towards * ~self._water()) for towards in (up, left)]

    def _water(self) -> np.ndarray:
        def flooded(length: int) -> np.ndarray:
            along = (np.arange(length) + 0.5) / length
            return ~(((along >= 0.2) & (along <= 0.35)) | ((along >= 0.65) & (along <= 0.8)))

        water, (height, width) = np.zeros(self.size, bool), self.size
        water[height // 2] |= flooded(width)
        water[:, width // 2] |= flooded(height)
        return water


@dataclasses.dataclass(frozen=True)
class ZonedLayout(GradientLayout):
    """Clumps that start in blocks of the map, which are dealt out anew each time."""

    partitions: tuple[int, ...]  # rows and columns
    zones: tuple[int, ...]  # of wood, of stone and of both

    def _priors(self, rng: np.random.Generator) -> list[np.ndarray]:
        both, blocks = WOOD | STONE, math.prod(self.partitions)
        deck = np.repeat([WOOD, STONE, both, LAND], [*self.zones, blocks - sum(self.zones)])
        rows, columns = (np.arange(n) // math.ceil(n / k) for n, k in zip(self.size, self.partitions, strict=True))
        zones = rng.permutation(deck).reshape(self.partitions)[np.ix_(rows, columns)]
        return self._scaled([(zones & kind > 0).astype(float) for kind in (WOOD, STONE)])


Layout = FixedLayout | GradientLayout


def _shares(weights: np.ndarray) -> np.ndarray:
    """`weights` scaled to sum to 1. Where all are 0, as when every zone falls off the map, all count alike."""
    return weights / weights.sum() if weights.any() else np.full(weights.shape, 1 / weights.size)


def _clumps(
    rng: np.random.Generator, prior: np.ndarray, free: np.ndarray, target: float, clumpiness: float
) -> np.ndarray:
    """bool[H, W]: seeds scattered by `prior`, then grown until they cover `target`."""
    from scipy.ndimage import convolve  # slow to import

    scattered, draws = 1 - min(clumpiness, 0.99), rng.random(prior.shape)
    limit = 0.1 * scattered * prior * free
    for _ in range(_THINNINGS + 1):
        if np.count_nonzero(sources := draws < limit) >= scattered * target * prior.size:
            break
        draws *= 0.9
    for _ in range(_GROWTHS):
        if np.count_nonzero(sources) >= target * prior.size:
            break
        noisy = sources - 0.25 + 0.2 * rng.standard_normal(prior.shape)
        sources |= (convolve(noisy, rng.integers(2, size=(7, 7)), mode="constant") > 0) & free
    return sources
