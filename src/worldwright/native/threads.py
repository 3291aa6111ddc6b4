"""Threads that share a job in machine code, and wait for the next without the interpreter's lock. It imports no JAX.

A job is a C function `i64 job(i64 argument, i64 thread)` that takes pieces of work until none is left. So thread 0,
the caller, can do all of it alone, and never waits for a helper that has not begun.
"""

import ctypes
import functools
import os
import platform
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from worldwright.native.cores import usable_cores
from worldwright.native.machine_code import address_of, engine_for

SECONDS_WORTH_A_THREAD = 15e-6
SECONDS_WORTH_THE_LOCK = 100e-6  # with less between two turns at the interpreter's lock, threads only wait for it
# Before a thread sleeps. Waking one takes as long as a cheap step, so spinning covers the gap between two of those.
# Between jobs in Python lies XLA's share of a step, which needs the cores itself.
_SPIN_SECONDS, _SPIN_SECONDS_AROUND_PYTHON = 1e-3, 20e-6
_MOST_RESTS = 15  # a helper whose spinning was in vain sleeps at once, up to so many times, before it tries again
_LINE = 16  # words. The team has the first line, and each helper one of its own.
_BUSY, _JOB, _ARGUMENT, _SPINS, _SIZE = range(5)  # the team's words
_STATE, _WAKE, _FINISHED, _RESULT = range(4)  # a helper's. The middle two are locks, which serve as semaphores.
_IDLE, _ASLEEP, _OFFERED, _WORKING, _AWAITED = range(5)  # its states
_jobs: dict[int, tuple[Callable[[], None], list[BaseException]]] = {}  # those in Python that are under way


