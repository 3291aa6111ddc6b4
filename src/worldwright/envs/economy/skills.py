"""How skills are spread over agents."""

import numpy as np

SKILL_DISTRIBUTIONS = ("none", "pareto", "lognormal")
BUILD_PARETO = 4.0


def gather_bonuses(rng: np.random.Generator, distribution: str, n: int) -> np.ndarray:
    """float[n]: each agent's chance of gathering two units for one."""
    if distribution == "none":
        return np.zeros(n)
    return np.minimum(2, rng.pareto(3, n) if distribution == "pareto" else rng.lognormal(-2.022, 0.938, n)) / 2


def build_skills(
    rng: np.random.Generator, distribution: str, n: int, multiplier: float
) -> tuple[np.ndarray, np.ndarray]:
    """float[n] each: the agents' skills, and the multiples of the base payment that those earn."""
    if distribution == "none":
        return np.ones(n), np.ones(n)
    skills = rng.pareto(BUILD_PARETO, n) if distribution == "pareto" else rng.lognormal(-1, 0.5, n)
    return skills, pay_multiples(skills, multiplier)


def pay_multiples(skills: np.ndarray, multiplier: float) -> np.ndarray:
    return np.minimum(multiplier, (multiplier - 1) * skills + 1)


def ranked_skills(n: int, shape: float) -> np.ndarray:
    """float[n]: the expected smallest, next smallest and so on, of n Lomax draws capped at 1."""
    from scipy.special import bdtr  # slow to import

    # An expectation is the integral of the chance of exceeding x: that at most `rank` draws lie below it.
    nodes, weights = np.polynomial.legendre.leggauss(200)
    below = 1 - (1 + (nodes + 1) / 2) ** -shape
    return bdtr(np.arange(n)[:, None], n, below) @ weights / 2
