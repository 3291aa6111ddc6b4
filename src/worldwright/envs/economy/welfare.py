"""Utility and welfare over arrays, under Foundation's names, for scenarios of your own."""

import numpy as np
from numpy.typing import ArrayLike

from worldwright.envs.economy import formulas
from worldwright.envs.economy.formulas import Values


def isoelastic_coin_minus_labor(
    coin_endowment: ArrayLike, total_labor: ArrayLike, isoelastic_eta: float, labor_coefficient: float
) -> np.ndarray | float:
    """`(coin^(1 - eta) - 1) / (1 - eta) - k labor`. At eta = 1 the first term is `log(max(1, coin))`."""
    each = np.vectorize(formulas.isoelastic_utility, otypes=[float])
    return each(coin_endowment, total_labor, isoelastic_eta, labor_coefficient)[()]


def coin_minus_labor_cost(
    coin_endowment: ArrayLike, total_labor: ArrayLike, labor_exponent: float, labor_coefficient: float
) -> np.ndarray | float:
    """`coin - k labor^exponent`."""
    each = np.vectorize(formulas.linear_utility, otypes=[float])
    return each(coin_endowment, total_labor, labor_exponent, labor_coefficient)[()]


def get_equality(endowments: Values) -> float:
    """1 where all hold the same, and 0 where one holds everything."""
    return formulas.equality(sorted(map(float, endowments)))


def get_gini(endowments: Values) -> float:
    """0 where all hold the same, and 1 where one holds everything."""
    return 1 - get_equality(endowments)


def get_productivity(coin_endowments: Values) -> float:
    """All the coin."""
    return float(sum(coin_endowments))


def coin_eq_times_productivity(coin_endowments: Values, equality_weight: float = 1.0) -> float:
    """Coin per agent, times `q equality + 1 - q`, where q is `equality_weight`."""
    equal, productivity = get_equality(coin_endowments), get_productivity(coin_endowments)
    return formulas.equal_productivity(equal, productivity, len(coin_endowments), equality_weight)


def inv_income_weighted_coin_endowments(coin_endowments: Values) -> float:
    """The mean coin, with each agent weighted by `1 / max(coin, 1)`."""
    return float(formulas.poverty_weighted(coin_endowments, coin_endowments))


def inv_income_weighted_utility(coin_endowments: Values, utilities: Values) -> float:
    """The mean utility, with each agent weighted by `1 / max(coin, 1)`."""
    return float(formulas.poverty_weighted(utilities, coin_endowments))
