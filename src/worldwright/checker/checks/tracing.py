"""Faults of a `ww.Env` that show when it is traced. Nothing here compiles."""

import contextlib
import functools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr

from worldwright.checker.checks._dataflow import Draw, Flow, Value
from worldwright.checker.context import AbortCheck, CheckContext, describe_error
from worldwright.checker.rngs import changed_global_rng, global_rng_states
from worldwright.checker.watchdog import SLOW_COMPILE
from worldwright.core.env import Env, start, take_step
from worldwright.core.errors import WorldwrightError
from worldwright.core.fingerprint import fingerprint
from worldwright.core.hooks import PARAMETERS, misnamed, signature, wrong_arguments
from worldwright.core.pytree import attributes, flatten, path_name, space_of, walk, with_jax_arrays
from worldwright.core.spaces.traced import shapes_of
from worldwright.core.types import PyTree
from worldwright.core.validate import check_hooks, validate

_KIND_BY_WORDS = {
    "cannot be compiled": "not-jittable",
    "must keep its structure": "state-drift",
    "The observation of": "obs-shape",
    ".reset must return": "bad-reset",
    "hook. Add the method": "bad-hook",
}


@contextlib.contextmanager
def guarded(
    context: CheckContext, name: str, kind: str | None = None, patience: float = SLOW_COMPILE
) -> Iterator[None]:
    """Time the block, and report what it raises: as `kind`, or else as the kind that its message suggests."""
    try:
        with context.watchdog.timing(name, patience):
            yield
    except AbortCheck:
        raise
    except (Exception, SystemExit) as error:
        ours = isinstance(error, WorldwrightError)
        fitting = [found for words, found in _KIND_BY_WORDS.items() if words in str(error)] if ours else ["raises"]
        if isinstance(error, jax.errors.UnexpectedTracerError):
            kind = "hidden-state"
        context.report(
            kind or [*fitting, "bad-step"][0], str(error) if ours else f"{name} raised {describe_error(error)}"
        )
        raise AbortCheck from None


def check_contract(context: CheckContext, env: Env) -> None:
    with guarded(context, "Reading the hooks", "bad-hook"):
        check_hooks(env)
    with guarded(context, "Tracing reset and step"):
        validate(env)


def check_names(context: CheckContext, env: Env) -> None:
    """Detect misnamed optional members, which training ignores, and a `render` with the wrong arguments."""
    name = type(env).__name__
    mistakes = [
        f"Nothing reads {name}.{given}. Did you mean {signature(meant) if meant in PARAMETERS else meant}?"
        for given, meant in misnamed(env, Env)
    ]
    if mistakes := [*mistakes, *filter(None, [wrong_arguments(env, "render")])]:
        context.report("bad-hook", "\n".join(mistakes), severity="warning")


class _Traces(NamedTuple):
    """Both programs give the state first, and `step` takes it first."""

    reset: ClosedJaxpr
    step: ClosedJaxpr
    state: PyTree  # its shapes


class _Followed(NamedTuple):
    outputs: list[Value]
    draws: list[list[Draw]]  # of the reset, and of each of two steps


def check_traces(context: CheckContext, env: Env, thorough: bool = True) -> None:
    """Detect hidden state, weak types and misused keys, by tracing a reset and two steps."""
    flow, globals_before = Flow(), global_rng_states()
    with guarded(context, "Tracing reset and step"):
        twin = with_jax_arrays(env)  # hooks that write to `self` must not spoil the caller's
        before = {name: fingerprint(value) for name, value in attributes(twin).items()}
        traces = _trace(twin)
        again = _trace(twin) if thorough else None
    followed = _follow(flow, traces)
    if again and followed.outputs != _follow(flow, again).outputs:
        context.report("hidden-state", "Tracing reset and step twice gives two different programs.")
    for name, value in attributes(twin).items():
        cached = isinstance(getattr(type(env), name, None), functools.cached_property)
        if not cached and before.get(name, ...) != fingerprint(value):
            context.report("hidden-state", f"reset or step changes self.{name}.")
    if touched := changed_global_rng(globals_before):
        context.report("global-rng", f"Its hooks use {touched} generator, so one draw is compiled in for ever.")
    _check_weak_types(context, traces)
    _check_keys(context, *followed.draws)


