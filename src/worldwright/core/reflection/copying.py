"""Copies of an environment that have its present state, for this process or for another.

`copy.deepcopy` and `pickle` build an `EzPickle` again from its constructor's arguments, and `deepcopy` leaves
a lambda that was made in `__init__` reading the original.
"""

import copy
import gc
import io
import numbers
import types
from collections.abc import Callable
from typing import Any, TypeVar

import cloudpickle
from gymnasium.utils import EzPickle

T = TypeVar("T")
_SHARED = (type, types.ModuleType, types.CodeType, types.BuiltinFunctionType, types.FrameType, types.GeneratorType)
_ATOMS = {bool, int, float, complex, str, bytes, type(None)}


def faithful_copy(value: T) -> T:
    """A deep copy. Raises an exception if some of the state cannot be had."""
    objects, functions = _reachable(value)
    memo: dict[int, Any] = {}
    cells = []
    for function in functions:
        own = {id(cell): types.CellType() for cell in function.__closure__ or () if id(_held(cell)) in objects}
        if own:
            memo[id(function)] = with_cells(function, [own.get(id(cell), cell) for cell in function.__closure__ or ()])
            cells += [(own[id(cell)], _held(cell)) for cell in function.__closure__ or () if id(cell) in own]
    rebuilt = [each for each in objects.values() if _is_rebuilt(each)]
    memo |= {id(each): object.__new__(type(each)) for each in rebuilt}
    blanks = dict(memo)
    for each in rebuilt:
        state, lost = _divided(each, lambda part: copy.deepcopy(part, dict(blanks)))
        if lost:
            _construct(memo[id(each)], *_arguments(each))
            _require_same_settings(each, memo[id(each)], lost)
        vars(memo[id(each)]).update(copy.deepcopy(state, memo))
    for cell, held in cells:
        cell.cell_contents = copy.deepcopy(held, memo)
    return copy.deepcopy(value, memo)


def faithful_pickle(value: object) -> bytes:
    """As `cloudpickle.dumps`."""
    return _dumped(value, ())


def with_cells(function: types.FunctionType, cells: list[types.CellType]) -> types.FunctionType:
    """`function` with other free variables."""
    made = types.FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, tuple(cells)
    )
    made.__kwdefaults__ = function.__kwdefaults__
    return made


def _dumped(value: object, under_way: tuple[object, ...]) -> bytes:
    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, each: Any) -> Any:
            if any(each is other for other in under_way):  # only a trial of its attributes gets here
                return object, ()
            if not _is_rebuilt(each):
                return super().reducer_override(each)
            state, lost = _divided(each, lambda part: _dumped(part, (*under_way, each)))
            if lost:
                _require_same_settings(each, copy.copy(each), lost)
            return object.__new__, (type(each),), (state, _arguments(each) if lost else None), None, None, _restore

    Pickler(stream := io.BytesIO()).dump(value)
    return stream.getvalue()


def _restore(env: object, saved: tuple[dict[str, Any], Any]) -> None:
    state, arguments = saved
    if arguments:
        _construct(env, *arguments)
    vars(env).update(state)


def _is_rebuilt(value: object) -> bool:
    return isinstance(value, EzPickle) and type(value).__getstate__ is EzPickle.__getstate__


def _arguments(env: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    state = env.__getstate__()
    return state["_ezpickle_args"], state["_ezpickle_kwargs"]


def _construct(env: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    type(env).__init__(env, *args, **kwargs)


def _divided(env: object, trial: Callable[[Any], object]) -> tuple[dict[str, Any], list[str]]:
    """The attributes that can be copied, and the names of the rest, such as a window or a Box2D world."""
    state, lost = {}, []
    for name, part in vars(env).items():
        try:
            trial(part)
            state[name] = part
        except Exception:
            lost.append(name)
    return state, lost


def _require_same_settings(env: object, fresh: object, lost: list[str]) -> None:
    """What cannot be copied is taken from the constructor, if none of its settings shows a change."""
    for name in lost:
        own, new = vars(env)[name], vars(fresh).get(name)
        if type(own) is type(new):
            for setting, value in _settings(own).items():
                if _settings(new).get(setting) != value:
                    raise TypeError(f"its `{name}` cannot be copied, and `{name}.{setting}` has been changed")


def _settings(value: object) -> dict[str, Any]:
    """The numbers, texts and short vectors among an object's public attributes and writable properties."""
    members = {name: member for cls in type(value).__mro__ for name, member in vars(cls).items()}
    writable = [name for name, member in members.items() if isinstance(member, property) and member.fset]
    found = {}
    for name in [*getattr(value, "__dict__", ()), *writable]:
        try:
            setting = getattr(value, name)
            if not name.startswith("_"):
                found[name] = repr(setting if isinstance(setting, numbers.Number | str) else [*map(float, setting[:])])
        except Exception:
            continue
    return found


def _held(cell: types.CellType) -> Any:
    return None if cell == types.CellType() else cell.cell_contents


def _reachable(value: object) -> tuple[dict[int, Any], list[types.FunctionType]]:
    """The objects that a deep copy of `value` copies, by id, and the functions among them, which it does not."""
    objects, functions, pending = {}, {}, [value]
    while pending:
        each = pending.pop()
        if isinstance(each, types.FunctionType):
            functions[id(each)] = each
        elif not (type(each) in _ATOMS or isinstance(each, _SHARED) or id(each) in objects):
            objects[id(each)] = each
            pending += gc.get_referents(each)
    return objects, list(functions.values())
