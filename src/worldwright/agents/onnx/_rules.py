"""Translating JAX primitives to ONNX operators: those that our policies and Equinox's usual layers are made of."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np
from jax.extend.core import Jaxpr, Literal

from worldwright.agents.onnx._graph import Graph, Value, integers
from worldwright.core.errors import UsageError

Equation: TypeAlias = Any  # a JaxprEqn, whose annotations do not show that its values have shapes and dtypes
_CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
_UNCHANGED = ("copy", "copy_p", "stop_gradient", "optimization_barrier", "name")
_ELEMENTWISE = {
    **{name: name.capitalize() for name in ("abs", "add", "and", "ceil", "cos", "div", "erf", "exp", "floor", "log")},
    **{name: name.capitalize() for name in ("max", "min", "mul", "neg", "not", "or", "pow", "sign", "sin", "sqrt")},
    **{"sub": "Sub", "tanh": "Tanh", "logistic": "Sigmoid", "eq": "Equal", "lt": "Less", "gt": "Greater"},
    **{"le": "LessOrEqual", "ge": "GreaterOrEqual"},
}
_REDUCTIONS = {"sum": "ReduceSum", "max": "ReduceMax", "min": "ReduceMin", "or": "ReduceMax", "and": "ReduceMin"}


class _Unsupported(Exception):
    """A form of a primitive that has no rule."""


def translate(graph: Graph, jaxpr: Jaxpr, constants: Sequence[Any], inputs: Sequence[Value]) -> list[Value]:
    """Add a jaxpr to `graph`, and give its results. Constants are folded."""
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*map(np.asarray, constants), *inputs], strict=True))

    def read(variable: Any) -> Value:
        dtype = variable.aval.dtype
        return np.asarray(variable.val, dtype) if isinstance(variable, Literal) else values[variable]

    eqn: Equation
    for eqn in jaxpr.eqns:
        name, given, shapes = eqn.primitive.name, [read(v) for v in eqn.invars], [v.aval for v in eqn.outvars]
        if name in _CALLS:
            inner = eqn.params[_CALLS[name]]
            results = translate(graph, inner.jaxpr, inner.consts, given)
        elif name in _UNCHANGED:
            results = given
        elif not any(shape.size for shape in shapes):
            results = [np.zeros(shape.shape, shape.dtype) for shape in shapes]
        elif not any(isinstance(value, str) for value in given):
            results = [np.asarray(x) for x in jax.tree.leaves(eqn.primitive.bind(*given, **eqn.params))]
        else:
            try:
                results = jax.tree.leaves(_RULES.get(name, _simple)(graph, eqn, *given))
            except _Unsupported:
                raise UsageError(
                    f"The policy uses JAX's `{name}` in a way that cannot be exported to ONNX. Build the network of "
                    "linear layers, convolutions, pooling, normalisation and the usual activations."
                ) from None
        values.update(zip(eqn.outvars, results, strict=True))
    return [read(variable) for variable in jaxpr.outvars]


def _simple(graph: Graph, eqn: Equation, x: Value, *rest: Value) -> Value:
    name, options, result = eqn.primitive.name, eqn.params, eqn.outvars[0].aval
    one = np.ones((), result.dtype)
    if name in _ELEMENTWISE and (name not in ("and", "or", "not") or result.dtype == bool):
        return graph.add(_ELEMENTWISE[name], x, *rest)
    if operator := _REDUCTIONS.get(name.removeprefix("reduce_")):
        summed = graph.cast(x, np.int32) if result.dtype == bool else x
        reduced = graph.add(operator, summed, integers(options["axes"]), keepdims=0, noop_with_empty_axes=1)
        return graph.cast(reduced, result.dtype)
    match name:
        case "convert_element_type":
            return graph.cast(x, result.dtype)
        case "reshape" | "squeeze":
            return graph.reshape(
                graph.transpose(x, options.get("dimensions") or ()) if name == "reshape" else x, result.shape
            )
        case "transpose":
            return graph.transpose(x, options["permutation"])
        case "rem":
            return graph.add("Mod", x, *rest, fmod=1)
        case "ne":
            return graph.add("Not", graph.add("Equal", x, *rest))
        case "rsqrt":
            return graph.add("Reciprocal", graph.add("Sqrt", x))
        case "square" | "integer_pow":
            return graph.add("Pow", x, one * options.get("y", 2))
        case "log1p":
            return graph.add("Log", graph.add("Add", x, one))
        case "expm1":
            return graph.add("Sub", graph.add("Exp", x), one)
        case "erfc":
            return graph.add("Sub", one, graph.add("Erf", x))
        case "clamp":
            return graph.add("Min", graph.add("Max", rest[0], x), rest[1])
        case "select_n" if len(rest) == 2 and result.dtype != bool:
            return graph.add("Where", graph.cast(x, bool), rest[1], rest[0])
        case "argmax" | "argmin":
            operator = "ArgMax" if name == "argmax" else "ArgMin"
            return graph.cast(graph.add(operator, x, axis=options["axes"][0], keepdims=0), result.dtype)
        case "concatenate":
            parts = [part for part, v in zip((x, *rest), eqn.invars, strict=True) if v.aval.size]
            return graph.add("Concat", *parts, axis=options["dimension"])
        case "stack":
            axis = options["axis"]
            return graph.add(
                "Concat", *(graph.add("Unsqueeze", part, integers([axis])) for part in (x, *rest)), axis=axis
            )
        case "slice":
            bounds = (options["start_indices"], options["limit_indices"], range(result.ndim))
            return graph.add("Slice", x, *map(integers, bounds), integers(options["strides"] or [1] * result.ndim))
        case "pad" if not any(between for *_, between in options["padding_config"]):
            before, after, _ = zip(*options["padding_config"], strict=True)
            return graph.add("Pad", x, integers(before + after), rest[0])
    raise _Unsupported


def _broadcast(graph: Graph, eqn: Equation, x: Value) -> Value:
    sizes = dict(zip(eqn.params["broadcast_dimensions"], eqn.invars[0].aval.shape, strict=True))
    shape = eqn.outvars[0].aval.shape
    return graph.add("Expand", graph.reshape(x, [sizes.get(axis, 1) for axis in range(len(shape))]), integers(shape))


def _split(graph: Graph, eqn: Equation, x: Value) -> list[Value]:
    axis = eqn.params["axis"]
    edges = itertools.pairwise([0, *itertools.accumulate(eqn.params.get("sizes") or [1] * len(eqn.outvars))])
    parts = [graph.add("Slice", x, integers([start]), integers([stop]), integers([axis])) for start, stop in edges]
    return [graph.reshape(part, v.aval.shape) for part, v in zip(parts, eqn.outvars, strict=True)]


def _dot(graph: Graph, eqn: Equation, *operands: Value) -> Value:
    """Any contraction, as a product of stacked matrices."""
    matrices = []
    for side, (x, summed, batch) in enumerate(zip(operands, *eqn.params["dimension_numbers"], strict=True)):
        shape = eqn.invars[side].aval.shape
        free = [axis for axis in range(len(shape)) if axis not in (*summed, *batch)]
        kinds = (batch, summed, free) if side else (batch, free, summed)
        ordered = graph.transpose(graph.cast(x, eqn.outvars[0].aval.dtype), itertools.chain(*kinds))
        matrices.append(graph.reshape(ordered, [math.prod(shape[axis] for axis in kind) for kind in kinds]))
    return graph.reshape(graph.add("MatMul", *matrices), eqn.outvars[0].aval.shape)


def _gather(graph: Graph, eqn: Equation, x: Value, indices: Value) -> Value:
    source, numbers = eqn.invars[0].aval, eqn.params["dimension_numbers"]
    if not isinstance(indices, str):  # any fixed selection: see where it takes each element from
        places = eqn.primitive.bind(
            np.arange(source.size, dtype=np.int32).reshape(source.shape), indices, **eqn.params | {"fill_value": 0}
        )
        return graph.add("Gather", graph.reshape(x, [source.size]), np.asarray(places))
    depth, rank = len(numbers.start_index_map), eqn.outvars[0].aval.ndim
    whole_rows = numbers.start_index_map == numbers.collapsed_slice_dims == tuple(range(depth))
    trailing = numbers.offset_dims == tuple(range(rank - source.ndim + depth, rank))
    if not (whole_rows and trailing and eqn.params["slice_sizes"][depth:] == source.shape[depth:]):
        raise _Unsupported
    return graph.add("GatherND", x, graph.cast(indices, np.int64))


def _scatter_add(graph: Graph, eqn: Equation, x: Value, indices: Value, updates: Value) -> Value:
    """Numbers added at places of a vector, or of each in a stack of vectors."""
    numbers, (*stack, _) = eqn.params["dimension_numbers"], eqn.invars[0].aval.shape
    if numbers.update_window_dims or numbers.operand_batching_dims != tuple(range(len(stack))):
        raise _Unsupported
    places, amounts = (graph.reshape(part, [*stack, -1]) for part in (graph.cast(indices, np.int64), updates))
    return graph.add("ScatterElements", x, places, amounts, axis=-1, reduction="add")


def _dynamic_slice(graph: Graph, eqn: Equation, x: Value, *starts: Value) -> Value:
    first = graph.add("Concat", *(graph.reshape(graph.cast(start, np.int64), [1]) for start in starts), axis=0)
    sliced = graph.add("Slice", x, first, graph.add("Add", first, integers(eqn.params["slice_sizes"])))
    return graph.reshape(sliced, eqn.params["slice_sizes"])


def _convolution(graph: Graph, eqn: Equation, x: Value, kernel: Value) -> Value:
    options = eqn.params
    if set(options["lhs_dilation"]) != {1} or options["batch_group_count"] != 1:
        raise _Unsupported
    inputs, weights, outputs = options["dimension_numbers"]
    result = graph.add(
        "Conv",
        graph.transpose(x, inputs),
        graph.transpose(kernel, weights),
        strides=options["window_strides"],
        pads=_pads(options["padding"]),
        dilations=options["rhs_dilation"],
        group=options["feature_group_count"],
    )
    return graph.transpose(result, np.argsort(outputs))


def _pooling(graph: Graph, eqn: Equation, x: Value) -> Value:
    """Over every axis but the first, which holds channels, as in Equinox."""
    options, result = eqn.params, eqn.outvars[0].aval
    window, strides, padding = options["window_dimensions"], options["window_strides"], options["padding"]
    if {window[0], strides[0], *options["base_dilation"], *options["window_dilation"]} != {1} or any(padding[0]):
        raise _Unsupported
    x = graph.add("Unsqueeze", x, integers([0]))
    sweep = {"kernel_shape": window[1:], "strides": strides[1:], "pads": _pads(padding[1:])}
    if eqn.primitive.name == "reduce_window_max":
        return graph.reshape(graph.add("MaxPool", x, **sweep), result.shape)
    means = graph.add("AveragePool", x, count_include_pad=1, **sweep)
    return graph.reshape(graph.add("Mul", means, np.array(math.prod(window), result.dtype)), result.shape)


def _pads(padding: Sequence[tuple[int, int]]) -> list[int]:
    return [int(pair[side]) for side in (0, 1) for pair in padding]


_RULES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "split": _split,
    "unstack": _split,
    "dot_general": _dot,
    "gather": _gather,
    "scatter-add": _scatter_add,
    "dynamic_slice": _dynamic_slice,
    "conv_general_dilated": _convolution,
    "reduce_window_max": _pooling,
    "reduce_window_sum": _pooling,
}
