"""How long a run is: so many steps, so many minutes, or while it improves.

An agent holds its learning rate through the first part of a run, so the run's length can be decided as that part ends.
The number of steps is then recorded, and a run that is given it from the start is the very same.
"""

import dataclasses
import math
import time
from typing import Literal, Self

import numpy as np

from worldwright.agents.loop import Loop
from worldwright.runs.reports.charts import Rows
from worldwright.runs.store.folder import Description

DEFAULT_MINUTES = 5.0
UNDECIDED = 10**12  # steps: more than any run has
Ending = Literal["steps", "plateau", "time", "no time", "overrun"]

_ROWS_PER_RUN, _ROWS_PER_DOUBLING, _MOST_STEPS_PER_ROW = 100, 16, 200_000
_STAGES = 10
_FEWEST_ROLLOUTS = 5
_KEPT_FOR_THE_REPORT = 0.05  # of the budget
_OVERRUN = 0.05  # of the budget, after which a run stops though its schedule is unfinished
_REHEARSAL, _REHEARSED_STEP = 0.03, 10**6  # of the budget; and a step beyond any warm-up
_TOLERANCES = (0.01, 0.04)  # of all that was gained. The longer a run, the more that doubling it must bring
_SOLVED, _HOPELESS = 0.25, 7  # times an agent's patience


@dataclasses.dataclass(frozen=True)
class Budget:
    """With both steps and minutes, whichever ends first."""

    steps: int | None
    minutes: float | None
    while_improving: bool = False
    stored: bool = False  # it is that of the run which is resumed, and partly spent

    @classmethod
    def of(cls, run: Description) -> Self:
        return cls(run.steps, run.minutes, run.while_improving, stored=True)

    def for_run(self, before: Description | None) -> Self:
        """For another seed's run, which may have decided on a length of its own."""
        if not self.stored:
            return self
        return (
            self.of(before)
            if before
            else type(self)(None if self.minutes else self.steps, self.minutes, self.while_improving)
        )

    def __str__(self) -> str:
        time = f"{self.minutes:g} minute{'s' * (self.minutes != 1)}" if self.minutes else ""
        if self.steps:
            return f"for {self.steps:,} steps" + f" or {time}" * bool(time and not self.stored)
        return f"while it improves, for at most {time}" if self.while_improving else f"for {time}"


