"""Compile a function of one row with Numba, and write the loop that runs it over many."""

import contextlib
import itertools
import random
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numba
import numpy as np
from numba.core.dispatcher import Dispatcher
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from worldwright.core.errors import ContractError
from worldwright.core.reflection.code import instructions, is_library, package_of
from worldwright.core.trees import is_key
from worldwright.core.types import PyTree
from worldwright.native.backend import Function
from worldwright.native.generators import reseed, thread_generator
from worldwright.native.rows import Body

_TRIAL_SECONDS = 5.0
_LIBRARIES = {"numpy", "numba", "scipy", "jax", "random", "operator", "functools"}  # Numba knows them, or never will
_GLOBAL_GENERATORS = {"np.random": "numba_get_np_random_state", "random": "numba_get_py_random_state"}
Unwrap = Callable[[object], object]  # from a value that a kernel names to its Python function, if it is a kernel


class RowProgram:
    """A user's function, compiled for arguments of given shapes and dtypes."""

    def __init__(self, fn: Function, arguments: tuple[PyTree, ...], check_bounds: bool, unwrap: Unwrap) -> None:
        self._name, self._arguments = fn.__name__, arguments
        self._keys = [j for j, leaf in enumerate(jax.tree.leaves(arguments)) if is_key(leaf)]
        if any(leaf.shape for leaf in jax.tree.leaves(arguments) if is_key(leaf)):
            raise ContractError(f"The kernel {self._name} got an array of keys. Give it one, or use jax.vmap.")
        self._fn = _jit_with_helpers(fn, check_bounds, unwrap, {})
        # Inputs belong to JAX, so a function that writes to one is compiled for private copies.
        for self._copies in (False, True):
            signature = tuple(numba.typeof(argument) for argument in self._examples(1))
            try:
                self._fn.compile(signature)
                break
            except (NumbaError, UnsupportedBytecodeError) as error:
                if self._copies:
                    raise ContractError(
                        f"Numba cannot compile the kernel {self._name}. Keep to numbers, NumPy arrays, tuples, "
                        f"math and np (not jnp). Numba says:\n{error}"
                    ) from None
        self._result_type = self._fn.overloads[signature].signature.return_type
        code = self._fn.inspect_llvm(signature)  # it holds every helper, however that was named or compiled
        self._global_generators = [module for module, state in _GLOBAL_GENERATORS.items() if state in code]
        if self._global_generators and not self._keys:
            raise ContractError(
                f"The kernel {self._name} draws from {self._global_generators[0]} but takes no key, so it would not "
                "repeat. Pass it a key, which arrives as a generator, and draw from that."
            )

    def infer_result(self) -> PyTree:
        """The result's shapes and dtypes: scalars from their types, and arrays from a trial call."""
        has_arrays = any(isinstance(leaf, numba.types.Array) for leaf in jax.tree.leaves(self._result_types()))
        trial = jax.tree.leaves(self._trial()) if has_arrays else itertools.repeat(0)
        leaves, structure = jax.tree.flatten(self._result_types())
        dtypes = [numba.np.numpy_support.as_dtype(getattr(leaf, "dtype", leaf)) for leaf in leaves]
        return jax.tree.unflatten(
            structure, [jax.ShapeDtypeStruct(np.shape(y), d) for d, y in zip(dtypes, trial, strict=False)]
        )

    def body(self, out: PyTree) -> Body:
        """The loop over a slice of rows, writing results shaped like `out`."""
        outputs = jax.tree.leaves(out)
        ranks = [getattr(leaf, "ndim", 0) for leaf in jax.tree.leaves(self._result_types())]
        if ranks != [y.ndim for y in outputs]:
            raise ContractError(
                f"The kernel {self._name} returns {self._result_type}, but `out` or its twin gives the shapes "
                f"{[y.shape for y in outputs]}. Make them agree."
            )
        scope = {"fn": self._fn, "np": np, "random": random, "reseed": reseed}
        exec(self._loop_source(outputs, scope), scope)  # made here from shapes alone
        loop = numba.njit(scope["loop"], nogil=True)

        def body(start: int, stop: int, index: np.ndarray, inputs: list[np.ndarray], results: list[np.ndarray]) -> None:
            generators = [part for slot in range(len(self._keys)) for part in thread_generator(slot)]
            loop(start, stop, index, *inputs, *results, *generators)

        return body

    def _loop_source(self, outputs: list[jax.ShapeDtypeStruct], scope: dict[str, Any]) -> str:
        slots = itertools.count()

        def argument(shape: PyTree) -> str:
            if isinstance(shape, tuple):
                parts = "".join(f"{argument(part)}, " for part in shape)
                if not hasattr(shape, "_fields"):
                    return f"({parts})"
                scope[name := f"Record{len(scope)}"] = type(shape)
                return f"{name}({parts})"
            j = next(slots)
            copy = ".copy()" if self._copies and shape.ndim else ""
            return f"rng{j}" if is_key(shape) else f"x{j}[index[{j}, row]]{copy}"

        call = f"fn({', '.join(map(argument, self._arguments))})"
        names = [f"x{j}" for j in range(next(slots))] + [f"y{k}" for k in range(len(outputs))]
        names += [f"{name}{j}" for j in self._keys for name in ("rng", "state")]
        lines = [f"seed = reseed(state{j}, x{j}[index[{j}, row]])" for j in self._keys]
        # Both are Mersenne Twisters, which one seed would give the same numbers.
        lines += [f"{module}.seed(seed ^ {int(module == 'random')})" for module in self._global_generators]
        lines.append(f"result = {call}")
        for k, (part, output) in enumerate(zip(_parts(self._result_type, "result"), outputs, strict=True)):
            if output.ndim:
                message = f"The kernel {self._name} must return shape {output.shape} as its result {k}, every time."
                lines.append(f"if {part}.shape != {output.shape}: raise ValueError({message!r})")
                # An explicit loop compiles several times faster than assigning to a slice.
                lines.append(f"for at in np.ndindex({output.shape}): y{k}[row][at] = {part}[at]")
            else:
                lines.append(f"y{k}[row] = {part}")
        header = f"def loop(start, stop, index, {', '.join(names)}):\n  for row in range(start, stop):"
        return "\n    ".join([header, *lines])

    def _result_types(self, result: numba.types.Type = None) -> PyTree:
        result = self._result_type if result is None else result
        if isinstance(result, numba.types.BaseTuple):
            parts = [self._result_types(part) for part in result.types]
            return result.instance_class(*parts) if hasattr(result, "instance_class") else tuple(parts)
        if not isinstance(result, numba.types.Array | numba.types.Number | numba.types.Boolean):
            raise ContractError(
                f"The kernel {self._name} returns {result}. It must return numbers, arrays or tuples of "
                "them, on every path."
            )
        return result

    def _examples(self, fill: int) -> tuple[PyTree, ...]:
        def example(shape: PyTree) -> PyTree:
            if is_key(shape):
                return np.random.Generator(np.random.SFC64(0))
            array = np.full(shape.shape, fill, shape.dtype)
            array.flags.writeable = self._copies
            return array if shape.ndim else array[()]

        return jax.tree.map(example, self._arguments)

    def _trial(self) -> PyTree:
        results = []

        def attempt() -> None:
            for fill in (1, 0):
                with contextlib.suppress(Exception):  # made-up arguments may well be invalid
                    return results.append(self._fn(*self._examples(fill)))

        thread = threading.Thread(target=attempt, daemon=True)  # or they may never leave a loop
        thread.start()
        thread.join(_TRIAL_SECONDS)
        if not results:
            raise ContractError(
                f"The shapes that the kernel {self._name} returns are unknown: a trial call on ones, and on "
                "zeros, did not return. State them, as in @ww.kernel(out=jax.ShapeDtypeStruct((3,), 'float32'))."
            )
        return results[0]


