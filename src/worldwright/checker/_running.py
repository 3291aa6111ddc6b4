"""Running some checks on an environment, under the watch, leaving no trace."""

import contextlib
import copy
import functools
import threading
import warnings
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from worldwright.batching.batch import factory_of, one_of
from worldwright.checker.generators import globals_restored
from worldwright.checker.report import Report
from worldwright.checker.session import Session, Stop, described, place_in
from worldwright.checker.subject import construct
from worldwright.core.env import Env
from worldwright.core.errors import UsageError
from worldwright.core.stateful import authored

_ONE_AT_A_TIME = threading.Lock()  # checks watch process-wide generators, and several seeds may train at once
_FACTS = ("reward_range", "return_range", "steps_per_second", "compile_seconds")


def run_checks(
    env: Any, checks: Callable[[Session, Any], None], ignore: Collection[str], seed: int, *limits: float
) -> Report:
    """Build `env` and run `checks` on it, under the watch, leaving no trace."""
    session = Session(functools.partial(_build, factory_of(env)), seed, *limits)

    def work() -> None:
        with contained(session, "raises"), np.errstate(all="ignore"):
            if not isinstance(env, str | Path | type | Env) and hasattr(env, "step") and not _can_copy(env):
                session.factory, session.copyable = lambda: env, False
            built = construct(session, first=True)
            session.facts["name"] = type(authored(built)).__name__
            checks(session, built)

    with _ONE_AT_A_TIME, globals_restored(), warnings.catch_warnings(action="ignore"):
        if hang := session.watch.run(work):
            session.report("hangs", f"{hang[0]} did not return in time.{place_in(hang[1])}", session.trial)
    facts = session.facts
    name = str(env) if isinstance(env, str | Path) else facts.get("name", getattr(env, "__name__", "The environment"))
    met, agents = facts.get("traits", []), facts.get("agents", [])
    figures: dict[str, Any] = {key: facts.get(key) for key in _FACTS}
    return Report(name, session.findings(ignore), met, agents, steps=session.steps, **figures)


def _build(factory: Callable[[], Any]) -> Any:
    built = factory()
    return one_of(built) if hasattr(built, "step") and not isinstance(built, type) else built


def _can_copy(env: Any) -> bool:
    try:
        copy.deepcopy(env)
    except Exception:
        return False
    return True


@contextlib.contextmanager
def contained(session: Session, kind: str) -> Iterator[None]:
    """An environment can raise from anywhere, a property or a comparison included."""
    try:
        yield
    except Stop:
        pass
    except Exception as error:
        if isinstance(error, UsageError) and not session.steps:
            raise
        session.report(kind, f"A check was stopped by {described(error)}", session.trial)
