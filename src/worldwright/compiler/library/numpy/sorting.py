"""Sorting, searching, counting, and statistics of order."""

import math

import numpy as np

from worldwright.compiler.intrinsics import address, call_c, cast, copy_bytes, fold, leave
from worldwright.compiler.library.lists import stable_order
from worldwright.compiler.library.numbers import NUMBERS, as_index
from worldwright.compiler.library.numpy import native
from worldwright.compiler.library.numpy.arrays import (
    BOOL,
    FLOAT,
    INT,
    axis_of,
    blank,
    dense,
    method,
    view,
    walk_two,
    without,
)
from worldwright.compiler.library.numpy.conversion import array_function, as_array, assign
from worldwright.compiler.library.numpy.elementwise import mapped, operand
from worldwright.compiler.library.numpy.reductions import fractional, lanes
from worldwright.compiler.models import REPLACEMENTS, Static, Value, replaces

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = TAKES_ARRAY_LIKES = True


def _by_lines(a: Value, axis: Static, dtype: Static, function: Value) -> Value:
    """Each line of `a` along an axis, replaced by `function` of it."""
    if axis is None or a.ndim == 1:
        return function(a.ravel())
    made, at = blank(dtype, a.shape), axis_of(axis, a.ndim)
    for start, to in walk_two(without(a.shape, at), a.offset, without(a.strides, at), 0, without(made.strides, at)):
        line = view(a, start, (a.shape[at],), (a.strides[at],))
        assign(view(made, to, line.shape, (made.strides[at],)), function(line))
    return made


def _sorted(line: Value) -> Value:
    made = line.copy()
    if len(made) > 1:
        call_c(fold(native.dtype_function, "sort", line.dtype), np.int32, address(made.block), len(made), 0)
    return made


def _precedes(a: Value, b: Value) -> bool:
    return bool(a < b or (b != b and a == a))  # NaN comes last


def _order(line: Value, kind: Static) -> Value:
    """NumPy's default sort is not stable, so its own code decides the ties."""
    made, keys = np.arange(len(line)), dense(line, line.dtype)
    if kind == "stable" or kind == "mergesort":
        copy_bytes(made.block, 0, stable_order(len(line), lambda i, j: _precedes(keys[i], keys[j])), 0, 8 * len(line))
    elif kind is not None and kind != "quicksort":
        leave("sorts in a way that is not compiled")
    elif len(line) > 1:
        function = fold(native.dtype_function, "argsort", line.dtype)
        call_c(function, np.int32, address(keys.block) + keys.offset, address(made.block), len(line), 0)
    return made


@array_function(np.sort)
def sort(a: Value, axis: Static = -1, kind: Static = None) -> Value:
    return _by_lines(a, axis, a.dtype, _sorted)


@method("sort")
def sort_in_place(a: Value, axis: Static = -1, kind: Static = None) -> None:
    assign(a, sort(a, axis))


@array_function(np.argsort)
@method()
def argsort(a: Value, axis: Static = -1, kind: Static = None, *, stable: Static = None) -> Value:
    return _by_lines(a, axis, INT, lambda line: _order(line, "stable" if stable else kind))


@replaces(np.lexsort)
def lexsort(keys: Value) -> Value:
    order = np.arange(len(keys[0]))
    for key in keys:
        order = order[argsort(as_array(key)[order], kind="stable")]
    return order


def _insertion_point(a: Value, value: Value, right: Static) -> int:
    low, high = 0, len(a)
    while low < high:
        middle = low + ((high - low) >> 1)
        after = not _precedes(value, a[middle]) if right else _precedes(a[middle], value)
        low, high = (middle + 1, high) if after else (low, middle)
    return low


@array_function(np.searchsorted, count=2)
def searchsorted(a: Value, v: Value, side: Static = "left") -> Value:
    if a.ndim != 1 or side not in ("left", "right"):
        raise ValueError
    return mapped(v, INT, lambda value: _insertion_point(a, value, side == "right"))


method("searchsorted")(REPLACEMENTS[id(np.searchsorted)])


