"""The `math` module. Where Python would raise, the result is not finite, and the step leaves."""

import math
from typing import Any

from worldwright.compiler.intrinsics import call_c, cast, leave
from worldwright.compiler.library.numbers import FLOATS, INFINITY, as_index, is_finite
from worldwright.compiler.models import Symbol, Value, any_number, consumes, folded, inline, replaces, specialised

TRUSTED_BY_COMPILER = True
folded(*(function for function in vars(math).values() if callable(function)))


@inline
def _finite(result: float) -> float:
    return result if is_finite(result) else leave("calls a function of `math` whose result is not finite")


def _from_c(name: str, count: int) -> Any:
    symbol = f"llvm.{name}.f64" if name in ("sqrt", "fabs", "copysign") else Symbol(f"c:{name}", pure=True)

    def of_one(x: Value) -> float:
        if (result := call_c(symbol, float, given := float(x))) != result and given == given:
            raise ValueError
        return _finite(result)

    def of_two(x: Value, y: Value) -> float:
        return _finite(call_c(symbol, float, float(x), float(y)))

    return replaces(getattr(math, name))(of_one if count == 1 else of_two)


for _name in [
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "asinh",
    "acosh",
    "atanh",
    "exp",
    "expm1",
    "exp2",
    "cbrt",
    "log1p",
    "log2",
    "log10",
    "sqrt",
    "fabs",
    "erf",
    "erfc",
]:
    _from_c(_name, 1)
for _name in ["atan2", "pow", "fmod", "remainder", "copysign"]:
    _from_c(_name, 2)
_natural_log = _from_c("log", 1)


@replaces(math.log)
@inline
def log(x: Value, base: Value = None) -> float:
    return _natural_log(x) if base is None else _natural_log(x) / _natural_log(base)


def _to_integer(name: str) -> None:
    intrinsic = f"llvm.{name}.f64"

    @replaces(getattr(math, name))
    @specialised
    def whole(x: Value) -> int:
        return cast(int, call_c(intrinsic, float, float(x))) if isinstance(x, FLOATS) else as_index(x)


for _name in ["floor", "ceil", "trunc"]:
    _to_integer(_name)


@replaces(math.isfinite)
def isfinite(x: Value) -> bool:
    return is_finite(float(x))


@replaces(math.isnan)
def isnan(x: Value) -> bool:
    return float(x) != float(x)


@replaces(math.isinf)
def isinf(x: Value) -> bool:
    return abs(float(x)) == INFINITY


@replaces(math.radians)
def radians(x: Value) -> float:
    return float(x) * (math.pi / 180.0)


@replaces(math.degrees)
def degrees(x: Value) -> float:
    return float(x) * (180.0 / math.pi)


@replaces(math.isclose)
def isclose(a: Value, b: Value, *, rel_tol: Value = 1e-9, abs_tol: Value = 0.0) -> bool:
    x, y = float(a), float(b)
    return x == y or (is_finite(x) and is_finite(y) and abs(x - y) <= max(rel_tol * max(abs(x), abs(y)), abs_tol))


@inline
def _fused(a: float, b: float, c: float) -> float:
    return call_c("llvm.fma.f64", float, a, b, c)


@replaces(math.hypot)
@any_number
def hypot(*coordinates: Value) -> float:
    """The squares are summed in twice the precision, so that the root is rounded as Python's is."""
    high = low = 0.0
    for each in coordinates:
        x = float(each)
        if not (x == 0.0 or 1e-150 < abs(x) < 1e150):
            leave("measures a vector that is huge, tiny or not finite")
        total = high + (square := x * x)
        part = total - high
        high, low = total, low + _fused(x, x, -square) + (high - (total - part)) + (square - part)
    root = math.sqrt(high + low)
    return root + (_fused(-root, root, high) + low) / (2.0 * root) if root else 0.0


@replaces(math.dist)
def dist(p: Value, q: Value) -> float:
    return hypot(*[float(a) - float(b) for a, b in zip(p, q, strict=True)])


@replaces(math.fsum)
def fsum(values: Value) -> float:
    """Shewchuk's exact sum, in parts that do not overlap."""
    parts: list[float] = []
    for each in values:
        x, kept = _finite(float(each)), 0
        for y in parts:
            large, small = (y, x) if abs(x) < abs(y) else (x, y)
            if error := small - ((x := large + small) - large):
                parts[kept] = error
                kept += 1
        del parts[kept:]
        parts.append(_finite(x))
    total, error = parts.pop() if parts else 0.0, 0.0
    while parts and not error:
        before, part = total, parts.pop()
        error = part - ((total := before + part) - before)
    if parts and (error < 0.0) == (parts[-1] < 0.0) and (total + 2.0 * error) - total == 2.0 * error:
        total += 2.0 * error  # what looked like a tie was not
    return total + 0.0


@replaces(math.prod)
@consumes
def prod(values: Value, *, start: Value = 1) -> Value:
    for value in values:
        start = start * value
    return start


@replaces(math.gcd)
def gcd(first: Value, second: Value) -> int:
    a, b = abs(as_index(first)), abs(as_index(second))
    while b:
        a, b = b, a % b
    return a


@replaces(math.isqrt)
def isqrt(number: Value) -> int:
    root = int(math.sqrt(n := as_index(number)))
    return root - (root * root > n) + ((root + 1) * (root + 1) <= n)


@replaces(math.factorial)
def factorial(number: Value) -> int:
    if (n := as_index(number)) < 0:
        raise ValueError
    return prod(range(2, n + 1))


@replaces(math.comb)
def comb(n: Value, k: Value) -> int:
    if n < 0 or k < 0:
        raise ValueError
    ways = int(k <= n)
    for i in range(min(k, n - k)):
        ways = ways * (as_index(n) - i) // (i + 1)
    return ways
