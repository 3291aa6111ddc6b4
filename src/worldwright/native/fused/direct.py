"""A JAX function that Python calls with NumPy's arrays. Fused, a call takes a microsecond; through JAX, over ten."""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from worldwright.native.backend import on_cpu
from worldwright.native.fused._graph import Unsupported
from worldwright.native.fused._module import Module
from worldwright.native.fused._tracing import block_of, isolate
from worldwright.native.fused._writer import LINE, Writer
from worldwright.native.host import host_errors

_TILE = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 4)


class DirectFunction:
    """`fn(vector, *fixed, *varying)`, whose result is written over the vector. `shapes` describes all its arguments.

    With `options`, XLA compiles it under those.
    """

    def __init__(self, fn: Callable[..., jax.Array], shapes: Sequence[Any], options: dict[str, Any] | None) -> None:
        traced, block = jax.jit(fn, compiler_options=options).trace(*shapes), None
        self._shapes, self._size = shapes, max(shapes[0].size, traced.out_info.size)
        with contextlib.suppress(Unsupported):
            block = block_of(traced.jaxpr) if on_cpu() and not options else None
        if block is None:
            self._module, self._on_xla = None, traced.lower().compile()
            return
        isolate(block, carried := block.parameters[:1])
        writer = Writer(block, carried, [False] * (len(shapes) + 1))
        self._module, self._scratch_bytes = Module(writer), writer.scratch_bytes

    def bound(self, fixed: Sequence[Any]) -> tuple[np.ndarray, Callable[..., None]]:
        """A new vector, and the function of the varying arguments that updates it."""
        vector = np.zeros(self._size, self._shapes[0].dtype)
        varying = [np.empty(shape.shape, shape.dtype) for shape in self._shapes[1 + len(fixed) :]]
        if (module := self._module) is None:
            run: Any = functools.partial(self._through_jax, vector, *fixed, *varying)
        else:
            arrays = [vector, *(np.asarray(x, order="C") for x in fixed), *varying, vector]
            table, scratch = np.array([x.ctypes.data for x in arrays]), np.empty(self._scratch_bytes + LINE, np.uint8)
            addresses = [x.ctypes.data for x in (table, module.settings, scratch[-scratch.ctypes.data % LINE :])]
            tile = _TILE(module.engine.get_function_address("tile"))
            run = functools.partial(tile, *map(ctypes.c_void_p, addresses), None)
            run.memory = arrays, table, scratch

        def call(*values: Any) -> None:
            for i, array in enumerate(varying):
                array[...] = values[i]
            if run():
                raise module.error  # type: ignore[union-attr]

        return vector, call

    def _through_jax(self, vector: np.ndarray, *others: Any) -> None:
        with host_errors():
            result = np.asarray(self._on_xla(vector[: self._shapes[0].size], *others))
        vector[: len(result)] = result