def _source() -> str:
    acquire, release = (
        f"inttoptr (i64 {address_of(getattr(ctypes.pythonapi, f'PyThread_{verb}_lock'))} to ptr)"
        for verb in ("acquire", "release")
    )
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return f"""
{"declare void @llvm.x86.sse2.pause()" * is_x86}

define internal ptr @at(ptr %line, i64 %word) {{
  %at = getelementptr i64, ptr %line, i64 %word
  ret ptr %at
}}
define internal i64 @get(ptr %line, i64 %word) {{
  %at = call ptr @at(ptr %line, i64 %word)
  %value = load i64, ptr %at
  ret i64 %value
}}
define internal i1 @change(ptr %word, i64 %from, i64 %to) {{
  %pair = cmpxchg ptr %word, i64 %from, i64 %to seq_cst seq_cst
  %changed = extractvalue {{i64, i1}} %pair, 1
  ret i1 %changed
}}
define internal ptr @helper(ptr %team, i64 %thread) {{
  %word = mul i64 %thread, {_LINE}
  %line = call ptr @at(ptr %team, i64 %word)
  ret ptr %line
}}

; Set a helper's state, and release one of its locks if a thread was waiting there.
define internal void @signal(ptr %own, i64 %state, i64 %waiting, i64 %lock) {{
  %old = atomicrmw xchg ptr %own, i64 %state seq_cst
  %waits = icmp eq i64 %old, %waiting
  br i1 %waits, label %wake, label %end
wake:
  %handle = call i64 @get(ptr %own, i64 %lock)
  call void {release}(i64 %handle)
  br label %end
end:
  ret void
}}

; Spin while a helper has a state, and then sleep on one of its locks. True if spinning was enough.
define i1 @wait(ptr %own, i64 %state, i64 %waiting, i64 %lock, i64 %spins) {{
start:
  br label %look
look:
  %left = phi i64 [%spins, %start], [%fewer, %spin]
  %now = load atomic i64, ptr %own acquire, align 8
  %same = icmp eq i64 %now, %state
  br i1 %same, label %spin, label %quick
spin:
  {"call void @llvm.x86.sse2.pause()" * is_x86}
  %fewer = sub i64 %left, 1
  %patient = icmp sgt i64 %fewer, 0
  br i1 %patient, label %look, label %tired
tired:
  %sleeps = call i1 @change(ptr %own, i64 %state, i64 %waiting)
  br i1 %sleeps, label %sleep, label %quick
sleep:
  %handle = call i64 @get(ptr %own, i64 %lock)
  call i32 {acquire}(i64 %handle, i32 1)
  ret i1 false
quick:
  ret i1 true
}}

define void @serve(ptr %team, i64 %thread) {{
start:
  %own = call ptr @helper(ptr %team, i64 %thread)
  br label %idle
idle:
  %rests = phi i64 [0, %start], [%next_rests, %take], [%next_rests, %work]
  %backoff = phi i64 [0, %start], [%next_backoff, %take], [%next_backoff, %work]
  %tries = icmp eq i64 %rests, 0
  %most = call i64 @get(ptr %team, i64 {_SPINS})
  %spins = select i1 %tries, i64 %most, i64 0
  %quick = call i1 @wait(ptr %own, i64 {_IDLE}, i64 {_ASLEEP}, i64 {_WAKE}, i64 %spins)
  %doubled = shl i64 %backoff, 1
  %longer = or i64 %doubled, 1
  %capped = and i64 %longer, {_MOST_RESTS}
  %if_slow = select i1 %tries, i64 %capped, i64 %backoff
  %next_backoff = select i1 %quick, i64 0, i64 %if_slow
  %fewer = sub i64 %rests, 1
  %rests_if_slow = select i1 %tries, i64 %backoff, i64 %fewer
  %next_rests = select i1 %quick, i64 0, i64 %rests_if_slow
  br label %take
take:
  %taken = call i1 @change(ptr %own, i64 {_OFFERED}, i64 {_WORKING})
  br i1 %taken, label %work, label %idle
work:
  %job_at = call ptr @at(ptr %team, i64 {_JOB})
  %job = load ptr, ptr %job_at
  %argument = call i64 @get(ptr %team, i64 {_ARGUMENT})
  %result = call i64 %job(i64 %argument, i64 %thread)
  %result_at = call ptr @at(ptr %own, i64 {_RESULT})
  store i64 %result, ptr %result_at
  call void @signal(ptr %own, i64 {_IDLE}, i64 {_AWAITED}, i64 {_FINISHED})
  br label %idle
}}

; The results of the threads that took part, or-ed together. While another caller has the team, this one works alone.
define i64 @run(ptr %team, ptr %job, i64 %argument, i64 %asked, i64 %spins) {{
start:
  %size = call i64 @get(ptr %team, i64 {_SIZE})
  %too_many = icmp sgt i64 %asked, %size
  %threads = select i1 %too_many, i64 %size, i64 %asked
  %several = icmp sgt i64 %threads, 1
  br i1 %several, label %claim, label %alone
claim:
  %claimed = call i1 @change(ptr %team, i64 0, i64 1)
  br i1 %claimed, label %publish, label %alone
alone:
  %whole = call i64 %job(i64 %argument, i64 0)
  ret i64 %whole
publish:
  %job_at = call ptr @at(ptr %team, i64 {_JOB})
  store ptr %job, ptr %job_at
  %argument_at = call ptr @at(ptr %team, i64 {_ARGUMENT})
  store i64 %argument, ptr %argument_at
  %spins_at = call ptr @at(ptr %team, i64 {_SPINS})
  store i64 %spins, ptr %spins_at
  br label %offer
offer:
  %thread = phi i64 [1, %publish], [%next, %offer]
  %own = call ptr @helper(ptr %team, i64 %thread)
  %cleared = call ptr @at(ptr %own, i64 {_RESULT})
  store i64 0, ptr %cleared
  call void @signal(ptr %own, i64 {_OFFERED}, i64 {_ASLEEP}, i64 {_WAKE})
  %next = add i64 %thread, 1
  %more = icmp slt i64 %next, %threads
  br i1 %more, label %offer, label %work
work:
  %first = call i64 %job(i64 %argument, i64 0)
  br label %join
join:
  %other = phi i64 [1, %work], [%next_other, %join]
  %so_far = phi i64 [%first, %work], [%all, %join]
  %theirs = call ptr @helper(ptr %team, i64 %other)
  call i1 @change(ptr %theirs, i64 {_OFFERED}, i64 {_IDLE})
  call i1 @wait(ptr %theirs, i64 {_WORKING}, i64 {_AWAITED}, i64 {_FINISHED}, i64 %spins)
  %result = call i64 @get(ptr %theirs, i64 {_RESULT})
  %all = or i64 %so_far, %result
  %next_other = add i64 %other, 1
  %others = icmp slt i64 %next_other, %threads
  br i1 %others, label %join, label %end
end:
  store atomic i64 0, ptr %team release, align 8
  ret i64 %all
}}
"""


