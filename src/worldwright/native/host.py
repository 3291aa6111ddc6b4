"""Calling Python from compiled JAX code, and re-raising its exceptions outside."""

import contextlib
import ctypes
import functools
import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import io_callback
from jax.experimental.buffer_callback import buffer_callback
from jax.typing import ArrayLike

from worldwright.native.backend import on_cpu

Fill = Callable[[list[np.ndarray], list[np.ndarray]], None]  # (inputs, outputs to write in full)
_raised: deque[BaseException] = deque(maxlen=1)
_thread = threading.local()
remember = _raised.append  # an exception that `host_errors` is to raise again


def keep_thread_state() -> None:
    """Python makes and drops the state of one of XLA's threads at every call from it, unless it is held once more."""
    if not hasattr(_thread, "is_kept"):
        _thread.is_kept = True
        ctypes.pythonapi.PyGILState_Ensure()


class Shortcut(NamedTuple):
    """Machine code that does a host call's work: `i64 f(i64 rows, ptr index, ptr scratch, ptr arrays)`.

    `arrays` holds the address of each input and output. Unless it gives 0, the Python code is called as well.
    """

    address: int
    scratch_bytes: int
    row_index: np.ndarray | None = None  # a `Body`'s index


class HostCall:
    """Python code that compiled code calls."""

    takes_tiles = False  # whether several threads should call it at once, each with some of the rows

    def __init__(self, fill: Fill) -> None:
        self.fill = fill

    def __call__(self, _: object, outputs: Sequence[np.ndarray], *inputs: np.ndarray) -> None:
        keep_thread_state()
        try:
            self.fill([np.asarray(x) for x in inputs], [np.asarray(y) for y in outputs])
        except Exception as error:
            remember(error)
            raise

    def shortcut(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Shortcut | None:
        """For arrays of these shapes."""
        return None

    def prepared(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> Callable[[], None]:
        """The call, for arrays that will be used again and again."""
        return functools.partial(self.fill, inputs, outputs)


def call_host(
    fill: Fill | HostCall,
    outputs: Sequence[jax.ShapeDtypeStruct],
    inputs: Sequence[ArrayLike],
    *,
    side_effect: bool = False,
) -> list[jax.Array]:
    """Run `fill` on the host, from compiled code or not.

    Its arrays are valid only during the call. Under `vmap` they gain leading axes, of length 1 on an
    input that is not mapped.
    """
    callback = fill if isinstance(fill, HostCall) else HostCall(fill)
    ranks = [np.ndim(x) for x in inputs]  # the callback outlives the trace, so it must hold no tracer

    def returning(*values: np.ndarray) -> list[np.ndarray]:
        mapped = np.broadcast_shapes(*(v.shape[: v.ndim - rank] for v, rank in zip(values, ranks, strict=True)))
        results = [np.empty((*mapped, *out.shape), out.dtype) for out in outputs]
        callback(None, results, *values)
        return results

    if on_cpu():  # 25 times cheaper than the other callbacks, but it passes device memory, which NumPy must read
        call = buffer_callback(callback, list(outputs), has_side_effect=side_effect, vmap_method="expand_dims")
        return call(*inputs)
    if side_effect:
        return io_callback(returning, list(outputs), *inputs, ordered=True)
    return jax.pure_callback(returning, list(outputs), *inputs, vmap_method="expand_dims")


def broadcast_rows(array: np.ndarray, mapped: tuple[int, ...], rank: int) -> np.ndarray:
    """An input of `fill` with one leading axis and an entry for every row. `rank` is that of one row's value."""
    shape = array.shape[array.ndim - rank :]
    whole = array if array.shape == mapped + shape else np.broadcast_to(array, mapped + shape)
    return whole.reshape(math.prod(mapped), *shape)


@contextlib.contextmanager
def host_errors() -> Iterator[None]:
    """Raise what Python code raised inside a compiled call, in place of JAX's wrapping of it."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if not _raised or _raised[0] is error or type(_raised[0]).__name__ not in str(error):
            raise
        raise _raised.pop() from None
