"""Operations on single numbers, with XLA's results where LLVM's would be undefined.

Nothing is reordered, or contracted unless `fmuladd` asks, so a result does not depend on how its loop is vectorised.
"""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from worldwright.native.fused._graph import Unsupported
from worldwright.native.fused._text import TYPES, Function, literal

_ARITHMETIC = {"add": "add", "add_any": "add", "sub": "sub", "mul": "mul"}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_SHIFTS = {"shift_left": "shl", "shift_right_logical": "lshr", "shift_right_arithmetic": "ashr"}
_INTRINSICS = ("sqrt", "floor", "ceil", "round", "roundeven", "sin", "cos", "exp", "exp2", "log", "pow", "fmuladd")
_C_LIBRARY = ("tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "cbrt")
_C_LIBRARY += ("expm1", "log1p", "erf", "erfc", "nextafter")  # type: ignore[assignment]
_MIXING_DTYPES = ("convert_element_type", "bitcast_convert_type", "select_n", "is_finite", *_COMPARISONS)
_OTHERS = ("copy", "and", "or", "xor", "not", "neg", "abs", "sign", "div", "rem", "max", "min", "population_count")
NAMES = frozenset([*_ARITHMETIC, *_SHIFTS, *_INTRINSICS, *_C_LIBRARY, *_MIXING_DTYPES, *_OTHERS])


def variant(name: str, params: dict[str, Any], inputs: Sequence[np.dtype], result: np.dtype) -> str:
    """The name by which `apply` knows a primitive with these parameters."""
    if name not in _MIXING_DTYPES and set(inputs) != {result}:
        raise Unsupported(f"{name} of mixed dtypes")
    return "roundeven" if name == "round" and params["rounding_method"].name == "TO_NEAREST_EVEN" else name


def apply(f: Function, name: str, values: Sequence[str], dtype: np.dtype, result: np.dtype | None = None) -> str:
    """`name` of `values`, of which the first has `dtype`. The result has that too, unless another is given."""
    result = dtype if result is None else result
    (x, *rest), kind, is_float = values, TYPES[dtype], dtype.kind == "f"
    operands, zero = f"{kind} {', '.join(values)}", literal(0, dtype)
    if name in _ARITHMETIC:
        return f.value(f"{'f' * is_float}{_ARITHMETIC[name]} {operands}")
    if name in _COMPARISONS:
        return compare(f, name, dtype, *values)
    if name in _SHIFTS:
        fits, last = f.value(f"icmp ult {kind} {rest[0]}, {8 * dtype.itemsize}"), 8 * dtype.itemsize - 1
        beyond = f.value(f"ashr {kind} {x}, {last}") if name == "shift_right_arithmetic" else "0"
        return select(f, dtype, fits, f.value(f"{_SHIFTS[name]} {operands}"), beyond)
    if name in _INTRINSICS or (name == "abs" and is_float):
        return f.pure_call(f"llvm.{'fabs' if name == 'abs' else name}.f{8 * dtype.itemsize}", kind, *values)
    if name in _C_LIBRARY:
        return f.pure_call(name + "f" * (kind == "float"), kind, *values)
    match name:
        case "copy":
            return x
        case "and" | "or" | "xor":
            return f.value(f"{name} {operands}")
        case "not":
            return f.value(f"xor {operands}, -1")
        case "neg":
            return f.value(f"fneg {operands}" if is_float else f"sub {kind} 0, {x}")
        case "abs":
            return select(f, dtype, compare(f, "lt", dtype, x, zero), apply(f, "neg", [x], dtype), x)
        case "sign":
            below = (
                select(f, dtype, compare(f, "lt", dtype, x, zero), literal(-1, dtype), x) if dtype.kind != "u" else x
            )
            return select(f, dtype, compare(f, "gt", dtype, x, zero), literal(1, dtype), below)
        case "is_finite":
            return compare(f, "lt", dtype, apply(f, "abs", [x], dtype), literal(np.inf, dtype))
        case "population_count":
            return f.pure_call(f"llvm.ctpop.{kind}", kind, x)
        case "div" | "rem":
            return f.value(f"f{name} {operands}") if is_float else _divided(f, name, dtype, *values)
        case "max" | "min":
            return select(f, dtype, wins(f, name, dtype, *values), *values)
        case "select_n":
            chosen = rest[0]
            for i, case in enumerate(rest[1:], 1):
                chosen = select(f, result, compare(f, "ge", dtype, x, literal(i, dtype)), case, chosen)
            return chosen
        case "bitcast_convert_type":
            return f.value(f"bitcast {operands} to {TYPES[result]}")
    return convert(f, x, dtype, result)


def select(f: Function, dtype: np.dtype, flag: str, a: str, b: str) -> str:
    return f.value(f"select i1 {flag}, {TYPES[dtype]} {a}, {TYPES[dtype]} {b}")


def compare(f: Function, name: str, dtype: np.dtype, a: str, b: str) -> str:
    if dtype.kind == "f":
        return f.value(f"fcmp {'u' if name == 'ne' else 'o'}{name} {TYPES[dtype]} {a}, {b}")
    sign = "" if name in ("eq", "ne") else "s" if dtype.kind == "i" else "u"
    return f.value(f"icmp {sign}{name} {TYPES[dtype]} {a}, {b}")


def wins(f: Function, name: str, dtype: np.dtype, a: str, b: str) -> str:
    """Whether `a` is the "max" or "min" of the two. NaN beats any number, and a tie goes to `a`."""
    test = "ge" if name == "max" else "le"
    if dtype.kind != "f":
        return compare(f, test, dtype, a, b)
    if b.startswith("0x") and not math.isnan(*struct.unpack(">d", bytes.fromhex(b[2:]))):  # one instruction, not four
        return f.value(f"fcmp u{test} {TYPES[dtype]} {a}, {b}")
    return f.value(f"or i1 {compare(f, test, dtype, a, b)}, {compare(f, 'ne', dtype, a, a)}")


def convert(f: Function, x: str, source: np.dtype, target: np.dtype) -> str:
    cast = f"{TYPES[source]} {x} to {TYPES[target]}"
    if TYPES[source] == TYPES[target]:
        return x
    if target.kind == "b":
        return compare(f, "ne", source, x, literal(0, source))
    narrows, signed = target.itemsize < source.itemsize, source.kind == "i"
    if source.kind != "f":
        integer = "trunc" if narrows else "sext" if signed else "zext"
        return f.value(f"{('sitofp' if signed else 'uitofp') if target.kind == 'f' else integer} {cast}")
    if target.kind == "f":
        return f.value(f"{'fptrunc' if narrows else 'fpext'} {cast}")
    result, limits = f.value(f"fpto{'s' if target.kind == 'i' else 'u'}i {cast}"), np.iinfo(target)
    for test, bound in (("le", limits.min), ("ge", limits.max)):
        result = select(f, target, compare(f, test, source, x, literal(bound, source)), literal(bound, target), result)
    return select(f, target, compare(f, "ne", source, x, x), "0", result)


def _divided(f: Function, name: str, dtype: np.dtype, a: str, b: str) -> str:
    """Of integers. Dividing by 0, or the least number by -1, would stop the process."""
    by_zero, signed = compare(f, "eq", dtype, b, "0"), dtype.kind == "i"
    by_minus_one = compare(f, "eq", dtype, b, "-1") if signed else "false"
    safe = select(f, dtype, f.value(f"or i1 {by_zero}, {by_minus_one}"), "1", b)
    result = f.value(f"{'s' if signed else 'u'}{name} {TYPES[dtype]} {a}, {safe}")
    if name == "div":
        result = select(f, dtype, by_minus_one, apply(f, "neg", [a], dtype), result)
    return select(f, dtype, by_zero, "-1" if name == "div" else a, result)
