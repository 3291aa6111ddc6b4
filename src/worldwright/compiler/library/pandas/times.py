"""pandas' times, without a zone."""

import datetime
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import fold, leave, make, model_of
from worldwright.compiler.library.numbers import INTEGERS, checked_product
from worldwright.compiler.library.pandas._classes import pandas, subclass
from worldwright.compiler.library.times import Duration, calendar_field, clock_field
from worldwright.compiler.models import Record, Static, Unsupported, Value, inline, models, replaces, specialised

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = True
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def _time_class(base: type, unit: str) -> type:
    return subclass(base, unit=unit, per_second=_PER_SECOND[unit])


@models("pandas.Timestamp")
class Timestamp(Record):
    ticks: int

    @classmethod
    def model_for(cls, obj: Any) -> "type[Record] | None":
        return None if obj.tz else _time_class(cls, obj.unit)

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        return (int(obj.asm8.view(np.int64)),)

    @classmethod
    def unpack(cls, *fields: Any) -> Any:
        return pandas().Timestamp(np.datetime64(fields[0], cls.unit))

    second, minute, hour = clock_field(1, 60), clock_field(60, 60), clock_field(3600, 24)
    dayofweek = day_of_week = clock_field(86400, 7, 3)
    year, month, day, dayofyear = map(calendar_field, range(4))
    day_of_year = dayofyear

    def weekday(self: Value) -> int:
        return self.dayofweek

    def __add__(self: Value, other: Value) -> Value:
        if not isinstance(other, (Duration, Timedelta)):
            return NotImplemented
        cls = fold(_finer, self.unit, other.unit)
        ticks = self.ticks * (cls.per_second // self.per_second) + other.ticks * (cls.per_second // other.per_second)
        return make(cls, ticks)

    __radd__ = __add__

    def __sub__(self: Value, other: Value) -> Value:
        return (
            self + make(model_of(other), -other.ticks) if isinstance(other, (Duration, Timedelta)) else NotImplemented
        )

    def date(self: Value) -> Value:
        return datetime.date(self.year, self.month, self.day)

    @property
    def quarter(self: Value) -> int:
        return (self.month + 2) // 3


def _finer(*units: str) -> type:
    return _time_class(Timestamp, max(units, key=_PER_SECOND.__getitem__))


@models("pandas.Timedelta")
class Timedelta(Record):
    """It can only be added to a Timestamp."""

    ticks: int

    @classmethod
    def model_for(cls, obj: Any) -> "type[Record] | None":
        return _time_class(cls, obj.unit)

    pack = staticmethod(Timestamp.pack)

    @classmethod
    def unpack(cls, *fields: Any) -> Any:
        return pandas().Timedelta(np.timedelta64(fields[0], cls.unit))


@replaces("pandas.Timedelta")
@inline
def new_timedelta(*value: Static, **parts: Value) -> Value:
    if value:
        return fold(_made, "Timedelta", value, parts.keys(), parts.values())
    cls = model_of(fold(_made, "Timedelta", (), parts.keys(), (1,) * len(parts)))
    return _of_microseconds(cls, datetime.timedelta(**parts).ticks)


@replaces("pandas.Timestamp")
@inline
def new_timestamp(*value: Value, **parts: Value) -> Value:
    if len(value) == 1:
        return fold(_made, "Timestamp", value, parts.keys(), parts.values())
    cls = model_of(fold(_made, "Timestamp", (2000, 1, 1), (), ()))
    return _of_microseconds(cls, datetime.datetime(*value, **parts).ticks)


def _of_microseconds(cls: Static, count: int) -> Value:
    if cls.per_second < 10**6 and count % (10**6 // cls.per_second):
        leave("makes a time with a part of a second")
    return make(
        cls,
        count // (10**6 // cls.per_second)
        if cls.per_second < 10**6
        else checked_product(count, cls.per_second // 10**6),
    )


def _made(name: str, given: tuple[Any, ...], names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    if any(value in ("now", "today") for value in given):
        raise Unsupported("reads the clock")
    return getattr(pandas(), name)(*given, **dict(zip(names, values, strict=True)))


def _comparison(op: Any) -> Any:
    def compare(self: Value, other: Value) -> Value:
        if not isinstance(other, Timestamp):
            leave("compares a time with something else")
        finest = max(self.per_second, other.per_second)
        return op(self.ticks * (finest // self.per_second), other.ticks * (finest // other.per_second))

    return compare


for _name in ("lt", "le", "gt", "ge", "eq"):
    setattr(Timestamp, f"__{_name}__", _comparison(getattr(operator, _name)))


@models("pandas.DatetimeIndex")
class Times(Record):
    """A column or an index of times."""

    ticks: Value

    @classmethod
    def model_for(cls, obj: Any) -> "type[Record] | None":
        return None if obj.tz or obj.hasnans else _time_class(cls, obj.unit)

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        return (np.asarray(obj).view(np.int64),)

    @classmethod
    def unpack(cls, *fields: Any) -> Any:
        return pandas().DatetimeIndex(fields[0].view(f"M8[{cls.unit}]"), copy=False)

    @inline
    def __len__(self: Value) -> int:
        return len(self.ticks)

    @specialised
    def __getitem__(self: Value, index: Value) -> Value:
        if isinstance(index, INTEGERS):
            return make(fold(_time_class, Timestamp, self.unit), int(self.ticks[index]))
        return make(model_of(self), self.ticks[index])

    def __iter__(self: Value) -> Iterator[Value]:
        for at in range(len(self)):
            yield self[at]
