"""A shard whose rows run as machine code, and hand a step to the interpreter where they must. It imports no JAX."""

import itertools
import json
import random
import time
import warnings
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from worldwright.batching.hosted.machine import _driver as driver
from worldwright.batching.hosted.machine._build import FIRST_STEPS, Build, Task
from worldwright.batching.hosted.machine._outputs import Outputs
from worldwright.batching.hosted.shard import Objects, Probe, Row, Shard, row_of
from worldwright.batching.hosted.snapshots import OVER
from worldwright.compiler.comparing import difference
from worldwright.compiler.heap import Image, Unfit
from worldwright.compiler.instances import Declined
from worldwright.compiler.legend import Legend
from worldwright.compiler.program import Root, is_mendable
from worldwright.compiler.rows import Rows
from worldwright.compiler.runtime import OUT_OF_MEMORY, PENDING
from worldwright.core.errors import UsageError
from worldwright.core.stateful import authored
from worldwright.native.threads import SECONDS_WORTH_A_THREAD
from worldwright.sources.adapters import spec_of
from worldwright.sources.infos import Numbers, Tally
from worldwright.sources.spec import EnvSpec
from worldwright.sources.teams import as_one

SAMPLED_SHARE = 0.01  # of the time that passes, which goes to replaying rows in the interpreter
_SECONDS_WORTH_A_BUILD = 1.0  # of steps in the interpreter that another build would take itself
_SECONDS_AROUND_A_ROW = 1e-6  # its share of a call from JAX, in a batch of about a hundred
_MOST_REBUILDS = 6


