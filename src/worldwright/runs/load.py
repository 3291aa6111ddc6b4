"""Reading a run back: its policy, and its environment."""

from pathlib import Path
from typing import Any

import jax

from worldwright import agents
from worldwright.agents.agent import Agent, make_agent
from worldwright.agents.groups import new_policy
from worldwright.agents.policy import Policy
from worldwright.core.errors import UsageError
from worldwright.core.spaces.stored import space_from_json
from worldwright.runs.store.folder import RunFolder
from worldwright.sources.make import make
from worldwright.sources.registry import registered
from worldwright.sources.source import Source, resolve
from worldwright.sources.spec import EnvSpec


def load(path: str | Path, *, like: Any = None) -> Policy:
    """The policy in a run's latest checkpoint. No code from the folder is run.

    If the run trained your own network, pass one of the same design (or the function that builds it,
    or the agent that held it) as `like`; its weights are replaced.
    """
    folder = RunFolder(path)
    run, checkpoint = folder.description(), folder.latest_checkpoint()
    if checkpoint is None:
        raise UsageError(f"{folder.path} has no checkpoint yet. Resume its training.")
    if run.own_network and like is None:
        raise UsageError(f"{folder.path} trained your own network. Open it with ww.load(path, like=network).")
    if not isinstance(like, Policy):
        try:
            observations, actions = (space_from_json(run.spaces[name]) for name in ("observation", "action"))
            spec = EnvSpec(observations, actions, run.spaces["groups"], masked=run.spaces.get("masked", False))
        except (KeyError, TypeError, ValueError, AssertionError) as error:
            raise UsageError(f"The spaces in {folder.path / 'run.json'} are damaged ({error!r}).") from None
        own = {"network": like.own_network if isinstance(like, Agent) else like}
        agent = make_agent(run.agent, run.settings | (own if run.own_network else {}))
        # An id runs only code that is installed.
        game = make(run.env, **run.env_args) if agent.searches_rules and run.env and run.env in registered() else None
        like = new_policy(agent, spec, 0, game)
    return jax.device_put(checkpoint.read("policy", like))


def source_of_run(path: str | Path, other: str | None = None, arguments: dict[str, Any] | None = None) -> Source:
    """A run's environment, or `other` in its place, with `arguments` added."""
    if other is not None:
        return resolve(other, arguments)
    run = RunFolder(path).description()
    if run.env is None:
        raise UsageError(
            f"{path} was trained on a {run.name} that was built in Python, so it cannot be built again from "
            "here. Name it, as in --env FILE.py:Class."
        )
    return resolve(run.env, run.env_args | (arguments or {}))


def searching(policy: Any, simulations: int | None) -> Any:
    """`policy`, making this many simulations a move if a number is given."""
    if simulations is not None and not policy.can_search:
        raise UsageError("--simulations is for the policies that search: alphazero's and muzero's.")
    return policy if simulations is None else policy.searching(simulations)


def opponent_named(name: str) -> Any:
    """The opponent that a command names: "random", "search" or a run's folder."""
    if name == "search":
        return agents.TreeSearch()
    if name != "random" and not RunFolder(name).holds_run():
        raise UsageError(f"--opponent must be random, search or a run's folder, but is {name!r}.")
    return None if name == "random" else load(name)
