"""Sets. They probe and grow exactly as CPython's do, so they are iterated over in the same order.

An entry is two slots: a key and its hash. An unused one has the hash 0, and one whose key was removed has -1.
"""

import ctypes
import enum
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import (
    cast,
    copy_bytes,
    erase,
    inherit,
    is_empty,
    is_mutable,
    leave,
    load,
    make,
    new,
    read,
    size_of,
    slots,
    store,
    writable,
    write,
)
from worldwright.compiler.library.objects import same
from worldwright.compiler.models import (
    EMPTY,
    Block,
    Container,
    Plain,
    Record,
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
_SMALLEST, _LINEAR_PROBES, _REMOVED = 8, 9, -1


class _Header(ctypes.Structure):
    """The fields of CPython's `PySetObject` that follow those of every object."""

    _fields_ = [(name, ctypes.c_ssize_t) for name in ("fill", "used", "mask", "table", "hash", "finger")]


def _opened(obj: Any) -> tuple[_Header, Any]:
    header = _Header.from_address(id(obj) + object.__basicsize__)
    return header, (ctypes.c_ssize_t * (2 * header.mask + 2)).from_address(header.table)


@functools.cache
def _removed_key() -> int | None:
    """What stands in for a key that was removed, or None if this Python lays sets out in another way."""
    probe = {1, 2}
    probe.remove(1)
    header = _Header.from_address(id(probe) + object.__basicsize__)
    if (header.fill, header.used, header.mask) != (2, 1, 7):
        return None
    return _opened(probe)[1][2] if _opened(probe)[1][3:6] == [_REMOVED, id(2), 2] else None


@models(set)
class Set(Container):
    length: int
    fill: int  # entries that are not unused
    finger: int  # where `pop` goes on
    data: Block

    @staticmethod
    def accepts(obj: Any) -> bool:
        return _removed_key() is not None

    @staticmethod
    def contents(obj: Any) -> dict[Any, Any]:
        return {"item": obj}

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        (header, table), keys = _opened(obj), {id(key): key for key in obj}
        entries = [word if at & 1 else keys.get(word, EMPTY) for at, word in enumerate(table)]
        return len(obj), header.fill, header.finger, Slots(entries)

    @staticmethod
    def unpack(obj: Any, *fields: Any) -> None:
        _, fill, finger, entries = fields
        entries[1::2] = [0 if hashed is EMPTY else hashed for hashed in entries[1::2]]
        keys = [key for key in entries[::2] if key is not EMPTY]
        wanted = [word if at & 1 else 0 if word is EMPTY else id(word) for at, word in enumerate(entries)]
        if any(
            key is not EMPTY and hash(key) != hashed for key, hashed in zip(entries[::2], entries[1::2], strict=True)
        ):
            return obj.update(keys)  # hashes of addresses or of another process's strings, so no order was promised
        # Python has no way to ask for a table, so one of the right size is made, filled, and put in order.
        obj.update(dict.fromkeys(range(len(entries) // 4 - 1)) if len(entries) > 2 * _SMALLEST else ())
        for filler in list(obj):
            obj.remove(filler)
        header, table = _opened(obj)
        table[:], header.fill = [0] * len(table), 0
        for key in keys:
            obj.add(key)
        header, table = _opened(obj)
        if len(table) == len(wanted) and len(obj) == len(keys):
            wanted[::2] = [
                _removed_key() if h == _REMOVED else k for k, h in zip(wanted[::2], wanted[1::2], strict=True)
            ]
            table[:], header.fill, header.finger = wanted, fill, finger
        return None

    @inline
    def __len__(self: Value) -> int:
        return self.length

    def _entries(self: Value) -> Iterator[int]:
        length, entry = self.length, 0
        while entry << 5 < size_of(self.data):
            if not is_empty(self.data, 2 * entry):
                yield entry
                if self.length != length:
                    leave("changes a set while iterating over it")
            entry += 1

    def __iter__(self: Value) -> Iterator[Value]:
        for entry in self._entries():
            yield read(self, "item", self.data, 2 * entry)

    def __contains__(self: Value, key: Plain) -> bool:
        return _find(self, key, hash(key)) >= 0

    def add(self: Value, key: Value) -> None:
        writable(self)
        if (entry := ~_find(self, key, hashed := hash(key))) >= 0:
            write(self, "item", self.data, 2 * entry, key)
            _settle(self, entry, hashed)

    def _discard(self: Value, key: Plain) -> bool:
        if (entry := _find(self, key, hash(key))) >= 0:
            _remove(self, entry)
        return entry >= 0

    @inline
    def discard(self: Value, key: Value) -> None:
        self._discard(key)

    @inline
    def remove(self: Value, key: Value) -> None:
        if not self._discard(key):
            raise KeyError

    def pop(self: Value) -> Value:
        if not self.length:
            raise KeyError
        entry = self.finger & _mask(self)
        while is_empty(self.data, 2 * entry):
            entry = (entry + 1) & _mask(self)
        key = read(self, "item", self.data, 2 * entry)
        _remove(self, entry)
        self.finger = entry + 1
        return key

    def clear(self: Untyped) -> None:
        writable(self)
        self.length, self.fill, self.data = 0, 0, slots(2 * _SMALLEST)

    @inline
    @consumes
    def update(self: Value, *others: Value) -> None:
        for other in others:
            _update(self, other)

    @inline
    def copy(self: Value) -> Value:
        return to_set(self)

    __copy__ = copy

    def _deepen(self: Value, memo: Value) -> None:
        """Python's deep copy adds the items one by one."""
        keys = list(self)
        self.clear()
        for key in keys:
            if is_mutable(key) and not isinstance(key, enum.Enum):
                leave("copies a set of objects")
            self.add(key)

    @inline
    def union(self: Value, *others: Value) -> Value:
        made = to_set(self)
        for other in others:
            if other is not self:
                _update(made, other)
        return made

    @specialised
    def intersection(self: Value, other: Value) -> Value:
        if not isinstance(other, set | frozenset):
            return {key for key in other if key in self}
        if (theirs := _table(other)) is self:
            return self.copy()
        made = new_set()
        for key in self if len(theirs) > len(self) else theirs:
            if key in self and key in theirs:
                made.add(key)
        return made

    def intersection_update(self: Value, other: Value) -> None:
        writable(self)
        inherit(self, common := self.intersection(other))
        self.length, self.fill, self.data = common.length, common.fill, common.data

    @specialised
    def difference(self: Value, other: Value) -> Value:
        made = new_set()
        if (isinstance(other, set | frozenset) or type(other) is dict) and len(self) >> 2 <= len(other):
            for key in self:
                if key not in other:
                    made.add(key)
        else:
            made.update(self)
            made.difference_update(other)
        return made

    def difference_update(self: Value, other: Value) -> None:
        if other is self:
            return self.clear()
        for key in other:
            self._discard(key)
        return _tidy(self)

    def symmetric_difference(self: Value, other: Value) -> Value:
        (made := to_set(other)).symmetric_difference_update(self)
        return made

    def symmetric_difference_update(self: Value, other: Value) -> None:
        if other is self:
            return self.clear()
        for key in other if isinstance(other, set | frozenset | dict) else to_set(other):
            if not self._discard(key):
                self.add(key)
        return None

    def issubset(self: Value, other: Value) -> bool:
        theirs = other if isinstance(other, set | frozenset) else to_set(other)
        return len(self) <= len(theirs) and all(key in theirs for key in self)

    def issuperset(self: Value, other: Value) -> bool:
        return all(key in self for key in other)

    def isdisjoint(self: Value, other: Value) -> bool:
        return not any(key in self for key in other)

    def _is_proper_subset(self: Value, other: Value) -> bool:
        return len(self) < len(other) and self.issubset(other)

    def _is_proper_superset(self: Value, other: Value) -> bool:
        return len(self) > len(other) and self.issuperset(other)

    def _equals(self: Value, other: Value) -> bool:
        return len(self) == len(other) and self.issubset(other)


@inline
def _mask(self: Value) -> int:
    return (size_of(self.data) >> 5) - 1


@inline
def _hash_at(data: Value, entry: int) -> int:
    return load(int, data, 32 * entry + 24)


def _probes(hashed: int, mask: int) -> Iterator[int]:
    start, rest = hashed & mask, cast(np.uint64, hashed)
    while True:
        yield from range(start, start + (_LINEAR_PROBES + 1 if start + _LINEAR_PROBES <= mask else 1))
        rest >>= cast(np.uint64, 5)
        start = (start * 5 + 1 + cast(int, rest)) & mask


def _find(self: Value, key: Plain, hashed: int) -> int:
    """The key's entry, or the complement of the one in which it would be put."""
    free, data = -1, self.data
    for entry in _probes(hashed, _mask(self)):
        if not is_empty(data, 2 * entry):
            if _hash_at(data, entry) == hashed and same(read(self, "item", data, 2 * entry), key):
                return entry
        elif _hash_at(data, entry) == _REMOVED:
            free = entry
        else:
            return ~(entry if free < 0 else free)
    return 0


def _settle(self: Untyped, entry: int, hashed: int) -> None:
    """Count a key that has just been put in an entry."""
    reused = _hash_at(self.data, entry) == _REMOVED
    store(self.data, 32 * entry + 24, hashed)
    self.length, self.fill = self.length + 1, self.fill + 1 - reused
    if not reused and self.fill * 5 >= _mask(self) * 3:
        _resize(self, self.length * (2 if self.length > 50000 else 4))


def _remove(self: Untyped, entry: int) -> None:
    writable(self)
    erase(self.data, 2 * entry)
    store(self.data, 32 * entry + 24, _REMOVED)
    self.length -= 1


def _tidy(self: Untyped) -> None:
    if self.fill - self.length > _mask(self) // 4:
        writable(self)
        _resize(self, self.length * (2 if self.length > 50000 else 4))


def _resize(self: Untyped, least: int) -> None:
    size = _SMALLEST
    while size <= least:
        size <<= 1
    if size > _SMALLEST or _mask(self) >= _SMALLEST or self.fill > self.length:
        self.data, self.fill = _spread(self.data, size), self.length


def _spread(data: Value, size: int) -> Value:
    """A table of `size` entries, with the keys of another."""
    table = slots(2 * size)
    for old in range(size_of(data) >> 5):
        if not is_empty(data, 2 * old):
            for entry in _probes(_hash_at(data, old), size - 1):
                if is_empty(table, 2 * entry):
                    copy_bytes(table, 32 * entry, data, 32 * old, 32)
                    break
    return table


def _expect(self: Untyped, more: int) -> None:
    writable(self)
    if (self.fill + more) * 5 >= _mask(self) * 3:
        _resize(self, (self.length + more) * 2)


def _adopt(self: Untyped, other: Untyped) -> None:
    """Take another set's keys, having none."""
    if _mask(self) == _mask(other) and other.fill == other.length:
        copy_bytes(table := slots(size_of(other.data) >> 4), 0, other.data, 0, size_of(other.data))
    else:
        table = _spread(other.data, _mask(self) + 1)
    self.data, self.length, self.fill = table, other.length, other.length


@specialised
def _update(self: Value, other: Value) -> None:
    if isinstance(other, set | frozenset):
        inherit(self, theirs := _table(other))
        if theirs is self or not theirs.length:
            return None
        _expect(self, theirs.length)
        if not self.fill:
            return _adopt(self, theirs)
    elif type(other) is dict:
        _expect(self, len(other))
    for key in other:
        self.add(key)
    return None


@helper
@inline
def new_set(room: Static = 0) -> Value:
    made = new(Set)
    made.data = slots(2 * _SMALLEST)
    return made


@replaces(set)
@inline
@consumes
def to_set(items: Value = ()) -> Value:
    _update(made := new_set(), items)
    return made


@models(frozenset)
class FrozenSet(Record):
    keys: Value

    @classmethod
    def model_for(cls, obj: Any) -> "type[Record] | None":
        return cls if Set.accepts(obj) else None

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        length, fill, finger, entries = Set.pack(obj)
        Set.unpack(twin := set[Any](), length, fill, finger, entries.values)
        return (twin,)

    @classmethod
    def unpack(cls, *fields: Any) -> Any:
        return frozenset(fields[0])

    @inline
    def __len__(self: Value) -> int:
        return self.keys.length

    @inline
    def __iter__(self: Value) -> Value:
        return self.keys

    @inline
    def __contains__(self: Value, key: Value) -> bool:
        return key in self.keys

    @inline
    def __deepcopy__(self: Value, memo: Value = None) -> Value:
        return self

    __copy__ = copy = __deepcopy__

    def __hash__(self: Value) -> int:
        """CPython's formula, which does not depend on the order."""
        total = cast(np.uint64, 0)
        for key in self:
            hashed = cast(np.uint64, hash(key))
            total ^= ((hashed ^ 89869747) ^ (hashed << 16)) * 3644798167
        total ^= cast(np.uint64, len(self) + 1) * 1927868237
        total = (total ^ (total >> 11) ^ (total >> 25)) * 69069 + 907133923
        return 590923713 if cast(int, total) == -1 else cast(int, total)


@replaces(frozenset)
@inline
@consumes
def to_frozen_set(items: Value = ()) -> Value:
    return items if isinstance(items, frozenset) else make(FrozenSet, to_set(items))


@inline
def _table(keys: Value) -> Value:
    return keys.keys if isinstance(keys, frozenset) else keys


def _shared_method(name: str, operands: Any = object, in_place: bool = False) -> Any:
    """A set's method, for a frozen one too, and as an operator that takes only `operands`."""

    @inline
    def method(self: Value, other: Value) -> Value:
        if not isinstance(other, operands):
            return NotImplemented
        result = getattr(_table(self), name)(other)
        if in_place:
            return self
        return make(FrozenSet, result) if isinstance(self, frozenset) and isinstance(result, set) else result

    return method


_OPERATORS = {"or": "union", "and": "intersection", "sub": "difference", "xor": "symmetric_difference"}
_TESTS = {"le": "issubset", "ge": "issuperset", "lt": "_is_proper_subset", "gt": "_is_proper_superset", "eq": "_equals"}
for _symbol, _name in (_OPERATORS | _TESTS).items():
    for _cls in (Set, FrozenSet):
        setattr(_cls, f"__{_symbol}__", _shared_method(_name, (set, frozenset)))
for _symbol, _name in _OPERATORS.items():
    setattr(Set, f"__i{_symbol}__", _shared_method(f"{_name}_update".removeprefix("union_"), (set, frozenset), True))
for _name in [*_OPERATORS.values(), "issubset", "issuperset", "isdisjoint"]:
    setattr(FrozenSet, _name, _shared_method(_name))
