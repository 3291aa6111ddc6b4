"""Refusing a `ww.Env` whose state 32 bits cannot hold: a clock that would stand still, or a count that would wrap."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from worldwright.core.advance import advance, begin
from worldwright.core.env import Env
from worldwright.core.errors import ContractError
from worldwright.core.precision.rounding import LARGE, lost_columns, too_fine
from worldwright.core.pytree import Path, path_name, space_of
from worldwright.core.spaces.traced import sample_legal
from worldwright.core.trees import is_key
from worldwright.core.types import PyTree
from worldwright.core.xla_options import UNOPTIMISED

_TRIAL_STEPS, _ROWS_READ, _MOST_ENTRIES = 8, 256, 64
_CARRYING = (
    *("convert_element_type", "copy", "broadcast_in_dim", "reshape", "squeeze", "concatenate", "stack", "unstack"),
    *("slice", "dynamic_slice", "split", "gather", "scatter", "select_n", "mul", "div", "neg", "min", "max"),
    *("_where", "clip", "_uniform", "_randint"),
)
_X64 = 'or turn on 64 bits with jax.config.update("jax_enable_x64", True)'


def check_precision(env: Env, episode: ClosedJaxpr, attributes: dict[Path, Any]) -> None:
    """`episode` is a reset and a step, whose first inputs are `attributes`. It is run only if it adds large numbers."""
    if jax.dtypes.canonicalize_dtype(float) == np.float64:
        return
    operands = [operand for eqn in episode.jaxpr.eqns for operand in eqn.invars]
    read = {operand for operand in operands if not isinstance(operand, Literal)}
    used = {path: x for v, (path, x) in zip(episode.jaxpr.invars, attributes.items(), strict=False) if v in read}
    for path, table in used.items():
        if isinstance(table, np.ndarray) and table.dtype == np.float64 and table.ndim == 1 and len(table) > 2:
            _check_series(f"{type(env).__name__}.{path_name(path)}", table[:_ROWS_READ])
    known = dict(zip(episode.jaxpr.invars, attributes.values(), strict=False))
    known |= dict(zip(episode.jaxpr.constvars, episode.consts, strict=True))
    if _adds_large_numbers(episode.jaxpr, known) and not any(
        isinstance(x, jax.core.Tracer) for x in attributes.values()
    ):
        with jax.ensure_compile_time_eval():
            _check_by_trial(env)


def check_state(env: Env, state: PyTree) -> None:
    """As `check_precision`, for an environment that runs uncompiled and has reached `state`."""
    if jax.dtypes.canonicalize_dtype(float) == np.float32 and any(map(_is_large, jax.tree.leaves(state))):
        _check_by_trial(env)


def _check_series(name: str, series: np.ndarray) -> None:
    if lost_columns(series[:, None]).any():
        raise ContractError(
            f"{name} holds numbers near {series[0]:.6g} that differ by about {np.median(np.abs(np.diff(series))):.3g}. "
            f"JAX holds float32, which would lose the differences. Subtract the first, or leave out the offset, {_X64}."
        )


def _adds_large_numbers(jaxpr: Jaxpr, known: dict[Any, Any]) -> bool:
    """Whether a large constant, or what is made from one by arithmetic alone, is ever added to."""
    large = {variable for variable, value in known.items() if _is_large(value)}
    for eqn in jaxpr.eqns:
        if any(_is_large(x.val) if isinstance(x, Literal) else x in large for x in eqn.invars):
            if eqn.primitive.name in ("add", "sub", "scatter-add"):
                return True
            if eqn.primitive.name in _CARRYING or eqn.params.get("name") in _CARRYING:
                large.update(eqn.outvars)
    return False


def _is_large(value: Any) -> bool:
    if isinstance(value, jax.core.Tracer) or is_key(value) or np.size(value) > _MOST_ENTRIES:
        return False
    value = np.asarray(value)
    # The largest integers and floats stand for infinity, and unsigned ones are for hashing.
    limit = {"f": 1e30, "i": 2**31 - 1}.get(value.dtype.kind, 0)
    return bool(limit) and bool(((size := np.abs(value.astype(float))) >= LARGE)[size < limit].any())


def _check_by_trial(env: Env) -> None:
    """Take a few steps. Beside each, take it again with the large floats at 0, which shows their exact changes."""
    try:
        states, exact = [_start(env)], []
        for step in np.arange(_TRIAL_STEPS, dtype=np.uint32):
            exact.append(jax.block_until_ready(_step(env, jax.tree.map(_zeroed, states[-1]), step))[0])
            after, done = _step(env, states[-1], step)
            states.append(after)
            if done:
                break
    except Exception:  # a kernel may refuse such a state or action; real steps will report their own faults
        return
    limit = env.max_steps if isinstance(env.max_steps, int) else 0
    for (path, values), (_, changes) in zip(_series(env, states), _series(env, exact), strict=True):
        name = f"{type(env).__name__}'s world{jax.tree_util.keystr(path)}"
        _check_floats(name, values, changes) if values.dtype.kind == "f" else _check_integers(name, values, limit)
    for path, values in _exact_observations(env, states):
        for column in np.flatnonzero(lost_columns(values))[:1]:
            _check_series(f"Entry {column} of {type(env).__name__}'s observation{path}", values[:, column])


def _exact_observations(env: Env, states: list[PyTree]) -> list[tuple[str, np.ndarray]]:
    """float64[T, entries] for each array that `observe` gives, where it can be run in 64 bits."""

    def widened(leaf: jax.Array) -> Any:
        return leaf if is_key(leaf) else leaf.astype({"f": np.float64, "i": np.int64}.get(leaf.dtype.kind, leaf.dtype))

    with contextlib.suppress(Exception), jax.enable_x64():
        seen = [env.observe(jax.tree.map(widened, env.world_of(state))) for state in states]
        series = jax.tree.map(lambda *steps: np.array([np.ravel(x) for x in steps], float), *seen)
        return [(jax.tree_util.keystr(path), values) for path, values in jax.tree.leaves_with_path(series)]
    return []


def _zeroed(leaf: jax.Array) -> Any:
    if is_key(leaf) or leaf.dtype != np.float32 or leaf.size > _MOST_ENTRIES:
        return leaf
    return np.where(np.abs(values := np.asarray(leaf)) >= LARGE, 0, values)


def _series(env: Env, states: list[PyTree]) -> Iterator[tuple[Any, np.ndarray]]:
    """[T, entries] for each small array of float32 or int32 in the world."""
    for of_each in zip(*(jax.tree.leaves_with_path(env.world_of(state)) for state in states), strict=True):
        path, first = of_each[0]
        if not is_key(first) and first.size <= _MOST_ENTRIES and first.dtype in (np.float32, np.int32):
            yield path, np.array([np.ravel(leaf) for _, leaf in of_each])


def _check_floats(name: str, values: np.ndarray, changes: np.ndarray) -> None:
    with np.errstate(all="ignore"):
        seen = np.diff(values.astype(float), axis=0)
        rounded = np.abs(seen - changes) <= np.spacing(np.abs(values[1:]))  # so the change does not depend on the value
        lost = too_fine(values[:-1], changes) & rounded & (seen != changes)
    for column in np.flatnonzero(lost.any(axis=0) & (2 * lost.sum(axis=0) > (changes != 0).sum(axis=0)))[:1]:
        raise ContractError(
            f"{name} is about {values[0, column]:.6g} and changes by about {np.abs(changes[:, column]).max():.3g} a "
            f"step. JAX holds float32, which would lose those changes. Keep only the change since the start in the "
            f"world, and add the start where you need it, {_X64}."
        )


def _check_integers(name: str, values: np.ndarray, limit: int) -> None:
    changes = np.diff(values, axis=0).astype(float)  # in int32, so that a change survives a wrap
    least, most = changes.min(axis=0), changes.max(axis=0)
    steady = (least * most > 0) & (np.maximum(-least, most) < 2**30) & (len(changes) > 2)
    reach = values[0] + np.where(least > 0, least, most) * max(limit, len(changes))
    for column in np.flatnonzero(steady & (np.abs(reach) >= 2**31))[:1]:
        raise ContractError(
            f"{name} starts at {values[0, column]:,} and changes by about {math.floor(changes[0, column]):,} a step. "
            f"JAX holds int32, in which it would wrap round within an episode. Count in larger units, {_X64}."
        )


@functools.partial(jax.jit, compiler_options=UNOPTIMISED)
def _start(env: Env) -> PyTree:
    return begin(env, jax.random.key(0))[1]


@functools.partial(jax.jit, compiler_options=UNOPTIMISED)
def _step(env: Env, state: PyTree, number: jax.Array) -> tuple[PyTree, jax.Array]:
    no_masks = dict.fromkeys(env.groups) if env.groups else None
    action = sample_legal(space_of(env, "action_space"), env.groups, no_masks, jax.random.key(number))
    after, outcome = advance(env, state, action)
    return after, jnp.logical_or(outcome.terminated, outcome.truncated)
