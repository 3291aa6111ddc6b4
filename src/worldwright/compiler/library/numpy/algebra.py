"""Products and linear algebra. Matrix products are NumPy's own, and the rest agrees with it to rounding."""

from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import address, call_c, cast, each, fold, leave, load, raw
from worldwright.compiler.library.numbers import INFINITY
from worldwright.compiler.library.numpy import native
from worldwright.compiler.library.numpy.arrays import (
    FLOAT,
    as_dtype,
    blank,
    common_shape,
    method,
    stretched,
    view,
    walk_two,
)
from worldwright.compiler.library.numpy.conversion import array_function, as_array
from worldwright.compiler.library.numpy.elementwise import call_loop
from worldwright.compiler.library.numpy.reductions import fractional
from worldwright.compiler.models import REPLACEMENTS, Static, Unsupported, Value, inline, replaces, specialised

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = TAKES_ARRAY_LIKES = True


def _inner(a: Value, b: Value) -> Value:
    if len(a) != len(b):
        raise ValueError
    dtype = fold(np.promote_types, a.dtype, b.dtype)
    x, y, result = as_dtype(a, dtype), as_dtype(b, dtype), raw(8)
    places = address(x.block) + x.offset, x.strides[0], address(y.block) + y.offset, y.strides[0]
    call_c(fold(native.dtype_function, "dot", dtype), None, *places, address(result), len(x), 0)
    return load(dtype.type, result, 0)


@specialised
def matmul(a: Value, b: Value) -> Value:
    if a.ndim == 1 and b.ndim == 1:
        return _inner(a, b)
    if a.ndim == 1 or b.ndim == 1:
        return matmul(a[None], b)[..., 0, :] if a.ndim == 1 else matmul(a, b[:, None])[..., 0]
    if a.shape[-1] != b.shape[-2]:
        raise ValueError
    dtype, stack = fold(np.promote_types, a.dtype, b.dtype), common_shape(a.shape[:-2], b.shape[:-2])
    x, y, made, to = as_dtype(a, dtype), as_dtype(b, dtype), blank(dtype, (*stack, a.shape[-2], b.shape[-1])), 0
    first, second = stretched(x.shape[:-2], x.strides[:-2], stack), stretched(y.shape[:-2], y.strides[:-2], stack)
    for i, j in walk_two(stack, x.offset, first, y.offset, second):
        operands = (address(x.block) + i, 0), (address(y.block) + j, 0), (address(made.block) + to, 0)
        strides = x.strides[-2:] + y.strides[-2:] + made.strides[-2:]
        call_loop(fold(native.loop, np.matmul, dtype, dtype, dtype), operands, (1, *a.shape[-2:], b.shape[-1]), strides)
        to += a.shape[-2] * b.shape[-1] * made.step
    return made


@method("__matmul__")
@inline
def _times(a: Value, b: Value) -> Value:
    return matmul(a, as_array(b))


@method("__rmatmul__")
@inline
def _reflected(a: Value, b: Value) -> Value:
    return matmul(as_array(b), a)


@array_function(np.dot, count=2)
def dot(a: Value, b: Value) -> Value:
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return matmul(a, b) if b.ndim <= 2 else leave("takes a dot product with more than two axes")


method("dot")(REPLACEMENTS[id(np.dot)])


@array_function(np.inner, np.vdot, count=2)
def inner(a: Value, b: Value) -> Value:
    return _inner(a, b) if a.ndim == b.ndim == 1 else leave("takes an inner product of matrices")


@array_function(np.outer, count=2)
def outer(a: Value, b: Value) -> Value:
    return a.ravel()[:, None] * b.ravel()


@array_function(np.cross, count=2)
def cross(a: Value, b: Value) -> Value:
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        leave("takes a cross product of vectors that do not have three parts")
    return a[..., (1, 2, 0)] * b[..., (2, 0, 1)] - a[..., (2, 0, 1)] * b[..., (1, 2, 0)]


@array_function(np.trace)
@method()
def trace(a: Value) -> Value:
    return a.diagonal().sum()


def _contraction(subscripts: str, *ndims: int) -> tuple[Any, ...]:
    """For each operand, its axes that bear each letter; and how many letters, the first, the result keeps."""
    given, arrow, kept = subscripts.replace(" ", "").partition("->")
    kept = kept if arrow else "".join(sorted(x for x in given if x != "," and given.count(x) == 1))
    if "." in subscripts or tuple(map(len, given.split(","))) != ndims or not set(kept) <= set(given):
        raise Unsupported("calls einsum with an ellipsis, or with subscripts that do not fit")
    letters = dict.fromkeys(kept + given.replace(",", ""))
    axes = (tuple(tuple(at for at, x in enumerate(own) if x == y) for y in letters) for own in given.split(","))
    return tuple(axes), tuple(range(len(kept), len(letters)))


@inline
def _by_letters(a: Value, axes: Static) -> Value:
    for own in axes:
        if len(own) > 1 and len(set(each(lambda at: a.shape[at], own))) > 1:
            raise ValueError
    shape = each(lambda own: a.shape[own[0]] if own else 1, axes)
    return view(a, a.offset, shape, each(lambda own: sum(each(lambda at: a.strides[at], own)), axes))


