"""Survivor and parent selection, in which alone the genetic algorithm and MAP-Elites differ."""

from collections.abc import Hashable

import numpy as np

from worldwright.runs.evolution._genomes import Individual, actuators

ALGORITHMS = ("ga", "map-elites")
BINS = 10  # of MAP-Elites, along each axis
_TOURNAMENT = 3


def cell_of(body: np.ndarray) -> tuple[int, int]:
    """A body's place on the map: how much of its grid it fills, and how many of its voxels are actuators."""
    voxels = int(np.count_nonzero(body))
    return (BINS * voxels - 1) // body.size, (BINS * int(actuators(body).sum()) - 1) // voxels


def survivors(algorithm: str, individuals: list[Individual], population: int) -> list[Individual]:
    """The best of each niche, best first. In the genetic algorithm each body is a niche, and only the top are kept."""
    niches: dict[Hashable, Individual] = {}
    for one in sorted(individuals, key=lambda one: -one.score):
        niches.setdefault(one.body.tobytes() if algorithm == "ga" else cell_of(one.body), one)
    return list(niches.values())[: population if algorithm == "ga" else None]


def select_parent(algorithm: str, ranked: list[Individual], rng: np.random.Generator) -> Individual:
    """The winner of a tournament. MAP-Elites takes any elite half of the time, to explore every cell."""
    entrants = _TOURNAMENT if algorithm == "ga" else rng.choice([1, 4 * _TOURNAMENT])
    return ranked[rng.integers(len(ranked), size=entrants).min()]
