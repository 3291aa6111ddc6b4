import dataclasses
import shlex
from pathlib import Path

import tyro

from worldwright.cli._parsing import parse
from worldwright.core.errors import UsageError
from worldwright.runs.starters.write import write_starter

_STEPS_FOR_A_ROBOT = 1_500_000  # a quadruped walks in a fifth of this, and then learns to keep to its command


@dataclasses.dataclass
class Options:
    """Write a small working environment to edit, with its test."""

    file: tyro.conf.Positional[Path]
    """The file to write, such as my_env.py."""
    style: str = "jax"
    """The way in which the environment is written."""
    model: Path | None = None
    """For the mjcf style: your MJCF or URDF file. By default, FILE's namesake with .xml, or else one of ours."""


def run(args: list[str]) -> int:
    options = parse(Options, "new", args)
    try:
        path, *others = write_starter(options.file, options.style, options.model)
    except OSError as error:
        raise UsageError(f"{options.file} cannot be written: {error.strerror}.") from None
    budget = f" --steps {_STEPS_FOR_A_ROBOT}" if options.model else ""
    earlier = ", ".join(map(str, [path, *others[:-1]]))
    print(f"Wrote {earlier} and {others[-1]}. Next:\n  worldwright train {shlex.quote(str(path))}{budget}")
    return 0
