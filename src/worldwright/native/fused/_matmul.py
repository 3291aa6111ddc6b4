"""The matrix product: blocks of the result are summed in vector registers, each element in the order of its terms."""

import functools
from collections.abc import Callable, Sequence

from worldwright.native.fused._graph import Array, Operation
from worldwright.native.fused._text import TYPES, Loop
from worldwright.native.machine_code import processor

_DEPTH = 128  # terms in one pass, so that a block's columns stay in the first cache
_MOST_ROWS = 12


@functools.cache
def _registers() -> tuple[int, int]:
    """The bytes in a vector, and how many vectors can hold sums."""
    features = processor()[2]
    return (64, 24) if "+avx512f" in features else (32, 12) if "+avx" in features else (16, 12)


def matmul(f: Loop, _: Operation, result: Array, a: Array, b: Array) -> None:
    """[..., m, k] times [..., k, n]. The rows of `b` are contiguous."""
    *batch, m, n = result.shape
    size, sums = _registers()
    lanes, k = size // result.dtype.itemsize, a.shape[-1]

    def some_columns(index: list[str], column: str, count: int) -> None:
        widths = [min(lanes, count - start) for start in range(0, count, lanes)]

        def some_terms(term: str, terms: int) -> None:
            block = functools.partial(_block, f, result, a, b, index, column, widths, term, terms)
            _in_parts(f, m, min(sums // len(widths), _MOST_ROWS), block)

        first = k if k <= 2 * _DEPTH else k % _DEPTH or _DEPTH
        some_terms("0", first)
        _in_parts(f, k - first, _DEPTH, lambda term, terms: some_terms(f.value(f"add i64 {term}, {first}"), terms))

    with f.nest(tuple(batch), unroll=False) as index:
        _in_parts(f, n, lanes * sums // 6, functools.partial(some_columns, index))


def _in_parts(f: Loop, whole: int, size: int, write: Callable[[str, int], None]) -> None:
    """`write(start, count)` in a loop for the parts of that size, and once more for any rest."""
    if whole >= size:
        with f.repeat(whole // size, "disable") as part:
            write(f.value(f"mul nsw i64 {part}, {size}"), size)
    if rest := whole % size:
        write(str(whole - rest), rest)


def _block(
    f: Loop,
    result: Array,
    a: Array,
    b: Array,
    index: list[str],
    column: str,
    widths: Sequence[int],
    term: str,
    terms: int,
    row: str,
    rows: int,
) -> None:
    number, item = TYPES[result.dtype], result.dtype.itemsize
    kinds = [f"<{width} x {number}>" for width in widths]
    corner, sums = f.address(result, [*index, row, column]), {}
    for i in range(rows):
        for j, kind in enumerate(kinds):
            sums[i, j] = total, place = (
                f.variable(kind),
                f.offset(corner, i * result.strides[-2] + j * widths[0] * item),
            )
            so_far = "zeroinitializer" if term == "0" else f.value(f"load {kind}, ptr {place}, align 1")
            f.lines.append(f"store {kind} {so_far}, ptr {total}")
    with f.repeat(terms, "disable") as later:
        at = f.value(f"add nsw i64 {term}, {later}")
        left, right = f.address(a, [*index, row, at]), f.address(b, [*index, at, column])
        vectors = [
            f.value(f"load {kind}, ptr {f.offset(right, j * widths[0] * item)}, align 1")
            for j, kind in enumerate(kinds)
        ]
        for i in range(rows):
            factor = f.value(f"load <1 x {number}>, ptr {f.offset(left, i * a.strides[-2])}, align 1")
            for j, (kind, width) in enumerate(zip(kinds, widths, strict=True)):
                spread = f.value(
                    f"shufflevector <1 x {number}> {factor}, <1 x {number}> poison, <{width} x i32> zeroinitializer"
                )
                so_far = f.value(f"load {kind}, ptr {sums[i, j][0]}")
                more = f.pure_call(f"llvm.fmuladd.v{width}f{8 * item}", kind, spread, vectors[j], so_far)
                f.lines.append(f"store {kind} {more}, ptr {sums[i, j][0]}")
    for (_, j), (total, place) in sums.items():
        f.lines.append(f"store {kinds[j]} {f.value(f'load {kinds[j]}, ptr {total}')}, ptr {place}, align 1")
