"""Reading pandas' tables. A table's class holds its columns' names and dtypes, and each column is an array."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import each, fields, fold, is_constant, leave, make, model_of
from worldwright.compiler.library.numbers import INTEGERS, NUMBERS, as_index
from worldwright.compiler.library.numpy.arrays import INT, Array
from worldwright.compiler.library.pandas._classes import pandas, subclass
from worldwright.compiler.library.pandas.times import Times
from worldwright.compiler.library.tuples import indices, position
from worldwright.compiler.models import Record, Static, Value, inline, models, specialised

TRUSTED_BY_COMPILER = WRAPS_INTEGERS = True
MOST_COLUMNS = 60


# Columns and indices. A column is an array or `Times`, and an index may also be a range.


def _column(values: Any) -> Any:
    """What holds a Series' or an Index's values, or None if they are not compiled."""
    if isinstance(values, pandas().RangeIndex):
        return range(values.start, values.stop, values.step)
    if isinstance(values.dtype, np.dtype) and values.dtype.kind == "M":
        return times if Times.model_for(times := pandas().DatetimeIndex(values, copy=False)) else None
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return array if Array.model_for(array := values.to_numpy()) else None
    texts = values.tolist() if values.dtype.name in ("object", "str", "string") else [None]
    return np.array(texts, str) if all(type(text) is str for text in texts) else None


def _restored(column: Any, dtype: str, index: Any, name: Any) -> Any:
    is_text = isinstance(column, np.ndarray) and column.dtype.kind == "U"
    return pandas().Series(column.tolist() if is_text else column, index, dtype if is_text else None, name, copy=False)


def _restored_index(index: Any, name: Any) -> Any:
    return pandas().Index(index.tolist() if getattr(index, "dtype", INT).kind == "U" else index, name=name, copy=False)


def _are_names(labels: Any) -> bool:
    return 0 < len(labels) <= MOST_COLUMNS and labels.is_unique and all(type(label) is str for label in labels)


def _find(index: Value, label: Value) -> int:
    """The position of a label. An index that is not a range must rise, so that the label is known to be unique."""
    if isinstance(index, range):
        if not isinstance(label, INTEGERS) or label not in index:
            leave("looks for a label that the table lacks")
        return (int(label) - index.start) // index.step
    keys, key = (
        (index.ticks, label.ticks * (index.per_second // label.per_second or leave("looks for too fine a time")))
        if isinstance(index, Times)
        else (index, label)
    )
    at = int(np.searchsorted(keys, key))
    if at == len(keys) or keys[at] != key or (at + 1 < len(keys) and not keys[at + 1] > key):
        leave("looks for a label that the table lacks or repeats, or in an index that does not rise")
    return at


@specialised
def _rows(index: Value, labels: Value, by_label: Static) -> Value:
    """What `iloc` would be given for the same rows."""
    if not by_label or (isinstance(labels, slice) and labels.start is None and labels.stop is None):
        return labels
    if not isinstance(labels, slice):
        return _find(index, labels)
    if labels.step is not None or (isinstance(index, range) and index.step < 0):
        leave("slices labels with a step")
    last = None if labels.stop is None else labels.stop if not isinstance(index, range) else min(labels.stop, index[-1])
    return slice(
        None if labels.start is None else _find(index, labels.start), None if last is None else _find(index, last) + 1
    )


@inline
def _part(index: Value, rows: Value) -> Value:
    return np.array(index)[rows] if isinstance(index, range) and not isinstance(rows, slice) else index[rows]


def _mask(table: Value, key: Value) -> Value:
    if (chosen := np.asarray(key)).dtype != bool or (isinstance(key, Series) and not _aligned(table, key)):
        leave("indexes a table with an array or a Series that is not a mask of its rows")
    return chosen


class Locator(Record):
    """`loc`, `iloc`, `at` or `iat`."""

    table: Value
    by_label: Value

    @inline
    def __getitem__(self: Value, key: Value) -> Value:
        if isinstance(key, Series):
            return self.table.iloc[_mask(self.table, key)]
        return self.table._locate(key, self.by_label)


class Table(Record):
    @property
    @inline
    def iloc(self: Value) -> Value:
        return make(Locator, self, False)

    @property
    @inline
    def loc(self: Value) -> Value:
        return make(Locator, self, True)

    iat, at = iloc, loc

    @inline
    def __deepcopy__(self: Value, memo: Value = None) -> Value:
        return self  # compiled code cannot change a table

    copy = __copy__ = __deepcopy__

    @property
    @inline
    def values(self: Value) -> Value:
        return self.__array__()

    @inline
    def to_numpy(self: Value, dtype: Static = None, copy: Static = False) -> Value:
        return np.array(self.__array__(), dtype, copy=copy)

    def tolist(self: Value) -> Value:
        return self.__array__().tolist()

    to_list = tolist

    @property
    def empty(self: Value) -> bool:
        return len(self) == 0

    @inline
    def __bool__(self: Value) -> bool:
        raise ValueError


@models("pandas.Series")
class Series(Table):
    column: Value
    index: Value

    @classmethod
    def model_for(cls, obj: Any) -> "type[Record] | None":
        if _are_names(obj.index):
            return subclass(Row, names=tuple(obj.index), dtype=obj.dtype) if isinstance(obj.dtype, np.dtype) else None
        if _column(obj) is None or _column(obj.index) is None or not isinstance(obj.name, str | None):
            return None
        return _series_class(obj.name, obj.dtype.name, obj.index.name)

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        return _column(obj), _column(obj.index)

    @classmethod
    def unpack(cls, *fields: Any) -> Any:
        return _restored(fields[0], cls.held, _restored_index(fields[1], cls.index_name), cls.name)

    @inline
    def __len__(self: Value) -> int:
        return len(self.column)

    @property
    @inline
    def shape(self: Value) -> Value:
        return (len(self),)

    @inline
    def __array__(self: Value) -> Value:
        return self.column if isinstance(self.column, np.ndarray) else leave("makes an array of times")

    def __iter__(self: Value) -> Iterator[Value]:
        for value in self.column:
            yield value.item() if isinstance(value, NUMBERS) else value

    @inline
    def _locate(self: Value, key: Value, by_label: Static) -> Value:
        rows = _rows(self.index, key, by_label)
        return (
            self.column[rows]
            if isinstance(rows, INTEGERS)
            else make(model_of(self), self.column[rows], _part(self.index, rows))
        )

    @inline
    def __getitem__(self: Value, key: Value) -> Value:
        if isinstance(key, (Series, np.ndarray)):
            return self.iloc[_mask(self, key)]
        return self._locate(key, not isinstance(key, slice))

    def head(self: Value, n: Value = 5) -> Value:
        return self.iloc[:n]

    def tail(self: Value, n: Value = 5) -> Value:
        return self.iloc[-n:] if n else self.iloc[:0]

    def checked(self: Value) -> Value:
        """Its values, for an operation in which pandas would pass over NaN."""
        values = self.__array__()
        return (
            values if len(values) and np.all(values == values) else leave("reduces a column that is empty or has NaN")
        )

    def reset_index(self: Value, *, drop: Static = False) -> Value:
        if not drop:
            leave("makes a column of an index")
        return make(fold(_series_class, self.name, self.held, None), self.column, range(len(self)))

    def shift(self: Value, periods: Value = 1) -> Value:
        values, count = self.__array__(), min(abs(periods), len(self))
        if values.dtype.kind not in "if" or not periods:
            leave("shifts a column that is not of numbers, or by nothing")
        made = np.full(len(values), np.nan, values.dtype if values.dtype.kind == "f" else float)
        if periods > 0:
            made[count:] = values[: len(made) - count]
        else:
            made[: len(made) - count] = values[count:]
        return self._like(made)

    def diff(self: Value, periods: Value = 1) -> Value:
        return self - self.shift(periods)

    def pct_change(self: Value, periods: Value = 1) -> Value:
        return self._like(self.checked()) / self.shift(periods) - 1

    def dropna(self: Value) -> Value:
        return self.iloc[self.__array__() == self.__array__()]

    def fillna(self: Value, value: Value) -> Value:
        values = self.__array__()
        return self._like(np.where(values == values, values, value)) if values.dtype.kind == "f" else self

    def cumsum(self: Value) -> Value:
        return self._like(self.checked().cumsum())

    def std(self: Value, ddof: Value = 1) -> Value:
        return self.checked().std(ddof=ddof) if len(self) > ddof else leave("takes the spread of too few values")

    @inline
    def astype(self: Value, dtype: Static) -> Value:
        return self._like(self.checked().astype(dtype))

    @inline
    def _like(self: Value, values: Value) -> Value:
        return make(fold(_series_class, self.name, values.dtype.name, self.index_name), values, self.index)

    @inline
    def _unnamed(self: Value) -> Value:
        return make(fold(_series_class, None, self.held, self.index_name), self.column, self.index)

    @inline
    def apply_ufunc(self: Value, ufunc: Static) -> Value:
        return self._like(ufunc(self.__array__()))

    def abs(self: Value) -> Value:
        return np.abs(self)

    __abs__ = abs


def _series_class(name: Any, held: str, index_name: Any) -> type:
    return subclass(Series, name=name, held=held, index_name=index_name)


def _reduction(name: str) -> Any:
    def reduce(self: Value) -> Value:
        is_gapped = isinstance(self, Series) and not name.startswith("arg") and self.column.dtype.kind == "f"
        return getattr(np, name)((self.dropna() if is_gapped and np.isnan(self.column).any() else self).checked())

    return reduce


def _aligned(a: Value, b: Value) -> bool:
    if isinstance(a, Row) or isinstance(b, Row):
        return isinstance(a, Row) and isinstance(b, Row) and a.names == b.names
    x, y = (a.index.ticks, b.index.ticks) if isinstance(a.index, Times) else (a.index, b.index)
    return a.index_name == b.index_name and np.array_equal(x, y)


def _by_column(name: str) -> Any:
    def reduce(self: Value) -> Value:
        return _as_row(self.columns, None, np.array(each(lambda column: getattr(self[column], name)(), self.columns)))

    return reduce


@inline
def _as_row(names: Static, name: Value, values: Value) -> Value:
    cls = fold(_row_class, names, (values.dtype.name,))
    return make(cls, name, *each(lambda at: values[at], indices(len(names))))


def _arithmetic(op: Any, reflected: bool) -> Any:
    def operate(self: Value, other: Value) -> Value:
        if isinstance(other, (Series, Row)):
            if not _aligned(self, other):
                leave("combines two Series whose labels differ, which pandas aligns. Take their .to_numpy() first")
            return (self if self.name == other.name else self._unnamed())._like(op(self.__array__(), other.__array__()))
        if not isinstance(other, (*NUMBERS, np.ndarray)):
            leave("combines a Series with something that is not compiled")
        return self._like(op(other, self.__array__()) if reflected else op(self.__array__(), other))

    return operate


@models("pandas.DataFrame")
class Frame(Table):
    """Its fields go on with its columns."""

    index: Value

    @classmethod
    def model_for(cls, obj: Any) -> "type[Record] | None":
        if not _are_names(obj.columns) or any(field is None for field in cls.pack(obj)):
            return None
        return _frame_class(tuple(obj.columns), tuple(dtype.name for dtype in obj.dtypes), obj.index.name)

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        return _column(obj.index), *(_column(column) for _, column in obj.items())

    @classmethod
    def unpack(cls, *fields: Any) -> Any:
        own: Any = cls
        index, parts = _restored_index(fields[0], own.index_name), zip(own.columns, own.held, fields[1:], strict=True)
        return pandas().DataFrame(
            {name: _restored(column, held, index, name) for name, held, column in parts}, copy=False
        )

    @inline
    def __len__(self: Value) -> int:
        return len(self.index)

    @property
    @inline
    def shape(self: Value) -> Value:
        return len(self), len(self.columns)

    @inline
    def __contains__(self: Value, name: Value) -> bool:
        return name in self.columns

    def reset_index(self: Value, *, drop: Static = False) -> Value:
        if not drop:
            leave("makes a column of an index")
        return make(fold(_frame_class, self.columns, self.held, None), range(len(self)), *fields(self)[1:])

    @inline
    def _series(self: Value, at: Static) -> Value:
        return make(
            fold(_series_class, self.columns[at], self.held[at], self.index_name), fields(self)[at + 1], self.index
        )

    @inline
    def __getitem__(self: Value, key: Value) -> Value:
        if isinstance(key, slice):
            return self.iloc[key]
        if isinstance(key, str):
            return _named(key, self.columns, self._series)
        return self.iloc[_mask(self, key)] if isinstance(key, (Series, np.ndarray)) else _chosen_columns(self, key)

    @inline
    def __getattr__(self: Value, name: Static) -> Value:
        return self._series(fold(tuple.index, self.columns, name))

    @inline
    def _locate(self: Value, key: Value, by_label: Static) -> Value:
        if isinstance(key, tuple):
            rows, columns = key
            if by_label:
                return (self if isinstance(columns, slice) and fields(columns) == (None,) * 3 else self[columns]).loc[
                    rows
                ]
            return (
                _at_place(self, columns) if isinstance(columns, INTEGERS) else _taken(self, self.columns[columns])
            ).iloc[rows]
        rows = _rows(self.index, key, by_label)
        if not isinstance(rows, INTEGERS):
            return make(model_of(self), _part(self.index, rows), *each(lambda column: column[rows], fields(self)[1:]))
        at, cls = position(rows, len(self)), fold(_row_class, self.columns, self.held)
        values = each(lambda column: column[at], fields(self)[1:])
        return make(cls, self.index[at], *(values if cls.dtype == object else each(cls.dtype.type, values)))

    def __array__(self: Value) -> Value:
        if fold(_row_class, self.columns, self.held).dtype == object:
            leave("makes one array of columns that hold different kinds of value")
        return np.array(fields(self)[1:]).T


def _frame_class(columns: tuple[str, ...], held: tuple[str, ...], index_name: Any) -> type:
    return subclass(Frame, columns=columns, held=held, index_name=index_name)


def _row_class(columns: tuple[str, ...], held: tuple[str, ...]) -> type:
    numeric = all(name.startswith(("int", "uint", "float")) for name in held) or set(held) == {"bool"}
    return subclass(Row, names=columns, dtype=np.result_type(*held) if numeric else np.dtype(object))


@inline
def _named(name: Value, names: Static, take: Value) -> Value:
    """`take` of a name's position, as a constant."""
    if is_constant(name):
        return take(fold(tuple.index, names, name))
    for at in indices(len(names)):
        if names[at] == name:
            return take(at)
    raise KeyError


