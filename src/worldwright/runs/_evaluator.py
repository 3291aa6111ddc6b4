"""Evaluating a run's policy, ten times as it trains and once at its end."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import jax

from worldwright.agents.policy import Policy
from worldwright.batching.batch import borrowed_batch
from worldwright.batching.compiled.batch import CompiledBatch
from worldwright.batching.protocol import Batch
from worldwright.core.stateful import can_look_ahead, has_turns
from worldwright.playing.actors import as_actor
from worldwright.playing.evaluate import Evaluation, episode_limit, evaluate
from worldwright.playing.rollout import rollout
from worldwright.runs.process import yielding_often
from worldwright.runs.record import Record
from worldwright.runs.reports.charts import learning_curve
from worldwright.runs.store.checkpoints import Checkpoint, checkpoint_paths, write_checkpoint
from worldwright.runs.store.folder import RunFolder
from worldwright.runs.store.format import writing_to

_EVALUATIONS_PER_RUN = 10
_MOST_ROWS = 64
_OPPONENTS_SIMULATIONS = 100


class Judge:
    """Evaluates on a batch of its own where it has one, and otherwise, at the end, on training's."""

    def __init__(self, own: Batch | None, training: Batch, source: Any, episodes: int, seed: int) -> None:
        self._envs, self._source, self._episodes = own or training, source, episodes
        self._apart, self._game = own is not None, has_turns(self._envs.env)
        self._options: dict[str, Any] = {"seed": seed, "max_steps": episode_limit(self._envs.env, None)}

    def final(self, policy: Policy) -> Evaluation:
        altered = not self._apart and getattr(self._envs, "_stateful", False)  # a callback may have changed the objects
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
    def rehearse(self, policy: Policy) -> None:
        """Import and compile what the report needs, on the core that training leaves idle."""
        envs = self._envs
        if self._episodes and isinstance(envs, CompiledBatch) and envs._mesh is None:  # others cannot run twice at once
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
        if can_look_ahead(self._envs.env):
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
def judging(eval_env: Any, source: Any, envs: Batch, policy: Policy, episodes: int, seed: int) -> Iterator[Judge]:
    """The judge of a run that trains on `envs`, a batch of `source`. It refuses an `eval_env` that does not fit."""
    rows = episodes
    if has_turns(envs.env) and episodes:
        rows = math.ceil(episodes / 2)
        eval_env = single(source) if eval_env is None else eval_env
    with contextlib.ExitStack() as stack:
        own = None if eval_env is None else stack.enter_context(borrowed_batch(eval_env, max(1, min(rows, _MOST_ROWS))))
        if own:
            as_actor(policy, own.observation_space, own.action_space, own.groups)
        yield Judge(own, envs, source, episodes, seed)


def single(source: Any) -> Any:
    """One environment of a batch or a list, or else `source` itself."""
    if isinstance(source, list | tuple):
        return source[0]
    return source.env if isinstance(source, Batch) and not isinstance(source, type) else source
