"""A package's public names, which may be imported on first use."""

import contextlib
import gc
import importlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from typing import Any

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


@contextlib.contextmanager
def collecting_rarely() -> Iterator[None]:
    """Importing and tracing make objects by the million and few cycles, so Python's collector would only cost time."""
    if not 0 < (before := gc.get_threshold())[0] < _OBJECTS_BETWEEN_COLLECTIONS:  # also where it will be put back
        yield
        return
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*before)


def public_names(namespace: dict[str, object]) -> list[str]:
    """`__all__` for a package that imports only what it exports: its globals, less modules and these helpers."""
    names = (name for name, value in namespace.items() if not isinstance(value, type(sys)))
    return sorted(name for name in names if name[0] != "_" and name not in ("TYPE_CHECKING", *globals()))


def lazy_exports(
    package: str, exports: dict[str, list[str]]
) -> tuple[list[str], Callable[[str], Any], Callable[[], list[str]]]:
    """`__all__`, `__getattr__` and `__dir__` for a package, from {submodule: names}."""
    homes = {name: module for module, names in exports.items() for name in names}

    def getattr_(name: str) -> Any:
        if name in homes:
            with collecting_rarely():
                value = getattr(importlib.import_module(f"{package}.{homes[name]}"), name)
            setattr(sys.modules[package], name, value)
            return value
        if name.isidentifier() and name[0] != "_" and importlib.util.find_spec(f"{package}.{name}"):
            return importlib.import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return sorted(homes), getattr_, lambda: sorted(homes)