@inline
def _at_place(frame: Value, place: Value) -> Value:
    return frame[frame.columns[place]]


@inline
def _taken(frame: Value, names: Static) -> Value:
    places = each(lambda name: fold(tuple.index, frame.columns, name), names)
    cls = fold(_frame_class, names, each(lambda at: frame.held[at], places), frame.index_name)
    return make(cls, frame.index, *each(lambda at: fields(frame)[at + 1], places))


class Selection(Table):
    """Columns that are named by a list, whose names are not known while compiling. Only their values can be read."""

    array: Value

    @inline
    def __len__(self: Value) -> int:
        return len(self.array)

    @inline
    def __array__(self: Value) -> Value:
        return self.array

    def checked(self: Value) -> Value:
        return Series.checked(self)


class Columns(Table):
    frame: Value
    names: Value

    @inline
    def __len__(self: Value) -> int:
        return len(self.frame)

    @inline
    def _locate(self: Value, key: Value, by_label: Static) -> Value:
        part = self.frame._locate(key, by_label)
        return make(Selection, part[self.names].array) if isinstance(part, Row) else part[self.names]

    def __array__(self: Value) -> Value:
        return np.array([_numeric(self.frame[name].column) for name in self.names]).T


@inline
def _numeric(value: Value) -> Value:
    if isinstance(value, np.ndarray | np.number) and value.dtype.kind in "iuf":
        return value
    leave("makes one array of columns that are not all numbers")


