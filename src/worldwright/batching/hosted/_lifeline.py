"""Keeping a worker from its parent's Ctrl-C, and ending it when its parent ends. It imports no JAX."""

import contextlib
import os
import signal
import sys
import threading
import time
from typing import Any

import psutil

if sys.platform == "linux":
    import fcntl

_CREATE_NEW_PROCESS_GROUP = 0x200  # `subprocess` has this name on Windows alone
_POLL_SECONDS = 0.5


def isolation(lifeline: int) -> dict[str, Any]:
    """Arguments for `Popen`. Ctrl-C is for the parent, which may want to finish a step and save."""
    if sys.platform == "win32":
        return {"creationflags": _CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True, "pass_fds": [lifeline]}


class ParentWatch:
    """Ends this process `grace` seconds after its parent, which lets an idle worker close its environments.

    A step that is stuck in machine code may never let that thread run. So on Linux, within `with`, the kernel
    ends the process as soon as the parent's end of the pipe `lifeline` closes.
    """

    def __init__(self, parent: int, lifeline: int, grace: float) -> None:
        self._lifeline = lifeline
        threading.Thread(target=_outlive_briefly, args=(parent, grace), daemon=True).start()
        if sys.platform == "linux":
            signal.signal(signal.SIGIO, signal.SIG_DFL)
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())

    def __enter__(self) -> None:
        if sys.platform == "linux":
            fcntl.fcntl(self._lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def __exit__(self, *_: object) -> None:
        if sys.platform == "linux":
            fcntl.fcntl(self._lifeline, fcntl.F_SETFL, 0)


def _outlive_briefly(parent: int, grace: float) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_POLL_SECONDS)
    time.sleep(grace)
    os._exit(1)
