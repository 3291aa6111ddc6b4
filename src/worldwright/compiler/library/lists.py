"""Lists, and sorting."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import (
    copy_bytes,
    exchange,
    inherit,
    is_constant,
    is_fixed,
    leave,
    load,
    move,
    new,
    raw,
    read,
    size_of,
    slots,
    store,
    tuple_of,
    writable,
    write,
)
from worldwright.compiler.library.numbers import FLOATS, as_index, checked_product
from worldwright.compiler.library.objects import copied
from worldwright.compiler.library.tuples import Sequence, position, span
from worldwright.compiler.models import (
    Block,
    Container,
    Slots,
    Static,
    Untyped,
    Value,
    consumes,
    helper,
    inline,
    models,
    replaces,
    specialised,
)

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = True


@models(list)
class List(Container, Sequence):
    length: int
    data: Block
    is_sequence = True

    @staticmethod
    def contents(obj: Any) -> dict[Any, Any]:
        return {"item": obj}

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        return len(obj), Slots(obj)

    @staticmethod
    def unpack(obj: Any, *fields: Any) -> None:
        obj += fields[1][: fields[0]]

    @inline
    def __len__(self: Value) -> int:
        return self.length

    def __iter__(self: Value) -> Iterator[Value]:
        at = 0
        while at < self.length:
            yield read(self, "item", self.data, at)
            at += 1

    def __getitem__(self: Value, index: Value) -> Value:
        if not isinstance(index, slice):
            return read(self, "item", self.data, position(index, self.length))
        first, step, count = span(index, self.length)
        inherit(made := new_list(count), self)
        _extend(made, self, first, step, count)
        return made

    def __setitem__(self: Value, index: Value, value: Value) -> None:
        writable(self)
        if not isinstance(index, slice):
            return write(self, "item", self.data, position(index, self.length), value)
        first, step, count = span(index, self.length)
        inherit(self, items := list(value))
        if step == 1:
            _splice(self, first, count, items.length)
        elif items.length != count:
            raise ValueError
        for at in range(items.length):
            move(self.data, first + at * step, items.data, at)
        return None

    def __delitem__(self: Value, index: Value) -> None:
        if not isinstance(index, slice):
            return _splice(self, position(index, self.length), 1, 0)
        first, step, count = span(index, self.length)
        if step == 1:
            return _splice(self, first, count, 0)
        for at in range(count):
            _splice(self, first + at * (step - 1 if step > 0 else step), 1, 0)
        return None

    def append(self: Value, value: Value) -> None:
        writable(self)
        if (length := self.length) << 4 == size_of(self.data):
            _grow(self, length + 1)
        write(self, "item", self.data, length, value)
        self.length = length + 1

    @specialised
    @consumes
    def extend(self: Value, items: Value) -> None:
        if isinstance(items, list):
            inherit(self, items)
            _extend(self, items, 0, 1, items.length)
        else:
            for item in items:
                self.append(item)

    def insert(self: Value, index: Value, value: Value) -> None:
        _splice(self, at := span(slice(index, None), self.length)[0], 0, 1)
        write(self, "item", self.data, at, value)

    def pop(self: Value, index: Static = -1) -> Value:
        writable(self)
        value = read(self, "item", self.data, at := position(index, self.length))
        if is_constant(index) and index == -1:
            self.length = at
        else:
            _splice(self, at, 1, 0)
        return value

    def remove(self: Value, value: Value) -> None:
        _splice(self, self.index(value), 1, 0)

    def clear(self: Untyped) -> None:
        writable(self)
        self.length, self.data = 0, slots(0)

    def reverse(self: Untyped) -> None:
        for at in range(self.length >> 1):
            swap(self, at, self.length - 1 - at)

    @inline
    def copy(self: Value) -> Value:
        return list(self)

    __copy__ = copy

    def _deepen(self: Value, memo: Value) -> None:
        for at in range(self.length):
            self[at] = copied(self[at], memo)

    def sort(self: Value, *, key: Value = None, reverse: Value = False) -> None:
        writable(self)
        keys, count = self if key is None else [key(item) for item in self], self.length
        order = stable_order(keys.length, lambda i, j: _precedes(keys, *((j, i) if reverse else (i, j))))
        if count != keys.length:
            leave("changes a list while sorting it")
        _permute(self, order)

    @inline
    def __add__(self: Value, other: Value) -> Value:
        if not isinstance(other, list):
            return NotImplemented
        made = new_list(self.length + other.length)
        made.extend(self)
        made.extend(other)
        return made

    @inline
    def __iadd__(self: Value, other: Value) -> Value:
        if isinstance(other, np.ndarray):  # the array's own addition comes first
            return NotImplemented
        self.extend(other)
        return self

    @inline
    def __mul__(self: Value, times: Value) -> Value:
        if not isinstance(times, int | np.integer):
            return NotImplemented
        inherit(made := new_list(0), self)
        _repeat(made, self, as_index(times))
        return made

    __rmul__ = __mul__

    def __imul__(self: Value, times: Value) -> Value:
        self[:] = self * times
        return self


@helper
@inline
def new_list(room: int) -> Value:
    made = new(List)
    made.data = slots(room)
    return made


@helper
@inline
def room_for(items: Value) -> int:
    """Of a list that is to get an item for each of these."""
    if type(items) is list or type(items) is tuple or type(items) is range:
        return len(items) if len(items) < 2**16 else 4
    return 8


@helper
@inline
def list_of(items: Value) -> Value:
    """A list's display, from a tuple of its items."""
    made = new_list(len(items) or 4)
    made.length, at = len(items), 0
    for item in items:
        write(made, "item", made.data, at, item)
        at += 1
    return made


