"""From numbers and nested sequences to arrays."""

import functools
import inspect
import itertools
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import (
    decayed,
    defines,
    fold,
    from_type,
    is_constant,
    is_fixed,
    leave,
    model_of,
    rarely,
    store,
    writable,
)
from worldwright.compiler.kinds import SAME_NUMBERS
from worldwright.compiler.library.numbers import NUMBERS
from worldwright.compiler.library.numpy.arrays import (
    FLOAT,
    INT,
    TEXT,
    Array,
    as_dtype,
    blank,
    converted,
    copy_elements,
    dense,
    dtype_of,
    number_for,
    stored,
    stretched,
    view,
    walk,
)
from worldwright.compiler.models import Plain, Static, Unsupported, Value, inline, replaces, specialised

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = TAKES_ARRAY_LIKES = True
_EMPTY_LIST = "an empty list that becomes an array"


def _leaf(cls: Any) -> tuple[int, np.dtype[Any]] | None:
    """The axes and the dtype that a value of this class gives, or None if it has no place in an array."""
    if issubclass(cls, Array):
        return cls.ndim, TEXT if cls.dtype.kind == "U" else cls.dtype
    if cls.__name__ == "Range":
        return 1, INT
    base = SAME_NUMBERS.get(cls) or next((base for base in (int, float, str) if issubclass(cls, base)), None)
    return None if base is None else (0, np.dtype(base))


def _depths(outline: tuple[Any, ...]) -> set[int]:
    found = set()
    for entry in outline:
        if isinstance(entry, tuple):
            inner = [depths for part in entry[1:] if (depths := _depths(part))]
            found |= {1 + depth for depth in (set.intersection(*inner) if inner else {0})}
        elif leaf := _leaf(entry):
            found.add(leaf[0])
    return found


def axes(outline: tuple[Any, ...]) -> int:
    if not (depths := _depths(outline)):
        raise Unsupported("makes an array of objects, or of sequences that are nested unevenly")
    return max(depths)


def _promoted(a: Any, b: Any) -> Any:
    return a if b is None else b if a is None else TEXT if TEXT in (a, b) else np.promote_types(a, b)


def _dtypes(outline: tuple[Any, ...]) -> set[Any]:
    """The dtypes that a value of this type can give."""
    found: set[Any] = set()
    for entry in outline:
        if not isinstance(entry, tuple):
            found |= {leaf[1]} if (leaf := _leaf(entry)) else set()
        elif entry[0] == "items":
            own = _dtypes(entry[1])
            found |= own | {_promoted(a, b) for a in own for b in own}
        else:
            sets = [own for part in entry[1:] if (own := _dtypes(part))]
            found |= functools.reduce(lambda x, y: {_promoted(a, b) for a in x for b in y}, sets) if sets else set()
    return found


def _leaves(outline: tuple[Any, ...]) -> set[Any]:
    nested = [_leaves(part) for entry in outline if isinstance(entry, tuple) for part in entry[1:]]
    return {leaf[1] for entry in outline if not isinstance(entry, tuple) and (leaf := _leaf(entry))}.union(*nested)


def candidates(outline: tuple[Any, ...]) -> tuple[Any, ...]:
    """The dtypes at the leaves; and each dtype that can result, with the sets of leaves that give it, as bits."""
    leaves, results = sorted(_leaves(outline), key=str), dict.fromkeys(sorted(_dtypes(outline), key=str) or [FLOAT], ())
    if len(results) > 1 and len(leaves) > 8:
        raise Unsupported("makes an array of numbers of very many classes. Give its dtype")
    for mask, present in enumerate(
        itertools.product(*([None, leaf] for leaf in reversed(leaves))) if len(results) > 1 else ()
    ):
        if (result := functools.reduce(_promoted, present, None)) is not None and result in results:
            results[result] += (mask,)
    return tuple(leaves), tuple(results.items())


def _bit(cls: Any, leaves: tuple[Any, ...]) -> int:
    return 1 << leaves.index(leaf[1]) if (leaf := _leaf(cls)) else 0