@array_function(np.digitize, count=2)
def digitize(x: Value, bins: Value, right: Static = False) -> Value:
    if not np.all(bins[1:] >= bins[:-1]):
        leave("digitizes by bins that do not rise")
    return searchsorted(bins, x, "left" if right else "right")


@array_function(np.unique)
def unique(ar: Value, *, return_counts: Static = False) -> Value:
    ordered = _sorted(ar.ravel())
    firsts = np.ones(len(ordered), BOOL)
    firsts[1:] = (ordered[1:] != ordered[:-1]) & (ordered[:-1] == ordered[:-1])
    return (ordered[firsts], np.diff(np.flatnonzero(firsts), append=len(ordered))) if return_counts else ordered[firsts]


@array_function(np.isin, count=2)
def isin(element: Value, test_elements: Value, *, invert: Static = False) -> Value:
    return as_array(mapped(element, BOOL, lambda value: any(value == other for other in test_elements.flat) != invert))


@array_function(np.setdiff1d, count=2)
def setdiff1d(ar1: Value, ar2: Value) -> Value:
    return (values := unique(ar1))[isin(values, ar2, invert=True)]


@array_function(np.intersect1d, count=2)
def intersect1d(ar1: Value, ar2: Value) -> Value:
    return (values := unique(ar1))[isin(values, ar2)].astype(fold(np.promote_types, ar1.dtype, ar2.dtype))


@array_function(np.bincount)
def bincount(x: Value, weights: Value = None, minlength: Value = 0) -> Value:
    if (
        x.ndim != 1
        or x.dtype.kind == "f"
        or x.min(initial=0) < 0
        or minlength < 0
        or (weights is not None and not len(x))
    ):
        leave("counts something that is not a list of whole numbers from 0")
    made = np.zeros(max(int(x.max()) + 1 if len(x) else 0, as_index(minlength)), INT if weights is None else FLOAT)
    np.add.at(made, x.astype(INT), 1 if weights is None else as_array(weights, FLOAT))
    return made


@array_function(np.histogram)
def histogram(a: Value, bins: Value = 10, range: Value = None) -> Value:
    if isinstance(bins, NUMBERS):
        low, high = (a.min(), a.max()) if range is None else range
        if a.dtype == np.float32 or not low < high:
            leave("makes a histogram of float32, or over no range")
        edges = np.linspace(low, high, bins + 1)
    else:
        edges = as_array(bins)
    inside = a[(a >= edges[0]) & (a <= edges[-1])]
    return bincount(np.minimum(digitize(inside, edges), len(edges) - 1) - 1, None, len(edges) - 1), edges


def _median(line: Value) -> Value:
    ordered, count = _sorted(line), len(line)
    if count and ordered[-1] != ordered[-1]:
        return cast(fractional(line).type, ordered[-1])
    return ordered[(count - 1) // 2 : count // 2 + 1].mean()


@array_function(np.median)
def median(a: Value, axis: Static = None, *, keepdims: Static = False) -> Value:
    return lanes(a, axis, fractional(a), keepdims, lambda line, _: _median(line))


def _quantile(line: Value, q: float) -> Value:
    ordered = _sorted(line)
    if not 0 <= q <= 1 or line.dtype == BOOL:
        raise ValueError
    if ordered[-1] != ordered[-1]:
        return cast(fractional(line).type, ordered[-1])
    below = math.floor(place := (len(line) - 1) * q)
    low, high, share = ordered[below], ordered[min(below + 1, len(line) - 1)], place - below
    return high - (high - low) * (1 - share) if share >= 0.5 else low + (high - low) * share


@array_function(np.quantile)
def quantile(a: Value, q: Value, axis: Static = None) -> Value:
    if type(q) is float:
        return lanes(a, axis, fractional(a), False, lambda line, _: _quantile(line, q))
    if isinstance(q, int) or a.dtype == np.float32:
        leave("takes quantiles whose dtype is not compiled")
    return (
        quantile(a, float(q), axis)
        if isinstance(q, NUMBERS)
        else np.array([quantile(a, float(one), axis) for one in q])
    )


@array_function(np.percentile)
def percentile(a: Value, q: Value, axis: Static = None) -> Value:
    return quantile(a, operand(q) / 100, axis)
