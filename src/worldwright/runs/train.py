"""`ww.train`: from an environment to a run folder."""

import contextlib
import dataclasses
import math
import threading
import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from worldwright.agents.agent import Agent
from worldwright.agents.groups import learned_spec, new_policy
from worldwright.agents.loop import Loop
from worldwright.agents.policy import Policy
from worldwright.agents.teams.members import shares_a_critic
from worldwright.batching.batch import open_batch
from worldwright.batching.protocol import Batch
from worldwright.checker.brief import check_briefly
from worldwright.core.errors import UsageError, users_frames_first
from worldwright.core.lazy import collecting_rarely
from worldwright.core.spaces.stored import space_from_json
from worldwright.drawing import pages
from worldwright.native.host import host_errors
from worldwright.playing.evaluate import Evaluation
from worldwright.runs._env_changes import holds_objects
from worldwright.runs._evaluator import open_evaluator
from worldwright.runs._training import Training
from worldwright.runs.budget import UNDECIDED, Schedule
from worldwright.runs.config import RunConfig, resolve_run
from worldwright.runs.imitation import Pairs, from_function, from_pairs
from worldwright.runs.labels import labelled
from worldwright.runs.monitor import Board, Display
from worldwright.runs.process import persistent_compilations
from worldwright.runs.record import Record
from worldwright.runs.reports.outcome import Outcome
from worldwright.runs.reports.report import reporting_failure, write_episode, write_report
from worldwright.runs.store.checkpoints import Checkpoint
from worldwright.runs.store.folder import Description, RunFolder
from worldwright.runs.task import working_in
from worldwright.runs.warm_start import warm_started
from worldwright.sources.adapters.base import Recipe

