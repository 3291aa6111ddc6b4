"""The JSON files of runs, sweeps and evolutions, which carry the version of their format."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from worldwright.core.errors import RunError, UsageError
from worldwright.core.files import write_file

FORMAT = 2


class Versioned(NamedTuple):
    """The contents of a JSON file, and the format in which they were written."""

    version: int
    data: dict[str, Any]


def write_versioned(path: Path, data: dict[str, Any]) -> None:
    """Write `data` under this release's format version."""
    write_file(path, json.dumps({"format": FORMAT} | data, indent=1, ensure_ascii=False).encode() + b"\n")


def read_versioned(path: Path, cure: str) -> Versioned:
    """What `write_versioned` wrote, in any release so far. `cure` tells the user what to do if it is damaged."""
    try:
        return parse_versioned(path.read_bytes(), path, cure)
    except OSError as error:
        raise UsageError(f"{path} is damaged ({type(error).__name__}: {error}). {cure}") from None


def parse_versioned(text: bytes | str, path: Path, cure: str) -> Versioned:
    """As `read_versioned`, for JSON that was found in `path`."""
    try:
        data = json.loads(text)
        version = int(data.pop("format"))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(f"{path} is damaged ({type(error).__name__}: {error}). {cure}") from None
    if version > FORMAT:
        raise UsageError(
            f"{path} has format {version}, from a newer worldwright; this one reads up to format {FORMAT}. "
            "Upgrade worldwright to open it."
        )
    return Versioned(version, data)


@contextlib.contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Explain a failure to write into a run's folder."""
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Could not write to {folder}: {error.strerror or error}. Any earlier checkpoint there is intact. "
            "Free some space or mend the permissions, then resume the run."
        ) from error
