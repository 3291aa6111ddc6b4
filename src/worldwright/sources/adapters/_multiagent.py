"""A subclass of `worldwright.multiagent.Environment`."""

import types
from collections.abc import Callable
from typing import Any

from worldwright.sources.adapters.base import OwnAdapter, is_instance


class MultiAgentEnvironment(OwnAdapter):
    def recognises(self, env: object) -> bool:
        return is_instance(env, "worldwright.multiagent", "Environment")

    def adapt_for_check(self, env: Any, note: Callable[[str], None]) -> Any:
        if not getattr(env, "_agents", True):
            for name in ("agent_0", "agent_1"):
                env.register_agent(types.SimpleNamespace(id=name, name=name))
            note("No agent is registered, so two stood in. Training needs its own.")
        parallel = self.adapt(env)
        parallel.default_reward = None  # so that a missing reward is found
        return parallel
