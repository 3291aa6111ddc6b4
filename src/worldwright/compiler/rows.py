"""Rows of state in memory that machine code steps, on as many threads as pay."""

import ctypes
import functools
import weakref
from typing import Any

import numpy as np

from worldwright.compiler import layout, runtime
from worldwright.compiler.heap import Image, reserved
from worldwright.compiler.program import Program, runtime_command
from worldwright.native.machine_code import engine_for
from worldwright.native.threads import team


class _Context:
    """One thread's memory."""

    def __init__(self, statics: int) -> None:
        self.words = words = np.zeros(layout.CONTEXT_WORDS, np.int64)
        self.address = words.ctypes.data
        self._nursery, words[layout.NURSERY] = reserved(layout.NURSERY_BYTES + layout.SLACK_BYTES)
        self._remembered, words[layout.REMEMBERED_START] = reserved(layout.NURSERY_BYTES + layout.SLACK_BYTES)
        words[layout.STATICS], words[layout.SCRATCH] = statics, self.address + 8 * (layout.CONTEXT_WORDS - 32)


class Rows:
    """`count` rows, and a spare one after them for replays. The program is called as `entry(outputs, row, action)`."""

    def __init__(self, program: Program, count: int, action_words: int = 1, threads: int = 1) -> None:
        self.program, self.count, self.spare = program, count, count
        program.heap.open()
        self.actions = np.zeros((count + 1, action_words), np.int64)
        self.statuses = np.zeros(count + 1, np.int64)
        self._records = np.zeros((count + 1, runtime.ROW_WORDS), np.int64)
        self._logs = np.zeros((runtime.LOG_STEPS, count + 1, action_words), np.int64)
        self._handles: list[dict[int, Any]] = [{} for _ in range(count + 1)]
        self._contexts = [_Context(program.heap.address) for _ in range(threads)]
        self._job = job = np.zeros(runtime.COUNTERS + 16 * threads, np.int64)
        job[runtime.PROGRAM], job[runtime.FATAL] = program.function.address, program.endless  # type: ignore[attr-defined]
        job[runtime.COUNT], job[runtime.ACTION_BYTES] = count, 8 * action_words
        job[runtime.STATICS_END] = program.heap.address + program.heap.words.nbytes
        buffers = {
            runtime.ROWS: self._records,
            runtime.STATUSES: self.statuses,
            runtime.ACTIONS: self.actions,
            runtime.LOGS: self._logs,
        }
        job[list(buffers)] = [buffer.ctypes.data for buffer in buffers.values()]
        self._counters, self._address, self._function = job[runtime.COUNTERS :: 16], job.ctypes.data, runtime_command()
        job[runtime.COUNTERS + 1 :: 16] = [context.address for context in self._contexts]
        self._team, self._share = team(), _share().get_function_address("share")
        if threads > 1:
            self._team.grow()
        self.release = weakref.finalize(self, _release, self._function, job, self._records, self._contexts)
        self.release.atexit = False  # their owner may yet read them, as it closes

    def direct_outputs(self, address: int) -> None:
        self._job[runtime.OUTPUTS] = address

    def _command(self, what: int, first: int, second: int = 0, third: int = 0) -> int:
        context = self._contexts[0].address
        if (
            result := self._function(context, what, self._address, context, first, second, third)
        ) == runtime.OUT_OF_MEMORY:
            raise MemoryError("A compiled environment's state does not fit in memory.")
        return result

    def load(self, row: int, image: Image) -> None:
        self._command(runtime.LOAD, row, image.words.ctypes.data, image.words.nbytes)
        self._handles[row] = image.handles

    def image(self, row: int) -> Image:
        """A row's state. Not for one whose last step left."""
        self._command(runtime.COLLECT, row)
        return self.history(row)[0]

    def history(self, row: int) -> tuple[Image, np.ndarray]:
        """A row's snapshot, and the actions that it has got through since."""
        record = self._records[row].tolist()
        words = np.frombuffer(ctypes.string_at(record[runtime.SNAPSHOT], record[runtime.SNAPSHOT_SIZE]), np.int64)
        turns = np.arange(1 - record[runtime.LOGGED], 1) + record[runtime.TURN]
        return Image(words, self._handles[row]), self._logs[turns, row]

    def before_leaving(self, row: int) -> Image:
        """A row's state before the step that left."""
        return self.replayed(*self.history(row))

    def replayed(self, image: Image, actions: np.ndarray) -> Image:
        """The state that these actions lead to, which the spare row then has."""
        self.load(self.spare, image)
        for action in actions:
            if self.advance(self.spare, action):
                raise RuntimeError("A compiled step did not repeat itself. Please report this, and pass compile=False.")
        return self.image(self.spare) if len(actions) else image

    def advance(self, row: int, action: np.ndarray) -> int:
        """One row's step, and its status."""
        return self._command(runtime.RUN_ONE, row, action.ctypes.data)

    def run(self, threads: int = 1) -> bool:
        """Advance every row whose status is pending. It says whether all got through."""
        self._job[runtime.THREADS], self._counters[:] = threads, 0
        return not self._team.run(self._share, self._address, threads)


@functools.cache
def _share() -> Any:
    """A job for the team of threads: the runtime's RUN, in the thread's own context."""
    command = runtime_command().address  # type: ignore[attr-defined]
    return engine_for(f"""define i64 @share(ptr %job, i64 %thread) {{
%at = getelementptr [16 x i64], ptr %job, i64 %thread, i64 {runtime.COUNTERS + 1}
%own = load i64, ptr %at
%command = inttoptr i64 {command} to ptr
%failed = call i64 %command(i64 %own, i64 {runtime.RUN}, ptr %job, i64 %own, i64 %thread, i64 0, i64 0)
ret i64 %failed
}}""")


def _release(function: Any, job: np.ndarray, records: np.ndarray, contexts: list[_Context]) -> None:
    for context in contexts:
        function(context.address, runtime.RELEASE, job.ctypes.data, context.address, 0, len(records), 0)
