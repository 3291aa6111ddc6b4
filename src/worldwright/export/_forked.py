"""An environment for a process that was forked from one in which JAX runs, as Gymnasium's async vector does.

JAX's threads do not survive a fork, and its first computation there would never return.
"""

import operator
from collections.abc import Callable
from typing import Any

import gymnasium

from worldwright.batching.hosted.remote import Remote
from worldwright.core.types import GymEnv

_COPIED = ("observation_space", "action_space", "metadata", "render_mode")


class ForkedEnv(gymnasium.Env[Any, Any]):
    """Passes everything on to the environment that `build` makes in a fresh interpreter."""

    def __init__(self, build: Callable[[], GymEnv]) -> None:
        self._remote = Remote(build)
        vars(self).update(zip(_COPIED, self._remote.ask(operator.attrgetter(*_COPIED)), strict=True))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        return self._call("reset", seed=seed, options=options)

    def step(self, action: Any) -> Any:
        return self._call("step", action)

    def render(self) -> Any:
        return self._call("render")

    def close(self) -> None:
        self._remote.close()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self._remote.ask(_is_method, name):
            return lambda *args, **kwargs: self._call(name, *args, **kwargs)
        return self._remote.ask(getattr, name)

    def _call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        return self._remote.ask(operator.methodcaller(method, *args, **kwargs))


def _is_method(env: object, name: str) -> bool:
    return callable(getattr(env, name))
