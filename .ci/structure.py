"""Checks the shape of the source: private modules stay private, folders stay small, and no two files import each other.

A module that begins with an underscore is for its own folder. A folder that does is for its parent, and all below that.
"""

import ast
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

MOST_FILES = 20


def imports(file: Path, modules: dict[str, Path]) -> Iterator[tuple[str, int]]:
    """The project's modules that `file` imports anywhere, in functions and for annotations too, with the line."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            members = [f"{node.module}.{alias.name}" for alias in node.names]
            names = [member if member in modules else str(node.module) for member in members]
        else:
            continue
        yield from ((name, node.lineno) for name in dict.fromkeys(names) if name in modules)


def may_import(file: Path, target: Path) -> bool:
    if target.stem.startswith("_") and target.stem != "__init__" and target.parent != file.parent:
        return False
    return all(folder.parent in file.parents for folder in target.parents if folder.name.startswith("_"))


def faults(root: Path) -> Iterator[str]:
    files = [path.relative_to(root) for path in sorted(root.glob("src/**/*.py"))]
    modules = {".".join(file.with_suffix("").parts[1:]).removesuffix(".__init__"): file for file in files}
    edges = {(file, modules[name]): line for file in files for name, line in imports(root / file, modules)}
    for (file, target), line in edges.items():
        if not may_import(file, target):
            yield f"{file}:{line} imports {target}, which is private to another package."
        if file < target and (target, file) in edges:
            yield f"{file}:{line} and {target} import each other."
    everything = [path for top in ("src", "tests", "benchmarks", "examples") for path in root.glob(f"{top}/**/*.py")]
    for folder, count in Counter(path.parent.relative_to(root) for path in everything).items():
        if count > MOST_FILES:
            yield f"{folder} holds {count} Python files. Split it, so that it has at most {MOST_FILES}."


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(__file__).resolve().parents[1])) or 0)
