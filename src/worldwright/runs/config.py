"""`RunConfig`: a run's arguments, flags and stored description, resolved once by one set of rules."""

import contextlib
import dataclasses
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from worldwright.agents.agent import Agent, agent_class, make_agent
from worldwright.agents.defaults import TaskProfile
from worldwright.agents.policy import Policy, spaces_of
from worldwright.agents.teams.members import GroupAgents
from worldwright.batching.hosted.choice import ENDLESS, Compile, Work, checked_option, for_work
from worldwright.batching.protocol import Batch
from worldwright.core.errors import UsageError
from worldwright.core.files import read_arrays
from worldwright.core.values import positive_number, whole_number
from worldwright.playing.actors import Actor
from worldwright.runs import imitation
from worldwright.runs.budget import DEFAULT_MINUTES, Budget
from worldwright.runs.labels import agent_of, spaces_to_json
from worldwright.runs.load import can_open, name_of_policy, policy_named
from worldwright.runs.monitor import require_tensorboard
from worldwright.runs.store.folder import Description, Edit, RunFolder, describe_machine
from worldwright.runs.survey import choices_text, surveyed
from worldwright.runs.task import home_of, task_of, true_recipe, working_in
from worldwright.runs.teams.choices import with_stored_choices, with_team_choices
from worldwright.runs.teams.given import (
    group_agents,
    inherited_agents,
    parsed_agents,
    require_agents_fit,
    resumed_agents,
    try_functions,
    with_settings,
)
from worldwright.runs.warm_start import inherited_settings
from worldwright.sources.adapters.base import Recipe
from worldwright.sources.make import builder, file_of, import_from
from worldwright.sources.requirements import choose_agent
from worldwright.sources.source import Source, resolve
from worldwright.sources.spec import EnvSpec

_MOST_WARM_UP_ITERATIONS = 10
_MOST_MINUTES = 10**6


