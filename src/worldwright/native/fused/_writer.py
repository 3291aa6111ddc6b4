"""A block as an LLVM module, whose function `tile` calls a small function for each loop.

`i64 tile(ptr arrays, ptr settings, ptr scratch, i64 number)` gives 0 unless a call to the host failed. `arrays` holds
the address of each parameter and then of each result.
"""

import collections
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from worldwright.native.fused import _loops
from worldwright.native.fused._elementwise import NAMES
from worldwright.native.fused._graph import Array, Block, Buffer, Operation
from worldwright.native.fused._schedule import schedule_of
from worldwright.native.fused._text import LOOP_HINTS, TYPES, Function, Loop

LINE = 64  # bytes, to which scratch memory is aligned
HOST, FIRST_CONSTANT = 0, 8  # words of `settings`. Those between are for whatever calls `tile`
_WIDE = '"prefer-vector-width"="512" "min-legal-vector-width"="512"'
_PRELUDE = """declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
define internal void @move(ptr %to, ptr %from, i64 %size) noinline nounwind {
  %there = icmp eq ptr %to, %from
  br i1 %there, label %end, label %copy
copy:
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %size, i1 false)
  br label %end
end:
  ret void
}
define internal void @choose_rows(ptr %flags, i64 %flags_step, ptr %usual, i64 %usual_step, ptr %other, i64 %other_step,
                                  ptr %result, i64 %result_step, i64 %rows, i64 %size) noinline nounwind {
start:
  br label %row
row:
  %i = phi i64 [0, %start], [%next, %row]
  %flag_offset = mul i64 %i, %flags_step
  %flag_at = getelementptr i8, ptr %flags, i64 %flag_offset
  %byte = load i8, ptr %flag_at
  %flag = icmp ne i8 %byte, 0
  %source = select i1 %flag, ptr %other, ptr %usual
  %step = select i1 %flag, i64 %other_step, i64 %usual_step
  %from_offset = mul i64 %i, %step
  %from = getelementptr i8, ptr %source, i64 %from_offset
  %to_offset = mul i64 %i, %result_step
  %to = getelementptr i8, ptr %result, i64 %to_offset
  call void @move(ptr %to, ptr %from, i64 %size)
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %rows
  br i1 %more, label %row, label %end
end:
  ret void
}"""


