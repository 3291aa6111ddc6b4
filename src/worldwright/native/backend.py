"""The one rule for running machine code or its twin, which is the same function in pure JAX.

Machine code runs on a CPU. The twin runs on accelerators, for derivatives, and everywhere if `engine` is "jax".
"""

from collections.abc import Callable
from typing import Literal, get_args

import jax

from worldwright.core.errors import ContractError
from worldwright.core.types import PyTree
from worldwright.core.values import choice

Engine = Literal["auto", "jax"]
Function = Callable[..., PyTree]


def check_engine(engine: Engine) -> Engine:
    return choice(engine, "The engine", get_args(Engine))


def on_cpu() -> bool:
    """Whether JAX computes on the CPU by default."""
    return jax.default_backend() == "cpu"


def uses_twin(engine: Engine) -> bool:
    """The rule for JAX's default device, for what must be decided before a program is lowered."""
    return engine == "jax" or not on_cpu()


def with_twin(
    native: Function, twin: Function | None, name: str, engine: Engine = "auto", *, trace_both: bool = True
) -> Function:
    """A JAX function that runs `native` or `twin`, by the rule above.

    With `trace_both`, the rule is applied when the program is lowered, so it follows the device that is really
    used. Without, it is applied now, which saves the time of tracing a large twin that will not run.
    """
    if twin and (engine == "jax" if trace_both else uses_twin(engine)):
        return twin

    @jax.custom_jvp
    def call(*args: PyTree) -> PyTree:
        return jax.lax.platform_dependent(*args, cpu=native, default=twin) if twin and trace_both else native(*args)

    @call.defjvp
    def derivative(primals: PyTree, tangents: PyTree) -> tuple[PyTree, PyTree]:
        if twin is None:
            raise ContractError(
                f"The kernel {name} has no derivative. Give it a pure-JAX equivalent with "
                "@ww.kernel(twin=...), or pass its inputs through jax.lax.stop_gradient."
            )
        return call(*primals), jax.jvp(twin, primals, tangents)[1]

    return call
