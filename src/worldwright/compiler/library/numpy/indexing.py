"""Indexing of all kinds. The items of an index are gone through while compiling, so only their arithmetic remains."""

import itertools
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import cast, each, from_type, is_fixed, leave, load, store, writable
from worldwright.compiler.library.numbers import INTEGERS, as_index
from worldwright.compiler.library.numpy.arrays import (
    BOOL,
    INT,
    Array,
    along_first,
    axis_of,
    blank,
    element,
    method,
    shape_from,
    stored,
    view,
    walk,
    walk_two,
)
from worldwright.compiler.library.numpy.conversion import array_function, as_array, assign, candidates
from worldwright.compiler.library.numpy.elementwise import Ufunc, finished
from worldwright.compiler.library.tuples import fixed, position, span
from worldwright.compiler.library.tuples import indices as axes_up_to
from worldwright.compiler.models import Static, Unsupported, Value, inline, models, replaces, specialised

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = TAKES_ARRAY_LIKES = True


def _index_dtype(outline: tuple[Any, ...]) -> Any:
    kinds = {dtype.kind for dtype, _ in candidates(outline)[1]}
    if kinds != {"b"} and not kinds & {"i", "u"} and candidates(outline)[0]:
        raise Unsupported("indexes an array with something that is not whole numbers")
    return BOOL if kinds == {"b"} else INT


@inline
def _plain(item: Value) -> Value:
    """An item of an index as None, an ellipsis, a slice, an int or an array."""
    if isinstance(item, bool | np.bool_):
        leave("indexes an array with True or False")
    if isinstance(item, INTEGERS):
        return cast(int, item)
    if isinstance(item, np.ndarray):
        return item if item.ndim else as_index(item)
    if item is None or item is ... or isinstance(item, slice):
        return item
    if isinstance(item, list) and not from_type(_is_uniform, item):
        return as_array(item)
    return as_array(item, from_type(_index_dtype, item))


def _is_uniform(outline: tuple[Any, ...]) -> bool:
    return len({dtype.kind.replace("u", "i") for dtype, _ in candidates(outline)[1]}) == 1


@inline
def _items(a: Value, index: Value) -> Value:
    if not isinstance(index, tuple):
        return (_plain(index),)
    return each(_plain, index if is_fixed(index) else fixed(index, a.ndim))


def _analysed(outline: tuple[Any, ...], ndim: int) -> tuple[Any, ...]:
    """How many axes an ellipsis stands for; whether there are arrays; and whether something stands between them."""
    kinds = [part[0] for part in outline[0][1:]]
    arrays = [issubclass(cls, Array) for cls in kinds]
    used = sum(
        cls.ndim if is_array and cls.dtype == BOOL else cls not in (type(None), type(...))
        for cls, is_array in zip(kinds, arrays, strict=True)
    )
    if used > ndim or kinds.count(type(...)) > 1 or any(len(part) > 1 for part in outline[0][1:]):
        raise Unsupported("has more indices than the array has axes, or an index whose kind varies")
    places = [at for at, cls in enumerate(kinds) if arrays[at] or cls is int]
    return ndim - used, any(arrays), any(arrays) and places[-1] - places[0] >= len(places)


@inline
def _select(items: Value, shape: Value, strides: Value, skipped: Static) -> Value:
    """An offset, the shape and the strides of the axes that are kept, the offsets that arrays pick, and their place."""
    if len(items) == 0:
        return 0, shape, strides, None, 0
    first = items[0]
    used = (
        0
        if first is None
        else skipped
        if first is ...
        else first.ndim
        if isinstance(first, np.ndarray) and first.dtype == BOOL
        else 1
    )
    offset, lengths, steps, picks, place = _select(items[1:], shape[used:], strides[used:], skipped)
    if isinstance(first, int):
        return offset + position(first, shape[0]) * strides[0], lengths, steps, picks, place
    if isinstance(first, slice):
        start, step, count = span(first, shape[0])
        return offset + start * strides[0], (count, *lengths), (step * strides[0], *steps), picks, place + 1
    if first is None:
        return offset, (1, *lengths), (0, *steps), picks, place + 1
    if first is ...:
        return offset, shape[:used] + lengths, strides[:used] + steps, picks, place + used
    own = _masked(first, shape[:used], strides[:used]) if first.dtype == BOOL else _picked(first, shape[0], strides[0])
    return offset, lengths, steps, own if picks is None else own + picks, 0


