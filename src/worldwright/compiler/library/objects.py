"""What holds for objects of every kind: equality and hashes, cells, enums, dataclasses, and copies."""

import copy
import dataclasses
import enum
import functools
import operator
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import (
    address,
    alike,
    attribute_names,
    block_of,
    clone,
    decayed,
    defines,
    each,
    fields,
    fold,
    is_constant,
    is_fixed,
    is_instance,
    is_mutable,
    keyword_names,
    keywords_of,
    leave,
    load,
    make,
    new,
    own_attribute,
    read,
    root,
    slots,
    store,
    typed,
    writable,
    write,
)
from worldwright.compiler.kinds import IDENTITY
from worldwright.compiler.library.numbers import FLOATS, as_index
from worldwright.compiler.models import (
    EMPTY,
    Block,
    Container,
    Plain,
    Record,
    Slots,
    Static,
    Symbol,
    Unsupported,
    Value,
    helper,
    inline,
    models,
    replaces,
    resolves,
    specialised,
)

TRUSTED_BY_COMPILER = True
ABSENT = type("Absent", (), {"__slots__": ()})  # a class is the only value of its kind, so it costs nothing
_HASH_OF_NONE = Symbol("value:hash of None")
resolves("value")(lambda name: hash(None))  # an address, before Python 3.12
_UNCHANGING = (type(None), int, float, str, bytes, np.generic, type, types.FunctionType, enum.Enum, range, np.dtype)


@inline
def same(a: Value, b: Value) -> bool:
    """How containers compare their items: by identity first."""
    if isinstance(a, FLOATS) and isinstance(b, FLOATS):
        if a != a and b != b:
            leave("looks for NaN in a container")
    elif is_mutable(a) and a is b:
        return True
    return bool(a == b)


@replaces(hash)
@specialised
def hash_of(value: Plain) -> int:
    if value is None:
        return address(_HASH_OF_NONE)
    if isinstance(value, enum.Enum) and type(value).__hash__ is enum.Enum.__hash__:
        return hash_of(value._name_)
    if defines(value, "__hash__"):
        return -2 if (hashed := as_index(value.__hash__())) == -1 else hashed
    if isinstance(value, int | float | str):
        return hash_of(decayed(value))
    if is_constant(value) and not is_mutable(value) and callable(value):
        return fold(_boxed_hash, value)[0]
    if not is_mutable(value) or type(value).__hash__ is not object.__hash__:
        leave("uses a key whose hash is not compiled")
    if (known := own_attribute(value, IDENTITY, None)) is not None:
        return known
    root().identities += 1
    object.__setattr__(value, IDENTITY, root().identities)
    return root().identities


def _boxed_hash(value: Any) -> list[int]:
    """It is an address, so it must be data and not a part of the cached code."""
    return [hash(value)]


@helper
def attribute_or(fallback: Value, name: Value, default: Value) -> Value:
    try:
        return fallback(name)
    except AttributeError:
        return default


@helper
@inline
def row_copy(name: Static) -> Value:
    return getattr(root(), name)


@models(types.CellType)
class Cell(Container):
    """A variable that a nested function shares."""

    data: Block

    @staticmethod
    def contents(obj: Any) -> dict[Any, Any]:
        return {"item": Cell.pack(obj)[0].values}

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        return (Slots([EMPTY if obj == types.CellType() else obj.cell_contents]),)

    @staticmethod
    def unpack(obj: Any, *fields: Any) -> None:
        if fields[0][0] is not EMPTY:
            obj.cell_contents = fields[0][0]


@helper
@inline
def new_cell() -> Value:
    cell = new(Cell)
    cell.data = slots(1)
    return cell


@helper
def cell_value(cell: Value) -> Value:
    return read(cell, "item", cell.data, 0)


@helper
def set_cell(cell: Value, value: Value) -> None:
    writable(cell)
    write(cell, "item", cell.data, 0, value)


@helper
@inline
def spend_token(token: Value) -> None:
    if load(int, token, 0):
        leave("uses a generator or an iterator a second time, which is not compiled. Make a list of it")
    store(token, 0, 1)


def _members(cls: Any) -> tuple[Any, ...]:
    if not issubclass(cls, enum.Enum):
        raise Unsupported(f"iterates over or indexes the class {cls.__name__}")
    return tuple(cls)


@models(type)
class Class:
    """What an enum's class can do."""

    @inline
    def __iter__(self: Static) -> Value:
        return fold(_members, self)

    @inline
    def __len__(self: Static) -> int:
        return len(fold(_members, self))

    @inline
    def __getitem__(self: Static, name: Value) -> Value:
        if not issubclass(self, enum.Enum):
            return self  # as in list[int], which only annotations and casts use
        for member in self:
            if member.name == name:
                return member
        leave("names no member of the enum")

    @inline
    def __or__(self: Static, other: Static) -> Value:
        return fold(operator.or_, self, other)


@helper
def enum_member(cls: Static, value: Value) -> Value:
    if type(value) is cls:
        return value
    if issubclass(cls, enum.Flag):
        return (
            combinations[value] if 0 <= value < len(combinations := fold(_combinations, cls)) else leave("makes a flag")
        )
    for member in cls:
        if member.value == value:
            return member
    if cls._missing_.__func__ is not enum.Enum._missing_.__func__:
        leave("asks an enum for a value that it lacks")
    raise ValueError


