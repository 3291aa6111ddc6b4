"""Where independent jobs run: in processes on this machine, or on a Ray cluster."""

import contextlib
import logging
import multiprocessing
import os
import queue
import socket
import threading
import urllib.parse
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Protocol

from worldwright.core.errors import RunError, UsageError

RETRIES = 3  # of a job whose worker or node died
_SECONDS_TO_CONNECT = 5.0
Outcomes = Iterator[tuple[int, Any]]  # as they come: a job's number, and its result or its exception


class Pool(Protocol):
    def run(self, work: Callable[..., Any], jobs: Sequence[Any], *shared: Any) -> Outcomes:
        """`work(job, *shared)` for each job."""


class Processes:
    """Each worker is a pool of its own, so that one that crashes takes no other job with it."""

    def __init__(self, count: int) -> None:
        self._count = count

    def run(self, work: Callable[..., Any], jobs: Sequence[Any], *shared: Any) -> Outcomes:
        context, idle = multiprocessing.get_context("spawn"), queue.SimpleQueue[ProcessPoolExecutor]()
        lifeline, held = context.Pipe(duplex=False)

        def new_worker() -> ProcessPoolExecutor:
            return ProcessPoolExecutor(1, context, _end_with, (lifeline,))

        def attempt(job: Any) -> Any:
            worker = idle.get()
            try:
                return worker.submit(work, job, *shared).result()
            except BrokenProcessPool:
                worker.shutdown()
                worker = new_worker()
                return RunError("Its process died: it crashed, ran out of memory, or was killed.")
            except Exception as error:
                return error
            finally:
                idle.put(worker)

        for _ in range(self._count):
            idle.put(new_worker())
        threads = ThreadPoolExecutor(self._count)
        try:
            futures = {threads.submit(attempt, job): number for number, job in enumerate(jobs)}
            yield from ((futures[future], future.result()) for future in as_completed(futures))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            held.close()
            threads.shutdown()
            while not idle.empty():
                idle.get().shutdown()
            lifeline.close()


def _end_with(lifeline: Any) -> None:
    """End this worker when the other end of the pipe closes, as it does if the parent is killed."""

    def watch() -> None:
        with contextlib.suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


class _Cluster:
    def __init__(self, ray: Any) -> None:
        self._ray = ray

    def run(self, work: Callable[..., Any], jobs: Sequence[Any], *shared: Any) -> Outcomes:
        ray = self._ray
        remote, stored = ray.remote(num_cpus=1, max_retries=RETRIES)(work), [ray.put(value) for value in shared]
        waiting = {remote.remote(job, *stored): number for number, job in enumerate(jobs)}
        while waiting:
            (ready,), _ = ray.wait(list(waiting))
            try:
                outcome = ray.get(ready)
            except ray.exceptions.RayError as error:
                outcome = getattr(error, "cause", None) or error
            yield waiting.pop(ready), outcome


@contextlib.contextmanager
def cluster(address: str) -> Iterator[Pool]:
    """A running Ray cluster. It is never started from here, and Ray schedules and retries the jobs."""
    if address != "auto":
        _require_listener(address)
    try:
        import ray
    except ImportError:
        raise UsageError("--ray needs Ray: pip install ray.") from None
    if ray.is_initialized():  # the caller's own connection, which is theirs to close
        yield _Cluster(ray)
        return
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise RunError(f"The Ray cluster at {address} cannot be joined: {error}") from None
    try:
        yield _Cluster(ray)
    finally:
        ray.shutdown()


def _require_listener(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    host = port = None
    with contextlib.suppress(ValueError):
        parts = urllib.parse.urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    if not host or not port:
        raise UsageError(f"--ray takes HOST:PORT, ray://HOST:PORT or auto, but got {address!r}.")
    try:
        socket.create_connection((host, port), _SECONDS_TO_CONNECT).close()
    except OSError as error:
        raise RunError(
            f"No Ray cluster answers at {address} ({error.strerror or error}). Check the address that "
            "`ray start --head` printed, or leave out --ray to run on this machine."
        ) from None
