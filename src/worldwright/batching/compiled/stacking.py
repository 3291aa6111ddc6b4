"""Turn one environment, or a list of differing ones, into a static plan and traced attributes."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from worldwright.core.advance import advance, begin
from worldwright.core.env import Env
from worldwright.core.errors import UsageError, suggest
from worldwright.core.fingerprint import Static, fingerprint
from worldwright.core.hooks import GOAL_HOOKS, hook
from worldwright.core.naming import stored
from worldwright.core.pytree import Layout, attributes, flatten, path_name, space_of, unflatten, walk, with_bounds
from worldwright.core.reflection.code import may_read, unread_error
from worldwright.core.spaces.traced import shapes_of
from worldwright.core.trees import is_key, zeros_like

_UNTRACED = (
    "render",
    "render_text",
    "game_result",
    "observe_waiting",
    "global_state",
    *GOAL_HOOKS,
)  # hooks that no step calls
_editions: dict[int, int] = {}  # by a blueprint's hash


@stored("shared", "per_row")
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Attributes:
    """Traced attributes by name. A value that all rows have in common is held once."""

    shared: dict[str, jax.Array]
    per_row: dict[str, jax.Array]  # [B, ...]


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """The static part of an environment."""

    cls: type[Env]
    layout: Layout
    names: tuple[str, ...]
    edition: int = 0  # raised when programs that were made for an equal blueprint can no longer be trusted

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:  # asked for at every call of a compiled function
        return hash((self.cls, self.layout))

    def build(self, values: dict[str, Any]) -> Env:
        """The environment with these traced attributes."""
        return unflatten(self.cls, self.layout, [values[name] for name in self.names])

    def verify(self, values: dict[str, Any]) -> None:
        """Call this when tracing. If what the hooks read has changed meanwhile, no later blueprint gets the program."""
        if flatten(self.build(values))[1] != self.layout:
            _editions[hash(self)] = self.edition + 1


def blueprint_of(env: Env) -> tuple[Blueprint, dict[str, Any]]:
    """The static part of one environment, and its traced attributes by name."""
    leaves, layout = flatten(env)
    values = {path_name(path): leaf for path, leaf in leaves.items()}
    return Blueprint(type(env), layout, tuple(values), _editions.get(hash((type(env), layout)), 0)), values


def stack(envs: Sequence[Env]) -> tuple[Blueprint, Attributes]:
    """What `envs` have in common, and their traced attributes."""
    flat = [flatten(env) for env in envs]
    if any(layout != flat[0][1] for _, layout in flat):
        envs = [_with_traced_bounds(env) for env in envs]
        flat = [flatten(env) for env in envs]
    paths, layout = list(flat[0][0]), flat[0][1]
    for row, (env, (_, other)) in enumerate(zip(envs, flat, strict=True)):
        if type(env) is not type(envs[0]):
            raise _cannot_batch(row, f"is a {type(env).__name__}, not a {type(envs[0]).__name__}")
        if other != layout:
            raise _cannot_batch(row, _difference(layout, other))

    shared, per_row = {}, {}
    for path in paths:
        name, values = path_name(path), [leaves[path] for leaves, _ in flat]
        for row, value in enumerate(values):
            if np.shape(value) != np.shape(values[0]):
                raise _cannot_batch(row, f"has `{name}` of shape {np.shape(value)}, not {np.shape(values[0])}")
        if all(value is values[0] or fingerprint(value) == fingerprint(values[0]) for value in values):
            shared[name] = _on_device(values[0])
        else:
            on_host = not any(isinstance(value, jax.core.Tracer) or is_key(value) for value in values)
            per_row[name] = _on_device(np.stack(values) if on_host else jnp.stack(values))
    return blueprint_of(envs[0])[0], Attributes(shared, per_row)


def updated(blueprint: Blueprint, old: Attributes, changes: dict[str, Any], rows: int) -> Attributes:
    """`old` with new values, each either for all rows or, with a leading axis, for each."""
    shared, per_row = dict(old.shared), dict(old.per_row)
    by_change = {name: _by_leaf(blueprint, name, value) for name, value in changes.items()}
    shapes = old.shared | {name: jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for name, x in old.per_row.items()}
    for name, leaves in by_change.items():
        require_read(blueprint, shapes, name, [leaf for leaf, _ in leaves])
    for name, value in [item for leaves in by_change.values() for item in leaves]:
        current = shared[name] if name in shared else per_row[name]
        shape = current.shape[name in per_row :]
        if not is_key(current):
            given = value if isinstance(value, jax.Array) else np.asarray(value)
            if given.dtype.kind not in ("biuf" if current.dtype.kind == "f" else "biu" + current.dtype.kind):
                raise UsageError(f"`{name}` holds {current.dtype}, so it cannot be updated to {value!r:.60}.")
            value = _on_device(given.astype(current.dtype))
        if value.shape == shape and name in shared:
            shared[name] = value
        elif value.shape in (shape, (rows, *shape)):
            shared.pop(name, None)
            per_row[name] = jnp.broadcast_to(value, (rows, *shape))
        else:
            raise UsageError(
                f"`{name}` was given shape {value.shape}. It must have shape {shape}, or {(rows, *shape)} "
                "for a value per row."
            )
    return Attributes(shared, per_row)


def require_read(blueprint: Blueprint, values: dict[str, Any], given: str, names: list[str]) -> None:
    """Refuse to change the attribute `given`, whose leaves are `names`, if that could change nothing."""
    leaves = (np.asarray(x) if isinstance(x := values[name], float) else x for name in blueprint.names)
    shapes = tuple(jax.ShapeDtypeStruct(x.shape, jax.dtypes.canonicalize_dtype(x.dtype, True)) for x in leaves)
    if names and set(names) <= _unread(blueprint, shapes):
        raise unread_error(given, blueprint.cls.__name__)


@functools.lru_cache(maxsize=64)
def _unread(blueprint: Blueprint, shapes: tuple[jax.ShapeDtypeStruct, ...]) -> set[str]:
    """The traced attributes that no start, step or other hook uses."""
    classes: list[type] = []

    def episode(*values: jax.Array) -> Any:
        env, key = blueprint.build(dict(zip(blueprint.names, values, strict=True))), jax.random.key(0)
        classes[:] = [type(env), type(getattr(env, "unwrapped", env))]
        action = zeros_like(shapes_of(space_of(env, "action_space"), groups=env.groups))
        first = begin(env, key)
        state, outcome = advance(env, first[1], action)
        return first, state, outcome, hook(env, "restart") and begin(env, key, state)

    try:
        program = jax.make_jaxpr(episode)(*shapes).jaxpr
    except Exception:  # whatever is wrong is explained where the environment is first compiled
        return set()
    used = {id(x) for x in (*program.outvars, *(x for equation in program.eqns for x in equation.invars))}
    unused = [name for name, x in zip(blueprint.names, program.invars, strict=True) if id(x) not in used]
    return {name for name in unused if not any(may_read(part, classes, _UNTRACED) for part in _own_parts(name))}


def _own_parts(name: str) -> list[str]:
    return [part for part in name.split(".") if part != "env"]


def _by_leaf(blueprint: Blueprint, name: str, value: Any) -> list[tuple[str, Any]]:
    """One change as (leaf name, value) pairs."""
    if not _matches(blueprint, name) and isinstance(value, dict | list | tuple):
        keys = value if isinstance(value, dict) else getattr(value, "_fields", range(len(value)))
        parts = value.values() if isinstance(value, dict) else value
        return [pair for k, part in zip(keys, parts, strict=True) for pair in _by_leaf(blueprint, f"{name}.{k}", part)]
    return [(full_name(blueprint, name), value)]


def _matches(blueprint: Blueprint, name: str) -> list[str]:
    return [name] if name in blueprint.names else [n for n in blueprint.names if n.endswith(f".{name}")]


def full_name(blueprint: Blueprint, name: str) -> str:
    """The traced attribute that `name` means. A wrapped environment's needs no prefix."""
    if len(matches := _matches(blueprint, name)) == 1:
        return matches[0]
    env_name = blueprint.cls.__name__
    if matches:
        raise UsageError(f"`{name}` could be any of {matches} in {env_name}. Say which: update(state, **{{name: x}}).")
    if any(path_name(path) == name and node.kind == "static" for path, node in walk(blueprint.layout)):
        raise UsageError(
            f"{env_name}.{name} is static, so a running batch cannot change it. Make it a float or an array "
            "that is not listed in `static`, or build a new batch."
        )
    raise UsageError(
        f"{env_name} has no traced attribute `{name}`.{suggest(name, blueprint.names)} "
        f"It has: {', '.join(blueprint.names) or 'none'}."
    )