Callback = Callable[[Record], Any]
_DRAWING = threading.Lock()  # runs may share a process, and an environment's drawing library may not bear that


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run."""

    path: Path
    policy: Policy = dataclasses.field(repr=False)  # the one that evaluated best
    steps: int
    metrics: list[dict[str, float]] = dataclasses.field(repr=False)  # the rows of metrics.jsonl
    evaluation: Evaluation | None = dataclasses.field(repr=False)  # of `policy`, acting greedily
    sampled_evaluation: Evaluation | None = dataclasses.field(default=None, repr=False)  # where that is clearly better
    _verdict: str = dataclasses.field(default="", repr=False)  # the top of its report, as HTML
    compilation: str = dataclasses.field(default="", repr=False)  # as on a batch
    score: float = dataclasses.field(default=math.nan, repr=False)  # the mean return, or the mean of `group_scores`
    group_scores: dict[str, float] = dataclasses.field(default_factory=dict, repr=False)  # as its report gives them
    agent: Agent | None = dataclasses.field(default=None, repr=False)  # with every setting, as chosen or given

    @property
    def report(self) -> Path:
        return RunFolder(self.path).report

    def _repr_html_(self) -> str:
        return pages.fragment(pages.Html(self._verdict), pages.tag("p.small", f"The whole report: {self.report}"))


def train(
    env: Any,
    agent: str | Agent | Mapping[str, Any] | None = None,
    steps: int | None = None,
    seed: int | None = None,
    out: str | Path | None = None,
    *,
    minutes: float | None = None,
    resume: bool = False,
    init: Any = None,
    baseline: Any = None,
    env_args: dict[str, Any] | None = None,
    eval_env: Any = None,
    eval_env_args: dict[str, Any] | None = None,
    eval_episodes: int | None = None,
    callback: Callable[[Record], Any] | None = None,
    workers: int | None = None,
    compile: bool | None = None,
    tensorboard: bool = False,
    progress: bool = True,
    check: bool = True,
) -> Run:
    """Train a policy, and write its checkpoints, metrics, learning curve, GIF and report to a folder.

    Args:
        env: anything that `ww.batch` takes, or a batch. A list or a batch sets the number of rows.
        agent: a name, or a configured instance from `worldwright.agents`. By default, one that suits `env`.
            Where there are groups, it may be a dict by group; a policy, a function or "random" in that is frozen.
        steps: environment steps in all, rounded up to whole rollouts. With neither this nor `minutes`, PPO, SAC, TD3
            and DDPG train while they improve, for at most five minutes; other agents have a number of their own.
        seed: 0 by default. The same seed, steps and settings repeat a run exactly.
        out: the run's folder. By default, a new one under ./runs.
        minutes: a budget in time, compiling included. With `steps` too, whichever ends first.
        resume: go on from the latest checkpoint in `out`, with all that run's arguments unless they are
            given. If there is none, start.
        init: a policy or a run's folder to start from, whose agent and settings are then the defaults; or a
            function, or `(observations, actions)`, which PPO imitates and then improves on.
        baseline: a function or a policy to report the result beside. By default, a function given as `init`.
        env_args: keyword arguments for an `env` that is given as an id, a file, a class or a function.
        eval_env: an environment on which to evaluate ten times during the run, and at its end. A game is
            always evaluated so, against fixed opponents.
        eval_env_args: keyword arguments for `eval_env`, which is `env` unless it is given. They are added to
            `env_args` where both come from the same source.
        eval_episodes: the episodes in each evaluation, 20 by default. With 0 there is no evaluation and no GIF.
        callback: called with a `Record` for each row of metrics.
        workers: as for `ww.batch`.
        compile: whether to run a stateful Python environment as machine code. By default, where that works and pays.
        tensorboard: also log to the folder's `tensorboard` directory.
        progress: show a progress bar.
        check: first run the checker's cheap checks, which warn of the faults that they find.
    """
    config = resolve_run(
        env,
        agent=agent,
        steps=steps,
        minutes=minutes,
        seed=seed,
        out=out,
        resume=resume,
        init=init,
        baseline=baseline,
        env_args=env_args,
        eval_env=eval_env,
        eval_env_args=eval_env_args,
        eval_episodes=eval_episodes,
        workers=workers,
        compile=compile,
        tensorboard=tensorboard,
        progress=progress,
        check=check,
    )
    with users_frames_first():
        return run_training(config, callback)


def run_training(config: RunConfig, callback: Callback | None = None) -> Run:
    """Carry out a run whose configuration is resolved."""
    display, began = Display(config.progress), time.monotonic()
    with contextlib.ExitStack() as stack:
        if callback and config.home:
            callback = _called_in(Path.cwd(), callback)
        stack.enter_context(working_in(config.home))
        if config.check:
            check_briefly(config.source, in_process=not config.workers)
        stack.enter_context(persistent_compilations())
        stack.enter_context(host_errors())
        if (config := config.with_chosen_settings()).agent_reason:
            display.say(config.agent_reason)
        checkpoint = config.folder.latest_checkpoint() if config.folder else None
        compile = config.compiling(endless=holds_objects(checkpoint))
        states = bool(shares_a_critic(config.agent, config.source.spec))
        envs = stack.enter_context(open_batch(config.source, config.agent.num_envs, config.workers, compile, states))
        if envs.compilation and config.source.batch is None:
            display.say(envs.compilation)
        config = config.for_batch(envs)
        description, policy = _first_policy(config, envs, checkpoint, display)
        evaluator = stack.enter_context(open_evaluator(config, envs, policy))

        display.say(f"Compiling {config.agent.name} for {envs.num_envs} copies of {description.name} ...")
        iteration = checkpoint.progress["iteration"] if checkpoint else 0
        with collecting_rarely():
            loop = Loop(envs, config.agent, policy, config.seed, config.budget.steps or UNDECIDED, iteration)
        schedule = Schedule(loop, config.budget, began, checkpoint.progress.get("seconds", 0.0) if checkpoint else 0.0)
        description = schedule.recorded(description)
        folder = stack.enter_context(config.claimed_folder())
        training = Training(loop, folder, checkpoint, description, schedule)
        for edit in description.edits[len(config.before.edits) :] if config.before else ():
            warnings.warn(f"{folder.path}: {edit}", stacklevel=3)
        folder.write_description(description)

        display.say(f"{'Resuming' if checkpoint else 'Training'} in {folder.path}, {config.budget}")
        with reporting_failure(folder, description):
            evaluator.start(folder, description, schedule, policy)
            if config.init is not None and not iteration:
                evaluator.admit(loop.policy())
            _iterate(config, training, display, [evaluator.on_record, *filter(None, [callback])])
            outcome = evaluator.conclude(loop.policy(), loop.steps)
        return _concluded(config, folder, schedule.recorded(description), loop, outcome, schedule, display)


def _first_policy(
    config: RunConfig, envs: Batch, checkpoint: Checkpoint | None, display: Display
) -> tuple[Description, Policy]:
    if envs.spec.lost and not checkpoint:
        raise UsageError(envs.spec.lost)
    init = None if checkpoint else config.init
    earlier = space_from_json(config.before.spaces["observation"]) if config.before else None
    spec = learned_spec(envs, config.agent, init.observation_space if isinstance(init, Policy) else earlier)
    description = config.describe(spec, checkpoint.progress["steps"] if checkpoint else 0)
    policy = new_policy(config.agent, spec, config.seed, envs.env)
    if init is None or isinstance(init, Policy):
        return description, policy if init is None else warm_started(policy, init, config.agent, spec)
    display.say(f"Imitating {Path(config.init_name or '').name} ...")
    if isinstance(init, Pairs):
        return description, from_pairs(policy, init, config.seed)
    return description, from_function(policy, config.source, init, config.seed, config.rough_steps)


def _called_in(folder: Path, callback: Callback) -> Callback:
    def call(record: Record) -> None:
        with contextlib.chdir(folder):
            callback(record)

    return call


def _iterate(config: RunConfig, training: Training, display: Display, callbacks: list[Callback]) -> None:
    sinks: list[Callable[[dict[str, float]], None]] = [display.update]
    folder, steps = training.folder.path, training.loop.steps
    with contextlib.ExitStack() as stack:
        if config.tensorboard:
            sinks.append(stack.enter_context(contextlib.closing(Board(folder / "tensorboard", steps))).write)
        stack.enter_context(display.bar(training.schedule.share_done))
        try:
            training.run(callbacks, sinks)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"Interrupted. The run is saved in {folder}; resume it to go on.") from None


def _concluded(
    config: RunConfig,
    folder: RunFolder,
    run: Description,
    loop: Loop,
    outcome: Outcome,
    schedule: Schedule,
    display: Display,
) -> Run:
    """Film the best policy, unless there are to be no episodes, and write the report."""
    remarks, metrics = outcome.remarks(loop.steps) + schedule.remarks(), folder.metrics()
    outcome = dataclasses.replace(outcome, plateaued=schedule.ending == "plateau")
    if outcome.greedy and not config.trial_folder:
        with _DRAWING:
            remarks.append(write_episode(folder, config.eval_source or config.source, outcome, run.seed))
    if result := " ".join([outcome.headline()] * bool(outcome.greedy) + remarks).strip():
        display.say(result)
    verdict, last_lines = write_report(folder, run, metrics, outcome, remarks, config.trial_folder)
    for line in (*last_lines, f"Report: {folder.report}"):
        display.say(line)
    policy = labelled(outcome.policy, config.agent, Recipe(run.env, run.env_args))
    return Run(
        folder.path,
        policy,
        loop.steps,
        metrics,
        outcome.greedy,
        outcome.sampled,
        verdict,
        loop.envs.compilation,
        outcome.score,
        outcome.scores,
        config.agent,
    )
