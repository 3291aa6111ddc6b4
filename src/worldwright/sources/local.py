"""The user's own files that an environment depends on: the modules that it imports, and the data that it reads."""

import ast
import contextlib
import contextvars
import functools
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from worldwright.native.cache import cache_folder

Stamp = tuple[int, int] | None  # a file's size and the time of its last change; None if it is missing
_opened = contextvars.ContextVar[tuple[dict[str, bool], ...]]("opened", default=())


def is_local(file: str | Path | None) -> bool:
    """Whether `file` is the user's own, and no part of Python, an installed package or the system."""
    if not file or not os.path.isfile(file):
        return False
    path = Path(os.path.abspath(file))
    installed = {"site-packages", "dist-packages", "__pycache__"} & set(path.parts)
    return not installed and not any(map(path.is_relative_to, (*_system_folders(), cache_folder())))


def stamp(file: Path) -> Stamp:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


@contextlib.contextmanager
def files_read(given: Iterable[Any] = ()) -> Iterator[list[str]]:
    """A list that, once the block ends, names the local data files that it only read, as it named them.

    Any of `given` that names a file counts as read, since a library written in C opens files unseen.
    """
    _watch_opening()
    written = {os.fspath(name): False for name in given if isinstance(name, str | Path)}
    names: list[str] = []
    token = _opened.set((*_opened.get(), written))
    try:
        yield names
    finally:
        _opened.reset(token)
    names += [name for name in written if not written[name] and not name.endswith(".py") and is_local(name)]


def imported_modules(files: Iterable[Path]) -> dict[str, Path]:
    """By name, the local modules that these Python files import, in functions and through one another too."""
    found: dict[str, Path] = {}
    pending = [(file, file.parent, "") for file in files]
    while pending:
        file, root, package = pending.pop()
        for name in _imports(file, package):
            if name not in found and (module := _file_of_module(name, root)):
                found[name] = module
                pending.append((module, root, name if module.stem == "__init__" else name.rpartition(".")[0]))
    return found


def beside(name: str, folder: Path) -> Path | None:
    """The file in `folder` that would be imported under this name."""
    path = folder.joinpath(*name.split("."))
    return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None)


def forget_modules(files: Iterable[Path]) -> None:
    """Make the next import of these files, or of any file in these folders, run it again."""
    places = tuple(files)
    for name, module in list(sys.modules.items()):
        known = getattr(module, "__dict__", {})
        homes = [known["__file__"]] if known.get("__file__") else getattr(known.get("__path__"), "_path", ())
        if name != "__main__" and any(Path(home).is_relative_to(place) for home in homes for place in places):
            del sys.modules[name]
            if known.get("__cached__"):  # Python misses an edit that keeps the size, within a second of the last
                with contextlib.suppress(OSError):
                    os.remove(known["__cached__"])
    importlib.invalidate_caches()


def _file_of_module(name: str, root: Path) -> Path | None:
    top = name.partition(".")[0]
    if name in sys.modules:
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
    elif loaded := getattr(sys.modules.get(top), "__dict__", {}).get("__file__"):
        file = beside(name, Path(loaded).parents[1]) if Path(loaded).stem == "__init__" else None
    else:
        file = beside(name, root)
    return Path(os.path.abspath(file)) if file and str(file).endswith(".py") and is_local(file) else None


def _imports(file: Path, package: str) -> list[str]:
    """Every name that an import in `file` may load as a module."""
    names = []
    for relative in _import_statements(file, stamp(file)):
        with contextlib.suppress(ImportError):
            parts = importlib.util.resolve_name(relative, package).split(".")
            names += [".".join(parts[:depth]) for depth in range(1, len(parts) + 1)]
    return names


@functools.lru_cache(256)
def _import_statements(file: Path, version: Stamp) -> list[str]:
    names = []
    with contextlib.suppress(OSError, SyntaxError, ValueError):  # importing it will say what is wrong
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                module = "." * node.level + (f"{node.module}." if node.module else "")
                names += [module + alias.name for alias in node.names]
    return names


@functools.cache
def _system_folders() -> tuple[Path, ...]:
    python = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib", "scripts")]
    system: tuple[str | Path, ...] = ("/proc", "/sys", "/dev", "/etc", "/usr/share", "/usr/lib", Path.home() / ".cache")
    return (Path(__file__).parents[1], *(Path(folder) for folder in (*python, site.getusersitepackages(), *system)))


@functools.cache  # a hook cannot be removed, so there is one
def _watch_opening() -> None:
    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            name, writing = os.fsdecode(arguments[0]), bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
            for written in _opened.get():
                written[name] = written.get(name, False) or writing

    sys.addaudithook(hear)
