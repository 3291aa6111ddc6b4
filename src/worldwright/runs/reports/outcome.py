"""What a finished run achieved."""

import dataclasses
import math
from typing import Any

from worldwright.agents.policy import Policy
from worldwright.drawing.pages import number
from worldwright.playing.compare import difference_of
from worldwright.playing.evaluate import Evaluation, interval_text

RANDOM, BASELINE = "random play", "the baseline"


@dataclasses.dataclass(frozen=True)
class Outcome:
    policy: Policy  # the best
    steps: int  # at which that was taken
    greedy: Evaluation | None = None
    sampled: Evaluation | None = None  # only where it is clearly better
    limit: int = 0  # the steps after which an episode was cut off
    rivals: dict[str, Evaluation] = dataclasses.field(default_factory=dict)  # on the same episodes
    game: bool = False
    plateaued: bool = dataclasses.field(
        default=False, kw_only=True
    )  # the run ended since its return had stopped rising
    groups: dict[str, "Outcome"] = dataclasses.field(default_factory=dict)  # of those that learn, among several
    episodes: str = "greedy episodes"  # what `greedy` is of

    @property
    def scores(self) -> dict[str, float]:
        """Each group's mean return, of those in `groups`."""
        return {group: own.greedy.mean_return for group, own in self.groups.items() if own.greedy}

    @property
    def score(self) -> float:
        """The run in one number, by which to rank it: the mean return, or the mean of the groups' `scores`."""
        if self.groups:
            return sum(self.scores.values()) / len(self.scores)
        return self.greedy.mean_return if self.greedy else math.nan

    def headline(self) -> str:
        """The result with its interval, and how it stands beside its rivals."""
        if self.groups:
            return "\n".join(f"{group}: {own.headline()}" for group, own in self.groups.items())
        if (result := self.greedy) is None:
            return "This run was not evaluated."
        episodes = "games against random play" if self.game else self.episodes
        text = (
            f"Mean return {result.mean_return:,.2f}"
            if abs(result.mean_return) >= 1
            else f"Mean return {result.mean_return:.4g}"
        )
        text += f" over {len(result.returns)} {episodes} (95% interval {interval_text(*result.interval)})."
        standings = []
        for name, rival in self.rivals.items():
            _, low, high = difference_of(result, rival)
            how = "better than" if low > 0 else "worse than" if high < 0 else "not clearly different from"
            standings.append(f"{how} {name} ({number(rival.mean_return)})")
        return f"{text} That is {', and '.join(standings)}." if standings else text

    def remarks(self, total: int) -> list[str]:
        """What a reader of the headline must know, for a run of `total` steps."""
        found = []
        if self.steps < total:
            which = f"from step {self.steps:,}" if self.steps else "that training started from"
            found.append(f"This is the policy {which}, which evaluated better than the last.")
        if self.sampled:
            found.append(
                f"With sampled actions it earns {self.sampled.mean_return:,.2f}, clearly more than with greedy ones: "
                "play it with sample=True (--sample)."
            )
        if self.greedy and self.greedy.unfinished:
            found.append(
                f"{self.greedy.unfinished} of the {len(self.greedy.returns)} episodes had not ended after "
                f"{self.limit:,} steps, and were cut off there."
            )
        return found

    def to_dict(self) -> dict[str, Any]:
        """What `evaluation.json` holds."""
        results = {"greedy": self.greedy, "sampled": self.sampled}
        results |= {"random": self.rivals.get(RANDOM), "baseline": self.rivals.get(BASELINE)}
        found = {"steps": self.steps, "max_steps": self.limit} | {k: x and x.to_dict() for k, x in results.items()}
        return found | ({"groups": {group: own.to_dict() for group, own in self.groups.items()}} if self.groups else {})
