"""`ww.train`: from an environment to a run folder."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from worldwright.agents.agent import Agent
from worldwright.agents.groups import learned_spec, new_policy
from worldwright.agents.loop import Loop
from worldwright.agents.policy import Policy
from worldwright.batching.batch import open_batch
from worldwright.batching.protocol import Batch
from worldwright.checker.brief import check_briefly
from worldwright.core.errors import UsageError
from worldwright.core.spaces.stored import space_from_json
from worldwright.native.host import host_errors
from worldwright.playing.evaluate import Evaluation
from worldwright.runs._evaluator import Evaluator, open_evaluator
from worldwright.runs._training import Training
from worldwright.runs.config import RunConfig, resolve_run
from worldwright.runs.load import load
from worldwright.runs.monitor import Board, Display
from worldwright.runs.process import persistent_compilations
from worldwright.runs.record import Record
from worldwright.runs.reports.report import write_episode, write_report
from worldwright.runs.store.checkpoints import filled, named_arrays
from worldwright.runs.store.folder import Description, RunFolder

Callback = Callable[[Record], Any]
_DRAWING = threading.Lock()  # runs may share a process, and an environment's drawing library may not bear that


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run."""

    path: Path
    policy: Policy = dataclasses.field(repr=False)
    steps: int
    metrics: list[dict[str, float]] = dataclasses.field(repr=False)  # the rows of metrics.jsonl
    evaluation: Evaluation | None = dataclasses.field(repr=False)  # of the final policy, acting greedily

    @property
    def report(self) -> Path:
        return RunFolder(self.path).report


def train(
    env: Any,
    agent: str | Agent | None = None,
    steps: int | None = None,
    seed: int | None = None,
    out: str | Path | None = None,
    *,
    resume: bool = False,
    init: Policy | str | Path | None = None,
    env_args: dict[str, Any] | None = None,
    eval_env: Any = None,
    eval_episodes: int = 20,
    callback: Callable[[Record], Any] | None = None,
    workers: int | None = None,
    tensorboard: bool = False,
    progress: bool = True,
    check: bool = True,
) -> Run:
    """Train a policy, and write its checkpoints, metrics, learning curve, GIF and report to a folder.

    Args:
        env: anything that `ww.batch` takes, or a batch. A list or a batch sets the number of rows.
        agent: a name, or a configured instance from `worldwright.agents`. By default, one that suits `env`.
        steps: environment steps in all, rounded up to whole rollouts. By default, the agent's own figure.
        seed: 0 by default. The same seed repeats a run exactly.
        out: the run's folder. By default, a new one under ./runs.
        resume: go on from the latest checkpoint in `out`, with that run's agent, steps and seed unless
            they are given. If there is none, start.
        init: a policy, or a run's folder, to start from.
        env_args: keyword arguments for an `env` that is given as an id, a file, a class or a function.
        eval_env: an environment on which to evaluate ten times during the run, and at its end. A game is
            always evaluated so, against fixed opponents.
        eval_episodes: the episodes in each evaluation. With 0 there is no evaluation and no GIF.
        callback: called with a `Record` for each row of metrics.
        workers: as for `ww.batch`.
        tensorboard: also log to the folder's `tensorboard` directory.
        progress: show a progress bar.
        check: first run the checker's cheap checks, which warn of the faults that they find.
    """
    config = resolve_run(
        env,
        agent=agent,
        steps=steps,
        seed=seed,
        out=out,
        resume=resume,
        init=init,
        env_args=env_args,
        eval_env=eval_env,
        eval_episodes=eval_episodes,
        workers=workers,
        tensorboard=tensorboard,
        progress=progress,
        check=check,
    )
    return run_training(config, callback)


def run_training(config: RunConfig, callback: Callback | None = None) -> Run:
    """Carry out a run whose configuration is resolved."""
    display = Display(config.progress)
    if config.check:
        check_briefly(config.source, in_process=not config.workers)
    if config.agent_reason:
        display.say(config.agent_reason)
    with contextlib.ExitStack() as stack:
        stack.enter_context(persistent_compilations())
        stack.enter_context(host_errors())
        envs = stack.enter_context(open_batch(config.source, config.agent.num_envs, config.workers))
        config = config.for_batch(envs)
        checkpoint = config.folder.latest_checkpoint() if config.folder else None
        description, policy = _first_policy(config, envs, resuming=checkpoint is not None)
        evaluator = stack.enter_context(open_evaluator(config, envs, policy))

        display.say(f"Compiling {config.agent.name} for {envs.num_envs} copies of {description.name} ...")
        iteration = checkpoint.progress["iteration"] if checkpoint else 0
        loop = Loop(envs, config.agent, policy, config.seed, config.steps, iteration)
        folder = stack.enter_context(config.claimed_folder())
        training = Training(loop, folder, checkpoint)
        folder.write_description(description)

        display.say(f"{'Resuming' if checkpoint else 'Training'} in {folder.path}")
        with _in_background(evaluator.precompile, policy):
            _iterate(config, training, display, evaluator.callbacks(folder, training.total_steps), callback)
        return _concluded(config, folder, description, loop, evaluator, display)


def _first_policy(config: RunConfig, envs: Batch, resuming: bool) -> tuple[Description, Policy]:
    if envs.spec.lost and not resuming:
        raise UsageError(envs.spec.lost)
    init = None if resuming else config.init
    init = load(init, like=config.agent.own_network) if isinstance(init, str | Path) else init
    earlier = space_from_json(config.before.spaces["observation"]) if config.before else None
    earlier = init.observation_space if init else earlier
    description = config.describe(spec := learned_spec(envs, config.agent, earlier))
    policy = new_policy(config.agent, spec, config.seed, envs.env)
    return description, filled(policy, named_arrays(init), "The policy given as init") if init else policy


@contextlib.contextmanager
def _in_background(work: Callable[[Policy], None], policy: Policy) -> Iterator[None]:
    with ThreadPoolExecutor(1) as pool:
        pool.submit(work, policy)  # if it fails, the real thing will say why
        yield


def _iterate(
    config: RunConfig, training: Training, display: Display, own: list[Callback], callback: Callback | None
) -> None:
    sinks: list[Callable[[dict[str, float]], None]] = [display.update]
    folder, steps = training.folder.path, training.loop.steps
    with contextlib.ExitStack() as stack:
        if config.tensorboard:
            sinks.append(stack.enter_context(contextlib.closing(Board(folder / "tensorboard", steps))).write)
        stack.enter_context(display.bar(steps, training.total_steps))
        try:
            training.run([*own, callback] if callback else own, sinks)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"Interrupted. The run is saved in {folder}; resume it to go on.") from None


def _concluded(
    config: RunConfig, folder: RunFolder, run: Description, loop: Loop, evaluator: Evaluator, display: Display
) -> Run:
    """Evaluate and film the final policy, unless there are to be no episodes, and write the report."""
    policy, evaluation, remark = loop.policy(), None, ""
    if config.eval_episodes:
        evaluation = evaluator.final(policy)
        with _DRAWING:
            remark = write_episode(folder, config.eval_source or config.source, policy, run.seed)
        episodes = "games against random play" if loop.envs.spec.turns else "greedy episodes"
        display.say(
            f"Mean return {evaluation.mean_return:,.2f} over {len(evaluation.returns)} {episodes}. {remark}".strip()
        )
    metrics = folder.metrics()
    write_report(folder, run, metrics, evaluation, remark)
    display.say(f"Report: {folder.report}")
    return Run(folder.path, policy, loop.steps, metrics, evaluation)
