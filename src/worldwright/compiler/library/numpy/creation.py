"""Making arrays."""

import math

import numpy as np

from worldwright.compiler.intrinsics import cast, each, fitted, fold, leave, store, zero
from worldwright.compiler.library.numbers import FLOATS, as_index
from worldwright.compiler.library.numpy.arrays import FLOAT, INT, blank, method, shape_from, view
from worldwright.compiler.library.numpy.conversion import array_function, as_array, assign, found_dtype, wanted
from worldwright.compiler.library.tuples import indices as axes_up_to
from worldwright.compiler.models import Static, Value, inline, models, replaces, specialised

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = TAKES_ARRAY_LIKES = True


@specialised
def cleared(dtype: Static, shape: Value) -> Value:
    made = blank(dtype, shape)
    assign(made, "" if dtype.kind == "U" else b"") if made.scalar is str else zero(made.block)
    return made


@specialised
def _filled(dtype: Static, shape: Value, value: Value) -> Value:
    assign(made := blank(dtype, shape), value)
    return made


@replaces(np.zeros, np.empty)
@inline
def zeros(shape: Value, dtype: Static = None) -> Value:
    return cleared(wanted(dtype, FLOAT), shape_from(shape))


@replaces(np.ones)
@inline
def ones(shape: Value, dtype: Static = None) -> Value:
    return _filled(wanted(dtype, FLOAT), shape_from(shape), 1)


@replaces(np.full)
@inline
def full(shape: Value, fill_value: Value, dtype: Static = None) -> Value:
    if dtype is None and isinstance(fill_value, str):
        return _filled(fold(np.dtype, f"U{len(fill_value) or 1}"), shape_from(shape), fill_value)
    return _filled(found_dtype(fill_value) if dtype is None else wanted(dtype), shape_from(shape), fill_value)


@array_function(np.zeros_like, np.empty_like)
def zeros_like(a: Value, dtype: Static = None) -> Value:
    return cleared(wanted(dtype, a.dtype), a.shape)


@array_function(np.ones_like)
def ones_like(a: Value, dtype: Static = None) -> Value:
    return _filled(wanted(dtype, a.dtype), a.shape, 1)


@array_function(np.full_like)
def full_like(a: Value, fill_value: Value, dtype: Static = None) -> Value:
    return _filled(wanted(dtype, a.dtype), a.shape, fill_value)


@replaces(np.arange)
@specialised
def arange(start: Value, stop: Value = None, step: Value = 1, dtype: Static = None) -> Value:
    if stop is None:
        return arange(0, start, step, dtype)
    fractional = isinstance(start, FLOATS) or isinstance(stop, FLOATS) or isinstance(step, FLOATS)
    count = max(math.ceil((stop - start) / step), 0) if fractional else len(range(start, stop, step))
    made = blank(wanted(dtype, FLOAT if fractional else INT), (count,))
    first = fitted(made.scalar, start)
    gap = cast(made.scalar, start + step) - first
    for at in range(count):
        store(made.block, at * made.step, first + cast(made.scalar, at) * gap)
    return made


@replaces(np.linspace)
@specialised
def linspace(start: Value, stop: Value, num: Value = 50, endpoint: Value = True, dtype: Static = None) -> Value:
    if isinstance(start, np.float32) or isinstance(stop, np.float32):
        leave("calls linspace with float32 ends")
    first, last, count = float(start), float(stop), as_index(num)
    made, gaps = blank(FLOAT, (count,)), count - 1 if endpoint else count
    step = (last - first) / gaps if gaps > 0 else last - first
    for at in range(count):
        made[at] = last if endpoint and at == gaps > 0 else at * step + first
    return made if dtype is None else (np.floor(made) if wanted(dtype).kind in "iu" else made).astype(dtype)


@array_function(np.diagonal)
@method()
def diagonal(a: Value, offset: Value = 0) -> Value:
    corner = a[max(-offset, 0) :, max(offset, 0) :]
    rows, columns = corner.shape
    return view(corner, corner.offset, (min(rows, columns),), (a.strides[0] + a.strides[1],))


@replaces(np.eye)
def eye(N: Value, M: Value = None, k: Value = 0, dtype: Static = None) -> Value:
    assign(diagonal(made := zeros((N, N if M is None else M), dtype), k), 1)
    return made


@replaces(np.identity)
@inline
def identity(n: Value, dtype: Static = None) -> Value:
    return eye(n, None, 0, dtype)


@array_function(np.diag)
def diag(v: Value, k: Value = 0) -> Value:
    if v.ndim != 1:
        return diagonal(v, k)
    assign(diagonal(made := cleared(v.dtype, (len(v) + abs(k),) * 2), k), v)
    return made


@array_function(np.tril)
def tril(m: Value, k: Value = 0) -> Value:
    return np.where(np.arange(m.shape[-1]) <= np.arange(m.shape[-2])[:, None] + k, m, cast(m.scalar, 0))


@array_function(np.triu)
def triu(m: Value, k: Value = 0) -> Value:
    return np.where(np.arange(m.shape[-1]) >= np.arange(m.shape[-2])[:, None] + k, m, cast(m.scalar, 0))


@replaces(np.triu_indices)
def triu_indices(n: Value, k: Value = 0) -> Value:
    return np.nonzero(np.arange(n) >= np.arange(n)[:, None] + k)


@replaces(np.meshgrid)
def meshgrid(x: Value, y: Value, *, indexing: Static = "xy") -> Value:
    first, second = as_array(x).ravel(), as_array(y).ravel()
    if indexing == "ij":
        return meshgrid(second, first)[::-1]
    shape = len(second), len(first)
    return np.broadcast_to(first, shape).copy(), np.broadcast_to(second[:, None], shape).copy()


@replaces(np.indices)
def indices(dimensions: Value) -> Value:
    made = blank(INT, (len(dimensions), *shape_from(dimensions)))
    for axis in axes_up_to(len(dimensions)):
        made[axis] = np.arange(dimensions[axis]).reshape((-1,) + (1,) * (len(dimensions) - 1 - axis))
    return made


class Grid:
    def __getitem__(self: Static, parts: Value) -> Value:
        rows, columns = each(lambda part: np.arange(part.start or 0, part.stop, part.step or 1), parts)
        return (rows[:, None], columns[None, :]) if self.sparse else np.array(meshgrid(rows, columns, indexing="ij"))


models(type(np.mgrid), type(np.ogrid))(Grid)
