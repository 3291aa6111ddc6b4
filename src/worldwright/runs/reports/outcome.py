"""What a finished run achieved."""

import dataclasses
from typing import Any

from worldwright.agents.policy import Policy
from worldwright.playing.evaluate import Evaluation


@dataclasses.dataclass(frozen=True)
class Outcome:
    policy: Policy  # the best
    steps: int  # at which that was taken
    greedy: Evaluation | None = None
    sampled: Evaluation | None = None  # only where it is clearly better
    limit: int = 0  # the steps after which an episode was cut off

    def remarks(self, total: int) -> list[str]:
        """What a reader of the headline must know, for a run of `total` steps."""
        found = []
        if self.steps < total:
            found.append(f"This is the policy from step {self.steps:,}, which evaluated better than the last.")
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
        return {"steps": self.steps, "max_steps": self.limit} | {k: x and x.to_dict() for k, x in results.items()}