@specialised
def _leaves_present(value: Value, leaves: Static) -> int:
    if isinstance(value, (*NUMBERS, str, np.ndarray, range)):
        return fold(_bit, model_of(value) if isinstance(value, np.ndarray | range) else type(value), leaves)
    mask = 0
    for item in value:
        mask |= _leaves_present(item, leaves)
    return mask


@inline
def found_dtype(value: Value) -> Value:
    """The dtype that NumPy finds for a value. Where that depends on what it holds, the result varies."""
    leaves, results = from_type(candidates, value)
    if len(results) == 1:
        return results[0][0]
    mask = _leaves_present(value, leaves)
    for dtype, masks in results:
        if mask in masks:
            return dtype
    rarely(_EMPTY_LIST)
    return FLOAT


@specialised
def shape_of(value: Value, ndim: Static) -> Value:
    if isinstance(value, np.ndarray):
        return value.shape if value.ndim == ndim else leave("makes an array of sequences that are nested unevenly")
    if ndim == 0:
        return ()
    return (len(value),) if ndim == 1 else (len(value), *shape_of(value[0], ndim - 1))


@specialised
def fill(target: Value, value: Value) -> None:
    """Copy a nested sequence of exactly the target's shape."""
    if isinstance(value, np.ndarray):
        if value.shape != target.shape:
            raise ValueError
        return copy_elements(target, value, value.strides)
    if target.ndim == 0:
        return store(target.block, target.offset, _leaf_for(target, value))
    if isinstance(value, str | dict | set) or len(value) != len(target):
        leave("makes an array of sequences that are nested unevenly")
    at = target.offset
    for item in value:
        if target.ndim == 1:
            store(target.block, at, _leaf_for(target, item))
        else:
            fill(view(target, at, target.shape[1:], target.strides[1:]), item)
        at += target.strides[0]
    return None


@inline
def _leaf_for(target: Value, value: Value) -> Value:
    if target.scalar is not str:
        return number_for(target.scalar, value)
    if target.dtype != TEXT:
        return stored(target, value)
    return decayed(value) if isinstance(value, str) else leave("makes an array of both strings and numbers")


@specialised
def _built(value: Value, dtype: Static, ndim: Static) -> Value:
    fill(made := blank(dtype, shape_of(value, ndim)), value)
    return made


@specialised
def as_array(value: Value, dtype: Static = None) -> Value:
    """`np.asarray`, for a dtype that has been through `dtype_of`."""
    if isinstance(value, np.ndarray):
        return value if dtype is None else as_dtype(value, dtype)
    if defines(value, "__array__"):
        return as_array(value.__array__(), dtype)
    if len(depths := from_type(_all_axes, value)) == 1:
        return _nested(value, dtype, depths[0])
    actual = _depth(value)  # lists of several depths have come to share a type
    for ndim in depths:
        if ndim == actual:
            return _nested(value, dtype, ndim)
    leave("makes an array of sequences that are nested unevenly")


def _all_axes(outline: tuple[Any, ...]) -> tuple[int, ...]:
    return tuple(sorted(_depths(outline)))[:3] or (axes(outline),)


@specialised
def _depth(value: Value) -> int:
    if isinstance(value, list | tuple):
        return 1 + (_depth(value[0]) if value else 0)
    return value.ndim if isinstance(value, np.ndarray) else 0


@inline
def _nested(value: Value, dtype: Static, ndim: Static) -> Value:
    if (
        ndim > 0
        and not is_fixed(value)
        and len(value) == 0
        and (ndim > 1 or (dtype is None and from_type(_is_not_float, value)))
    ):
        rarely(_EMPTY_LIST)
        return blank(FLOAT if dtype is None else dtype, (0,))
    return _built(value, found_dtype(value) if dtype is None else dtype, ndim)


def _is_not_float(outline: tuple[Any, ...]) -> bool:
    return _dtypes(outline) - {FLOAT} != set()


@inline
def wanted(dtype: Static, otherwise: Static = None) -> Value:
    """A dtype as a user gives it."""
    return otherwise if dtype is None else fold(dtype_of, dtype)


@replaces(np.asarray, np.asanyarray)
@inline
def asarray(a: Value, dtype: Static = None) -> Value:
    return a if isinstance(a, np.ndarray) and dtype is None else as_array(a, wanted(dtype))


