"""Arithmetic on single numbers, by Python's rules and by NumPy's.

Every integer is held as an i64, and every float as a double that its own class can represent.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from worldwright.compiler.front._builder import Val, double_text, is_double
from worldwright.compiler.front._frames import Frames
from worldwright.compiler.front._memory import NOT_CONSTANT
from worldwright.compiler.kinds import SAME_NUMBERS

Operator = Callable[[Any, Any], Any]
PYTHON = (bool, int, float)
PAST_64_BITS = "makes an integer of more than 64 bits"
_PREDICATES = ("lt", "le", "gt", "ge", "eq", "ne")
_BITWISE = {"and_": "and", "or_": "or", "xor": "xor"}


@functools.cache
def _result_class(op: Operator, first: type, second: type) -> type | None:
    try:
        return SAME_NUMBERS.get(type(op(first(1), second(1))))
    except TypeError:
        return None


def _bits(cls: type) -> int:
    return 8 * np.dtype(cls).itemsize


def _is_float(cls: type) -> bool:
    return issubclass(cls, float | np.floating)


class Numbers(Frames):
    def intrinsic(self, name: str, result: str, *arguments: tuple[str, str]) -> str:
        """Call one of LLVM's intrinsics. Each argument is a type and a register."""
        self.solver.declarations[name] = f"declare {result} @{name}({', '.join(type_ for type_, _ in arguments)})"
        return self.emit(f"call {result} @{name}({', '.join(map(' '.join, arguments))})")

    def nonzero(self, number: Val) -> str:
        test = "fcmp une double {}, 0.0" if is_double(number.atom) else "icmp ne i64 {}, 0"
        return self.emit(test.format(self.reg(number)))

    def cast(self, cls: type, number: Val) -> Val:
        """Convert as NumPy does. It leaves where a float does not fit an integer, which C does not define."""
        source, cls = number.atom.kind.python, SAME_NUMBERS[cls]
        if source is cls:
            return number
        if (known := self.known(number)) is not NOT_CONSTANT and (_is_float(cls) or not _is_float(source)):
            with np.errstate(all="ignore"):
                return self.constant(cls(np.array(known).astype(cls)))
        if cls in (bool, np.bool_):
            return self.flag(self.nonzero(number), cls)
        reg = self.reg(number)
        if _is_float(cls):
            if not _is_float(source):
                target = "float" if cls is np.float32 else "double"
                reg = self.emit(f"{'uitofp' if source is np.uint64 else 'sitofp'} i64 {reg} to {target}")
                return self.number(cls, self.emit(f"fpext float {reg} to double") if cls is np.float32 else reg)
            return self._narrowed(cls, reg)
        if _is_float(source):
            limit = double_text(2.0**63 if _bits(cls) == 64 or cls is np.uint32 else 2.0**31)
            size = self.intrinsic("llvm.fabs.f64", "double", ("double", reg))
            self.leave_if(self.emit(f"fcmp uge double {size}, {limit}"), "turns NaN or a huge number into an integer")
            reg = self.emit(f"fptosi double {reg} to i64")
        elif source is np.uint64 and cls is int and not self.frame.definition.wraps:
            self.leave_if(self.emit(f"icmp slt i64 {reg}, 0"), PAST_64_BITS)
        return self._narrowed(cls, reg)

    def fitted(self, cls: type, number: Val) -> Val:
        """As `cast`, but one of Python's integers must fit, as NumPy demands."""
        if number.atom.kind.python is int and issubclass(cls, np.integer) and cls is not np.int64:
            limits, reg = np.iinfo(cls), self.reg(number)
            width = min(int(limits.max) - int(limits.min), 2**63 - 1)
            self.throw_if(
                self.emit(f"icmp ugt i64 {self.emit(f'sub i64 {reg}, {limits.min}')}, {width}"), OverflowError
            )
        return self.cast(cls, number)

    def _narrowed(self, cls: type, reg: str) -> Val:
        if cls is np.float32:
            reg = self.emit(f"fpext float {self.emit(f'fptrunc double {reg} to float')} to double")
        elif cls is np.bool_:
            return self.flag(self.emit(f"icmp ne i64 {reg}, 0"), cls)
        elif issubclass(cls, np.integer) and (bits := _bits(cls)) < 64:
            extend = "sext" if issubclass(cls, np.signedinteger) else "zext"
            reg = self.emit(f"{extend} i{bits} {self.emit(f'trunc i64 {reg} to i{bits}')} to i64")
        return self.number(cls, reg)

    def arithmetic(self, op: Operator, a: Val, b: Val) -> Val:
        name, first, second = op.__name__, a.atom.kind.python, b.atom.kind.python
        if (cls := _result_class(op, first, second)) is None:
            self.leave(f"applies `{name}` to {self.describe(a)} and {self.describe(b)}")
        if name in _PREDICATES:
            return self.flag(self._compare(name, a, b), cls)
        if name == "pow":
            exponent = self.known(b)
            cls = float if cls is int and exponent is not NOT_CONSTANT and exponent < 0 else cls
            return self.helper(
                "float_power" if _is_float(cls) else "integer_power", *(self.fitted(cls, x) for x in (a, b))
            )
        if not _is_float(cls):
            return self._integers(name, cls, self.fitted(cls, a), self.fitted(cls, b))
        if cls is float and first is not float and second is not float:
            self._exact(a)
            self._exact(b)
        a, b = self.cast(cls, a), self.cast(cls, b)
        if cls is float and name in ("truediv", "floordiv", "mod") and self.known(b) in (NOT_CONSTANT, 0):
            self.throw_if(self.emit(f"fcmp oeq double {self.reg(b)}, 0.0"), ZeroDivisionError)
        if name in ("floordiv", "mod"):
            return self.helper(f"float_{name}", a, b)
        return self._narrowed(cls, self.emit(f"f{name.removeprefix('true')} double {self.reg(a)}, {self.reg(b)}"))

    def _exact(self, number: Val) -> None:
        """Python compares and divides integers exactly, which a double cannot past 53 bits."""
        known = self.known(number)
        if number.atom.kind.python is int and (known is NOT_CONSTANT or abs(known) > 2**53):
            shifted = self.emit(f"add i64 {self.reg(number)}, {2**53}")
            self.leave_if(self.emit(f"icmp ugt i64 {shifted}, {2**54}"), "mixes floats with integers of over 53 bits")

    def _compare(self, name: str, a: Val, b: Val) -> str:
        first, second = a.atom.kind.python, b.atom.kind.python
        if _is_float(first) or _is_float(second):
            cls: Any = _result_class(operator.add, first, second)
            if cls is float:
                self._exact(a)
                self._exact(b)
            x, y = self.reg(self.cast(cls, a)), self.reg(self.cast(cls, b))
            return self.emit(f"fcmp {'une' if name == 'ne' else 'o' + name} double {x}, {y}")
        sign = "" if name in ("eq", "ne") else "u" if first is second is np.uint64 else "s"
        if (first is np.uint64) != (second is np.uint64):
            self.leave_if(self.emit(f"icmp slt i64 {self.reg(a if first is np.uint64 else b)}, 0"), PAST_64_BITS)
        return self.emit(f"icmp {sign}{name} i64 {self.reg(a)}, {self.reg(b)}")

    def _integers(self, name: str, cls: type, a: Val, b: Val) -> Val:
        x, y = self.reg(a), self.reg(b)
        checked = cls is int and not self.frame.definition.wraps
        if name in _BITWISE:
            return self.number(cls, self.emit(f"{_BITWISE[name]} i64 {x}, {y}"))
        if name in ("floordiv", "mod"):
            return self._narrowed(cls, self._divide(name, cls, x, y, self.known(b)))
        if name in ("lshift", "rshift"):
            if not (self.frame.definition.wraps and cls is int):
                self.leave_if(self.emit(f"icmp uge i64 {y}, {_bits(cls)}"), "shifts by more bits than an integer has")
            if name == "rshift":
                return self.number(cls, self.emit(f"{'lshr' if cls is np.uint64 else 'ashr'} i64 {x}, {y}"))
            shifted = self.emit(f"shl i64 {x}, {y}")
            if checked:
                self.leave_if(self.emit(f"icmp ne i64 {self.emit(f'ashr i64 {shifted}, {y}')}, {x}"), PAST_64_BITS)
            return self._narrowed(cls, shifted)
        if not checked:
            return self._narrowed(cls, self.emit(f"{name} i64 {x}, {y}"))
        pair = self.intrinsic(f"llvm.s{name}.with.overflow.i64", "{i64, i1}", ("i64", x), ("i64", y))
        self.leave_if(self.emit(f"extractvalue {{i64, i1}} {pair}, 1"), PAST_64_BITS)
        return self.number(int, self.emit(f"extractvalue {{i64, i1}} {pair}, 0"))

    def _divide(self, name: str, cls: type, x: str, y: str, divisor: Any) -> str:
        """The quotient is rounded down, and the remainder has the divisor's sign."""
        if divisor is NOT_CONSTANT or divisor <= 0:
            zero = self.emit(f"icmp eq i64 {y}, 0")
            self.throw_if(zero, ZeroDivisionError) if cls is int else self.leave_if(zero, "divides an integer by zero")
            if cls is not np.uint64:
                self.leave_if(self.emit(f"icmp eq i64 {x}, {-(2**63)}"), PAST_64_BITS)
        elif divisor & (divisor - 1) == 0 and cls is not np.uint64:
            return self.emit(
                f"and i64 {x}, {divisor - 1}" if name == "mod" else f"ashr i64 {x}, {int(divisor).bit_length() - 1}"
            )
        if cls is np.uint64:
            return self.emit(f"{'urem' if name == 'mod' else 'udiv'} i64 {x}, {y}")
        rest = self.emit(f"srem i64 {x}, {y}")
        signs_differ = self.emit(f"icmp slt i64 {self.emit(f'xor i64 {rest}, {y}')}, 0")
        adjust = self.emit(f"and i1 {signs_differ}, {self.emit(f'icmp ne i64 {rest}, 0')}")
        if name == "mod":
            return self.emit(f"add i64 {rest}, {self.emit(f'select i1 {adjust}, i64 {y}, i64 0')}")
        return self.emit(f"add i64 {self.emit(f'sdiv i64 {x}, {y}')}, {self.emit(f'sext i1 {adjust} to i64')}")

    def negate(self, op: Callable[[Any], Any], number: Val) -> Val:
        """`-x`, `+x` or `~x`."""
        cls = int if number.atom.kind.python is bool else number.atom.kind.python
        if (cls is np.bool_ and op is not operator.invert) or (_is_float(cls) and op is operator.invert):
            self.leave(f"applies `{op.__name__}` to {self.describe(number)}")
        if op is operator.pos:
            return self.cast(cls, number)
        if op is operator.invert:
            return self._narrowed(cls, self.emit(f"xor i64 {self.reg(number)}, {1 if cls is np.bool_ else -1}"))
        if _is_float(cls):
            return self.number(cls, self.emit(f"fneg double {self.reg(number)}"))
        return self._integers("sub", cls, self.constant(0), number)
