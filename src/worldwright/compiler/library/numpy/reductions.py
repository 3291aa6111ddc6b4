"""Sums, extremes and statistics, over a whole array or along its axes. Floats are added in NumPy's order."""

from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import (
    address,
    cast,
    defines,
    each,
    fitted,
    fold,
    from_type,
    leave,
    load,
    raw,
    store,
)
from worldwright.compiler.library.numpy import native
from worldwright.compiler.library.numpy.arrays import (
    BOOL,
    FLOAT,
    INT,
    as_dtype,
    axis_of,
    blank,
    element,
    method,
    replaced,
    view,
    walk,
    without,
)
from worldwright.compiler.library.numpy.conversion import array_function, as_array, wanted
from worldwright.compiler.library.numpy.elementwise import Ufunc, binary, call_loop
from worldwright.compiler.library.numpy.indexing import along
from worldwright.compiler.models import Static, Value, inline, replaces, specialised

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = TAKES_ARRAY_LIKES = True


def lanes(a: Value, axis: Static, dtype: Static, keepdims: Static, function: Value) -> Value:
    """`function` of each line of `a` along an axis, and of whether that axis is the one whose elements lie closest."""
    if axis is None or (a.ndim == 1 and not keepdims and not isinstance(axis, tuple)):
        result = cast(
            dtype.type, function(_in_memory_order(a) if axis is None else a[along(a, axis, slice(None))], True)
        )
        return np.full((1,) * a.ndim, result) if keepdims else result
    if isinstance(axis, tuple):
        kept, gone = fold(_split_axes, axis, a.ndim)
        merged = a.transpose(kept + gone).reshape(
            (*each(lambda at: a.shape[at], kept), np.prod(each(lambda at: a.shape[at], gone)))
        )
        result = lanes(merged, -1, dtype, False, function)
        return (
            np.reshape(result, each(lambda at: 1 if at in gone else a.shape[at], fold(_all_axes, a.ndim)))
            if keepdims
            else result
        )
    at = axis_of(axis, a.ndim)
    made, to, innermost = blank(dtype, without(a.shape, at)), 0, True
    for length, stride in each(lambda *pair: pair, made.shape, without(a.strides, at)):
        innermost &= length == 1 or abs(stride) >= abs(a.strides[at])
    for start in walk(made.shape, a.offset, without(a.strides, at)):
        store(made.block, to, cast(made.scalar, function(view(a, start, (a.shape[at],), (a.strides[at],)), innermost)))
        to += made.step
    return np.expand_dims(made, at) if keepdims else made


@inline
def _in_memory_order(a: Value) -> Value:
    return a if a.ndim == 1 else a.ravel()


def _all_axes(ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim))


def _split_axes(axes: tuple[int, ...], ndim: int) -> tuple[Any, ...]:
    gone = tuple(sorted(range(ndim)[axis] for axis in axes))
    return tuple(axis for axis in range(ndim) if axis not in gone), gone


def reduced_dtype(ufunc: Any, dtype: Any) -> Any:
    return ufunc.reduce(np.ones(1, dtype)).dtype


def _folded(ufunc: Static, line: Value, dtype: Static, pairwise: bool) -> Value:
    if ufunc is np.add and dtype.kind == "f" and pairwise and len(line) >= 8:
        source = as_dtype(line, dtype)
        store(total := raw(8), 0, cast(dtype.type, 0))
        sums, terms = (address(total), 0), (address(source.block) + source.offset, source.strides[0])
        call_loop(fold(native.loop, np.add, dtype, dtype, dtype), (sums, terms, sums), (len(line),))
        return load(dtype.type, total, 0)
    if ufunc.identity is None and len(line) == 0:
        raise ValueError
    result = cast(dtype.type, element(line, line.offset) if ufunc.identity is None else ufunc.identity)
    for value in line[1:] if ufunc.identity is None else line:
        result = binary(ufunc, result, cast(dtype.type, value))
    return result


