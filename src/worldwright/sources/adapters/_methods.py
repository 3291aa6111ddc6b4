"""A class with Gymnasium's spaces and methods, and no base."""

import inspect
from collections.abc import Mapping
from typing import Any

import gymnasium

from worldwright.core.errors import UsageError
from worldwright.core.hooks import hook
from worldwright.core.stateful import Forwarding, reseed_own_generators, takes
from worldwright.sources.adapters.base import Adapter, rendered, rendering_metadata

_SPACES = ("observation_space", "action_space")


class GymnasiumMethods(Adapter):
    def recognises(self, env: object) -> bool:
        declares = any(hasattr(env, name) and not callable(getattr(env, name)) for name in _SPACES)
        return declares and all(hook(env, name) for name in ("reset", "step")) and not hook(env, "was_terminated")

    def adapt(self, env: Any) -> "MethodsEnv":
        classes = [*type(env).__mro__, *(type(getattr(env, name, None)) for name in _SPACES)]
        if any(cls.__module__.partition(".")[0] == "gym" for cls in classes):
            raise UsageError(
                f"{type(env).__name__} is written for the old `gym` package, which Gymnasium replaced. To port it, "
                "`import gymnasium as gym` and take the spaces from there; write reset(self, *, seed=None, "
                "options=None), which calls super().reset(seed=seed) and returns (obs, info); and have step return "
                "(obs, reward, terminated, truncated, info). If you cannot edit it, wrap it in the shimmy package's "
                "GymV21CompatibilityV0(env=...), or GymV26CompatibilityV0 where step returns five values already."
            )
        return MethodsEnv(env)


class MethodsEnv(Forwarding, gymnasium.Env[Any, Any]):
    """Passes every call on to `env`, whose `reset` need take neither a seed nor options."""

    def __init__(self, env: Any) -> None:
        self.env = env
        for name in _SPACES:
            setattr(self, name, getattr(env, name, None))
        self.metadata, self.render_mode = rendering_metadata(env), getattr(env, "render_mode", None)
        self._takes_seed = takes(env.reset, "seed") or inspect.getfullargspec(env.reset).varkw is not None

    def reset(self, *, seed: int | None = None, options: Mapping[str, Any] | None = None) -> Any:
        more = {"options": options} if options else {}
        if self._takes_seed:
            return self.env.reset(seed=seed, **more)
        if seed is not None:
            reseed_own_generators(self.env, seed)
        return self.env.reset(**more)

    def step(self, action: Any) -> Any:
        return self.env.step(action)

    def render(self) -> Any:
        return rendered(self.env, self.render_mode) if hook(self.env, "render") else None

    def close(self) -> None:
        if close := hook(self.env, "close"):
            close()
