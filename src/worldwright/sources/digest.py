"""Checksums of Python values that are the same in every process, to tell whether a task has changed."""

import contextlib
import dis
import enum
import functools
import hashlib
import inspect
import random
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from gymnasium import spaces

from worldwright.sources.local import is_local

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, enum.Enum, PurePath, np.dtype)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_ARGUMENTS = "_worldwright_arguments"  # where a `ww.Env` notes them
_DEEPEST = 12


class Digester:
    """Digests values. A class or a function counts by its name; what it does is gathered in `files` and `code`."""

    def __init__(self) -> None:
        self.files: dict[Path, None] = {}  # the user's files that define what was met, in order
        self.code: dict[str, str] = {}  # by name: what no file pins down, as in a script, a notebook or a closure
        self._seen: dict[int, object] = {}

    def __call__(self, value: Any) -> str:
        digest = hashlib.sha256()
        for piece in self._pieces(value, ()):
            digest.update(piece.encode(errors="replace") + b"\0" if isinstance(piece, str) else piece)
        return digest.hexdigest()[:16]

    def _pieces(self, value: Any, within: tuple[int, ...]) -> Iterator[Any]:
        if isinstance(value, _PLAIN):
            yield repr(value)
        elif isinstance(value, type | types.FunctionType | types.ModuleType):
            self._define(value)
            yield getattr(value, "__qualname__", "module")
        elif (array := _as_array(value)) is not None:
            yield f"{array.dtype}{array.shape}{list(map(str, getattr(value, 'columns', ())))}"
            yield repr(array.tolist()) if array.dtype.hasobject else array.ravel().view(np.uint8)
        elif id(value) not in within and len(within) < _DEEPEST:
            for part in (type(value), *self._parts(value)):
                yield from self._pieces(part, (*within, id(value)))
            yield "end"

    def _parts(self, value: Any) -> list[Any]:
        if isinstance(value, _GENERATORS):
            return []
        if isinstance(value, spaces.Space):
            return [item for item in vars(value).items() if item[0] != "_np_random" and not item[0].endswith("_repr")]
        if isinstance(value, Mapping):
            return list(value.items())
        if isinstance(value, list | tuple):
            return list(value)
        if isinstance(value, set | frozenset):
            return sorted(map(self, value))
        if isinstance(value, types.CodeType):
            return [value.co_code, value.co_names, value.co_consts]
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        for inner in ("__func__", "fget", "func", "py_func", "__wrapped__"):  # methods, properties and decorators
            if (callable(value) or hasattr(type(value), "__get__")) and hasattr(value, inner):
                return [getattr(value, inner)]
        held = getattr(value, "__dict__", {})
        if _ARGUMENTS in held:
            return [held[_ARGUMENTS]]
        if not held and getattr(type(value), "__getstate__", None) is not object.__getstate__:
            with contextlib.suppress(Exception):  # an extension's object, such as a MuJoCo model
                return [value.__getstate__()]
        return list(held.items()) if _is_users(type(value)) or isinstance(value, types.SimpleNamespace) else []

    def _define(self, value: Any) -> None:
        if id(value) in self._seen or not _is_users(value):
            return
        self._seen[id(value)] = value
        module = _module_of(value)
        file = getattr(module, "__file__", None) if module.__name__ != "__main__" else None
        if file:
            self.files[Path(file).absolute()] = None
        for base in getattr(value, "__bases__", ()):
            self._define(base)
        if value is module or (file and getattr(module, value.__qualname__, None) is value):
            return
        for name, part in _definition(value):
            self.code[name] = self((self.code.get(name), part))  # two closures may share a name


def _definition(value: Any) -> Iterator[tuple[str, Any]]:
    """By name, all that decides what a class or a function does."""
    name = value.__qualname__.rpartition("<locals>.")[2]
    if isinstance(value, type):
        members = vars(value).items()
        kept = (item for item in members if callable(item[1]) or not item[0].startswith(("__", "_abc_")))
        yield from ((f"{name}.{key}", member) for key, member in kept)
        return
    yield name, (value.__code__, value.__defaults__, value.__kwdefaults__)
    for key, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it is empty
            yield key, cell.cell_contents
    if value.__module__ == "__main__":
        read = dict.fromkeys(_names_in(value.__code__, "LOAD_GLOBAL"))
        yield from ((key, value.__globals__[key]) for key in read if key in value.__globals__)


def fixed_attributes(instance: object) -> dict[str, Any]:
    """The attributes that no method but the constructor assigns: an object's settings, as against its state."""
    members = (
        member for cls in type(instance).__mro__ for name, member in vars(cls).items() if not name.endswith("init__")
    )
    functions = [inspect.unwrap(member) for member in members if isinstance(member, types.FunctionType)]
    codes = [function.__code__ for function in functions if isinstance(function, types.FunctionType)]
    assigned = {name for code in codes for name in _names_in(code, "STORE_ATTR")}
    return {name: value for name, value in getattr(instance, "__dict__", {}).items() if name not in assigned}


def _names_in(code: types.CodeType, operation: str) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == operation)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant, operation)


def _module_of(value: Any) -> types.ModuleType:
    return value if isinstance(value, types.ModuleType) else sys.modules.get(value.__module__ or "") or sys


def _is_users(value: Any) -> bool:
    module = _module_of(value)
    return module.__name__ == "__main__" or is_local(vars(module).get("__file__"))


def _as_array(value: Any) -> np.ndarray | None:
    if hasattr(type(value), "__array__"):
        with contextlib.suppress(Exception):  # a random key, or a tensor on an accelerator
            return np.asarray(value)
    return None