def _picked(chosen: Value, length: int, stride: int) -> Value:
    made, to = blank(INT, chosen.shape), 0
    for at in walk(chosen.shape, chosen.offset, chosen.strides):
        store(made.block, to, position(element(chosen, at), length) * stride)
        to += 8
    return made


def _masked(mask: Value, shape: Value, strides: Value) -> Value:
    if mask.shape != shape:
        raise IndexError
    made, count = blank(INT, (mask.size,)), 0
    for at, offset in walk_two(shape, mask.offset, mask.strides, 0, strides):
        store(made.block, 8 * count, offset)
        count += bool(element(mask, at))
    return view(made, 0, (count,), (8,))


@inline
def _located(a: Value, index: Value) -> Value:
    """A view; the offsets that arrays pick, or None; and how many of the view's axes come before theirs."""
    items = _items(a, index)
    skipped, _, apart = from_type(_analysed, items, a.ndim)
    offset, shape, strides, picks, place = _select(items, a.shape, a.strides, skipped)
    return view(a, a.offset + offset, shape, strides), picks, 0 if apart else place


def _offsets(part: Value, picks: Value, place: Static) -> Value:
    for outer in walk(part.shape[:place], part.offset, part.strides[:place]):
        for at in range(picks.size):
            yield from walk(part.shape[place:], outer + load(int, picks.block, 8 * at), part.strides[place:])


@inline
def _is_ordinary(a: Value, index: Value) -> bool:
    return a.ndim > 0 and isinstance(index, INTEGERS) and not isinstance(index, bool)


@method("__getitem__")
@specialised
def get(a: Value, index: Value) -> Value:
    if _is_ordinary(a, index):
        return along_first(a, position(index, len(a)))
    part, picks, place = _located(a, index)
    if picks is None:
        return part if index is ... else finished(part)
    made, to = blank(a.dtype, part.shape[:place] + picks.shape + part.shape[place:]), 0
    for at in _offsets(part, picks, place):
        store(made.block, to, load(a.scalar, a.block, at))
        to += made.step
    return made


@method("__setitem__")
@specialised
def put(a: Value, index: Value, value: Value) -> None:
    writable(a.block)
    if a.ndim == 1 and _is_ordinary(a, index):
        return store(a.block, a.offset + position(index, len(a)) * a.strides[0], stored(a, value))
    part, picks, place = _located(a, index)
    if picks is None:
        return store(a.block, part.offset, stored(a, value)) if part.ndim == 0 else assign(part, value)
    if np.isscalar(value):
        scalar = stored(a, value)
        for at in _offsets(part, picks, place):
            store(a.block, at, scalar)
        return None
    assign(values := blank(a.dtype, part.shape[:place] + picks.shape + part.shape[place:]), value)
    source = 0
    for at in _offsets(part, picks, place):
        store(a.block, at, load(a.scalar, values.block, source))
        source += a.step
    return None


def _apply_at(ufunc: Static, a: Value, index: Value, value: Value) -> None:
    writable(a.block)
    part, picks, place = _located(a, index)
    if picks is None:
        return assign(part, ufunc(part, value))
    shape = part.shape[:place] + picks.shape + part.shape[place:]
    values, number = np.broadcast_to(value, shape).flatten(), 0
    for at in _offsets(part, picks, place):
        store(a.block, at, cast(a.scalar, ufunc(element(a, at), values[number])))
        number += 1
    return None


Ufunc.at = _apply_at


@method("fill")
def fill(a: Value, value: Value) -> None:
    assign(a, stored(a, value))


@replaces(np.copyto)
def copyto(dst: Value, src: Value) -> None:
    if not np.can_cast(np.asarray(src), dst.dtype, "same_kind"):
        leave("copies to an array of another kind")
    assign(dst, src)


@inline
def along(a: Value, axis: Static, index: Value) -> Value:
    """The index that applies `index` to one axis."""
    return (slice(None),) * axis_of(axis, a.ndim) + (index,)


@array_function(np.take)
@method()
def take(a: Value, indices: Value, axis: Static = None) -> Value:
    chosen = as_array(indices, INT)
    return (a.ravel()[chosen] if axis is None else a[along(a, axis, chosen)]).copy()