class NativeShard:
    """All the rows of a hosted batch, behind `Shard`'s methods. Making one raises `Declined` if they do not compile.

    The rows are Python objects for their first steps, and again for good if compiled code ever proves wrong or slow.
    """

    def __init__(self, factories: Sequence[Callable[[], Any]], trial: Probe, threads: int, must_pay: bool) -> None:
        def maker(factory: Callable[[], Any]) -> Callable[[], Row]:
            return lambda: row_of(env := as_one(factory()), spec_of(env), trial)

        self._makers = [maker(factory) for factory in {id(factory): factory for factory in factories}.values()]
        self._task = Task(Shard(factories[:1], 0).specs(trial)[0], trial.info_absent)
        self._build = Build(self._task, self._makers)
        self.speed_up = (trial.step_seconds + 1e-6) / self._build.seconds
        if must_pay and self.speed_up < 1.5:
            raise self._build.commonest or Declined(None, "is no faster when compiled")
        shard = Shard(factories, 0)
        self._specs, self._count = shard.specs(trial), len(factories)
        self._name = type(authored(shard.envs[0])).__name__
        self._roots: list[Any] | None = [Root(0, (), row=row) for row in shard.rows]  # while they are in Python
        self._outputs = Outputs(self._task.spec, self._count, trial.info_absent)
        self._most_threads, self._seconds = min(threads, self._count), 0.0  # that a step of all rows takes one thread
        self._rebuilds, self._mendable_seconds, self._debt, self._sampled = (
            0,
            0.0,
            0.0,
            itertools.cycle(range(self._count)),
        )
        self._next_sample, self._steps = time.perf_counter(), 0
        self.stopped = ""  # why the rows have gone back to the interpreter
        self._lay_out()

    def _lay_out(self) -> None:
        self._program, self._legend = self._build.program, Legend(self._build.program.heap)
        self._rows = Rows(self._program, self._count, self._task.words, self._most_threads)
        self._rows.direct_outputs(self._outputs.address)
        self._records = self._rows.actions[: self._count]
        self._leaves, self._statuses = self._task.leaves(self._records), self._rows.statuses[: self._count]

    @property
    def step_seconds(self) -> float:
        return self._build.seconds + _SECONDS_AROUND_A_ROW

    def ready(self) -> None:
        pass

    def specs(self, trial: Probe) -> list[EnvSpec]:
        return self._specs

    def reset(self, seeds: list[int], idle: np.ndarray | None = None) -> list[np.ndarray]:
        """Rows that are `idle` stay as they are, and so do their results. Likewise in `step`."""
        self._compile_if_due()
        self._records[:, driver.MODE], self._records[:, driver.ARGUMENT] = driver.RESET, seeds
        due = [idle is None or not idle[row] for row in range(self._count)]
        if self._roots is not None:
            self._roots = [self._reseeded(root, seeds[i]) if due[i] else root for i, root in enumerate(self._roots)]
            self._advance(idle)
        elif self._build.uses or "entropy" in self._program.uses:
            self._roots = [
                self._in_interpreter(row, image, seeds[row]) if due[row] else self._unpacked(image)
                for row, image in enumerate(map(self._rows.image, range(self._count)))
            ]
        else:
            self._advance(idle)
        return self._outputs.of_rows[: len(self._outputs.obs)]

    def _reseeded(self, root: Any, seed: int) -> Any:
        """A lone row goes on from where Python's own generators stand, so it behaves as the class does alone."""
        made = Root(seed, self._build.uses, row=root.row)
        if self._count == 1 and made.python_random:
            made.python_random.setstate(random.getstate())
        if self._count == 1 and made.numpy_random:
            made.numpy_random.set_state(np.random.get_state())
        return made

    def step(
        self, actions: list[np.ndarray], info_absent: dict[str, float], idle: np.ndarray | None = None
    ) -> list[np.ndarray]:
        self._before_a_step()
        self._records[:, : driver.LEAVES] = driver.STEP, 0
        for view, leaf in zip(self._leaves, actions, strict=True):
            view[...] = leaf
        self._advance(idle)
        self._outputs.steps += 1
        return self._outputs.of_rows

    def _before_a_step(self) -> None:
        self._compile_if_due()
        self._steps += 1

    def _compile_if_due(self) -> None:
        if self._roots is not None and self._steps >= FIRST_STEPS and not self.stopped:
            self._into_memory(self._roots)

    def save(self) -> None:
        self._records[:, driver.MODE] = driver.SAVE
        self._advance()

    def try_moves(self, positions: np.ndarray, actions: np.ndarray) -> list[np.ndarray]:
        self._before_a_step()
        self._records[:, driver.MODE], self._records[:, driver.ARGUMENT], self._leaves[0][...] = (
            driver.MOVE,
            positions,
            actions,
        )
        self._advance(over := positions == OVER)
        results = [array[: self._count] for array in (*self._outputs.obs, self._outputs.moves)]
        for array in results if over.any() else ():
            array[over] = (0, True, False, False, OVER) if array is results[-1] else 0
        return results

    def latest_readings(self) -> dict[str, np.ndarray]:
        """float[rows] by name in `info`: its last reading in the episode of the latest step, or NaN."""
        outputs, count = self._outputs, self._count
        ended = outputs.numbers[:count, 1:3].any(1, keepdims=True)
        return dict(zip(outputs.names, np.where(ended, outputs.last[:count], outputs.latest[:count]).T, strict=True))

    def episode_infos(self, ended: np.ndarray) -> list[Numbers]:
        outputs, count = self._outputs, self._count
        return outputs.readings(np.where(ended[:, None], outputs.last[:count], outputs.latest[:count]))

    def info_tallies(self) -> tuple[Tally, Tally]:
        return self._outputs.tallies()

    def update(self, attributes: dict[str, Any]) -> None:
        roots, was_compiled = self._in_python(), self._roots is None
        Shard.of([root.row for root in roots], self._task.spec, 0).update(attributes)
        if was_compiled:
            self._into_memory(roots)

    def ask_first(self, question: Callable[..., Any], *arguments: Any) -> Any:
        return question((self._roots[0] if self._roots else self._unpacked(self._rows.image(0))).row.env, *arguments)

    def close(self) -> None:
        """Only what compiled code passes along, such as a window, can need closing."""
        states = () if self._roots else [self._rows.history(row)[0] for row in range(self._count)]
        for root in self._roots or [
            self._unpacked(image) for at, image in enumerate(states) if image.handles or at == 0
        ]:
            root.row.env.close()
        self._rows.release()

    # Checkpoints

    def saved(self) -> Objects:
        images, outputs = self._images(), self._outputs
        facts = json.dumps({"legend": self._legend.written(images), "names": outputs.names, "steps": self._steps})
        return {
            "words": np.concatenate([image.words for image in images]),
            "sizes": np.array([len(image.words) for image in images]),
            "readings": outputs.latest[: self._count].copy(),
            "facts": np.frombuffer(zlib.compress(facts.encode(), 1), np.uint8),
        }

    def restore(self, objects: Objects) -> None:
        """It raises `UsageError`, and changes nothing, if they cannot be made again."""
        facts, outputs = json.loads(zlib.decompress(objects["facts"].tobytes())), self._outputs
        saved = np.split(objects["words"], np.cumsum(objects["sizes"])[:-1])
        try:
            images = [Image(words, own.handles) for words, own in zip(saved, self._images(), strict=True)]
            self._roots = self._legend.read(facts["legend"], images, Root)
        except Unfit as error:
            raise UsageError(f"{self._name} {error}") from None
        self._steps = facts["steps"]
        outputs.learn(facts["names"])
        outputs.latest[: self._count, list(map(outputs.names.index, facts["names"]))] = objects["readings"]

    def _images(self) -> list[Image]:
        if self._roots:
            return [self._program.heap.pack(root)[0] for root in self._roots]
        return [self._rows.image(row) for row in range(self._count)]

    # Moving between Python and memory

    def _unpacked(self, image: Image, copy_tables: bool = False) -> Any:
        return self._program.heap.unpack(image, Root, copy_tables)

    def _in_python(self, copy_tables: bool = False) -> list[Any]:
        return self._roots or [self._unpacked(self._rows.image(row), copy_tables) for row in range(self._count)]

    def _into_memory(self, roots: list[Any]) -> None:
        """An object that several rows hold becomes a constant, which none of them may change."""
        heap, owners = self._program.heap, dict[int, Any]()
        try:
            for row, root in enumerate(roots):
                image, own = heap.pack(root)
                if shared := [obj for key, obj in own.items() if key in owners]:
                    heap.add_constant(shared)
                    return self._into_memory(roots)
                owners |= own
                self._rows.load(row, image)
            self._roots = None
        except Unfit as error:
            self._roots = roots
            self._stop(Declined(None, str(error)))
        return None

    def _stop(self, why: Declined) -> None:
        self._roots, self.stopped = self._in_python(copy_tables=True), str(why)
        warnings.warn(
            f"{self._name} goes on in Python, and is no longer compiled: {why}.", RuntimeWarning, stacklevel=2
        )

    def _rebuild(self) -> None:
        roots, self._rebuilds, self._mendable_seconds = self._in_python(), self._rebuilds + 1, 0.0
        try:
            self._build = Build(self._task, self._makers, [*self._build.examples, roots[0]], list(self._build.needed))
        except Declined as why:
            return self._stop(why)
        records = self._records
        self._lay_out()
        self._records[:] = records
        return self._into_memory(roots)

    # Stepping

    def _advance(self, idle: np.ndarray | None = None) -> None:
        """Take every row that is not `idle` through its record."""
        if self._roots is None and (changed := self._program.changed(thoroughly=False)):
            self._rebuild() if self._rebuilds < _MOST_REBUILDS else self._stop(
                Declined(None, f"reads {changed}, which keeps changing")
            )
        self._statuses[:] = PENDING if idle is None else np.where(idle, 0, PENDING)
        while self._roots is None:
            most = 1 if self._program.calls_python else self._most_threads  # others would only wait for its lock
            threads, began = max(1, min(most, int(self._seconds / SECONDS_WORTH_A_THREAD))), time.perf_counter()
            through = self._rows.run(threads)
            now = time.perf_counter()
            self._seconds += 0.1 * ((now - began) * threads - self._seconds)
            self._debt = max(self._debt + now - began - self._count * self._build.python_seconds, 0.0)
            if through or self._take_over():
                return self._sample() if now > self._next_sample and self._roots is None else None
        for row in np.flatnonzero(self._statuses).tolist():
            self._interpret(row, self._roots[row])
        return None

    def _take_over(self) -> bool:
        """Deal with the rows that left. It says whether every row is now through."""
        if OUT_OF_MEMORY in self._statuses:
            raise MemoryError(f"{self._name}'s state does not fit in memory. Does it grow in every episode?")
        lefts = {
            row: self._program.explained(int(self._statuses[row]))
            for row in np.flatnonzero(self._statuses > 0).tolist()
        }
        images = {row: self._rows.before_leaving(row) for row in lefts}
        for row, image in images.items():  # first, so that every row is whole if Python raises
            self._rows.load(row, image)
            self._statuses[row] = PENDING
        examples, names = 0, len(self._outputs.names)
        for row, left in lefts.items():
            if left.reason == driver.NEW_NAME and len(self._outputs.names) > names:
                continue
            began, root = time.perf_counter(), self._in_interpreter(row, images[row])
            self._program.mind(left)
            try:
                self._rows.load(row, self._program.heap.pack(root)[0])
                changed = self._program.changed(thoroughly=True)
                why = changed and Declined(
                    left.place, f"changes {changed}, which all rows share. Keep it on the instance"
                )
            except Unfit as error:
                why = Declined(left.place, str(error))
            self._debt += (seconds := time.perf_counter() - began)
            if why or self._debt > 5 * _SECONDS_WORTH_A_BUILD + 0.01 * self._count:
                self._stop(why or left)
                if why:  # it cannot be packed, or a global may now refer to it
                    self._roots[row] = root  # type: ignore[index]
                return False
            if is_mendable(left) and self._rebuilds < _MOST_REBUILDS:
                self._mendable_seconds, examples = self._mendable_seconds + seconds, examples + 1
                if examples <= 2 and len(self._build.examples) < 200:
                    self._build.learn(left, images[row], root)
                if self._mendable_seconds > _SECONDS_WORTH_A_BUILD:
                    statuses = self._statuses
                    self._rebuild()
                    self._statuses[:], self._debt = statuses, 0.0
                    return False
        return not self._statuses.any()

    def _in_interpreter(self, row: int, image: Image, seed: int | None = None) -> Any:
        def interpreted(root: Any) -> Any:
            self._interpret(row, root := root if seed is None else self._reseeded(root, seed))
            return root

        try:
            return interpreted(self._unpacked(image))
        except ValueError as error:
            if "read-only" not in str(error):
                raise
            return interpreted(self._unpacked(image, copy_tables=True))  # a table is changed after all

    def _interpret(self, row: int, root: Any) -> None:
        with root.active():
            outcome = self._task.interpret(root, record := self._records[row], row)
        for array, own in zip(self._task.written(self._outputs, record), outcome.arrays, strict=True):
            array[row] = own[0]
        self._outputs.record(row, outcome.readings, outcome.restarted, record[driver.MODE] == driver.STEP)
        self._statuses[row] = 0

    def _sample(self) -> None:
        """Replay a row's latest steps both ways, since a policy reaches states that the check never saw."""
        began, rows, spare = time.perf_counter(), self._rows, self._rows.spare
        image, records = rows.history(row := next(self._sampled))
        reference, found = self._unpacked(image), None
        rows.load(spare, image)
        for count, record in enumerate(records):
            if not self._differs(reference, record):
                continue
            # Rounding may have added up, so the step is tried once more from the very same state.
            reference = self._unpacked(rows.replayed(image, records[:count]))
            if found := self._differs(reference, record):
                break
        else:
            found = difference(reference.row.env, self._unpacked(rows.image(spare)).row.env, 1e-4, "self")
        if found:
            self._stop(Declined(None, f"gave another result when compiled, in row {row}: {found}"))
        elif self._program.changed(thoroughly=True):
            self._rebuild()
        self._next_sample = began + (time.perf_counter() - began) / SAMPLED_SHARE

    def _differs(self, reference: Any, record: np.ndarray) -> str | None:
        self._rows.advance(self._rows.spare, record)
        try:
            with reference.active():
                outcome = self._task.interpret(reference, record)
        except Exception as error:
            return f"Python raises {error!r:.200}"
        return self._task.mismatch(outcome, self._outputs, self._rows.spare, record)
