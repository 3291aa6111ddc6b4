"""Runs the checks on a thread of their own, so that a call that never returns can be left behind."""

import ctypes
import sys
import threading
import time
import traceback
from collections.abc import Callable
from types import FrameType

_TICK = 0.05
_THREAD = "worldwright-check"


class Abandoned(BaseException):
    """Raised in the checks' thread once nobody waits for it."""


class Watch:
    """Knows which call into the environment is under way, and for how long."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.clock = 0.0  # seconds, without those in which the whole process was suspended
        self.call: tuple[str, float] | None = None  # its name, and when on `clock` it is overdue
        self.abandoned = False

    def enter(self, name: str, patience: float = 1.0) -> None:
        if self.abandoned:
            raise Abandoned
        self.call = (name, self.clock + patience * self.timeout)

    def run(self, work: Callable[[], None]) -> tuple[str, list[traceback.FrameSummary]] | None:
        """Do `work`. If a call is overdue, give up, with its name and where it stands."""
        failures: list[BaseException] = []

        def guarded() -> None:
            try:
                work()
            except BaseException as failure:
                failures.append(failure)

        thread = threading.Thread(target=guarded, name=_THREAD, daemon=True)
        thread.start()
        try:
            while thread.is_alive():
                began = time.monotonic()
                thread.join(_TICK)
                self.clock += min(time.monotonic() - began, 10 * _TICK)
                if (call := self.call) and self.clock > call[1]:
                    frame: FrameType | None = sys._current_frames().get(thread.ident or 0)
                    return call[0], traceback.extract_stack(frame) if frame else []
        finally:
            if thread.is_alive():  # a Python loop stops at once; a wait in C stops when it returns
                self.abandoned = True
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread.ident or 0), ctypes.py_object(Abandoned)
                )
                thread.join(10 * _TICK)
        if failures:
            raise failures[0]
        return None


def left_running() -> bool:
    """Whether a call that hung could not be stopped."""
    return any(thread.name == _THREAD for thread in threading.enumerate())
