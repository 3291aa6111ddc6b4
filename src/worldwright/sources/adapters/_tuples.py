"""A Gymnasium environment that holds several agents as Tuple spaces, and pays a list of rewards."""

import contextlib
import copy
import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from worldwright.core.spaces.plain import random_action
from worldwright.sources.adapters._gymnasium import Gymnasium
from worldwright.sources.adapters.base import Inspect
from worldwright.sources.spec import EnvSpec

_VERDICT = "_worldwright_pays_each_agent"


class TupleAgents(Gymnasium):
    """One agent may have Tuple spaces too, so a step is tried, once for each instance, to see its reward."""

    def recognises(self, env: Any) -> bool:
        if not isinstance(env, gymnasium.Env) or env.has_wrapper_attr("reward_space"):  # several objectives
            return False
        seen, actions = getattr(env, "observation_space", None), getattr(env, "action_space", None)
        if not (isinstance(seen, spaces.Tuple) and isinstance(actions, spaces.Tuple) and len(seen) == len(actions)):
            return False
        if _VERDICT not in vars(env):
            vars(env)[_VERDICT] = _pays_each_agent(env)
        return vars(env)[_VERDICT]

    def adapt(self, env: Any) -> Any:
        from worldwright.sources.adapters._tuple_team import TupleTeam

        return TupleTeam(env)

    def inspect(self, env: Any, spec_of: Inspect) -> EnvSpec:
        return spec_of(self.adapt(env))


def _pays_each_agent(env: Any) -> bool:
    with contextlib.suppress(Exception):  # otherwise the step is tried on the instance itself
        env = copy.deepcopy(env)
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):  # real steps will report it
        _, info = env.reset(seed=0)
        _, reward, *_ = env.step(random_action(env.action_space, info, np.random.default_rng(0)))
        return np.shape(reward) == (len(env.action_space),)
    return False
