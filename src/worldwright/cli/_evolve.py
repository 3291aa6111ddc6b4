import dataclasses
from pathlib import Path
from typing import Annotated, Literal

import tyro

from worldwright.cli._parsing import EnvArgs, env_arguments, parse
from worldwright.runs.evolution.evolve import evolve


@dataclasses.dataclass
class Options:
    """Evolve bodies for a soft-robot task. Run it again with the same --out to go on."""

    task: tyro.conf.Positional[str]
    """An id such as Walker-v0, or a file whose class takes body and pad_to."""
    seed: int = 0
    """The same seed repeats an evolution."""
    out: Path | None = None
    """Its folder; by default a new one under ./runs."""
    algorithm: Literal["ga", "map-elites"] = "ga"
    """A genetic algorithm, or a map of the best body of each size and share of actuators."""
    controller: Literal["open-loop", "ppo"] = "open-loop"
    """Evolve a gait with each body, or train a policy for it."""
    generations: int = 150
    """Stop after so many in all."""
    minutes: float = 14.0
    """Or after this long; inf for no limit."""
    target: float | None = None
    """Or once a body earns this return."""
    population: int = 32
    """The bodies tried in each generation."""
    shape: Annotated[tuple[int, int], tyro.conf.arg(metavar="ROWS COLUMNS")] = (5, 5)
    """A body's grid."""
    ppo_steps: int = 50_000
    """The length of each training."""
    env_args: EnvArgs = None
    """Other arguments for the task, such as terrain."""
    ray: Annotated[str | None, tyro.conf.arg(metavar="ADDRESS")] = None
    """A running Ray cluster on which to score the bodies."""
    quiet: bool = False
    """Show no progress."""


def run(args: list[str]) -> int:
    options = vars(parse(Options, "evolve", args))
    evolve(env_args=env_arguments(options.pop("env_args")), progress=not options.pop("quiet"), **options)
    return 0
