"""Telling where float32 would lose a number's changes. It imports no JAX."""

import numpy as np

LARGE = 2.0**16  # below this, float32 resolves a hundredth, and smaller changes are taken for noise
_SPACINGS = 4  # a change of fewer is rounded by more than an eighth


def too_fine(values: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """Where a change is real, and not float64's own rounding, but too small for float32 at so large a value."""
    size, changes = np.abs(values), np.abs(changes)
    with np.errstate(over="ignore", invalid="ignore"):
        return (size >= LARGE) & (changes > 1e-13 * size) & (changes < _SPACINGS * np.spacing(size.astype(np.float32)))


def lost_columns(series: np.ndarray) -> np.ndarray:
    """bool[n]: which columns of float64[T, n] change, mostly by too little for float32."""
    with np.errstate(invalid="ignore"):
        changes = np.diff(series, axis=0)
    lost = too_fine(series[1:], changes).sum(axis=0)
    return (lost > 0) & (2 * lost > (changes != 0).sum(axis=0))
