"""`ww.evaluate`: whole episodes, as many from each row, so that short ones are not favoured."""

import contextlib
import dataclasses
import itertools
import math
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import jax
import numpy as np

from worldwright.batching.batch import open_batch
from worldwright.batching.hosted.choice import Work, checked_option, for_work
from worldwright.core.errors import UsageError, users_frames_first
from worldwright.core.types import PyTree
from worldwright.core.values import whole_number
from worldwright.drawing import pages
from worldwright.drawing.pages import number
from worldwright.native.host import host_errors
from worldwright.playing._waves import play_wave
from worldwright.playing.actors import Actor, as_actor, sees_index
from worldwright.playing.episode import Score, episode_limit, play
from worldwright.playing.intervals import mean_interval
from worldwright.playing.lineup import actor_for, is_compilable
from worldwright.playing.players import open_player
from worldwright.sources.infos import Counter, merged
from worldwright.sources.source import Source, resolve
from worldwright.sources.spec import EnvSpec

_MOST_ROWS = 256


@dataclasses.dataclass(frozen=True, repr=False)
class Evaluation:
    """The results of some episodes. With several agents, a return is the mean over them, and `groups` has each group's.

    In a game it is the policy's rewards less its opponent's, and `info` has the shares of wins, draws and losses.
    """

    returns: np.ndarray  # float[episodes]
    lengths: np.ndarray  # int[episodes]
    info: dict[str, float]  # each number's last reading in an episode, averaged over episodes
    unfinished: int  # episodes that were still going at the limit
    info_episodes: dict[str, int]  # how many episodes each mean in `info` is of; a flag that one leaves out is false
    seeds: np.ndarray  # int[episodes]: `ww.rollout` plays each episode again from its seed
    terminated: np.ndarray  # bool[episodes]: it reached a terminal state
    info_sums: dict[str, float]  # each number summed over an episode, averaged over episodes
    _ended: np.ndarray  # bool[episodes]
    _actions: PyTree  # [steps, ...] of some episodes that a batch played, or None
    _tasks: int  # episode i was played on environment i % _tasks of a list
    groups: dict[str, "Evaluation"] = dataclasses.field(default_factory=dict)  # with the mean over that group's agents
    agent_returns: np.ndarray | None = None  # float[episodes, agents], in the evaluation of a group

    @property
    def mean_return(self) -> float:
        return float(self.returns.mean())

    @property
    def std_return(self) -> float:
        return float(self.returns.std())

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of the mean return, as (low, high). One episode leaves it unbounded."""
        return mean_interval(self.returns)

    @property
    def mean_length(self) -> float:
        return float(self.lengths.mean())

    def to_dict(self) -> dict[str, Any]:
        """A summary that can be written as JSON."""
        names = ("mean_return", "std_return", "mean_length", "info", "info_episodes", "info_sums", "unfinished")
        interval = list(self.interval) if len(self.returns) > 1 else None
        summary = {name: getattr(self, name) for name in names} | {"episodes": len(self.returns), "interval": interval}
        groups = {
            group: {key: x for key, x in own.to_dict().items() if key in ("mean_return", "std_return", "interval")}
            for group, own in self.groups.items()
        }
        return summary | ({"groups": groups} if groups else {})

    def __repr__(self) -> str:
        groups = "".join(f"; {name} {number(own.mean_return)}" for name, own in self._several_groups().items())
        return f"<Evaluation: {self._headline()}{groups}>"

    def _several_groups(self) -> dict[str, "Evaluation"]:
        return self.groups if len(self.groups) > 1 else {}

    def _headline(self) -> str:
        interval = f"95% interval {interval_text(*self.interval)}"
        return f"mean return {number(self.mean_return)} over {len(self.returns):,} episodes ({interval})"

    def _repr_html_(self) -> str:
        shown = {
            f"Mean return of {name}": f"{number(own.mean_return)} ({interval_text(*own.interval)})"
            for name, own in self._several_groups().items()
        }
        shown |= {"Standard deviation": number(self.std_return), "Mean length": f"{self.mean_length:,.1f}"}
        shown |= {"Cut off, unfinished": str(self.unfinished)} if self.unfinished else {}
        shown |= {f"Final {name}": number(value) for name, value in self.info.items()}
        return pages.fragment(pages.tag("p.lead", self._headline().capitalize()), pages.facts(shown))


def interval_text(low: float, high: float) -> str:
    scale = max(abs(low), abs(high))
    return f"{number(low, scale)} to {number(high, scale)}" if math.isfinite(scale) else "unknown"


def evaluate(
    env: Any,
    policy: Any = None,
    episodes: int = 100,
    *,
    seed: int = 0,
    sample: bool = False,
    max_steps: int | None = None,
    opponent: Any = None,
    options: Sequence[Mapping[str, Any]] | None = None,
    compile: bool | None = None,
) -> Evaluation:
    """Play whole episodes and report their returns.

    Args:
        env: anything that `ww.batch` takes, or a batch.
        policy: a trained policy, any function from an observation to an action, or None for random play. A function
            is called once for each decision, an episode at a time, unless `jax.jit` made it or `env` is a batch.
            One with two parameters gets `(env, obs)`. Where there are groups, it may be a dict of those by group:
            each then acts for one agent at a time, and a list gives each agent of a group its own.
        episodes: how many to play. With a list of environments it is rounded up, so that each plays as many.
        seed: the same seed gives the same episodes.
        sample: draw the policy's actions instead of taking the greedy ones.
        max_steps: where to cut off an episode. By default, the environment's own limit, or 10,000.
        opponent: in a two-player game, who plays the other side; by default, random play. `policy` begins the
            even-numbered games, and `opponent` the others.
        options: for a backtest: one episode is played for each of these options of `reset`, in order.
        compile: as for `ww.train`. Episodes that are played one at a time stay in Python.
    """
    match = Match.checked(policy, opponent, episodes, seed, sample, max_steps, options, compile)
    with users_frames_first():
        return match.play(resolve(env))


def episode_seeds(seed: int, episodes: int) -> np.ndarray:
    """`seed` itself, and then seeds drawn from it. They have 31 bits, which every library takes."""
    return np.concatenate([[seed], np.random.default_rng(seed).integers(2**31, size=episodes - 1)])


@dataclasses.dataclass(frozen=True)
class Match:
    """Episodes are numbered by round, then by row, then in a game by which side begins."""

    policy: Any
    opponent: Any
    episodes: int
    seed: int
    sample: bool
    max_steps: int | None
    options: Sequence[Mapping[str, Any]] | None = None
    compile: bool | None = False
    _said: list[str] = dataclasses.field(default_factory=list)  # on compiling. A comparison's matches share it.

    @classmethod
    def checked(
        cls,
        policy: Any,
        opponent: Any,
        episodes: int,
        seed: int,
        sample: bool,
        max_steps: int | None,
        options: Any,
        compile: bool | None,
    ) -> Self:
        """From the arguments of `ww.evaluate`."""
        if options is not None:
            options = list(options) if isinstance(options, Iterable) else []
            if not options or not all(isinstance(one, Mapping) for one in options):
                raise UsageError('options must list a dict for each episode, as in [{"start": 0}, {"start": 168}].')
        episodes = whole_number(len(options) if options else episodes, "episodes", 1, 10**7)
        seed = whole_number(seed, "seed", 0, 2**32 - 1)
        return cls(policy, opponent, episodes, seed, sample, max_steps, options, checked_option(compile))

    def play(self, source: Source, one_by_one: bool = False) -> Evaluation:
        source = source.indexed(sees_index(self.policy))
        if self.options and (source.rows or source.batch is not None):
            raise UsageError("options are for one environment, and not for a list or a batch.")
        compilable = is_compilable([self.policy, self.opponent]) and not (self.options or one_by_one)
        with host_errors():
            spec, scores = (
                self._in_a_batch(source) if compilable or source.batch is not None else self._one_by_one(source)
            )
        tasks = len(source.rows) or (source.batch.num_envs if getattr(source.batch, "rows_differ", False) else 1)
        result = _summarised(scores, episode_seeds(self.seed, len(scores)), spec.turns, tasks)
        result = dataclasses.replace(result, groups={g: _of_group(result, scores, g) for g in spec.groups or {}})
        if result.unfinished and self.max_steps is None:
            warnings.warn(
                f"{result.unfinished} of {len(scores)} episodes had not ended after {episode_limit(spec):,} steps, "
                "and were cut off there. Give the environment a step limit, or pass max_steps.",
                stacklevel=3,
            )
        return result

    def _in_a_batch(self, source: Source) -> tuple[EnvSpec, list[Score]]:
        games = source.batch is None and source.spec.turns
        rows = min(math.ceil(self.episodes / (1 + games)), _MOST_ROWS)
        with open_batch(source, rows, compile=for_work(self.compile, Work(episodes=self.episodes))) as envs:
            if envs.compilation and source.batch is None and not self._said:
                self._said.append(envs.compilation)
                print(envs.compilation, file=sys.stderr)
            seatings, limit = self._seatings(envs.spec), episode_limit(envs.spec, self.max_steps)
            seeds = self._seeds(envs.num_envs, len(seatings))
            scores: list[Score] = []
            for of_round in seeds:
                waves = [play_wave(envs, seats, of_round[:, i], self.sample, limit) for i, seats in enumerate(seatings)]
                played = [score for of_row in zip(*waves, strict=True) for score in of_row]
                scores += [dataclasses.replace(score, actions=None) for score in played] if scores else played
            return envs.spec, scores if envs.rows_differ else scores[: self.episodes]

    def _one_by_one(self, source: Source) -> tuple[EnvSpec, list[Score]]:
        with contextlib.ExitStack() as stack:
            players = [stack.enter_context(open_player(row.copied())) for row in source.rows or [source]]
            spec = players[0].spec
            seatings, limit = self._seatings(spec), episode_limit(spec, self.max_steps)
            seeds = self._seeds(len(players), len(seatings)).ravel()[: None if len(players) > 1 else self.episodes]
            scores: list[Score] = []
            for seed, (player, seats) in zip(seeds.tolist(), itertools.cycle(itertools.product(players, seatings))):
                obs = player.reset(seed, self.options[len(scores)] if self.options else None)
                scores.append(score := Score())
                for turn in play(player, obs, seats, seed, self.sample, limit):
                    score.add(turn)
            return spec, scores

    def _seatings(self, spec: EnvSpec) -> list[Sequence[Actor]]:
        actor = actor_for(self.policy, spec, self.sample)
        if spec.turns:
            rival = as_actor(self.opponent, spec)
            return [(actor, rival), (rival, actor)]
        if self.opponent is not None:
            raise UsageError("Only a two-player game, which has a current_player hook, can be played with an opponent.")
        return [(actor,)]

    def _seeds(self, rows: int, sides: int) -> np.ndarray:
        """int[rounds, rows, sides]"""
        rounds = math.ceil(self.episodes / (rows * sides))
        return episode_seeds(self.seed, rounds * rows * sides).reshape(rounds, rows, sides)


def _of_group(whole: Evaluation, scores: list[Score], group: str) -> Evaluation:
    by_agent, actions = np.array([score.by_agent[group] for score in scores]), whole._actions and whole._actions[group]
    return dataclasses.replace(whole, returns=by_agent.mean(axis=1), agent_returns=by_agent, _actions=actions)


def _summarised(scores: list[Score], seeds: np.ndarray, game: bool, tasks: int) -> Evaluation:
    returns, readings = np.array([score.total for score in scores]), Counter()
    if game:
        returns[1::2] = 0.0 - returns[1::2]  # the opponent began these
    readings.periods = len(scores)
    for score, total in zip(scores, returns, strict=True):
        info = score.info | ({"wins": total > 0, "draws": total == 0, "losses": total < 0} if game else {})
        readings.add(info, info)
    totals = dict(sorted(merged([readings.drain()], "").items()))
    summed = (name for name in totals if any(name in score.sums for score in scores))
    taken = [score.actions for score in scores if score.actions is not None and not game]
    return Evaluation(
        returns=returns,
        lengths=np.array([score.length for score in scores]),
        info={name: total / count for name, (total, count) in totals.items()},
        unfinished=sum(not score.ended for score in scores),
        info_episodes={name: int(count) for name, (_, count) in totals.items()},
        seeds=seeds,
        terminated=np.array([score.terminated for score in scores]),
        info_sums={name: float(np.mean([score.sums.get(name, 0.0) for score in scores])) for name in summed},
        _ended=np.array([score.ended for score in scores]),
        _actions=jax.tree.map(lambda *episodes: np.concatenate(episodes), *taken) if taken else None,
        _tasks=tasks,
    )
