"""pandas's Series and DataFrames as attributes of a `ww.Env`: their numbers are traced, and are indexed by position."""

import dataclasses
import functools
import operator
import sys
import types
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.errors import ContractError

_PANDAS_NAMES = {"iloc", "iat", "values", "to_numpy", "std", "var"}  # that an array lacks, or means otherwise
_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "lt", "le", "gt", "ge", "eq", "ne")


def as_data(value: Any, owner: type) -> Any:
    """`value`, unless it is pandas's. A Series becomes a plain array where the hooks of `owner` can do with one."""
    if (pandas := sys.modules.get("pandas")) is None:
        return value
    if isinstance(value, pandas.Series) and (array := _numbers(value)) is not None:
        return Column(array) if _uses_pandas(owner) else array
    if isinstance(value, pandas.DataFrame) and value.columns.is_unique:
        columns = {name: array for name in value if (array := _numbers(value[name])) is not None}
        return Table(tuple(columns), tuple(columns.values()), _uses_pandas(owner)) if columns else value
    return value


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Column:
    """An array that also answers to a Series's commonest names."""

    values: Any

    @property
    def iloc(self) -> Any:
        return self.values

    iat = iloc

    def to_numpy(self, dtype: Any = None) -> Any:
        return self.values if dtype is None else self.values.astype(jax.dtypes.canonicalize_dtype(dtype))

    def std(self, ddof: int = 1) -> Any:
        return self.values.std(ddof=ddof)

    def var(self, ddof: int = 1) -> Any:
        return self.values.var(ddof=ddof)

    def __getitem__(self, index: Any) -> Any:
        return self.values[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __len__(self) -> int:
        return len(self.values)

    def __neg__(self) -> Any:
        return -self.values

    def __jax_array__(self) -> jax.Array:
        return jnp.asarray(self.values)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "values":
            raise AttributeError(name)
        return getattr(self.values, name)


def _delegate(name: str) -> None:
    apply = getattr(operator, f"__{name}__")
    setattr(Column, f"__{name}__", lambda self, other: apply(self.values, getattr(other, "values", other)))
    setattr(Column, f"__r{name}__", lambda self, other: apply(other, self.values))


for _name in _OPERATORS:
    _delegate(_name)


@jax.tree_util.register_pytree_with_keys_class
class Table:
    """A DataFrame's columns of numbers, by name or as attributes. `iloc` takes rows."""

    def __init__(self, columns: tuple[Any, ...], arrays: tuple[Any, ...], as_series: bool) -> None:
        self.columns, self._arrays, self._as_series = columns, arrays, as_series

    @property
    def values(self) -> jax.Array:
        return jnp.stack(self._arrays, axis=-1)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*np.shape(self._arrays[0]), len(self.columns))

    @property
    def iloc(self) -> "_Rows":
        return _Rows(self)

    def to_numpy(self, dtype: Any = None) -> jax.Array:
        return Column(self.values).to_numpy(dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.columns)

    def __getitem__(self, name: Any) -> Any:
        if isinstance(name, list):
            return Table(tuple(name), tuple(self._array(one) for one in name), self._as_series)
        array = self._array(name)
        return Column(array) if self._as_series and np.ndim(array) else array

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "columns" or name not in self.columns:
            raise AttributeError(f"In a hook, a DataFrame has iloc, values and its columns of numbers, but no {name}.")
        return self[name]

    def __jax_array__(self) -> jax.Array:
        return self.values

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], Any]:
        keys = map(jax.tree_util.DictKey, map(str, self.columns))
        return list(zip(keys, self._arrays, strict=True)), (self.columns, self._as_series)

    @classmethod
    def tree_unflatten(cls, static: Any, arrays: Any) -> "Table":
        return cls(static[0], tuple(arrays), static[1])

    def _array(self, name: Any) -> Any:
        if not isinstance(name, str | int | tuple) or name not in self.columns:
            raise ContractError(
                f"The DataFrame has no column of numbers named {name!r:.60}. It has {list(self.columns)!r:.300}. "
                "For a row, write frame.iloc[i]."
            )
        return self._arrays[self.columns.index(name)]


@dataclasses.dataclass(frozen=True)
class _Rows:
    table: Table

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            return self[index[0]].values[..., index[1]]
        return jax.tree.map(operator.itemgetter(index), self.table)


def _numbers(series: Any) -> np.ndarray | None:
    if (kind := series.dtype.kind) not in "biuf":
        return None
    array = series.to_numpy()
    return array if array.dtype.kind == kind else series.to_numpy(float, na_value=np.nan)  # it has missing values


@functools.lru_cache(256)
def _uses_pandas(owner: type) -> bool:
    def names(code: types.CodeType) -> set[str]:
        return set(code.co_names).union(
            *(names(inner) for inner in code.co_consts if isinstance(inner, types.CodeType))
        )

    own = [cls for cls in owner.__mro__ if not cls.__module__.startswith("worldwright.")]
    members = (getattr(x, "fget", x) for cls in own for name, x in vars(cls).items() if not name.endswith("init__"))
    return any(names(member.__code__) & _PANDAS_NAMES for member in members if hasattr(member, "__code__"))
