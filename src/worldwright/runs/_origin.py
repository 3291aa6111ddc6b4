"""How an environment was built, so that a run can name it and build it again."""

import contextlib
import inspect
import json
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium

from worldwright.core.env import Env
from worldwright.core.fingerprint import fingerprint
from worldwright.core.pytree import flatten, note
from worldwright.core.stateful import authored
from worldwright.sources.make import GYM_PREFIX, absolute, opener_of, source_of


class Origin(NamedTuple):
    name: str
    source: str | None  # for `ww.make`; None where no string and JSON arguments would rebuild it
    arguments: dict[str, Any]


def origin_of(given: Any, arguments: dict[str, Any], built: Any) -> Origin:
    """`given` and `arguments` are what the user passed, and `built` is one environment made from them."""
    name, source = type(authored(built)).__name__, None
    if isinstance(given, str | Path):
        source = absolute(given)
    elif isinstance(given, type):
        source = source_of(given)
    elif isinstance(given, Env):
        source, arguments = _constructor_call(given)
    elif isinstance(given, gymnasium.Env) and given.spec and not given.spec.additional_wrappers:
        source = GYM_PREFIX + given.spec.id
        arguments = {key: value for key, value in given.spec.kwargs.items() if key != "render_mode"}
        arguments |= {"max_episode_steps": limit} if (limit := given.spec.max_episode_steps) else {}
    if source and opener_of(source):
        name = Path(source).stem
    elif source and (source.startswith(GYM_PREFIX) or not (":" in source or source.endswith(".py"))):
        name = source
    with contextlib.suppress(TypeError, ValueError):
        return Origin(name, source, json.loads(json.dumps(arguments, default=_plain, allow_nan=False)))
    return Origin(name, None, {})


def _constructor_call(env: Env) -> tuple[str | None, dict[str, Any]]:
    """The class and arguments that give `env`, unless it has been altered since."""
    args, kwargs = note(env, "arguments", ((), {}))
    with contextlib.suppress(Exception):  # the constructor is the user's, and this is only for the record
        names = list(inspect.signature(type(env).__init__).parameters)[1:]
        arguments = dict(zip(names, args, strict=False)) | kwargs
        stored = json.loads(json.dumps(arguments, default=_plain))
        (leaves, layout), (own_leaves, own_layout) = flatten(type(env)(**stored)), flatten(env)
        if layout == own_layout and fingerprint(leaves) == fingerprint(own_leaves):
            return source_of(type(env)), stored
    return None, {}


def _plain(value: Any) -> Any:
    if isinstance(value, Path):
        return str(value.resolve())
    if not hasattr(value, "tolist"):
        raise TypeError
    return value.tolist()
