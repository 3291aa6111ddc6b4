"""Numbers' methods, conversions, powers and remainders. The front end compiles the simple operators itself."""

import operator
import sys
from typing import Any

import numpy as np

from worldwright.compiler.intrinsics import bits_as, call_c, cast, decayed, defines, fitted, fold, leave
from worldwright.compiler.models import Static, Symbol, Value, folded, helper, inline, models, replaces, specialised

TRUSTED_BY_COMPILER = True
INTEGERS, FLOATS = (int, np.integer), (float, np.floating)
NUMBERS = (*INTEGERS, *FLOATS, np.bool_)
INFINITY = float("inf")
_MODULUS = sys.hash_info.modulus
_POW, _POWF, _FMOD = Symbol("c:pow", pure=True), Symbol("c:powf", pure=True), Symbol("c:fmod", pure=True)
_POWERS_OF_TEN = tuple(10.0**n for n in range(23))
folded(
    abs, int, float, bool, round, divmod, pow, min, max, len, str, repr, ord, chr, format, issubclass, operator.index
)


@inline
def is_finite(x: Value) -> bool:
    return call_c("llvm.fabs.f64", float, cast(float, x)) < INFINITY


@inline
def checked_product(a: int, b: int) -> int:
    """For the modules whose own integers wrap."""
    return a * b


@replaces(operator.index)
@inline
def as_index(value: Value) -> int:
    if isinstance(value, INTEGERS):
        return cast(int, value)
    if isinstance(value, NUMBERS) or not defines(value, "__index__"):
        raise TypeError
    return cast(int, value.__index__())


@helper
def float_power(base: Value, exponent: Value) -> Value:
    result = call_c(_POWF if isinstance(base, np.float32) else _POW, type(base), base, exponent)
    if type(base) is float and not is_finite(result):
        leave("raises a number to a power that is not a finite real number")
    return result


@helper
def integer_power(base: Value, exponent: Value) -> Value:
    if exponent < 0:
        leave("raises an integer to a negative power. Make one of them a float")
    result, rest = cast(type(base), 1), cast(int, exponent)
    while rest:
        if rest & 1:
            result *= base
        if rest := rest >> 1:
            base *= base
    return result


@helper
def float_mod(a: Value, b: Value) -> Value:
    x, y = cast(float, a), cast(float, b)
    rest = x if 0.0 < x < y else call_c(_FMOD, float, x, y)
    if rest == 0.0:
        rest = call_c("llvm.copysign.f64", float, 0.0, y)
    elif y != 0.0 and (rest < 0.0) != (y < 0.0):
        rest += y
    return cast(type(a), rest)


@helper
def float_floordiv(a: Value, b: Value) -> Value:
    cls, x, y = type(a), cast(np.float64, a), cast(np.float64, b)
    if b == 0.0:
        return cast(cls, x / y)
    rest = call_c(_FMOD, float, x, y)
    quotient = (a - cast(cls, rest)) / b
    if rest != 0.0 and (rest < 0.0) != (y < 0.0):
        quotient -= 1.0
    if quotient == 0.0:
        return cast(cls, call_c("llvm.copysign.f64", float, 0.0, x / y))
    whole = cast(cls, call_c("llvm.floor.f64", float, cast(float, quotient)))
    return whole + 1.0 if quotient - whole > 0.5 else whole


@helper
@inline
def numpy_scalar(cls: Static, value: Value = 0) -> Value:
    """`np.float32(value)` and the like."""
    if isinstance(value, NUMBERS):
        return fitted(cls, cast(int, value) if type(value) is float and issubclass(cls, np.integer) else value)
    made = np.array(value, cls)
    return made if made.ndim else made[()]


@replaces(int)
@inline
def to_int(value: Value = 0) -> int:
    if isinstance(value, NUMBERS):
        return cast(int, value)
    return cast(int, value.__int__() if defines(value, "__int__") or isinstance(value, str) else as_index(value))


@replaces(float)
@inline
def to_float(value: Value = 0.0) -> float:
    return cast(float, value if isinstance(value, NUMBERS) else value.__float__())


@replaces(bool, operator.truth)
@inline
def to_bool(value: Value = False) -> bool:
    return not not value


@replaces(abs, operator.abs)
@specialised
def absolute(value: Value) -> Value:
    if isinstance(value, FLOATS):
        return cast(type(decayed(value)), call_c("llvm.fabs.f64", float, cast(float, value)))
    if isinstance(value, INTEGERS):
        return -value if value < 0 else +value
    return value if isinstance(value, np.bool_) else value.__abs__()


