"""Several policies on the same episodes, so that what is luck cancels out of their differences."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from worldwright.core.errors import UsageError, WorldwrightError, suggest
from worldwright.core.files import write_file
from worldwright.drawing import pages
from worldwright.drawing.pages import Html, number, tag
from worldwright.playing.actors import as_actor, sees_index
from worldwright.playing.episode import play
from worldwright.playing.evaluate import Evaluation, Match, interval_text
from worldwright.playing.intervals import mean_interval
from worldwright.playing.lineup import actor_for
from worldwright.playing.players import Player, open_player
from worldwright.sources.source import Source

REWARD_TERM = re.compile(r"reward|cost|penalt|bonus|revenue|profit", re.IGNORECASE)  # in `info`
_SEEDS_TRIED, _STEPS_TRIED = 3, 30
_UNPAIRED = "The environment does not repeat an episode from its seed, so the episodes are not paired."


class Difference(NamedTuple):
    """How much more one policy earns than another, with the 95% interval of that."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{'+' * (self.mean > 0)}{number(self.mean)} ({interval_text(self.low, self.high)})"


def difference_of(one: Evaluation, other: Evaluation) -> Difference:
    """Episode by episode. The interval also holds where episodes share no luck; it is then no narrower."""
    gaps = one.returns - other.returns
    return Difference(float(gaps.mean()), *mean_interval(gaps))


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `ww.compare`. Print it to read it; `both[name]` is one policy's `Evaluation`."""

    name: str  # of the environment
    results: dict[str, Evaluation]
    paired: bool  # whether every policy met the same luck in each episode

    def __getitem__(self, name: str) -> Evaluation:
        if name not in self.results:
            known = ", ".join(map(repr, self.results))
            raise UsageError(f"No policy is named {name!r}.{suggest(str(name), self.results)} There are {known}.")
        return self.results[name]

    def difference(self, one: str, other: str) -> tuple[float, float, float]:
        """`(mean, low, high)`: how much more `one` earns than `other`, with the 95% interval."""
        return difference_of(self[one], self[other])

    def to_dict(self) -> dict[str, Any]:
        """A summary that can be written as JSON."""
        differences = [
            {"of": one, "less": other, "mean": mean, "interval": [low, high] if np.isfinite(low) else None}
            for one, other in itertools.combinations(self._ranked, 2)
            for mean, low, high in [self.difference(one, other)]
        ]
        results = {name: result.to_dict() for name, result in self.results.items()}
        return {"env": self.name, "paired": self.paired, "results": results, "differences": differences}

    def save(self, path: str | Path) -> None:
        """Write it as one self-contained page."""
        try:
            write_file(path, pages.page(f"Comparison on {self.name}", self._html()))
        except OSError as error:
            raise UsageError(f"{path} cannot be written: {error.strerror}.") from None

    def __str__(self) -> str:
        rows = [self._titles, *self._rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, "", self._verdict(), self._method()])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return pages.fragment(self._html())

    @property
    def _ranked(self) -> list[str]:
        return sorted(self.results, key=lambda name: -self[name].mean_return)

    @property
    def _titles(self) -> list[str]:
        return ["Policy", "Mean return", "95% interval", "Less the best", "Mean length"]

    def _rows(self) -> list[list[str]]:
        best = self._ranked[0]
        return [
            [
                name,
                number(self[name].mean_return),
                interval_text(*self[name].interval),
                "" if name == best else str(self.difference(name, best)),
                f"{self[name].mean_length:,.1f}",
            ]
            for name in self._ranked
        ]

    def _verdict(self) -> str:
        best, *others = self._ranked
        if close := [name for name in others if not self.difference(best, name)[1] > 0]:
            return f"{best} has the highest mean, but these episodes do not separate it from {' or '.join(close)}."
        return f"{best} is better than {' and '.join(others)}."

    def _method(self) -> str:
        episodes = len(next(iter(self.results.values())).returns)
        if not self.paired:
            return f"{episodes:,} episodes each. {_UNPAIRED}"
        return f"Each played the same {episodes:,} episodes. Differences are paired, and have their 95% intervals."

    def _html(self) -> Html:
        results = [self[name] for name in self._ranked]
        bars = pages.spans([(result.interval[0], result.mean_return, result.interval[1]) for result in results])
        names = list(dict.fromkeys(name for result in results for name in result.info))

        def info(title: str, values: list[dict[str, float]], names: list[str]) -> list[Html]:
            rows = [[name, *(number(own[name]) if name in own else "" for own in values)] for name in names]
            return [tag("h2", title), pages.table(["", *self._ranked], rows)] if rows else []

        terms = list(filter(REWARD_TERM.search, names))
        return pages.joined(
            tag("p.lead", self._verdict()),
            pages.table([*self._titles, ""], [[*row, bar] for row, bar in zip(self._rows(), bars, strict=True)]),
            tag("p.small" if self.paired else "p.alert", self._method()),
            info("Reward terms, summed over an episode", [result.info_sums for result in results], terms),
            info("Other info, at its end", [result.info for result in results], [x for x in names if x not in terms]),
        )


def compare_policies(source: Source, policies: Mapping[str, Any], match: Match) -> Comparison:
    """Play `match` with each policy. All are first seen to fit, so that a slip costs no time."""
    for name, policy in policies.items():
        with _naming(name):
            actor_for(policy, source.indexed(sees_index(policy)).spec)
    paired, shares_luck = _pairing(source)
    results = {}
    for name, policy in policies.items():
        with _naming(name):
            results[name] = dataclasses.replace(match, policy=policy).play(source, one_by_one=shares_luck)
    return Comparison(source.name, results, paired)


@contextlib.contextmanager
def _naming(name: str) -> Any:
    try:
        yield
    except WorldwrightError as error:
        raise type(error)(f"With the policy {name!r}: {error}") from None


def _pairing(source: Source) -> tuple[bool, bool]:
    """Whether a seed fixes an episode; and whether only if it is played alone, as with a global generator."""
    if not source.spec.stateful or source.batch is not None:
        return source.batch is None or not source.spec.stateful or _pairing(source.first)[0], False
    with open_player(source.first.copied()) as one, open_player(source.first.copied()) as other:
        for seed in range(1, _SEEDS_TRIED + 1):
            if not _alike(*_seen([one], seed), *_seen([other], seed)):
                return False, False
        return True, not all(_alike(*_seen([one, other], seed)) for seed in range(1, _SEEDS_TRIED + 1))


def _seen(players: Sequence[Player], seed: int) -> list[list[Any]]:
    """What each player shows under the same random play, when they take their steps by turns."""
    starts = [player.reset(seed) for player in players]
    episodes = [
        play(player, obs, [as_actor(None, player.spec)], seed, True, _STEPS_TRIED)
        for player, obs in zip(players, starts, strict=True)
    ]
    steps = list(zip(*episodes, strict=False))
    return [
        [obs, *((turns[i].outcome.obs, turns[i].outcome.reward) for turns in steps)] for i, obs in enumerate(starts)
    ]


def _alike(one: list[Any], other: list[Any]) -> bool:
    ours, theirs = ([np.asarray(leaf).tolist() for leaf in jax.tree.leaves(seen)] for seen in (one, other))
    return repr(ours) == repr(theirs)
