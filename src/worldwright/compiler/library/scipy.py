"""The few functions of SciPy that environments call at every step."""

import math

import numpy as np

from worldwright.compiler.library.numpy.arrays import FLOAT, blank
from worldwright.compiler.library.numpy.conversion import as_array
from worldwright.compiler.models import Static, Value, leave, replaces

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


@replaces("scipy.softmax")
def softmax(x: Value, axis: Static = None) -> Value:
    powers = np.exp(as_array(x) - np.max(x, axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


@replaces(".expit")  # a ufunc does not say which package it is from
def expit(x: Value) -> Value:
    return 1 / (1 + np.exp(np.negative(x * 1.0)))