@specialised
def reduce(
    ufunc: Static, a: Value, axis: Static = 0, dtype: Static = None, keepdims: Static = False, initial: Value = None
) -> Value:
    kind = wanted(dtype, fold(reduced_dtype, ufunc, a.dtype))
    if initial is None:
        return lanes(a, axis, kind, keepdims, lambda line, pairwise: _folded(ufunc, line, kind, pairwise))
    first = fitted(kind.type, initial)
    return lanes(
        a,
        axis,
        kind,
        keepdims,
        lambda line, pairwise: ufunc(first, _folded(ufunc, line, kind, pairwise)) if len(line) else first,
    )


def _add_reduction(ufunc: Any, name: str, *functions: Any) -> None:
    @inline
    def reduction(
        a: Value, axis: Static = None, dtype: Static = None, *, keepdims: Static = False, initial: Value = None
    ) -> Value:
        return reduce(ufunc, a if isinstance(a, np.ndarray) else _listed(a, ufunc), axis, dtype, keepdims, initial)

    replaces(*functions)(method(name)(reduction))


@inline
def _listed(values: Value, ufunc: Static) -> Value:
    if defines(values, "__array__") and not defines(values, "checked"):
        leave("reduces a table with a function of NumPy's. Take its .to_numpy() first")
    if defines(values, "checked"):
        return values.checked()
    return as_array(values, BOOL if ufunc is np.logical_and or ufunc is np.logical_or else None)


_add_reduction(np.add, "sum", np.sum)
_add_reduction(np.multiply, "prod", np.prod)
_add_reduction(np.maximum, "max", np.max, np.amax)
_add_reduction(np.minimum, "min", np.min, np.amin)
_add_reduction(np.logical_and, "all", np.all)
_add_reduction(np.logical_or, "any", np.any)


@specialised
def accumulate(ufunc: Static, a: Value, axis: Static = 0, dtype: Static = None) -> Value:
    if axis is None:
        return accumulate(ufunc, a.ravel(), 0, dtype)
    made, at = a.astype(wanted(dtype, fold(reduced_dtype, ufunc, a.dtype))), axis_of(axis, a.ndim)
    later, stride = replaced(made.shape, at, max(made.shape[at] - 1, 0)), made.strides[at]
    for before in walk(later, 0, made.strides):
        store(made.block, before + stride, binary(ufunc, element(made, before), element(made, before + stride)))
    return made


@inline
def _reduce(ufunc: Static, array: Value, *rest: Static, **named: Static) -> Value:
    return reduce(ufunc, as_array(array), *rest, **named)


@inline
def _accumulate(ufunc: Static, array: Value, *rest: Static, **named: Static) -> Value:
    return accumulate(ufunc, as_array(array), *rest, **named)


Ufunc.reduce, Ufunc.accumulate = _reduce, _accumulate


@array_function(np.cumsum)
@method()
def cumsum(a: Value, axis: Static = None, dtype: Static = None) -> Value:
    return accumulate(np.add, a, axis, dtype)


@array_function(np.cumprod)
@method()
def cumprod(a: Value, axis: Static = None, dtype: Static = None) -> Value:
    return accumulate(np.multiply, a, axis, dtype)


@array_function(np.count_nonzero)
def count_nonzero(a: Value, axis: Static = None, *, keepdims: Static = False) -> Value:
    total = lanes(a, axis, INT, keepdims, lambda line, _: _count_true(line))
    return int(total) if axis is None and not keepdims and _COUNTS_AS_INT else total


_COUNTS_AS_INT = type(np.count_nonzero([1])) is int  # until NumPy 2.3


def _count_true(line: Value) -> int:
    total = 0
    for value in line:
        total += bool(value)
    return total


def _place_of_best(line: Value, largest: Static) -> int:
    """The first of equals, and the first NaN before all."""
    if len(line) == 0:
        raise ValueError
    best, place, at = element(line, line.offset), 0, 0
    for value in line:
        if best == best and (value != value or (value > best if largest else value < best)):
            best, place = value, at
        at += 1
    return place


@array_function(np.argmax)
@method()
def argmax(a: Value, axis: Static = None, *, keepdims: Static = False) -> Value:
    return lanes(a, axis, INT, keepdims, lambda line, _: _place_of_best(line, True))


@array_function(np.argmin)
@method()
def argmin(a: Value, axis: Static = None, *, keepdims: Static = False) -> Value:
    return lanes(a, axis, INT, keepdims, lambda line, _: _place_of_best(line, False))


