"""Building, adapting and describing instances of the environment, under the watchdog."""

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from worldwright import traits
from worldwright.checker.checks.tracing import guarded
from worldwright.checker.context import AbortCheck, CheckContext, describe_error, source_location
from worldwright.checker.rngs import changed_global_rng, global_rng_states, global_rngs_restored, seed_global_rngs
from worldwright.checker.runner import Runner
from worldwright.checker.watchdog import SLOW_COMPILE, SLOW_START
from worldwright.core.errors import ContractError, UsageError
from worldwright.core.spaces.plain import leaf_spaces, unmasked
from worldwright.core.stateful import authored
from worldwright.sources.adapters import adapter_for, spec_of
from worldwright.sources.requirements import fitting_agents
from worldwright.sources.spec import EnvSpec

_ONE_AT_A_TIME = threading.Lock()  # checks watch process-wide generators, and several seeds may train at once
_UNUSUAL_SEED = 2**31 - 19
_PROTOCOLS = (
    *("DiscreteEnv", "BoxDiscreteActionEnv", "BoxContinuousActionEnv", "TwoPlayerDiscreteEnv"),
    *("GPUDiscreteEnv", "GPUContinuousEnv", "Saveable"),
)


def run_checks(context: CheckContext, checks: Callable[[CheckContext, object, Any], None]) -> None:
    """Build and inspect an instance, then call `checks(context, the instance as written, the instance adapted)`."""
    source = context.source

    def work() -> None:
        with context.reporting_errors("raises"), np.errstate(all="ignore"):
            try:
                built = build_instance(context, first=True)
            except UsageError:
                if not source.is_instance:
                    raise
                built, context.copyable = source.given, False  # copying it failed
            if not isinstance(source.given, str):
                context.summarize(name=type(authored(built)).__name__)
            env = adapt(context, built)
            with guarded(context, "Reading the spaces", "bad-space"):
                context.spec = spec_of(built)
            checks(context, built, env)

    with _ONE_AT_A_TIME, global_rngs_restored(), warnings.catch_warnings(action="ignore"):
        if hang := context.watchdog.run(work):
            seen = f"{hang.call} did not return in time.{source_location(hang.stack)}"
            context.report("hangs", seen, context.episode)


def build_instance(context: CheckContext, first: bool = False, render_mode: str | None = None) -> object:
    """A new instance. For the `first`, a UsageError is raised, and imports may be slow and use global generators."""
    with global_rngs_restored():
        seed_global_rngs(_UNUSUAL_SEED)  # so that instances are alike, and a constructor that reseeds is detected
        before = global_rng_states()
        try:
            with context.watchdog.timing("The constructor", SLOW_COMPILE if first else SLOW_START):
                built = context.source.construct(render_mode) if render_mode else context.factory()
        except (Exception, SystemExit) as error:
            if first and isinstance(error, UsageError):
                raise
            context.report("raises", f"Building {'it' if first else 'another instance'} raised {describe_error(error)}")
            raise AbortCheck from None
        if not first and (rng := changed_global_rng(before)):
            context.report("global-rng", f"Building the environment draws from or reseeds {rng} generator.")
    return built


def adapt(context: CheckContext, built: object) -> Any:
    """`built` as a `ww.Env`, a Gymnasium environment or a PettingZoo parallel one."""
    try:
        with context.watchdog.timing("Reading the spaces"):
            return adapter_for(built).adapt_for_check(built, functools.partial(context.report, "unchecked"))
    except UsageError:
        raise
    except Exception as error:
        context.report("bad-space", str(error) if isinstance(error, ContractError) else describe_error(error))
        raise AbortCheck from None


def fresh_runner(
    context: CheckContext, fallback: Runner | None = None, render_mode: str | None = None
) -> contextlib.AbstractContextManager[Runner]:
    """A runner on a new instance, which is closed afterwards; or `fallback`, if there is only one instance."""
    if fallback and not context.copyable:
        return contextlib.nullcontext(fallback)
    return contextlib.closing(Runner(context, adapt(context, build_instance(context, render_mode=render_mode))))


def record_traits(context: CheckContext, env: object) -> None:
    """Put into the report the traits that the environment meets, and the agents that fit it."""
    spec = context.spec
    met = [name for name in _PROTOCOLS if isinstance(authored(env), getattr(traits, name))]
    for view in filter(None, (spec, spec.indexed)):
        met += [name for group in view.by_group().values() or [view] for name in _traits_by_spaces(group)]
    if "render" in spec.hooks:
        met.append("RenderableEnv")
    context.summarize(traits=list(dict.fromkeys(met)), agents=fitting_agents(spec))


def _traits_by_spaces(spec: EnvSpec) -> list[str]:
    """The traits whose agents take these spaces, whatever methods the environment has."""
    obs_space = unmasked(spec.observation_space)
    indexed = all(isinstance(part, spaces.Discrete | spaces.MultiDiscrete) for part in leaf_spaces(obs_space))
    discrete, continuous = isinstance(spec.action_space, spaces.Discrete), isinstance(spec.action_space, spaces.Box)
    holds = {
        "DiscreteEnv": indexed and discrete,
        "BoxDiscreteActionEnv": not indexed and discrete,
        "BoxContinuousActionEnv": not indexed and continuous,
        "TwoPlayerDiscreteEnv": discrete and spec.turns,
    }
    return [name for name, true in holds.items() if true] or ["DiscreteStateEnv" if indexed else "ContinuousStateEnv"]
