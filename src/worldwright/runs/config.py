"""`RunConfig`: a run's arguments, flags and stored description, resolved once by one set of rules."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from worldwright.agents.agent import Agent, make_agent
from worldwright.agents.policy import Policy
from worldwright.batching.protocol import Batch
from worldwright.core.errors import UsageError
from worldwright.core.spaces.stored import space_to_json
from worldwright.core.values import whole_number
from worldwright.runs.monitor import require_tensorboard
from worldwright.runs.store.folder import Description, RunFolder, describe_machine
from worldwright.sources.requirements import choose_agent, require_fit
from worldwright.sources.source import Source, resolve
from worldwright.sources.spec import EnvSpec


@dataclasses.dataclass(frozen=True)
class RunConfig:
    """Everything that decides a run. `resolve_run` makes it."""

    source: Source
    eval_source: Source | None  # None where the run is evaluated on its own environment
    agent: Agent
    agent_reason: str  # why this agent was chosen, or "" if it was given
    steps: int
    seed: int
    folder: RunFolder | None  # None for a new one under ./runs
    before: Description | None  # of the run that this one resumes
    init: Policy | str | Path | None
    eval_episodes: int
    workers: int | None
    tensorboard: bool
    progress: bool
    check: bool

    def for_batch(self, envs: Batch) -> Self:
        """With the number of rows that the batch has: a list, or a batch of the user's, sets its own."""
        return dataclasses.replace(self, agent=dataclasses.replace(self.agent, num_envs=envs.num_envs))

    def describe(self, spec: EnvSpec) -> Description:
        """What `run.json` is to hold, given the policy's spec. Refuses to resume a run that was another."""
        spaces = {"observation": space_to_json(spec.observation_space), "action": space_to_json(spec.action_space)}
        description = Description(
            name=self.source.name,
            env=self.source.recipe.target,
            env_args=self.source.recipe.arguments,
            spaces=spaces | {"groups": spec.groups and dict(spec.groups), "masked": spec.masked},
            agent=self.agent.name,
            settings=json.loads(json.dumps(self.agent.settings())),
            own_network=self.agent.own_network is not None,
            steps=self.steps,
            seed=self.seed,
            machine=describe_machine(),
            eval_env=self.eval_source.recipe if self.eval_source else None,
            eval_episodes=self.eval_episodes,
        )
        if self.folder and self.before:
            _require_same_run(self.folder, self.before, description)
        return description

    @contextlib.contextmanager
    def claimed_folder(self) -> Iterator[RunFolder]:
        """The run's folder, created, and locked against other processes."""
        folder = self.folder or RunFolder.unused(self.source.name)
        with folder.locked():
            if not self.before:
                _require_empty(folder)  # again: another process may have come and gone meanwhile
            yield folder


def resolve_run(
    env: Any = None,
    *,
    agent: str | Agent | None = None,
    settings: Mapping[str, Any] | None = None,
    steps: float | None = None,
    seed: int | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    init: Policy | str | Path | None = None,
    env_args: Mapping[str, Any] | None = None,
    eval_env: Any = None,
    eval_episodes: int | None = None,
    workers: int | None = None,
    tensorboard: bool = False,
    progress: bool = True,
    check: bool = True,
) -> RunConfig:
    """Check the arguments of `ww.train`, and fill in those that are None: from the run that is resumed, if any.

    `settings` replace the agent's own, whether that is named, stored or chosen.
    """
    folder, before = _earlier_run(out, resume)
    if before:
        steps, seed = before.steps if steps is None else steps, before.seed if seed is None else seed
        eval_episodes = before.eval_episodes if eval_episodes is None else eval_episodes
    steps = None if steps is None else whole_number(steps, "steps", 1, 10**12 - 1)
    seed = whole_number(0 if seed is None else seed, "seed", 0, 2**32 - 1)
    eval_episodes = whole_number(20 if eval_episodes is None else eval_episodes, "eval_episodes", 0, 10**7)
    if not isinstance(init, Policy | str | Path | None):
        raise UsageError(f"init must be a trained policy or a run's folder, but is {init!r:.80}.")
    if tensorboard:
        require_tensorboard()
    source = _source(env, env_args or {}, before)
    if agent is None and not before and isinstance(init, str | Path):
        agent = RunFolder(init).description().agent
    agent, reason = _agent(agent, settings or {}, source, before)
    source, eval_source = source.indexed(agent.sees_index), _eval_source(eval_env, before)
    require_fit(agent.name, source.spec)
    return RunConfig(
        source=source,
        eval_source=eval_source and eval_source.indexed(agent.sees_index),
        agent=agent,
        agent_reason=reason,
        steps=steps or agent.default_steps(source.spec),
        seed=seed,
        folder=folder,
        before=before,
        init=init,
        eval_episodes=eval_episodes,
        workers=workers,
        tensorboard=tensorboard,
        progress=progress,
        check=check,
    )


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


def _source(env: Any, arguments: Mapping[str, Any], before: Description | None) -> Source:
    if env is None and not (env := before and before.env):
        raise UsageError("Say what to train on, as in `worldwright train CartPole-v1` or `worldwright train env.py`.")
    source = resolve(env, arguments)
    if before and not (source.is_instance or source.rows):
        return resolve(env, {**before.env_args, **arguments})
    return source


def _eval_source(eval_env: Any, before: Description | None) -> Source | None:
    if eval_env is not None:
        return resolve(eval_env)
    if not (before and before.eval_env):
        return None
    if before.eval_env.target is None:
        raise UsageError("This run was evaluated on an eval_env that was built in Python. Give it again, to resume.")
    return resolve(before.eval_env.target, before.eval_env.arguments)


def _agent(
    agent: str | Agent | None, settings: Mapping[str, Any], source: Source, before: Description | None
) -> tuple[Agent, str]:
    if isinstance(agent, Agent):
        return dataclasses.replace(agent, **settings), ""
    if agent is not None and not isinstance(agent, str):
        raise UsageError(f"agent must be a name or an instance, such as 'ppo' or PPO(gamma=0.9), but is {agent!r}.")
    if before and agent in (None, before.agent):
        return make_agent(before.agent, {**before.settings, **settings}), ""
    name, reason = (agent, "") if agent else choose_agent(source.spec)
    return make_agent(name, dict(settings)), reason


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
