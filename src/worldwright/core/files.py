"""The files that users bring, read within limits; and writing that leaves either the old file or the new one."""

import collections
import functools
import io
import json
import os
import re
import tomllib
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from worldwright.core.errors import UsageError, suggest

LARGEST_TOML, LARGEST_LAYOUT, LARGEST_DATA = 2**20, 4 * 2**20, 64 * 2**20  # bytes
DEEPEST = 32  # levels of lists and tables
PARTIAL = ".partial"
# tomllib's time grows with the square of a dotted key's parts, so a long one must not reach it.
_LONG_KEY = re.compile(
    rf"""(?:^|[\[{{,])(?:[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.){{{DEEPEST}}}""", re.MULTILINE
)


def read_bytes(file: str | Path, most: int | None = LARGEST_DATA) -> bytes:
    """A file's content, if it has at `most` so many bytes."""
    if not isinstance(file, str | Path):
        raise UsageError(f"A file's path is needed, but this is {file!r:.80}.")
    path = Path(file).expanduser()
    try:
        with path.open("rb") as opened:
            content = opened.read(-1 if most is None else most + 1)
    except FileNotFoundError:
        near = suggest(path.name, [sibling.name for sibling in path.parent.glob("*")])
        raise UsageError(f"There is no file {path}.{near}") from None
    except OSError as error:
        raise UsageError(f"{path!s:.300} cannot be read: {error.strerror}.") from None
    if most is not None and len(content) > most:
        raise UsageError(f"{path} is larger than the limit of {most // 2**20} MiB. Is it the right file?")
    return content


def read_text(file: str | Path, most: int) -> str:
    """A file's text, without a byte-order mark and with plain line ends."""
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(file, most)), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None


def read_toml(file: Path) -> dict[str, Any]:
    """A TOML file's contents. Its top-level keys may be written with hyphens, as flags are."""
    if _LONG_KEY.search(text := read_text(file, LARGEST_TOML)):
        raise _too_deep(file)
    table = _parsed(tomllib.loads, text, file, "TOML")
    options = {key.replace("-", "_"): value for key, value in table.items()}
    if len(options) < len(table):
        raise UsageError(f"{file} gives one key twice, with a hyphen and with an underscore. Remove one.")
    return options


def read_json(file: str | Path) -> Any:
    return parse_json(read_bytes(file), file)


def parse_json(content: bytes | str, name: str | Path) -> Any:
    """JSON in which no object gives a name twice, since the later would silently win."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            key = collections.Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise UsageError(
                f"{name}: the name {key!r} is a duplicate: it appears twice in one place. Rename or remove one."
            )
        return found

    return _parsed(functools.partial(json.loads, object_pairs_hook=without_repeats), content, name, "JSON")


def read_arrays(file: str | Path) -> np.ndarray | dict[str, np.ndarray]:
    """The array in a .npy file, or those in a .npz file by name."""
    content = read_bytes(file)
    try:
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        if sum(member.file_size for member in loaded.zip.infolist()) > LARGEST_DATA:
            raise ValueError(f"it unpacks to over the limit of {LARGEST_DATA // 2**20} MiB")
        return dict(loaded)
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        reason = "it is damaged, or holds Python objects" if "pickle" in str(error) else error
        raise UsageError(f"{file} cannot be read ({reason}). Save an array of numbers with numpy.save.") from None


def write_file(file: str | Path, data: bytes) -> None:
    """Replace a file with `data` in one step, so that a crash or a full disk loses nothing."""
    path = Path(file).expanduser().resolve()
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open("wb") as opened:
            opened.write(data)
            opened.flush()
            os.fsync(opened.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _parsed(parse: Callable[[Any], Any], content: bytes | str, name: str | Path, language: str) -> Any:
    try:
        data = parse(content)
    except UsageError:
        raise
    except RecursionError:
        raise _too_deep(name) from None
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise UsageError(
            f"{name} is not valid {language}: {error}.{_quoted(getattr(error, 'doc', content), error)}"
        ) from None
    level = [data] if isinstance(data, dict | list) else []
    for _ in range(DEEPEST):
        parts = (part for whole in level for part in (whole.values() if isinstance(whole, dict) else whole))
        level = [part for part in parts if isinstance(part, dict | list)]
    if level:
        raise _too_deep(name)
    return data


def _quoted(text: bytes | str, error: ValueError) -> str:
    """The text around the place that a parser names, with its invisible characters shown."""
    if not (place := re.search(r"line (\d+),? column (\d+)", str(error))) or isinstance(text, bytes):
        return ""
    line, column = text.split("\n")[int(place[1]) - 1], int(place[2])
    return f" There it reads {line[max(0, column - 40) : column + 40]!r}." if text.strip() else " It is empty."


def _too_deep(name: str | Path) -> UsageError:
    return UsageError(f"{name} is nested deeper than the limit of {DEEPEST} levels. Is it the right file?")
