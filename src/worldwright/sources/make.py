"""`ww.make`: from an id, a file or an import string to an environment."""

import contextlib
import functools
import hashlib
import importlib
import importlib.util
import inspect
import json
import re
import sys
import threading
import traceback
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import gymnasium

from worldwright.core.errors import ContractError, UsageError, suggest
from worldwright.sources.gymnasium_ids import make_gymnasium
from worldwright.sources.local import Stamp, beside, files_read, forget_modules, imported_modules, stamp
from worldwright.sources.registry import entries, openers

GYM_PREFIX, GYMNAX_PREFIX = "gym:", "gymnax:"
_FILE = re.compile(r"(?P<path>.+\.py)(?::(?P<name>[^:/\\]+))?", re.DOTALL)
_FILE_MODULE = "worldwright_file_"


class _Loaded(NamedTuple):
    """An environment's file that has been run, with what that imported and read."""

    text: bytes
    module: types.ModuleType
    imports: dict[str, Path]
    data: list[str]  # as the file named them
    stamps: dict[Path, Stamp]  # of both, at the time

    def is_current(self) -> bool:
        here = {Path(name).absolute() for name in self.data}  # a relative name may mean another file by now
        return here <= set(self.stamps) and all(stamp(file) == then for file, then in self.stamps.items())


_loaded: dict[Path, _Loaded] = {}  # one class per version of a file, so that its instances share compilations
_folders_added: set[Path] = set()  # to sys.path
_loading = threading.RLock()


def make(source: str | Path, /, **kwargs: Any) -> Any:
    """Build an environment; keywords go to its constructor.

    `source` is a registered id (`"CartPole-v1"`), a file (`"my_env.py"` or `"my_env.py:Slider"`), an
    import string (`"package.module:Slider"`), any Gymnasium or gymnax id (`"gym:Ant-v5"`,
    `"gymnax:Catch-bsuite"`), or a data file that a family of environments opens (`"tasks/stack.toml"`).
    """
    if not isinstance(source, str | Path):
        raise UsageError(f"ww.make takes an id, a file or an import string, but got {source!r:.80}.")
    source = str(source)
    if source.startswith(GYM_PREFIX):
        return make_gymnasium(source.removeprefix(GYM_PREFIX), kwargs)
    build = builder(source)
    kwargs = entry.kwargs | kwargs if (entry := entries().get(source)) else kwargs
    _check_arguments(build, kwargs, source)
    return build(**kwargs)


def builder(source: str) -> Callable[..., Any]:
    """The class or function that an id, a file or an import string names."""
    if entry := entries().get(source):
        return entry.build if callable(entry.build) else _from_module(entry.build)
    if source.startswith(GYMNAX_PREFIX):
        return lambda **kwargs: _make_gymnax(source.removeprefix(GYMNAX_PREFIX), kwargs)
    if match := _FILE.fullmatch(source):
        return _pick(_import_file(Path(match["path"])), match["name"], match["path"])
    if opener := opener_of(source):
        return functools.partial(_from_module(opener), Path(source).expanduser())
    if ":" in source:
        return _from_module(source)
    known = [*entries(), *(GYM_PREFIX + id for id in gymnasium.registry if "/" not in id)]
    raise UsageError(
        f"There is no environment {source!r}.{suggest(source, known)} `worldwright list` shows the ids; "
        f"you can also give {''.join(f'FILE{suffix}, ' for suffix in openers)}FILE.py, FILE.py:Class, "
        "package.module:Class or gym:ID."
    )


def absolute(source: str | Path) -> str:
    """`source` in a form that means the same from any working directory."""
    if opener_of(source):
        return str(Path(source).expanduser().resolve())
    if not (match := _FILE.fullmatch(str(source))):
        return str(source)
    return str(Path(match["path"]).expanduser().resolve()) + (f":{match['name']}" if match["name"] else "")


def file_of(source: str | Path) -> Path | None:
    """The file that `source` names, if it names one."""
    match = _FILE.fullmatch(whole := absolute(source))
    return Path(match["path"]) if match else Path(whole) if opener_of(source) else None


def needed_by(file: Path) -> list[str]:
    """The local modules that a Python file imports and, if `make` ran it, the data files that it read then."""
    loaded = _loaded.get(file)
    return (
        [*map(str, loaded.imports.values()), *loaded.data] if loaded else [*map(str, imported_modules([file]).values())]
    )


def forget_folder(folder: Path) -> None:
    """Drop the modules that were loaded from a folder that is about to go, so that their names are free again."""
    with _loading:
        forget_modules([folder])
        for path in [path for path in _loaded if path.is_relative_to(folder)]:
            del _loaded[path]


def opener_of(source: str | Path) -> str | None:
    """What builds an environment from `source`, if that is a kind of data file that some catalogue opens."""
    return openers.get(Path(source).suffix.lower())


def target_of(cls: Any) -> str | None:
    """The string from which `make` builds the class `cls`, if there is one that runs no script again."""
    if not isinstance(cls, type):
        return None
    module, qualified = sys.modules.get(cls.__module__), cls.__qualname__
    if module is None or cls.__module__ == "__main__" or getattr(module, cls.__qualname__, None) is not cls:
        return None
    for id, entry in entries().items():
        if not entry.kwargs and isinstance(entry.build, str):
            package, _, name = entry.build.partition(":")
            if getattr(sys.modules.get(package), name, None) is cls:
                return id
    if "." not in cls.__module__ and not hasattr(module, "__path__") and module.__file__:
        return f"{module.__file__}:{qualified}"
    return public_target(f"{module.__name__}:{qualified}")


