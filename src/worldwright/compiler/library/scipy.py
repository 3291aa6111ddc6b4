"""The few functions of SciPy that environments often call at every step. Others are called in the interpreter."""

import math
import sys
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import fold, leave
from worldwright.compiler.library.numpy.arrays import FLOAT, blank
from worldwright.compiler.library.numpy.calling_out import call_python, python_method
from worldwright.compiler.library.numpy.conversion import as_array
from worldwright.compiler.models import Static, Value, inline, replaces

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = TAKES_ARRAY_LIKES = True


def _distance(u: Value, v: Value, metric: Static) -> float:
    if metric not in ("euclidean", "sqeuclidean", "cityblock", "chebyshev"):
        leave("measures distances by a metric that is not compiled")
    total = 0.0
    for a, b in zip(u, v, strict=True):
        gap = float(abs(a - b))
        total = max(total, gap) if metric == "chebyshev" else total + (gap if metric == "cityblock" else gap * gap)
    return math.sqrt(total) if metric == "euclidean" else total


@replaces("scipy.cdist")
def cdist(XA: Value, XB: Value, metric: Static = "euclidean") -> Value:
    first, second = as_array(XA, FLOAT), as_array(XB, FLOAT)
    made = blank(FLOAT, (len(first), len(second)))
    for i, u in enumerate(first):
        for j, v in enumerate(second):
            made[i, j] = _distance(u, v, metric)
    return made


@replaces("scipy.pdist")
def pdist(X: Value, metric: Static = "euclidean") -> Value:
    return cdist(X, X, metric)[np.triu_indices(len(X), 1)]


@replaces("scipy.lfilter")
def lfilter(b: Value, a: Value, x: Value) -> Value:
    """The transposed direct form II, for one signal in float64."""
    above, below, signal = np.atleast_1d(b).astype(FLOAT), np.atleast_1d(a).astype(FLOAT), as_array(x)
    if signal.ndim != 1 or signal.dtype == np.float32 or not below[0]:
        leave("filters something that is not one signal in float64")
    if len(below) == 1:
        return np.convolve(above / below[0], signal)[: len(signal)]
    order = max(len(above), len(below))
    forward, back, delays, made = np.zeros(order), np.zeros(order), np.zeros(order), blank(FLOAT, signal.shape)
    forward[: len(above)], back[: len(below)] = above / below[0], below / below[0]
    for at, value in enumerate(signal):
        made[at] = result = delays[0] + forward[0] * value
        for k in range(1, order):
            delays[k - 1] = delays[k] + value * forward[k] - result * back[k]
    return made


@replaces("scipy.convolve2d")
def convolve2d(in1: Value, in2: Value, mode: Static = "full", boundary: Static = "fill") -> Value:
    image, kernel = as_array(in1), as_array(in2)[::-1, ::-1]
    (height, width), (rows, columns) = image.shape, kernel.shape
    if mode not in ("full", "same") or boundary not in ("fill", "wrap") or not (image.size and kernel.size):
        return call_python(fold(_named, "signal", "convolve2d"), image, as_array(in2), mode, boundary)
    margins = ((rows - 1,) * 2, (columns - 1,) * 2)
    padded = np.pad(image, margins, "wrap" if boundary == "wrap" else "constant")
    top, left = ((rows - 1) // 2, (columns - 1) // 2) if mode == "same" else (0, 0)
    height, width = (height, width) if mode == "same" else (height + rows - 1, width + columns - 1)
    made = np.zeros((height, width), fold(np.promote_types, image.dtype, kernel.dtype))
    for i in range(rows):
        for j in range(columns):
            made += padded[top + i : top + i + height, left + j : left + j + width] * kernel[i, j]
    return made


def _named(module: str, name: str) -> Any:
    return getattr(sys.modules[f"scipy.{module}"], name)


def _of_normal(name: str, function: Any) -> None:
    @replaces(f"scipy.{name}")
    @inline
    def method(self: Static, x: Value, *given: Value, **named: Value) -> Value:
        if self is fold(_named, "stats", "norm"):
            return _standardised(function, x, *given, **named)
        return python_method(self, name)(x, *given, **named)


def _standardised(function: Value, x: Value, loc: Value = 0, scale: Value = 1) -> Value:
    if not np.all(np.greater(scale, 0)):
        leave("gives a normal distribution a scale that is not positive")
    return function((as_array(x, FLOAT) - loc) / scale, scale)


def _probability(z: Value, scale: Value) -> Value:
    return fold(_named, "special", "ndtr")(z)


def _density(z: Value, scale: Value) -> Value:
    return np.exp(-(z**2) / 2) / math.sqrt(math.tau) / scale


_of_normal("cdf", _probability)
_of_normal("pdf", _density)


@replaces("scipy.softmax")
def softmax(x: Value, axis: Static = None) -> Value:
    powers = np.exp(as_array(x) - np.max(x, axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)
