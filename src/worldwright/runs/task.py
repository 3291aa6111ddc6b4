"""`Task`: what a run, a sweep or an evolution ran on, in enough detail to tell later whether that has changed."""

import contextlib
import dataclasses
import functools
import hashlib
import inspect
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

from worldwright.core.files import write_file
from worldwright.core.pytree import flatten, note, path_name
from worldwright.core.stateful import authored
from worldwright.sources.adapters.base import Recipe
from worldwright.sources.digest import Digester, fixed_attributes
from worldwright.sources.local import Stamp, files_read, imported_modules, is_local, stamp
from worldwright.sources.make import as_json, file_of, make, needed_by
from worldwright.sources.source import Source

_LARGEST_COPY, _MOST_COPIED = 4 * 2**20, 32 * 2**20  # bytes: of one file, and of all
_LONGEST_ARGUMENT = 200  # characters of JSON; a longer one is recorded by its checksum
# People pass run folders around, so what may hold a secret is recorded by its checksum alone.
_PRIVATE = re.compile(r"(^|/)\.|(secret|credential|password|token|api_?key)[^/]*$|\.(pem|key|env)$", re.IGNORECASE)
_LARGEST_STORED_TABLE = 10**6
_NO_SETTINGS = ("_np_random", "_ezpickle", "_saved_kwargs", "_cached_spec", "render_mode")  # Gymnasium's own notes
_STEPS_PROBED = 20


@dataclasses.dataclass(frozen=True)
class Task:
    """The files, arguments and code of one environment, by their checksums."""

    home: str  # the working directory, from which its relative paths start
    files: dict[str, str]  # by absolute path
    arguments: dict[str, Any]
    code: dict[str, str]  # by name: what no file pins down, as in a script or a notebook
    attributes: dict[str, str]  # a `ww.Env`'s traced ones, or the settings of a Python instance

    def edited_files(self) -> list[Path]:
        """Those of its files that are now different, or gone."""
        return [Path(file) for file, then in self.files.items() if checksum(Path(file)) != then]

    def changes(self, now: "Task") -> list[str]:
        """The names of what differs in `now`. A file that is no longer read counts only if it was edited."""
        present = set(now.files.values())
        files = [
            Path(file).name
            for file, then in self.files.items()
            if then not in present and (checksum(Path(file)) != then or Path(file).name in map(_name, now.files))
        ]
        # A run begun from a script's class may go on from that file, which then stands for its code.
        code = [name for name, then in self.code.items() if now.code and now.code.get(name) != then]
        return files or [f"`{name}`" for name in code or self.changed_attributes(now)]

    def changed_attributes(self, now: "Task") -> list[str]:
        return [name for name, then in self.attributes.items() if now.attributes.get(name, then) != then]

    def joined(self, earlier: "Task") -> Self:
        """With the files of `earlier` that are as they were: a module's cache may have kept one from being read."""
        kept = {file: then for file, then in earlier.files.items() if checksum(Path(file)) == then}
        return dataclasses.replace(self, files=kept | self.files)

    def moved(self, relocate: Callable[[str], str]) -> Self:
        """With its paths as they are after its project has moved."""
        files = {relocate(file): digest for file, digest in self.files.items()}
        return self if files == self.files else dataclasses.replace(self, home=relocate(self.home), files=files)

    def copy_to(self, folder: Path) -> None:
        """Keep its small files, and the script that defines it if one does, in their places relative to each other."""
        script = getattr(sys.modules["__main__"], "__file__", "") if self.code else ""
        files = [*map(Path, self.files), *[Path(script).absolute()] * is_local(script)]
        with contextlib.suppress(ValueError):  # there are none, or on Windows they are on different drives
            root, room = os.path.commonpath([file.parent for file in files]), _MOST_COPIED
            for file in files:
                name, size = file.relative_to(root).as_posix(), (stamp(file) or [_MOST_COPIED])[0]
                if size <= min(room, _LARGEST_COPY) and not _PRIVATE.search(name) and not (folder / name).exists():
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    write_file(folder / name, file.read_bytes())
                    room -= size


def task_of(source: Source, probe: bool = True) -> Task:
    """Describe `source`. With `probe`, a user's Python class is also reset once, to see which files that reads."""
    alike = {row.given if isinstance(row.given, str) else id(row.given): row for row in source.rows}
    digester, rows = Digester(), list(alike.values()) or [source if source.batch is None else source.first]
    arguments = [{name: _recorded(value, digester) for name, value in _arguments(row).items()} for row in rows]
    for row in rows:
        digester([row.origin.cls, *map(type, _layers(row.given))] if row.is_instance else [row.origin.cls, row.given])
    attributes = [_attributes(row) for row in rows]
    named = [file for row in rows if isinstance(row.given, str) and (file := file_of(row.given))]
    code = [*named, *digester.files]
    read = [name for file in code if file.suffix == ".py" for name in needed_by(file)]
    read += map(str, imported_modules(file for file in code if file.suffix == ".py").values())
    for row in rows:
        read += row.origin.data_files
    if probe and code and source.spec.stateful and not source.is_instance:
        with (
            files_read(source.arguments.values()) as later,
            contextlib.suppress(Exception),  # training will raise it
            contextlib.closing(source.first.build()) as env,
        ):
            env.reset(seed=0)
        read += later
    files = dict.fromkeys(Path(os.path.abspath(file)) for file in (*map(str, code), *read))
    return Task(
        home=os.getcwd(),
        files={str(file): digest for file in files if (digest := checksum(file))},
        arguments={"rows": _recorded(arguments, digester)} if source.rows else arguments[0],
        code=dict(sorted(digester.code.items())),
        attributes={name: Digester()([own.get(name) for own in attributes]) for name in attributes[0]},
    )