@dataclasses.dataclass(frozen=True)
class RunConfig:
    """Everything that decides a run. `resolve_run` makes it."""

    source: Source
    eval_source: Source | None  # None where the run is evaluated on its own environment
    agent: Agent
    agent_reason: str  # why this agent was chosen, or "" if it was given
    budget: Budget
    seed: int
    folder: RunFolder | None  # None for a new one under ./runs
    before: Description | None  # of the run that this one resumes
    home: Path | None  # where to work, if that is elsewhere, so that the task's relative paths keep their meaning
    init: Any  # a trained policy, a function or `Pairs` to imitate, or None
    init_name: str | None
    baseline: Any  # a policy or a function, or None
    baseline_name: str | None
    eval_episodes: int
    workers: int | None
    compile: bool | None
    tensorboard: bool
    progress: bool
    check: bool
    trial_folder: Path | None = None  # for a sweep's trial, which has no GIF: where it will lie

    @property
    def rough_steps(self) -> int:
        """The run's steps, or a stand-in for them where the clock decides."""
        return self.budget.steps or self.agent.default_steps(self.source.spec)

    def compiling(self, endless: bool = False) -> Compile:
        """Whether a Python environment is to be compiled."""
        return for_work(self.compile, Work(self.budget.steps) if self.budget.steps and not endless else ENDLESS)

    def with_chosen_settings(self) -> Self:
        """With the settings that were not given chosen for the task, which may take a trial of it."""
        if not (agent := self.agent).is_open:
            return self
        if rows := len(self.source.rows) or (self.source.batch is not None and self.source.batch.num_envs):
            agent = dataclasses.replace(agent, num_envs=rows)
        task = TaskProfile(self.source.spec, self.budget.steps, 60 * (self.budget.minutes or 0), imitates=self.imitates)
        if agent._surveys:
            task = surveyed(
                task, self.source, self.workers, self.compiling(), getattr(agent, "recurrent", False) is None
            )
        agent = agent.for_task(task)
        return dataclasses.replace(
            self, agent=agent, agent_reason=f"{self.agent_reason}\n{choices_text(self.agent, agent)}".strip()
        )

    def for_batch(self, envs: Batch) -> Self:
        """With the number of rows that the batch has: a list, or a batch of the user's, sets its own."""
        return dataclasses.replace(self, agent=dataclasses.replace(self.agent, num_envs=envs.num_envs))

    def describe(self, spec: EnvSpec, steps_taken: int) -> Description:
        """What `run.json` is to hold, given the policy's spec. Refuses to resume a run that was another."""
        recipe, probe = true_recipe(self.source), not self.workers
        description = Description(
            name=self.source.name,
            env=recipe.target,
            env_args=recipe.arguments,
            spaces=spaces_to_json(spaces_of(spec).value),
            agent=self.agent.name,
            settings=json.loads(json.dumps(self.agent.settings())),
            own_network=self.agent.own_network is not None,
            steps=self.budget.steps,
            minutes=self.budget.minutes,
            while_improving=self.budget.while_improving,
            seed=self.seed,
            machine=describe_machine(),
            eval_env=true_recipe(self.eval_source) if self.eval_source else None,
            eval_episodes=self.eval_episodes,
            task=task_of(self.source, probe),
            eval_task=task_of(self.eval_source, probe) if self.eval_source else None,
            init=self.before.init if self.before else self.init_name,
            baseline=self.baseline_name,
            critic_warm_up=self.before.critic_warm_up if self.before else self._critic_warm_up(),
            workers=self.workers,
            compile=self.compile,
            tensorboard=self.tensorboard,
        )
        if self.folder and self.before:
            _require_same_run(self.folder, self.before, description)
            return _continued(self.before, description, steps_taken)
        return description

    @property
    def imitates(self) -> bool:
        return self.init is not None and not isinstance(self.init, Policy)

    def _critic_warm_up(self) -> int:
        iterations = self.rough_steps // (self.agent.num_envs * self.agent.rollout_steps)
        return min(_MOST_WARM_UP_ITERATIONS, math.ceil(iterations / 5)) if self.imitates else 0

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
    agent: str | Agent | Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    steps: float | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    init: Any = None,
    baseline: Any = None,
    env_args: Mapping[str, Any] | None = None,
    eval_env: Any = None,
    eval_env_args: Mapping[str, Any] | None = None,
    eval_episodes: int | None = None,
    workers: int | None = None,
    compile: bool | None = None,
    tensorboard: bool = False,
    progress: bool = True,
    check: bool = True,
) -> RunConfig:
    """Check the arguments of `ww.train`, and fill in those that are None: from the run that is resumed, if any.

    `settings` replace the agent's own, whether that is named, stored or chosen.
    """
    folder, before = _earlier_run(out, resume)
    if before:
        seed = before.seed if seed is None else seed
        eval_episodes = before.eval_episodes if eval_episodes is None else eval_episodes
        workers, tensorboard = before.workers if workers is None else workers, tensorboard or before.tensorboard
        compile = before.compile if compile is None else compile
    steps = None if steps is None else whole_number(steps, "steps", 1, 10**12 - 1)
    minutes = None if minutes is None else positive_number(minutes, "minutes", _MOST_MINUTES)
    seed = whole_number(0 if seed is None else seed, "seed", 0, 2**32 - 1)
    eval_episodes = whole_number(20 if eval_episodes is None else eval_episodes, "eval_episodes", 0, 10**7)
    init, init_name = _init(init, agent, bool(folder and folder.latest_checkpoint()), before)
    baseline, baseline_name = _baseline(baseline, before)
    if baseline is None and callable(init) and not isinstance(init, Policy):
        baseline, baseline_name = init, init_name
    if tensorboard:
        require_tensorboard()
    source = _source(env, env_args or {}, before)
    eval_source = evaluation_source(eval_env, eval_env_args or {}, source, before)
    home = home_of(before.task) if before and not source.is_instance else None
    if home:
        import_from(home)  # for package.module:Class
    with working_in(home):
        agent, reason = _agent(agent, settings or {}, source, before, init)
        source, eval_source = source.indexed(agent.sees_index), eval_source and eval_source.indexed(agent.sees_index)
        if init is not None and not isinstance(init, Policy) and agent.name != "ppo":
            raise UsageError(f"Only ppo can start from a function or recorded pairs, and not {agent.name}.")
        require_agents_fit(agent, source.spec)
        try_functions(agent, source)
        if before and before.agent == agent.name:
            agent = with_stored_choices(agent.following(before.settings), before.settings, source.spec)
        agent, chosen = with_team_choices(agent, source, workers, init)
    return RunConfig(
        source=source,
        eval_source=eval_source,
        agent=agent,
        agent_reason=f"{reason} {chosen}".strip(),
        budget=_budget(steps, minutes, folder, before, agent, source.spec),
        seed=seed,
        folder=RunFolder(folder.path.absolute()) if folder and home else folder,
        before=before,
        home=home,
        init=init,
        init_name=init_name,
        baseline=baseline,
        baseline_name=baseline_name,
        eval_episodes=eval_episodes,
        workers=workers,
        compile=checked_option(compile),
        tensorboard=tensorboard,
        progress=progress,
        check=check,
    )


