"""The disk cache of compiled code and generated files. It imports no JAX."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any


def cache_folder() -> Path:
    """Where compiled programs and generated files are kept between runs."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "worldwright")
    return Path(os.environ.get("WORLDWRIGHT_CACHE") or default)


def compiled_once(function: Callable[..., Any], package: Path, **options: Any) -> Callable[..., Any]:
    """`function` under Numba, cached on disk. All that it calls must be in the folder `package`, or in `native`."""
    import numba  # slow to import

    # Numba's cache notices changes to the function's own file alone, but it names its files after the function.
    sources = sorted([*package.rglob("*.py"), *Path(__file__).parent.rglob("*.py")])
    version = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    function.__qualname__ = f"{function.__name__}_{version[:12]}"
    compiled = numba.njit(function, nogil=True, **options)
    with contextlib.suppress(RuntimeError):  # nowhere to write: compile in each process
        compiled.enable_caching()
    return compiled
