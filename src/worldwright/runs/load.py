"""Reading a run back: its policy, and its environment."""

import contextlib
import dataclasses
import json
import os
import re
import shlex
import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from worldwright import agents
from worldwright.agents.agent import Agent, make_agent
from worldwright.agents.groups import new_policy
from worldwright.agents.policy import Policy
from worldwright.agents.teams.members import CHANCE, GroupAgents, Player, new_member_policy
from worldwright.agents.teams.policies import GroupPolicy, ScriptedPolicy
from worldwright.core.errors import UsageError, WorldwrightError
from worldwright.core.spaces.stored import space_from_json
from worldwright.core.values import choice
from worldwright.playing.actors import Actor
from worldwright.runs.labels import labelled
from worldwright.runs.store.checkpoints import MANIFEST, Checkpoint
from worldwright.runs.store.folder import Description, RunFolder
from worldwright.runs.store.format import read_versioned
from worldwright.runs.store.policy_file import Design, PolicyFile
from worldwright.runs.task import checksum, home_of, working_in
from worldwright.sources.adapters.base import Recipe
from worldwright.sources.local import is_local
from worldwright.sources.make import absolute, builder, file_of, import_from, make
from worldwright.sources.registry import registered
from worldwright.sources.source import Source, resolve
from worldwright.sources.spec import EnvSpec


def load(path: str | Path, *, checkpoint: str = "best", like: Any = None) -> Policy:
    """A run's policy: the one that evaluated best, or with `checkpoint="last"` the latest. No code is run.

    `path` may also be one checkpoint of a run, or a file from `policy.save`. If the run trained your own network, pass
    one of the same design (or the function that builds it, or the agent that held it) as `like`; its weights are
    replaced. Where groups had different networks, `like` is a dict of those by group.
    """
    choice(checkpoint, "checkpoint", ("best", "last"))
    given = Path(path).expanduser()
    if given.is_file() and not (given.parent / MANIFEST).is_file():
        saved = PolicyFile(given)
        return jax.device_put(saved.read(_blank(saved.design, given, like)))
    folder = run_folder(given := given.parent if given.is_file() else given)
    run = folder.description()
    if (chosen := _chosen(folder, run, given, checkpoint)) is None:
        raise UsageError(f"{folder.path} has no checkpoint yet. Resume its training.")
    return jax.device_put(chosen.read("policy", _blank(run, folder.path, like)))


def _blank(run: Description | Design, path: Path, like: Any) -> Policy:
    """An untrained policy with the stored one's structure."""
    if run.own_network and like is None:
        raise UsageError(f"{path} trained your own network. Open it with ww.load(path, like=network).")
    if isinstance(like, Policy):
        return like
    try:
        observations, actions = (space_from_json(run.spaces[name]) for name in ("observation", "action"))
        spec = EnvSpec(observations, actions, run.spaces["groups"], masked=run.spaces.get("masked", False))
    except (KeyError, TypeError, ValueError, AssertionError) as error:
        raise UsageError(f"The spaces in {path} are damaged ({error!r}).") from None
    agent = stored_agent(
        run.agent, run.settings, like if run.own_network or run.agent == GroupAgents.name else None, path
    )
    if "agents" in run.spaces:
        return labelled(new_member_policy(agent, spec, run.spaces["agents"], np.random.default_rng(0)), agent)
    # An id runs only code that is installed.
    game = make(run.env, **run.env_args) if agent.searches_rules and run.env and run.env in registered() else None
    return labelled(new_policy(agent, spec, 0, game), agent, Recipe(run.env, run.env_args))


def stored_agent(name: str, settings: dict[str, Any], like: Any, path: Path) -> Agent:
    """The agent that a run describes, with the network of `like`. Its frozen policies are untrained."""
    if name != GroupAgents.name:
        network = like.own_network if isinstance(like, Agent) else like
        return make_agent(name, settings | ({} if like is None else {"network": network}))

    def member(group: str, stored: dict[str, Any]) -> Agent | Player:
        own = like.get(group) if isinstance(like, Mapping) else like
        if "function" in stored:
            return CHANCE if stored == CHANCE.described else Player(stored["function"], stored)
        if "policy" in stored:
            return Player(
                _blank(Design(**stored["policy"]), path, own if stored["policy"]["own_network"] else None), stored
            )
        return stored_agent(stored["agent"], stored["settings"], own if stored["own_network"] else None, path)

    try:
        members = {group: member(group, stored) for group, stored in settings["groups"].items()}
        return GroupAgents(**{key: x for key, x in settings.items() if key != "groups"}, members=members)
    except (KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"The groups in {path} are damaged ({error!r}).") from None


def load_to_play(path: str | Path, checkpoint: str = "best") -> Policy:
    """As `load`, with the functions that played in the run opened again. Commands run a task's code anyway."""
    policy = load(path, checkpoint=checkpoint)
    if not isinstance(policy, GroupPolicy) or Path(path).expanduser().is_file():
        return policy
    scripted = {group: own for group, own in policy.policies.items() if isinstance(own, ScriptedPolicy)}
    opened = {
        group: ScriptedPolicy.of(own._spaces, builder(name), group)
        for group, own in scripted.items()
        if can_open(name := own.function.value)
    }
    return dataclasses.replace(policy, policies=policy.policies | opened)


def policy_named(name: str | Path, like: Any = None) -> Any:
    """What a command names: "random", a function as FILE.py:name or package.module:name, or what `load` opens."""
    if os.path.exists(os.path.expanduser(name)) and not str(name).endswith(".py"):
        return load(name, like=like) if like else load_to_play(name)
    if name == "random":
        return None
    if not re.search(r":[^\W\d]\w*$", str(name)):
        raise UsageError(f"{name} holds no run, and is no saved policy, FILE.py:function or random.")
    return builder(str(name))


