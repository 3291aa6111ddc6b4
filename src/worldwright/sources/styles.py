"""Every stateful style as a Gymnasium or a PettingZoo environment. It imports no JAX."""

from typing import Any

import gymnasium

from worldwright.core.errors import UsageError
from worldwright.traits.adapter import TraitsAdapter, has_traits

_ADAPTER_HOOKS = ("to_gymnasium", "to_pettingzoo")


def adapted(env: Any) -> Any:
    """`env` as a `gymnasium.Env` or a `pettingzoo.ParallelEnv`.

    A style brings its own adapter through the method `to_gymnasium()` or `to_pettingzoo()`.
    """
    if isinstance(env, gymnasium.Env):
        return env
    from pettingzoo import AECEnv, ParallelEnv  # here, so that a run without it starts sooner
    from pettingzoo.utils.conversions import aec_to_parallel

    if isinstance(env, ParallelEnv):
        return env
    name = type(env).__name__
    for hook in _ADAPTER_HOOKS:
        if callable(adapter := getattr(env, hook, None)):
            return adapter()
    if isinstance(env, AECEnv):
        if not env.metadata.get("is_parallelizable"):
            raise UsageError(f"{name} is a PettingZoo environment whose agents take turns. Give a parallel one.")
        return aec_to_parallel(env)
    if has_traits(env):
        return TraitsAdapter(env)
    raise UsageError(
        f"A {name} is not an environment. Give a ww.Env, a Gymnasium or PettingZoo parallel environment, a class "
        "from worldwright.multiagent or worldwright.traits, a function that builds one, or anything that ww.make takes."
    )