class Team:
    """This process's helpers."""

    def __init__(self) -> None:
        self._engine, self._growing = engine_for(_source()), threading.Lock()
        self._lines = np.zeros((1 + (os.cpu_count() or 1), _LINE), np.int64)
        self.address, self._run = self._lines.ctypes.data, self._function("run", 5)
        self._lines[0, _SIZE], self._spins_per_second = 1, self._spins_in(1.0)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # helpers run its code until the process has ended
        if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
            os.register_at_fork(after_in_child=self._forget_helpers)

    def grow(self) -> None:
        """Have a thread for each core that the process may use."""
        with self._growing:
            for thread in range(self._lines[0, _SIZE], min(usable_cores(), len(self._lines))):
                self._lines[thread, [_STATE, _WAKE, _FINISHED]] = _IDLE, _lock(held=True), _lock(held=True)
                serve = functools.partial(self._function("serve", 2), self.address, thread)
                threading.Thread(target=serve, name="worldwright-rows", daemon=True).start()
                self._lines[0, _SIZE] = thread + 1

    def run(self, job: int, argument: int, threads: int, spin_seconds: float = _SPIN_SECONDS) -> int:
        """`job` is a C function's address. The results of the threads that took part are or-ed together."""
        return int(self._run(self.address, job, argument, threads, int(spin_seconds * self._spins_per_second)))

    def for_machine_code(self) -> tuple[int, int, int]:
        """The team, the address of `i64 run(team, job, argument, threads, spins)`, and the spins to give that."""
        return self.address, address_of(self._run), int(_SPIN_SECONDS * self._spins_per_second)

    def share(self, work: Callable[[], None], threads: int) -> None:
        """A job in Python, which must release the interpreter's lock for nearly all of its time."""
        self.grow()
        job = work, (errors := list[BaseException]())
        _jobs[id(job)] = job
        try:
            self.run(address_of(_run_python), id(job), threads, _SPIN_SECONDS_AROUND_PYTHON)
        finally:
            del _jobs[id(job)]
        if errors:
            raise errors[0]

    def _forget_helpers(self) -> None:
        self._lines[0, [_BUSY, _SIZE]], self._growing = (0, 1), threading.Lock()

    def _function(self, name: str, arguments: int) -> Any:
        return ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + arguments))(self._engine.get_function_address(name))

    def _spins_in(self, seconds: float, trial: int = 2000) -> int:
        wait, line, times = self._function("wait", 5), np.array([_IDLE, 0]), []
        for _ in range(3):
            line[:], began = (_IDLE, _lock(held=False)), time.perf_counter()
            wait(line.ctypes.data, _IDLE, _ASLEEP, _WAKE, trial)
            times.append(time.perf_counter() - began)
        return int(trial * seconds / min(times))


@ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)
def _run_python(number: int, thread: int) -> int:
    work, errors = _jobs[number]
    try:
        work()
    except BaseException as error:  # it cannot pass through machine code
        errors.append(error)
    return 0


def _lock(held: bool) -> int:
    """One of the interpreter's plain locks, which any thread may release, and which need no other lock."""
    lock = ctypes.CFUNCTYPE(ctypes.c_int64)(address_of(ctypes.pythonapi.PyThread_allocate_lock))()
    if held:
        ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int)(address_of(ctypes.pythonapi.PyThread_acquire_lock))(
            lock, 1
        )
    return int(lock)


@functools.cache
def team() -> Team:
    return Team()
