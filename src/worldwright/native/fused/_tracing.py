"""From a jaxpr to a block: calls are inlined, and operations that only move data become views."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from worldwright.core.trees import is_key
from worldwright.native.fused import _elementwise, _loops
from worldwright.native.fused._expansions import expansion
from worldwright.native.fused._graph import Array, Block, Operation, Shape, Unsupported
from worldwright.native.fused._text import TYPES
from worldwright.native.host import HostCall

_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2", "remat")
_UNCHANGED = ("copy", "stop_gradient", "optimization_barrier", "name", "random_clone")
_KEY = np.dtype(np.uint64)  # a Threefry key's two words are one element
_SHORTEST_ROW = 128  # bytes


def block_of(jaxpr: Any, takes_constants: bool = False) -> Block:
    """The block of a closed jaxpr, whose constants may be its first parameters. It may raise `Unsupported`."""
    if jaxpr.effects:
        raise Unsupported("a side effect")
    constants = [_like(jax.typeof(constant)) for constant in jaxpr.consts if takes_constants]
    return _Builder().block(jaxpr, [*constants, *map(_like, jaxpr.in_avals)])


def isolate(block: Block, carried: Sequence[Array]) -> None:
    """Prepare the first results to overwrite the parameters `carried`: no result may lie in another's place."""
    places = {parameter.buffer: i for i, parameter in enumerate(carried)}
    for i, result in enumerate(block.results):
        if any(places.get(buffer, i) != i for buffer in result.memory):
            block.results[i] = Array.new(result.shape, result.dtype)
            block.operations.append(Operation("copy", [result], [block.results[i]]))


def _dtype(aval: Any) -> np.dtype:
    if is_key(aval) and aval.dtype.name == "key<fry>":
        return _KEY
    if not isinstance(aval.dtype, np.dtype) or aval.dtype not in TYPES:
        raise Unsupported(f"the dtype {aval.dtype}")
    return aval.dtype


def _like(aval: Any) -> Array:
    return Array.new(aval.shape, _dtype(aval))


def _constant(value: Any, aval: Any) -> Array:
    if isinstance(value, jax.core.Tracer):
        raise Unsupported("a traced constant")
    if is_key(aval):
        with jax.ensure_compile_time_eval():
            return Array.of(np.array(jax.random.key_data(value)).view(_dtype(aval))[..., 0])
    return Array.of(np.asarray(value, _dtype(aval)))


