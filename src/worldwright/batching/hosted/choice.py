"""Whether to compile a hosted batch, and what to say of it. It imports no JAX, and LLVM only when it compiles."""

import time
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from worldwright.batching.hosted._shard import Probe
from worldwright.core.errors import UsageError
from worldwright.native.cores import usable_cores

Compile: TypeAlias = bool | float  # or the number of steps to come: compile if that works, and pays for so many
_SECONDS_WORTH_COMPILING = 3.0  # of the interpreter's, which is about what a first build takes
_SECONDS_AROUND_A_STEP = 2e-6  # that a shard in Python adds to the environment's own


def compiled(
    factories: Sequence[Callable[[], Any]], trial: Probe, compile: Compile, name: str, workers: int | None
) -> tuple[Any, str]:
    """A `NativeShard` or None, and a line for the user."""
    if compile is not True and compile * (trial.step_seconds + _SECONDS_AROUND_A_STEP) < _SECONDS_WORTH_COMPILING:
        return None, ""
    from worldwright.batching.hosted._native import NativeShard
    from worldwright.compiler.instances import Declined

    began = time.perf_counter()
    try:
        shard = NativeShard(factories, trial, 1 if workers == 0 else usable_cores(), must_pay=compile is not True)
    except Declined as why:
        if compile is True:
            raise UsageError(f"{name} cannot be compiled: {why}.") from None
        return None, f"{name} runs in Python: {why}."
    return (
        shard,
        f"Compiled {name} in {time.perf_counter() - began:.1f} s: it steps about {shard.speed_up:.0f} times as fast.",
    )
