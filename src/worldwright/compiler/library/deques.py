"""`collections.deque`, as a ring whose size is a power of two."""

import collections
from collections.abc import Iterator
from typing import Any

from worldwright.compiler.intrinsics import (
    copy_bytes,
    exchange,
    leave,
    move,
    new,
    read,
    size_of,
    slots,
    writable,
    write,
)
from worldwright.compiler.library.numbers import as_index
from worldwright.compiler.library.objects import copied
from worldwright.compiler.library.tuples import Sequence, position
from worldwright.compiler.models import (
    EMPTY,
    Block,
    Container,
    Slots,
    Untyped,
    Value,
    consumes,
    inline,
    models,
    replaces,
)

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = True


@models(collections.deque)
class Deque(Container, Sequence):
    length: int
    head: int
    limit: int  # -1 for none
    data: Block
    is_sequence = True

    @staticmethod
    def contents(obj: Any) -> dict[Any, Any]:
        return {"item": obj}

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        spare = [EMPTY] * (2 ** len(obj).bit_length() - len(obj))
        return len(obj), 0, -1 if obj.maxlen is None else obj.maxlen, Slots([*obj, *spare])

    @staticmethod
    def unpack(obj: Any, *fields: Any) -> None:
        length, head, limit, data = fields
        obj.__init__((data[head:] + data[:head])[:length], None if limit < 0 else limit)

    @property
    def maxlen(self: Value) -> int | None:
        return None if self.limit < 0 else self.limit

    @inline
    def __len__(self: Value) -> int:
        return self.length

    @inline
    def _slot(self: Value, at: int) -> int:
        return (self.head + at) & ((size_of(self.data) >> 4) - 1)

    def __iter__(self: Value) -> Iterator[Value]:
        length, head = self.length, self.head
        for at in range(length):
            yield read(self, "item", self.data, self._slot(at))
            if self.length != length or self.head != head:
                leave("changes a deque while iterating over it")

    def __getitem__(self: Value, index: Value) -> Value:
        return read(self, "item", self.data, self._slot(position(index, self.length)))

    def __setitem__(self: Value, index: Value, value: Value) -> None:
        writable(self)
        write(self, "item", self.data, self._slot(position(index, self.length)), value)

    def __delitem__(self: Untyped, index: Value) -> None:
        writable(self)
        for at in range(position(index, self.length), self.length - 1):
            move(self.data, self._slot(at), self.data, self._slot(at + 1))
        self.length -= 1

    def _make_room(self: Untyped) -> None:
        larger = slots(2 * self.length)
        for at in range(self.length):
            copy_bytes(larger, at << 4, self.data, self._slot(at) << 4, 16)
        self.head, self.data = 0, larger

    def append(self: Value, value: Value) -> None:
        writable(self)
        if self.length << 4 == size_of(self.data):
            self._make_room()
        write(self, "item", self.data, self._slot(self.length), value)
        if self.length == self.limit:
            self.head = self._slot(1)
        else:
            self.length += 1

    def appendleft(self: Value, value: Value) -> None:
        writable(self)
        if self.length << 4 == size_of(self.data):
            self._make_room()
        self.head = self._slot(-1)
        write(self, "item", self.data, self.head, value)
        self.length += self.length != self.limit

    def pop(self: Value) -> Value:
        writable(self)
        value = self[-1]
        self.length -= 1
        return value

    def popleft(self: Value) -> Value:
        writable(self)
        value = self[0]
        self.head, self.length = self._slot(1), self.length - 1
        return value

    @consumes
    def extend(self: Value, items: Value) -> None:
        for item in items:
            self.append(item)

    @consumes
    def extendleft(self: Value, items: Value) -> None:
        for item in items:
            self.appendleft(item)

    def __iadd__(self: Value, items: Value) -> Value:
        self.extend(items)
        return self

    def remove(self: Value, value: Value) -> None:
        del self[self.index(value)]

    def clear(self: Untyped) -> None:
        writable(self)
        self.length, self.head, self.data = 0, 0, slots(4)

    def rotate(self: Value, n: Value = 1) -> None:
        for _ in range(as_index(n) % self.length if self.length else 0):
            self.appendleft(self.pop())

    def reverse(self: Untyped) -> None:
        writable(self)
        for at in range(self.length >> 1):
            exchange(self.data, self._slot(at), self._slot(self.length - 1 - at))

    @inline
    def copy(self: Value) -> Value:
        return new_deque(self, self.maxlen)

    __copy__ = copy

    def _deepen(self: Value, memo: Value) -> None:
        for at in range(self.length):
            self[at] = copied(self[at], memo)


@replaces(collections.deque)
@inline
@consumes
def new_deque(iterable: Value = (), maxlen: Value = None) -> Value:
    made = new(Deque)
    made.limit, made.data = -1 if maxlen is None else as_index(maxlen), slots(4)
    if maxlen is not None and made.limit < 0:
        raise ValueError
    made.extend(iterable)
    return made