@inline
def _chosen_columns(frame: Value, names: Value) -> Value:
    return (
        make(Columns, frame, names)
        if isinstance(names, list)
        else leave("indexes a table in a way that is not compiled")
    )


class Row(Table):
    """A Series whose labels are a few names. Its fields go on with its values."""

    python = "pandas.Series"
    name: Value

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        return obj.name, *obj.to_numpy()

    @classmethod
    def unpack(cls, *fields: Any) -> Any:
        return pandas().Series(fields[1:], list(cls.names), cls.dtype, fields[0])

    @inline
    def __len__(self: Value) -> int:
        return len(self.names)

    @inline
    def __contains__(self: Value, name: Value) -> bool:
        return name in self.names

    @inline
    def __getitem__(self: Value, key: Value) -> Value:
        if isinstance(key, list):
            chosen = np.array([_numeric(self[name]) for name in key])
            return make(Selection if self.dtype != object else Mixed, chosen)
        return (
            _named(key, self.names, lambda at: fields(self)[at + 1])
            if isinstance(key, str)
            else leave("indexes a row by position. Use .iloc")
        )

    @inline
    def __getattr__(self: Value, name: Static) -> Value:
        return self[name]

    @inline
    def get(self: Value, name: Value, default: Value = None) -> Value:
        return self[name] if name in self.names else default

    @inline
    def _locate(self: Value, key: Value, by_label: Static) -> Value:
        return self[key] if by_label else fields(self)[1:][as_index(key)]

    def __array__(self: Value) -> Value:
        return np.array(fields(self)[1:]) if self.dtype != object else leave("makes an array of a row of mixed values")

    def checked(self: Value) -> Value:
        return Series.checked(self)

    std, apply_ufunc, abs, __abs__ = Series.std, Series.apply_ufunc, Series.abs, Series.abs

    @inline
    def _like(self: Value, values: Value) -> Value:
        return _as_row(self.names, self.name, values)

    @inline
    def _unnamed(self: Value) -> Value:
        return make(model_of(self), None, *fields(self)[1:])


class Mixed(Selection):
    """Numbers from a row of mixed values. pandas keeps them as objects, so they can only be converted."""

    @property
    @inline
    def values(self: Value) -> Value:
        return self

    @inline
    def astype(self: Value, dtype: Static) -> Value:
        return self.array.astype(dtype)

    @inline
    def to_numpy(self: Value, dtype: Static = None) -> Value:
        return self if dtype is None else self.astype(dtype)


for _name in ("sum", "mean", "min", "max", "median", "argmax", "argmin"):
    for _cls in (Series, Row, Selection):
        setattr(_cls, _name, _reduction(_name))
for _name in ("sum", "mean", "min", "max", "median", "std"):
    setattr(Frame, _name, _by_column(_name))
for _cls in (Series, Row):
    for _name in ("add", "sub", "mul", "truediv", "and", "or", "lt", "le", "gt", "ge", "eq", "ne"):
        setattr(_cls, f"__{_name}__", _arithmetic(getattr(operator, f"__{_name}__"), False))
    for _name in ("add", "sub", "mul", "truediv"):
        setattr(_cls, f"__r{_name}__", _arithmetic(getattr(operator, _name), True))
