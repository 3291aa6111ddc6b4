"""A package's public names, which may be imported on first use."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from typing import Any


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
            value = getattr(importlib.import_module(f"{package}.{homes[name]}"), name)
            setattr(sys.modules[package], name, value)
            return value
        if name.isidentifier() and name[0] != "_" and importlib.util.find_spec(f"{package}.{name}"):
            return importlib.import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return sorted(homes), getattr_, lambda: sorted(homes)
