"""What the direct tabular agents' `train` returns."""

import csv
import dataclasses
from pathlib import Path

import numpy as np

from worldwright.core.values import whole_number


@dataclasses.dataclass(frozen=True)
class TrainingHistory:
    """Every episode of one call of `train`."""

    returns: np.ndarray  # float[episodes]: not discounted
    lengths: np.ndarray  # int[episodes]
    epsilons: np.ndarray  # float[episodes]: the chance of a random action during it

    def __len__(self) -> int:
        return len(self.returns)

    def mean_reward(self) -> float:
        """The mean return of an episode."""
        return float(self.returns.mean())

    def moving_average(self, window: int = 100) -> np.ndarray:
        """float[episodes]: the mean return of each episode and the `window - 1` before it, or as many as there are."""
        ends = np.arange(1, len(self) + 1)
        starts = np.maximum(ends - whole_number(window, "window", 1, 10**12), 0)
        totals = np.concatenate([[0.0], np.cumsum(self.returns)])
        return (totals[ends] - totals[starts]) / (ends - starts)

    def to_csv(self, path: str | Path) -> None:
        """Write a header, then one line for each episode, counted from 1."""
        columns = (range(1, len(self) + 1), self.returns.tolist(), self.lengths.tolist(), self.epsilons.tolist())
        with Path(path).expanduser().open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("episode", "return", "length", "epsilon"), *zip(*columns, strict=True)])
