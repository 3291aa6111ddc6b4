"""A block as an LLVM module, whose function `tile` calls a small function for each loop.

`i64 tile(ptr arrays, ptr settings, ptr scratch, i64 number)` gives 0 unless a call to the host failed. `arrays` holds
the address of each parameter and then of each result.
"""

import collections
import math
from collections.abc import Callable, Iterable, Sequence

from worldwright.native.fused import _loops
from worldwright.native.fused._elementwise import NAMES
from worldwright.native.fused._graph import Array, Block, Buffer, Operation
from worldwright.native.fused._schedule import schedule_of
from worldwright.native.fused._text import TYPES, UNROLLED, Function, Loop

LINE = 64  # bytes, to which scratch memory is aligned
HOST, FIRST_CONSTANT = 0, 8  # words of `settings`. Those between are for whatever calls `tile`
_MEMCPY = "declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)"


class Writer:
    """Result i overwrites the parameter `carried[i]`, if there is one. Tile n of an array in `tiled` is its n-th part."""

    def __init__(self, block: Block, carried: Sequence[Array], tiled: Sequence[bool]) -> None:
        self.constants: dict[Buffer, int] = {}  # and their places in `settings`
        self.host_calls: list[Operation] = []
        self.scratch_bytes = 0
        self._f = f = Function({_MEMCPY: None})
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
        return "\n".join([*self._f.declarations, *functions, *tile, UNROLLED])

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
        stages, last_read = schedule_of(block)
        places = {result.buffer: i for i, result in enumerate(block.results[: len(destinations)]) if result.is_whole}
        dying: dict[float, list[tuple[int, int]]] = collections.defaultdict(list)
        for stage, loops in enumerate(stages):
            for operation in (operation for loop in loops for operation in loop if operation.name != "cond"):
                for buffer in (output.buffer for output in operation.outputs):
                    i = places.get(buffer)
                    if i is not None and (i >= len(carried) or last_read.get(carried[i].buffer, -1) < stage):
                        self._pointers[buffer] = destinations[i]
                    elif buffer in last_read or operation.name not in NAMES:
                        dying[last_read.get(buffer, stage)].append(self._allocate(buffer))
            for loop in loops:
                if loop[0].name in NAMES:
                    self._call(_loops.write_elementwise, loop, last_read)
                elif loop[0].name in ("cond", "while", "scan", "host"):
                    getattr(self, f"_{loop[0].name}")(loop[0])
                else:
                    self._call(_loops.write, loop[0])
            for size, offset in dying[stage]:
                self._free[size].append(offset)
        for result, destination in zip(block.results, destinations, strict=False):
            if result.size and (source := self._pointer(result)) != destination:
                with self._f.when(self._f.value(f"icmp ne ptr {source}, {destination}")):
                    arguments = f"ptr {destination}, ptr {source}, i64 {result.nbytes}, i1 false"
                    self._f.lines.append(f"call void @llvm.memcpy.p0.p0.i64({arguments})")

    def _allocate(self, buffer: Buffer) -> tuple[int, int]:
        if not self._free[size := LINE * math.ceil(buffer.size / LINE)]:
            self._free[size].append(self.scratch_bytes)
            self.scratch_bytes += size
        self._pointers[buffer] = self._f.offset("%scratch", offset := self._free[size].pop())
        return size, offset

    def _call(self, write: Callable[..., None], *what: object) -> None:
        write(loop := Loop(self._f.declarations), *what)
        parameters = ", ".join(f"ptr noalias {name}" for name in loop.buffers.values())
        text = f'({parameters}) noinline nounwind "prefer-vector-width"="512" {{\n{loop.text}\nret void\n}}'
        name = self._functions.setdefault(text, f"@loop{len(self._functions)}")
        arguments = ", ".join(f"ptr {self._start(buffer)}" for buffer in loop.buffers)
        self._f.lines.append(f"call void {name}({arguments})")

    def _cond(self, operation: Operation) -> None:
        f, (index,) = self._f, operation.inputs
        labels, after = [f.label() for _ in operation.blocks], f.label()
        places, kind = [f.variable("ptr") for _ in operation.outputs], TYPES[index.dtype]
        cases = " ".join(f"{kind} {i}, label %{label}" for i, label in enumerate(labels))
        f.lines.append(f"switch {kind} {f.value(f'load {kind}, ptr {self._pointer(index)}')}, label %{labels[-1]} [{cases}]")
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
        host = f.value(f"load ptr, ptr {f.offset('%settings', 8 * HOST)}")
        status = f.value(f"call i64 {host}(i64 {len(self.host_calls)}, ptr {table})")
        f.jump(f"i1 {f.value(f'icmp eq i64 {status}, 0')}, label %{after}, label %failed", after)
        self.host_calls.append(operation)
