"""Complex numbers, and arrays of them in double precision, as a real and an imaginary part. They agree to rounding."""

import cmath
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import cast, leave, make
from worldwright.compiler.library.numbers import NUMBERS
from worldwright.compiler.library.numpy.arrays import FLOAT, Array
from worldwright.compiler.library.numpy.conversion import as_array
from worldwright.compiler.models import Record, Static, Value, inline, models, replaces, specialised

TRUSTED_BY_COMPILER = True


class _Parts(Record):
    real: Value
    imag: Value

    @staticmethod
    def pack(obj: Any) -> tuple[Any, ...]:
        return obj.real, obj.imag

    @inline
    def __array__(self: Value) -> Value:
        leave("passes complex numbers to a function that is compiled only for real ones")

    def __add__(self: Value, other: Value) -> Value:
        return _joined(self.real + real(other), self.imag + imag(other))

    def __sub__(self: Value, other: Value) -> Value:
        return _joined(self.real - real(other), self.imag - imag(other))

    def __rsub__(self: Value, other: Value) -> Value:
        return -self + other

    def __mul__(self: Value, other: Value) -> Value:
        x, y = real(other), imag(other)
        return _joined(self.real * x - self.imag * y, self.real * y + self.imag * x)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self: Value, other: Value) -> Value:
        if isinstance(other, _Parts):
            return self * other.conjugate() / (other.real * other.real + other.imag * other.imag)
        return _joined(self.real / real(other), self.imag / real(other))

    def __rtruediv__(self: Value, other: Value) -> Value:
        return self.conjugate() * other / (self.real * self.real + self.imag * self.imag)

    def __neg__(self: Value) -> Value:
        return _joined(-self.real, -self.imag)

    def __eq__(self: Value, other: Value) -> Value:
        return (self.real == real(other)) & (self.imag == imag(other))

    def __abs__(self: Value) -> Value:
        return cast(type(self.real), size) if isinstance(size := np.hypot(self.real, self.imag), NUMBERS) else size

    def conjugate(self: Value) -> Value:
        return _joined(+self.real, -self.imag)

    conj = conjugate

    @inline
    def apply_ufunc(self: Value, ufunc: Static) -> Value:
        own = _joined(np.positive(self.real), np.positive(self.imag))
        if ufunc is np.exp:
            return _joined(np.cos(own.imag), np.sin(own.imag)) * np.exp(own.real)
        if ufunc is np.absolute or ufunc is np.conjugate:
            return abs(own) if ufunc is np.absolute else own.conjugate()
        return own * own if ufunc is np.square else leave("applies to complex numbers a ufunc that is not compiled")


@models(complex)
class Complex(_Parts):
    @classmethod
    def unpack(cls, *fields: Any) -> Any:
        return cls.python(*fields)

    def __bool__(self: Value) -> bool:
        return bool(self.real or self.imag)


@models(np.complex128)
class NumpyComplex(Complex):
    pass


class ComplexArray(_Parts):
    python = np.ndarray

    @classmethod
    def unpack(cls, *fields: Any) -> Any:
        made = np.empty(fields[0].shape, complex)
        made.real, made.imag = fields
        return made

    @property
    @inline
    def shape(self: Value) -> Value:
        return self.real.shape

    @property
    def T(self: Value) -> Value:
        return make(ComplexArray, self.real.T, self.imag.T)

    def __len__(self: Value) -> int:
        return len(self.real)

    def __iter__(self: Value) -> Iterator[Value]:
        for at in range(len(self)):
            yield self[at]

    @inline
    def __getitem__(self: Value, index: Value) -> Value:
        return _joined(self.real[index], self.imag[index])

    @inline
    def __setitem__(self: Value, index: Value, value: Value) -> None:
        self.real[index], self.imag[index] = real(value), imag(value)

    def __iadd__(self: Value, other: Value) -> Value:
        self[...] = self + other
        return self

    def __isub__(self: Value, other: Value) -> Value:
        return self.__iadd__(-other)

    def __imul__(self: Value, other: Value) -> Value:
        self[...] = self * other
        return self

    def __itruediv__(self: Value, other: Value) -> Value:
        self[...] = self / other
        return self

    def __matmul__(self: Value, other: Value) -> Value:
        x, y = real(other), imag(other)
        return _joined(self.real @ x - self.imag @ y, self.real @ y + self.imag @ x)

    def __rmatmul__(self: Value, other: Value) -> Value:
        return _joined(real(other) @ self.real, real(other) @ self.imag)


def _on_both_parts(name: str) -> Any:
    @inline
    def method(self: Value, *arguments: Value, **keywords: Value) -> Value:
        return _joined(*[getattr(part, name)(*arguments, **keywords) for part in (self.real, self.imag)])

    return method


for _name in ("copy", "sum", "mean", "reshape", "ravel", "flatten"):
    setattr(ComplexArray, _name, _on_both_parts(_name))
Array.complex_model = ComplexArray


@specialised
def _joined(x: Value, y: Value) -> Value:
    if isinstance(x, np.ndarray):
        return make(ComplexArray, x, y)
    return make(Complex if type(x) is float else NumpyComplex, x, cast(type(x), y))


@specialised
def real(value: Value) -> Value:
    if isinstance(value, _Parts):
        return value.real
    if isinstance(value, np.ndarray | np.generic) and value.dtype == np.float32:
        leave("makes complex numbers of single precision")
    return value if isinstance(value, NUMBERS) else as_array(value, FLOAT)


@specialised
def imag(value: Value) -> Value:
    return (
        value.imag if isinstance(value, _Parts) else 0.0 if isinstance(value, NUMBERS) else np.zeros_like(real(value))
    )


@replaces(np.real)
@inline
def numpy_real(val: Value) -> Value:
    return val.real if isinstance(val, _Parts) else val if isinstance(val, NUMBERS) else np.asarray(val)


@replaces(np.imag)
@inline
def numpy_imag(val: Value) -> Value:
    return val.imag if isinstance(val, _Parts) else np.zeros_like(val)


@replaces(np.angle)
def angle(z: Value) -> Value:
    return np.arctan2(imag(z), real(z))


@replaces(complex)
def to_complex(real: Value = 0.0, imag: Value = 0.0) -> Value:
    return make(Complex, float(real), float(imag))


@replaces(cmath.rect)
def rect(r: Value, phi: Value) -> Value:
    return complex(r * math.cos(phi), r * math.sin(phi))


@replaces(cmath.exp)
def exp(z: Value) -> Value:
    return rect(math.exp(real(z)), imag(z))


@replaces(cmath.phase)
def phase(z: Value) -> float:
    return math.atan2(imag(z), real(z))


@replaces(cmath.polar)
def polar(z: Value) -> Value:
    return float(abs(z)), phase(z)
