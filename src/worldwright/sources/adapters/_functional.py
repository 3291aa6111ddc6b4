"""A `ww.Env`."""

import contextlib
import inspect
from typing import TYPE_CHECKING

from worldwright.core.hooks import OPTIONAL_HOOKS, hook
from worldwright.core.stateful import authored
from worldwright.sources.adapters.base import Adapter, Inspect, Recipe, is_instance
from worldwright.sources.make import as_json, target_of
from worldwright.sources.spec import EnvSpec

if TYPE_CHECKING:
    from worldwright.core.env import Env


class Functional(Adapter):
    def recognises(self, env: object) -> bool:
        return is_instance(env, "worldwright.core.env", "Env")

    def inspect(self, env: "Env", spec_of: Inspect) -> EnvSpec:
        from worldwright.core.pytree import space_of
        from worldwright.core.validate import check_declarations

        check_declarations(env)
        hooks, limit = frozenset(name for name in OPTIONAL_HOOKS if hook(env, name)), None
        with contextlib.suppress(TypeError, OverflowError):  # it may be None, infinite, traced, or one for each row
            limit = int(env.max_steps)  # type: ignore[arg-type]
        return EnvSpec(
            space_of(env, "observation_space"),
            space_of(env, "action_space"),
            env.groups,
            name=type(authored(env)).__name__,
            hooks=hooks,
            step_limit=limit,
            can_look_ahead="make_batch" not in hooks,
            render_fps=env.render_fps,
        )

    def recipe(self, env: "Env") -> Recipe:
        from worldwright.core.fingerprint import fingerprint
        from worldwright.core.pytree import flatten, note

        args, kwargs = note(env, "arguments", ((), {}))
        with contextlib.suppress(Exception):  # the constructor is the user's, and this is only for the record
            names = list(inspect.signature(type(env).__init__).parameters)[1:]
            arguments = as_json(dict(zip(names, args, strict=False)) | kwargs)
            (leaves, layout), (own_leaves, own_layout) = flatten(type(env)(**arguments)), flatten(env)
            if layout == own_layout and fingerprint(leaves) == fingerprint(own_leaves):
                return Recipe(target_of(type(env)), arguments)
        return Recipe(None, {})