def _trace(env: Env) -> _Traces:
    def step(state: PyTree, action: PyTree) -> PyTree:
        obs, state, reward, done = take_step(env, state, action)
        return state, obs, reward, done

    key, action = jax.eval_shape(jax.random.key, 0), shapes_of(space_of(env, "action_space"), groups=env.groups)
    reset, (state, _) = jax.make_jaxpr(lambda key: start(env, key)[::-1], return_shape=True)(key)
    return _Traces(reset, jax.make_jaxpr(step)(state, action), state)


def _follow(flow: Flow, traces: _Traces) -> _Followed:
    outputs, draws = flow.follow(traces.reset, [flow.source("key", keyed=True)])
    followed, fields = _Followed(list(outputs), [draws]), len(jax.tree.leaves(traces.state))
    for number in range(2):
        action = [flow.source(("action", number, i)) for i in range(len(traces.step.in_avals) - fields)]
        outputs, draws = flow.follow(traces.step, outputs[:fields] + action)
        followed.outputs.extend(outputs)
        followed.draws.append(draws)
    return followed


def _check_weak_types(context: CheckContext, traces: _Traces) -> None:
    leaves = jax.tree.leaves_with_path(traces.state)
    for (path, _), old, new in zip(leaves, traces.reset.out_avals, traces.step.out_avals, strict=False):
        if old.weak_type != new.weak_type or old.dtype != new.dtype:
            kinds = [f"{'a Python number or weakly typed ' * aval.weak_type}{aval.dtype}" for aval in (old, new)]
            seen = f"state{jax.tree_util.keystr(path)} is {kinds[0]} after reset, and {kinds[1]} after step."
            context.report("state-drift", seen, severity="warning")


def _check_keys(context: CheckContext, at_reset: list[Draw], *at_steps: list[Draw]) -> None:
    # A fixed key may rightly lay out a fixed level, so at a reset it counts only if nothing else is drawn.
    fixed_start = [] if any(draw.key.keyed for draw in at_reset) else at_reset
    for name, draws in (("reset", fixed_start), ("step", at_steps[0])):
        if unkeyed := [draw for draw in draws if not draw.key.keyed]:
            seen = f"{name} draws from a key that does not come from the one given.{unkeyed[0].location}"
            context.report("key-ignored", seen)
    earlier: dict[int, tuple[int, Draw]] = {}
    keyed = [(call, draw) for call, draws in enumerate((at_reset, *at_steps)) for draw in draws if draw.key.keyed]
    for call, draw in keyed:
        if draw.repeated:
            context.report("key-reused", f"Each pass of a loop draws from the same key.{draw.location}")
        elif draw.key.number in earlier:
            other_call, other = earlier[draw.key.number]
            same_call = other_call == call
            how = "Two draws use one key." if same_call else "A step draws from a key that an earlier call used."
            context.report("key-reused", how + "".join(dict.fromkeys([other.location, draw.location])))
        earlier.setdefault(draw.key.number, (call, draw))


def check_retracing(context: CheckContext, env: Env, another: object) -> None:
    """Detect two instances that were built alike but cannot share a compilation."""
    if not isinstance(another, Env) or type(another) is not type(env):
        return
    with guarded(context, "Flattening the environment"):
        (leaves, layout), (other_leaves, other_layout) = flatten(env), flatten(another)
    if layout != other_layout:
        theirs = dict(walk(other_layout))
        names = [path_name(path) for path, node in walk(layout) if not node.children and theirs.get(path) != node]
    else:
        names = [path_name(path) for path in leaves if np.shape(leaves[path]) != np.shape(other_leaves[path])]
    if names:
        context.report("retracing", f"Two instances that were built alike differ in self.{names[0]}, which is static.")