def true_recipe(source: Source) -> Recipe:
    """`source.recipe`, unless that would lose what was done to an instance after it was built."""
    recipe = source.recipe
    if recipe.target and source.is_instance and source.spec.stateful:
        with contextlib.suppress(Exception), contextlib.closing(make(recipe.target, **recipe.arguments)) as stock:
            if not _altered(source.given, stock):
                return recipe
        return Recipe(None, {})
    return recipe


def working_in(home: Path | None) -> contextlib.AbstractContextManager[Any]:
    """Make `home` the working directory for a while, if there is one."""
    return contextlib.chdir(home) if home else contextlib.nullcontext()


def home_of(task: Task | None) -> Path | None:
    """Where to build a recorded task so that its relative paths mean what they meant; None if that is here."""
    return Path(task.home) if task and task.files and os.path.isdir(task.home) and task.home != os.getcwd() else None


def checksum(file: Path) -> str | None:
    """A file's SHA-256 sum, or None if it cannot be read."""
    try:
        return (
            _checksum(file, stamp(file)) if file.stat().st_size > _LARGEST_COPY else _checksum.__wrapped__(file, None)
        )
    except OSError:
        return None


@functools.lru_cache(256)
def _checksum(file: Path, version: Stamp) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _name(file: str) -> str:
    return Path(file).name


def _arguments(source: Source) -> dict[str, Any]:
    """What its constructor was given, as far as that can be known."""
    given = source.given
    if not source.is_instance:
        if isinstance(given, functools.partial):
            return {str(i): value for i, value in enumerate(given.args)} | given.keywords | dict(source.arguments)
        return dict(source.arguments)
    if source.recipe.target:
        return source.recipe.arguments
    inner = authored(given)
    names = list(inspect.signature(type(inner).__init__).parameters)[1:]
    if noted := hasattr(inner, "__dict__") and note(inner, "arguments"):
        return dict(zip([*names, *map(str, range(len(noted[0])))], noted[0], strict=False)) | noted[1]
    return {name: value for name, value in fixed_attributes(inner).items() if name.lstrip("_") in names}


def _recorded(value: Any, digester: Digester) -> Any:
    """A short value as `run.json` would hold it, or the checksum of another."""
    with contextlib.suppress(TypeError, ValueError):
        if getattr(value, "size", 0) <= _LARGEST_STORED_TABLE:  # it may come back as a list
            value = as_json({"": value})[""]
            if len(json.dumps(value)) <= _LONGEST_ARGUMENT:
                return value
    return f"<a value with the checksum {digester(value)}>"


def _attributes(source: Source) -> dict[str, Any]:
    if not source.spec.stateful:
        return {path_name(path): leaf for path, leaf in flatten(source.borrow())[0].items()}
    if not source.is_instance or source.recipe.target:
        return {}
    return {
        f"{type(layer).__name__}.{name}": value
        for layer in _layers(source.given)
        for name, value in fixed_attributes(layer).items()
        if isinstance(value, int | float | str | tuple) and not name.startswith(_NO_SETTINGS)
    }


def _layers(env: Any) -> Iterator[Any]:
    """An instance, and each that it wraps."""
    yield env
    if hasattr(inner := getattr(env, "__dict__", {}).get("env"), "step") and inner is not env:
        yield from _layers(inner)


def _altered(env: Any, stock: Any) -> bool:
    """Whether `env` differs from a new instance in anything but what playing changes."""

    def settings(instance: Any) -> dict[tuple[int, str], str]:
        return {
            (depth, name): Digester()(value)
            for depth, layer in enumerate(_layers(instance))
            for name, value in fixed_attributes(layer).items()
            if name not in ("env", "spec", "metadata") and not name.startswith(_NO_SETTINGS)
        }

    own, new = settings(env), settings(stock)
    if not (suspects := [key for key in own if own[key] != new.get(key)]):
        return False
    stock.reset(seed=0)
    for _ in range(_STEPS_PROBED):
        if any(stock.step(stock.action_space.sample())[2:4]):
            break
    played = settings(stock)
    return any(played.get(key) == new.get(key) for key in suspects)
