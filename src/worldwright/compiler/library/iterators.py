"""`itertools`."""

import itertools
import operator
from collections.abc import Iterator
from typing import Any

from worldwright.compiler.intrinsics import clone, each, fields, is_constant, is_fixed, make, new, writable
from worldwright.compiler.library.builtins import pullable
from worldwright.compiler.library.numbers import as_index
from worldwright.compiler.library.objects import ABSENT, same
from worldwright.compiler.library.tuples import indexable, indices
from worldwright.compiler.models import Container, Record, Static, Value, any_number, inline, models, replaces

TRUSTED_BY_COMPILER = True


@models(itertools.count)
class Count(Container):
    value: int
    step: int

    @staticmethod
    def accepts(obj: Any) -> bool:
        return all(part.strip(" -").isdigit() and len(part) < 18 for part in repr(obj)[6:-1].split(","))

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        return (*map(int, repr(obj)[6:-1].split(",")), 1)[:2]

    @classmethod
    def blank(cls) -> Any:
        return None

    @staticmethod
    def unpack(obj: Any, *fields: Any) -> Any:
        return itertools.count(*fields)

    def __next__(self: Value) -> int:
        writable(self)
        self.value += self.step
        return self.value - self.step

    @inline
    def __copy__(self: Value) -> Value:
        return clone(self)

    def _deepen(self: Value, memo: Value) -> None:
        pass


@replaces(itertools.count)
@inline
def count(start: Value = 0, step: Value = 1) -> Value:
    made = new(Count)
    made.value, made.step = start, step
    return made


class Repeat(Record):
    item: Value

    @inline
    def __next__(self: Value) -> Value:
        return self.item


@replaces(itertools.repeat)
@inline
def repeat(item: Value, times: Value = None) -> Value:
    return make(Repeat, item) if times is None else (item for _ in range(times))


@replaces(itertools.cycle)
def cycle(items: Value) -> Iterator[Value]:
    kept = list(items)
    while kept:
        yield from kept


@replaces(itertools.chain)
@any_number
def chain(*iterables: Value) -> Iterator[Value]:
    for items in iterables:
        yield from items


@models(itertools.chain)
class Chain:
    @staticmethod
    def from_iterable(iterables: Value) -> Iterator[Value]:
        for items in iterables:
            yield from items


@replaces(itertools.product)
@inline
@any_number
def product(*iterables: Value, repeat: Static = 1) -> Value:
    if is_fixed(iterables) and is_constant(repeat) and len(iterables) * repeat <= 4:
        return _nested(each(_frozen, iterables) * repeat, ())
    return _odometer([list(items) for items in iterables] * repeat)


@inline
def _frozen(items: Value) -> Value:
    return items if isinstance(items, tuple | range) else list(items)


def _nested(pools: Value, chosen: Value) -> Iterator[Value]:
    if not pools:
        yield chosen
    else:
        for item in pools[0]:
            yield from _nested(pools[1:], (*chosen, item))


def _odometer(pools: Value) -> Iterator[Value]:
    total = 1
    for pool in pools:
        total *= len(pool)
    for number in range(total):
        chosen, rest = [], number
        for pool in reversed(pools):
            rest, at = divmod(rest, len(pool))
            chosen.append(pool[at])
        yield tuple(chosen[::-1])


@inline
def _picked(pool: Value, chosen: Value, r: Static) -> Value:
    if is_constant(r) and r <= 8:
        return each(lambda at: pool[chosen[at]], indices(r))
    return tuple([pool[chosen[at]] for at in range(r)])


def _choices(items: Value, r: Static, gap: int) -> Iterator[Value]:
    """Rising indices, each at least `gap` above the last."""
    pool, size = _frozen(items), as_index(r)
    if size < 0:
        raise ValueError
    chosen = [gap * at for at in range(size)]
    while not size or chosen[-1] < len(pool):
        yield _picked(pool, chosen, r)
        at = size - 1
        while at >= 0 and chosen[at] == len(pool) - 1 - gap * (size - 1 - at):
            at -= 1
        if at < 0:
            return
        chosen[at] += 1
        for later in range(at + 1, size):
            chosen[later] = chosen[later - 1] + gap


