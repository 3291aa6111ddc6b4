import dataclasses
import shlex
from pathlib import Path

import tyro

from worldwright.cli._parsing import parse
from worldwright.core._errors import UsageError
from worldwright.runs._starters import write_starter


@dataclasses.dataclass
class Options:
    """Write a small working environment to edit, with its test."""

    file: tyro.conf.Positional[Path]
    """The file to write, such as my_env.py."""
    style: str = "jax"
    """The way in which the environment is written."""


def run(args: list[str]) -> int:
    options = parse(Options, "new", args)
    try:
        path, test = write_starter(options.file, options.style)
    except OSError as error:
        raise UsageError(f"{options.file} cannot be written: {error.strerror}.") from None
    print(f"Wrote {path} and {test}. Next:\n  worldwright train {shlex.quote(str(path))}")
    return 0
