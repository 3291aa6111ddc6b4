"""A policy as an ONNX model. Its own code is traced and translated, so no agent describes itself twice."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import onnx
from onnx import helper

from worldwright.agents.onnx._graph import Graph
from worldwright.agents.onnx._rules import translate
from worldwright.core.errors import UsageError
from worldwright.core.spaces.masks import with_mask, without_mask
from worldwright.core.spaces.plain import MASK, leaf_spaces
from worldwright.core.spaces.traced import shapes_of
from worldwright.core.types import PyTree, Space

_OPSET, _IR_VERSION = 18, 8  # runtimes from 2023 on read these
_BATCH = "batch"


class _Port(NamedTuple):
    """An input or output of the model, without its batch axis."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype


def export(policy: Any, path: Path) -> None:
    """Write `policy` to `path`, with inputs and outputs in the dtypes of its spaces."""
    observation_space, action_space = policy.observation_space, policy.action_space
    obs, memory = shapes_of(observation_space, groups=policy._groups), jax.eval_shape(policy.initial_state)
    mask = _mask_shapes(policy)

    def choose(obs: PyTree, mask: PyTree, memory: PyTree) -> PyTree:
        return policy._choose(with_mask(obs, mask, policy._groups), memory, None)

    traced, (action, _) = jax.make_jaxpr(choose, return_shape=True)(obs, mask, memory)
    inputs = _ports("obs", obs, observation_space) + _ports(MASK, mask) + _ports("memory", memory)
    outputs = _ports("action", action, action_space) + _ports("next_memory", memory)

    # The traced code takes one observation, and Scan maps it over a batch of any size.
    graph = Graph()
    given = [graph.cast(f"row/{port.name}", v.aval.dtype) for port, v in zip(inputs, traced.jaxpr.invars, strict=True)]
    for port, result in zip(outputs, translate(graph, traced.jaxpr, traced.consts, given), strict=True):
        graph.nodes.append(helper.make_node("Identity", [graph.cast(result, port.dtype)], [f"row/{port.name}"]))
    row = helper.make_graph(graph.nodes, "row", _declared(inputs, "row/"), _declared(outputs, "row/"), graph.constants)
    input_names, output_names = ([port.name for port in ports] for ports in (inputs, outputs))
    scan = helper.make_node("Scan", input_names, output_names, body=row, num_scan_inputs=len(inputs))
    whole = helper.make_graph([scan], "policy", _declared(inputs, "", _BATCH), _declared(outputs, "", _BATCH))
    opsets = [helper.make_opsetid("", _OPSET)]
    model = helper.make_model(whole, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="worldwright")
    onnx.checker.check_model(model, full_check=True)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(model.SerializeToString())
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}. Give the path of a file.") from None


def _mask_shapes(policy: Any) -> PyTree:
    """The shapes of the mask that comes beside the observation, or None."""

    def of(shapes: PyTree, space: Space) -> PyTree:
        return without_mask(shapes, space)[1]

    shapes, space = policy._batched_shapes(), policy.observation_space
    return {g: of(shapes[g], space[g]) for g in policy._groups} if policy._groups else of(shapes, space)


def _ports(stem: str, shapes: PyTree, space: Space | None = None) -> list[_Port]:
    """A port for each array in a tree, named "obs", or "obs.position" within a Dict."""
    typed = jax.tree.leaves(shapes) if space is None else leaf_spaces(space)
    return [
        _Port(f"{stem}.{jax.tree_util.keystr(path, simple=True, separator='.')}" if path else stem, x.shape, kind.dtype)
        for (path, x), kind in zip(jax.tree.leaves_with_path(shapes), typed, strict=True)
    ]


def _declared(ports: list[_Port], prefix: str, *lead: str) -> list[onnx.ValueInfoProto]:
    return [
        helper.make_tensor_value_info(
            prefix + port.name, helper.np_dtype_to_tensor_dtype(port.dtype), [*lead, *port.shape]
        )
        for port in ports
    ]
