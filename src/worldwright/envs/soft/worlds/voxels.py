"""Arrays of voxel codes, with row 0 on top, and the connections between their cells."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from worldwright.core.errors import UsageError
from worldwright.core.values import as_array

EMPTY, RIGID, SOFT, H_ACT, V_ACT, FIXED, CONTRACTILE = range(7)
VOXEL_TYPES = {"EMPTY": EMPTY, "RIGID": RIGID, "SOFT": SOFT, "H_ACT": H_ACT, "V_ACT": V_ACT, "FIXED": FIXED}
CODES = "0 EMPTY, 1 RIGID, 2 SOFT, 3 H_ACT, 4 V_ACT, 5 FIXED and 6 CONTRACTILE"
MAX_CELLS = 2**20  # in a world's grid
MAX_MOVING_VOXELS = 4096
_MAX_DRAWS = 10_000


class Links(NamedTuple):
    """Which neighbours are connected."""

    across: np.ndarray  # bool[H, W - 1]: a cell to the one on its right
    down: np.ndarray  # bool[H - 1, W]: a cell to the one below


def as_structure(given: ArrayLike, what: str = "The body") -> np.ndarray:
    """`given` as a fresh int[H, W] array of known codes."""
    try:
        array = np.asarray(given)
    except ValueError:
        raise UsageError(f"{what} has rows of different lengths. Fill the short ones with 0.") from None
    if array.ndim != 2 or array.dtype.kind not in "iuf" or not array.size:
        found = f"has shape {array.shape}" if array.dtype.kind in "iuf" else f"is {given!r:.60}"
        raise UsageError(f"{what} must be rows of voxel codes, such as [[3, 3], [1, 0]], but {found}.")
    if array.size > MAX_CELLS:
        raise UsageError(f"{what} has {array.size:,} cells, and a world may have at most {MAX_CELLS:,}.")
    if (unknown := np.argwhere(~np.isin(array, range(7)))).size:
        row, column = unknown[0]
        raise UsageError(
            f"{what} has the unknown voxel code {array[row, column]} in row {row}, column {column}. "
            f"The codes are {CODES}."
        )
    return array.astype(int)


def links_of(structure: np.ndarray, connections: ArrayLike | None = None, what: str = "The body") -> Links:
    """The links that `connections` lists; by default, all."""
    filled = structure != EMPTY
    full = Links(filled[:, :-1] & filled[:, 1:], filled[:-1] & filled[1:])
    if connections is None:
        return full
    pairs = as_array(connections)
    pairs = pairs if pairs.size else np.zeros((2, 0), int)
    if pairs.ndim != 2 or len(pairs) != 2 or pairs.dtype.kind not in "iuf" or not np.all(pairs == np.floor(pairs)):
        raise UsageError(f"{what} needs its connections as whole numbers of shape (2, k), not {connections!r:.60}.")
    first, second = np.sort(np.clip(pairs, -1, structure.size).astype(int), axis=0)
    (row, column), (row2, column2) = divmod(first, structure.shape[1]), divmod(second, structure.shape[1])
    is_filled = np.append(filled, False)  # the last entry stands for both ends of the clipped range
    adjacent = row2 - row + abs(column2 - column) == 1
    if (wrong := np.flatnonzero(~(adjacent & is_filled[first] & is_filled[second]))).size:
        raise UsageError(
            f"{what} has the connection {pairs[:, wrong[0]].tolist()}, which does not join two voxels that share a "
            f"side. A cell's index is row * {structure.shape[1]} + column, with row 0 on top."
        )
    links, level = Links(np.zeros_like(full.across), np.zeros_like(full.down)), row == row2
    links.across[row[level], column[level]] = links.down[row[~level], column[~level]] = True
    return links


def connections_of(links: Links) -> np.ndarray:
    """int[2, k]: the linked pairs as flat indices, in order."""
    height, width = len(links.across), links.down.shape[1]
    index = np.arange(height * width).reshape(height, width)
    across, down = index[:, :-1][links.across], index[:-1][links.down]
    pairs = np.array([np.concatenate([across, down]), np.concatenate([across + 1, down + width])])
    return pairs[:, np.lexsort(pairs[::-1])]


def pieces_of(structure: np.ndarray, links: Links) -> tuple[np.ndarray, int]:
    """Each cell's piece, counted from 1, and the number of pieces."""
    spread = np.zeros((2 * len(structure) - 1, 2 * structure.shape[1] - 1), bool)  # links lie between the cells
    spread[::2, ::2], spread[::2, 1::2], spread[1::2, ::2] = structure != EMPTY, links.across, links.down
    labels, count = ndimage.label(spread)
    return labels[::2, ::2], count


def get_full_connectivity(body: ArrayLike) -> np.ndarray:
    """int[2, k]: every pair of voxels that share a side, as flat indices `row * W + column`."""
    return connections_of(links_of(as_structure(body)))


def is_connected(body: ArrayLike) -> bool:
    """Whether the voxels make exactly one piece."""
    structure = as_structure(body)
    return pieces_of(structure, links_of(structure))[1] == 1


def has_actuator(body: ArrayLike) -> bool:
    """Whether there is an H_ACT, V_ACT or CONTRACTILE voxel."""
    return bool(np.isin(as_structure(body), (H_ACT, V_ACT, CONTRACTILE)).any())


def sample_robot(
    shape: tuple[int, int], pd: ArrayLike | None = None, *, rng: np.random.Generator | int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A random connected body that has an actuator, and its connections.

    `pd` weights the codes from 0 up, 3:1:1:1:1 by default. `rng` is a seed or a generator; without
    one, NumPy's global generator is used.
    """
    weights = np.array([3, 1, 1, 1, 1] if pd is None else pd, float)
    valid = weights.ndim == 1 and len(weights) <= 7 and np.all((weights >= 0) & (weights < np.inf))
    if not valid or not weights[H_ACT : V_ACT + 1].any():
        raise UsageError(f"pd must weight the codes from 0 up, and H_ACT (3) or V_ACT (4) above 0, but is {pd!r}.")
    if np.shape(shape) != (2,) or min(shape) < 1 or shape[0] * shape[1] > MAX_MOVING_VOXELS:
        raise UsageError(f"The shape must be (rows, columns), of 1 to {MAX_MOVING_VOXELS} cells, but is {shape!r}.")
    choose = np.random.choice if rng is None else np.random.default_rng(rng).choice
    for _ in range(_MAX_DRAWS):
        body = choose(len(weights), tuple(shape), p=weights / weights.sum())
        if ndimage.label(body)[1] == 1 and has_actuator(body):
            return body, get_full_connectivity(body)
    raise UsageError(f"None of {_MAX_DRAWS:,} bodies of shape {shape} was connected. Give EMPTY less weight in pd.")
