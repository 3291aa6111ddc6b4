"""Utility, welfare and tax formulas, for both forms of an economy.

They are plain loops over sequences, so that Numba compiles the very functions that the Python form calls.
"""

import math
from collections.abc import Sequence

Values = Sequence[float]
HISTORY_DECAY = 0.995  # of an auction's price history, each step
PRODUCTIVITY_UNIT = 1000.0  # coin, in the one-step planner's observation
WELFARE_KINDS = ("coin_eq_times_productivity", "inv_income_weighted_coin_endowments", "inv_income_weighted_utility")


def isoelastic_utility(coin: float, labor: float, eta: float, labor_cost: float) -> float:
    """Diminishing returns to coin, less a linear cost of labour."""
    enjoyed = math.log(max(1.0, coin)) if eta == 1 else (max(0.0, coin) ** (1 - eta) - 1) / (1 - eta)
    return enjoyed - labor_cost * labor


def linear_utility(coin: float, labor: float, exponent: float, labor_cost: float) -> float:
    """Coin, less a cost of labour that grows with the power `exponent`."""
    return coin - labor_cost * labor**exponent


def labor_weight(count: float, warmup_constant: float) -> float:
    """The share of labour's cost that is in force after `count` episodes or rewarded steps."""
    return 1.0 if warmup_constant == 0 else 1 - math.exp(-count / warmup_constant)


def equality(ascending: Values) -> float:
    """1 less the Gini index, scaled so that one agent holding everything gives 0."""
    n, total, differences = len(ascending), 0.0, 0.0
    for rank in range(n):
        total += ascending[rank]
        differences += (2 * rank - n + 1) * ascending[rank]  # sums |x_i - x_j| over all pairs
    return 1 - 2 * differences / (2 * n * total + 1e-10) * n / (n - 1)


def equal_productivity(equal: float, productivity: float, n: int, equality_weight: float) -> float:
    """Coin per agent, discounted by inequality."""
    return (equality_weight * equal + 1 - equality_weight) * productivity / n


def poverty_weighted(values: Values, incomes: Values) -> float:
    """The mean of `values`, with each agent weighted by the inverse of its income."""
    total = weights = 0.0
    for i in range(len(values)):
        weight = 1 / max(incomes[i], 1.0)
        total += weight * values[i]
        weights += weight
    return total / weights


def bracket_of(income: float, cutoffs: Values) -> int:
    """The bracket that an income falls in; a negative one counts in the first."""
    bracket = len(cutoffs) - 1
    while bracket > 0 and income < cutoffs[bracket]:
        bracket -= 1
    return bracket


def marginal_rate(income: float, cutoffs: Values, rates: Values) -> float:
    return 0.0 if income < 0 else rates[bracket_of(income, cutoffs)]


def tax_due(income: float, cutoffs: Values, rates: Values) -> float:
    due = 0.0
    for bracket in range(len(cutoffs) - 1, -1, -1):
        if income > cutoffs[bracket]:
            due += rates[bracket] * (income - cutoffs[bracket])
            income = cutoffs[bracket]
    return due


def annealed_share(completions: float, warmup: float, slope: float) -> float:
    """The share of the highest rate that may be charged after so many episodes."""
    return min(max(slope * (completions - warmup), 0.0), 1.0)


def levels_allowed(share: float, lowest: float, spacing: float, levels: int) -> int:
    """How many of the planner's levels lie within `share` of the highest."""
    highest = lowest + spacing * (levels - 1)
    return max(0, min(levels, math.floor((share * highest - lowest) / spacing + 1e-6) + 1))
