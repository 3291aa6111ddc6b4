import contextlib
import dataclasses
import os
import sys

import tyro

from worldwright.checker.check import check
from worldwright.checker.watchdog import left_running
from worldwright.cli._parsing import EnvArgs, env_arguments, parse
from worldwright.sources.source import resolve


@dataclasses.dataclass
class Options:
    """Look for the faults that raise nothing and spoil training. Exits with 0 if it is sound, and 1 if not."""

    env: tyro.conf.Positional[str]
    """An id, FILE.py, FILE.py:Class, package.module:Class or gym:ID."""
    env_args: EnvArgs = None
    """Keyword arguments for the environment."""
    seed: int = 0
    """The same seed plays the same episodes."""
    ignore: tuple[str, ...] = ()
    """Kinds of finding to leave out."""
    effort: float = 1.0
    """Scales the number of steps played."""
    seconds: float = 60.0
    """Roughly the most time to spend playing."""
    timeout: float = 10.0
    """A step that takes longer than this many seconds has hung."""
    no_compile: bool = False
    """Do not try whether a Python environment compiles."""
    json: bool = False
    """Print the report as JSON, with every action of each finding."""


def run(args: list[str]) -> int:
    options = vars(parse(Options, "check", args))
    env, as_json = options.pop("env"), options.pop("json")
    options["compile"] = not options.pop("no_compile")
    source = resolve(env, env_arguments(options.pop("env_args")))
    with contextlib.redirect_stdout(sys.stderr):  # what the environment prints is no part of the report
        report = dataclasses.replace(check(source, **options), name=env)
    print(report.to_json() if as_json else report, flush=True)
    if left_running():
        os._exit(int(not report.ok))  # an orderly exit would wait for it
    return int(not report.ok)
