"""Independent jobs on a `concurrent.futures.Executor`: inline, in threads, in processes or on a Ray cluster."""

import contextlib
import functools
import logging
import multiprocessing
import os
import queue
import socket
import threading
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from worldwright.core.errors import RunError, UsageError
from worldwright.native.cores import share_accelerator
from worldwright.runs.bundle import Bundle, run_in_bundle

T = TypeVar("T")
RETRIES = 3  # of a Ray job whose worker or node died
_JOBS_PER_GPU = 4
_SECONDS_TO_CONNECT = 5.0
_POLL_SECONDS = 0.1


def run_jobs(executor: Executor, jobs: Iterable[Callable[[], T]]) -> Iterator[tuple[int, Future[T]]]:
    """Submit every job, and yield each one's index and future as it finishes."""
    finished = queue.SimpleQueue[Future[T]]()
    pending = {executor.submit(job): index for index, job in enumerate(jobs)}
    for future in pending:
        future.add_done_callback(finished.put)
    while pending:
        try:
            future = finished.get(timeout=_POLL_SECONDS)
        except queue.Empty:  # without a timeout, a Ctrl-C that another thread received would go unnoticed
            continue
        yield pending.pop(future), future


class InlineExecutor(Executor):
    """Runs each job in the calling thread as it is submitted. An exception is raised at once."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future = Future[T]()
        future.set_result(fn(*args, **kwargs))
        return future


class ProcessExecutor(ThreadPoolExecutor):
    """Runs jobs in spawned processes. Each is a pool of its own, so that a crash fails only the job that it ran."""

    def __init__(self, workers: int) -> None:
        super().__init__(workers)
        share_accelerator()
        self._worker_end, self._parent_end = multiprocessing.Pipe(duplex=False)
        self._idle = queue.SimpleQueue[ProcessPoolExecutor]()
        for _ in range(workers):
            self._idle.put(self._new_worker())

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        def run_in_worker() -> T:
            worker = self._idle.get()
            try:
                return worker.submit(fn, *args, **kwargs).result()
            except BrokenProcessPool:
                worker.shutdown()
                worker = self._new_worker()
                raise RunError("Its process died: it crashed, ran out of memory, or was killed.") from None
            finally:
                self._idle.put(worker)

        return super().submit(run_in_worker)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        """End the workers now, and with them any job that has not finished."""
        super().shutdown(wait=False, cancel_futures=True)
        self._parent_end.close()
        super().shutdown()
        while not self._idle.empty():
            self._idle.get().shutdown()
        self._worker_end.close()

    def _new_worker(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _exit_when_closed, (self._worker_end,))


def _exit_when_closed(pipe: Connection) -> None:
    """End this worker when the other end of the pipe closes, as it does if the parent is killed."""

    def watch() -> None:
        with contextlib.suppress(EOFError, OSError):
            pipe.recv()
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


class RayExecutor(Executor):
    """Runs jobs on a running Ray cluster, each in a copy of the files in `bundle`. Ray schedules and retries them.

    With `use_gpus`, each job asks for a share of a GPU, if the cluster has any. Otherwise it keeps to the CPU.
    """

    def __init__(self, address: str, bundle: Bundle, use_gpus: bool = True) -> None:
        if address != "auto":
            _require_listener(address)
        try:
            import ray
        except ImportError:
            raise UsageError("--ray needs Ray: pip install ray.") from None
        self._disconnect = None if ray.is_initialized() else ray.shutdown  # the caller's own connection stays open
        try:
            if self._disconnect:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise RunError(f"The Ray cluster at {address} cannot be joined: {error}") from None
        share = gpu_share(ray.cluster_resources()) if use_gpus else 0.0
        task: Any = ray.remote(num_cpus=1, num_gpus=share, max_retries=RETRIES)(run_in_bundle)
        self._run = functools.partial(task.remote, ray.put(bundle))
        self._on_gpu = share > 0

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return self._run(functools.partial(_on_device, self._on_gpu, functools.partial(fn, *args, **kwargs))).future()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if self._disconnect:
            self._disconnect()


def gpu_share(resources: dict[str, float]) -> float:
    """The part of a GPU that a job with one core asks for."""
    if not (gpus := resources.get("GPU", 0)):
        return 0.0
    return 1 / min(_JOBS_PER_GPU, max(1, int(resources.get("CPU", 0) // gpus)))


def _on_device(on_gpu: bool, job: Callable[[], T]) -> T:
    """Ray only counts GPUs, so a job must itself leave room for others, or keep off one that it did not ask for."""
    share_accelerator()
    if not on_gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    return job()


def cause_of(error: BaseException) -> BaseException:
    """The exception that a job raised, without the wrapper that Ray puts round it."""
    return getattr(error, "cause", None) or error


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
