"""Running a program as SIMD machine code or as JAX, whichever suits the device."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.types import PyTree
from worldwright.native.backend import Engine, with_twin
from worldwright.native.simd._arrays import run_on_arrays
from worldwright.native.simd._lanes import run_on_lanes
from worldwright.native.simd.language import Machine, Table


class Program:
    """A function of one row, written for a `Machine`. Equal programs share their compiled code."""

    warns = False  # whether `inspect` must see the rows whose last number is not 0

    def __call__(self, m: Machine, *tables: Table) -> Sequence[Table]:
        raise NotImplementedError

    def inspect(self, results: np.ndarray) -> None:
        """On a CPU, a chance to warn about the results of some rows: float32[rows, all their numbers]."""


@functools.partial(jax.jit, static_argnums=(0, 1))
def run(program: Program, engine: Engine, *groups: Sequence[PyTree]) -> list[PyTree]:
    """The program's results for one row. Its arguments are the records in `groups`, of [n] and [n, 2] arrays."""

    def on_arrays(groups: PyTree) -> list[PyTree]:
        return run_on_arrays(program, [record for group in groups for record in group])

    on_lanes = functools.partial(run_on_lanes, program)
    either = with_twin(on_lanes, on_arrays, type(program).__name__, engine, trace_both=False)
    return either(jax.tree.map(lambda x: jnp.asarray(x, jnp.float32), groups))
