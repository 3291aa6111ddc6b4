"""A gymnax environment, alone or as the `(env, params)` that `gymnax.make` gives."""

from typing import Any

from worldwright.sources.adapters.base import Adapter, is_instance


class Gymnax(Adapter):
    def recognises(self, env: object) -> bool:
        if isinstance(env, tuple) and len(env) == 2:
            return self.recognises(env[0]) and hasattr(env[1], "max_steps_in_episode")
        wrapped = is_instance(env, "gymnax.wrappers.purerl", "GymnaxWrapper")
        return wrapped or is_instance(env, "gymnax.environments.environment", "Environment")

    def adapt(self, env: Any) -> Any:
        from worldwright.sources.adapters._gymnax_env import from_gymnax

        return from_gymnax(*env) if isinstance(env, tuple) else from_gymnax(env, env.default_params)