def _parts(result_type: numba.types.Type, expression: str) -> Iterator[str]:
    """An expression for each array in a nest of tuples."""
    if isinstance(result_type, numba.types.BaseTuple):
        for i, part in enumerate(result_type.types):
            yield from _parts(part, f"{expression}[{i}]")
    else:
        yield expression


def _jit_with_helpers(
    fn: Any,
    check_bounds: bool,
    unwrap: Unwrap,
    compiled: dict[Function, Dispatcher],
    options: dict[str, Any] | None = None,
) -> Dispatcher:
    """Compile a copy of `fn` in which the plain functions and kernels that it names are compiled too."""
    if fn in compiled:
        return compiled[fn]

    def resolved(value: object) -> object:
        value = unwrap(value)
        if isinstance(value, Dispatcher) and not is_library(package_of(value.py_func)):
            # Its own machine code holds the globals as they were when that was made.
            options = {"error_model": "python", "locals": value.locals} | value.targetoptions
            return _jit_with_helpers(value.py_func, check_bounds, unwrap, compiled, options)
        plain = isinstance(value, types.FunctionType) and str(value.__module__).split(".")[0] not in _LIBRARIES
        return _jit_with_helpers(value, check_bounds, unwrap, compiled) if plain else value

    scope, cells = dict(fn.__globals__), tuple(types.CellType() for _ in fn.__closure__ or ())
    copy = types.FunctionType(fn.__code__, scope, fn.__name__, fn.__defaults__, cells)
    copy.__kwdefaults__ = fn.__kwdefaults__
    compiled[fn] = numba.jit(
        copy, **{"nogil": True, "boundscheck": check_bounds, "error_model": "numpy"} | (options or {})
    )
    named = {op.argval for op in instructions(fn.__code__) if op.opname == "LOAD_GLOBAL"}
    scope.update({name: resolved(scope[name]) for name in named & set(scope)})
    for cell, original in zip(cells, fn.__closure__ or (), strict=True):
        cell.cell_contents = resolved(original.cell_contents)
    return compiled[fn]
