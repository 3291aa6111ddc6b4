"""One adapter for each way of writing an environment. To add a way, write its adapter and list it here."""

from collections.abc import Sequence
from typing import Any

from worldwright.core.errors import UsageError
from worldwright.sources.adapters._device import DeviceTraits
from worldwright.sources.adapters._functional import Functional
from worldwright.sources.adapters._gymnasium import Gymnasium
from worldwright.sources.adapters._gymnax import Gymnax
from worldwright.sources.adapters._methods import GymnasiumMethods
from worldwright.sources.adapters._multiagent import MultiAgentEnvironment
from worldwright.sources.adapters._pettingzoo import PettingZooAEC, PettingZooParallel
from worldwright.sources.adapters._traits import Traits
from worldwright.sources.adapters._tuples import TupleAgents
from worldwright.sources.adapters.base import Adapter, OwnAdapter
from worldwright.sources.spec import EnvSpec

# The first that recognises an instance takes it.
ADAPTERS: list[Adapter] = [
    Functional(),
    TupleAgents(),
    Gymnasium(),
    PettingZooParallel(),
    DeviceTraits(),
    MultiAgentEnvironment(),
    OwnAdapter(),
    PettingZooAEC(),
    Gymnax(),
    GymnasiumMethods(),
    Traits(),
]


def adapter_for(env: object, adapters: Sequence[Adapter] = ADAPTERS) -> Adapter:
    """The adapter of the style in which `env` is written."""
    for adapter in adapters:
        if adapter.recognises(env):
            return adapter
    raise UsageError(
        f"A {type(env).__name__} is not an environment. Give a ww.Env, a Gymnasium, PettingZoo or gymnax "
        "environment, an object with Gymnasium's observation_space, action_space, reset and step, a class from "
        "worldwright.multiagent or worldwright.traits, a function that builds one, or anything that ww.make takes."
    )


def is_environment(env: object) -> bool:
    """Whether some adapter takes `env`."""
    return any(adapter.recognises(env) for adapter in ADAPTERS)


def adapted(env: object, indexed: bool = False, adapters: Sequence[Adapter] = ADAPTERS) -> Any:
    """`env` as a `ww.Env`, a `gymnasium.Env` or a `pettingzoo.ParallelEnv`. For `indexed`, see `EnvSpec`."""
    adapter = adapter_for(env, adapters)
    return (adapter.adapt_indexed(env) if indexed else None) or adapter.adapt(env)


def spec_of(env: object) -> EnvSpec:
    """Describe an instance of any style, without playing it."""
    return adapter_for(env).inspect(env, spec_of)
