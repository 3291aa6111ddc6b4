"""Environments as pytrees: which attributes are traced, and how they come apart and back."""

import copy
import functools
import inspect
import types
import typing
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from gymnasium import spaces

from worldwright.core.data.tables import as_data
from worldwright.core.errors import ContractError
from worldwright.core.fingerprint import Static, hooks_fingerprint
from worldwright.core.reflection.copying import with_cells

Path = tuple[Any, ...]  # an attribute's name, then the keys that lead into it
SPACES = ("observation_space", "action_space")
_OURS = "_worldwright_"  # prefix of the notes that the library keeps on an instance


class Node(NamedTuple):
    """One value with its traced leaves taken out."""

    kind: str  # leaf, static, dict, box or tree; or self, method, closure or partial, which lead back to the instance
    detail: Any = None
    children: tuple[tuple[Any, "Node"], ...] = ()


class Layout(NamedTuple):
    """Everything static about an environment."""

    attributes: tuple[tuple[str, Node], ...]
    computed_spaces: tuple[tuple[str, Static], ...]
    code: Static  # the globals, free variables and helpers that its methods read


def register_pytree(cls: type) -> None:
    """Make instances of `cls` pytrees."""
    jax.tree_util.register_pytree_with_keys(
        cls, _flatten_with_keys, functools.partial(unflatten, cls), _flatten_without_keys
    )


def flatten(env: Any) -> tuple[dict[Path, Any], Layout]:
    """The traced leaves by path, and the rest."""
    leaves: dict[Path, Any] = {}
    # JAX rebuilds trees around placeholders such as None, which only our note marks as leaves.
    placeholders = note(env, "placeholders", {})
    static = env.static

    def split(value: Any, path: Path) -> Node:
        if path in placeholders and placeholders[path] is value:
            leaves[path] = value
            return Node("leaf")
        value = value if path[0] in static else as_data(value, type(env))
        if _is_traceable(value) and path[0] not in static:
            leaves[path] = _normalised(value, env, path)
            return Node("leaf")
        if isinstance(value, types.MethodType) and value.__self__ is env:
            return Node("method", value.__func__)  # rebound, or it would read the old instance
        if value is env:
            return Node("self")
        if _leads_to(env, value):
            return split_callable(value, path)
        if (opened := _open(value)) is None:
            return Node("static", Static(value.item() if isinstance(value, np.generic) else value))
        kind, detail, children = opened
        return Node(kind, detail, tuple((key, split(child, (*path, key))) for key, child in children))

    def split_callable(value: Any, path: Path) -> Node:
        """A lambda, a partial or a `jit` made in `__init__` is rebound too."""
        detail: Any
        if isinstance(value, functools.partial):
            kind, detail, parts = "partial", tuple(value.keywords), [value.func, *value.args, *value.keywords.values()]
        elif isinstance(value, types.FunctionType):
            parts = [cell.cell_contents for cell in value.__closure__ or ()]
            kind, detail = "closure", Static(with_cells(value, [types.CellType() for _ in parts]))
        else:
            return split(value.__wrapped__, path)
        nodes = [split(part, path) if _leads_to(env, part) else Node("static", Static(part)) for part in parts]
        return Node(kind, detail, tuple(enumerate(nodes)))

    nodes = tuple((name, split(value, (name,))) for name, value in sorted(attributes(env).items()))
    computed = tuple(
        (name, Static(space := space_of(env, name), _space_shapes(space)))
        for name in SPACES
        if isinstance(getattr(type(env), name, None), property | functools.cached_property)
    )
    return leaves, Layout(nodes, computed, Static(None, hooks_fingerprint(type(env))))


