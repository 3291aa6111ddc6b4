"""`gym:ID`: an id of Gymnasium's, or of any installed package that registers it when imported. It imports no JAX."""

import contextlib
import importlib
import importlib.metadata
import importlib.util
import itertools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium

from worldwright.core.errors import UsageError

_REGISTERS = re.compile(rb"\bregister\(")
_NEEDS_GYMNASIUM = re.compile(r"gymnasium(?![\w-])", re.IGNORECASE)


def make_gymnasium(id: str, kwargs: dict[str, Any]) -> Any:
    """`gymnasium.make`, after importing the package that registers `id`."""
    failed = [] if ":" in id or _is_registered(id) else _import_owner(id)
    try:
        return gymnasium.make(id, **kwargs)
    except gymnasium.error.UnregisteredEnv as error:
        raise UsageError(
            f"Gymnasium could not make {id!r}: {error} No installed package was found to register it"
            f"{''.join(f', and {problem}' for problem in failed)}. Install its package, and if need be name the "
            f"module to import: gym:MODULE:{id.rpartition(':')[2]}."
        ) from None
    except gymnasium.error.Error as error:
        raise UsageError(f"Gymnasium could not make {id!r}: {error}") from error
    except ModuleNotFoundError as error:
        module, named, _ = id.partition(":")
        if not named or importlib.util.find_spec(module.partition(".")[0]):
            raise
        raise UsageError(f"gym:{id} needs `import {module}`, but there is no such module. Install it.") from error


def _is_registered(id: str) -> bool:
    """In any version: Gymnasium itself says which there are."""
    name = re.sub(r"-v\d+$", "", id)
    return id in gymnasium.registry or any(known.rpartition("-v")[0] == name for known in gymnasium.registry)


def _import_owner(id: str) -> list[str]:
    """Import packages that register environments until `id` is known, the likeliest first. Gives what failed."""
    word = re.match(r"[A-Z]?[a-z]+|[A-Z]+|", id)[0].lower()  # type: ignore[index]
    packages, failed = _packages_on_gymnasium(), []
    named = [module for module in packages if word in module.lower()]
    for module in itertools.chain(
        named, _registering([module for module in packages if module not in named], word.encode())
    ):
        try:
            with warnings.catch_warnings(action="ignore"):
                importlib.import_module(module)
                for entry in packages[module].entry_points:  # Gymnasium has stopped loading these by itself
                    if entry.group.startswith("gymnasium.envs") and not _is_registered(id):
                        entry.load()()
        except Exception as error:
            failed.append(f"`import {module}` failed ({type(error).__name__}: {error!s:.200})")
        if _is_registered(id):
            break
    return failed


def _packages_on_gymnasium() -> dict[str, importlib.metadata.Distribution]:
    """By the name to import: the installed packages that depend on Gymnasium, or offer it environments."""
    found: dict[str, importlib.metadata.Distribution] = {}
    for package in importlib.metadata.distributions():
        offers = any(entry.group.startswith("gymnasium.envs") for entry in package.entry_points)
        if offers or any(map(_NEEDS_GYMNASIUM.match, package.requires or ())):
            listed = (package.read_text("top_level.txt") or "").split()
            listed = listed or [file.parts[0] for file in package.files or () if file.parts[1:] == ("__init__.py",)]
            found |= dict.fromkeys(listed or [package.name.lower().replace("-", "_")], package)
    return {name: found[name] for name in sorted(found) if name not in ("gymnasium", "worldwright", "test", "tests")}


def _registering(modules: list[str], word: bytes) -> Iterator[str]:
    """Those whose source registers environments, found without importing any. Those that spell `word` come first."""
    others = []
    for module in modules:
        texts = [text for text in _sources(module) if b"entry_point" in text and _REGISTERS.search(text)]
        if any(word in text.lower() for text in texts):
            yield module
        elif texts:
            others.append(module)
    yield from others


def _sources(module: str) -> Iterator[bytes]:
    """The files at the top two levels of a package, where ids are registered."""
    with contextlib.suppress(ImportError, OSError, ValueError):
        if spec := importlib.util.find_spec(module):
            folders = [Path(folder) for folder in spec.submodule_search_locations or ()]
            files = [file for folder in folders for pattern in ("*.py", "*/*.py") for file in folder.glob(pattern)]
            yield from (file.read_bytes() for file in files or [Path(spec.origin or "")])
