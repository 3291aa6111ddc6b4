"""What training borrows from the whole process, and gives back: Ctrl-C, Python's lock and JAX's cache."""

import contextlib
import importlib
import os
import signal
import sys
import threading
import zlib
from collections.abc import Iterator

import jax
from jax.experimental.compilation_cache import compilation_cache

from worldwright.native.cache import cache_folder, discard_damaged

_SWITCH_SECONDS = 1e-4
_ZSTANDARD = b"\x28\xb5\x2f\xfd"


@contextlib.contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Make the first Ctrl-C set an event, since inside compiled code it would lose the learner."""
    heard = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield heard
        return

    def hear(*_: object) -> None:
        heard.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    before = signal.signal(signal.SIGINT, hear)
    try:
        yield heard
    finally:
        signal.signal(signal.SIGINT, before)


@contextlib.contextmanager
def yielding_often() -> Iterator[None]:
    """For work beside the training loop, which would otherwise wait 5 ms for Python's lock at every call."""
    before = sys.getswitchinterval()
    if before <= _SWITCH_SECONDS:  # also where another run has set it, and will put it back
        yield
        return
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(before)


@contextlib.contextmanager
def persistent_compilations() -> Iterator[None]:
    """Keep compiled programs on disk, unless the user has set up a cache of their own."""
    settings = {
        "jax_compilation_cache_dir": str(cache_folder() / "jax"),
        "jax_persistent_cache_min_compile_time_secs": 0.1,
    }
    before = {name: getattr(jax.config, name) for name in settings}
    with contextlib.suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
    if before["jax_compilation_cache_dir"] or not os.access(cache_folder(), os.W_OK):
        yield
        return
    discard_damaged(cache_folder() / "jax", "*-cache", _decompress)  # JAX would warn of them for ever
    _configure(settings)
    try:
        yield
    finally:
        _configure(before)


def _decompress(entry: bytes) -> bytes:
    """JAX compresses with Zstandard if it can, and otherwise with zlib."""
    if not entry.startswith(_ZSTANDARD):
        return zlib.decompress(entry)
    return importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "zstandard").decompress(entry)


def _configure(settings: dict[str, object]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()  # JAX reads the settings only once
