"""Compiling a hosted environment: a trial for its types, the build, and the check against the interpreter."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from worldwright.batching.hosted.machine import _driver as driver
from worldwright.batching.hosted.machine._outputs import Outputs
from worldwright.batching.hosted.shard import Row, Shard
from worldwright.compiler.comparing import difference
from worldwright.compiler.front.function import SHARED_WRITE
from worldwright.compiler.heap import Image, Unfit
from worldwright.compiler.instances import Declined, Solver
from worldwright.compiler.program import GLOBAL_GENERATORS, Program, Root, is_mendable
from worldwright.compiler.rows import Rows
from worldwright.compiler.runtime import PENDING
from worldwright.compiler.sharing import Sharing
from worldwright.core.spaces.plain import leaf_spaces, leaves_of, rebuilt
from worldwright.sources.infos import Numbers
from worldwright.sources.spec import EnvSpec
from worldwright.sources.teams import random_actions

TOLERANCE = 1e-9  # between floats from the two sides, over one step. They are nearly always equal.
FIRST_STEPS = 2  # of a row's life are Python's, since checks and lazy set-up often run there and never again
_TRIAL_STEPS = 16
_MOST_BUILDS = 5
_CHECK_STEPS, _CHECK_SECONDS, _CACHED_CHECK_SECONDS = 2000, 0.4, 0.08
_STEPS_BETWEEN_STATES = 40  # of the check: the whole state is compared so often
_MOST_LEFT = 0.1  # of the check's steps that do not end an episode


@dataclasses.dataclass
class Outcome:
    """What the interpreter gave for one action."""

    arrays: list[np.ndarray]  # of one row: as `Shard.step`, `reset` or `try_moves` gives them
    readings: Numbers
    restarted: bool


class Task:
    """What every build for one batch has in common: how its actions are recorded, and how Python takes them."""

    def __init__(self, spec: EnvSpec, info_absent: dict[str, float]) -> None:
        self.spec, self.info_absent, sizes = spec, info_absent, list[int]()
        observation, action = spec.stacked_spaces
        self.constants = driver.outline(observation, [], False), driver.outline(action, sizes, True)
        self.words = driver.LEAVES + sum(sizes) // 8
        self._leaves = list(zip(leaf_spaces(action), np.cumsum([8 * driver.LEAVES, *sizes]).tolist(), strict=False))

    def leaves(self, records: np.ndarray) -> list[np.ndarray]:
        """Views of the actions' leaves in int64[n, words]."""
        strides = [(records.strides[0], *np.empty(leaf.shape, leaf.dtype).strides) for leaf, _ in self._leaves]
        return [
            np.ndarray((len(records), *leaf.shape), leaf.dtype, records, at, own)
            for (leaf, at), own in zip(self._leaves, strides, strict=True)
        ]

    def record(self, mode: int, argument: int = 0, action: Any = None) -> np.ndarray:
        records = np.zeros((1, self.words), np.int64)
        records[0, : driver.LEAVES] = mode, argument
        if action is not None:
            for view, leaf in zip(self.leaves(records), leaves_of(self.spec.stacked_spaces[1], action), strict=True):
                view[0] = leaf
        return records[0]

    def random_record(self, obs: Sequence[np.ndarray], rng: np.random.Generator, mode: int = driver.STEP) -> np.ndarray:
        seen = rebuilt(self.spec.stacked_spaces[0], [leaf[0] for leaf in obs])
        return self.record(mode, 0, random_actions(self.spec, seen, rng))

    def interpret(self, root: Any, record: np.ndarray, row: int = 0) -> Outcome:
        """Do in Python what the driver does. The root must be active."""
        shard, (mode, argument) = Shard.of([root.row], self.spec, row), record[: driver.LEAVES].tolist()
        if mode == driver.RESET:
            return Outcome(shard.reset([argument]), {}, True)
        if mode == driver.SAVE:
            shard.save()
            return Outcome([], {}, False)
        actions = self.leaves(record[None].copy())
        if mode == driver.MOVE:
            return Outcome(shard.try_moves(np.array([argument]), actions[0]), {}, False)
        arrays = shard.step(actions, self.info_absent)
        ended = np.array([arrays[-1 - bool(self.spec.groups)][0, 1:3].any()])
        return Outcome(arrays, shard.episode_infos(ended)[0], bool(ended[0]))

    def written(self, outputs: Outputs, record: np.ndarray) -> list[np.ndarray]:
        """The arrays that the driver writes for a record, in the order of `Outcome.arrays`."""
        return [outputs.arrays, outputs.obs, [], [*outputs.obs, outputs.moves]][record[driver.MODE]]

    def mismatch(self, outcome: Outcome, outputs: Outputs, row: int, record: np.ndarray) -> str | None:
        """Where what a compiled row has written differs from the interpreter's outcome."""
        for at, (wanted, array) in enumerate(zip(outcome.arrays, self.written(outputs, record), strict=True)):
            if wanted.tobytes() != array[row].tobytes():
                name = (
                    "(reward, terminated, truncated, ...)"
                    if at >= len(outputs.obs) * (1 + (record[driver.MODE] == driver.STEP))
                    else "the observation"
                )
                if found := difference(wanted[0], array[row].copy()[()], TOLERANCE, name):
                    return found
        held = (outputs.last if outcome.restarted else outputs.latest)[row]
        got = [held[outputs.names.index(name)] if name in outputs.names else np.nan for name in outcome.readings]
        return (
            difference(
                np.array([*outcome.readings.values()], float),
                np.array(got),
                TOLERANCE,
                f"info's {list(outcome.readings)}",
            )
            if got
            else None
        )