@replaces(itertools.combinations)
@inline
def combinations(iterable: Value, r: Static) -> Value:
    return _choices(iterable, r, 1)


@replaces(itertools.combinations_with_replacement)
@inline
def combinations_with_replacement(iterable: Value, r: Static) -> Value:
    return _choices(iterable, r, 0)


@replaces(itertools.permutations)
def permutations(iterable: Value, r: Static = None) -> Iterator[Value]:
    pool = _frozen(iterable)
    size, order = len(pool) if r is None else r, list(range(len(pool)))
    if size < 0:
        raise ValueError
    while size <= len(pool):
        yield _picked(pool, order, size)
        order[size:] = order[size:][::-1]  # the last order with this beginning; then take the next
        at, other = len(order) - 2, len(order) - 1
        while at >= 0 and order[at] > order[at + 1]:
            at -= 1
        if at < 0:
            return
        while order[other] < order[at]:
            other -= 1
        order[at], order[other] = order[other], order[at]
        order[at + 1 :] = order[at + 1 :][::-1]


@replaces(itertools.accumulate)
def accumulate(iterable: Value, func: Value = None, *, initial: Value = None) -> Iterator[Value]:
    total = ABSENT if initial is None else initial
    if initial is not None:
        yield initial
    for item in iterable:
        total = item if total is ABSENT else (operator.add if func is None else func)(total, item)
        yield total


@replaces(itertools.islice)
def islice(items: Value, first: Value, *rest: Value) -> Iterator[Value]:
    start, stop, step = fields(slice(first, *rest))
    start, step, at = start or 0, 1 if step is None else step, 0
    if start < 0 or step < 1 or (stop is not None and stop < 0):
        raise ValueError
    if stop is None or stop > 0 or start > 0:
        for item in items:
            if at >= start and (at - start) % step == 0 and (stop is None or at < stop):
                yield item
            at += 1
            if stop is not None and at >= stop and at >= start:
                return


@replaces(itertools.pairwise)
def pairwise(items: Value) -> Iterator[Value]:
    before = ABSENT
    for item in items:
        if before is not ABSENT:
            yield before, item
        before = item


@replaces(itertools.starmap)
def starmap(function: Value, items: Value) -> Iterator[Value]:
    for item in items:
        yield function(*item)


@replaces(itertools.zip_longest)
def zip_longest(*iterables: Value, fillvalue: Value = None) -> Iterator[Value]:
    pools = each(indexable, iterables)
    for at in range(max(each(len, pools), default=0)):
        yield each(lambda pool: pool[at] if at < len(pool) else fillvalue, pools)


@replaces(itertools.takewhile)
def takewhile(test: Value, items: Value) -> Iterator[Value]:
    for item in items:
        if not test(item):
            return
        yield item


@replaces(itertools.dropwhile)
def dropwhile(test: Value, items: Value) -> Iterator[Value]:
    dropping = True
    for item in items:
        if not (dropping := dropping and bool(test(item))):
            yield item


@replaces(itertools.filterfalse)
def filterfalse(test: Value, items: Value) -> Iterator[Value]:
    for item in items:
        if not (item if test is None else test(item)):
            yield item


@replaces(itertools.compress)
def compress(data: Value, selectors: Value) -> Iterator[Value]:
    for item, chosen in zip(data, pullable(selectors), strict=False):
        if chosen:
            yield item


@replaces(itertools.groupby)
def groupby(iterable: Value, key: Value = None) -> Iterator[Value]:
    groups: list[Value] = []
    for item in iterable:
        own = item if key is None else key(item)
        if not groups or not same(groups[-1][0], own):
            groups.append((own, []))
        groups[-1][1].append(item)
    for own, group in groups:
        yield own, iter(group)
