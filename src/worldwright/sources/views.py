"""A class written to the traits may be observed both as a vector and as an index. Tables need the index."""

import functools
from collections.abc import Callable
from typing import Any

from worldwright.batching.batch import factory_of
from worldwright.batching.protocol import Batch
from worldwright.core.env import Env
from worldwright.traits.adapter import TraitsAdapter, has_both_views


def as_seen_by(viewer: Any, env: Any) -> Any:
    """`env`, in any form that `ww.batch` takes, by its states' numbers if this agent or policy is `indexed`."""
    if (
        not getattr(viewer, "_indexed", False)
        or isinstance(env, Env)
        or (isinstance(env, Batch) and not isinstance(env, type))
    ):
        return env
    if isinstance(env, list | tuple):
        return [as_seen_by(viewer, row) for row in env]
    built = hasattr(env, "step") and not isinstance(env, type)
    return _indexed(env) if built else functools.partial(_build_indexed, factory_of(env))


def _indexed(env: Any) -> Any:
    return TraitsAdapter(env, indexed=True) if has_both_views(env) else env


def _build_indexed(factory: Callable[[], Any]) -> Any:
    return _indexed(factory())
