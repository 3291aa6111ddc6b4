import dataclasses
import json
from pathlib import Path
from typing import Annotated

import tyro

from worldwright.cli._parsing import Compile, EnvArgs, env_arguments, parse, reset_options
from worldwright.core.errors import UsageError
from worldwright.runs.compare import compare
from worldwright.runs.load import opponent_named, policy_named, run_folder, task_of_run
from worldwright.runs.process import persistent_compilations


@dataclasses.dataclass
class Options:
    """Play several policies on the same episodes, and say which is better and by how much."""

    policies: Annotated[list[str], tyro.conf.Positional, tyro.conf.arg(metavar="POLICY")]
    """Runs, checkpoints, saved policies, FILE.py:function or random. Write NAME=POLICY to name one."""
    env: str | None = None
    """The environment; by default, that of the first run."""
    env_args: EnvArgs = None
    """Keyword arguments for the environment."""
    eval_env: bool = False
    """Use the environment on which that run was evaluated."""
    episodes: int = 100
    """How many each plays."""
    options: Annotated[str | None, tyro.conf.arg(metavar="JSON")] = None
    """A list of reset options, for one episode each."""
    seed: int = 0
    """The same seed gives the same episodes."""
    sample: bool = False
    """Draw actions instead of taking the greedy ones."""
    opponent: str = "random"
    """In a two-player game, who plays the other side: random, search or a run's folder."""
    out: Path | None = None
    """Also write a page, such as comparison.html."""
    compile: Compile = None
    """Whether to run a Python environment as machine code; by default, where that works and pays."""
    json: bool = False
    """Print the results as JSON."""


def run(args: list[str]) -> int:
    options = parse(Options, "compare", args)
    named = [(x, x) if "=" not in x or Path(x).exists() else tuple(x.split("=", 1)) for x in options.policies]
    if len(given := dict(named)) < max(2, len(named)):
        raise UsageError("Give two or more different policies, as in `worldwright compare runs/mine random`.")
    if options.out and options.out.suffix.lower() != ".html":
        raise UsageError(f"--out must name a .html file, but is {options.out}.")
    policies, opponent = {name: policy_named(x) for name, x in given.items()}, opponent_named(options.opponent)
    first = next((x for x in given.values() if run_folder(x).holds_run()), None)
    if first is None and options.env is None:
        raise UsageError("None of these is a run, so say what to play on, with --env.")
    task = task_of_run(first or "", options.env, env_arguments(options.env_args), options.eval_env)
    with persistent_compilations(), task as env:
        each = reset_options(options.options, list)
        result = compare(
            env,
            policies,
            options.episodes,
            options.seed,
            options=each,
            sample=options.sample,
            opponent=opponent,
            compile=options.compile,
        )
    print(json.dumps(result.to_dict()) if options.json else result)
    if options.out:
        result.save(options.out)
    return 0