class Build:
    """A program that has passed its check. Making one raises `Declined` if there is none.

    `makers` build the distinct rows. `examples` are further states, and `needed` further cases, that it must take.
    """

    def __init__(
        self, task: Task, makers: Sequence[Callable[[], Row]], examples: Sequence[Any] = (), needed: Sequence[str] = ()
    ) -> None:
        self.task, self._makers, self.examples, self.needed = task, makers, list(examples), set(needed)
        if "raise" in np.geterr().values():
            raise Declined(None, "runs with np.seterr set to raise, which is not compiled")
        try:
            for _ in range(_MOST_BUILDS):
                self.program = Program(driver.advance, task.constants, self._observe, self.needed)
                self.uses = [name for name in GLOBAL_GENERATORS if name in self.program.uses or name in self._drawn]
                self._sharing.apply(self.program.heap)
                if not (left := self._check()):
                    return
            raise left or Declined(None, "keeps meeting new types")
        except Unfit as error:
            raise Declined(None, str(error)) from None

    def _observe(self, solver: Solver) -> None:
        """Play a few steps of each kind of row, and show the solver their states."""
        self._sharing, self._drawn = Sharing(solver.kinds), set[str]()
        twin = self._started(self._makers[0], 5)[0]
        for number, maker in enumerate(self._makers[:64]):
            rng, (root, obs) = np.random.default_rng(0), self._started(maker, 0)
            for shared in self._sharing.common(root, twin):
                solver.observer.constant(shared)
            solver.observer.state(root)
            for step in range(_TRIAL_STEPS if number < 4 else 0):
                with root.active():
                    obs = self._played(root, self.task.random_record(obs, rng)).arrays[: len(obs)]
                solver.observer.state(root) if step & (step + 1) == 0 else None
            self._sharing.compare(root, twin) if number == 0 else None
            with root.active():
                self.task.interpret(root, self.task.record(driver.RESET, 1))
            solver.observer.state(root)
            self._sharing.compare(root, twin) if number == 0 else None
            fresh = Root()
            self._drawn |= {
                name for name in GLOBAL_GENERATORS if difference(getattr(fresh, name), getattr(root, name), 0)
            }
        for example in self.examples:
            solver.observer.state(example)

    def _started(
        self, maker: Callable[[], Row], seed: int, uses: Sequence[str] = GLOBAL_GENERATORS
    ) -> tuple[Any, list[np.ndarray]]:
        """A row that has taken its first steps, and its observation."""
        with (root := Root(seed, uses, row=maker())).active():
            obs, rng = (
                self.task.interpret(root, self.task.record(driver.RESET, seed)).arrays,
                np.random.default_rng(seed),
            )
            for _ in range(FIRST_STEPS):
                obs = self._played(root, self.task.random_record(obs, rng)).arrays[: len(obs)]
        return root, obs

    def _played(self, root: Any, record: np.ndarray) -> Outcome:
        """A random action may be one on which the environment raises. The real steps will report that."""
        with contextlib.suppress(Exception):
            return self.task.interpret(root, record)
        return Outcome(self.task.interpret(root, self.task.record(driver.RESET, 2)).arrays, {}, False)

    def _records(self, rng: np.random.Generator, obs: list[np.ndarray]) -> Iterator[np.ndarray]:
        """What the check does. It is told the observations by changes to `obs`."""
        task = self.task
        yield task.record(driver.RESET, 4)
        for step in range(_CHECK_STEPS):
            if task.spec.can_look_ahead and step % 16 == 3:
                move = task.random_record(obs, rng, driver.MOVE)
                yield from (task.record(driver.SAVE), move)
            yield task.random_record(obs, rng)

    def _check(self) -> Declined | None:
        """Play both ways. It gives the reason for another build, if there is one."""
        task, program, heap = self.task, self.program, self.program.heap
        reference, obs = self._started(self._makers[0], 3, self.uses)
        rows, outputs = Rows(program, 1, task.words), Outputs(task.spec, 1, task.info_absent)
        rows.direct_outputs(outputs.address)
        rows.load(0, heap.pack(reference)[0])
        deadline = time.process_time() + (_CACHED_CHECK_SECONDS if program.from_cache else _CHECK_SECONDS)
        lefts, mendable, python_seconds, steps = list[Declined](), None, 0.0, 0
        within, leaving_seconds, history = 0, 0.0, rows.history(0)
        for count, record in enumerate(self._records(np.random.default_rng(1), obs)):
            with reference.active():
                began = time.perf_counter()
                outcome = self._played(reference, record)
                python_seconds, steps = python_seconds + time.perf_counter() - began, steps + 1
            outputs.learn(list(outcome.readings))
            if record[driver.MODE] in (driver.STEP, driver.RESET):
                obs[:] = outcome.arrays[: len(obs)]
            is_last = count >= 8 and time.process_time() > deadline
            if status := rows.advance(0, record):
                program.mind(left := program.explained(status))
                if is_mendable(left) and len(self.examples) < 16 * _MOST_BUILDS:
                    self.learn(left, rows.before_leaving(0), reference)
                    mendable = left
                elif changed := program.changed(thoroughly=True):
                    raise Declined(left.place, f"changes {changed}, which all rows share. Keep it on the instance")
                elif (
                    record[driver.MODE] == driver.STEP
                    and len(outcome.arrays) > len(obs)
                    and left.reason != SHARED_WRITE
                ):
                    lefts, within = [*lefts, left], within + (not outcome.restarted)
                began = time.perf_counter()
                rows.load(0, heap.pack(reference)[0])
                leaving_seconds = 3 * (time.perf_counter() - began)  # with unpacking
            elif len(outcome.arrays) != len(task.written(outputs, record)):
                raise Declined(None, "raises an exception in Python, and none when compiled")
            else:
                found = task.mismatch(outcome, outputs, 0, record)
                if found or is_last or count % _STEPS_BETWEEN_STATES == 1:
                    history = max(history, rows.history(0), key=lambda pair: len(pair[1]))
                    state = heap.unpack(rows.image(0), Root)
                    if found := difference(reference.row.env, state.row.env, TOLERANCE * 1000, "self") or found:
                        raise Declined(None, f"gave another result when compiled, after {count} steps: {found}")
                    reference = heap.unpack(rows.image(0), Root, copy_tables=True)  # so rounding does not add up
            if is_last or (mendable and count > 2 * _STEPS_BETWEEN_STATES):
                break
        if changed := program.changed(thoroughly=True):
            raise Declined(None, f"changes {changed}, which all rows share. Keep it on the instance")
        said = [str(left) for left in lefts]
        self.commonest = max(lefts, key=lambda left: said.count(str(left)), default=None)
        if not mendable and self.commonest and within > _MOST_LEFT * steps:
            raise self.commonest
        self._sharing.refuse_stale_handles(reference, heap)
        self.python_seconds = python_seconds / steps
        self.seconds = _seconds_a_step(program, task, outputs.names, *history) + leaving_seconds * len(lefts) / steps
        return mendable

    def learn(self, left: Declined, before: Image, after: Any) -> None:
        """Keep what the next build needs in order not to leave there."""
        heap = self.program.heap
        self.needed.add(left.reason)
        self.examples += [heap.unpack(image, Root) for image in (before, heap.pack(after)[0])]


def _seconds_a_step(
    program: Program, task: Task, names: list[str], image: Image, records: np.ndarray, count: int = 32
) -> float:
    """Of one row among many, timed by replaying some records."""
    rows, outputs, seconds = Rows(program, count, task.words), Outputs(task.spec, count, task.info_absent), []
    outputs.learn(names)
    rows.direct_outputs(outputs.address)
    for row in range(count):
        rows.load(row, image)
    for record in records:
        rows.actions[:], rows.statuses[:], began = record, PENDING, time.perf_counter()
        rows.run()
        seconds.append(time.perf_counter() - began)
    return float(np.median(seconds or [0.0])) / count + 1e-8
