"""Confidence intervals for a mean."""

import math

import numpy as np

_CONFIDENCE = 0.95


def mean_interval(values: np.ndarray) -> tuple[float, float]:
    """Student's 95% interval for the mean of independent values, widened on the side of a long tail.

    Returns are often skewed, as by a rare crash, and Student's interval then misses on that side too often. That
    end is moved out by the first term of the t statistic's Cornish-Fisher expansion.
    """
    from scipy.special import stdtrit  # slow to import

    if (n := len(values)) < 2:
        return -math.inf, math.inf
    mean, spread = float(np.mean(values)), float(np.std(values, ddof=1))
    if not spread > 1e-12 * abs(mean):
        return mean, mean
    t, skew = float(stdtrit(n - 1, (1 + _CONFIDENCE) / 2)), float(np.mean(((values - mean) / spread) ** 3))
    half, shift = t * spread / math.sqrt(n), spread * skew * (2 * t**2 + 1) / (6 * n)
    return mean - half + min(shift, 0), mean + half + max(shift, 0)
