"""Faults of a `ww.Env` that show when it is traced. Nothing here compiles."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from worldwright.checker.checks._dataflow import Draw, Flow, Value
from worldwright.checker.generators import global_states, moved_global
from worldwright.checker.session import Session, Stop, described
from worldwright.core.env import Env, start
from worldwright.core.errors import WorldwrightError
from worldwright.core.fingerprint import fingerprint
from worldwright.core.hooks import PARAMETERS, misnamed, signature, wrong_arguments
from worldwright.core.pytree import attributes, flatten, path_name, space_of, walk
from worldwright.core.spaces.traced import shapes_of
from worldwright.core.validate import check_declarations, check_hooks, validate

SLOW_COMPILE = 9.0  # how much longer tracing or compiling may take than a step
_KIND_BY_WORDS = {
    "cannot be compiled": "not-jittable",
    "must keep its structure": "state-drift",
    "The observation of": "obs-shape",
    ".reset must return": "bad-reset",
    "hook. Add the method": "bad-hook",
}


@contextlib.contextmanager
def guarded(session: Session, name: str, kind: str | None = None, patience: float = SLOW_COMPILE) -> Iterator[None]:
    """Turn what is raised inside into a finding: of `kind`, or else of the kind that its words suggest."""
    session.watch.enter(name, patience)
    try:
        yield
    except Stop:
        raise
    except (Exception, SystemExit) as error:
        ours = isinstance(error, WorldwrightError)
        fitting = [found for words, found in _KIND_BY_WORDS.items() if words in str(error)] if ours else ["raises"]
        if isinstance(error, jax.errors.UnexpectedTracerError):
            kind = "hidden-state"
        session.report(kind or [*fitting, "bad-step"][0], str(error) if ours else f"{name} raised {described(error)}")
        raise Stop from None
    finally:
        session.watch.call = None


def check_contract(session: Session, env: Env) -> None:
    with guarded(session, "Reading the spaces", "bad-space"):
        check_declarations(env)
    with guarded(session, "Reading the hooks", "bad-hook"):
        check_hooks(env)
    with guarded(session, "Tracing reset and step"):
        validate(env)


def check_names(session: Session, env: Env) -> None:
    """Slips in optional members, which training passes over or meets only at its end."""
    name = type(env).__name__
    slips = [
        f"Nothing reads {name}.{given}. Did you mean {signature(meant) if meant in PARAMETERS else meant}?"
        for given, meant in misnamed(env, Env)
    ]
    if slips := [*slips, *filter(None, [wrong_arguments(env, "render")])]:
        session.report("bad-hook", "\n".join(slips), severity="warning")


def check_traces(session: Session, env: Env, thorough: bool = True) -> None:
    """Follow the state and the keys through a reset and two steps."""
    flow, globals_before = Flow(), global_states()
    with guarded(session, "Tracing reset and step"):
        twin = jax.tree.map(lambda leaf: leaf, env)  # hooks that write to `self` must not spoil the caller's
        before = {name: fingerprint(value) for name, value in attributes(twin).items()}
        key = jax.eval_shape(jax.random.key, 0)
        action = shapes_of(space_of(env, "action_space"), groups=env.groups)

        def trace() -> tuple[Any, Any, Any]:
            first, state = jax.make_jaxpr(lambda key: start(twin, key)[::-1], return_shape=True)(key)
            step = jax.make_jaxpr(lambda state, action: _state_first(twin.step(state, action)))(state[0], action)
            return first, step, state[0]

        first, step, state = trace()
        again = trace()[:2] if thorough else None
    fields = len(jax.tree.leaves(state))
    outputs, draws = _follow(flow, first, step, fields)
    if again and outputs != _follow(flow, *again, fields)[0]:
        session.report("hidden-state", "Tracing reset and step twice gives two different programs.")
    for name, value in attributes(twin).items():
        cached = isinstance(getattr(type(env), name, None), functools.cached_property)
        if not cached and before.get(name, ...) != fingerprint(value):
            session.report("hidden-state", f"reset or step changes self.{name}.")
    if touched := moved_global(globals_before):
        session.report("global-rng", f"Its hooks use {touched} generator, so one draw is compiled in for ever.")
    _check_weak_types(session, first, step, state)
    _check_keys(session, *draws)


def _state_first(result: tuple[Any, ...]) -> tuple[Any, ...]:
    return result[1], result[0], *result[2:]


def _follow(flow: Flow, first: Any, step: Any, fields: int) -> tuple[list[Value], list[list[Draw]]]:
    outputs, draws = flow.follow(first, [flow.source("key", keyed=True)])
    everything, by_call = list(outputs), [draws]
    for number in range(2):
        action = [flow.source(("action", number, i)) for i in range(len(step.in_avals) - fields)]
        outputs, draws = flow.follow(step, outputs[:fields] + action)
        everything += outputs
        by_call.append(draws)
    return everything, by_call


def _check_weak_types(session: Session, first: Any, step: Any, state: Any) -> None:
    for (path, _), old, new in zip(jax.tree.leaves_with_path(state), first.out_avals, step.out_avals, strict=False):
        if old.weak_type != new.weak_type or old.dtype != new.dtype:
            kinds = [f"{'a Python number or weakly typed ' * aval.weak_type}{aval.dtype}" for aval in (old, new)]
            seen = f"state{jax.tree_util.keystr(path)} is {kinds[0]} after reset, and {kinds[1]} after step."
            session.report("state-drift", seen, severity="warning")


def _check_keys(session: Session, at_reset: list[Draw], *at_steps: list[Draw]) -> None:
    # A fixed key may rightly lay out a fixed level, so at a reset it counts only if nothing else is drawn.
    fixed_start = [] if any(draw.key.keyed for draw in at_reset) else at_reset
    for name, draws in (("reset", fixed_start), ("step", at_steps[0])):
        if unkeyed := [draw for draw in draws if not draw.key.keyed]:
            session.report(
                "key-ignored", f"{name} draws from a key that does not come from the one given.{unkeyed[0].place}"
            )
    earlier: dict[int, tuple[int, Draw]] = {}
    for call, draw in [
        (call, draw) for call, draws in enumerate((at_reset, *at_steps)) for draw in draws if draw.key.keyed
    ]:
        if draw.repeated:
            session.report("key-reused", f"Each pass of a loop draws from the same key.{draw.place}")
        elif draw.key.number in earlier:
            other_call, other = earlier[draw.key.number]
            how = (
                "Two draws use one key." if other_call == call else "A step draws from a key that an earlier call used."
            )
            session.report("key-reused", how + "".join(dict.fromkeys([other.place, draw.place])))
        earlier.setdefault(draw.key.number, (call, draw))


def check_retracing(session: Session, env: Env, another: Any) -> None:
    """Two instances that were built alike must share a compilation."""
    if not isinstance(another, Env) or type(another) is not type(env):
        return
    with guarded(session, "Flattening the environment"):
        (leaves, layout), (other_leaves, other_layout) = flatten(env), flatten(another)
    if layout != other_layout:
        theirs = dict(walk(other_layout))
        names = [path_name(path) for path, node in walk(layout) if not node.children and theirs.get(path) != node]
    else:
        names = [path_name(path) for path in leaves if np.shape(leaves[path]) != np.shape(other_leaves[path])]
    if names:
        session.report("retracing", f"Two instances that were built alike differ in self.{names[0]}, which is static.")