@replaces(np.array)
@inline
def array(object: Value, dtype: Static = None, *, copy: Static = True, ndmin: Static = 0) -> Value:
    made = _copied(object, wanted(dtype)) if copy else as_array(object, wanted(dtype))
    if is_constant(ndmin):
        return made if ndmin == 0 else at_least(made, ndmin)
    return made if ndmin <= made.ndim else at_least(made, 1) if ndmin == 1 else leave("gives ndmin by a variable")


@specialised
def _copied(value: Value, dtype: Static) -> Value:
    if isinstance(value, np.ndarray) or defines(value, "__array__"):
        return converted(source := as_array(value), source.dtype if dtype is None else dtype)
    return as_array(value, dtype)


@specialised
def at_least(a: Value, ndim: Static) -> Value:
    extra = max(ndim - a.ndim, 0)
    return view(a, a.offset, (1,) * extra + a.shape, (0,) * extra + a.strides)


@replaces(np.copy)
@inline
def copy(a: Value) -> Value:
    return array(a)


@replaces(np.ascontiguousarray)
@inline
def ascontiguousarray(a: Value, dtype: Static = None) -> Value:
    return _contiguous(at_least(asarray(a, dtype), 1))


@specialised
def _contiguous(a: Value) -> Value:
    return dense(a, a.dtype)


@replaces(np.frombuffer)
def frombuffer(buffer: Plain, dtype: Static) -> Value:
    if not isinstance(buffer, bytes) or wanted(dtype) != np.uint8:
        leave("reads a buffer that is not bytes, or as something else")
    return as_array([ord(character) for character in buffer.text], wanted(dtype))


@replaces(np.fromiter)
@inline
def fromiter(iter: Value, dtype: Static, count: Value = -1) -> Value:
    return _drawn(iter, wanted(dtype), count)


def _drawn(items: Value, dtype: Static, count: Value) -> Value:
    taken = list(items) if count < 0 else list(itertools.islice(items, count))
    if count >= 0 and len(taken) < count:
        raise ValueError
    return _built(taken, dtype, 1)


def array_function(*originals: object, count: int = 1) -> Any:
    """Compile a function in place of `originals`, giving it its first `count` arguments as arrays."""

    def register(function: Any) -> Any:
        specialised(function)

        @inline
        def of_one(a: Value, /, *rest: Value, **named: Value) -> Value:
            return function(a if isinstance(a, np.ndarray) else as_array(a), *rest, **named)

        @inline
        def of_two(a: Value, b: Value, /, *rest: Value, **named: Value) -> Value:
            return function(asarray(a), asarray(b), *rest, **named)

        replaces(*originals)(of_one if count == 1 else of_two).__signature__ = inspect.signature(function)
        return function

    return register


@specialised
def assign(target: Value, value: Value) -> None:
    """`target[...] = value`."""
    writable(target.block)
    if isinstance(value, (*NUMBERS, str, bytes)):
        scalar = stored(target, value)
        for at in walk(target.shape, target.offset, target.strides):
            store(target.block, at, scalar)
    elif isinstance(value, np.ndarray):
        source = value.copy() if value.block is target.block else value
        copy_elements(target, source, stretched(source.shape, source.strides, target.shape))
    elif is_fixed(value) and target.ndim == 1 and from_type(axes, value) == 1 and len(value) == len(target):
        fill(target, value)
    else:
        assign(target, as_array(value, target.dtype))


@replaces(np.shape)
@specialised
def shape(a: Value) -> Value:
    return () if isinstance(a, NUMBERS) else a.shape if isinstance(a, np.ndarray) else as_array(a, FLOAT).shape


@replaces(np.ndim)
@inline
def ndim(a: Value) -> int:
    return len(shape(a))


@replaces(np.size)
@inline
def size(a: Value, axis: Static = None) -> int:
    return asarray(a).size if axis is None else shape(a)[axis]


@replaces(np.isscalar)
@inline
def isscalar(element: Value) -> bool:
    return isinstance(element, (*NUMBERS, str, bytes))


@replaces(np.can_cast)
@inline
def can_cast(from_: Value, to: Static, casting: Static = "safe") -> bool:
    return fold(np.can_cast, from_.dtype if isinstance(from_, np.ndarray | np.generic) else from_, to, casting)