def name_of_policy(policy: Any) -> str | None:
    """What opens it again from any working directory, if anything does; otherwise a name for people."""
    if isinstance(policy, str | Path):
        return os.path.abspath(policy) if os.path.exists(policy) else absolute(policy)
    if policy is None or isinstance(policy, Actor):
        return None if policy is None else "a policy"
    module, name = sys.modules.get(getattr(policy, "__module__", "")), getattr(policy, "__name__", "a function")
    if module and module.__name__ != "__main__" and getattr(module, name, None) is policy and is_local(module.__file__):
        return f"{module.__name__ if '.' in module.__name__ else module.__file__}:{name}"
    return name


def can_open(name: str | None) -> bool:
    """Whether `policy_named` would find what has this name."""
    if not name or os.path.isabs(name):
        return bool(name and os.path.exists(file_of(name) or name))
    with contextlib.suppress(ImportError, WorldwrightError):
        return ":" in name and callable(builder(name))
    return False


def run_folder(path: str | Path) -> RunFolder:
    """The run that `path` is, or is a checkpoint of."""
    own = Path(path).expanduser()
    return RunFolder(own.absolute().parents[1] if (own / MANIFEST).is_file() else own)


def _chosen(folder: RunFolder, run: Description, path: Path, which: str) -> Checkpoint | None:
    if (path / MANIFEST).is_file():
        return Checkpoint(path)
    best = folder.best_checkpoint() if which == "best" else None
    return best if best and best.progress["contest"] == run.contest else folder.latest_checkpoint()


@contextlib.contextmanager
def task_of_run(
    path: str | Path, other: str | None = None, arguments: dict[str, Any] | None = None, for_evaluation: bool = False
) -> Iterator[Source]:
    """A run's environment, its `eval_env` or `other`, with `arguments` added. It warns of what has been edited.

    Within the block, the working directory is the one from which the run's relative paths start.
    """
    if other is not None:
        yield resolve(other, arguments)
        return
    if (file := Path(path).expanduser()).is_file():
        if (design := PolicyFile(file).design).env is None:
            raise UsageError(f"{path} is a saved policy, which does not hold its environment. Name that with --env.")
        yield resolve(design.env, design.env_args | (arguments or {}))
        return
    run = (folder := run_folder(path)).description()
    copy = folder.task_copy(run)
    if for_evaluation and run.eval_env:
        copy = folder.task_copy(run, "eval-task")
        run = dataclasses.replace(run, env=run.eval_env.target, env_args=run.eval_env.arguments, task=run.eval_task)
    kept = f" The copy that the run kept is in {copy}." if copy.is_dir() else ""
    if own := kept_arguments(folder, run):
        kept += f" To use it, add --env-args {shlex.quote(json.dumps(own))}"
    if run.env is None:
        raise UsageError(
            f"{path} was trained on a {run.name} that was built or altered in Python, so it cannot be built again "
            f"from here. Name it, as in --env FILE.py:Class.{kept}"
        )
    edited = run.task.edited_files() if run.task else []
    replaced = {Path(run.task.home, str(run.env_args.get(name))) for name in arguments or {}} if run.task else set()
    edited = [file for file in edited if file not in replaced]
    gone = [file for file in edited if not file.exists()]
    if gone and (gone == edited or file_of(run.env) in gone):  # another edit may have done away with the need for it
        raise UsageError(f"{path} was trained with {gone[0]}, which is gone. Put it back, or give --env.{kept}")
    if edited:
        names = ", ".join(map(str, edited))
        warnings.warn(f"{names} changed since {path} was trained, so this is another task.{kept}", stacklevel=3)
    home = home_of(run.task)
    given = {k: os.path.abspath(x) if home and _is_path(x) else x for k, x in (arguments or {}).items()}
    if home:
        import_from(home)  # for package.module:Class
    with working_in(home):
        yield resolve(run.env, run.env_args | given)


def kept_arguments(folder: RunFolder, run: Description) -> dict[str, str]:
    """Those of the run's `env_args` that name a file which has changed since, with the copy that it kept instead."""
    if run.task is None:
        return {}
    copies = {checksum(file): file.resolve() for file in folder.task_copy(run).rglob("*") if file.is_file()}
    named = {
        name: Path(os.path.abspath(Path(run.task.home, x))) for name, x in run.env_args.items() if isinstance(x, str)
    }
    then = {name: run.task.files[str(file)] for name, file in named.items() if file in run.task.edited_files()}
    return {name: str(copies[digest]) for name, digest in then.items() if digest in copies}


def prefers_sampling(path: str | Path) -> bool:
    """Whether the run found that its policy does clearly better with sampled actions."""
    file = run_folder(path).evaluation
    return file.is_file() and bool(read_versioned(file, "Delete it.").data.get("sampled"))


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and (os.path.isfile(value) or ("/" in value and os.path.isdir(value)))


def searching(policy: Any, simulations: int | None) -> Any:
    """`policy`, making this many simulations a move if a number is given."""
    if simulations is not None and not policy.can_search:
        raise UsageError("--simulations is for the policies that search: alphazero's and muzero's.")
    return policy if simulations is None else policy.searching(simulations)


def opponent_named(name: str) -> Any:
    """The opponent that a command names: "random", "search" or a run's folder."""
    if name == "search":
        return agents.TreeSearch()
    if name != "random" and not run_folder(name).holds_run():
        raise UsageError(f"--opponent must be random, search or a run's folder, but is {name!r}.")
    return None if name == "random" else load(name)
