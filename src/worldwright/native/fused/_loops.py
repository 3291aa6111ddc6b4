"""The loops of each operation. Indices out of range are clamped, filled or dropped as in XLA."""

import collections
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from worldwright.native.fused._elementwise import apply, compare, convert, select, wins
from worldwright.native.fused._graph import Array, Buffer, Operation, squeezed
from worldwright.native.fused._matmul import matmul
from worldwright.native.fused._text import TYPES, Loop, literal, merged_axes

_INDEX = np.dtype(np.int64)
_LONGEST_NARROW_SUM = 128  # longer sums of float32 are made in float64, since they are made in order
_SHORTEST_VECTOR = 8
_FOLDS = {"sum": "add", "prod": "mul", "max": "max", "min": "min", "and": "and", "or": "or"}
_UPDATES = {"scatter": None} | {f"scatter-{name}": name for name in ("add", "sub", "mul", "min", "max")}


def supports(name: str, params: dict[str, Any]) -> bool:
    applies_a_function = name == "scatter" and params["update_jaxpr"] is not None
    return name in _RULES and not applies_a_function and getattr(params.get("mode"), "name", "") != "ONE_HOT"


def write(f: Loop, operation: Operation) -> None:
    _RULES[operation.name](f, operation, *operation.outputs, *operation.inputs)


def write_elementwise(f: Loop, operations: Sequence[Operation], stored: Collection[Buffer]) -> None:
    """One loop for operations of one shape. Only the results in `stored` reach memory."""
    arrays = list(dict.fromkeys(x for operation in operations for x in (*operation.inputs, *operation.outputs)))
    flat, made = dict(zip(arrays, merged_axes(arrays), strict=True)), dict[Buffer, str]()
    with f.nest(flat[arrays[0]].shape) as index:
        for operation in operations:
            (output,), inputs = operation.outputs, operation.inputs
            values = [made.get(x.buffer) or f.load(flat[x], index) for x in inputs]
            made[output.buffer] = apply(f, operation.name, values, inputs[0].dtype, output.dtype)
            if output.buffer in stored:
                f.store(flat[output], index, made[output.buffer])


def copy(f: Loop, pairs: Sequence[tuple[Array, Array]]) -> None:
    """Copy each source to its destination. Those of one shape share a loop, so that their stores can interleave."""
    by_shape: dict[tuple[int, ...], list[Array]] = collections.defaultdict(list)
    for source, destination in pairs:
        by_shape[squeezed(source.shape)] += [source, destination] * bool(source.size)
    for arrays in filter(None, by_shape.values()):
        with f.nest((flat := merged_axes(arrays))[0].shape) as index:
            for source, destination in zip(flat[::2], flat[1::2], strict=True):
                f.store(destination, index, f.load(source, index))


def _concatenate(f: Loop, operation: Operation, result: Array, *parts: Array) -> None:
    stacks, pairs, start = operation.name == "stack", [], 0
    axis = operation.params["axis" if stacks else "dimension"]
    for part in parts:
        pairs.append((part, result.part(axis, start, length := 1 if stacks else part.shape[axis])))
        start += length
    copy(f, pairs)