@replaces(np.einsum)
@inline
def einsum(subscripts: Static, *operands: Value) -> Value:
    arrays = each(np.asarray, operands)
    axes, summed = fold(_contraction, subscripts, *each(np.ndim, arrays))
    if len(arrays) == 1 and not summed:
        leave("takes a view with einsum. Use transpose or diagonal")
    terms = _product(each(_by_letters, arrays, axes))
    return terms.sum(summed, terms.dtype) if summed else terms


def _product(factors: Value) -> Value:
    return factors[0] if len(factors) == 1 else _product(factors[:-1]) * factors[-1]


@array_function(np.cov)
def cov(m: Value, y: Value = None, *, rowvar: Value = True, ddof: Value = 1) -> Value:
    if m.ndim == 1 and y is None:
        return np.array(m.astype(FLOAT).var(ddof=ddof))
    table = (np.vstack((m, y)) if m.ndim == 1 else m if rowvar else m.T).astype(FLOAT)
    if (m.ndim > 1 and y is not None) or len(table) == 1 or table.shape[1] <= max(ddof, 1):
        leave("takes the covariance of two tables, or of too few values")
    table -= table.mean(1, keepdims=True)
    return table @ table.T * (1 / (table.shape[1] - ddof))


@array_function(np.corrcoef)
def corrcoef(x: Value, y: Value = None, *, rowvar: Value = True) -> Value:
    spread = np.sqrt(np.diag(covariance := cov(x, y, rowvar=rowvar)))
    return (covariance / spread[:, None] / spread).clip(-1, 1)


@array_function(np.convolve, count=2)
def convolve(a: Value, v: Value, mode: Static = "full") -> Value:
    signal, kernel = (v, a[::-1].copy()) if len(v) > len(a) else (a, v[::-1].copy())
    size = len(kernel) or leave("convolves an empty array")
    before = (
        size - 1
        if mode == "full"
        else size // 2
        if mode == "same"
        else 0
        if mode == "valid"
        else leave("convolves in an unknown mode")
    )
    count = len(signal) if mode == "same" else len(signal) - size + 1 + 2 * before
    made = blank(fold(np.promote_types, a.dtype, v.dtype), (count,))
    for at in range(count):
        first, end = max(at - before, 0), min(at - before + size, len(signal))
        made[at] = _inner(signal[first:end], kernel[first - at + before : end - at + before])
    return made


@array_function(np.linalg.norm)
def norm(x: Value, ord: Static = None, axis: Static = None, keepdims: Static = False) -> Value:
    a = as_dtype(x, fractional(x))
    if axis is None and not keepdims and (ord is None or (a.ndim == 1 and ord == 2) or (a.ndim == 2 and ord == "fro")):
        return np.sqrt(_inner(flat := a.ravel(), flat))
    if isinstance(axis, tuple) or (axis is None and a.ndim != 1):
        leave("takes a norm of a matrix that is not compiled")
    if ord is None or ord == 2:
        return np.sqrt((a * a).sum(axis, keepdims=keepdims))
    if ord == 1:
        return abs(a).sum(axis, keepdims=keepdims)
    if ord == INFINITY:
        return abs(a).max(axis, keepdims=keepdims, initial=0)
    return (
        (abs(a) ** ord).sum(axis, keepdims=keepdims) ** (1 / ord)
        if ord > 0
        else leave("takes a norm that is not compiled")
    )


def _eliminated(a: Value, b: Value) -> Value:
    """Gauss's elimination with partial pivoting: the determinant, and the solution for the columns of `b`."""
    if a.ndim != 2 or not len(a) == a.shape[1] == len(b):
        leave("solves with a matrix that is not square")
    table, size, determinant = np.concatenate((a, b), 1, dtype=FLOAT), len(a), np.float64(1)
    for k in range(size):
        if (pivot := k + abs(table[k:, k]).argmax()) != k:
            table[[k, pivot]], determinant = table[[pivot, k]], -determinant
        determinant *= table[k, k] or leave("meets a singular matrix")
        table[k + 1 :] -= (table[k + 1 :, k] / table[k, k])[:, None] * table[k]
    for k in range(size - 1, -1, -1):
        table[k, size:] /= table[k, k]
        table[:k, size:] -= table[:k, k, None] * table[k, size:]
    return determinant, table[:, size:]


@array_function(np.linalg.solve, count=2)
def solve(a: Value, b: Value) -> Value:
    solution = _eliminated(a, b[:, None])[1][:, 0] if b.ndim == 1 else _eliminated(a, b)[1]
    return solution.astype(fold(np.promote_types, fractional(a), fractional(b)))


@array_function(np.linalg.inv)
def inv(a: Value) -> Value:
    return _eliminated(a, np.eye(len(a)))[1].astype(fractional(a))


@array_function(np.linalg.det)
def det(a: Value) -> Value:
    return cast(fractional(a).type, _eliminated(a, np.zeros((len(a), 0)))[0])