def public_target(target: str) -> str:
    """`target`, but one of our own classes is named by the public package that offers it, since modules move."""
    module, _, name = target.partition(":")
    parts = module.split(".")
    if parts[0] == "worldwright" and name:
        for depth in range(2, len(parts)):
            with contextlib.suppress(ImportError):
                if name in getattr(importlib.import_module(package := ".".join(parts[:depth])), "__all__", ()):
                    return f"{package}:{name}"
    return target


def as_json(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """`arguments` as they come back from JSON. Raises TypeError or ValueError if it cannot hold them."""

    def plain(value: Any) -> Any:
        if isinstance(value, Path):
            return str(value.resolve())
        if not hasattr(value, "tolist"):
            raise TypeError
        return value.tolist()

    return json.loads(json.dumps(dict(arguments), default=plain, allow_nan=False))


def _make_gymnax(id: str, kwargs: dict[str, Any]) -> Any:
    try:
        return _from_module("gymnax:make")(id, **kwargs)
    except ValueError as error:
        raise UsageError(f"gymnax could not make {id!r}: {error}") from error


def _from_module(target: str) -> Callable[..., Any]:
    module_name, _, name = target.partition(":")
    if not all(part.isidentifier() for part in module_name.split(".")):
        raise UsageError(f"{target!r} is neither package.module:Class nor FILE.py:Class.")
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise UsageError(
            f"There is no module {module_name!r}. Install its package, or give a file: FILE.py:{name}."
        ) from None
    return _pick(module, name, module_name)


def _import_file(path: Path) -> types.ModuleType:
    path = path.expanduser().resolve()
    if not path.is_file():
        near = suggest(path.name, [sibling.name for sibling in path.parent.glob("*.py")])
        raise UsageError(f"There is no file {path}.{near} `worldwright new {path.name}` writes one to start from.")
    with _loading:
        text, loaded = path.read_bytes(), _loaded.get(path)
        if not (loaded and loaded.text == text and loaded.is_current()):
            _prepare_imports(path.parent)
            with files_read() as data:
                module = _run_file(path, text)
            imports = imported_modules([path])
            stamps = {file: stamp(file) for file in (*imports.values(), *(Path(name).absolute() for name in data))}
            _loaded[path] = _Loaded(text, module, imports, data, stamps)
        return _loaded[path].module


def _prepare_imports(folder: Path) -> None:
    """Let a file import its neighbours as they are now, and not as they were, nor their namesakes in another folder."""
    for path, loaded in list(_loaded.items()):
        shadowed = any(beside(name, folder) not in (None, file) for name, file in loaded.imports.items())
        if shadowed or not loaded.is_current():
            forget_modules(loaded.imports.values())
            del _loaded[path]
    import_from(folder)


def import_from(folder: Path) -> None:
    """Let modules in `folder` be imported: after all that is installed, and before the folders added earlier."""
    others = {str(path) for path in _folders_added if path != folder}
    if str(folder) not in sys.path:
        _folders_added.add(folder)
        sys.path.append(str(folder))  # last, since they must shadow nothing
    sys.path.sort(key=others.__contains__)


def _run_file(path: Path, text: bytes) -> types.ModuleType:
    try:
        code = compile(importlib.util.decode_source(text), path, "exec", dont_inherit=True)
    except (SyntaxError, UnicodeDecodeError) as error:
        if not getattr(error, "lineno", None):
            raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        raise ContractError(
            f"{path} is not valid Python:\n{''.join(traceback.format_exception_only(error))}".strip()
        ) from None
    module = types.ModuleType(_FILE_MODULE + hashlib.sha256(bytes(path) + text).hexdigest()[:12])
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(code, vars(module))  # the user's own program
    cloudpickle.register_pickle_by_value(module)  # worker processes cannot import it by this name
    return module


def _pick(module: types.ModuleType, name: str | None, where: str) -> Callable[..., Any]:
    """The named member of `module`, or the one environment that it defines."""
    defined = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and value.__module__ == module.__name__ and hasattr(value, "reset")
        if hasattr(value, "step") and key == value.__name__ and not key.startswith("_")
    }
    if name:
        if not callable(found := getattr(module, name, None)):
            raise UsageError(f"{where} has no class or function {name!r}.{suggest(name, defined)}")
        return found
    final = [key for key, cls in defined.items() if not any(cls in other.__mro__[1:] for other in defined.values())]
    if not final:
        for key, value in vars(module).items():
            if isinstance(value, type) and value.__module__ == module.__name__ and hasattr(value, "transition"):
                raise UsageError(f"{key} in {where} has hooks, but is no ww.Env. Write `class {key}(ww.Env):`.")
        raise UsageError(f"{where} defines no environment. Write a subclass of ww.Env or gymnasium.Env in it.")
    if len(final) > 1:
        raise UsageError(f"{where} defines {', '.join(final)}. Say which one, as in {where}:{final[0]}.")
    return defined[final[0]]


def _check_arguments(build: Callable[..., Any], kwargs: dict[str, Any], source: str) -> None:
    if isinstance(build, type):
        init = build.__init__  # type: ignore[misc]
        build = (lambda: None) if init is object.__init__ else functools.partial(init, None)
    signature = inspect.signature(build)
    try:
        signature.bind(**kwargs)
    except TypeError as error:
        near = "".join(suggest(name, signature.parameters) for name in kwargs if name not in signature.parameters)
        takes = ", ".join(signature.parameters) or "no arguments"
        raise UsageError(f"{source}: {error}.{near} It takes {takes}.") from None
