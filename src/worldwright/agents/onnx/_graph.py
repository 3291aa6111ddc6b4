"""An ONNX graph under construction."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

Value = str | np.ndarray  # the name of a computed tensor, or a constant


class Graph:
    """Nodes in the order of their use, and the constants that they read."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        """Apply an operator, and give the name of its first result."""
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, [self._named(x) for x in inputs], [name], **attributes))
        return name

    def cast(self, value: Value, dtype: DTypeLike) -> str:
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, value: Value, shape: Iterable[int]) -> str:
        return self.add("Reshape", value, integers(shape))

    def transpose(self, value: Value, order: Iterable[int]) -> Value:
        order = [int(axis) for axis in order]
        return value if order == sorted(order) else self.add("Transpose", value, perm=order)

    def _named(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"constant_{len(self.constants)}"))
        return self.constants[-1].name


def integers(values: Iterable[int]) -> np.ndarray:
    """Axes or sizes, as ONNX wants them."""
    return np.array(list(values), np.int64)
