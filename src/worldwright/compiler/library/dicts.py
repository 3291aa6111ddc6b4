"""Dicts and their relatives. Entries lie in the order of insertion, each as three slots: key, value and hash.

A small dict is searched from end to end. A larger one has an index, which is probed linearly.
"""

import collections
import collections.abc
import enum
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import (
    cast,
    copy_bytes,
    defines,
    erase,
    inherit,
    is_mutable,
    leave,
    load,
    make,
    model_of,
    move,
    new,
    raw,
    read,
    read_keyed,
    size_of,
    slots,
    store,
    writable,
    write,
    write_keyed,
)
from worldwright.compiler.library.objects import ABSENT, copied, same
from worldwright.compiler.models import (
    EMPTY,
    HELPERS,
    REPLACEMENTS,
    Block,
    Container,
    Plain,
    Raw,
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
_SMALL = 8
_SPREAD = 0x9E3779B97F4A7C15 - 2**64  # so that hashes which differ in any bit start from different places
_DELETED = -1  # never a hash
_NO_INDEX = Raw(b"")


@models(dict)
class Dict(Container):
    length: int
    used: int  # entries, deleted ones too
    data: Block
    table: Block  # the index: int32[], with -1 for none

    @staticmethod
    def contents(obj: Any) -> dict[Any, Any]:
        labelled = len(obj) <= 64 and all(type(key) is str for key in obj)
        by_label = {("value", key): [value] for key, value in obj.items()} if labelled else {"unlabelled": obj.values()}
        return {"key": obj, **by_label}

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        table = [-1] * (2 ** (2 * len(obj) - 1).bit_length() if len(obj) > _SMALL else 0)
        for entry, key in enumerate(obj if table else ()):
            at = hash(key) * _SPREAD >> 32
            while table[at % len(table)] >= 0:
                at += 1
            table[at % len(table)] = entry
        entries = [part for key, value in obj.items() for part in (key, value, hash(key))]
        return len(obj), len(obj), Slots(entries), Raw(np.array(table, np.int32)) if table else _NO_INDEX

    @staticmethod
    def unpack(obj: Any, *fields: Any) -> None:
        entries = fields[2][: 3 * fields[1]]
        for key, value in zip(entries[::3], entries[1::3], strict=True):
            if key is not EMPTY:
                obj[key] = value

    @inline
    def __len__(self: Value) -> int:
        return self.length

    def _entries(self: Value) -> Iterator[int]:
        length, used, data = self.length, self.used, self.data
        for entry in range(used):
            if _hash_at(data, entry) != _DELETED:
                yield entry
                if self.length != length or self.used != used or self.data is not data:
                    leave("changes a dict while iterating over it")

    def __iter__(self: Value) -> Iterator[Value]:
        for entry in self._entries():
            yield read(self, "key", self.data, 3 * entry)

    def __reversed__(self: Value) -> Value:
        return reversed(list(self))

    @inline
    def keys(self: Value) -> Value:
        return make(Keys, self)

    @inline
    def values(self: Value) -> Value:
        return make(Values, self)

    @inline
    def items(self: Value) -> Value:
        return make(Items, self)

    def __contains__(self: Value, key: Plain) -> bool:
        return _find(self, key, hash(key)) >= 0

    @inline
    def __getitem__(self: Value, key: Value) -> Value:
        if (entry := _find(self, key, hash(key))) < 0:
            return self.__missing__(key)
        return read_keyed(self, key, self.data, 3 * entry + 1)

    @inline
    def __missing__(self: Value, key: Value) -> Value:
        raise KeyError

    @inline
    def get(self: Value, key: Value, default: Value = None) -> Value:
        entry = _find(self, key, hash(key))
        return default if entry < 0 else read_keyed(self, key, self.data, 3 * entry + 1)

    def __setitem__(self: Value, key: Value, value: Value) -> None:
        if (entry := _find(self, key, hashed := hash(key))) < 0:
            entry = _append(self, hashed)
            write(self, "key", self.data, 3 * entry, key)
        writable(self)
        write_keyed(self, key, self.data, 3 * entry + 1, value)

    @inline
    def _add(self: Value, key: Value, value: Value) -> None:
        """For a key that is known to be new."""
        slot = 3 * _append(self, hash(key))
        write(self, "key", self.data, slot, key)
        write_keyed(self, key, self.data, slot + 1, value)

    def __delitem__(self: Value, key: Plain) -> None:
        if (entry := _find(self, key, hash(key))) < 0:
            raise KeyError
        _delete(self, entry)

    def pop(self: Value, key: Value, default: Value = ABSENT) -> Value:
        if (entry := _find(self, key, hash(key))) >= 0:
            value = read_keyed(self, key, self.data, 3 * entry + 1)
            _delete(self, entry)
            return value
        if default is ABSENT:
            raise KeyError
        return default

    def popitem(self: Value, last: Value = True) -> Value:
        for turn in range(self.used):
            if _hash_at(self.data, entry := self.used - 1 - turn if last else turn) != _DELETED:
                pair = read(self, "key", self.data, 3 * entry), read_keyed(self, None, self.data, 3 * entry + 1)
                _delete(self, entry)
                return pair
        raise KeyError

    def setdefault(self: Value, key: Value, default: Value = None) -> Value:
        if (value := self.get(key, ABSENT)) is ABSENT:
            self[key] = value = default
        return value

    @specialised
    @consumes
    def update(self: Value, other: Value = (), /, **named: Value) -> None:
        if isinstance(other, dict) and is_mutable(other):
            inherit(self, other)
            for entry in other._entries():
                key, hashed = read(other, "key", other.data, 3 * entry), _hash_at(other.data, entry)
                if (own := _find(self, key, hashed)) < 0:
                    own = _append(self, hashed)
                    move(self.data, 3 * own, other.data, 3 * entry)
                writable(self)
                move(self.data, 3 * own + 1, other.data, 3 * entry + 1)
        else:
            for key, value in other.items() if defines(other, "keys") else other:
                self[key] = value
        for key, value in named.items():
            self[key] = value

    def clear(self: Untyped) -> None:
        writable(self)
        self.length, self.used, self.data, self.table = 0, 0, slots(0), _NO_INDEX

    @inline
    def copy(self: Value) -> Value:
        inherit(made := new(model_of(self)), self)
        _copy(made, self)
        if isinstance(self, collections.defaultdict):
            made.maker = self.maker
        return made

    __copy__ = copy

    def _deepen(self: Value, memo: Value) -> None:
        for entry in self._entries():
            if is_mutable(key := read(self, "key", self.data, 3 * entry)) and not isinstance(key, enum.Enum):
                leave("copies a dict whose keys are objects")
            write(
                self, "copies", self.data, 3 * entry + 1, copied(read_keyed(self, None, self.data, 3 * entry + 1), memo)
            )

    @inline
    def __or__(self: Value, other: Value) -> Value:
        if not isinstance(other, dict):
            return NotImplemented
        Dict.update(made := self.copy(), other)
        return made

    def __ior__(self: Value, other: Value) -> Value:
        self.update(other)
        return self

    def __eq__(self: Value, other: Value) -> Value:
        if not isinstance(other, dict):
            return NotImplemented
        if type(self) is type(other) and type(self) is not dict and type(self) is not collections.defaultdict:
            leave("compares two Counters or OrderedDicts")
        return len(self) == len(other) and _same_values(self, other)

    @staticmethod
    @inline
    @consumes
    def fromkeys(keys: Value, value: Value = None) -> Value:
        made = new_dict(4)
        for key in keys:
            made[key] = value
        return made


def _same_values(a: Value, b: Value) -> bool:
    for key, value in a.items():
        if (other := b.get(key, ABSENT)) is ABSENT or not same(value, other):
            return False
    return True


@inline
def _hash_at(data: Value, entry: int) -> int:
    return load(int, data, 48 * entry + 40)


def _find(self: Value, key: Plain, hashed: int) -> int:
    mask = (size_of(self.table) >> 2) - 1
    at = 0 if mask < 0 else hashed * _SPREAD >> 32
    while True:
        entry = at if mask < 0 else cast(int, load(np.int32, self.table, 4 * (at & mask)))
        if entry < 0 or entry >= self.used:
            return -1
        if _hash_at(self.data, entry) == hashed and same(read(self, "key", self.data, 3 * entry), key):
            return entry
        at += 1


def _append(self: Untyped, hashed: int) -> int:
    writable(self)
    if 48 * self.used == size_of(self.data):
        _rebuild(self, 2 * self.length if self.length > 2 else 4)
    entry = self.used
    store(self.data, 48 * entry + 40, hashed)
    self.used, self.length = entry + 1, self.length + 1
    if size_of(self.table):
        _enter(self.table, hashed, entry)
    return entry


def _enter(table: Value, hashed: int, entry: int) -> None:
    at, mask = hashed * _SPREAD >> 32, (size_of(table) >> 2) - 1
    while load(np.int32, table, 4 * (at & mask)) >= 0:
        at += 1
    store(table, 4 * (at & mask), cast(np.int32, entry))


def _rebuild(self: Untyped, room: int) -> None:
    """Move the entries that remain to a block for `room` of them."""
    data, table, kept = slots(3 * room), raw(4 << (2 * room - 1).bit_length() if room > _SMALL else 0), 0
    for at in range(0, size_of(table), 8):
        store(table, at, -1)
    for entry in range(self.used):
        if (hashed := _hash_at(self.data, entry)) != _DELETED:
            copy_bytes(data, 48 * kept, self.data, 48 * entry, 48)
            if room > _SMALL:
                _enter(table, hashed, kept)
            kept += 1
    self.data, self.table, self.used = data, table, kept


def _delete(self: Untyped, entry: int) -> None:
    writable(self)
    erase(self.data, 3 * entry)
    erase(self.data, 3 * entry + 1)
    store(self.data, 48 * entry + 40, _DELETED)
    self.length -= 1


def _copy(self: Untyped, source: Untyped) -> None:
    self.length, self.used, self.data, self.table = source.length, source.used, source.data, source.table
    _rebuild(self, source.length)


@helper
@inline
def new_dict(room: Static, cls: Static = Dict) -> Value:
    made = new(cls)
    made.data, made.table = slots(3 * min(room or 2, _SMALL)), _NO_INDEX
    return made


@replaces(dict)
@inline
@consumes
def to_dict(other: Value = (), /, **named: Value) -> Value:
    made = new_dict(4)
    made.update(other, **named)
    return made


class View(Record):
    mapping: Value

    @inline
    def __len__(self: Value) -> int:
        return len(self.mapping)

    def __reversed__(self: Value) -> Value:
        return reversed(list(self))


class Keys(View):
    python = type({}.keys())

    @inline
    def __iter__(self: Value) -> Value:
        return self.mapping.__iter__()

    def __contains__(self: Value, key: Value) -> bool:
        return key in self.mapping

    def __and__(self: Value, other: Value) -> Value:
        if type(other) is set and len(self) <= len(other):
            return other.intersection(self)
        if isinstance(other, Keys) and len(other) > len(self):
            return {key for key in self if key in other}
        return {key for key in other if key in self}

    __rand__ = __and__

    def __or__(self: Value, other: Value) -> Value:
        (made := set(self.mapping)).update(other)
        return made

    def __sub__(self: Value, other: Value) -> Value:
        (made := set(self.mapping)).difference_update(other)
        return made

    def __rsub__(self: Value, other: Value) -> Value:
        (made := set(other)).difference_update(self)
        return made

    def __le__(self: Value, other: Value) -> bool:
        return all(key in other for key in self)

    def __ge__(self: Value, other: Value) -> bool:
        return all(key in self for key in other)

    def __eq__(self: Value, other: Value) -> Value:
        return (
            len(self) == len(other) and self <= other if isinstance(other, (Keys, set, frozenset)) else NotImplemented
        )


class Values(View):
    python = type({}.values())

    def __iter__(self: Value) -> Iterator[Value]:
        owner = self.mapping
        for entry in owner._entries():
            yield read_keyed(owner, None, owner.data, 3 * entry + 1)


class Items(View):
    python = type({}.items())

    def __iter__(self: Value) -> Iterator[Value]:
        owner = self.mapping
        for entry in owner._entries():
            yield read(owner, "key", owner.data, 3 * entry), read_keyed(owner, None, owner.data, 3 * entry + 1)


@models(collections.OrderedDict)
class OrderedDict(Dict):
    def move_to_end(self: Value, key: Value) -> None:
        self[key] = self.pop(key)


@replaces(collections.OrderedDict)
@inline
def new_ordered_dict(other: Value = (), /, **named: Value) -> Value:
    made = new_dict(4, OrderedDict)
    made.update(other, **named)
    return made


@models(collections.defaultdict)
class DefaultDict(Dict):
    maker: Block

    @staticmethod
    def contents(obj: Any) -> dict[Any, Any]:
        return {**Dict.contents(obj), "maker": [obj.default_factory]}

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        return *Dict.pack(obj), Slots([obj.default_factory])

    @staticmethod
    def unpack(obj: Any, *fields: Any) -> None:
        Dict.unpack(obj, *fields)
        obj.default_factory = fields[-1][0]

    def __missing__(self: Value, key: Value) -> Value:
        if (maker := read(self, "maker", self.maker, 0)) is None:
            raise KeyError
        self[key] = value = maker()
        return value


@replaces(collections.defaultdict)
@inline
def new_default_dict(maker: Value = None, other: Value = (), /, **named: Value) -> Value:
    made = new_dict(4, DefaultDict)
    made.maker = slots(1)
    write(made, "maker", made.maker, 0, maker)
    made.update(other, **named)
    return made


@models(collections.Counter)
class Counter(Dict):
    @inline
    def __missing__(self: Value, key: Value) -> int:
        return 0

    def __delitem__(self: Value, key: Value) -> None:
        self.pop(key, None)

    @specialised
    def _tally(self: Value, op: Static, other: Value) -> None:
        if isinstance(other, dict):
            for key, count in other.items():
                self[key] = op(self[key], count)
        else:
            for key in other:
                self[key] = op(self[key], 1)

    @inline
    def update(self: Value, other: Value = (), /, **named: Value) -> None:
        self._tally(operator.add, other)
        self._tally(operator.add, named)

    @inline
    def subtract(self: Value, other: Value = (), /, **named: Value) -> None:
        self._tally(operator.sub, other)
        self._tally(operator.sub, named)

    def total(self: Value) -> Value:
        return sum(self.values())

    def most_common(self: Value, n: Value = None) -> Value:
        return sorted(self.items(), key=lambda pair: pair[1], reverse=True)[: None if n is None else max(n, 0)]

    def elements(self: Value) -> Iterator[Value]:
        for key, count in self.items():
            for _ in range(count):
                yield key

    def _combined(self: Value, op: Static, other: Value) -> Value:
        (totals := self.copy())._tally(op, other)
        return new_counter({key: count for key, count in totals.items() if count > 0})

    def __add__(self: Value, other: Value) -> Value:
        return self._combined(operator.add, other) if type(other) is collections.Counter else NotImplemented

    def __sub__(self: Value, other: Value) -> Value:
        return self._combined(operator.sub, other) if type(other) is collections.Counter else NotImplemented

    def __or__(self: Value, other: Value) -> Value:
        leave("changes a Counter in place, or takes the union of two")

    __ior__ = __iadd__ = __isub__ = __or__


@replaces(collections.Counter)
@inline
@consumes
def new_counter(other: Value = (), /, **named: Value) -> Value:
    made = new_dict(4, Counter)
    made.update(other, **named)
    return made


# What a user's class gets from `collections.abc`, whose own source Python does not keep.


@replaces(collections.abc.Mapping.keys, collections.abc.KeysView)
def mapping_keys(self: Value) -> Value:
    return self.keys() if isinstance(self, dict) else list(self)


@replaces(collections.abc.Mapping.values, collections.abc.ValuesView)
def mapping_values(self: Value) -> Value:
    return [self[key] for key in self]


@replaces(collections.abc.Mapping.items, collections.abc.ItemsView)
def mapping_items(self: Value) -> Value:
    return [(key, self[key]) for key in self]


@replaces(collections.abc.Mapping.get)
def mapping_get(self: Value, key: Value, default: Value = None) -> Value:
    try:
        return self[key]
    except KeyError:
        return default


@replaces(collections.abc.Mapping.__contains__)
def mapping_contains(self: Value, key: Value) -> bool:
    return mapping_get(self, key, ABSENT) is not ABSENT


REPLACEMENTS[id(collections.abc.Sequence.__iter__)] = HELPERS["by_index"]
