"""Running host code over the rows of a batch, on all cores."""

import functools
import itertools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from worldwright.native.cores import usable_cores
from worldwright.native.host import HostCall, Shortcut, call_host
from worldwright.native.threads import SECONDS_WORTH_THE_LOCK, team

# body(start, stop, index, inputs, outputs) must release the GIL and write rows start:stop of every output.
# Each array is contiguous with one leading axis; row r's argument j is inputs[j][index[j, r]].
Body = Callable[[int, int, np.ndarray, list[np.ndarray], list[np.ndarray]], None]
Shape = tuple[int, ...]

_SECONDS_PER_SLICE = 2e-3
_MAX_SLICES_PER_CORE = 8


class RowMapper:
    """Runs `body` over however many rows `vmap` gives it. Slices start at multiples of `tile`."""

    def __init__(
        self,
        body: Body,
        outputs: Sequence[jax.ShapeDtypeStruct],
        ranks: Sequence[int],
        tile: int = 1,
        shortcut: Shortcut | None = None,
    ) -> None:
        self._body, self._outputs, self._ranks, self._tile = body, outputs, ranks, tile
        self._seconds_per_row, self._call = math.inf, _RowCall(self, shortcut)

    def __call__(self, *inputs: ArrayLike) -> list[jax.Array]:
        return call_host(self._call, self._outputs, inputs)

    def fill(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
        """Compute `outputs` from `inputs`, both with any leading axes."""
        rows, run = self.bound(inputs, outputs)
        if rows:
            self._spread(rows, run) if rows > self._tile else run(0, rows)

    def row_axes(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> tuple[Shape, tuple[Shape, ...]]:
        """The leading axes of the outputs, and those of each input."""
        leads = tuple(x.shape[: len(x.shape) - rank] for x, rank in zip(inputs, self._ranks, strict=True))
        return outputs[0].shape[: len(outputs[0].shape) - len(self._outputs[0].shape)], leads

    def bound(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> tuple[int, Callable[[int, int], None]]:
        """The number of rows in these arrays, and a function that computes a slice of them."""
        mapped, leads = self.row_axes(inputs, outputs)
        index = _row_index(mapped, leads)
        inputs = [_flat_rows(x, lead) for x, lead in zip(inputs, leads, strict=True)]
        outputs = [_flat_rows(y, mapped) for y in outputs]
        for x in inputs:
            x.flags.writeable = False
        return math.prod(mapped), lambda start, stop: self._body(start, stop, index, inputs, outputs)

    def _spread(self, rows: int, run: Callable[[int, int], None]) -> None:
        seconds, tiles = self._seconds_per_row * rows, math.ceil(rows / self._tile)
        threads = min(usable_cores(), tiles) if seconds > SECONDS_WORTH_THE_LOCK else 1
        # More slices than threads even out rows of unequal cost.
        each = 1 if threads == 1 else int(min(1 + seconds / threads / _SECONDS_PER_SLICE, _MAX_SLICES_PER_CORE))
        count = min(threads * each, tiles)
        slices = iter(list(itertools.pairwise(min(rows, i * tiles // count * self._tile) for i in range(count + 1))))

        busy: list[float] = []

        def work() -> None:
            began = time.perf_counter()
            for start, stop in slices:
                run(start, stop)
            busy.append(time.perf_counter() - began)

        work() if threads == 1 else team().share(work, threads)
        self._seconds_per_row = sum(busy) / rows


class _RowCall(HostCall):
    takes_tiles = True

    def __init__(self, mapper: RowMapper, shortcut: Shortcut | None) -> None:
        super().__init__(mapper.fill)
        self._mapper, self._shortcut = mapper, shortcut

    def shortcut(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Shortcut | None:
        return self._shortcut and self._shortcut._replace(row_index=_row_index(*self._mapper.row_axes(inputs, outputs)))

    def prepared(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> Callable[[], None]:
        rows, run = self._mapper.bound(inputs, outputs)
        return functools.partial(run, 0, rows)


def map_rows(
    body: Body, outputs: Sequence[jax.ShapeDtypeStruct], inputs: Sequence[ArrayLike], tile: int = 1
) -> list[jax.Array]:
    """`body` as a JAX function of one row's `inputs`, giving arrays shaped like `outputs`."""
    return RowMapper(body, outputs, [np.ndim(x) for x in inputs], tile)(*inputs)


def _flat_rows(array: np.ndarray, lead: tuple[int, ...]) -> np.ndarray:
    return np.asarray(array, order="C").reshape(math.prod(lead), *array.shape[len(lead) :])


@functools.lru_cache(maxsize=64)
def _row_index(mapped: tuple[int, ...], leads: tuple[tuple[int, ...], ...]) -> np.ndarray:
    index = np.empty((len(leads), *mapped), np.int64)
    for argument, lead in enumerate(leads):
        index[argument] = np.arange(math.prod(lead)).reshape(lead)
    return index.reshape(len(leads), math.prod(mapped))
