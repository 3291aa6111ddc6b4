"""`heapq`, `bisect`, `operator`, `functools`, `contextlib`, `statistics`, `textwrap`, `time` and `logging`."""

import bisect
import contextlib
import functools
import heapq
import logging
import math
import operator
import statistics
import textwrap
import time
import warnings
from typing import Any

from worldwright.compiler.intrinsics import each, exchange, fold, keywords_of, leave, make, writable
from worldwright.compiler.library.objects import ABSENT
from worldwright.compiler.models import Record, Static, Untyped, Value, inline, models, replaces, replaces_wrappers

TRUSTED_BY_COMPILER = True


def _rise(heap: Value, top: int, at: int) -> None:
    """Move an item towards the root, but no further than `top`."""
    while at > top and heap[at] < heap[parent := (at - 1) >> 1]:
        _swap(heap, at, parent)
        at = parent


def _sink(heap: Value, top: int) -> None:
    """As `heapq` does it, which decides ties: down to a leaf along the smaller children, then back up."""
    at = top
    while (child := 2 * at + 1) < len(heap):
        child += child + 1 < len(heap) and not heap[child] < heap[child + 1]
        _swap(heap, at, child)
        at = child
    _rise(heap, top, at)


def _swap(heap: Untyped, i: int, j: int) -> None:
    if type(heap) is not list or i >= len(heap) or j >= len(heap):
        leave("changes a heap while it is being compared")
    writable(heap)
    exchange(heap.data, i, j)


@replaces(heapq.heappush)
def heappush(heap: Value, item: Value) -> None:
    heap.append(item)
    _rise(heap, 0, len(heap) - 1)


@replaces(heapq.heapreplace)
def heapreplace(heap: Value, item: Value) -> Value:
    smallest, heap[0] = heap[0], item
    _sink(heap, 0)
    return smallest


@replaces(heapq.heappop)
def heappop(heap: Value) -> Value:
    last = heap.pop()
    return heapreplace(heap, last) if heap else last


@replaces(heapq.heappushpop)
def heappushpop(heap: Value, item: Value) -> Value:
    return heapreplace(heap, item) if heap and heap[0] < item else item


@replaces(heapq.heapify)
def heapify(heap: Value) -> None:
    for at in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, at)


@replaces(heapq.nsmallest)
def nsmallest(n: Value, iterable: Value, key: Value = None) -> Value:
    return sorted(iterable, key=key)[: max(n, 0)]


@replaces(heapq.nlargest)
def nlargest(n: Value, iterable: Value, key: Value = None) -> Value:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


def _bisect(items: Value, x: Value, lo: Value, hi: Value, key: Value, right: Static) -> int:
    low, high = operator.index(lo), len(items) if hi is None else operator.index(hi)
    if low < 0:
        raise ValueError
    while low < high:
        middle = (low + high) // 2
        own = items[middle] if key is None else key(items[middle])
        if (not x < own) if right else own < x:
            low = middle + 1
        else:
            high = middle
    return low


@replaces(bisect.bisect_left)
@inline
def bisect_left(a: Value, x: Value, lo: Value = 0, hi: Value = None, *, key: Value = None) -> int:
    return _bisect(a, x, lo, hi, key, False)


@replaces(bisect.bisect_right)
@inline
def bisect_right(a: Value, x: Value, lo: Value = 0, hi: Value = None, *, key: Value = None) -> int:
    return _bisect(a, x, lo, hi, key, True)


@replaces(bisect.insort_left)
def insort_left(a: Value, x: Value, lo: Value = 0, hi: Value = None, *, key: Value = None) -> None:
    a.insert(_bisect(a, x if key is None else key(x), lo, hi, key, False), x)


@replaces(bisect.insort_right)
def insort_right(a: Value, x: Value, lo: Value = 0, hi: Value = None, *, key: Value = None) -> None:
    a.insert(_bisect(a, x if key is None else key(x), lo, hi, key, True), x)


