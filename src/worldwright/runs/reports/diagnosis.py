"""What a run's metrics and last episodes say: whether it was still improving, and what went wrong."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from gymnasium import spaces

from worldwright.core.spaces.plain import map_space
from worldwright.playing.compare import difference_of
from worldwright.runs.reports.charts import Rows, matches, series
from worldwright.runs.reports.outcome import BASELINE, RANDOM, Outcome

_FEWEST_ROWS = 10
_SATURATED = 0.9
_FEW_STEPS, _FEW_EPISODES = 50_000, 200


class Component(NamedTuple):
    """One number of the action, in the steps of the final episodes."""

    name: str
    values: np.ndarray
    low: float
    high: float
    discrete: bool

    @property
    def at_bounds(self) -> float:
        """The share of steps within a hundredth of the range from either bound."""
        margin = 0.01 * (self.high - self.low)
        near = (self.values <= self.low + margin) | (self.values >= self.high - margin)
        return float(near.mean()) if 0 < margin < math.inf else 0.0


def components(outcome: Outcome) -> list[Component]:
    """Each number of the action. The agents of a group are pooled."""
    if outcome.greedy is None or (actions := outcome.greedy._actions) is None:
        return []
    found = []
    leaves = jax.tree.leaves_with_path(map_space(lambda leaf: leaf, outcome.policy.action_space))
    for (path, space), taken in zip(leaves, jax.tree.leaves(actions), strict=True):
        low, high = (np.broadcast_to(end, space.shape).ravel().astype(float) for end in _bounds(space))
        for column, values in enumerate(taken.reshape(-1, len(low)).T):
            index = f"[{', '.join(map(str, np.unravel_index(column, space.shape)))}]" * (len(low) > 1)
            name = f"action{jax.tree_util.keystr(path)}{index}"
            found.append(Component(name, values.astype(float), low[column], high[column], space.dtype.kind != "f"))
    return found


def conclusion(rows: Rows, outcome: Outcome, marker: str) -> str:
    """Whether it was still improving; or that it learned nothing, with the likeliest reason."""
    if len(rows) >= _FEWEST_ROWS and _learned_nothing(rows, outcome):
        return f"It learned nothing that beats random play. {_likeliest_reason(rows)}"
    return "It had stopped improving." if outcome.plateaued and _has_risen(rows) else progress(rows, marker)


def _learned_nothing(rows: Rows, outcome: Outcome) -> bool:
    played, random = outcome.sampled or outcome.greedy, outcome.rivals.get(RANDOM)
    if not played or not random or outcome.groups:
        return False
    scores = series(rows, "versus/random").values  # rivals improve together, so their training return stays level
    if scores.size and scores[len(scores) // 2 :].mean() > random.interval[1]:
        return False
    return not (difference_of(played, random).low > 0 or _has_risen(rows))


def _has_risen(rows: Rows) -> bool:
    """Whether the training return ended clearly above its start, which its many episodes show sooner than a few do."""
    returns = series(rows, "return").values
    if (size := len(returns) // 4) < 2:
        return False
    first, last = returns[:size], returns[-size:]
    return bool(last.mean() - first.mean() > 3 * math.sqrt((first.var(ddof=1) + last.var(ddof=1)) / size))


def _likeliest_reason(rows: Rows) -> str:
    returns, explained = series(rows, "return").values, series(rows, "explained_variance").values
    if not len(returns):
        return "Most likely that is because no episode ended."
    if not np.ptp(returns):
        return "Most likely the reward is too rare to be found by chance, or does not depend on the actions."
    if rows[-1]["steps"] < _FEW_STEPS or sum(row["episodes"] for row in rows) < _FEW_EPISODES:
        return "Most likely the run was too short."
    if (kl := series(rows, "kl").values).size and not 1e-6 < np.median(kl) < 0.1:
        return f"Most likely the learning rate is too {'high' if np.median(kl) > 1e-6 else 'low'}."
    if explained.size and np.median(explained[-len(explained) // 4 :]) < 0.1:
        return "Most likely the rewards are luck, or depend on something that the observation lacks: try ww.check."
    return "Most likely the actions have little effect on the reward: try ww.check."


def progress(rows: Rows, marker: str = "return") -> str:
    """Whether the metric `marker` was still rising: its last fifth against the fifth before."""
    steps, returns = series(rows, marker)
    late, earlier = (
        returns[(steps > a * steps.max(initial=0)) & (steps <= b * steps.max(initial=0))]
        for a, b in ((0.8, 1), (0.6, 0.8))
    )
    is_match = marker.startswith("versus/")  # only a few rows hold one
    if len(rows if is_match else returns) < _FEWEST_ROWS or min(len(late), len(earlier)) < 2:
        return "The run was too short to tell whether it was still improving."
    change, error = late.mean() - earlier.mean(), math.sqrt(sum(x.var(ddof=1) / len(x) for x in (late, earlier)))
    if abs(change) <= max(2 * error, 0.03 * np.ptp(returns)):
        return f"It had stopped improving{' against random play' * is_match}."
    return "It was still improving, so more steps should help." if change > 0 else "It was getting worse at the end."


def faults(rows: Rows, outcome: Outcome) -> Iterator[str]:
    """Each fault that shows, with its evidence and what to try."""
    returns, parts = series(rows, "return").values, components(outcome)
    greedy, random = outcome.sampled or outcome.greedy, outcome.rivals.get(RANDOM)
    # A task that is simply solved also has little entropy, and nothing for a critic to explain.
    solved = bool(greedy and random and greedy.std_return == 0 and difference_of(greedy, random).low > 0)
    if len(rows) >= _FEWEST_ROWS and not len(returns):
        yield "No training episode ended, so no return was measured. Give the environment a step limit."
    if len(returns) >= _FEWEST_ROWS and not np.ptp(returns) and not solved and not matches(rows):
        yield (
            f"Every training episode earned {returns[0]:g}, so there was nothing to learn from. Reward progress too, "
            "or start from a heuristic with init=."
        )
    if saturated := [part for part in parts if not part.discrete and part.at_bounds > _SATURATED]:
        yield (
            f"Saturated actions: {', '.join(part.name for part in saturated[:5])} stayed at a bound in "
            f"{min(part.at_bounds for part in saturated):.0%} of steps. Unless full effort is best, widen the bounds, "
            "charge for large actions, or lower the learning rate."
        )
    if not solved and len(rows) >= _FEWEST_ROWS:
        baseline = outcome.rivals.get(BASELINE)  # a policy that beats it has explored enough
        yield from () if greedy and baseline and difference_of(greedy, baseline).low > 0 else _entropy(rows, parts)
        yield from () if matches(rows) else _critic(rows)  # between equal rivals, the result is mostly luck
    if (kl := series(rows, "kl").values).size and np.median(kl) > 0.1:
        yield f"Updates are too large: their KL divergence was {np.median(kl):.2g}. Lower learning_rate or epochs."


def _entropy(rows: Rows, parts: list[Component]) -> Iterator[str]:
    steps, entropy = series(rows, "entropy")
    if not entropy.size or not parts:
        return
    amounts = sum(not part.discrete for part in parts)
    most = sum(math.log(part.high - part.low + 1) for part in parts if part.discrete)
    floor = entropy[0] - 3 * amounts if amounts else 0.02 * most  # a normal's is then a twentieth as wide
    early = (steps <= rows[-1]["steps"] / 2) & (np.maximum.accumulate(entropy[::-1])[::-1] < floor)
    if early.any():
        yield (
            f"Collapsed entropy: it was below {floor:.2g} from step {steps[early][0]:,.0f} on, so the policy stopped "
            "exploring early. If it could do better, raise entropy_weight or lower the learning rate."
        )


def _critic(rows: Rows) -> Iterator[str]:
    explained = series(rows, "explained_variance").values
    if explained.size >= _FEWEST_ROWS and (share := np.median(explained[-len(explained) // 4 :])) < 0.1:
        yield (
            f"The critic explains nothing: {max(share, 0):.0%} of the variance of returns. They may be mostly luck, or "
            "depend on what the observation lacks, such as the time left. ww.check looks for that."
        )


def _bounds(space: Any) -> tuple[Any, Any]:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.MultiBinary):
        return 0, 1
    return space.start, space.start + getattr(space, "n", getattr(space, "nvec", 0)) - 1