class Schedule:
    """Decides a loop's length, and where its rows of metrics and its evaluations fall."""

    def __init__(self, loop: Loop, budget: Budget, began: float, spent: float) -> None:
        """`began` is on `time.monotonic`; `spent` is the seconds that a resumed run has trained for."""
        self._loop, self._budget, self._held = loop, budget, loop.agent.held_share
        self._first = loop.iteration
        self._timed = budget.minutes is not None and not (budget.stored and budget.steps)
        seconds = 60 * (budget.minutes or 0)
        self._deadline = began + seconds * (1 - _KEPT_FOR_THE_REPORT) - spent * budget.stored
        self._cut_off = self._deadline + seconds * (_KEPT_FOR_THE_REPORT + _OVERRUN) if self._timed else math.inf
        self._times: list[float] = []  # at which each iteration ended, while the length is undecided
        self._decided = not self._timed
        self.ending: Ending = "steps"
        self._start_up = time.monotonic() - began
        if self._timed and time.monotonic() >= self._deadline:
            self._decide(loop.iteration + 1, "no time")
        elif (
            self._timed and not self._held and loop.iterations > _FEWEST_ROLLOUTS
        ):  # its schedules need the length from their start
            pace = spent / loop.iteration if loop.iteration else self._rehearsed_pace()
            self._decide(loop.iteration + int((self._deadline - time.monotonic()) / pace), "time")

    @property
    def is_over(self) -> bool:
        return self._loop.iteration >= self._loop.iterations

    def recorded(self, run: Description) -> Description:
        """`run` with the length that the clock or a plateau has decided, if either has."""
        steps = self._loop.iterations * self._loop.steps_per_iteration
        return run if self.ending == "steps" else dataclasses.replace(run, steps=steps)

    def share_done(self) -> float:
        """Of the run's length, or while that is open, of the most that the clock allows."""
        most = self._loop.iterations if self._decided else min(self._affordable(), self._loop.iterations)
        return self._loop.iteration / most if most > self._loop.iteration or self._decided else 0.0

    def remarks(self) -> list[str]:
        """What went amiss with the budget."""
        if self.ending == "overrun":
            return ["It slowed down, and ran out of time before its schedule had ended. Resume it to finish that."]
        if self.ending == "no time" or (
            self.ending == "time" and self._loop.iteration - self._first < _FEWEST_ROLLOUTS
        ):
            rollouts = self._loop.iteration - self._first
            return [
                f"The budget of {60 * (self._budget.minutes or 0):.3g} s was too short: starting and compiling took "
                f"{self._start_up:.3g} s, so it learned from only {rollouts} rollout{'s' * (rollouts > 1)}."
            ]
        return []

    def after_iteration(self, rows: Rows | None) -> bool:
        """Whether the length has just been decided. `rows` are the metrics, if one has just been added."""
        if self._decided or not self._held:
            return False
        self._times.append(time.monotonic())
        done, affordable = self._loop.iteration, self._affordable()
        whole = math.ceil(done / self._held)  # the shortest run that would have held its rate until now
        if rows and self._budget.while_improving and has_plateaued(rows, self._loop.agent.patience):
            self._decide(whole, "plateau")
        elif done + 1 > self._held * affordable and (len(self._times) > 1 or self._times[0] > self._deadline):
            extended = self._first and not self._budget.stored  # its rate has decayed once already
            self._decide(affordable if extended else whole, "time")
        return self._decided

    def has_overrun(self) -> bool:
        """Whether to stop short, since the machine has slowed down after the length was decided."""
        if (
            self._first + 1 < self._loop.iteration < self._loop.iterations
            and self._decided
            and time.monotonic() > self._cut_off
        ):
            self.ending = "overrun"
        return self.ending == "overrun"

    def is_row(self) -> bool:
        """Whether a row of metrics falls at this iteration. That follows from steps alone, so that callbacks repeat."""
        loop = self._loop
        if self._held:
            apart = 2 ** max((loop.iteration // _ROWS_PER_DOUBLING).bit_length() - 1, 0)
        else:
            apart = loop.iterations // _ROWS_PER_RUN
        apart = max(1, min(apart, _MOST_STEPS_PER_ROW // loop.steps_per_iteration))
        return loop.iteration % apart == 0 or loop.iteration == loop.iterations

    def stage(self, steps: float) -> int:
        """A number that rises at each tenth of the run; or while its length may be open, each time it has doubled."""
        total = self._loop.iterations * self._loop.steps_per_iteration
        if not self._held:
            return math.floor(steps * _STAGES / total)
        if steps > self._held * total:
            return 64 + math.floor(steps * _STAGES / total)
        return int(steps * 4 / self._loop.agent.patience).bit_length()

    def known_length(self, steps: float) -> int:
        """The run's length as far as it may be relied on after `steps`."""
        total = self._loop.iterations * self._loop.steps_per_iteration
        return total if steps > self._held * total or not self._held else math.ceil(steps / self._held)

    def _decide(self, iterations: int, ending: Ending) -> None:
        loop, self._decided = self._loop, True
        if (iterations := max(iterations, loop.iteration + 1)) < loop.iterations:
            loop.iterations, self.ending = iterations, ending

    def _affordable(self) -> int:
        """The iteration that would be reached by the deadline, at the pace of the later half so far."""
        if len(recent := self._times[(len(self._times) - 1) // 2 :]) < 2:
            return self._loop.iteration
        pace = max(recent[-1] - recent[0], 1e-9) / (len(recent) - 1)
        return self._loop.iteration + int((self._deadline - recent[-1]) / pace)

    def _rehearsed_pace(self) -> float:
        """The seconds of an iteration, from a few that are then undone."""
        loop, count = self._loop, 0
        loop.iteration = _REHEARSED_STEP // loop.steps_per_iteration
        loop.iterate()
        began = time.monotonic()
        while not count or time.monotonic() - began < _REHEARSAL * (self._deadline - began):
            loop.iterate()
            count += 1
        pace = (time.monotonic() - began) / count
        loop.envs.info_totals()
        loop.restart()
        return 1.15 * pace  # evaluations and checkpoints take the rest


def has_plateaued(rows: Rows, patience: int) -> bool:
    """Whether the training return has about stopped rising as the steps doubled. `patience` is in steps."""
    age = (steps := rows[-1]["steps"]) / patience
    ended = [row for row in rows if "return" in row]
    early, late = ([row for row in ended if a * steps < row["steps"] <= b * steps] for a, b in ((0.35, 0.6), (0.7, 1)))
    if age < _SOLVED or min(len(early), len(late)) < 2:
        return age >= _HOPELESS and not ended
    (before, before_error), (now, error) = _mean_return(early), _mean_return(late)
    gain, error = now - min(row["return"] for row in ended[:3]), math.hypot(before_error, error)
    if gain <= 10 * error:  # it has found nothing yet, or too little to tell
        return age >= _HOPELESS and now - before <= error
    if age < 1:  # only a task that is plainly solved ends so soon
        return bool(np.ptp([row["return"] for row in early + late]) < _TOLERANCES[0] * gain)
    return now - before + error / 2 < min(_TOLERANCES[0] * math.sqrt(age), _TOLERANCES[1]) * gain


def _mean_return(rows: Rows) -> tuple[float, float]:
    """The mean over these rows' episodes, and its standard error, which a steady trend does not swell."""
    returns, episodes = (np.array([row[name] for row in rows]) for name in ("return", "episodes"))
    variance = np.square(np.diff(returns)).mean() / 2
    return float(np.average(returns, weights=episodes)), math.sqrt(variance / len(rows))
