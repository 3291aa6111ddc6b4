"""`datetime`, without zones. Each value is a count of microseconds, from the start of 1970 or of the day."""

import datetime
import operator
from typing import Any

from worldwright.compiler.intrinsics import leave, make, model_of
from worldwright.compiler.library.numbers import FLOATS, as_index
from worldwright.compiler.models import Record, Value, inline, models, replaces

TRUSTED_BY_COMPILER = True
_SECOND, _DAY = 10**6, 86400 * 10**6
_EPOCH, _TICK = datetime.datetime(1970, 1, 1), datetime.timedelta(microseconds=1)
_FIRST, _LAST = ((end - _EPOCH) // _TICK for end in (datetime.datetime.min, datetime.datetime.max))


def calendar(days: Value) -> Value:
    """The year, month, day and day of the year, by Hinnant's arithmetic on eras of 400 years that begin in March."""
    era, day_of_era = divmod(days + 719468, 146097)
    year = (day_of_era - day_of_era // 1460 + day_of_era // 36524 - day_of_era // 146096) // 365
    day = day_of_era - (365 * year + year // 4 - year // 100)
    month = (5 * day + 2) // 153
    is_leap = year % 4 == 0 and (year % 100 != 0 or year == 0)
    of_year = day - 305 if month >= 10 else day + 60 + is_leap
    return year + 400 * era + (month >= 10), (month + 2) % 12 + 1, day - (153 * month + 2) // 5 + 1, of_year


def _days(year: int, month: int, day: int) -> int:
    since = year - (month < 3)
    days = 365 * since + since // 4 - since // 100 + since // 400 + (153 * ((month + 9) % 12) + 2) // 5 + day - 719469
    if calendar(days)[:3] != (year, month, day):
        raise ValueError
    return days


def clock_field(period: int, count: int, shift: int = 0) -> property:
    """For a class with `ticks` and `per_second`. `period` is in seconds."""

    def read(self: Value) -> int:
        return (self.ticks // (self.per_second * period) + shift) % count

    return property(read)


def calendar_field(part: int) -> property:
    def read(self: Value) -> int:
        return calendar(self.ticks // (self.per_second * 86400))[part]

    return property(read)


class _Ticks(Record):
    ticks: int
    unit, per_second = "us", _SECOND

    @classmethod
    def model_for(cls, obj: Any) -> "type[Record] | None":
        plain = not getattr(obj, "tzinfo", None) and not getattr(obj, "fold", 0)
        return cls if plain and abs(cls.pack(obj)[0]) < 2**62 else None

    def __hash__(self: Value) -> int:
        leave("hashes a date or a time")


def _comparison(op: Any) -> Any:
    def compare(self: Value, other: Value) -> Value:
        if type(other) is not type(self) and other is not None:
            leave("compares a date or a time with something else")
        return NotImplemented if other is None else op(self.ticks, other.ticks)

    return compare


for _name in ("lt", "le", "gt", "ge", "eq"):
    setattr(_Ticks, f"__{_name}__", _comparison(getattr(operator, _name)))


@models(datetime.timedelta)
class Duration(_Ticks):
    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        return (obj // _TICK,)

    @classmethod
    def unpack(cls, *fields: Any) -> Any:
        return fields[0] * _TICK

    seconds = clock_field(1, 86400)

    @property
    def days(self: Value) -> int:
        return self.ticks // _DAY

    def total_seconds(self: Value) -> float:
        return self.ticks / _SECOND

    def __bool__(self: Value) -> bool:
        return self.ticks != 0

    def __neg__(self: Value) -> Value:
        return make(Duration, -self.ticks)

    def __add__(self: Value, other: Value) -> Value:
        return make(Duration, self.ticks + other.ticks) if isinstance(other, Duration) else NotImplemented

    def __sub__(self: Value, other: Value) -> Value:
        return self + -other

    def __mul__(self: Value, factor: Value) -> Value:
        return make(Duration, _scaled(factor, self.ticks))

    __rmul__ = __mul__

    def __truediv__(self: Value, other: Value) -> Value:
        return self.ticks / other.ticks

    def __floordiv__(self: Value, other: Value) -> Value:
        return (
            self.ticks // other.ticks if isinstance(other, Duration) else make(Duration, self.ticks // as_index(other))
        )


def _scaled(number: Value, ticks: int) -> int:
    if not isinstance(number, FLOATS):
        return as_index(number) * ticks
    whole = round(exact := float(number) * ticks)
    return whole if abs(exact - whole) < 0.49 and abs(whole) < 2**45 else leave("rounds a duration near half a tick")


@replaces(datetime.timedelta)
def duration(
    days: Value = 0,
    seconds: Value = 0,
    microseconds: Value = 0,
    milliseconds: Value = 0,
    minutes: Value = 0,
    hours: Value = 0,
    weeks: Value = 0,
) -> Value:
    fine = as_index(microseconds) + 1000 * as_index(milliseconds)
    return make(Duration, fine + _scaled(seconds + 60 * minutes + 3600 * hours + 86400 * (days + 7 * weeks), _SECOND))


@models(datetime.time)
class Time(_Ticks):
    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        return DateTime.pack(datetime.datetime.combine(_EPOCH, obj, None))

    @classmethod
    def unpack(cls, *fields: Any) -> Any:
        return DateTime.unpack(*fields).time()

    second, minute, hour = clock_field(1, 60), clock_field(60, 60), clock_field(3600, 24)


@replaces(datetime.time)
def time_of_day(hour: Value = 0, minute: Value = 0, second: Value = 0, microsecond: Value = 0) -> Value:
    if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60 and 0 <= microsecond < _SECOND):
        raise ValueError
    return make(Time, as_index(((int(hour) * 60 + minute) * 60 + second) * _SECOND + microsecond))


class _Fields(Record):
    """What `timetuple` gives."""

    tm_year: int
    tm_mon: int
    tm_mday: int
    tm_yday: int
    tm_wday: int
    tm_hour: int
    tm_min: int


@models(datetime.date)
class Date(_Ticks):
    resolution_in_ticks = _DAY

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        return ((obj - _EPOCH.date()) // _TICK,)

    @classmethod
    def unpack(cls, *fields: Any) -> Any:
        return _EPOCH.date() + fields[0] * _TICK

    year, month, day = map(calendar_field, range(3))

    def weekday(self: Value) -> int:
        return (self.ticks // _DAY + 3) % 7

    def __str__(self: Value) -> str:
        return f"{self.year:04d}-{self.month:02d}-{self.day:02d}"

    isoformat = __str__

    def isoweekday(self: Value) -> int:
        return self.weekday() + 1

    def timetuple(self: Value) -> Value:
        clock = make(Time, self.ticks)
        return make(_Fields, *calendar(self.ticks // _DAY), self.weekday(), clock.hour, clock.minute)

    def __add__(self: Value, other: Value) -> Value:
        if not isinstance(other, Duration):
            return NotImplemented
        return _within_range(model_of(self), self.ticks + other.ticks - other.ticks % self.resolution_in_ticks)

    __radd__ = __add__

    def __sub__(self: Value, other: Value) -> Value:
        if isinstance(other, Duration):
            return self + make(Duration, other.ticks % self.resolution_in_ticks - other.ticks)
        return make(Duration, self.ticks - other.ticks) if type(other) is type(self) else NotImplemented


@models(datetime.datetime)
class DateTime(Date):
    resolution_in_ticks = 1

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        return ((obj - _EPOCH) // _TICK,)

    @classmethod
    def unpack(cls, *fields: Any) -> Any:
        return _EPOCH + fields[0] * _TICK

    second, minute, hour = Time.second, Time.minute, Time.hour

    def isoformat(self: Value, sep: Value = "T") -> str:
        fraction = f".{self.ticks % _SECOND:06d}" if self.ticks % _SECOND else ""
        return f"{self.date().isoformat()}{sep}{self.hour:02d}:{self.minute:02d}:{self.second:02d}{fraction}"

    def __str__(self: Value) -> str:
        return self.isoformat(" ")

    def date(self: Value) -> Value:
        return make(Date, self.ticks - self.ticks % _DAY)

    def time(self: Value) -> Value:
        return make(Time, self.ticks % _DAY)


@inline
def _within_range(cls: Value, ticks: int) -> Value:
    if not _FIRST <= ticks <= _LAST:
        raise OverflowError
    return make(cls, ticks)


@replaces(datetime.date)
def date(year: Value, month: Value, day: Value) -> Value:
    return _within_range(Date, _days(as_index(year), as_index(month), as_index(day)) * _DAY)


@replaces(datetime.datetime)
def date_and_time(
    year: Value, month: Value, day: Value, hour: Value = 0, minute: Value = 0, second: Value = 0, microsecond: Value = 0
) -> Value:
    return make(DateTime, date(year, month, day).ticks + time_of_day(hour, minute, second, microsecond).ticks)
