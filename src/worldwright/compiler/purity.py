"""Which functions and methods, of those that are not compiled, a compiled step may call in the interpreter.

They must give the same result for the same arguments, and change nothing, since steps are replayed.
"""

import re
from typing import Any

_MODULES = re.compile(
    r"(math|cmath|statistics|numpy(\.(linalg|fft|polynomial|lib\.stride_tricks)\b.*)?"
    r"|scipy\.(special|stats|linalg|signal|ndimage|spatial|interpolate|integrate|optimize|fft|sparse\.csgraph)\b.*)"
)
_IMPURE = re.compile(
    r"save|load|dump|file|txt|regex|rand|rvs|seed|sample|boot|permutation|monte|^(set_|seterr|setbuf|show|info)"
)
_METHODS = {"__call__", "cdf", "pdf", "pmf", "sf", "ppf", "isf", "logpdf", "logpmf", "logcdf", "mean", "std", "var"}
_METHODS |= {"ev", "query", "apply", "as_matrix", "as_quat", "as_euler", "dot", "predict", "predict_proba", "transform"}


def is_pure_function(function: Any) -> bool:
    name = getattr(function, "__name__", None)
    return bool(name and _MODULES.fullmatch(str(getattr(function, "__module__", ""))) and not _IMPURE.search(name))


def is_pure_method(cls: type, name: str = "__call__") -> bool:
    """Of a fitted model, a distribution, an interpolator or the like."""
    return name in _METHODS and is_pure_class(cls) and callable(getattr(cls, name, None))


def is_pure_class(cls: type) -> bool:
    return cls.__module__.startswith(("scipy.", "sklearn.", "numpy.polynomial")) or cls.__name__ == "poly1d"
