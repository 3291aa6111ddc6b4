"""Saez's optimal income tax (Saez, 2001), estimated from samples as in Zheng et al. (arXiv:2004.13332).

Like `formulas.py`, this is plain loops that both forms of an economy run.
"""

import math
from collections.abc import MutableSequence

from worldwright.envs.economy.formulas import Values

Buffer = MutableSequence[float]
SAMPLES = 500  # of income and marginal rate, the latest that are kept
BINS = 100  # up to the top cutoff; one more holds the incomes above it
FIRST_ELASTICITY = 0.5
_EPS = 1e-9


def updated_elasticity(elasticity: float, incomes: Values, rates: Values) -> float:
    """`elasticity`, moved a little towards the slope of log income on the log of the share that is kept."""
    n = sum_t = sum_tt = sum_x = sum_y = sum_xx = sum_xy = 0.0
    for i in range(len(incomes)):
        income, rate = 1.0 * incomes[i], 1.0 * rates[i]  # Numba's float() would keep single precision
        if income > 0 and rate < 1:
            x, y = math.log(max(1 - rate, _EPS)), math.log(max(income, _EPS))
            n, sum_t, sum_tt = n + 1, sum_t + rate, sum_tt + rate * rate
            sum_x, sum_y, sum_xx, sum_xy = sum_x + x, sum_y + y, sum_xx + x * x, sum_xy + x * y
    if n < 10 or sum_tt / n - (sum_t / n) ** 2 < 1e-12:
        return elasticity
    slope = (n * sum_xy - sum_x * sum_y) / (n * sum_xx - sum_x * sum_x)
    return 0.98 * elasticity + 0.02 * max(slope, 0.0)


def rates_by_bin(incomes: Values, top: float, elasticity: float, uniform: bool, counts: Buffer, rates: Buffer) -> None:
    """Write the marginal rate of each of the BINS + 1 bins to `rates`. `counts` is scratch space of that length."""
    width, n = top / BINS, len(incomes)
    negatives = top_income = top_weight = 0.0
    for i in range(BINS + 1):
        counts[i] = 0.0
    for sample in range(n):
        income = 1.0 * incomes[sample]
        if income < 0:
            negatives += 1
        elif income > top:
            counts[BINS] += 1
            top_income += income
            top_weight += 1.0 if uniform else 1 / max(1.0, income)
        else:
            i = int(income / width)
            i += int(income >= (i + 1) * width) - int(income < i * width)  # the division may round across an edge
            counts[min(i, BINS - 1)] += 1

    all_weight = top_weight + negatives + _EPS
    for i in range(BINS):
        all_weight += counts[i] * (1.0 if uniform else 1 / max(1.0, (i + 0.5) * width))

    # From the top down. `worth` is the social weight of the average income from a bin upwards.
    weight_above, share_above = top_weight, counts[BINS] / n
    worth = weight_above / all_weight / (share_above + _EPS)
    mean = top_income / counts[BINS] if counts[BINS] else 0.0
    rates[BINS] = (1 - worth) / (1 - worth + mean / (mean - top + _EPS) * elasticity + _EPS)
    known = BINS
    for i in range(BINS - 1, -2, -1):
        rate = 0.0  # below the first bin
        if i >= 0:
            middle, share, worth_above = (i + 0.5) * width, counts[i] / n, worth
            hazard = middle * share / (min(share_above + share / 2, 1.0) + _EPS) / width
            weight_above += counts[i] * (1.0 if uniform else 1 / max(1.0, middle))
            share_above += share
            worth = weight_above / all_weight / (share_above + _EPS)
            if not counts[i]:
                continue
            gain = 1 - (worth + worth_above) / 2
            rates[i] = rate = gain / (gain + hazard * elasticity + _EPS)
        for empty in range(i + 1, known):
            rates[empty] = rate + (rates[known] - rate) * (empty - i) / (known - i)
        known = i


def bracket_rate(bracket: int, cutoffs: Values, by_bin: Values) -> float:
    """The mean marginal rate across a bracket, before any limit."""
    if bracket == len(cutoffs) - 1:
        return by_bin[BINS]
    start, stop, width = cutoffs[bracket], cutoffs[bracket + 1], cutoffs[len(cutoffs) - 1] / BINS
    at_start = at_stop = 0.0
    for i in range(BINS):
        at_start += by_bin[i] * min(max(start - i * width, 0.0), width)
        at_stop += by_bin[i] * min(max(stop - i * width, 0.0), width)
    return (max(at_stop, 0.0) - max(at_start, 0.0)) / (stop - start)