def _on_device(value: Any) -> jax.Array:
    if isinstance(value, jax.Array):
        return value if is_key(value) or not value.weak_type else jax.lax.convert_element_type(value, value.dtype)
    return jax.device_put(np.array(value, jax.dtypes.canonicalize_dtype(np.result_type(value))))


def _with_traced_bounds(value: Any) -> Any:
    """A copy whose Box bounds are JAX arrays, so that each row's hooks read their own."""
    if isinstance(value, spaces.Box):
        return with_bounds(value, jax.device_put(value.low), jax.device_put(value.high))
    if isinstance(value, dict | spaces.Dict) and any(isinstance(part, spaces.Space) for part in value.values()):
        return {key: _with_traced_bounds(part) for key, part in value.items()}
    if not isinstance(value, Env):
        return value
    env = jax.tree.map(lambda leaf: leaf, value)
    vars(env).update({name: _with_traced_bounds(part) for name, part in attributes(env).items()})
    return env


def _difference(first: Layout, other: Layout) -> str:
    mine, theirs = dict(walk(first)), dict(walk(other))
    for path in {**mine, **theirs}:
        a, b = mine.get(path), theirs.get(path)
        if a is None or b is None:
            return f"differs in whether it has `{path_name(path)}`"
        if (a.kind, a.detail) != (b.kind, b.detail):
            shown = [f"{n.detail!r:.80}" if isinstance(n.detail, Static) else f"a {n.kind}" for n in (b, a)]
            return f"differs in `{path_name(path)}`: {shown[0]} against {shown[1]}".replace("a leaf", "a traced value")
    return "has spaces of other shapes"


def _cannot_batch(row: int, problem: str) -> UsageError:
    return UsageError(
        f"Environment {row} cannot share a batch with environment 0: it {problem}. Rows may differ only in "
        "the values of floats and arrays (write 10.0, not 10) and in the bounds of their spaces."
    )
