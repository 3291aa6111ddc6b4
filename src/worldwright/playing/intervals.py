"""Confidence intervals for a mean."""

import math

import numpy as np

_CONFIDENCE = 0.95


def mean_interval(values: np.ndarray) -> tuple[float, float]:
    """Student's 95% interval for the mean of independent values, widened on the side of a long tail.

    Returns are often skewed, as by a rare crash, and Student's interval then misses on that side too often. That
    end comes from Hall's transformation (1992), which removes the skewness of the t statistic.
    """
    from scipy.special import stdtrit  # slow to import

    if (n := len(values)) < 2:
        return -math.inf, math.inf
    mean, spread = float(np.mean(values)), float(np.std(values, ddof=1))
    if not spread > 1e-12 * abs(mean):
        return mean, mean
    t, skew = float(stdtrit(n - 1, (1 + _CONFIDENCE) / 2)), float(np.mean(((values - mean) / spread) ** 3))
    ends = [t / math.sqrt(n), -t / math.sqrt(n)]
    if abs(skew) > 1e-6:
        hall = [3 * (math.cbrt(1 + skew * (end - skew / (6 * n))) - 1) / skew for end in ends]
        ends = [max(ends[0], hall[0]), min(ends[1], hall[1])]
    return mean - spread * ends[0], mean - spread * ends[1]
