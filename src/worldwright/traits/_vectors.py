"""Ready-made states and actions of N floats."""

import functools
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from worldwright.core.errors import UsageError


class _Vector:
    """Floats that are indexed like an array but copied and compared as one value."""

    size: ClassVar[int | None] = None

    def __class_getitem__(cls, size: int) -> type[Self]:
        return _sized(cls, size)  # type: ignore[arg-type]

    def __init__(self, data: ArrayLike | None = None) -> None:
        name = type(self).__name__
        if data is None and self.size is None:
            raise UsageError(f"{name} needs a size or values, as in {name}[3]() or {name}([0.0, 1.0, 0.5]).")
        self.data = np.zeros(self.size or 0) if data is None else np.array(data, float, ndmin=1)
        if self.data.ndim != 1 or self.size not in (None, len(self.data)):
            raise UsageError(f"{name} holds one row of {self.size or 'any'} numbers, not the shape {self.data.shape}.")

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Iterator[float]:
        return iter(self.data.tolist())

    def __getitem__(self, index: Any) -> Any:
        return self.data[index]

    def __setitem__(self, index: Any, value: ArrayLike) -> None:
        self.data[index] = value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.data, dtype, copy=copy)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Vector) and np.array_equal(self.data, other.data)

    def __reduce__(self) -> tuple[Any, ...]:  # a sized class has no importable name
        return _rebuild, (vars(type(self)).get("_unsized", type(self)), self.size, self.data)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.data.tolist()})"

    def copy(self) -> Self:
        return type(self)(self.data)


class ObsState(_Vector):
    """A state of N floats: `ObsState[4]()` is zeros. An array of shape (N,) serves as well."""


class ContAction(_Vector):
    """An action of N floats, each nominally from -1 to 1: `ContAction[2]()` is zeros."""


@functools.cache
def _sized(base: Any, size: int) -> Any:
    return type(f"{base.__name__}[{size}]", (base,), {"size": size, "_unsized": base})


def _rebuild(base: Any, size: int | None, data: np.ndarray) -> Any:
    return (base if size == base.size else base[size])(data)
