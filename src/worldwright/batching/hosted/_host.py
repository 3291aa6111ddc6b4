"""The live side of a hosted batch: its shards, and the tickets that keep calls in order. It imports no JAX."""

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from worldwright.batching.hosted._workers import Local, Worker
from worldwright.batching.hosted.choice import Compile, compiled
from worldwright.batching.hosted.shard import Probe, probe
from worldwright.batching.hosted.snapshots import ROOT
from worldwright.core.errors import UsageError
from worldwright.core.stateful import authored
from worldwright.native.cores import usable_cores
from worldwright.sources.infos import Numbers, Totals, merged
from worldwright.sources.spec import EnvSpec
from worldwright.sources.teams import as_one

_SECONDS_WORTH_A_WORKER = 400e-6  # a few times the cost of a message each way
# Compiled programs are cached for ever, so they find a batch by number and never keep one alive.
_hosts: weakref.WeakValueDictionary[int, "Host"] = weakref.WeakValueDictionary()
_numbers = itertools.count()


class Host:
    """The rows of one hosted batch, in this process or in workers."""

    def __init__(
        self,
        factories: Sequence[Callable[[], Any]],
        workers: int | None,
        trial: Probe | None,
        compile: Compile = False,
        states: bool = False,
    ) -> None:
        self.number, self._calls = next(_numbers), 0
        self._shards: list[Local | Worker] = []
        self.close = weakref.finalize(self, _close_all, self._shards)
        _hosts[self.number] = self
        self.rows_differ = any(factory is not factories[0] for factory in factories)
        self.env = as_one(factories[0]())
        # With workers asked for, an environment that may crash is never stepped in this process.
        trial = None if workers else trial or probe(self.env, states)
        self.native: Any = None  # the `NativeShard` of rows that were compiled
        self.compilation = ""
        if trial:
            self.native, self.compilation = compiled(
                factories, trial, compile, type(authored(self.env)).__name__, workers
            )
        if self.native:
            self._shards.append(Local(factories, range(len(factories)), self.native))
        elif trial is None:
            self._spread(factories, workers or 1, first_here=False)
        else:
            worthwhile = int(trial.step_seconds * len(factories) / _SECONDS_WORTH_A_WORKER)
            count = 1 if workers == 0 else max(1, min(usable_cores(), worthwhile))
            try:
                self._spread(factories, count, first_here=True)
            except Exception:
                if count == 1:
                    raise
                _close_all(self._shards)  # nobody asked for workers, and this environment cannot travel to one
                self._spread(factories, 1, first_here=True)
        if trial is None:
            self._shards[0].request("probe", states)
            trial = self._shards[0].reply()
        self.specs: list[EnvSpec] = [spec for specs in self._ask("specs", lambda rows: (trial,)) for spec in specs]
        self.info_absent: dict[str, float] = trial.info_absent
        self.workers = sum(isinstance(shard, Worker) for shard in self._shards)

    def _spread(self, factories: Sequence[Callable[[], Any]], count: int, first_here: bool) -> None:
        """Build the rows in `count` shards. All are workers, but for the first if `first_here`."""
        self._shards.clear()
        count = min(count, len(factories))
        edges = [i * len(factories) // count for i in range(count + 1)]
        for start, stop in reversed(list(itertools.pairwise(edges))):
            kind = Local if start == 0 and first_here else Worker
            self._shards.insert(0, kind(factories[start:stop], range(start, stop)))
        self._ask("ready", lambda rows: ())

    def reset(self, key: np.ndarray) -> list[np.ndarray]:
        """Start every row from a seed that follows from the key's data and the row's number."""
        rows = range(len(self.specs))
        return self._reset(
            [int(np.random.SeedSequence([*key.tolist(), row]).generate_state(1)[0] >> 1) for row in rows]
        )

    def reset_rows(self, bits: np.ndarray) -> list[np.ndarray]:
        return self._reset([high << 32 | low for high, low in bits.tolist()])

    def _reset(self, seeds: list[int]) -> list[np.ndarray]:
        obs = _joined(self._ask("reset", lambda rows: (seeds[rows.start : rows.stop],)))
        return [self._ticket(), *obs]

    def step(self, ticket: np.ndarray, *actions: np.ndarray) -> list[np.ndarray]:
        self._redeem(ticket)
        replies = self._ask("step", lambda r: ([a[r.start : r.stop] for a in actions], self.info_absent))
        return [self._ticket(), *_joined(replies)]

    def update(self, ticket: np.ndarray, attributes: dict[str, Any]) -> np.ndarray:
        self._redeem(ticket)
        try:
            self._ask("update", lambda rows: (attributes,))
        except UsageError:
            self._calls -= 1  # nothing changed, so the caller's state is still the latest
            raise
        return self._ticket()

    def save(self, ticket: np.ndarray) -> list[np.ndarray]:
        self._ask("save", lambda rows: (), changes=False)
        return [np.full(len(self.specs), ROOT)]

    def try_moves(self, *given: np.ndarray) -> list[np.ndarray]:
        return _joined(self._ask("try_moves", lambda r: tuple(x[r.start : r.stop] for x in given), changes=False))

    def episode_infos(self, ended: np.ndarray) -> list[Numbers]:
        shards = self._ask("episode_infos", lambda rows: (ended[rows.start : rows.stop],), changes=False)
        return [info for infos in shards for info in infos]

    def info_totals(self) -> Totals:
        by_step, by_episode = zip(*self._ask("info_tallies", lambda rows: (), changes=False), strict=True)
        return merged(list(by_step), "info/") | merged(list(by_episode), "final/")

    def ask_first(self, question: Callable[..., list[np.ndarray]], arguments: Any) -> list[np.ndarray]:
        self._shards[0].request("ask_first", question, *arguments)
        return self._shards[0].reply()

    def disown(self) -> None:
        """Leave the environments open when this ends."""
        self.close.detach()
        self.close = weakref.finalize(self, _close_all, [])

    def _ticket(self) -> np.ndarray:
        return np.array([self.number, self._calls % 2**32], np.uint32)

    def _redeem(self, ticket: np.ndarray) -> None:
        number, calls = ticket.tolist()
        if number != self.number:
            raise UsageError("This state belongs to another hosted batch. Use the one that this batch's reset gave.")
        if calls != self._calls % 2**32:
            raise UsageError(
                "This state is not the hosted batch's latest. Python environments cannot go back: pass on the "
                "state that the last reset, step or update gave, or reset the batch."
            )

    def _ask(self, method: str, arguments: Callable[[range], tuple[Any, ...]], changes: bool = True) -> list[Any]:
        if not self.close.alive:
            raise UsageError("This hosted batch is closed. Build a new one with ww.batch.")
        self._calls += changes
        for shard in self._shards:
            shard.request(method, *arguments(shard.rows))
        replies, errors = [], []
        for shard in self._shards:
            try:
                replies.append(shard.reply())
            except Exception as error:  # the other replies must still be read, or they would answer the next call
                errors.append(error)
            except BaseException:
                self.close()
                raise
        if errors:
            raise errors[0]
        return replies


def find_host(number: Any) -> Host:
    if (host := _hosts.get(int(number))) is None:
        raise UsageError("This hosted batch no longer exists. Keep a reference to it while you use its state.")
    return host


def _joined(shards: list[list[np.ndarray]]) -> list[np.ndarray]:
    return shards[0] if len(shards) == 1 else [np.concatenate(parts) for parts in zip(*shards, strict=True)]


def _close_all(shards: list[Local | Worker]) -> None:
    for shard in shards:
        shard.close()
