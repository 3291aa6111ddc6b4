"""`ww.train`: from an environment to a run folder."""

import contextlib
import dataclasses
import json
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np

from worldwright.agents.agent import Agent, make_agent
from worldwright.agents.groups import for_task
from worldwright.agents.loop import Loop, task_of
from worldwright.agents.policy import Policy
from worldwright.batching.batch import borrowed_batch, factory_of
from worldwright.checker.brief import check_briefly
from worldwright.core.errors import UsageError
from worldwright.core.spaces.stored import space_to_json
from worldwright.core.stateful import has_turns
from worldwright.core.values import whole_number
from worldwright.native.host import host_errors
from worldwright.playing.evaluate import Evaluation
from worldwright.runs._evaluator import Judge, judging, single
from worldwright.runs._origin import origin_of
from worldwright.runs._training import Training
from worldwright.runs.load import load
from worldwright.runs.monitor import Board, Display, require_tensorboard
from worldwright.runs.process import persistent_compilations
from worldwright.runs.record import Record
from worldwright.runs.reports.report import write_episode, write_report
from worldwright.runs.store.checkpoints import filled, named_arrays
from worldwright.runs.store.folder import Description, RunFolder, describe_machine
from worldwright.sources.requirements import Task, choose_agent, require_fit
from worldwright.sources.views import as_seen_by

DEFAULT_AGENT = "ppo"  # what `choose_agent` gives most environments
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
    folder, before = _earlier_run(out, resume)
    if agent is None and not before and isinstance(init, str | Path):
        agent = RunFolder(init).description().agent
    to_choose, agent = agent is None and not before, _named_agent(agent, before)
    steps = before.steps if steps is None and before else steps
    steps = None if steps is None else whole_number(steps, "steps", 1, 10**12 - 1)
    seed = whole_number(before.seed if seed is None and before else 0 if seed is None else seed, "seed", 0, 2**32 - 1)
    eval_episodes = whole_number(eval_episodes, "eval_episodes", 0, 10**7)
    if tensorboard:
        require_tensorboard()
    source = factory_of(env, **env_args) if env_args else env
    display = Display(progress)
    if check:
        check_briefly(source, in_process=not workers)

    with contextlib.ExitStack() as stack:
        stack.enter_context(persistent_compilations())
        stack.enter_context(host_errors())
        borrowing = stack.enter_context(contextlib.ExitStack())
        envs = borrowing.enter_context(borrowed_batch(as_seen_by(agent, source), agent.num_envs, workers=workers))
        if to_choose:
            name, reason = choose_agent(task_of(envs))
            display.say(reason)
            if name != agent.name:  # it has its own number of rows
                borrowing.close()
                agent = make_agent(name, {})
                envs = borrowing.enter_context(borrowed_batch(source, agent.num_envs, workers=workers))
        task, agent = task_of(envs), dataclasses.replace(agent, num_envs=envs.num_envs)
        steps, eval_env = steps or agent._steps_for(task), None if eval_env is None else as_seen_by(agent, eval_env)
        require_fit(agent.name, task)
        description = _describe(env, env_args or {}, task, agent, steps, seed)
        if folder and before:
            _require_same_run(folder, before, description)
        checkpoint = folder.latest_checkpoint() if folder else None
        policy = _first_policy(agent, task, seed, None if checkpoint else init)
        judge = stack.enter_context(judging(eval_env, source, envs, policy, eval_episodes, seed))

        display.say(f"Compiling {agent.name} for {envs.num_envs} copies of {description.name} ...")
        loop = Loop(envs, agent, policy, seed, steps, checkpoint.progress["iteration"] if checkpoint else 0)
        folder = folder or RunFolder.unused(description.name)
        stack.enter_context(folder.locked())
        if not before:
            _require_empty(folder)  # again: another process may have come and gone meanwhile
        training = Training(loop, folder, checkpoint)
        folder.write_description(description)

        total = loop.iterations * loop.steps_per_iteration
        sinks: list[Callable[[dict[str, float]], None]] = [display.update]
        if tensorboard:
            sinks.append(stack.enter_context(contextlib.closing(Board(folder.path / "tensorboard", loop.steps))).write)
        rehearsal = stack.enter_context(ThreadPoolExecutor(1)).submit(judge.rehearse, policy)
        display.say(f"{'Resuming' if checkpoint else 'Training'} in {folder.path}")
        try:
            with display.bar(loop.steps, total):
                training.run(judge.callbacks(folder, total) + ([callback] if callback else []), sinks)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"Interrupted. The run is saved in {folder.path}; resume it to go on.") from None

        wait([rehearsal])  # if it failed, the real thing will say why
        shown = single(source if eval_env is None else eval_env)
        return _concluded(folder, description, loop, judge if eval_episodes else None, shown, display)


