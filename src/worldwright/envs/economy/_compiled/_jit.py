"""How the kernel is compiled."""

import functools
import inspect
from pathlib import Path
from typing import Any

import numpy as np
from numba.extending import register_jitable

from worldwright.envs.economy import formulas, saez
from worldwright.native.cache import compiled_once

# Nothing allocates, so arrays need no reference counts, which would cost more than the rules themselves.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
part: Any = register_jitable(**_OPTIONS)

for _module in (formulas, saez):
    for _, _function in inspect.getmembers(_module, inspect.isfunction):
        part(_function)


@functools.cache
def entry(function: Any) -> Any:
    """A function of `part`s as one that Python calls, compiled once for this machine."""
    folder = Path(__file__).parent
    shared = [folder.parent / f"{name}.py" for name in ("_formulas", "_saez", "_scenarios/_layouts")]
    return compiled_once(function, [*folder.glob("*.py"), *shared], **_OPTIONS)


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
