"""Tuples, slices and ranges, and what all sequences have in common."""

import collections
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import (
    block_of,
    call_c,
    cast,
    each,
    fields,
    fold,
    is_constant,
    is_fixed,
    keywords_of,
    leave,
    make,
    size_of,
    tuple_item,
)
from worldwright.compiler.library.numbers import as_index
from worldwright.compiler.library.objects import same
from worldwright.compiler.models import Plain, Record, Static, Value, helper, inline, models, replaces

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = True
SEQUENCES = (list, tuple, range, str, collections.deque, np.ndarray)
# xxHash's primes, with which CPython hashes tuples.
_PRIME_1, _PRIME_2, _PRIME_5 = 11400714785074694791 - 2**64, 14029467366897019727 - 2**64, 2870177450012600261


@inline
def position(index: Value, length: int) -> int:
    """Where an index leads, which may count from the end."""
    at = as_index(index)
    at = at + length if at < 0 else at
    if cast(np.uint64, at) >= cast(np.uint64, length):
        raise IndexError
    return at


@models(slice)
class Slice(Record):
    start: Value
    stop: Value
    step: Value

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        return obj.start, obj.stop, obj.step

    @classmethod
    def unpack(cls, *fields: Any) -> Any:
        return slice(*fields)


@replaces(slice)
@inline
def new_slice(first: Value, *rest: Value) -> Value:
    return make(Slice, *((None, first, None) if len(rest) == 0 else (first, *rest, None)[:3]))


def _clamped(given: Value, length: int, lowest: int) -> int:
    at = as_index(given)
    at = at + length if at < 0 else at
    return lowest if at < lowest else length + lowest if at > length + lowest else at


@inline
def span(part: Value, length: int) -> tuple[int, int, int]:
    """A slice's first index, its step, and how many items it takes."""
    start, stop, step = fields(part)
    if step is None:
        first = 0 if start is None else _clamped(start, length, 0)
        last = length if stop is None else _clamped(stop, length, 0)
        return first, 1, last - first if last > first else 0
    if (by := as_index(step)) == 0:
        raise ValueError
    lowest = -1 if by < 0 else 0
    first = (length - 1 if by < 0 else 0) if start is None else _clamped(start, length, lowest)
    last = (-1 if by < 0 else length) if stop is None else _clamped(stop, length, lowest)
    return first, by, _count(first, last, by)


def _count(start: int, stop: int, step: int) -> int:
    distance = stop - start if step > 0 else start - stop
    return (distance - 1) // abs(step) + 1 if distance > 0 else 0


class Sequence:
    """Searching and ordering, for a class that can be indexed."""

    def __contains__(self: Value, wanted: Value) -> bool:
        for item in self:
            if same(item, wanted):
                return True
        return False

    def index(self: Value, wanted: Value, start: Value = 0, stop: Value = None) -> int:
        first, _, count = span(slice(start, stop), len(self))
        for at in range(first, first + count):
            if same(self[at], wanted):
                return at
        raise ValueError

    def count(self: Value, wanted: Value) -> int:
        total = 0
        for item in self:
            total += same(item, wanted)
        return total

    def __reversed__(self: Value) -> Iterator[Value]:
        for at in range(len(self) - 1, -1, -1):
            if at >= len(self):
                return
            yield self[at]

    @inline
    def __eq__(self: Value, other: Value) -> Value:
        return _equal(self, other) if _comparable(self, other) else NotImplemented

    @inline
    def __lt__(self: Value, other: Value) -> Value:
        return _ordered(operator.lt, self, other) if _comparable(self, other) else NotImplemented

    @inline
    def __le__(self: Value, other: Value) -> Value:
        return _ordered(operator.le, self, other) if _comparable(self, other) else NotImplemented

    @inline
    def __gt__(self: Value, other: Value) -> Value:
        return _ordered(operator.gt, self, other) if _comparable(self, other) else NotImplemented

    @inline
    def __ge__(self: Value, other: Value) -> Value:
        return _ordered(operator.ge, self, other) if _comparable(self, other) else NotImplemented


@inline
def _comparable(a: Value, b: Value) -> bool:
    return isinstance(b, tuple if isinstance(a, tuple) else type(a))


def _pairs_of(a: Value, b: Value) -> Iterator[Value]:
    for at in range(min(len(a), len(b))):
        yield a[at], b[at]


@inline
def _pairs(a: Value, b: Value) -> Value:
    if is_fixed(a) and is_fixed(b):
        return each(lambda x, y: (x, y), a[: len(b)], b[: len(a)])
    return _pairs_of(a, b)


def _equal(a: Plain, b: Plain) -> bool:
    if len(a) != len(b):
        return False
    for x, y in _pairs(a, b):
        if not same(x, y):
            return False
    return True


