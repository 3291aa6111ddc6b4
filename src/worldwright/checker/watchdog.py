"""Runs the checks on a thread of their own, so that a call that never returns can be abandoned."""

import contextlib
import ctypes
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import NamedTuple

SLOW_START = 3.0  # the timeout's multiplier for building an environment, and for its first calls
SLOW_COMPILE = 9.0  # and for tracing or compiling it
_TICK = 0.05
_THREAD = "worldwright-check"


class Abandoned(BaseException):
    """Raised in the checks' thread once nobody waits for it."""


class _Call(NamedTuple):
    name: str
    deadline: float


class Hang(NamedTuple):
    call: str
    stack: list[traceback.FrameSummary]


class Watchdog:
    """Times each call into the environment."""

    def __init__(self, timeout: float) -> None:
        self.timeout, self.abandoned = timeout, False
        self.clock = 0.0  # seconds, without those in which the whole process was suspended
        self._call: _Call | None = None

    @contextlib.contextmanager
    def timing(self, name: str, patience: float = 1.0) -> Iterator[None]:
        """The block counts as hung once it has taken `patience` times the timeout."""
        if self.abandoned:
            raise Abandoned
        self._call = _Call(name, self.clock + patience * self.timeout)
        try:
            yield
        finally:
            self._call = None

    def run(self, work: Callable[[], None]) -> Hang | None:
        """Run `work`, and abandon it if a call passes its deadline."""
        failures: list[BaseException] = []

        def target() -> None:
            try:
                work()
            except BaseException as failure:
                failures.append(failure)

        thread = threading.Thread(target=target, name=_THREAD, daemon=True)  # an executor's would block the exit
        thread.start()
        ident = thread.ident or 0
        try:
            while thread.is_alive():
                began = time.monotonic()
                thread.join(_TICK)
                self.clock += min(time.monotonic() - began, 10 * _TICK)
                if (call := self._call) and self.clock > call.deadline:
                    frame = sys._current_frames().get(ident)
                    return Hang(call.name, traceback.extract_stack(frame) if frame else [])
        finally:
            if thread.is_alive():  # a Python loop stops at once; a wait in C stops when it returns
                self.abandoned = True
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(ident), ctypes.py_object(Abandoned))
                thread.join(10 * _TICK)
        if failures:
            raise failures[0]
        return None


def left_running() -> bool:
    """Whether a call that hung could not be stopped."""
    return any(thread.name == _THREAD for thread in threading.enumerate())
