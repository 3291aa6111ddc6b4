import dataclasses
import threading
import webbrowser
from pathlib import Path
from typing import Annotated

import tyro

from worldwright.cli._parsing import parse
from worldwright.designer.server import Designer
from worldwright.runs.process import persistent_compilations


@dataclasses.dataclass
class Options:
    """Draw a soft robot and its world in the browser, and try it."""

    world: Annotated[Path | None, tyro.conf.Positional, tyro.conf.arg(metavar="WORLD.json")] = None
    """The world or body to open, and the only file that Save writes. It need not exist yet."""
    policy: Annotated[Path | None, tyro.conf.arg(metavar="RUN")] = None
    """A run whose policy the Run button may play."""
    port: int | None = None
    """By default 8765, or any free one if that is taken."""
    no_browser: bool = False
    """Only print the address."""


def run(args: list[str]) -> int:
    options = parse(Options, "design", args)
    with persistent_compilations(), Designer(options.world, options.policy, options.port) as designer:
        print(f"The designer is at {designer.url} (Ctrl-C stops it).", flush=True)
        threading.Thread(target=designer.warm_up, daemon=True).start()
        if not options.no_browser:
            threading.Thread(target=webbrowser.open, args=[designer.url], daemon=True).start()
        designer.serve_forever()
    return 0
