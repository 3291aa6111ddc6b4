"""How the kernel is compiled."""

import contextlib
import functools
import hashlib
import inspect
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from worldwright.envs.economy import _formulas, _saez

# Nothing allocates, so arrays need no reference counts, which would cost more than the rules themselves.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_SOURCES: tuple[str, ...] = (
    "_land",
    "_market",
    "_observing",
    "_plan",
    "_state",
    "_stepping",
    "_taxes",
    "../_formulas",
    "../_saez",
)
_SOURCES += (
    "_jit",
    "../_scenarios/_layouts",
)
part: Any = register_jitable(**_OPTIONS)

for _module in (_formulas, _saez):
    for _, _function in inspect.getmembers(_module, inspect.isfunction):
        part(_function)


@functools.cache
def entry(function: Any) -> Any:
    """A function of `part`s as one that Python calls, compiled once for this machine."""
    # Numba's cache notices changes to the function's own file alone, but it names its files after the function.
    sources = b"".join((Path(__file__).parent / f"{name}.py").read_bytes() for name in _SOURCES)
    function.__qualname__ = f"{function.__name__}_{hashlib.sha256(sources).hexdigest()[:12]}"
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    with contextlib.suppress(RuntimeError):  # nowhere to write: compile in each process
        compiled.enable_caching()
    return compiled


@part
def uniform(state: np.ndarray) -> float:
    """A draw from [0, 1) by SplitMix64 (Steele, Lea and Flood, 2014), whose `state` is uint64[1]."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    mixed = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@part
def sort(values: np.ndarray) -> None:
    """Shell's sort, in place. Numba's own allocates, and takes seconds to compile."""
    gap = len(values)
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for i in range(gap, len(values)):
            value = values[i]
            while i >= gap and values[i - gap] > value:
                values[i] = values[i - gap]
                i -= gap
            values[i] = value
