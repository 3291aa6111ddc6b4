"""How the kernel is compiled."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba.extending import register_jitable

from worldwright.envs.economy import formulas, saez
from worldwright.native.cache import compiled_once

# Nothing allocates, so arrays need no reference counts, which would cost more than the rules themselves.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
jitable = register_jitable(**_OPTIONS)

for _module in (formulas, saez):
    for _, _function in inspect.getmembers(_module, inspect.isfunction):
        jitable(_function)


@functools.cache
def entry(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that Python calls and that calls `jitable` ones, compiled once for this machine."""
    return compiled_once(function, Path(__file__).parents[1], **_OPTIONS)


@jitable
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