def _budget(
    steps: int | None,
    minutes: float | None,
    folder: RunFolder | None,
    before: Description | None,
    agent: Agent,
    spec: EnvSpec,
) -> Budget:
    if folder and before and minutes and minutes == before.minutes and steps in (None, before.steps):
        checkpoint = folder.latest_checkpoint()
        if not (before.steps and checkpoint and checkpoint.progress["steps"] >= before.steps):
            return Budget.of(before)  # the same command again finishes the run; only a finished one is extended
    if steps or minutes:
        return Budget(steps, minutes)
    if before:
        return Budget.of(before)
    if agent.for_task(TaskProfile(spec, None)).held_share:
        return Budget(None, DEFAULT_MINUTES, while_improving=True)
    return Budget(agent.default_steps(spec), None)  # its schedules need their length from the start


def _init(init: Any, agent: Any, begun: bool, before: Description | None) -> tuple[Any, str | None]:
    """What to start from, and its name. A run that has begun needs it no more, but its other seeds may."""
    if init is None and before and can_open(before.init):
        init = before.init
    if isinstance(init, tuple | list) and len(init) == 2:
        return imitation.Pairs(*init), "recorded pairs"
    if isinstance(init, str | Path) and begun and not can_open(name_of_policy(init)):
        return None, None
    if isinstance(init, str | Path) and str(init).lower().endswith(".npz"):
        arrays = read_arrays(init)
        if not isinstance(arrays, dict) or not {"observations", "actions"} <= set(arrays):
            raise UsageError(f"{init} must hold the arrays `observations` and `actions`, as numpy.savez writes them.")
        return imitation.Pairs(arrays["observations"], arrays["actions"]), name_of_policy(init)
    if not (init is None or isinstance(init, str | Path) or callable(init)):
        raise UsageError(
            f"init must be a policy, a run's folder, a function or (observations, actions), but is {init!r:.80}."
        )
    like = agent.own_network if isinstance(agent, Agent) else None
    return policy_named(init, like) if isinstance(init, str | Path) else init, name_of_policy(init)


def _baseline(baseline: Any, before: Description | None) -> tuple[Any, str | None]:
    if baseline is None and before and can_open(before.baseline):
        baseline = before.baseline
    if not (baseline is None or isinstance(baseline, str | Path | Actor) or callable(baseline)):
        raise UsageError(f"baseline must be a function, a policy or a run's folder, but is {baseline!r:.80}.")
    return policy_named(baseline) if isinstance(baseline, str | Path) else baseline, name_of_policy(baseline)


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
    if env is None and before:
        if before.env is None:
            raise UsageError(f"This run's {before.name} was built in Python. To resume, give it again, as it was.")
        env = before.env
    if env is None:
        raise UsageError("Say what to train on, as in `worldwright train CartPole-v1` or `worldwright train env.py`.")
    source = resolve(env, arguments)
    if before and not (source.is_instance or source.rows):
        return resolve(env, {**before.env_args, **arguments})
    return source


def evaluation_source(
    env: Any, arguments: Mapping[str, Any], source: Source, before: Description | None = None
) -> Source | None:
    """The source of `eval_env` with `eval_env_args`, for a run on `source`; None if it has neither."""
    stored = before and before.eval_env
    if env is None and stored:
        if stored.target is not None:
            return resolve(stored.target, {**stored.arguments, **arguments})
        if not arguments:
            raise UsageError("This run's eval_env was built in Python. To resume, give it, or eval_env_args, again.")
    if env is None:
        if arguments and (source.is_instance or source.rows):
            raise UsageError("eval_env_args needs an environment to build. Give an id, a file or a class as eval_env.")
        return resolve(source, arguments) if arguments else None
    own = resolve(env, arguments)
    if own.is_instance or own.rows:
        return own
    inherited = source.arguments if _same_maker(own, source) else {}
    earlier = stored.arguments if stored and stored.target == own.recipe.target else {}
    return resolve(env, {**inherited, **earlier, **arguments})


