"""Building one LLVM function from Python's operators, and compiling it for this CPU.

It is written as text: llvmlite's IRBuilder would more than double the time that a program takes to compile.
"""

import ctypes
import itertools
import struct
from collections.abc import Callable, Sequence
from typing import Any

from worldwright.native.machine_code import engine_for
from worldwright.native.simd.vectors import ARITHMETIC, COMPARISONS, LANES, intrinsic_name

NUMBERS, FLAGS, INTEGER = f"<{LANES} x float>", f"<{LANES} x i1>", "i64"
_INTRINSICS = "".join(f"declare {NUMBERS} @{intrinsic_name(name)}({NUMBERS})\n" for name in ("sqrt", "floor", "fabs"))


def _operator(name: str, swapped: bool = False) -> Callable[["Value", "Operand"], "Value"]:
    def apply(self: "Value", other: "Operand") -> "Value":
        (a, b), kind = (other, self) if swapped else (self, other), self.kind
        operands = f"{kind} {text(a, kind)}, {text(b, kind)}"
        if kind != NUMBERS:
            return self.code.value(kind, f"{name} {operands}")
        if name in COMPARISONS:
            return self.code.value(FLAGS, f"fcmp {COMPARISONS[name]} {operands}")
        return self.code.value(kind, f"{ARITHMETIC[name]} {'' if name == 'truediv' else 'contract'} {operands}")

    return apply


class Value:
    """A register. Arithmetic on it appends instructions to `code`."""

    def __init__(self, code: "Code", kind: str, name: str) -> None:
        self.code, self.kind, self.name = code, kind, name

    def __str__(self) -> str:
        return self.name

    def __bool__(self) -> bool:
        raise TypeError("A program cannot branch on a number. Use Machine.where.")

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __truediv__, __rtruediv__ = _operator("truediv"), _operator("truediv", swapped=True)
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")
    __and__, __or__ = _operator("and"), _operator("or")

    def __neg__(self) -> "Value":
        return self.code.value(NUMBERS, f"fneg {NUMBERS} {self}")

    def __abs__(self) -> "Value":
        return self.code.call("fabs", self)


Operand = Value | float | str  # a register, a constant, or the name of an argument


def text(value: Operand, kind: str = NUMBERS) -> str:
    """A register's name, or a constant of that kind."""
    if kind != NUMBERS or isinstance(value, Value):
        return str(value)
    (single,) = struct.unpack("f", struct.pack("f", value))
    return f"<{', '.join(['float 0x' + struct.pack('>d', single).hex()] * LANES)}>"


class Code:
    """The body of one function, as it is being written."""

    def __init__(self) -> None:
        self.lines, self.constants = ["entry:"], dict[tuple[int, ...], str]()
        self._names, self._block = itertools.count(), "entry"

    def value(self, kind: str, instruction: str) -> Value:
        self.lines.append(f"{(name := f'%v{next(self._names)}')} = {instruction}")
        return Value(self, kind, name)

    def call(self, intrinsic: str, x: Value) -> Value:
        return self.value(NUMBERS, f"call {NUMBERS} @{intrinsic_name(intrinsic)}({NUMBERS} {x})")

    def address(self, base: Operand, kind: str, index: Operand) -> Value:
        return self.value("ptr", f"getelementptr {kind}, ptr {base}, i64 {index}")

    def load(self, base: Operand, kind: str, index: Operand) -> Value:
        return self.value(kind, f"load {kind}, ptr {self.address(base, kind, index)}")

    def store(self, base: Operand, kind: str, index: Operand, value: Operand) -> None:
        self.lines.append(f"store {kind} {text(value, kind)}, ptr {self.address(base, kind, index)}")

    def constant(self, values: Sequence[int]) -> str:
        return self.constants.setdefault(tuple(values), f"@c{len(self.constants)}")

    def lane(self, vector: Value, lane: int) -> Value:
        return self.value("float", f"extractelement {NUMBERS} {vector}, i32 {lane}")

    def vector(self, numbers: Sequence[Value]) -> Value:
        vector = Value(self, NUMBERS, "poison")
        for lane, number in enumerate(numbers):
            vector = self.value(NUMBERS, f"insertelement {NUMBERS} {vector}, float {number}, i32 {lane}")
        return vector

    def any(self, flags: Value) -> Value:
        return self.value("i1", f"icmp ne i{LANES} {self.value('', f'bitcast {FLAGS} {flags} to i{LANES}')}, 0")

    def below(self, index: Operand, bound: Operand) -> Value:
        return self.value("i1", f"icmp slt i64 {index}, {bound}")

    def while_loop(
        self, going: Callable[..., Value], step: Callable[..., Sequence[Operand]], first: Sequence[Operand]
    ) -> list[Value]:
        """A while loop over the values `first`."""
        before, (head, body, after) = self._block, self._labels(3)
        self._jump(f"label %{head}", head)
        place, values = len(self.lines), [self.value(_kind(x), "") for x in first]
        self._jump(f"i1 {going(*values)}, label %{body}, label %{after}", body)
        for line, (value, start, later) in enumerate(zip(values, first, step(*values), strict=True), place):
            self.lines[line] += _merge(value.kind, {before: start, self._block: later})
        self._jump(f"label %{head}", after)
        return values

    def branch(
        self, taken: Value, make: Callable[[], Sequence[Operand]], otherwise: Sequence[Operand] = ()
    ) -> list[Value]:
        """`make()` if `taken`, else `otherwise`."""
        before, (body, after) = self._block, self._labels(2)
        self._jump(f"i1 {taken}, label %{body}, label %{after}", body)
        made, last = make(), self._block
        self._jump(f"label %{after}", after)
        return [
            self.value(_kind(x), _merge(_kind(x), {last: x, before: y})) for x, y in zip(made, otherwise, strict=True)
        ]

    def compile(self, integers: Sequence[str], pointers: Sequence[str]) -> Any:
        """Machine code for this CPU, which takes those arguments and releases the GIL."""
        arguments = ", ".join([f"i64 {name}" for name in integers] + [f"ptr {name}" for name in pointers])
        tables = [
            f"{name} = private constant [{len(values)} x i64] [{', '.join(f'i64 {x}' for x in values)}]"
            for values, name in self.constants.items()
        ]
        source = "\n".join(
            [_INTRINSICS, *tables, f"define void @run({arguments}) nounwind {{", *self.lines, "ret void }"]
        )
        engine = engine_for(source)
        signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(integers), *[ctypes.c_void_p] * len(pointers))
        function: Any = signature(engine.get_function_address("run"))
        function.engine = engine  # it owns the code's memory
        return function

    def _labels(self, count: int) -> list[str]:
        return [f"b{next(self._names)}" for _ in range(count)]

    def _jump(self, where: str, next_block: str) -> None:
        self.lines += [f"br {where}", f"{next_block}:"]
        self._block = next_block


def _kind(value: Operand) -> str:
    return value.kind if isinstance(value, Value) else INTEGER if isinstance(value, int) else NUMBERS


def _merge(kind: str, by_block: dict[str, Operand]) -> str:
    return f"phi {kind} " + ", ".join(f"[{text(value, kind)}, %{block}]" for block, value in by_block.items())