@replaces(divmod)
@inline
def divide_with_remainder(a: Value, b: Value) -> Value:
    return a // b, a % b


@replaces(pow)
@inline
def power(base: Value, exp: Value, mod: Value = None) -> Value:
    return base**exp if mod is None else base**exp % mod


@replaces(round)
@specialised
def rounded(number: Value, ndigits: Value = None) -> Value:
    if not isinstance(number, NUMBERS):
        return number.__round__() if ndigits is None else number.__round__(ndigits)
    if ndigits is None:
        return cast(int, nearest(number) if isinstance(number, FLOATS) else number)
    if isinstance(number, np.generic):
        return round_as_numpy(number, as_index(ndigits))
    if not 0 <= (digits := as_index(ndigits)) < len(_POWERS_OF_TEN):
        leave("rounds to tens, or to very many digits")
    if isinstance(number, int):
        return +number
    scaled = number * (scale := _POWERS_OF_TEN[digits])
    if not abs(scaled) < 2.0**52:
        return number if not is_finite(number) else leave("rounds a huge number")
    whole = nearest(scaled)
    if abs(scaled - whole) == 0.5 and (error := call_c("llvm.fma.f64", float, number, scale, -scaled)) != 0.0:
        whole = call_c("llvm.copysign.f64", float, scaled + (0.5 if error > 0.0 else -0.5), number)  # no true tie
    return whole / scale


@inline
def nearest(number: Value) -> Value:
    return cast(type(decayed(number)), call_c("llvm.roundeven.f64", float, cast(float, number)))


def round_as_numpy(number: Value, digits: int) -> Value:
    if not isinstance(number, FLOATS):
        return number if digits >= 0 else leave("rounds integers to tens")
    scale = _POWERS_OF_TEN[abs(digits)]
    return nearest(number * scale) / scale if digits >= 0 else nearest(number / scale) * scale


@inline
def hash_of_integer(number: int) -> int:
    if not -1 < number < _MODULUS:
        number = number % _MODULUS if number > 0 else -(-number % _MODULUS)
        return -2 if number == -1 else number
    return number


def hash_of_float(number: float) -> int:
    if abs(number) < 2.0**62 and nearest(number) == number:
        return hash_of_integer(cast(int, number))
    bits = bits_as(int, number)
    if (exponent := bits >> 52 & 2047) == 2047:
        return leave("hashes NaN") if number != number else sys.hash_info.inf if number > 0 else -sys.hash_info.inf
    digits = bits & 2**52 - 1 | (2**52 if exponent else 0)
    turn = ((exponent or 1) - 1075) % 61  # times a power of two, modulo 2**61 - 1, is a rotation
    hashed = (digits & (1 << 61 - turn) - 1) << turn | digits >> 61 - turn
    return hash_of_integer(-hashed if bits < 0 else hashed)


def _through_array(name: str) -> Any:
    """A method that NumPy's scalars share with arrays."""

    @inline
    def method(self: Value, *arguments: Value, **keywords: Value) -> Value:
        result = getattr(np.array(self), name)(*arguments, **keywords)
        return result[()] if isinstance(result, np.ndarray) and result.ndim == 0 else result

    return method


@models(int)
class Number:
    shape, ndim, size = (), 0, 1
    astype, clip, round, reshape, flatten, ravel = map(
        _through_array, ["astype", "clip", "round", "reshape", "flatten", "ravel"]
    )
    sum, mean, min, max, any, all, squeeze = map(_through_array, ["sum", "mean", "min", "max", "any", "all", "squeeze"])

    @property
    @inline
    def dtype(self: Value) -> Value:
        return fold(np.dtype, type(self))

    @inline
    def item(self: Value) -> Value:
        return cast(float if isinstance(self, FLOATS) else bool if isinstance(self, np.bool_) else int, self)

    tolist = item

    @inline
    def copy(self: Value) -> Value:
        return self

    def is_integer(self: Value) -> bool:
        return is_finite(self) and bool(nearest(self) == self)

    def bit_length(self: Value) -> int:
        rest = abs(cast(int, self))
        if rest >= 2**53:
            return 53 + (rest >> 53).bit_length()
        return (bits_as(int, cast(float, rest)) >> 52) - 1022 if rest else 0

    def bit_count(self: Value) -> int:
        return call_c("llvm.ctpop.i64", int, abs(cast(int, self)))

    @inline
    def __hash__(self: Value) -> int:
        return hash_of_float(cast(float, self)) if isinstance(self, FLOATS) else hash_of_integer(cast(int, self))
