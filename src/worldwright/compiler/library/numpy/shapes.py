"""Reshaping, joining and rearranging arrays."""

import functools
import itertools
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import defines, each, fold, from_type, is_constant, is_fixed, leave, rarely
from worldwright.compiler.library.numbers import NUMBERS, as_index
from worldwright.compiler.library.numpy.arrays import (
    BOOL,
    Array,
    axis_of,
    blank,
    dense,
    dense_strides,
    for_axis,
    method,
    replaced,
    shape_from,
    stretched,
    view,
    without,
)
from worldwright.compiler.library.numpy.conversion import (
    array_function,
    as_array,
    assign,
    at_least,
    axes,
    fill,
    found_dtype,
    shape_of,
    wanted,
)
from worldwright.compiler.library.numpy.elementwise import deliver
from worldwright.compiler.library.numpy.indexing import along
from worldwright.compiler.library.tuples import fixed, indices
from worldwright.compiler.models import Static, Value, inline, models, replaces, specialised

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = TAKES_ARRAY_LIKES = True


@array_function(np.reshape)
def reshaped(a: Value, shape: Value) -> Value:
    return _with_shape(a, shape_from(shape))


@specialised
def _with_shape(a: Value, given: Value) -> Value:
    known, unknowns = 1.0, 0  # a float cannot wrap
    for length in given:
        known, unknowns = known * (length if length >= 0 else 1), unknowns + (length < 0)
    if unknowns > 1 or (a.size % int(known) != 0 if unknowns and known else known != a.size or unknowns):
        raise ValueError
    shape = each(lambda length: length if length >= 0 else a.size // int(known), given)
    if a.ndim == 1:
        return view(a, a.offset, shape, dense_strides(shape, a.strides[0]))
    flat = dense(a, a.dtype)
    return view(flat, flat.offset, shape, dense_strides(shape, a.step))


@method("reshape")
@inline
def reshape(a: Value, first: Value, *rest: Value) -> Value:
    return reshaped(a, (first, *rest) if rest else first)


@array_function(np.ravel)
@method()
def ravel(a: Value) -> Value:
    flat = dense(a, a.dtype)
    return view(flat, flat.offset, (a.size,), (a.step,))


@method()
def flatten(a: Value) -> Value:
    return view(a.copy(), 0, (a.size,), (a.step,))


def _order(given: Any, ndim: int) -> tuple[int, ...]:
    order = tuple(range(ndim))[::-1] if given is None else tuple(range(ndim)[axis] for axis in given)
    if sorted(order) != list(range(ndim)):
        raise ValueError
    return order


@array_function(np.transpose)
def transposed(a: Value, axes: Static = None) -> Value:
    order = fold(_order, axes, a.ndim)
    return view(a, a.offset, each(lambda axis: a.shape[axis], order), each(lambda axis: a.strides[axis], order))


@method("transpose")
@inline
def transpose(a: Value, *axes: Static) -> Value:
    return transposed(a, None if len(axes) == 0 else axes[0] if isinstance(axes[0], tuple) else axes)


Array.T = property(transpose)


def _moved(source: int, destination: int, ndim: int, swap: bool) -> tuple[int, ...]:
    order = list(range(ndim))
    if swap:
        order[source], order[destination] = order[destination], order[source]
    else:
        order.insert(range(ndim)[destination], order.pop(source))
    return tuple(order)


@array_function(np.swapaxes)
@method()
def swapaxes(a: Value, axis1: Static, axis2: Static) -> Value:
    return transposed(a, fold(_moved, axis1, axis2, a.ndim, True))


@array_function(np.moveaxis)
def moveaxis(a: Value, source: Static, destination: Static) -> Value:
    return transposed(a, fold(_moved, source, destination, a.ndim, False))


@array_function(np.expand_dims)
def expand_dims(a: Value, axis: Static) -> Value:
    at = axis_of(axis, a.ndim + 1)
    return view(a, a.offset, (*a.shape[:at], 1, *a.shape[at:]), (*a.strides[:at], 0, *a.strides[at:]))


@array_function(np.squeeze)
@method()
def squeeze(a: Value, axis: Static = None) -> Value:
    if axis is not None:
        if a.shape[at := axis_of(axis, a.ndim)] != 1:
            raise ValueError
        return view(a, a.offset, without(a.shape, at), without(a.strides, at))
    for at in indices(a.ndim):
        if a.shape[at] == 1:
            rarely(f"squeezing axis {at} of {a.ndim}")
            return squeeze(squeeze(a, at))
    rarely(f"nothing to squeeze among {a.ndim} axes")
    return a


@array_function(np.atleast_1d)
def atleast_1d(a: Value) -> Value:
    return at_least(a, 1)


@array_function(np.atleast_2d)
def atleast_2d(a: Value) -> Value:
    return at_least(a, 2)


@array_function(np.broadcast_to)
def broadcast_to(array: Value, shape: Value) -> Value:
    lengths = shape_from(shape)
    if len(lengths) < array.ndim or min((0, *lengths)) < 0:
        raise ValueError
    return view(array, array.offset, lengths, stretched(array.shape, array.strides, lengths))


@inline
def _converted(function: Value, parts: Value) -> Value:
    return each(function, parts) if is_fixed(parts) else [function(part) for part in parts]


def _axes_of_items(outline: tuple[Any, ...]) -> int:
    return axes(outline) - 1


@replaces(np.concatenate, np.concat)
@inline
def concatenate(arrays: Value, axis: Static = 0, out: Value = None, *, dtype: Static = None) -> Value:
    if out is not None:
        return _exactly(concatenate(arrays, axis, dtype=dtype), out)
    if axis is None:
        return concatenate(_converted(np.ravel, arrays), dtype=dtype)
    parts = (
        _converted(lambda part: part.__array__() if defines(part, "__array__") else part, arrays)
        if is_fixed(arrays)
        else arrays
    )
    ndim = from_type(_axes_of_items, parts)
    return _joined(parts, axis_of(axis, ndim), ndim, found_dtype(parts) if dtype is None else wanted(dtype))


@inline
def _exactly(result: Value, out: Value) -> Value:
    if out is not None and out.shape != result.shape:
        raise ValueError
    return deliver(result, out)


@specialised
def _joined(parts: Value, axis: Static, ndim: Static, dtype: Static) -> Value:
    total = 0
    for part in parts:
        total += (length := shape_of(part, ndim)[axis])
        if not length and not isinstance(part, np.ndarray) and dtype != np.float64:
            leave("joins an empty list to an array, which makes it float64")
    if len(parts) == 0:
        raise ValueError
    made, at = blank(dtype, replaced(shape_of(parts[0], ndim), axis, total)), 0
    for part in parts:
        length = shape_of(part, ndim)[axis]
        fill(view(made, at * made.strides[axis], replaced(made.shape, axis, length), made.strides), part)
        at += length
    return made


@replaces(np.stack)
@inline
def stack(arrays: Value, axis: Static = 0, out: Value = None, *, dtype: Static = None) -> Value:
    if len(arrays) == 0:
        raise ValueError
    stacked = np.array(arrays, dtype)
    return _exactly(stacked if axis == 0 else moveaxis(stacked, 0, axis).copy(), out)


@replaces(np.vstack)
@inline
def vstack(tup: Value, *, dtype: Static = None) -> Value:
    return concatenate(_converted(np.atleast_2d, tup), dtype=dtype)


@replaces(np.hstack)
@inline
def hstack(tup: Value, *, dtype: Static = None) -> Value:
    parts = _converted(np.atleast_1d, tup)
    return concatenate(parts, min(from_type(_axes_of_items, parts) - 1, 1), dtype=dtype)


@specialised
def _column(a: Value) -> Value:
    return a if a.ndim > 1 else at_least(a, 2).T


@replaces(np.column_stack)
def column_stack(tup: Value) -> Value:
    return concatenate(_converted(lambda part: _column(as_array(part)), tup), 1)


@replaces(np.dstack)
def dstack(tup: Value) -> Value:
    return concatenate(_converted(lambda part: _deep(as_array(part)), tup), 2)


@specialised
def _deep(a: Value) -> Value:
    return a if a.ndim > 2 else at_least(a, 2)[:, :, None]


@replaces(np.block)
def block(arrays: Value) -> Value:
    if not isinstance(arrays[0], list | tuple):
        return concatenate(_converted(np.atleast_1d, arrays), -1)
    if isinstance(arrays[0][0], list | tuple):
        leave("joins blocks that are nested more than twice")
    return concatenate(_converted(lambda row: concatenate(_converted(np.atleast_2d, row), -1), arrays), -2)


def _weak_result(outline: tuple[Any, ...]) -> Any:
    """In `np.r_`, Python's numbers give way to the arrays' dtypes. None if that cannot be told while compiling."""
    results = set()
    for kinds in itertools.product(*outline[0][1:]):
        if any(isinstance(kind, tuple) or kind.__name__ == "Slice" for kind in kinds):
            return None
        results.add(np.result_type(*(kind.dtype if issubclass(kind, Array) else kind(0) for kind in kinds)))
    return results.pop() if len(results) == 1 else None


@models(type(np.r_), type(np.c_))
class Joiner:
    @inline
    def __getitem__(self: Static, given: Value) -> Value:
        parts = given if isinstance(given, tuple) else (given,)
        return column_stack(parts) if self is np.c_ else _in_a_row(*parts)


@inline
def _in_a_row(*parts: Value) -> Value:
    if (dtype := from_type(_weak_result, parts)) is None:
        parts = each(
            lambda part: np.arange(part.start or 0, part.stop, part.step or 1) if isinstance(part, slice) else part,
            parts,
        )
        for part in parts:
            if isinstance(part, np.ndarray | np.generic) and part.dtype.itemsize < 8:
                leave("joins Python's numbers with narrow arrays by np.r_. Use np.concatenate")
    return concatenate(each(lambda part: (part,) if isinstance(part, NUMBERS) else part, parts), dtype=dtype)


@array_function(np.append, count=2)
def append(arr: Value, values: Value, axis: Static = None) -> Value:
    return concatenate((arr, values), axis)


@array_function(np.delete)
def delete(arr: Value, obj: Value, axis: Static = None) -> Value:
    if axis is None:
        return delete(arr.ravel(), obj, 0)
    length = arr.shape[axis_of(axis, arr.ndim)]
    if isinstance(obj, int | np.integer):
        at = range(length)[obj]
        return concatenate((arr[along(arr, axis, slice(None, at))], arr[along(arr, axis, slice(at + 1, None))]), axis)
    kept = np.ones(length, BOOL)
    kept[as_array(obj) if isinstance(obj, tuple) else obj] = False
    return arr[along(arr, axis, kept)]


@array_function(np.insert)
def insert(arr: Value, obj: Value, values: Value, axis: Static = None) -> Value:
    if axis is None:
        return insert(arr.ravel(), obj, values, 0)
    at, length = as_index(obj), arr.shape[axis_of(axis, arr.ndim)]
    if not -length <= at <= length:
        raise IndexError
    added = moveaxis(np.array(values, arr.dtype, ndmin=arr.ndim), 0, axis)
    middle = broadcast_to(added, replaced(arr.shape, axis_of(axis, arr.ndim), added.shape[axis]))
    return concatenate((arr[along(arr, axis, slice(None, at))], middle, arr[along(arr, axis, slice(at, None))]), axis)


@array_function(np.roll)
def roll(a: Value, shift: Value, axis: Static = None) -> Value:
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    if isinstance(axis, tuple):
        shifts = (shift,) * len(axis) if isinstance(shift, NUMBERS) else fixed(shift, len(axis))
        return roll(roll(a, shifts[0], axis[0]), shifts[1:], axis[1:]) if axis else a
    if not is_constant(axis):
        return for_axis(axis, a.ndim, functools.partial(roll, a, shift))
    length = a.shape[axis_of(axis, a.ndim)]
    cut = length - as_index(shift) % (length or 1)
    return concatenate((a[along(a, axis, slice(cut, None))], a[along(a, axis, slice(None, cut))]), axis)


@array_function(np.flip)
def flip(m: Value, axis: Static = None) -> Value:
    if axis is None or isinstance(axis, tuple):
        axes_ = indices(m.ndim) if axis is None else axis
        return flip(flip(m, axes_[0]), axes_[1:]) if axes_ else m
    if not is_constant(axis):
        return for_axis(axis, m.ndim, functools.partial(flip, m))
    return m[along(m, axis, slice(None, None, -1))]


@array_function(np.fliplr)
def fliplr(m: Value) -> Value:
    return m[:, ::-1]


@array_function(np.flipud)
def flipud(m: Value) -> Value:
    return m[::-1]


@array_function(np.rot90)
def rot90(m: Value, k: Value = 1, axes: Static = (0, 1)) -> Value:
    for _ in range(k % 4):
        m = swapaxes(flip(m, axes[1]), axes[0], axes[1])
    return m


@array_function(np.repeat)
@method()
def repeat(a: Value, repeats: Value, axis: Static = None) -> Value:
    if axis is None:
        return repeat(a.ravel(), repeats, 0)
    counts = broadcast_to(as_array(repeats), (a.shape[axis_of(axis, a.ndim)],))
    if np.any(counts < 0):
        raise ValueError
    return a[along(a, axis, [at for at, count in enumerate(counts) for _ in range(count)])]


@array_function(np.tile)
def tile(a: Value, reps: Value) -> Value:
    given = shape_from(reps)
    source, counts = at_least(a, len(given)), (1,) * (a.ndim - len(given)) + given
    made = blank(a.dtype, each(lambda count, length: count * length, counts, source.shape))
    return _tiled(made, source, 0)


def _tiled(made: Value, source: Value, axis: Static) -> Value:
    if axis == made.ndim:
        assign(made, source)
    elif length := source.shape[axis]:
        for start in range(0, made.shape[axis], length):
            _tiled(made[along(made, axis, slice(start, start + length))], source, axis + 1)
    return made


@array_function(np.kron, count=2)
def kron(a: Value, b: Value) -> Value:
    x, y = at_least(a, b.ndim), at_least(b, a.ndim)
    for axis in indices(x.ndim):
        x = repeat(x, y.shape[axis], axis)
    return x * tile(y, at_least(a, b.ndim).shape)


@array_function(np.pad)
def pad(array: Value, pad_width: Value, mode: Static = "constant", *, constant_values: Value = 0) -> Value:
    widths = broadcast_to(as_array(pad_width), (array.ndim, 2))
    pairs = each(lambda axis: (as_index(widths[axis, 0]), as_index(widths[axis, 1])), indices(array.ndim))
    if widths.min() < 0 or not np.isscalar(constant_values):
        leave("pads by a negative width, or with several values")
    if mode != "constant":
        return _padded(array, pairs, mode, 0)
    made = np.full(
        each(lambda pair, length: pair[0] + length + pair[1], pairs, array.shape), constant_values, array.dtype
    )
    made[each(lambda pair, length: slice(pair[0], pair[0] + length), pairs, array.shape)] = array
    return made


def _padded(a: Value, pairs: Value, mode: Static, axis: Static) -> Value:
    if axis == a.ndim:
        return a
    if mode not in ("edge", "wrap") or not (length := a.shape[axis]):
        leave("pads in a mode that is not compiled")
    chosen = np.arange(-pairs[axis][0], length + pairs[axis][1])
    return _padded(
        a[along(a, axis, chosen % length if mode == "wrap" else chosen.clip(0, length - 1))], pairs, mode, axis + 1
    )


@array_function(np.array_split)
def array_split(ary: Value, sections: Value, axis: Static = 0) -> Value:
    length = ary.shape[axis_of(axis, ary.ndim)]
    if isinstance(sections, NUMBERS):
        size, longer = divmod(length, as_index(sections)) if sections > 0 else leave("splits into no parts")
        edges = [at * size + min(at, longer) for at in range(sections + 1)]
    else:
        edges = [0, *[as_index(edge) for edge in sections], length]
    return [ary[along(ary, axis, slice(edges[at], edges[at + 1]))] for at in range(len(edges) - 1)]


@array_function(np.split)
def split(ary: Value, sections: Value, axis: Static = 0) -> Value:
    if isinstance(sections, NUMBERS) and ary.shape[axis] % sections:
        raise ValueError
    return array_split(ary, sections, axis)