@replaces(functools.reduce)
def reduce(function: Value, items: Value, initial: Value = ABSENT) -> Value:
    for item in items:
        initial = item if initial is ABSENT else function(initial, item)
    if initial is ABSENT:
        raise TypeError
    return initial


@models(functools.partial)
class Partial(Record):
    func: Value
    args: Value
    names: Value
    values: Value

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        return obj.func, obj.args, tuple(obj.keywords), tuple(obj.keywords.values())

    @classmethod
    def unpack(cls, *fields: Any) -> Any:
        function, arguments, names, values = fields
        return functools.partial(function, *arguments, **dict(zip(names, values, strict=True)))

    @inline
    def __call__(self: Value, /, *arguments: Value, **keywords: Value) -> Value:
        return self.func(*self.args, *arguments, **keywords_of(self.names, self.values), **keywords)


@replaces(functools.partial)
@inline
def partial(function: Value, /, *arguments: Value, **keywords: Value) -> Value:
    return make(Partial, function, arguments, keywords.keys(), keywords.values())


@models("generator context")
class GeneratorContext(Record):
    generator: Value


@replaces_wrappers(contextlib.contextmanager)
@inline
def generator_context(function: Static, /, *arguments: Value, **keywords: Value) -> Value:
    return make(GeneratorContext, function.__wrapped__(*arguments, **keywords))


@replaces_wrappers(functools.singledispatch)
@inline
def single_dispatch(function: Static, first: Value, /, *arguments: Value, **keywords: Value) -> Value:
    return fold(function.dispatch, type(first))(first, *arguments, **keywords)


@replaces(textwrap.dedent)
@inline
def dedent(text: Static) -> str:
    return fold(textwrap.dedent, text)


@replaces(operator.itemgetter)
@inline
def itemgetter(*keys: Static) -> Value:
    return lambda obj: obj[keys[0]] if len(keys) == 1 else each(lambda key: obj[key], keys)


@replaces(operator.attrgetter)
@inline
def attrgetter(*names: Static) -> Value:
    return lambda obj: getattr(obj, names[0]) if len(names) == 1 else each(lambda name: getattr(obj, name), names)


@replaces(operator.getitem)
@inline
def getitem(items: Value, index: Value) -> Value:
    return items[index]


@replaces(operator.not_)
@inline
def negation(value: Value) -> bool:
    return not value


@replaces(statistics.fmean)
def fmean(data: Value) -> float:
    values = list(data)
    return math.fsum(values) / len(values) if values else leave("takes the mean of nothing")


@replaces(statistics.mean)
def mean(data: Value) -> Value:
    """Python's is exact, so that of floats agrees to rounding."""
    values = list(data)
    if not values or any(type(value) is not int and type(value) is not float for value in values):
        leave("takes statistics.mean of nothing, or of NumPy's numbers")
    if type(whole := sum(values)) is int:
        return whole / len(values) if whole % len(values) else whole // len(values)
    rough = math.fsum(values) / len(values)
    return rough + math.fsum(values + [-rough] * len(values)) / len(values)


@replaces(time.time, time.perf_counter, time.monotonic, time.sleep)
@inline
def clock(*arguments: Value) -> Value:
    """Only a step that does so leaves: Gymnasium's `RecordEpisodeStatistics` reads it as an episode ends."""
    leave("uses the clock. Do that once in an episode, or outside the class")


def _logging(level: int) -> Any:
    @inline
    def log(self: Static, *arguments: Value, **options: Value) -> None:
        if fold(logging.Logger.isEnabledFor, self, level):
            leave("writes to a log. Set its level higher while training")

    return log


@models(logging.Logger, logging.RootLogger)
class Logger:
    debug, info, warning, error = map(_logging, [logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR])


@replaces(logging.debug)
@inline
def debug(*arguments: Value, **options: Value) -> None:
    logging.root.debug(None)


@replaces(logging.info)
@inline
def info(*arguments: Value, **options: Value) -> None:
    logging.root.info(None)


@replaces(warnings.warn, logging.warning, logging.error)
@inline
def warn(*arguments: Value, **options: Value) -> None:
    leave("gives a warning")