class Writer:
    """Result i overwrites the parameter `carried[i]`, if there is one. Tile n has part n of each `tiled` array."""

    def __init__(self, block: Block, carried: Sequence[Array], tiled: Sequence[bool]) -> None:
        self.constants: dict[Buffer, int] = {}  # and their places in `settings`
        self.host_calls: list[Operation] = []
        self.scratch_bytes, self.takes_the_lock = 0, False
        self._f = f = Function({_PRELUDE: None})
        self._functions: dict[str, str] = {}  # names by text, since many loops are alike
        self._pointers: dict[Buffer, str] = {}
        self._free: dict[int, list[int]] = collections.defaultdict(list)  # offsets in scratch memory, by size

        pointers = []
        for i, (array, moves) in enumerate(zip([*block.parameters, *block.results], tiled, strict=True)):
            start = f.value(f"load ptr, ptr {f.offset('%arrays', 8 * i)}")
            pointers.append(f.offset(start, moves and f.value(f"mul i64 %number, {array.nbytes}")))
        count = len(block.parameters)
        self._bind(block.parameters, pointers[:count])
        self._block(block, pointers[count:], carried)

    @property
    def text(self) -> str:
        header = "define i64 @tile(ptr %arrays, ptr %settings, ptr %scratch, i64 %number) nounwind {"
        functions = [f"define internal void {name}{text}" for text, name in self._functions.items()]
        tile = [header, self._f.text, "ret i64 0", "failed:", "ret i64 1", "}"]
        return "\n".join([*self._f.declarations, *functions, *tile, LOOP_HINTS])

    def _bind(self, arrays: Iterable[Array], pointers: Iterable[str]) -> None:
        self._pointers.update(zip((array.buffer for array in arrays), pointers, strict=True))

    def _start(self, buffer: Buffer) -> str:
        if buffer.constant is None:
            return self._pointers[buffer]
        place = self.constants.setdefault(buffer, FIRST_CONSTANT + len(self.constants))
        return self._f.value(f"load ptr, ptr {self._f.offset('%settings', 8 * place)}")

    def _pointer(self, array: Array) -> str:
        return self._f.offset(self._start(array.buffer), array.offset)

    def _block(self, block: Block, destinations: Sequence[str] = (), carried: Sequence[Array] = ()) -> None:
        """Results go to `destinations`, if there are any. Otherwise they stay where they are made."""
        stages, last_read, heirs = schedule_of(block)
        places = {result.buffer: i for i, result in enumerate(block.results[: len(destinations)]) if result.is_whole}
        dying: dict[float, list[tuple[int, int]]] = collections.defaultdict(list)
        placed: set[Buffer] = set()

        def is_free(i: int, buffer: Buffer, stage: int) -> bool:
            old = carried[i].buffer if i < len(carried) else None
            return old is None or last_read.get(old, -1) < stage or heirs.get(old) is buffer

        for stage, loops in enumerate(stages):
            for operation in (operation for loop in loops for operation in loop if operation.name != "cond"):
                for buffer in (output.buffer for output in operation.outputs if output.buffer not in placed):
                    line = [buffer]
                    while line[-1] in heirs:
                        line.append(heirs[line[-1]])
                    if (i := places.get(line[-1])) is not None and is_free(i, buffer, stage):
                        pointer = destinations[i]
                    elif buffer in last_read or operation.name not in NAMES:
                        dying[last_read.get(line[-1], stage)].append(place := self._allocate(buffer.size))
                        pointer = self._f.offset("%scratch", place[1])
                    else:
                        continue
                    self._pointers.update(dict.fromkeys(line, pointer))
                    placed.update(line)
            for loop in loops:
                if loop[0].name in NAMES:
                    self._call(_loops.write_elementwise, loop, last_read)
                elif loop[0].name in ("cond", "while", "scan", "host", "choose_rows"):
                    getattr(self, f"_{loop[0].name}")(loop[0])
                else:
                    self._call(_loops.write, loop[0])
            for size, offset in dying[stage]:
                self._free[size].append(offset)
        for result, destination in zip(block.results, destinations, strict=False):
            if result.size and (source := self._pointer(result)) != destination:
                self._f.lines.append(f"call void @move(ptr {destination}, ptr {source}, i64 {result.nbytes})")

    def _allocate(self, size: int) -> tuple[int, int]:
        """The size and the offset of some scratch memory."""
        if not self._free[size := LINE * math.ceil(size / LINE)]:
            self._free[size].append(self.scratch_bytes)
            self.scratch_bytes += size
        return size, self._free[size].pop()

    def _call(self, write: Callable[..., None], *what: object) -> None:
        write(loop := Loop(self._f.declarations), *what)
        parameters = ", ".join(f"ptr noalias {name}" for name in loop.buffers.values())
        text = f"({parameters}) noinline nounwind {_WIDE} {{\n{loop.text}\nret void\n}}"
        name = self._functions.setdefault(text, f"@loop{len(self._functions)}")
        arguments = ", ".join(f"ptr {self._start(buffer)}" for buffer in loop.buffers)
        self._f.lines.append(f"call void {name}({arguments})")

    def _choose_rows(self, operation: Operation) -> None:
        (flags, usual, other), (result,) = operation.inputs, operation.outputs
        arrays = ", ".join(f"ptr {self._pointer(x)}, i64 {x.strides[0]}" for x in (flags, usual, other, result))
        sizes = f"i64 {result.shape[0]}, i64 {result.nbytes // result.shape[0]}"
        self._f.lines.append(f"call void @choose_rows({arrays}, {sizes})")

    def _cond(self, operation: Operation) -> None:
        f, (index,) = self._f, operation.inputs
        labels, after = [f.label() for _ in operation.blocks], f.label()
        places, kind = [f.variable("ptr") for _ in operation.outputs], TYPES[index.dtype]
        cases = " ".join(f"{kind} {i}, label %{label}" for i, label in enumerate(labels))
        f.lines.append(
            f"switch {kind} {f.value(f'load {kind}, ptr {self._pointer(index)}')}, label %{labels[-1]} [{cases}]"
        )
        for label, block in zip(labels, operation.blocks, strict=True):
            f.lines.append(f"{label}:")
            self._block(block)
            for result, place in zip(block.results, places, strict=True):
                f.lines.append(f"store ptr {self._pointer(result)}, ptr {place}")
            f.lines.append(f"br label %{after}")
        f.lines.append(f"{after}:")
        self._bind(operation.outputs, [f.value(f"load ptr, ptr {place}") for place in places])

    def _carry(self, operation: Operation, count: int) -> list[str]:
        """A loop keeps what it carries in its outputs."""
        outputs = operation.outputs[:count]
        for pair in zip(operation.inputs, outputs, strict=False):
            self._call(_loops.copy, [pair])
        self._bind(operation.blocks[0].parameters[:count], pointers := [self._pointer(x) for x in outputs])
        return pointers

    def _while(self, operation: Operation) -> None:
        f, (test, body), pointers = self._f, operation.blocks, self._carry(operation, len(operation.outputs))
        head, again, after = f.label(), f.label(), f.label()
        f.jump(f"label %{head}", head)
        self._block(test)
        going = f.value(f"icmp ne i8 {f.value(f'load i8, ptr {self._pointer(test.results[0])}')}, 0")
        f.jump(f"i1 {going}, label %{again}, label %{after}", again)
        self._block(body, pointers, body.parameters)
        f.jump(f"label %{head}", after)

    def _scan(self, operation: Operation) -> None:
        f, (body,), count, length = self._f, operation.blocks, operation.params["num_carry"], operation.params["length"]
        pointers = self._carry(operation, count)
        with f.repeat(length) as turn:
            turn = f.value(f"sub i64 {length - 1}, {turn}") if operation.params["reverse"] else turn
            xs, ys = (
                [f.offset(self._pointer(x), f.value(f"mul i64 {turn}, {x.strides[0]}")) for x in arrays[count:]]
                for arrays in (operation.inputs, operation.outputs)
            )
            self._bind(body.parameters[count:], xs)
            self._block(body, pointers + ys, body.parameters[:count])

    def _host(self, operation: Operation) -> None:
        f, arrays = self._f, [*operation.inputs, *operation.outputs]
        table, after = f.variable(f"[{len(arrays)} x ptr]"), f.label()
        for i, array in enumerate(arrays):
            f.lines.append(f"store ptr {self._pointer(array)}, ptr {f.offset(table, 8 * i)}")
        if shortcut := operation.params["call"].shortcut(operation.inputs, operation.outputs):
            address, index = (self._pointer(Array.of(np.asarray(x))) for x in (shortcut.address, shortcut.row_index))
            size, offset = self._allocate(shortcut.scratch_bytes)
            self._free[size].append(offset)
            arguments = (
                f"i64 {shortcut.row_index.shape[1]}, ptr {index}, ptr {f.offset('%scratch', offset)}, ptr {table}"
            )
            status, in_python = f.value(f"call i64 {f.value(f'load ptr, ptr {address}')}({arguments})"), f.label()
            f.jump(f"i1 {f.value(f'icmp eq i64 {status}, 0')}, label %{after}, label %{in_python}", in_python)
        self.takes_the_lock |= not shortcut
        host = f.value(f"load ptr, ptr {f.offset('%settings', 8 * HOST)}")
        status = f.value(f"call i64 {host}(i64 {len(self.host_calls)}, ptr {table})")
        f.jump(f"i1 {f.value(f'icmp eq i64 {status}, 0')}, label %{after}, label %failed", after)
        self.host_calls.append(operation)