def _concluded(
    folder: RunFolder, run: Description, loop: Loop, judge: Judge | None, shown: Any, display: Display
) -> Run:
    """Evaluate and film the final policy, if there is a judge, and write the report."""
    policy, evaluation, remark = loop.policy(), None, ""
    if judge:
        evaluation = judge.final(policy)
        with _DRAWING:
            remark = write_episode(folder, shown, policy, run.seed)
        episodes = "games against random play" if has_turns(loop.envs.env) else "greedy episodes"
        display.say(
            f"Mean return {evaluation.mean_return:,.2f} over {len(evaluation.returns)} {episodes}. {remark}".strip()
        )
    metrics = folder.metrics()
    write_report(folder, run, metrics, evaluation, remark)
    display.say(f"Report: {folder.report}")
    return Run(folder.path, policy, loop.steps, metrics, evaluation)


def _earlier_run(out: str | Path | None, resume: bool) -> tuple[RunFolder | None, Description | None]:
    if out is None:
        if resume:
            raise UsageError("Resuming needs the run's folder: give it as `out` (--out).")
        return None, None
    folder = RunFolder(out)
    if folder.path.exists() and not folder.path.is_dir():
        raise UsageError(f"{folder.path} is a file. Give a folder for the run.")
    if not resume:
        _require_empty(folder)
    return folder, folder.description() if folder.holds_run() else None


def _require_empty(folder: RunFolder) -> None:
    if folder.holds_run():
        raise UsageError(
            f"{folder.path} already holds a run. Go on with it by --resume (resume=True), or choose another "
            "folder with --out."
        )


def _named_agent(agent: str | Agent | None, before: Description | None) -> Agent:
    if isinstance(agent, Agent):
        return agent
    if agent is not None and not isinstance(agent, str):
        raise UsageError(f"agent must be a name or an instance, such as 'ppo' or PPO(gamma=0.9), but is {agent!r}.")
    if before and agent in (None, before.agent):
        return make_agent(before.agent, before.settings)
    return make_agent(agent or DEFAULT_AGENT, {})


def _describe(env: Any, env_args: dict[str, Any], task: Task, agent: Agent, steps: int, seed: int) -> Description:
    spaces = {"observation": space_to_json(task.observation_space), "action": space_to_json(task.action_space)}
    return Description(
        *origin_of(env, env_args, task.env),
        spaces=spaces | {"groups": task.groups and dict(task.groups)},
        agent=agent.name,
        settings=json.loads(json.dumps(agent.settings())),
        own_network=getattr(agent, "network", None) is not None,
        steps=steps,
        seed=seed,
        machine=describe_machine(),
    )


def _require_same_run(folder: RunFolder, before: Description, now: Description) -> None:
    def fixed(run: Description) -> dict[str, Any]:
        rebuilt = {"env_args": run.env_args} if before.env and now.env else {}  # its file may have moved
        known = {"environment": run.name, "agent": run.agent, "seed": run.seed, "own_network": run.own_network}
        return known | rebuilt | run.spaces | run.settings

    if now.steps < before.steps:
        raise UsageError(f"{folder.path} was started for {before.steps:,} steps. Resuming can only make it longer.")
    for name, old in fixed(before).items():
        if (new := fixed(now).get(name)) != old:
            raise UsageError(
                f"{folder.path} was started with {name} = {old!r:.200}, and cannot be resumed with {new!r:.200}. "
                "Give the same again, or start a new run from its policy with --init (init=)."
            )


def _first_policy(agent: Agent, task: Task, seed: int, init: Policy | str | Path | None) -> Policy:
    policy: Policy = for_task(agent, task)._new_policy(task, np.random.default_rng(seed))
    if init is None:
        return policy
    if isinstance(init, str | Path):
        init = load(init, like=getattr(agent, "network", None))
    if not isinstance(init, Policy):
        raise UsageError(f"init must be a trained policy or a run's folder, but is {init!r:.80}.")
    return filled(policy, named_arrays(init), "The policy given as init")
