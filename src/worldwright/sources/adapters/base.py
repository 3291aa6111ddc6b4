"""What an adapter does. It imports no JAX."""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from worldwright.core.hooks import OPTIONAL_HOOKS, hook
from worldwright.core.stateful import authored, takes
from worldwright.sources.spec import EnvSpec

Inspect = Callable[[object], EnvSpec]


class Recipe(NamedTuple):
    """How to build an environment again: `ww.make(target, **arguments)`."""

    target: str | None  # None where no string names it, as for a class in the running script
    arguments: dict[str, Any]  # as JSON holds them


class Adapter:
    """One way of writing an environment.

    The library runs three forms: `ww.Env`, `gymnasium.Env` and `pettingzoo.ParallelEnv`. An adapter for any other
    style needs only `recognises` and `adapt`. Adapters travel to worker processes, so they import JAX only in use.
    """

    def recognises(self, env: object) -> bool:
        """Whether the instance `env` sets out to be written in this style, however much it still lacks."""
        raise NotImplementedError

    def adapt(self, env: Any) -> Any:
        """`env` in one of the three forms."""
        return env

    def adapt_for_check(self, env: Any, note: Callable[[str], None]) -> Any:
        """As `adapt`, but hiding no fault from the checker. `note` tells the user what was left unchecked."""
        return self.adapt(env)

    def adapt_indexed(self, env: Any) -> Any:
        """`env` observed by its state's number, if it can be observed both so and as a vector. Otherwise None."""
        return None

    def inspect(self, env: Any, spec_of: Inspect) -> EnvSpec:
        """Describe `env`. `spec_of` describes an environment of any other style."""
        indexed = self.adapt_indexed(env)
        return dataclasses.replace(spec_of(self.adapt(env)), indexed=indexed and spec_of(indexed))

    def recipe(self, env: Any) -> Recipe:
        """What builds an instance that equals `env` as it now stands."""
        return Recipe(None, {})


class OwnAdapter(Adapter):
    """A class that brings its own adapter, through the method `to_gymnasium()` or `to_pettingzoo()`."""

    def recognises(self, env: object) -> bool:
        return self._method(env) is not None

    def adapt(self, env: Any) -> Any:
        return self._method(env)()

    def _method(self, env: object) -> Any:
        return hook(env, "to_gymnasium") or hook(env, "to_pettingzoo")


def is_instance(env: object, module: str, name: str) -> bool:
    """`isinstance`, without importing the class: nothing can be an instance of one that is not loaded."""
    return isinstance(env, getattr(sys.modules.get(module), name, ()))


def name_of(env: Any) -> str:
    """For people: the name of the class that its author wrote, unless that is PettingZoo's customary `raw_env`."""
    name = type(authored(env)).__name__
    return getattr(env, "metadata", {}).get("name", name) if name == "raw_env" else name


def rendering_metadata(env: Any) -> dict[str, Any]:
    """Its metadata. A `render` that still takes the old `mode` argument is taken to draw pictures."""
    metadata = dict(getattr(env, "metadata", None) or {})
    modes = [*metadata.get("render_modes", ()), *["rgb_array"] * _takes_mode(env)]
    return metadata | {"render_modes": list(dict.fromkeys(modes))}


def rendered(env: Any, mode: str | None) -> Any:
    """What `render` gives in the mode that `env` was set to."""
    return authored(env).render(mode=mode) if mode and _takes_mode(env) else env.render()


def _takes_mode(env: Any) -> bool:
    return (render := hook(authored(env), "render")) is not None and takes(render, "mode")


def stateful_hooks(env: Any) -> frozenset[str]:
    """The optional hooks that a stateful environment has. `render` counts if it says that it draws pictures."""
    found = {name for name, entry in OPTIONAL_HOOKS.items() if entry.stateful and hook(env, name)}
    draws = "rgb_array" in (getattr(env, "metadata", {}).get("render_modes") or ())
    return frozenset(found if draws or getattr(env, "render_mode", None) == "rgb_array" else found - {"render"})
