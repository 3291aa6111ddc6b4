"""Files that are sent to a worker and back, so that no disk need be shared."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from worldwright.core.errors import UsageError
from worldwright.sources.make import file_of, forget_folder
from worldwright.sources.source import Source

T = TypeVar("T")
LARGEST_BUNDLE = 100 * 2**20
Files = dict[str, bytes]  # by relative path


class Bundle(NamedTuple):
    files: Files
    home: str  # the job's working directory, relative to the same root


def files_of(source: Source) -> list[Path]:
    """The file that defines `source`, if it is given as one, and then the files that its arguments name."""
    named = [Path(os.path.abspath(x)) for x in source.arguments.values() if isinstance(x, str) and os.path.isfile(x)]
    return [file, *named] if (file := file_of(source.given)) else named


def relative_to_cwd(source: Source) -> Source:
    """`source` with the paths of its files made relative, so that it works in an unpacked bundle."""
    paths = {key: os.path.relpath(x) for key, x in source.arguments.items() if isinstance(x, str) and os.path.isfile(x)}
    given = os.path.relpath(source.given) if file_of(source.given) else source.given
    return Source(given, {**source.arguments, **paths})


def with_modules(files: list[Path]) -> list[Path]:
    """`files`, and the modules beside each Python file, which it may import."""
    return [*files, *(module for file in files if file.suffix == ".py" for module in file.parent.glob("*.py"))]


def files_in(paths: Iterable[Path]) -> Iterator[Path]:
    """These files, and those in these folders, except hidden ones and Python's caches."""
    for path in paths:
        if path.is_dir():
            yield from files_in(sorted(p for p in path.iterdir() if p.name[0] != "." and p.name != "__pycache__"))
        elif path.is_file():
            yield path


def packed(paths: Iterable[Path], home: Path) -> Bundle:
    """Read the absolute `paths` into a bundle that keeps their positions relative to `home`."""
    found, size = [], 0
    for file in files_in(paths):
        found.append(file)
        if (size := size + file.stat().st_size) > LARGEST_BUNDLE:
            raise UsageError(f"With {file}, the files to send pass {LARGEST_BUNDLE >> 20} MB. Put data on the nodes.")
    root = Path(os.path.commonpath([home, *(file.parent for file in found)]))
    files = {file.relative_to(root).as_posix(): file.read_bytes() for file in found}
    return Bundle(files, home.relative_to(root).as_posix())


def run_in_bundle(bundle: Bundle, job: Callable[[], T]) -> T:
    """Unpack the bundle into a temporary folder, and run `job` with its home as the working directory."""
    with tempfile.TemporaryDirectory(prefix="worldwright-") as scratch:
        scratch = os.path.realpath(scratch)
        home, search_path = Path(scratch, bundle.home), list(sys.path)
        home.mkdir(parents=True, exist_ok=True)
        unpack(bundle.files, Path(scratch))
        try:
            with contextlib.chdir(home):
                return job()
        finally:
            sys.path[:] = search_path  # loading a user's file adds its folder
            forget_folder(Path(scratch))  # the worker's next job has another copy


def unpack(files: Files, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
