import dataclasses
from pathlib import Path
from typing import Annotated

import tyro

from worldwright.cli._parsing import Compile, parse
from worldwright.runs.sweeps.sweep import sweep


@dataclasses.dataclass
class Options:
    """Train environments x agents x settings x seeds, and rank them. Run it again to go on where it stopped."""

    file: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="SWEEP.toml")]
    """What to try."""
    out: Path | None = None
    """The sweep's folder; by default, one under ./runs that is named after the file."""
    ray: Annotated[str | None, tyro.conf.arg(metavar="ADDRESS")] = None
    """A running Ray cluster, as HOST:PORT, ray://HOST:PORT or auto. By default, trials run on this machine."""
    parallel: Annotated[int | None, tyro.conf.arg(metavar="N")] = None
    """Trials at once on this machine; by default, one for each core."""
    compile: Compile = None
    """Whether to run a Python environment as machine code; by default, where that works and pays."""
    quiet: bool = False
    """Show no progress."""


def run(args: list[str]) -> int:
    options = parse(Options, "sweep", args)
    results = sweep(
        options.file,
        options.out,
        ray=options.ray,
        parallel=options.parallel,
        compile=options.compile,
        progress=not options.quiet,
    )
    return int(any("error" in result for result in results))