class _Builder:
    """Gathers the operations of one block."""

    def __init__(self) -> None:
        self._operations: list[Operation] = []
        self._known: dict[tuple[Any, ...], Array] = {}  # elementwise results, so that each is computed once

    def block(self, jaxpr: Any, parameters: list[Array], given: Sequence[Array] = ()) -> Block:
        """`given` are arrays from outside, which the jaxpr takes before its parameters."""
        results = [self._contiguous(result) for result in self._inline(jaxpr, [*given, *parameters])]
        block = Block(parameters, self._operations, results)
        block.prune()
        return block

    def _inline(self, closed: Any, inputs: Sequence[Array]) -> list[Array]:
        jaxpr = getattr(closed, "jaxpr", closed)
        if len(inputs) < len(variables := [*jaxpr.constvars, *jaxpr.invars]):
            inputs = [
                *(_constant(value, own.aval) for own, value in zip(variables, closed.consts, strict=False)),
                *inputs,
            ]
        arrays = dict(zip(variables, inputs, strict=True))

        def read(variable: Any) -> Array:
            return _constant(variable.val, variable.aval) if isinstance(variable, Literal) else arrays[variable]

        for eqn in jaxpr.eqns:
            arrays.update(zip(eqn.outvars, self._equation(eqn, [read(v) for v in eqn.invars]), strict=True))
        return [read(variable) for variable in jaxpr.outvars]

    def _equation(self, eqn: Any, inputs: list[Array]) -> list[Array]:
        name, params = eqn.primitive.name, eqn.params
        if name in _CALLS:
            return self._inline(params.get("jaxpr") or params["call_jaxpr"], inputs)
        if name in _UNCHANGED:
            return inputs
        outputs, avals = [_like(v.aval) for v in eqn.outvars], [v.aval for v in eqn.invars]
        if not any(output.size for output in outputs):
            return [Array.of(np.zeros(output.shape, output.dtype)) for output in outputs]
        if expanded := expansion(name, params, avals):
            return self._inline(jax.make_jaxpr(expanded)(*avals), inputs)
        if (views := self._views(name, params, inputs, outputs)) is not None:
            return views
        if name in _elementwise.NAMES:
            return [self._elementwise(name, params, inputs, outputs[0])]
        if name in ("cond", "while", "scan", "dot_general"):
            return getattr(self, f"_{name}")(params, inputs, outputs)
        if name == "buffer_callback" and isinstance(params["callback"], HostCall):
            name, inputs, params = "host", [self._contiguous(x) for x in inputs], {"call": params["callback"]}
        elif not _loops.supports(name, params):
            raise Unsupported(name)
        self._operations.append(Operation(name, inputs, outputs, params))
        return outputs

    def _views(self, name: str, params: Any, inputs: list[Array], outputs: list[Array]) -> list[Array] | None:
        shape, dtype = outputs[0].shape, outputs[0].dtype
        match name, inputs:
            case "iota", _:
                return [Array.of(np.arange(shape[(axis := params["dimension"])], dtype=dtype)).broadcast(shape, [axis])]
            case "platform_index", _:
                own = [i for i, names in enumerate(params["platforms"]) if names is None or "cpu" in names]
                return [Array.of(np.array(own[0], dtype))]
            case "broadcast_in_dim", [x]:
                return [x.broadcast(shape, params["broadcast_dimensions"])]
            case "transpose", [x]:
                return [x.transposed(params["permutation"])]
            case "reshape", [x] if params["dimensions"]:
                return [self._reshaped(x.transposed(params["dimensions"]), shape, dtype)]
            case "bitcast_convert_type", [x] if x.shape == shape:
                return None  # as arithmetic, it can share a loop
            case "reshape" | "squeeze" | "bitcast_convert_type" | "random_wrap" | "random_unwrap", [x]:
                return [self._reshaped(x, shape, dtype)]
            case "slice", [x]:
                return [x.sliced(params["start_indices"], shape, params["strides"])]
            case "rev", [x]:
                steps = [-1 if axis in params["dimensions"] else 1 for axis in range(len(shape))]
                return [x.sliced([(n - 1) * (step < 0) for n, step in zip(shape, steps, strict=True)], shape, steps)]
            case "split", [x]:
                places = zip(itertools.accumulate(params["sizes"], initial=0), params["sizes"], strict=False)
                return [x.part(params["axis"], start, length) for start, length in places]
            case "unstack", [x]:
                return [self._reshaped(x.part(params["axis"], i, 1), shape, dtype) for i in range(len(outputs))]
            case "tile", [x]:
                repeated = tuple(n for pair in zip(params["reps"], x.shape, strict=True) for n in pair)
                return [self._reshaped(x.broadcast(repeated, range(1, len(repeated), 2)), shape, dtype)]
        return None

    def _elementwise(self, name: str, params: Any, inputs: list[Array], output: Array) -> Array:
        inputs = [x.broadcast(output.shape) for x in inputs]
        if (simpler := _simplified(name, inputs, output)) is not None:
            return simpler
        if name == "select_n" and _chooses_rows(inputs):
            self._operations.append(Operation("choose_rows", inputs, [output]))
            return output
        name = _elementwise.variant(name, params, [x.dtype for x in inputs], output.dtype)
        key = name, output.dtype, *(x if x.uniform is None else (x.shape, x.dtype, x.uniform.tobytes()) for x in inputs)
        if self._known.setdefault(key, output) is output:
            self._operations.append(Operation(name, inputs, [output]))
        return self._known[key]

    def _contiguous(self, x: Array) -> Array:
        return x if x.is_contiguous else self._elementwise("copy", {}, [x], Array.new(x.shape, x.dtype))

    def _reshaped(self, x: Array, shape: Shape, dtype: np.dtype) -> Array:
        return x.reshaped(shape, dtype) or self._reshaped(self._contiguous(x), shape, dtype)

    def _dot_general(self, params: Any, inputs: list[Array], outputs: list[Array]) -> list[Array]:
        (result,), (summed, batch) = outputs, params["dimension_numbers"]
        if result.dtype.kind != "f" or {x.dtype for x in inputs} != {result.dtype}:
            raise Unsupported("a matrix product of integers, or of mixed dtypes")
        leading, terms = result.shape[: len(batch[0])], math.prod(inputs[0].shape[axis] for axis in summed[0])
        if not terms:
            return [Array.of(np.zeros(result.shape, result.dtype))]
        free = [
            [axis for axis in range(len(x.shape)) if axis not in (*s, *b)]
            for x, s, b in zip(inputs, summed, batch, strict=True)
        ]
        m, n = (math.prod(x.shape[axis] for axis in axes) for x, axes in zip(inputs, free, strict=True))
        a = self._reshaped(inputs[0].transposed([*batch[0], *free[0], *summed[0]]), (*leading, m, terms), result.dtype)
        b = self._reshaped(inputs[1].transposed([*batch[1], *summed[1], *free[1]]), (*leading, terms, n), result.dtype)
        b = b if n == 1 or b.strides[-1] == b.dtype.itemsize else self._contiguous(b)
        self._operations.append(Operation("matmul", [a, b], [product := Array.new((*leading, m, n), result.dtype)]))
        return [self._reshaped(product, result.shape, result.dtype)]

    def _cond(self, params: Any, inputs: list[Array], outputs: list[Array]) -> list[Array]:
        (index, *given), branches = inputs, params["branches"]
        if index.uniform is not None:
            return self._inline(branches[np.clip(index.uniform, 0, len(branches) - 1)], given)
        blocks = [_Builder().block(branch, [], given) for branch in branches]
        for i, output in enumerate(outputs):
            output.buffer.may_be = frozenset().union(*(block.results[i].memory for block in blocks))
        self._operations.append(Operation("cond", [index], outputs, blocks=blocks))
        return outputs

    def _while(self, params: Any, inputs: list[Array], outputs: list[Array]) -> list[Array]:
        first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        carried = [Array.new(x.shape, x.dtype) for x in outputs]
        test = _Builder().block(params["cond_jaxpr"], carried, inputs[:first])
        isolate(body := _Builder().block(params["body_jaxpr"], carried, inputs[first:second]), carried)
        self._operations.append(Operation("while", inputs[second:], outputs, blocks=[test, body]))
        return outputs

    def _scan(self, params: Any, inputs: list[Array], outputs: list[Array]) -> list[Array]:
        jaxpr = params["jaxpr"]  # what is scanned over has one more axis outside it. JAX's versions differ in the rest
        count = sum(x.shape == aval.shape for x, aval in zip(outputs, jaxpr.out_avals, strict=True))
        given = sum(x.shape == aval.shape for x, aval in zip(inputs, jaxpr.in_avals, strict=True)) - count
        parameters = [_like(aval) for aval in jaxpr.in_avals[given:]]
        isolate(body := _Builder().block(jaxpr, parameters, inputs[:given]), parameters[:count])
        inputs = inputs[given:][:count] + [self._contiguous(x) for x in inputs[given + count :]]
        self._operations.append(Operation("scan", inputs, outputs, params | {"num_carry": count}, [body]))
        return outputs


def _chooses_rows(inputs: list[Array]) -> bool:
    """Whether a choice is between whole rows, which are long enough to be copied one by one."""
    flags, *cases = inputs
    if flags.dtype != bool or not flags.shape or any(flags.strides[1:]):
        return False
    return all((row := x.part(0, 0, 1)).is_contiguous and row.nbytes >= _SHORTEST_ROW for x in cases)


def _simplified(name: str, inputs: list[Array], output: Array) -> Array | None:
    """An input that is the result already. Much of a step only handles finished states, which a batch never has."""
    first, value = inputs[0], inputs[0].uniform
    if name == "convert_element_type" and first.dtype == output.dtype:
        return first
    if name == "select_n" and len(set(inputs[1:])) == 1:
        return inputs[1]
    if name == "select_n" and value is not None:
        return inputs[np.clip(int(value) + 1, 1, len(inputs) - 1)]
    if name in ("and", "or") and output.dtype == bool:
        for known, other in (inputs, inputs[::-1]):
            if known.uniform is not None:
                return other if bool(known.uniform) == (name == "and") else known
    return None
