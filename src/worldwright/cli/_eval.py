import dataclasses
import functools
import json
from pathlib import Path
from typing import Annotated, Literal

import tyro

from worldwright.cli._parsing import Compile, EnvArgs, env_arguments, parse, reset_options
from worldwright.playing.evaluate import evaluate, interval_text
from worldwright.runs.load import load_to_play, opponent_named, prefers_sampling, searching, task_of_run
from worldwright.runs.process import persistent_compilations


@dataclasses.dataclass
class Options:
    """Measure a trained policy."""

    run: tyro.conf.Positional[Path]
    """The run's folder, one of its checkpoints, or a saved policy."""
    checkpoint: Literal["best", "last"] = "best"
    """Which of the run's policies."""
    episodes: int = 100
    """How many to play."""
    seed: int = 0
    """The same seed gives the same episodes."""
    sample: bool = False
    """Draw actions instead of taking the greedy ones."""
    opponent: str = "random"
    """In a two-player game, who plays the other side: random, search (plain tree search), or a run's folder."""
    simulations: int | None = None
    """How far a policy that searches looks ahead: 64 by default, and 0 for no search."""
    env: str | None = None
    """Another environment than the one it was trained on."""
    env_args: EnvArgs = None
    """Keyword arguments for the environment."""
    eval_env: bool = False
    """Use the environment on which the run was evaluated."""
    options: Annotated[str | None, tyro.conf.arg(metavar="JSON")] = None
    """A list of reset options, for one episode each."""
    compile: Compile = None
    """Whether to run a Python environment as machine code; by default, where that works and pays."""
    json: bool = False
    """Print the results as JSON."""


def run(args: list[str]) -> int:
    options = parse(Options, "eval", args)
    policy = searching(load_to_play(options.run, options.checkpoint), options.simulations)
    opponent, both = opponent_named(options.opponent), not options.sample and prefers_sampling(options.run)
    task = task_of_run(options.run, options.env, env_arguments(options.env_args), options.eval_env)
    each = reset_options(options.options, list)
    with persistent_compilations(), task as env:
        play = functools.partial(
            evaluate,
            env,
            policy,
            options.episodes,
            seed=options.seed,
            opponent=opponent,
            options=each,
            compile=options.compile,
        )
        result, sampled = play(sample=options.sample), play(sample=True) if both else None
    if options.json:
        print(json.dumps(result.to_dict() | ({"sampled": sampled.to_dict()} if sampled else {})))
    else:
        print(f"Mean return {result.mean_return:,.2f} over {len(result.returns)} episodes")
        print(
            f"95% interval of the mean {interval_text(*result.interval)}; standard deviation {result.std_return:,.2f}"
        )
        for group, own in result.groups.items() if len(result.groups) > 1 else ():
            print(f"Mean return of {group} {own.mean_return:,.2f} (95% interval {interval_text(*own.interval)})")
        if sampled:
            print(f"Mean return {sampled.mean_return:,.2f} with sampled actions (--sample)")
        print(f"Mean length {result.mean_length:,.1f}")
        for name, value in result.info.items():
            some = result.info_episodes[name] < len(result.returns)
            print(f"Final {name} {value:.4g}" + f" (in the {result.info_episodes[name]} episodes that gave it)" * some)
    return 0