def _same_maker(one: Source, other: Source) -> bool:
    """Whether both are built by one class or function, however each names it."""

    def maker(source: Source) -> Any:
        return builder(source.given) if isinstance(source.given, str) and file_of(source.given) else source.given

    if other.is_instance or other.rows:
        return False
    return one.given == other.given or maker(one) is maker(other) or one.recipe.target == (other.recipe.target or "")


def _agent(
    agent: Any, settings: Mapping[str, Any], source: Source, before: Description | None, init: object
) -> tuple[Agent, str]:
    if isinstance(agent := parsed_agents(agent) if isinstance(agent, str) else agent, Mapping):
        stored = before.settings.get("groups", {}) if before else {}
        return group_agents(agent, settings, source.spec, init, stored), ""
    if agent is None and before and before.agent == GroupAgents.name:
        return with_settings(resumed_agents(before.settings), settings), ""
    if agent is None and not before and isinstance(earlier := agent_of(init), GroupAgents):
        return with_settings(inherited_agents(earlier, init), settings), ""
    if isinstance(agent, Agent):
        return dataclasses.replace(agent, **settings).following(
            {} if before else inherited_settings(init, type(agent))
        ), ""
    if agent is not None and not isinstance(agent, str):
        raise UsageError(f"agent must be a name or an instance, such as 'ppo' or PPO(gamma=0.9), but is {agent!r}.")
    if before and agent in (None, before.agent):
        return make_agent(before.agent, {**before.settings, **settings}), ""
    if init is not None and not isinstance(init, Policy) and agent in (None, "ppo"):
        return make_agent("ppo", dict(settings)), ""
    if agent is None and (earlier := agent_of(init)):
        agent = earlier.name
    name, reason = (agent, "") if agent else choose_agent(source.spec)
    return make_agent(name, {**inherited_settings(init, agent_class(name)), **settings}), reason


def _require_same_run(folder: RunFolder, before: Description, now: Description) -> None:
    def fixed(run: Description) -> dict[str, Any]:
        known: dict[str, Any] = {"environment": run.name, "agent": run.agent, "seed": run.seed}
        known["own_network"] = run.own_network
        if before.task and run.task:
            known["env_args"] = run.task.arguments
        elif before.env and now.env:
            known["env_args"] = run.env_args
        if before.eval_task and run.eval_task:
            known["eval_env_args"] = run.eval_task.arguments
        return known | run.spaces | run.settings

    if now.steps and before.steps and now.steps < before.steps:
        raise UsageError(f"{folder.path} was started for {before.steps:,} steps. Resuming can only make it longer.")
    for name, old in fixed(before).items():
        if (new := fixed(now).get(name)) != old:
            raise UsageError(
                f"{folder.path} was started with {name} = {old!r:.200}, and cannot be resumed with {new!r:.200}. "
                "Give the same again, or start a new run from its policy with --init (init=)."
            )


def _continued(before: Description, now: Description, steps: int) -> Description:
    """`now`, with the edits that were made to the run's tasks, earlier and since it last trained."""
    edits, changes, attributes = before.edits, [], []
    if before.task and now.task:
        changes, attributes = before.task.changes(now.task), before.task.changed_attributes(now.task)
        now = dataclasses.replace(now, task=now.task.joined(before.task))
    in_training = bool(changes)
    if now.eval_env and (not before.eval_env or _stem(before.eval_env) != _stem(now.eval_env)):
        changes.append("eval_env")
    elif before.eval_task and now.eval_task:
        changes += before.eval_task.changes(now.eval_task)
        now = dataclasses.replace(now, eval_task=now.eval_task.joined(before.eval_task))
    if changes and before.task:  # format 1 recorded no eval_env
        edits = [*edits, Edit(steps, list(dict.fromkeys(changes)), attributes, in_training)]
    return dataclasses.replace(now, edits=edits)


def _stem(recipe: Recipe) -> str:
    return Path(recipe.target or "").name
