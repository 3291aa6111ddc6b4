"""Evaluating a run's policy, ten times as it trains and once at its end."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import jax

from worldwright.agents.policy import Policy
from worldwright.batching.batch import open_batch
from worldwright.batching.protocol import Batch
from worldwright.playing.actors import as_actor
from worldwright.playing.episode import episode_limit
from worldwright.playing.evaluate import Evaluation, evaluate
from worldwright.playing.rollout import rollout
from worldwright.runs.config import RunConfig
from worldwright.runs.process import yielding_often
from worldwright.runs.record import Record
from worldwright.runs.reports.charts import learning_curve
from worldwright.runs.store.checkpoints import Checkpoint, checkpoint_paths, write_checkpoint
from worldwright.runs.store.folder import RunFolder
from worldwright.runs.store.format import writing_to

_EVALUATIONS_PER_RUN = 10
_MOST_ROWS = 64
_OPPONENTS_SIMULATIONS = 100


class Evaluator:
    """Evaluates on a batch of its own where it has one, and otherwise, at the end, on training's."""

    def __init__(self, config: RunConfig, own: Batch | None, training: Batch) -> None:
        self._envs, self._source, self._episodes = own or training, config.source, config.eval_episodes
        self._apart, self._game = own is not None, self._envs.spec.turns
        self._options: dict[str, Any] = {"seed": config.seed, "max_steps": episode_limit(self._envs.spec)}

    def final(self, policy: Policy) -> Evaluation:
        altered = not self._apart and self._envs.spec.stateful  # a callback may have changed the objects
        return evaluate(self._source if altered else self._envs, policy, self._episodes, **self._options)

    def callbacks(self, folder: RunFolder, total: int) -> list[Any]:
        """What logs an evaluation in each tenth of a run of `total` steps."""

        def tenth(steps: float) -> int:
            return math.floor(steps * _EVALUATIONS_PER_RUN / total)

        def evaluate_now(record: Record) -> None:
            marker = "versus/random" if self._game else "eval/return"
            if all(tenth(row["steps"]) < tenth(record.steps) for row in folder.metrics() if marker in row):
                record.log(**(self._matches(record, folder) if self._game else self._scores(record.policy)))

        return [evaluate_now] if self._apart and self._episodes else []

    @yielding_often()
    def precompile(self, policy: Policy) -> None:
        """Import and compile what the report needs, on the core that training leaves idle."""
        envs = self._envs
        if self._episodes and envs.reentrant:
            policy = jax.device_put(policy)
            evaluate(envs, policy, self._episodes, max_steps=1)
            rollout(envs.env, policy, max_steps=1, jit=True)
        learning_curve([], "")

    def _scores(self, policy: Policy) -> dict[str, float]:
        result = self.final(policy)
        found = {"return": result.mean_return, "length": result.mean_length} | result.info
        return {f"eval/{name}": value for name, value in found.items()}

    def _matches(self, record: Record, folder: RunFolder) -> dict[str, float]:
        """Mean results against fixed opponents, since a game against itself tells nothing of progress."""
        from worldwright.agents.search.tree_search import TreeSearch  # mctx is slow to import

        opponents: dict[str, Any] = {"random": None}
        if self._envs.spec.can_look_ahead:
            opponents["search"] = TreeSearch(_OPPONENTS_SIMULATIONS)
        saved = {int(path.name[5:]): path for path in checkpoint_paths(folder.rivals)}
        if earlier := [steps for steps in saved if steps < record.steps]:
            opponents["earlier"] = jax.device_put(Checkpoint(saved[max(earlier)]).read("policy", record.policy))
        if record.steps not in saved:
            with writing_to(folder.path):
                write_checkpoint(folder.rivals, record.steps, {"policy": record.policy}, {})
        return {
            # Two greedy players would play one game over and over.
            f"versus/{name}": evaluate(
                self._envs, record.policy, self._episodes, sample=name == "earlier", opponent=rival, **self._options
            ).mean_return
            for name, rival in opponents.items()
        }


@contextlib.contextmanager
def open_evaluator(config: RunConfig, envs: Batch, policy: Policy) -> Iterator[Evaluator]:
    """The evaluator of a run that trains on `envs`. It refuses an evaluation environment that does not fit."""
    source, rows = config.eval_source, config.eval_episodes
    if envs.spec.turns and rows:
        source, rows = source or config.source.first, math.ceil(rows / 2)
    with contextlib.ExitStack() as stack:
        own = stack.enter_context(open_batch(source, max(1, min(rows, _MOST_ROWS)))) if source else None
        if own:
            as_actor(policy, own.spec)
        yield Evaluator(config, own, envs)