def unflatten(cls: type, layout: Layout, leaves: Iterable[Any]) -> Any:
    """Rebuild an environment around `leaves`, without calling its constructor."""
    env: Any = object.__new__(cls)
    remaining = iter(leaves)
    placeholders = {}

    def join(node: Node, path: Path) -> Any:
        if node.kind == "leaf":
            leaf = next(remaining)
            if not isinstance(leaf, jax.Array | float):
                placeholders[path] = leaf
            return leaf
        if node.kind == "static":
            return node.detail.value
        if node.kind == "method":
            return types.MethodType(node.detail, env)
        if node.kind == "self":
            return env
        children = {key: join(child, (*path, key)) for key, child in node.children}
        if node.kind == "closure":
            return with_cells(node.detail.value, [types.CellType(part) for part in children.values()])
        if node.kind == "partial":
            (function, *parts), positional = children.values(), len(children) - 1 - len(node.detail)
            return functools.partial(
                function, *parts[:positional], **dict(zip(node.detail, parts[positional:], strict=True))
            )
        if node.kind == "box":
            return with_bounds(node.detail.value, **children)
        return children if node.kind == "dict" else node.detail.unflatten(children.values())

    vars(env).update({name: join(node, (name,)) for name, node in layout.attributes})
    set_note(env, "placeholders", placeholders)
    set_note(env, "spaces", {name: space.value for name, space in layout.computed_spaces})
    return env


def with_jax_arrays(env: Any) -> Any:
    """A copy of `env` whose arrays are JAX's, as compiled code sees them, so that a traced index can read them."""
    return jax.tree.map(lambda leaf: jax.device_put(leaf) if isinstance(leaf, np.ndarray) else leaf, env)


def attributes(env: Any) -> dict[str, Any]:
    """The instance's attributes, and the data that its classes hold."""
    found: dict[str, Any] = {}
    for cls in reversed(type(env).__mro__[:-1]):
        for name, value in vars(cls).items():
            if name.startswith(("__", "_abc_")) or name in ("_is_protocol", "static"):
                continue
            if hasattr(type(value), "__get__") or isinstance(value, type):
                found.pop(name, None)
            else:
                found[name] = value
    return found | {name: value for name, value in vars(env).items() if not name.startswith(_OURS)}


def space_of(env: Any, name: str) -> Any:
    """A space, even where a property computes it from attributes that are now tracers."""
    remembered = note(env, "spaces", {})
    return remembered[name] if name in remembered else getattr(env, name, None)


def with_bounds(box: spaces.Box, low: Any, high: Any) -> spaces.Box:
    """A copy of `box` with other bounds. Bounds that are JAX arrays are traced."""
    box = copy.copy(box)
    box.low, box.high = low, high
    return box


def walk(layout: Layout) -> Iterator[tuple[Path, Node]]:
    """Every node with its path, parents first."""

    def visit(children: tuple[tuple[Any, Node], ...], parent: Path) -> Iterator[tuple[Path, Node]]:
        for key, node in children:
            yield (*parent, key), node
            yield from visit(node.children, (*parent, key))

    return visit(layout.attributes, ())


def path_name(path: Path) -> str:
    """A path as it is written in messages and given to `update`, such as `env.masses.0`."""
    return ".".join(map(str, path))


def note(env: Any, name: str, default: Any = None) -> Any:
    """One of the library's notes on an instance."""
    return vars(env).get(_OURS + name, default)


def set_note(env: Any, name: str, value: Any) -> None:
    """Keep a note on an instance, outside its pytree."""
    vars(env)[_OURS + name] = value


def accept_ints_as_floats(cls: type) -> None:
    """Make `Slider(speed=1)` mean `speed=1.0` where the parameter is a float, so that it is traced."""
    for base in cls.__mro__[:-1]:
        init = vars(base).get("__init__")
        if isinstance(init, types.FunctionType) and not hasattr(init, _OURS):
            base.__init__ = _with_float_arguments(init)  # type: ignore[misc]


