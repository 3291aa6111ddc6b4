"""Finding the command, and turning errors into messages and exit codes."""

import importlib
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import worldwright
from worldwright.core.errors import RunError, WorldwrightError, suggest, users_frames_first
from worldwright.core.lazy import collecting_rarely
from worldwright.sources.make import import_from

# Each command is `run(args) -> exit code` in the module _<name>.py, which loads only when it is used.
_COMMANDS = {
    "list": "Show the environments that have an id",
    "new": "Write a small working environment to edit, with its test",
    "check": "Look for the faults that raise nothing and spoil training",
    "train": "Train a policy, and write a learning curve, a GIF and a report",
    "eval": "Measure a trained policy",
    "compare": "Play runs and functions on the same episodes, and say which is better",
    "play": "Watch a trained policy, as a GIF or in a window",
    "sweep": "Train environments x agents x settings x seeds, and rank them",
    "evolve": "Evolve bodies for a soft-robot task",
    "design": "Draw a soft robot and its world in the browser, and try it",
}


def main(args: Sequence[str] | None = None) -> int:
    """Run a command. The result is 0 for success, 1 for a failure, 2 for bad usage and 130 for Ctrl-C."""
    name, *rest = (sys.argv[1:] if args is None else args) or ["--help"]
    if name in ("-h", "--help"):
        commands = "\n".join(f"  {command:<9}{summary}" for command, summary in _COMMANDS.items())
        print(f"usage: worldwright COMMAND [--help]\n\n{worldwright.__doc__}\n\ncommands:\n{commands}")
        return 0
    if name == "--version":
        print(f"worldwright {worldwright.__version__}")
        return 0
    if name not in _COMMANDS:
        return _fail(f"There is no command {name!r}.{suggest(name, _COMMANDS)} See `worldwright --help`.", 2)
    import_from(Path.cwd())  # for package.module:Class
    usual, warnings.formatwarning = warnings.formatwarning, _warning_text
    try:
        with collecting_rarely():
            command = importlib.import_module(f"worldwright.cli._{name}")
        with users_frames_first():
            return command.run(rest)
    except RunError as error:
        return _fail(error, 1)
    except WorldwrightError as error:
        return _fail(error, 2)
    except KeyboardInterrupt as interrupt:
        print(f"\n{str(interrupt) or 'Interrupted.'}", file=sys.stderr)
        return 130
    finally:
        warnings.formatwarning = usual


def _warning_text(message: Warning | str, *place: Any, **more: Any) -> str:
    """Without Python's file and line, which here would be ours and not the user's."""
    return f"warning: {message}\n"


def _fail(message: object, code: int) -> int:
    notes = [note for note in getattr(message, "__notes__", ()) if "JAX_TRACEBACK_FILTERING" not in note]
    print(f"error: {message}", *notes, sep="\n", file=sys.stderr)
    return code
