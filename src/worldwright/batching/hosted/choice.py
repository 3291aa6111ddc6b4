"""Whether to compile a hosted batch, and what to say of it. It imports no JAX, and LLVM only when it compiles."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from worldwright.batching.hosted.shard import Probe
from worldwright.core.errors import UsageError
from worldwright.native.cores import usable_cores

_SECONDS_WORTH_COMPILING = 3.0  # of the interpreter's, which is about what a first build takes
_SECONDS_WORTH_LOADING = 0.3  # a build from the cache
_SECONDS_AROUND_A_STEP = 2e-6  # that a shard in Python adds to the environment's own


class Work(NamedTuple):
    """What a batch is about to do. It is compiled if that works, and pays for so much."""

    steps: float = 0
    episodes: int = 0  # besides those steps
    built_before: bool = False

    def pays(self, trial: Probe) -> bool:
        seconds = (self.steps + self.episodes * trial.episode_steps) * (trial.step_seconds + _SECONDS_AROUND_A_STEP)
        return seconds > (_SECONDS_WORTH_LOADING if self.built_before else _SECONDS_WORTH_COMPILING)


Compile: TypeAlias = bool | Work
ENDLESS = Work(math.inf)


def checked_option(compile: Any) -> bool | None:
    """A user's `compile=`."""
    if compile is not None and type(compile) is not bool:
        raise UsageError(f"compile must be True, False or None, but is {compile!r:.50}.")
    return compile


def for_work(compile: bool | None, work: Work) -> Compile:
    return work if checked_option(compile) is None else bool(compile)


def compiled(
    factories: Sequence[Callable[[], Any]], trial: Probe, compile: Compile, name: str, workers: int | None
) -> tuple[Any, str]:
    """A `NativeShard` or None, and a line for the user."""
    if compile is False or (compile is not True and not compile.pays(trial)):
        return None, ""
    from worldwright.batching.hosted.machine.native_shard import NativeShard
    from worldwright.compiler.instances import Declined

    began = time.perf_counter()
    try:
        shard = NativeShard(factories, trial, 1 if workers == 0 else usable_cores(), must_pay=compile is not True)
    except Declined as why:
        if compile is True:
            raise UsageError(f"{name} cannot be compiled: {why}.") from None
        return None, f"{name} runs in Python: {why}."
    except Exception as error:  # if it is the environment's own, Python will raise it again
        if compile is True:
            raise
        return None, f"{name} runs in Python: compiling it raised {error!r:.200}."
    seconds = time.perf_counter() - began
    return shard, f"Compiled {name} in {seconds:.1f} s: it steps about {shard.speed_up:.0f} times as fast."
