"""Running a program on the machine that suits the device."""

import functools
from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.envs.physics2d._machine._arrays import run_on_arrays
from worldwright.envs.physics2d._machine._lanes import run_on_lanes
from worldwright.envs.physics2d._machine.language import Machine, Table

Engine = Literal["auto", "jax"]


class Program:
    """Physics for a `Machine`. Equal programs share their compiled code."""

    def __call__(self, m: Machine, *tables: Any) -> Sequence[Table]:
        raise NotImplementedError

    def inspect(self, results: np.ndarray) -> None:
        """On a CPU, look at the results of some worlds: float32[worlds, all their numbers]."""


@functools.partial(jax.jit, static_argnums=(0, 1))
def run(program: Program, engine: Engine, *groups: Sequence[Any]) -> list[Any]:
    """The program's results for one world. Its arguments are the records in `groups`, of [n] and [n, 2] arrays."""

    def on_arrays(groups: Any) -> list[Any]:
        return run_on_arrays(program, [record for group in groups for record in group])

    groups = jax.tree.map(lambda x: jnp.asarray(x, jnp.float32), groups)
    # Unlike a kernel's twin, the other machine is not traced until it is needed: that would double compile times.
    if engine == "jax" or jax.default_backend() != "cpu":
        return on_arrays(groups)
    on_lanes = jax.custom_jvp(lambda groups: run_on_lanes(program, groups))
    on_lanes.defjvp(lambda primals, tangents: (on_lanes(*primals), jax.jvp(on_arrays, primals, tangents)[1]))
    return on_lanes(groups)