def _ordered(op: Static, a: Plain, b: Plain) -> Value:
    for x, y in _pairs(a, b):
        if not same(x, y):
            return op(x, y)
    return op(len(a), len(b))


@models(tuple)
class Tuple(Sequence):
    @inline
    def __len__(self: Value) -> int:
        return len(self) if is_fixed(self) else size_of(block_of(self)) >> 4

    @inline
    def __getitem__(self: Value, index: Value) -> Value:
        if isinstance(index, slice):
            return tuple(list(self)[index])
        return tuple_item(self, position(index, len(self)))

    def __iter__(self: Value) -> Iterator[Value]:
        for at in range(len(self)):
            yield tuple_item(self, at)

    def __add__(self: Value, other: Value) -> Value:
        return (*self, *other) if isinstance(other, tuple) else NotImplemented

    @inline
    def __mul__(self: Value, times: Value) -> Value:
        if not isinstance(times, int | np.integer):
            return NotImplemented
        if is_fixed(self) and is_constant(times) and times <= 16:
            return self + self * (times - 1) if times > 0 else ()
        return tuple(list(self) * times)

    __rmul__ = __mul__

    def __hash__(self: Plain) -> int:
        total = _PRIME_5
        for item in self:
            total += hash(item) * _PRIME_2
            total = call_c("llvm.fshl.i64", int, total, total, 31) * _PRIME_1
        total += len(self) ^ (_PRIME_5 ^ 3527539)
        return 1546275796 if total == -1 else total

    @inline
    def _replace(self: Value, /, **changes: Value) -> Value:
        for name in changes:
            if name not in self._fields:
                leave("replaces a field that the named tuple lacks")
        return make(type(self), *each(changes.get, self._fields, self))

    @inline
    def _asdict(self: Value) -> Value:
        return dict(**keywords_of(self._fields, self))


@models(range)
class Range(Record, Sequence):
    start: int
    stop: int
    step: int

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        return obj.start, obj.stop, obj.step

    @classmethod
    def unpack(cls, *fields: Any) -> Any:
        return range(*fields)

    @inline
    def __len__(self: Value) -> int:
        if is_constant(self.step) and self.step == 1:
            return self.stop - self.start if self.stop > self.start else 0
        return _count(self.start, self.stop, self.step)

    def __iter__(self: Value) -> Iterator[int]:
        for at in range(len(self)):  # the front end itself compiles a loop over a range with a constant step
            yield self.start + at * self.step

    def __getitem__(self: Value, index: Value) -> Value:
        if isinstance(index, slice):
            first, step, count = span(index, len(self))
            start = self.start + first * self.step
            return make(Range, start, start + count * step * self.step, step * self.step)
        return self.start + position(index, len(self)) * self.step

    def __contains__(self: Value, wanted: Value) -> bool:
        if not isinstance(wanted, int | np.integer):
            return Sequence.__contains__(self, wanted)
        offset = cast(int, wanted) - self.start
        return offset % self.step == 0 and 0 <= offset // self.step < len(self)

    @inline
    def __reversed__(self: Value) -> Value:
        last = self.start + (len(self) - 1) * self.step
        return _once(make(Range, last, self.start - self.step, -self.step))


def _once(items: Value) -> Iterator[Value]:
    yield from items


@replaces(range)
@inline
def new_range(first: Value, stop: Value = None, step: Value = 1) -> Value:
    if stop is None:
        return make(Range, 0, as_index(first), 1)
    if step == 0:
        raise ValueError
    return make(Range, as_index(first), as_index(stop), as_index(step))


@helper
@inline
def indexable(items: Value) -> Value:
    """The same items, in something that has a length and can be indexed."""
    return items if isinstance(items, SEQUENCES) else list(items)


@helper
@inline
def of_length(items: Value, count: Static, as_it_is: Static = False) -> Value:
    sequence = items if as_it_is else indexable(items)
    if len(sequence) != count:
        leave("passes ** of a dict whose keys vary") if as_it_is else None
        raise ValueError
    return sequence


@helper
@inline
def at_least(items: Value, count: Static) -> Value:
    sequence = items if is_fixed(items) else list(items)
    if len(sequence) < count:
        raise ValueError
    return sequence


@helper
@inline
def fits_sequence(value: Value, count: Static, starred: Static) -> bool:
    return isinstance(value, (list, tuple, range, collections.deque)) and (
        len(value) >= count - 1 if starred else len(value) == count
    )


@inline
def fixed(items: Value, count: Static) -> Value:
    """A sequence of `count` items, as a tuple whose length is known while compiling."""
    if len(items) != count:
        leave("gives a sequence whose length is not the one that was compiled")
    return each(lambda at: items[at], indices(count))


def _indices(count: int) -> tuple[int, ...]:
    return tuple(range(count))


@inline
def indices(count: Static) -> Value:
    return fold(_indices, count)