@replaces(list)
@inline
@consumes
def to_list(items: Value = ()) -> Value:
    made = new_list(len(items) if isinstance(items, list | tuple) else 4)
    made.extend(items)
    return made


@replaces(tuple)
@specialised
@consumes
def to_tuple(items: Value = ()) -> Value:
    if isinstance(items, tuple):
        return (*items,) if is_fixed(items) else items
    source = items if isinstance(items, list) else list(items)
    copy_bytes(block := slots(source.length), 0, source.data, 0, source.length << 4)
    return tuple_of(block, source)


def _grow(self: Untyped, least: int) -> None:
    room = self.length * 2
    copy_bytes(larger := slots(least + 3 if least > room else room), 0, self.data, 0, self.length << 4)
    self.data = larger


def _extend(self: Untyped, source: Untyped, first: int, step: int, count: int) -> None:
    writable(self)
    if (self.length + count) << 4 > size_of(self.data):
        _grow(self, self.length + count)
    for at in range(count):
        move(self.data, self.length + at, source.data, first + at * step)
    self.length += count


def _repeat(self: Untyped, source: Untyped, times: int) -> None:
    self.data = slots(checked_product(source.length, times) if times > 0 else 0)
    for _ in range(times if source.length else 0):
        _extend(self, source, 0, 1, source.length)


def _splice(self: Untyped, first: int, removed: int, added: int) -> None:
    """Take out some items, and make room for others in their place."""
    writable(self)
    length, shift = self.length, added - removed
    if (length + shift) << 4 > size_of(self.data):
        _grow(self, length + shift)
    for turn in range(length - first - removed if shift else 0):
        at = length - 1 - turn if shift > 0 else first + removed + turn
        move(self.data, at + shift, self.data, at)
    self.length = length + shift


def swap(self: Untyped, i: int, j: int) -> None:
    """Exchange two items, at indices that have been checked."""
    writable(self)
    exchange(self.data, i, j)


def _permute(self: Untyped, order: Value) -> None:
    if size_of(order) != 8 * self.length:
        leave("changes a list while sorting it")
    ordered = slots(self.length)
    for at in range(self.length):
        copy_bytes(ordered, at << 4, self.data, load(int, order, 8 * at) << 4, 16)
    self.data = ordered


def _precedes(keys: Value, i: int, j: int) -> bool:
    a, b = keys[i], keys[j]
    if _is_unordered(a) or _is_unordered(b):
        leave("sorts NaN or sets, whose order depends on how Python happens to compare them")
    return bool(a < b)


@specialised
def _is_unordered(key: Value) -> bool:
    if isinstance(key, tuple):
        for item in key:
            if _is_unordered(item):
                return True
    return bool(key != key) if isinstance(key, FLOATS) else isinstance(key, set | frozenset)


def stable_order(count: int, precedes: Value) -> Value:
    """A block of the indices in sorted order, by merging runs of doubling width."""
    order, merged, width = raw(8 * count), raw(8 * count), 1
    for at in range(count):
        store(order, 8 * at, at)
    while width < count:
        left = 0
        while left < count:
            right = middle = min(left + width, count)
            end = min(middle + width, count)
            for at in range(left, end):
                if left == middle or (
                    right < end and precedes(load(int, order, 8 * right), load(int, order, 8 * left))
                ):
                    store(merged, 8 * at, load(int, order, 8 * right))
                    right += 1
                else:
                    store(merged, 8 * at, load(int, order, 8 * left))
                    left += 1
            left = end
        order, merged, width = merged, order, 2 * width
    return order


@replaces(sorted)
@inline
@consumes
def to_sorted(items: Value, /, *, key: Value = None, reverse: Value = False) -> Value:
    made = list(items)
    made.sort(key=key, reverse=reverse)
    return made
