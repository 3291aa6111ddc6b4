"""Shards of a hosted batch behind one interface, whether in this process or in workers.

A worker is a fresh interpreter: forking is unsafe once JAX has threads, and multiprocessing's spawn
would run the user's script again. Messages are pickled over its standard input and output.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import traceback
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle

from worldwright.batching.hosted._lifeline import ParentWatch, isolation
from worldwright.batching.hosted.shard import Shard
from worldwright.core.errors import RunError, UsageError, users_frames
from worldwright.core.reflection.copying import faithful_pickle
from worldwright.native.cores import share_accelerator

_START = f"import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); import {__name__}; {__name__}.serve()"
_SECONDS_TO_EXIT = 2.0


class Local:
    """A shard in this process. A request runs when its reply is asked for, so workers go first."""

    def __init__(self, factories: Sequence[Callable[[], Any]], rows: range, shard: Any = None) -> None:
        self.rows, self._shard = rows, shard or Shard(factories, rows.start)

    def request(self, method: str, *args: Any) -> None:
        self._pending = (method, args)

    def reply(self) -> Any:
        method, args = self._pending
        return getattr(self._shard, method)(*args)

    def close(self) -> None:
        self._shard.close()


class Worker:
    """A shard in a process of its own."""

    def __init__(self, factories: Sequence[Callable[[], Any]], rows: range) -> None:
        try:
            recipe = faithful_pickle(factories)
        except Exception as error:
            raise UsageError(f"The environment cannot be sent to a worker ({error}). Pass workers=0.") from error
        self.rows = rows
        lifeline, held = os.pipe()
        self._let_go = weakref.finalize(self, os.close, held)
        self._let_go.atexit = False  # the batch closes its workers first
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **isolation(lifeline)
        )
        os.close(lifeline)
        self._send(sys.path)
        self._send((recipe, rows.start, os.getpid(), lifeline))

    def request(self, method: str, *args: Any) -> None:
        self._send((method, args))

    def reply(self) -> Any:
        assert self._process.stdout is not None
        try:
            failed, value = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise self._died() from None
        if failed:
            raise value
        return value

    def close(self) -> None:
        try:
            self._process.communicate(timeout=_SECONDS_TO_EXIT)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.communicate()
        self._let_go()

    def _send(self, message: Any) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):  # a dead worker is reported when its reply is missed
            self._process.stdin.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
            self._process.stdin.flush()

    def _died(self) -> RunError:
        code = self._process.wait()
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
        return RunError(
            f"The worker process for rows {self.rows.start} to {self.rows.stop - 1} died: it {how}. The "
            "environment may have crashed or run out of memory. Use workers=0 to run it in this process."
        )


def serve() -> None:
    """A worker's life: answer requests until the parent closes the pipe, or dies."""
    share_accelerator()  # an environment may use JAX itself
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the environment prints must not land in the pipe
    recipe, first_row, parent, lifeline = pickle.load(requests)
    shard, watch = None, ParentWatch(parent, lifeline, _SECONDS_TO_EXIT)
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            method, args = pickle.load(requests)
            try:
                with watch:
                    shard = shard or Shard(pickle.loads(recipe), first_row)
                    reply = pickle.dumps((False, getattr(shard, method)(*args)), pickle.HIGHEST_PROTOCOL)
            except Exception as error:
                reply = _pickled_error(error)
            replies.write(reply)
            replies.flush()
    if shard:
        shard.close()


def _pickled_error(error: Exception) -> bytes:
    trace = "".join(traceback.format_exception(error))
    error.add_note(f"In a worker process:\n{''.join(traceback.format_tb(users_frames(error.__traceback__)))}")
    try:
        pickle.loads(reply := cloudpickle.dumps((True, error)))
    except Exception:  # many exceptions cannot be rebuilt from their arguments
        return pickle.dumps((True, RunError(f"The environment raised in a worker process:\n{trace}")))
    return reply