@array_function(np.ptp)
def ptp(a: Value, axis: Static = None) -> Value:
    return a.max(axis) - a.min(axis)


@inline
def fractional(a: Value) -> Value:
    """The dtype of an array's mean."""
    return a.dtype if a.dtype.kind == "f" else FLOAT


def _mean_of(line: Value, dtype: Static, pairwise: bool) -> Value:
    return cast(np.float64, _folded(np.add, line, dtype, pairwise)) / len(line)


@replaces(np.mean)
@inline
def mean_of_any(a: Value, *rest: Static, **named: Static) -> Value:
    return mean(
        a.checked() if defines(a, "checked") else as_array(a, FLOAT if from_type(_is_ordinary, a) else None),
        *rest,
        **named,
    )


def _is_ordinary(outline: tuple[Any, ...]) -> bool:
    """Whether it is a sequence of numbers whose mean is a float64, whichever they are."""
    return all(
        isinstance(entry, tuple)
        and all(cls in (bool, int, float, np.bool_, np.int64, np.float64) for part in entry[1:] for cls in part)
        for entry in outline
    )


@method()
@specialised
def mean(a: Value, axis: Static = None, dtype: Static = None, *, keepdims: Static = False) -> Value:
    kind = wanted(dtype, fractional(a))
    return lanes(a, axis, kind, keepdims, lambda line, pairwise: _mean_of(line, kind, pairwise))


@array_function(np.var)
@method()
def var(a: Value, axis: Static = None, *, ddof: Value = 0, keepdims: Static = False) -> Value:
    kind = fractional(a)

    def of_line(line: Value, pairwise: bool) -> Value:
        squares = np.square(line - cast(kind.type, _mean_of(line, kind, pairwise)))
        return cast(np.float64, _folded(np.add, squares, kind, pairwise)) / max(len(line) - ddof, 0)

    return lanes(a, axis, kind, keepdims, of_line)


@array_function(np.std)
@method()
def std(a: Value, axis: Static = None, *, ddof: Value = 0, keepdims: Static = False) -> Value:
    return np.sqrt(var(a, axis, ddof=ddof, keepdims=keepdims))


@array_function(np.average)
def average(a: Value, axis: Static = None, weights: Value = None) -> Value:
    if weights is None:
        return mean(a, axis)
    given = as_array(weights)
    kind = fold(np.promote_types, fractional(a), given.dtype)
    if given.shape != a.shape or np.any((total := given.sum(axis, kind)) == 0):
        leave("averages with weights of another shape, or whose sum is 0")
    return np.multiply(a, given, dtype=kind).sum(axis) / total


def _add_without_nan(function: Any, plain: Any) -> None:
    @array_function(function)
    def without_nan(a: Value) -> Value:
        if plain is np.sum or plain is np.mean:
            total = np.where(a != a, cast(a.scalar, 0), a).sum()
            return (
                total
                if plain is np.sum
                else cast(fractional(a).type, cast(np.float64, total) / np.count_nonzero(a == a))
            )
        return plain(kept) if (kept := a[a == a]).size else leave("takes the extreme of nothing but NaN")


for _pair in [(np.nansum, np.sum), (np.nanmean, np.mean), (np.nanmax, np.max), (np.nanmin, np.min)]:
    _add_without_nan(*_pair)


@array_function(np.ediff1d)
def ediff1d(ary: Value) -> Value:
    return (flat := ary.ravel())[1:] - flat[:-1]


@array_function(np.diff)
def diff(a: Value, n: Static = 1, axis: Static = -1, prepend: Value = None, append: Value = None) -> Value:
    if prepend is not None or append is not None:
        before = () if prepend is None else (np.atleast_1d(prepend),)
        return diff(np.concatenate((*before, a, *(() if append is None else (np.atleast_1d(append),))), axis), n, axis)
    if n == 0:
        return a
    later, earlier = a[along(a, axis, slice(1, None))], a[along(a, axis, slice(None, -1))]
    return diff(later != earlier if a.dtype == BOOL else later - earlier, fold(max, n - 1, 0), axis)