def _pad(f: Loop, operation: Operation, result: Array, x: Array, filler: Array) -> None:
    copy(f, [(filler.broadcast(result.shape), result)])
    spans = []  # by axis: the first element kept, where it goes, how many there are, and how far apart
    for (low, _, gap), n, whole in zip(operation.params["padding_config"], x.shape, result.shape, strict=True):
        first, stop = max(0, -(low // (gap + 1))), min(n, -((low - whole) // (gap + 1)))
        spans.append((first, low + first * (gap + 1), max(0, stop - first), gap + 1))
    firsts, starts, shape, steps = zip(*spans, strict=True) if spans else [()] * 4
    copy(f, [(x.sliced(firsts, shape), result.sliced(starts, shape, steps))])


def _identity(name: str, dtype: np.dtype) -> str:
    if name not in ("max", "min", "and"):
        return literal(name == "mul", dtype)
    if dtype.kind in "fb":
        return literal((-np.inf if name == "max" else np.inf) if dtype.kind == "f" else name != "max", dtype)
    return "-1" if name == "and" else literal(np.iinfo(dtype).min if name == "max" else np.iinfo(dtype).max, dtype)


class _Running:
    """A variable that a loop updates."""

    def __init__(self, f: Loop, dtype: np.dtype, first: str) -> None:
        self._f, self._kind, self._place = f, TYPES[dtype], f.variable(TYPES[dtype])
        self.set(first)

    def get(self) -> str:
        return self._f.value(f"load {self._kind}, ptr {self._place}")

    def set(self, value: str) -> None:
        self._f.lines.append(f"store {self._kind} {value}, ptr {self._place}")


def _last(x: Array, axes: Sequence[int]) -> Array:
    return x.transposed([*(axis for axis in range(len(x.shape)) if axis not in axes), *axes])


def _fold(f: Loop, operation: Operation, result: Array, x: Array) -> None:
    """A reduction, or a cumulative one."""
    name, cumulative = _FOLDS[operation.name.removeprefix("reduce_").removeprefix("cum")], "axis" in operation.params
    axes = [operation.params["axis"]] if cumulative else operation.params["axes"]
    keeps_rows = bool(x.shape) and len(x.shape) - 1 not in axes and x.strides[-1] == x.dtype.itemsize
    if keeps_rows and x.shape[-1] >= _SHORTEST_VECTOR and not cumulative:
        return _fold_rows(f, name, result, _last(x, axes))
    x, kept = _last(x, axes), len(x.shape) - len(axes)
    if cumulative:
        starts, steps = [0] * kept + [x.shape[-1] - 1], [1] * kept + [-1]
        x, result = (
            y.sliced(starts, x.shape, steps) if operation.params["reverse"] else y for y in (x, _last(result, axes))
        )
    widens = name == "add" and x.dtype == np.float32 and math.prod(x.shape[kept:]) > _LONGEST_NARROW_SUM
    dtype = np.dtype(np.float64) if widens else x.dtype
    with f.nest(x.shape[:kept]) as outer:
        total = _Running(f, dtype, _identity(name, dtype))
        with f.nest(x.shape[kept:]) as inner:
            total.set(apply(f, name, [total.get(), convert(f, f.load(x, outer + inner), x.dtype, dtype)], dtype))
            if cumulative:
                f.store(result, outer + inner, convert(f, total.get(), dtype, x.dtype))
        if not cumulative:
            f.store(result, outer, convert(f, total.get(), dtype, x.dtype))


def _fold_rows(f: Loop, name: str, result: Array, x: Array) -> None:
    """A reduction that keeps the contiguous axis, which then has the innermost loop."""
    with f.nest(result.shape[:-1], unroll=False) as outer:
        with f.repeat(result.shape[-1]) as at:
            f.store(result, [*outer, at], _identity(name, x.dtype))
        with f.nest((*x.shape[len(result.shape) :], result.shape[-1])) as (*inner, at):
            values = [f.load(result, [*outer, at]), f.load(x, [*outer, at, *inner])]
            f.store(result, [*outer, at], apply(f, name, values, x.dtype))


def _arg(f: Loop, operation: Operation, result: Array, x: Array) -> None:
    name, x = operation.name.removeprefix("arg"), _last(x, operation.params["axes"])
    with f.nest(result.shape) as outer:
        best, place = _Running(f, x.dtype, f.load(x, [*outer, "0"])), _Running(f, _INDEX, "0")
        with f.repeat(x.shape[-1]) as at:
            stays = wins(f, name, x.dtype, best.get(), value := f.load(x, [*outer, at]))
            best.set(select(f, x.dtype, stays, best.get(), value))
            place.set(select(f, _INDEX, stays, place.get(), at))
        f.store(result, outer, convert(f, place.get(), _INDEX, result.dtype))


def _clamped(f: Loop, starts: Array, index: Sequence[str], most: int) -> tuple[str, str]:
    """A start between 0 and `most`, and whether it was so already."""
    start = convert(f, f.load(starts, index), starts.dtype, _INDEX)
    inside = apply(f, "max", [apply(f, "min", [start, str(most)], _INDEX), "0"], _INDEX)
    return inside, compare(f, "eq", _INDEX, start, inside)


def _window(f: Loop, x: Array, sizes: Sequence[int], starts: Sequence[Array], index: Sequence[str]) -> list[str]:
    firsts = [_clamped(f, start, [], n - size)[0] for start, n, size in zip(starts, x.shape, sizes, strict=True)]
    return [f.value(f"add nsw i64 {first}, {at}") for first, at in zip(firsts, index, strict=True)]


def _dynamic_slice(f: Loop, _: Operation, result: Array, x: Array, *starts: Array) -> None:
    with f.nest(result.shape) as index:
        f.store(result, index, f.load(x, _window(f, x, result.shape, starts, index)))


def _dynamic_update_slice(f: Loop, _: Operation, result: Array, x: Array, update: Array, *starts: Array) -> None:
    copy(f, [(x, result)])
    with f.nest(update.shape) as index:
        f.store(result, _window(f, x, update.shape, starts, index), f.load(update, index))


def _place(f: Loop, numbers: Any, x: Array, starts: Array, window: Array, index: list[str]) -> tuple[list[str], str]:
    """Where in `x` an element of a gather's result, or of a scatter's updates, lies; and whether that is in range."""
    window_axes, collapsed, indexed, own_batch, starts_batch = numbers
    batch = [at for axis, at in enumerate(index) if axis not in window_axes]
    spanned = [axis for axis in range(len(x.shape)) if axis not in (*collapsed, *own_batch)]
    place, sizes, inside = ["0"] * len(x.shape), [1] * len(x.shape), "true"
    for axis, source in zip(spanned, window_axes, strict=True):
        place[axis], sizes[axis] = index[source], window.shape[source]
    for axis, source in zip(own_batch, starts_batch, strict=True):
        place[axis] = batch[source]
    for i, axis in enumerate(indexed):
        start, fits = _clamped(f, starts, [*batch, str(i)], x.shape[axis] - sizes[axis])
        place[axis], inside = f.value(f"add nsw i64 {start}, {place[axis]}"), f.value(f"and i1 {inside}, {fits}")
    return place, inside


def _gather(f: Loop, operation: Operation, result: Array, x: Array, starts: Array) -> None:
    with f.nest(result.shape) as index:
        place, inside = _place(f, operation.params["dimension_numbers"], x, starts, result, index)
        value = f.load(x, place)
        if operation.params["mode"].name == "FILL_OR_DROP":
            filler = operation.params["fill_value"]
            value = select(f, x.dtype, inside, value, literal(filler if np.isscalar(filler) else 0, x.dtype))
        f.store(result, index, value)


def _scatter(f: Loop, operation: Operation, result: Array, x: Array, starts: Array, updates: Array) -> None:
    copy(f, [(x, result)])
    with f.nest(updates.shape) as index:
        place, inside = _place(f, operation.params["dimension_numbers"], x, starts, updates, index)
        with f.when("true" if operation.params["mode"].name == "CLIP" else inside):
            value = f.load(updates, index)
            if name := _UPDATES[operation.name]:
                name = {"add": "or", "mul": "and"}.get(name, name) if x.dtype == bool else name
                value = apply(f, name, [f.load(result, place), value], x.dtype)
            f.store(result, place, value)


_RULES: dict[str, Any] = {
    **dict.fromkeys(["concatenate", "stack"], _concatenate),
    **dict.fromkeys([*(f"reduce_{name}" for name in _FOLDS), "cumsum", "cumprod", "cummax", "cummin"], _fold),
    **dict.fromkeys(["argmax", "argmin"], _arg),
    **dict.fromkeys(_UPDATES, _scatter),
    "matmul": matmul,
    **{"pad": _pad, "gather": _gather, "dynamic_slice": _dynamic_slice, "dynamic_update_slice": _dynamic_update_slice},
}