@inline
def _index_along(a: Value, chosen: Value, axis: Static) -> Value:
    if chosen.ndim != a.ndim or chosen.dtype.kind not in "iu":
        raise ValueError
    return each(
        lambda at: (
            chosen if at == axis_of(axis, a.ndim) else np.arange(a.shape[at]).reshape((-1,) + (1,) * (a.ndim - 1 - at))
        ),
        axes_up_to(a.ndim),
    )


@array_function(np.take_along_axis, count=2)
def take_along_axis(arr: Value, indices: Value, axis: Static = -1) -> Value:
    return arr[_index_along(arr, indices, axis)]


@replaces(np.put_along_axis)
def put_along_axis(arr: Value, indices: Value, values: Value, axis: Static) -> None:
    arr[_index_along(arr, indices, axis)] = values


@replaces(np.putmask, np.place)
def putmask(a: Value, mask: Value, values: Value) -> None:
    a[as_array(mask, BOOL).reshape(a.shape)] = values if np.isscalar(values) else leave("puts several values by a mask")


@replaces(np.put)
@method("put")
def put_flat(a: Value, ind: Value, v: Value) -> None:
    a.flat[as_array(ind, INT)] = v


@models(type(np.s_))
class IndexExpression:
    @inline
    def __getitem__(self: Static, item: Value) -> Value:
        return (item,) if self.maketuple and not isinstance(item, tuple) else item


@array_function(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: Value, window_shape: Value) -> Value:
    window = shape_from(window_shape)
    places = each(lambda length, size: length - size + 1, x.shape, window)
    if min(places) < 1 or min(window) < 1:
        raise ValueError
    return view(x, x.offset, places + window, x.strides * 2)


@array_function(np.flatnonzero)
def flatnonzero(a: Value) -> Value:
    made, count, number = blank(INT, (a.size,)), 0, 0
    for at in walk(a.shape, a.offset, a.strides):
        store(made.block, 8 * count, number)
        count, number = count + bool(element(a, at)), number + 1
    return view(made, 0, (count,), (8,))


@array_function(np.nonzero)
@method()
def nonzero(a: Value) -> Value:
    return (flatnonzero(a),) if a.ndim == 1 else _unravelled(flatnonzero(a), a.shape)


@array_function(np.argwhere)
def argwhere(a: Value) -> Value:
    return np.stack(nonzero(a), axis=1)


def _unravelled(flat: Value, shape: Value) -> Value:
    return (flat,) if len(shape) == 1 else (*_unravelled(flat // shape[-1], shape[:-1]), flat % shape[-1])


@array_function(np.unravel_index)
def unravel_index(indices: Value, shape: Value) -> Value:
    if indices.dtype.kind not in "iu" or np.any((indices < 0) | (indices >= np.prod(shape))):
        leave("unravels an index that is out of range")
    return _unravelled(finished(indices.astype(INT)), each(as_index, shape))


@replaces(np.ravel_multi_index)
def ravel_multi_index(multi_index: Value, dims: Value) -> Value:
    return _ravelled(each(lambda part: as_array(part, INT), fixed(multi_index, len(dims))), dims)


def _ravelled(parts: Value, dims: Value) -> Value:
    if np.any((parts[-1] < 0) | (parts[-1] >= dims[-1])):
        raise ValueError
    return +parts[-1] if len(dims) == 1 else _ravelled(parts[:-1], dims[:-1]) * dims[-1] + parts[-1]


@replaces(np.ndindex)
@inline
def ndindex(*shape: Value) -> Value:
    return itertools.product(*each(range, shape[0] if isinstance(shape[0], tuple) else shape))


@replaces(np.ndenumerate)
def ndenumerate(arr: Value) -> Value:
    for index in np.ndindex(arr.shape):
        yield index, arr[index]


@replaces(np.ix_)
def ix(first: Value, second: Value) -> Value:
    rows, columns = each(
        lambda part: flatnonzero(part) if part.dtype == BOOL else part, (_plain(first), _plain(second))
    )
    return rows[:, None], columns[None, :]


@replaces(np.fill_diagonal)
def fill_diagonal(a: Value, val: Value) -> None:
    assign(np.diagonal(a), val)
