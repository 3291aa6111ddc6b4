"""Evaluating a run's policy as it trains, keeping the best, and measuring that on other episodes at the end."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from worldwright.agents.policy import Policy
from worldwright.batching.batch import open_batch
from worldwright.batching.hosted.choice import Work, for_work
from worldwright.batching.protocol import Batch
from worldwright.playing.actors import as_actor
from worldwright.playing.compare import REWARD_TERM
from worldwright.playing.episode import UNLIMITED_EPISODE_STEPS, episode_limit
from worldwright.playing.evaluate import Evaluation, Match, evaluate
from worldwright.playing.intervals import mean_interval
from worldwright.playing.rollout import rollout
from worldwright.runs.budget import Schedule
from worldwright.runs.config import RunConfig
from worldwright.runs.process import yielding_often
from worldwright.runs.record import Record
from worldwright.runs.reports.charts import Rows, new_axes
from worldwright.runs.reports.outcome import BASELINE, RANDOM, Outcome
from worldwright.runs.store.checkpoints import Checkpoint, checkpoint_paths, write_checkpoint
from worldwright.runs.store.folder import Description, RunFolder
from worldwright.runs.store.format import writing_to
from worldwright.runs.teams.results import Teams

_EVALUATIONS_PER_RUN = 10
_SHARE_OF_STEPS = 0.15  # for evaluations that nobody asked for. Steps, and not the clock, so that runs repeat
_MOST_ROWS = 64
_FEWEST_EPISODES_TO_DOUBT = 10
_OPPONENTS_SIMULATIONS = 100
_CHOOSING = 0x5EED5EED  # turns a run's seed into that of the episodes that choose its best policy


class Evaluator:
    """Evaluates a run on a batch of its own, since training's is in mid-episode and a callback may have changed it."""

    def __init__(self, config: RunConfig, envs: Batch, training: Batch, stack: contextlib.ExitStack) -> None:
        self._config, self._envs, self._training, self._stack = config, envs, training, stack
        self._episodes, spec = config.eval_episodes, training.spec
        self._teams = Teams(config.agent, envs.spec)
        self._has_rivals = spec.turns or self._teams.compete
        self._asked = config.eval_source is not None or self._has_rivals
        self._chooses = not spec.turns and self._teams.has_one_goal
        self._precompiling: Future[None] | None = None

    def start(self, folder: RunFolder, run: Description, schedule: Schedule, policy: Policy) -> None:
        """Begin a run. What its report needs is compiled meanwhile."""
        self._folder, self._contest, self._schedule = folder, run.contest, schedule
        self._since = run.edits[-1].steps if run.edits else 0
        self._precompiling = self._stack.enter_context(ThreadPoolExecutor(1)).submit(self._precompile, policy)

    def admit(self, first: Policy) -> None:
        """Let the policy that a warm start begins from compete, so that the run cannot end below it."""
        if self._episodes and self._chooses:
            self._contend(first, 0, [])

    def on_record(self, record: Record) -> None:
        """Log an evaluation, if one is due."""
        rows, game = [*self._folder.metrics(), record.metrics], self._has_rivals
        if not self._is_due(rows, "versus/random" if game else "eval/length"):
            return
        if game:
            record.log(**self._matches(record))
            return
        result = self._contend(record.policy, record.steps, rows, self._schedule.is_over)
        found = {"return": result.mean_return, "length": result.mean_length} | self._teams.returns(result)
        found |= result.info
        record.log(**{f"eval/{name}": value for name, value in found.items()})

    def conclude(self, last: Policy, steps: int) -> Outcome:
        """Choose between the last policy and the best so far, and measure the winner."""
        self._await_compiling()
        if not self._episodes:
            return Outcome(last, steps, game=self._training.spec.turns)
        rows, policy = self._folder.metrics(), last
        if self._chooses and (best := self._folder.best_checkpoint()):
            if best.progress["contest"] != self._contest or not (rows and "eval/length" in rows[-1]):
                self._contend(last, steps, rows, last=True)
                best = self._folder.best_checkpoint() or best
            policy, steps = jax.device_put(best.read("policy", last)), best.progress["steps"]
        limit = self._limit(rows)
        greedy = self._evaluate(policy, rows, seed=self._config.seed)
        if any(REWARD_TERM.search(name) and name not in greedy.info_sums for name in greedy.info):
            # A hosted batch sums only the names that it saw at its start.
            greedy = dataclasses.replace(greedy, info_sums=self._alone(policy, self._episodes, limit).info_sums)
        game = self._training.spec.turns
        rivals = {} if game else {RANDOM: self._evaluate(None, rows, seed=self._config.seed)}
        if self._config.baseline is not None:
            rivals[BASELINE] = self._alone(self._config.baseline, len(greedy.returns), limit)
        outcome = Outcome(policy, steps, greedy, self._sampled(policy, greedy, rows), limit, rivals, game)
        return self._teams.with_groups(outcome, lambda actor: self._evaluate(actor, rows, seed=self._config.seed))

    def _alone(self, policy: Any, episodes: int, limit: int) -> Evaluation:
        """The final episodes, one after another, as a function with a memory of its own needs."""
        source = self._config.eval_source or self._config.source
        return Match(policy, None, episodes, self._config.seed, False, limit).play(source, one_by_one=True)

    def _evaluate(self, policy: Any, rows: Rows, **options: Any) -> Evaluation:
        self._await_compiling()
        return evaluate(self._envs, policy, self._episodes, max_steps=self._limit(rows), **options)

    def _await_compiling(self) -> None:
        if self._precompiling:
            self._precompiling.exception()  # if it failed, the real thing will say why

    def _limit(self, rows: Rows) -> int:
        """Where to cut an episode off. With no step limit, it is in proportion to the run and its episodes."""
        if (spec := self._envs.spec).step_limit or spec.turns:
            return episode_limit(spec)
        share = self._schedule.known_length(rows[-1]["steps"] if rows else 1) // self._episodes
        longest = max((row.get("length", 0) for row in rows), default=0)
        return max(100, min(10 * share, 1000), min(share, UNLIMITED_EPISODE_STEPS), math.ceil(4 * longest))

    def _is_due(self, rows: Rows, marker: str) -> bool:
        def stage(row: dict[str, float]) -> int:
            return self._schedule.stage(row["steps"])

        now, earlier = rows[-1], [row for row in rows if marker in row and row["steps"] > self._since]
        if not self._episodes or any(stage(row) >= stage(now) for row in earlier):
            return False
        if self._asked:
            return True
        given = self._config.source.batch is not None
        if not self._chooses or (given and not self._training.reentrant) or not stage(now):
            return False
        if self._schedule.is_over:
            return bool(earlier) or self._folder.best.is_dir()  # the last policy needs a score only if it has a rival
        episodes = max(self._episodes, self._training.num_envs * (given or bool(self._config.source.rows)))
        lengths = [row["eval/length"] for row in earlier]
        known = [row["length"] for row in rows if "length" in row][-1:] or [self._training.spec.step_limit or math.inf]
        return episodes * (sum(lengths) + known[0]) <= _SHARE_OF_STEPS * (now["steps"] - self._since)

    def _contend(self, policy: Policy, steps: int, rows: Rows, last: bool = False) -> Evaluation:
        """Score `policy`, and keep it if no earlier one scored higher on the same episodes.

        The `last` has trained most, and the best of several scores is partly luck, so only a clear lead beats it.
        """
        seed, best = self._config.seed ^ _CHOOSING, self._folder.best_checkpoint()
        result = self._evaluate(policy, rows, seed=seed)
        if not self._chooses:
            return result
        score, record = self._teams.score(result), best.progress["return"] if best else -math.inf
        if best and best.progress["contest"] != self._contest:  # its score is of another task, or other episodes
            rival = jax.device_put(best.read("policy", policy))
            if (again := self._teams.score(self._evaluate(rival, rows, seed=seed))) > score:
                policy, steps, score = rival, best.progress["steps"], again
            record = -math.inf
        if last and best and score < record:
            rival = self._evaluate(jax.device_put(best.read("policy", policy)), rows, seed=seed)
            lead, _ = mean_interval(self._teams.own(rival).returns - self._teams.own(result).returns)
            record = record if lead > 0 or len(result.returns) < _FEWEST_EPISODES_TO_DOUBT else score
        if score >= record:
            progress = {"steps": steps, "return": score, "contest": self._contest}
            with writing_to(self._folder.path):
                write_checkpoint(self._folder.best, steps, {"policy": policy}, progress, others_kept=0)
        return result

    def _sampled(self, policy: Policy, greedy: Evaluation, rows: Rows) -> Evaluation | None:
        """The same episodes with drawn actions, if those do clearly better. Training's returns say when they may."""
        lately = [row["return"] for row in rows if "return" in row][-3:]
        promising = self._config.eval_source or (lately and np.mean(lately) > greedy.interval[1])
        if not promising or self._has_rivals:
            return None
        drawn = self._evaluate(policy, rows, seed=self._config.seed, sample=True)
        least, _ = mean_interval(drawn.returns - greedy.returns)
        return drawn if least > 0.01 * abs(greedy.mean_return) else None

    @yielding_often()
    def _precompile(self, policy: Policy) -> None:
        if self._episodes and (envs := self._envs).reentrant:
            policy = jax.device_put(policy)
            evaluate(envs, policy, self._episodes, max_steps=1)
            if not envs.spec.turns:
                evaluate(envs, None, self._episodes, max_steps=1)
            if not self._config.trial_folder:
                rollout(envs.env, policy, max_steps=1, jit=True)
        new_axes("")  # matplotlib is slow to import

    def _matches(self, record: Record) -> dict[str, float]:
        """Mean results against fixed opponents, since a game against itself tells nothing of progress."""
        opponents: dict[str, Any] = {"random": None}
        if self._envs.spec.turns and self._envs.spec.can_look_ahead:
            from worldwright.agents.search.tree_search import TreeSearch  # mctx is slow to import

            opponents["search"] = TreeSearch(_OPPONENTS_SIMULATIONS)
        saved = {int(path.name[5:]): path for path in checkpoint_paths(self._folder.rivals)}
        if earlier := [steps for steps in saved if steps < record.steps]:
            opponents["earlier"] = jax.device_put(Checkpoint(saved[max(earlier)]).read("policy", record.policy))
        if record.steps not in saved:
            with writing_to(self._folder.path):
                write_checkpoint(self._folder.rivals, record.steps, {"policy": record.policy}, {})
        if self._teams.compete:
            play = functools.partial(self._evaluate, rows=self._folder.metrics(), seed=self._config.seed)
            return self._teams.matches(record.policy, opponents.get("earlier"), play)
        return {
            # Two greedy players would play one game over and over.
            f"versus/{name}": self._evaluate(
                record.policy, [], seed=self._config.seed, sample=name == "earlier", opponent=rival
            ).mean_return
            for name, rival in opponents.items()
        }


@contextlib.contextmanager
def open_evaluator(config: RunConfig, envs: Batch, policy: Policy) -> Iterator[Evaluator]:
    """The evaluator of a run that trains on `envs`. It refuses an evaluation environment that does not fit."""
    sides = 1 + envs.spec.turns
    source = config.eval_source or (config.source.first if envs.spec.turns else config.source)
    with contextlib.ExitStack() as stack:
        own = envs
        if config.eval_episodes or config.eval_source:  # now, so that an edit during the run cannot set the two apart
            rows = max(1, min(math.ceil(config.eval_episodes / sides), _MOST_ROWS))
            episodes = config.eval_episodes * _EVALUATIONS_PER_RUN
            compile = for_work(config.compile, Work(episodes=episodes, built_before=True)) if envs.compiled else False
            own = stack.enter_context(open_batch(source, rows, config.workers, compile))
            as_actor(policy, own.spec)
            if config.baseline is not None:  # so that a slip in it shows now, and not after training
                Match(config.baseline, None, 1, config.seed, False, 1).play(source.first, one_by_one=True)
        yield Evaluator(config, own, envs, stack)
