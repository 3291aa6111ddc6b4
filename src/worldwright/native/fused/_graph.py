"""The form from which machine code is written: operations on strided arrays."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

Shape = tuple[int, ...]


class Unsupported(Exception):
    """The function uses something that only XLA can compile."""


@dataclasses.dataclass(eq=False)
class Buffer:
    size: int  # in bytes
    constant: np.ndarray | None = None
    may_be: frozenset["Buffer"] = frozenset()  # for a branch's result: the others whose memory it may share


@dataclasses.dataclass(frozen=True)
class Array:
    """A view of a buffer. Strides and the offset are in bytes, and an axis of length 1 has stride 0."""

    buffer: Buffer
    dtype: np.dtype
    shape: Shape
    strides: Shape
    offset: int = 0

    @classmethod
    def new(cls, shape: Sequence[int], dtype: np.dtype) -> Self:
        shape = tuple(map(int, shape))
        return cls(Buffer(math.prod(shape) * dtype.itemsize), dtype, shape, _row_major(shape, dtype.itemsize))

    @classmethod
    def of(cls, value: np.ndarray) -> Self:
        array = cls.new(value.shape, value.dtype)
        array.buffer.constant = np.asarray(value, order="C")
        return array

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_contiguous(self) -> bool:
        return not self.size or self.strides == _row_major(self.shape, self.dtype.itemsize)

    @property
    def is_whole(self) -> bool:
        return self.is_contiguous and self.nbytes == self.buffer.size

    @property
    def memory(self) -> frozenset[Buffer]:
        return self.buffer.may_be | {self.buffer}

    @functools.cached_property
    def uniform(self) -> np.generic | None:
        """The value of every element, if it is a constant with only one."""
        if self.buffer.constant is None or any(self.strides) or not self.size:
            return None
        return np.frombuffer(self.buffer.constant, self.dtype, 1, self.offset)[0]

    def view(self, shape: Iterable[int], strides: Iterable[int], skipped: int = 0) -> Self:
        shape = tuple(map(int, shape))
        strides = tuple(int(stride) * (n != 1) for n, stride in zip(shape, strides, strict=True))
        return dataclasses.replace(self, shape=shape, strides=strides, offset=self.offset + int(skipped))

    def broadcast(self, shape: Shape, axes: Sequence[int] | None = None) -> Self:
        """Its axes become `axes` of the result: by default, the first."""
        strides = dict(zip(range(len(self.shape)) if axes is None else axes, self.strides, strict=True))
        return self.view(shape, (strides.get(axis, 0) for axis in range(len(shape))))

    def transposed(self, axes: Sequence[int]) -> Self:
        return self.view((self.shape[axis] for axis in axes), (self.strides[axis] for axis in axes))

    def sliced(self, starts: Sequence[int], shape: Sequence[int], steps: Sequence[int] | None = None) -> Self:
        strides = [stride * step for stride, step in zip(self.strides, steps or [1] * len(shape), strict=True)]
        return self.view(shape, strides, sum(a * b for a, b in zip(starts, self.strides, strict=True)))

    def part(self, axis: int, start: int, length: int) -> Self:
        shape = [length if at == axis else n for at, n in enumerate(self.shape)]
        return self.view(shape, self.strides, start * self.strides[axis])

    def reshaped(self, shape: Shape, dtype: np.dtype | None = None) -> Self | None:
        """The same bytes in another shape, or None if that needs a copy."""
        dtype = self.dtype if dtype is None else dtype
        if self.is_contiguous:
            return dataclasses.replace(self, dtype=dtype).view(shape, _row_major(shape, dtype.itemsize))
        if dtype != self.dtype or (squeezed(shape) != squeezed(self.shape) and any(self.strides)):
            return None
        strides = iter(stride for n, stride in zip(self.shape, self.strides, strict=True) if n != 1)
        return self.view(shape, [0 if n == 1 else next(strides, 0) for n in shape])


@dataclasses.dataclass(eq=False)
class Operation:
    """Its outputs are whole buffers, which nothing else writes."""

    name: str
    inputs: list[Array]
    outputs: list[Array]
    params: dict[str, Any] = dataclasses.field(default_factory=dict)
    blocks: Sequence["Block"] = ()

    def reads(self) -> Iterator[Array]:
        """Its inputs, and all that its blocks read, which may be from outside them."""
        yield from self.inputs
        for block in self.blocks:
            yield from block.results
            for operation in block.operations:
                yield from operation.reads()


@dataclasses.dataclass(eq=False)
class Block:
    parameters: list[Array]
    operations: list[Operation]
    results: list[Array]  # contiguous

    def prune(self) -> None:
        """Drop the operations on which no result depends."""
        needed, kept = {result.buffer for result in self.results}, []
        for operation in reversed(self.operations):
            if any(used := [output.buffer in needed for output in operation.outputs]):
                if operation.name == "cond":
                    operation = dataclasses.replace(
                        operation,
                        outputs=chosen(operation.outputs, used),
                        blocks=[block.giving(used) for block in operation.blocks],
                    )
                kept.append(operation)
                needed.update(array.buffer for array in operation.reads())
        self.operations = kept[::-1]

    def giving(self, used: Sequence[bool]) -> "Block":
        """A copy with only some of the results."""
        block = Block(self.parameters, self.operations, chosen(self.results, used))
        block.prune()
        return block

    def walk(self) -> Iterator[Operation]:
        for operation in self.operations:
            yield operation
            for block in operation.blocks:
                yield from block.walk()


def chosen(items: Sequence[Any], flags: Sequence[bool]) -> list[Any]:
    return [item for item, flag in zip(items, flags, strict=True) if flag]


def squeezed(shape: Shape) -> Shape:
    return tuple(n for n in shape if n != 1)


def _row_major(shape: Shape, itemsize: int) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) * itemsize * (n != 1) for axis, n in enumerate(shape))