def _combinations(cls: Any) -> tuple[Any, ...]:
    """Every value of a class of flags."""
    every = functools.reduce(operator.or_, (member.value for member in cls), 0)
    if every > 255 or every & (every + 1) or issubclass(cls, int):
        raise Unsupported(f"combines the flags of {cls.__name__}, which are more than eight, have gaps or are integers")
    return tuple(map(cls, range(every + 1)))


def _of_flags(op: Any) -> None:
    @replaces(getattr(enum.Flag, f"__{op.__name__.strip('_')}__"))
    def combined(self: Value, other: Value) -> Value:
        return type(self)(op(self.value, other.value)) if type(other) is type(self) else NotImplemented


for _op in (operator.or_, operator.and_, operator.xor):
    _of_flags(_op)


@replaces(enum.Flag.__invert__)
def other_flags(self: Value) -> Value:
    return type(self)(len(fold(_combinations, type(self))) - 1 - self.value)


def _field_names(cls: Any, purpose: str = "") -> tuple[str, ...]:
    def wanted(field: dataclasses.Field[Any]) -> bool:
        by_hash = field.compare if field.hash is None else field.hash
        return {"": True, "init": field.init, "__hash__": by_hash}.get(purpose, field.compare)

    return tuple(field.name for field in dataclasses.fields(cls) if wanted(field))


@inline
def _field_values(obj: Value, purpose: Static) -> Value:
    return each(lambda name: getattr(obj, name), fold(_field_names, type(obj), purpose))


@helper
@specialised
def dataclass_method(name: Static, obj: Value, other: Value = None) -> Value:
    if name == "__hash__":
        return hash(_field_values(obj, name))
    if type(other) is not type(obj):
        return NotImplemented
    return getattr(operator, name)(_field_values(obj, name), _field_values(other, name))


@replaces(dataclasses.astuple)
@specialised
def astuple(obj: Value) -> Value:
    return each(_only_plain, _field_values(obj, ""))


@replaces(dataclasses.asdict)
@specialised
def asdict(obj: Value) -> Value:
    made = {}
    for name in fold(_field_names, type(obj)):
        made[name] = _only_plain(getattr(obj, name))
    return made


def _only_plain(value: Value) -> Value:
    return value if isinstance(value, _UNCHANGING) else leave("converts a dataclass that holds more than numbers")


@replaces(dataclasses.replace)
@inline
def replace(obj: Value, /, **changes: Value) -> Value:
    names = fold(_field_names, type(obj), "init")
    kept = keywords_of(names, each(lambda name: changes[name] if name in changes else getattr(obj, name), names))
    for name in changes:
        if name not in names:
            raise TypeError
    return type(obj)(**kept)


@replaces(copy.copy)
@specialised
def shallow_copy(value: Value) -> Value:
    if defines(value, "__copy__"):
        return value.__copy__()
    if isinstance(value, (*_UNCHANGING, tuple)):
        return value
    return _cloned(value)


@inline
def _cloned(value: Value) -> Value:
    if not is_instance(value) or defines(value, "__reduce__") or defines(value, "__getstate__"):
        leave("copies an object whose copying is not compiled")
    return clone(value)


@replaces(copy.deepcopy)
@inline
def deep_copy(value: Value) -> Value:
    return copied(value, {})


@specialised
def copied(value: Value, memo: Value) -> Value:
    """`memo` holds the copies that have been made, by their originals' addresses."""
    if isinstance(value, _UNCHANGING):
        return value
    if isinstance(value, tuple):
        if not is_fixed(value):
            return tuple([copied(item, memo) for item in value])
        items = each(lambda item: copied(item, memo), value)
        return items if type(value) is tuple else make(type(value), *items)
    if not is_mutable(value):
        return value.__deepcopy__(memo)
    if (known := memo.get(address(value))) is not None:
        return typed(known, value)
    if is_instance(value) and defines(value, "__deepcopy__"):
        leave("copies an object that has its own __deepcopy__")
    made = _cloned(value) if is_instance(value) else value.__copy__()
    memo[address(value)] = block_of(made)
    if not is_instance(value):
        made._deepen(memo)
    else:
        for name in attribute_names(value):
            if (part := own_attribute(value, name, ABSENT)) is not ABSENT:
                object.__setattr__(made, name, copied(part, memo))
    return typed(block_of(made), value) if is_instance(value) else alike(made, value)


@models("kwargs")
class Keywords(Record):
    """`**kwargs`, whose names are known while compiling."""

    @inline
    def keys(self: Value) -> Value:
        return keyword_names(self)

    __iter__ = keys

    @inline
    def values(self: Value) -> Value:
        return fields(self)

    @inline
    def items(self: Value) -> Value:
        return each(lambda name, value: (name, value), keyword_names(self), fields(self))

    @inline
    def __len__(self: Value) -> int:
        return len(fields(self))

    @inline
    def __contains__(self: Value, name: Value) -> bool:
        return name in keyword_names(self)

    @inline
    def get(self: Value, name: Value, default: Value = None) -> Value:
        for own, value in self.items():
            if own == name:
                return value
        return default

    @inline
    def __getitem__(self: Value, name: Value) -> Value:
        if (value := self.get(name, ABSENT)) is ABSENT:
            raise KeyError
        return value


@helper
def drain(iterator: Value) -> Iterator[Value]:
    while True:
        try:
            item = iterator.__next__()
        except StopIteration:
            return
        yield item


@helper
def by_index(sequence: Value) -> Iterator[Value]:
    index = 0
    while True:
        try:
            item = sequence[index]
        except IndexError:
            return
        yield item
        index += 1


@helper
def search(items: Value, wanted: Value) -> bool:
    for item in items:
        if same(item, wanted):
            return True
    return False
