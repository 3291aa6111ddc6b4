"""The disk cache of compiled code and generated files. It imports no JAX."""

import collections
import contextlib
import hashlib
import io
import os
import pickletools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

_CLOCK_SLACK = 2.0  # seconds: the coarsest times that a file system keeps


def cache_folder() -> Path:
    """Where compiled programs and generated files are kept between runs."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "worldwright")
    return Path(os.environ.get("WORLDWRIGHT_CACHE") or default)


def discard_damaged(folder: Path, pattern: str, read: Callable[[bytes], object]) -> None:
    """Delete the entries on which `read` raises, such as those cut short by a full disk, so that they are made again.

    Only entries that have changed since the last call are read.
    """
    marker = folder / f".checked-{pattern.strip('*.-?')}"
    with contextlib.suppress(OSError):
        began, since = time.time() - _CLOCK_SLACK, marker.stat().st_mtime if marker.exists() else 0.0
        for entry in folder.glob(pattern):
            try:
                if entry.stat().st_ctime >= since:
                    read(entry.read_bytes())
            except Exception:
                entry.unlink(missing_ok=True)
        marker.touch()
        os.utime(marker, (began, began))


def compiled_once(function: Callable[..., Any], package: Path, **options: Any) -> Callable[..., Any]:
    """`function` under Numba, cached on disk. All that it calls must be in `package`, or be our SIMD or generators."""
    import numba  # slow to import

    # Numba's cache notices changes to the function's own file alone, but it names its files after the function.
    here = Path(__file__).parent
    sources = sorted([*package.rglob("*.py"), *(here / "simd").glob("*.py"), here / "generators.py"])
    version = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    function.__qualname__ = f"{function.__name__}_{version[:12]}"
    compiled = numba.njit(function, nogil=True, **options)
    with contextlib.suppress(RuntimeError):  # nowhere to write: compile in each process
        compiled.enable_caching()
        discard_damaged(Path(compiled.stats.cache_path), "*.nb?", _read_pickles)
    return compiled


def _read_pickles(data: bytes) -> None:
    """Parse a file of Numba's, which is one or two pickles, without running them."""
    stream = io.BytesIO(data)
    while not stream.tell() or stream.tell() < len(data):
        collections.deque(pickletools.genops(stream), maxlen=0)