def _with_float_arguments(init: Callable[..., None]) -> Callable[..., None]:
    signature = inspect.signature(init)
    floats = [name for name, p in signature.parameters.items() if _declares_float(p.annotation, p.default)]

    @functools.wraps(init)
    def wrapper(*args: Any, **kwargs: Any) -> None:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError:
            return init(*args, **kwargs)  # for Python's own message
        bound.apply_defaults()
        for name in floats:
            if _is_int(bound.arguments[name]):
                bound.arguments[name] = float(bound.arguments[name])
        return init(*bound.args, **bound.kwargs)

    setattr(wrapper, _OURS, True)
    return wrapper


def _declares_float(annotation: Any, default: Any) -> bool:
    if annotation is inspect.Parameter.empty:
        return isinstance(default, float)
    if isinstance(annotation, str):
        return annotation.replace(" ", "") in ("float", "float|None", "Optional[float]")
    return annotation in (float, typing.Optional[float])  # noqa: UP045


def _is_int(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _leads_to(env: Any, value: Any, within: tuple[int, ...] = ()) -> bool:
    """Whether `value` is `env`, or a callable that holds it."""
    if value is env or not callable(value) or id(value) in within:
        return value is env
    if isinstance(value, types.MethodType):
        return value.__self__ is env
    parts = [value.__wrapped__] if isinstance(value, jax.stages.Wrapped) and hasattr(value, "__wrapped__") else []
    if isinstance(value, functools.partial):
        parts = [value.func, *value.args, *value.keywords.values()]
    elif isinstance(value, types.FunctionType) and types.CellType() not in (cells := value.__closure__ or ()):
        parts = [cell.cell_contents for cell in cells]
        if any(part is value for part in parts):  # it calls itself, so it cannot be taken apart
            return False
    return any(_leads_to(env, part, (*within, id(value))) for part in parts)


def _is_traceable(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biufc"
    return isinstance(value, float | np.floating | jax.Array)


def _normalised(leaf: Any, env: Any, path: Path) -> Any:
    if isinstance(leaf, np.floating):
        return float(leaf)  # np.float64 would be traced apart from a Python float
    if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "iu" and leaf.size:
        held = np.iinfo(jax.dtypes.canonicalize_dtype(leaf.dtype))
        if leaf.min() < held.min or leaf.max() > held.max:
            raise ContractError(
                f"{type(env).__name__}.{path_name(path)} holds integers that do not fit {held.dtype}, and JAX "
                "would wrap them round. Use smaller values or floats, or turn on jax_enable_x64."
            )
    return leaf


def _open(value: Any) -> tuple[str, Any, list[tuple[Any, Any]]] | None:
    """A container's kind, what rebuilds it, and its children by key. None for anything else."""
    if type(value) is dict:  # JAX would sort the keys, and a hook that loops over them would see it
        return "dict", None, list(value.items())
    if isinstance(value, spaces.Box) and not isinstance(value.low, np.ndarray):
        detail = Static(with_bounds(value, None, None), _space_shapes(value))
        return "box", detail, [("low", value.low), ("high", value.high)]
    if value is None or not jax.tree_util.is_tree_node(type(value)):
        return None
    children, treedef = jax.tree_util.tree_flatten_with_path(value, is_leaf=lambda x: x is not value)
    return "tree", treedef, [(jax.tree_util.keystr(key, simple=True), child) for key, child in children]


def _space_shapes(space: Any) -> Any:
    """What identifies a space, apart from the bounds of its Boxes."""
    if isinstance(space, spaces.Box):
        return space.shape, space.dtype
    if isinstance(space, dict | spaces.Dict):
        return tuple((name, _space_shapes(part)) for name, part in space.items())
    return Static(space)


def _flatten_with_keys(env: Any) -> tuple[list[tuple[Any, Any]], Layout]:
    leaves, layout = flatten(env)
    return [(jax.tree_util.GetAttrKey(path_name(path)), leaf) for path, leaf in leaves.items()], layout


def _flatten_without_keys(env: Any) -> tuple[list[Any], Layout]:
    leaves, layout = flatten(env)
    return list(leaves.values()), layout
