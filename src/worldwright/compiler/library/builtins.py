"""The built-in functions that reduce or wrap an iterable, and those that reach outside."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import (
    defines,
    each,
    is_fixed,
    is_generator,
    is_instance,
    leave,
    new,
    outside,
    read,
    slots,
    writable,
    write,
)
from worldwright.compiler.library.numbers import as_index, is_finite
from worldwright.compiler.library.objects import ABSENT
from worldwright.compiler.library.tuples import SEQUENCES
from worldwright.compiler.models import (
    Block,
    Container,
    Slots,
    Static,
    Value,
    any_number,
    consumes,
    inline,
    models,
    replaces,
    specialised,
)

TRUSTED_BY_COMPILER = True
_COMPENSATES = sys.version_info >= (3, 12)  # `sum` then adds Python's floats by Neumaier's method


@replaces(sum)
@consumes
def total(items: Value, /, start: Value = 0) -> Value:
    error, exact = 0.0, _COMPENSATES and (type(start) is int or type(start) is float)
    for item in items:
        before, start = start, start + item
        if _COMPENSATES and exact:
            if type(before) is float and type(item) is float:
                error += (before - start) + item if abs(before) >= abs(item) else (item - start) + before
            elif not isinstance(item, int) and type(item) is not float:
                start, error, exact = _compensated(before, error) + item, 0.0, False
    return _compensated(start, error) if _COMPENSATES else start


@inline
def _compensated(value: Value, error: float) -> Value:
    return value + error if type(value) is float and error and is_finite(error) else value


@replaces(any)
@consumes
def any_of(items: Value) -> bool:
    for item in items:
        if item:
            return True
    return False


@replaces(all)
@consumes
def all_of(items: Value) -> bool:
    for item in items:
        if not item:
            return False
    return True


def _extreme(items: Value, key: Value, default: Value, largest: Static) -> Value:
    best = best_key = ABSENT
    for item in items:
        own = item if key is None else key(item)
        if best_key is ABSENT or (own > best_key if largest else own < best_key):
            best, best_key = item, own
    if best is not ABSENT:
        return best
    if default is ABSENT:
        raise ValueError
    return default


@replaces(max)
@inline
@any_number
def largest(*items: Value, key: Value = None, default: Value = ABSENT) -> Value:
    if is_fixed(items) and len(items) == 2 and key is None:
        return items[1] if items[1] > items[0] else items[0]
    return _extreme(items[0] if is_fixed(items) and len(items) == 1 else items, key, default, True)


@replaces(min)
@inline
@any_number
def smallest(*items: Value, key: Value = None, default: Value = ABSENT) -> Value:
    if is_fixed(items) and len(items) == 2 and key is None:
        return items[1] if items[1] < items[0] else items[0]
    return _extreme(items[0] if is_fixed(items) and len(items) == 1 else items, key, default, False)


@replaces(enumerate)
@consumes
def enumerated(iterable: Value, start: Value = 0) -> Iterator[Value]:
    number = as_index(start)
    for item in iterable:
        yield number, item
        number += 1


@replaces(reversed)
@inline
def reverse(items: Value) -> Value:
    return items.__reversed__() if defines(items, "__reversed__") else _backwards(items)


def _backwards(items: Value) -> Iterator[Value]:
    for at in range(len(items) - 1, -1, -1):
        yield items[at]


@inline
def pullable(items: Value) -> Value:
    """Something that `pull` can take items from. Only one generator can run at a time, so others are run first."""
    return items if isinstance(items, SEQUENCES) or defines(items, "__next__") else list(items)


@inline
def pull(source: Value, at: int) -> Value:
    if defines(source, "__next__"):
        return source.__next__()
    if at >= len(source):
        raise StopIteration
    return source[at]


@replaces(zip)
@inline
@any_number
def zipped(*iterables: Value, strict: Value = False) -> Value:
    if not is_fixed(iterables):
        return _transposed([pullable(row) for row in iterables], strict)
    return _in_step(iterables[0], each(pullable, iterables[1:]), strict) if iterables else ()


def _in_step(first: Value, others: Value, strict: Value) -> Iterator[Value]:
    at = 0
    for item in first:
        try:
            rest = each(lambda source: pull(source, at), others)
        except StopIteration:
            if strict:
                raise ValueError from None
            return
        yield item, *rest
        at += 1
    for source in others if strict else ():
        if len(source) != at:
            raise ValueError


def _transposed(rows: Value, strict: Value) -> Iterator[Value]:
    length = min([len(row) for row in rows], default=0)
    if strict and any(len(row) != length for row in rows):
        leave("zips sequences of different lengths")
    for at in range(length):
        yield tuple([row[at] for row in rows])


@replaces(map)
def mapped(function: Value, first: Value, *others: Value) -> Iterator[Value]:
    for item in zip(first, *others) if others else first:
        yield function(*item) if others else function(item)


@replaces(filter)
def filtered(function: Value, items: Value) -> Iterator[Value]:
    for item in items:
        if item if function is None else function(item):
            yield item


@models(type(iter([])))
class SequenceIterator(Container):
    at: int
    data: Block

    @staticmethod
    def contents(obj: Any) -> dict[Any, Any]:
        return {"sequence": obj.__reduce__()[1]}

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        _, sequence, *at = obj.__reduce__()
        return at[0] if at else 2**62, Slots(list(sequence))

    @classmethod
    def blank(cls) -> Any:
        return None

    @staticmethod
    def unpack(obj: Any, *fields: Any) -> Any:
        at, (sequence,) = fields
        made: Any = iter(sequence if type(sequence) is list else list(sequence))
        made.__setstate__(at)
        return made

    def __next__(self: Value) -> Value:
        writable(self)
        at, self.at = self.at, 2**62  # one that has run out stays so
        item = pull(read(self, "sequence", self.data, 0), at)
        self.at = at + 1
        return item


@replaces(iter)
@inline
def iterator(items: Value) -> Value:
    if defines(items, "__next__"):
        return items
    if not isinstance(items, SEQUENCES):
        return items.__iter__() if is_instance(items) and defines(items, "__iter__") else _each_of(items)
    made = new(SequenceIterator)
    made.data = slots(1)
    write(made, "sequence", made.data, 0, items)
    return made


def _each_of(items: Value) -> Iterator[Value]:
    yield from items


@replaces(next)
@specialised
def next_item(items: Value, default: Value = ABSENT) -> Value:
    if not defines(items, "__next__") and not is_generator(items):
        raise TypeError
    for item in items:
        return item
    if default is ABSENT:
        raise StopIteration
    return default


@replaces(print)
@inline
def printing(*values: Value, **options: Value) -> None:
    leave("prints. Put it under a flag that is off while training")


@replaces(open, input, np.load, np.save, np.savez, np.loadtxt, np.savetxt, "pandas.read_csv", "pandas.read_parquet")
@inline
def opening(*values: Value, **options: Value) -> None:
    outside("reads or writes a file. Load what it needs in __init__, and report through `info`")
