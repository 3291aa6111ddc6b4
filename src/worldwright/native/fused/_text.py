"""Writing LLVM's text: a module, its functions, and loops over arrays."""

import contextlib
import itertools
import struct
from collections.abc import Iterator, Sequence

import numpy as np

from worldwright.native.fused._graph import Array, Buffer, Shape

TYPES = {np.dtype(bool): "i1", np.dtype(np.float32): "float", np.dtype(np.float64): "double"}
TYPES |= {np.dtype(f"{kind}{size}"): f"i{8 * size}" for kind in "iu" for size in (1, 2, 4, 8)}
LOOP_HINTS = """!0 = distinct !{!0, !{!"llvm.loop.unroll.full"}}
!1 = distinct !{!1, !{!"llvm.loop.unroll.disable"}}"""
_UNROLLING = {"": "", "full": ", !llvm.loop !0", "disable": ", !llvm.loop !1"}
_MOST_UNROLLED = 4  # so short an inner loop is written out, and the one around it is vectorised
_LONGEST_UNROLLED = 32  # unrolling a longer loop, or an outer one, would only slow the compiling


def literal(value: object, dtype: np.dtype) -> str:
    number = dtype.type(value)
    if dtype.kind == "f":
        return "0x" + struct.pack(">d", number).hex()
    return str(bool(number)).lower() if dtype.kind == "b" else str(number.view(f"i{dtype.itemsize}"))


class Function:
    """A function's body, as it is being written."""

    def __init__(self, declarations: dict[str, None]) -> None:
        self.declarations, self.lines = declarations, list[str]()
        self._variables, self._numbers = list[str](), itertools.count()

    @property
    def text(self) -> str:
        return "\n".join([*self._variables, *self.lines])

    def value(self, instruction: str) -> str:
        self.lines.append(f"{(name := f'%v{next(self._numbers)}')} = {instruction}")
        return name

    def variable(self, kind: str) -> str:
        self._variables.append(f"{(name := f'%v{next(self._numbers)}')} = alloca {kind}")
        return name

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def jump(self, where: str, next_label: str) -> None:
        self.lines += [f"br {where}", f"{next_label}:"]

    def offset(self, pointer: str, bytes_: object) -> str:
        return self.value(f"getelementptr inbounds i8, ptr {pointer}, i64 {bytes_}") if bytes_ else pointer

    def pure_call(self, name: str, kind: str, *arguments: str) -> str:
        """Call a function whose arguments and result are all of one type."""
        signature = ", ".join([kind] * len(arguments))
        self.declarations[f"declare {kind} @{name}({signature}) nounwind willreturn memory(none)"] = None
        return self.value(f"call {kind} @{name}({', '.join(f'{kind} {x}' for x in arguments)})")

    @contextlib.contextmanager
    def when(self, flag: str) -> Iterator[None]:
        body, after = self.label(), self.label()
        self.jump(f"i1 {flag}, label %{body}, label %{after}", body)
        yield
        self.jump(f"label %{after}", after)

    @contextlib.contextmanager
    def repeat(self, count: int, unrolling: str = "") -> Iterator[str]:
        """A loop, and its index."""
        if count == 1:
            yield "0"
            return
        before, head, body, latch, after = (self.label() for _ in range(5))
        self.jump(f"label %{before}", before)
        self.jump(f"label %{head}", head)
        index = self.value(f"phi i64 [0, %{before}], [%{latch}.next, %{latch}]")
        self.jump(f"i1 {self.value(f'icmp ult i64 {index}, {count}')}, label %{body}, label %{after}", body)
        yield index
        self.jump(f"label %{latch}", latch)
        self.lines.append(f"%{latch}.next = add nuw nsw i64 {index}, 1")
        self.jump(f"label %{head}{_UNROLLING[unrolling]}", after)


class Loop(Function):
    """A function that takes buffers. Two of them never overlap unless both are only read."""

    def __init__(self, declarations: dict[str, None]) -> None:
        super().__init__(declarations)
        self.buffers: dict[Buffer, str] = {}

    @contextlib.contextmanager
    def nest(self, shape: Shape, unroll: bool = True) -> Iterator[list[str]]:
        """A loop for each axis, and their indices."""
        last = max((axis for axis, n in enumerate(shape) if n > 1), default=0)
        short = unroll and bool(shape) and shape[last] <= _MOST_UNROLLED < max(shape)
        with contextlib.ExitStack() as loops:
            hints = [
                "full" if short and axis == last else "disable" * (axis != last or n > _LONGEST_UNROLLED)
                for axis, n in enumerate(shape)
            ]
            yield [loops.enter_context(self.repeat(n, hint)) for n, hint in zip(shape, hints, strict=True)]

    def load(self, array: Array, index: Sequence[str]) -> str:
        if array.uniform is not None:
            return literal(array.uniform, array.dtype)
        if array.dtype == bool:
            return self.value(f"icmp ne i8 {self.value(f'load i8, ptr {self.address(array, index)}')}, 0")
        return self.value(f"load {TYPES[array.dtype]}, ptr {self.address(array, index)}, align 1")

    def store(self, array: Array, index: Sequence[str], value: str) -> None:
        kind = TYPES[array.dtype]
        if array.dtype == bool:
            kind, value = "i8", self.value(f"zext i1 {value} to i8")
        self.lines.append(f"store {kind} {value}, ptr {self.address(array, index)}, align 1")

    def address(self, array: Array, index: Sequence[str]) -> str:
        pointer = self.offset(self.buffers.setdefault(array.buffer, f"%p{len(self.buffers)}"), array.offset)
        for at, stride in zip(index, array.strides, strict=True):
            if stride and at != "0":
                pointer = self.offset(pointer, self.value(f"mul nsw i64 {at}, {stride}"))
        return pointer


def merged_axes(arrays: Sequence[Array]) -> list[Array]:
    """Views of arrays of one size, on as few axes as they can share. Their shapes may differ by axes of length 1."""
    own = [[(n, stride) for n, stride in zip(x.shape, x.strides, strict=True) if n != 1] for x in arrays]
    shape, strides = list[int](), list[tuple[int, ...]]()
    for axis in zip(*own, strict=True):
        n, steps = axis[0][0], tuple(stride for _, stride in axis)
        if strides and strides[-1] == tuple(n * step for step in steps):
            shape[-1], strides[-1] = shape[-1] * n, steps
        else:
            shape, strides = [*shape, n], [*strides, steps]
    return [array.view(shape, (steps[i] for steps in strides)) for i, array in enumerate(arrays)]
