"""Trace an environment once, before compiling, and explain what stops it."""

import contextlib
import re
import traceback
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr

from worldwright.core.advance import Outcome, advance, begin
from worldwright.core.env import Env
from worldwright.core.errors import ContractError, WorldwrightError
from worldwright.core.hooks import hook, wrong_arguments
from worldwright.core.precision.states import check_precision
from worldwright.core.pytree import SPACES, flatten, space_of, unflatten
from worldwright.core.spaces.plain import map_space
from worldwright.core.spaces.traced import shapes_of
from worldwright.core.trees import like

_NEEDS_A_VALUE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)
_LIBRARIES = tuple(Path(str(module.__file__)).parent.as_posix() + "/" for module in (jax, np))
_CURES = {
    jax.errors.TracerBoolConversionError: (
        "Python's `if`, `while`, `and`, `or`, `not`, `min` or `max` needs to know a value",
        "Use jnp.where(condition, a, b), and &, |, ~, jnp.minimum or jnp.maximum",
    ),
    jax.errors.TracerArrayConversionError: ("NumPy was given a value", "Use jax.numpy (jnp) in its place"),
    jax.errors.TracerIntegerConversionError: (
        "a Python list or range needs to know a value",
        "Index a jnp.array, and loop with jax.lax.fori_loop",
    ),
    jax.errors.NonConcreteBooleanIndexError: (
        "indexing with a mask gives a size",
        "Keep the size fixed with jnp.where(mask, values, 0)",
    ),
}
_OTHERWISE = ("Python needs to know a value", "Use jnp functions and .astype, not float(), int() or math")


def check_declarations(env: Env) -> None:
    """Refuse missing or malformed spaces, groups and step limit."""
    name = type(env).__name__
    for attribute in SPACES:
        if (space := space_of(env, attribute)) is None:
            raise ContractError(
                f"{name} has no {attribute}. Set it on the class or in __init__, to one of "
                "Gymnasium's spaces, such as spaces.Box(-1.0, 1.0, (3,)) or spaces.Discrete(4)."
            )
        if env.groups and not (isinstance(space, Mapping) and set(space.keys()) == set(env.groups)):
            raise ContractError(
                f"{name}.{attribute} must be a dict with one agent's space for each group: {list(env.groups)}."
            )
        map_space(lambda _: None, space, where=f"{attribute.removesuffix('_space')} of {name}")
    limit = env.max_steps
    if limit is None or getattr(limit, "ndim", False) or isinstance(limit, jax.core.Tracer):  # rows may differ in it
        return
    if not (np.ndim(limit) == 0 and np.asarray(limit).dtype.kind in "iuf" and limit >= 1):
        raise ContractError(f"{name}.max_steps is {limit!r}, but must be at least 1, or None for no limit.")


def check_hooks(env: Env) -> None:
    """Refuse a hook that cannot be called. Where `reset` or `step` is overridden, its hooks' names are free."""
    names = ["step", "info", "restart", "alive", "current_player", "action_masks"]
    if type(env).reset is Env.reset:
        names += ["initial", "observe"]
    if type(env).step is Env.step:
        names += ["transition", "reward", "terminal", "observe"]
    if faults := [fault for name in dict.fromkeys(names) if (fault := wrong_arguments(env, name))]:
        raise ContractError(" ".join(faults))


def validate(env: Env) -> Outcome:
    """The shapes of what a step gives. Raises a ContractError unless `env` can be compiled."""
    leaves, layout = flatten(env)
    check_declarations(env)
    check_hooks(env)
    actions = shapes_of(space_of(env, "action_space"), groups=env.groups)

    def trace(traced: Collection[str]) -> tuple[ClosedJaxpr, Outcome]:
        def episode(values: dict[Any, Any], action: Any) -> Outcome:
            rebuilt = unflatten(type(env), layout, [values.get(i, leaf) for i, leaf in enumerate(leaves.values())])
            key = jax.random.key(0)
            state, outcome = advance(rebuilt, begin(rebuilt, key)[1], action)
            if hook(env, "restart"):
                like(state, begin(rebuilt, key, state)[1], f"The state after {type(env).__name__}.restart")
            return outcome

        values = {i: leaf for i, (path, leaf) in enumerate(leaves.items()) if path[0] in traced}
        return jax.make_jaxpr(episode, return_shape=True)(values, actions)

    names = list(dict.fromkeys(path[0] for path in leaves))
    try:
        program, outcome = trace(names)
    except WorldwrightError:
        raise
    except Exception as error:
        place = _place(error)

        def failure(traced: Collection[str]) -> str | None:
            with contextlib.suppress(WorldwrightError):
                try:
                    trace(traced)
                except Exception as again:
                    return _place(again)
            return None

        # A NumPy table that is read at a traced index has to stay traced, or it would fail first.
        tables: list[str] = []
        while (other := failure(tables)) not in (None, place):
            if not (needed := [name for name in names if name not in tables and failure([*tables, name]) != other]):
                break
            tables.append(needed[0])
        if other != place:
            culprits = [name for name in names if name not in tables and failure([*tables, name]) == place] or names
            raise ContractError(_blame_attributes(env, culprits, place)) from None
        with explaining_traced_values(type(env).__name__):
            raise
    check_precision(env, program, leaves)
    return outcome


@contextlib.contextmanager
def explaining_traced_values(name: str) -> Iterator[None]:
    """Turn JAX's complaint that Python needs a traced value into one that gives the line and the cure."""
    try:
        yield
    except IndexError as error:
        if isinstance(error, _NEEDS_A_VALUE):
            raise _needs_a_value(name, error) from None
        if not re.search("(?i)slice.* static", str(error), re.DOTALL):
            raise
        raise ContractError(
            f"{name} cannot be compiled: a slice's ends are traced, so its size is not known.\n{_place(error)}\n"
            "For a window of n entries from i, write data[i + jnp.arange(n)], with n a plain int. For a part whose "
            "size varies, keep all entries and mask them: jnp.where(jnp.arange(len(data)) < i, data, 0)."
        ) from None
    except _NEEDS_A_VALUE as error:
        raise _needs_a_value(name, error) from None


def _needs_a_value(name: str, error: Exception) -> ContractError:
    cause, cure = _CURES.get(type(error), _OTHERWISE)
    return ContractError(
        f"{name} cannot be compiled: {cause} that is traced, and so is not known "
        f"until the program runs.\n{_place(error)}\n{cure}; or move the logic into a function decorated "
        "with @ww.kernel, where plain Python works."
    )


def _blame_attributes(env: Env, names: list[str], place: str) -> str:
    return (
        f"{type(env).__name__} cannot be compiled: this line needs to know "
        f"{' and '.join(f'self.{name}' for name in names)}, but floats and arrays are traced, so that "
        f"they can change without compiling again.\n{place}\nAdd `static = {(*env.static, *names)!r}` to the "
        "class to compile the value in; or keep it traced, with jnp.where in place of `if` and jnp in "
        "place of np, math, int() and float()."
    )


def _place(error: Exception) -> str:
    """The innermost line of the traceback that is not in JAX or NumPy."""
    frames = traceback.extract_tb(error.__traceback__)
    frame = next(f for f in reversed(frames) if not Path(f.filename).as_posix().startswith(_LIBRARIES))
    return f"  {frame.filename}, line {frame.lineno}, in {frame.name}:\n    {frame.line}"
