"""`ww.kernel`: plain Python, compiled by Numba, as a JAX function."""

import functools
import inspect
from collections.abc import Callable, Hashable
from typing import Any, overload

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.errors import ContractError
from worldwright.core.fingerprint import fingerprint
from worldwright.core.trees import is_key
from worldwright.core.types import PyTree
from worldwright.native.backend import Function, with_twin
from worldwright.native.host import host_errors
from worldwright.native.rows import RowMapper


class Kernel:
    """A function of one row that works under `jit`, `vmap` and `scan`. `python` is the original."""

    def __init__(self, fn: Function, out: PyTree, twin: Function | None, check_bounds: bool):
        functools.update_wrapper(self, fn)
        self.python = fn
        self._out, self._twin, self._check_bounds = out, twin, check_bounds
        self._signature = inspect.signature(fn)
        self._specialised: dict[Hashable, Function] = {}
        self._reads: Hashable = None

    def __call__(self, *args: PyTree, **kwargs: PyTree) -> PyTree:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        values = tuple(self._argument(name, value) for name, value in bound.arguments.items())
        shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), values)
        leaves, structure = jax.tree.flatten(shapes)
        if (reads := fingerprint(self.python)) != self._reads:  # Numba compiles globals in
            self._reads, self._specialised = reads, {}
        if (signature := (structure, *leaves)) not in self._specialised:
            self._specialised[signature] = self._specialise(shapes)
        with host_errors():
            result = self._specialised[signature](*values)
            traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(result))
            return result if traced else jax.block_until_ready(result)

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self.python, self._out, self._twin, self._check_bounds)

    def _argument(self, name: str, value: Any) -> PyTree:
        if isinstance(value, tuple):
            parts = [self._argument(name, part) for part in value]
            return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)
        if not isinstance(value, jax.Array | np.ndarray | np.generic | int | float | list):
            hint = " A kernel cannot be a method: pass it the attributes that it needs." if name == "self" else ""
            raise ContractError(
                f"The kernel {self.python.__name__} got a {type(value).__name__} as `{name}`. Kernels take "
                f"numbers, arrays, keys, and tuples or NamedTuples of them.{hint}"
            )
        return value if is_key(value) else jnp.asarray(value, jnp.asarray(value).dtype)

    def _specialise(self, shapes: tuple[PyTree, ...]) -> Function:
        from worldwright.native._row_program import RowProgram  # Numba is slow to import

        program = RowProgram(self.python, shapes, self._check_bounds, _undecorated)
        if self._out is not None:
            out = self._out(*shapes) if callable(self._out) else self._out
        else:
            out = jax.eval_shape(self._twin, *shapes) if self._twin else program.infer_result()
        out = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, jax.dtypes.canonicalize_dtype(x.dtype)), out)
        outputs, structure = jax.tree.flatten(out)
        mapper = RowMapper(program.body(out), outputs, [1 if is_key(x) else x.ndim for x in jax.tree.leaves(shapes)])

        def native(*args: PyTree) -> PyTree:
            inputs = [jax.random.key_data(x) if is_key(x) else x for x in jax.tree.leaves(args)]
            return jax.tree.unflatten(structure, mapper(*inputs))

        def twin(*args: PyTree) -> PyTree:
            assert self._twin is not None
            results = jax.tree.leaves(self._twin(*args))
            if (got := [jnp.shape(y) for y in results]) != (wanted := [y.shape for y in outputs]):
                raise ContractError(f"The twin of {self.python.__name__} gives the shapes {got}, not {wanted}.")
            return jax.tree.unflatten(
                structure, [jnp.asarray(y, o.dtype) for y, o in zip(results, outputs, strict=True)]
            )

        return jax.jit(with_twin(native, twin if self._twin else None, self.python.__name__))


def _undecorated(value: object) -> object:
    return value.python if isinstance(value, Kernel) else value


@overload
def kernel(fn: Function, *, out: PyTree = None, twin: Function | None = None, check_bounds: bool = True) -> Kernel: ...
@overload
def kernel(
    fn: None = None, *, out: PyTree = None, twin: Function | None = None, check_bounds: bool = True
) -> Callable[[Function], Kernel]: ...
def kernel(
    fn: Function | None = None,
    *,
    out: PyTree = None,
    twin: Function | None = None,
    check_bounds: bool = True,
) -> Kernel | Callable[[Function], Kernel]:
    """Turn a plain Python function, with loops and `if`s, into a JAX function.

    Numba compiles `fn` and the plain functions that it calls; under `vmap`, threads share the rows.
    It takes and returns numbers, arrays, and tuples of them. A JAX key arrives as a
    `numpy.random.Generator` seeded from that key.

    Args:
        fn: the function of one row.
        out: the result's shapes and dtypes, as `jax.ShapeDtypeStruct`s or example arrays, or a function
            from the arguments' shapes to those. Without it they come from `twin` or from a trial call.
        twin: a pure-JAX equivalent, used on accelerators and for gradients.
        check_bounds: whether an index out of range raises IndexError.
    """
    if fn is None:
        return functools.partial(kernel, out=out, twin=twin, check_bounds=check_bounds)
    return Kernel(fn, out, twin, check_bounds)
