import contextlib
import dataclasses
from pathlib import Path
from typing import Annotated, Literal

import tyro

from worldwright.cli._parsing import EnvArgs, env_arguments, parse, reset_options
from worldwright.core.errors import UsageError
from worldwright.drawing.animation import Window
from worldwright.playing.film import film
from worldwright.playing.human import play_against
from worldwright.runs.load import load_to_play, run_folder, searching, task_of_run
from worldwright.runs.process import persistent_compilations


@dataclasses.dataclass
class Options:
    """Watch a trained policy, as a GIF or in a window, or play a game against it."""

    run: tyro.conf.Positional[Path]
    """The run's folder, one of its checkpoints, or a saved policy."""
    checkpoint: Literal["best", "last"] = "best"
    """Which of the run's policies."""
    out: Path | None = None
    """The GIF to write; by default play.gif in the run's folder."""
    window: bool = False
    """Show the episode in a window instead."""
    human: bool = False
    """Play a two-player game against the policy, in the terminal."""
    second: bool = False
    """With --human, let the policy begin."""
    simulations: int | None = None
    """How far a policy that searches looks ahead: 64 by default, and 0 for no search."""
    seed: int = 0
    """The same seed gives the same episode."""
    sample: bool = False
    """Draw actions instead of taking the greedy ones."""
    env: str | None = None
    """Another environment than the one it was trained on."""
    env_args: EnvArgs = None
    """Keyword arguments for the environment."""
    eval_env: bool = False
    """Use the environment on which the run was evaluated."""
    options: Annotated[str | None, tyro.conf.arg(metavar="JSON")] = None
    """Options for the environment's reset."""


def run(args: list[str]) -> int:
    options = parse(Options, "play", args)
    if options.second and not options.human:
        raise UsageError("--second chooses your seat in a game, so it needs --human.")
    path = options.out or (
        options.run.with_suffix(".gif") if options.run.is_file() else run_folder(options.run).path / "play.gif"
    )
    if path.suffix.lower() != ".gif":
        raise UsageError(f"--out must name a .gif file, but is {path}.")
    policy = searching(load_to_play(options.run, options.checkpoint), options.simulations)
    with persistent_compilations(), contextlib.ExitStack() as stack:
        target = path.absolute()
        source = stack.enter_context(
            task_of_run(options.run, options.env, env_arguments(options.env_args), options.eval_env)
        )
        if options.human:
            play_against(source, policy, options.seed, not options.second, options.sample)
            return 0
        window = options.window and stack.enter_context(
            contextlib.closing(Window("worldwright", source.spec.render_fps))
        )
        shown = film(
            source,
            policy,
            options.seed,
            options.sample,
            show=window.show if window else None,
            options=reset_options(options.options, dict),
        )
        print(f"Return {shown.score.total:,.2f} in {shown.score.length} steps. {shown.remark}".strip())
        if not options.window:
            try:
                shown.save_gif(target)
            except OSError as error:
                raise UsageError(f"{path} cannot be written: {error.strerror}.") from None
            print(f"GIF: {path}")
    return 0
