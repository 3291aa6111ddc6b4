"""Starting a run from a trained policy, whose settings say what its weights mean."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax

from worldwright.agents.agent import Agent
from worldwright.agents.groups import new_policy
from worldwright.agents.policy import Policy
from worldwright.agents.teams.members import learners_of
from worldwright.agents.teams.policies import GroupPolicy, IndexedPolicy, ScriptedPolicy
from worldwright.core.errors import UsageError
from worldwright.core.fingerprint import fingerprint
from worldwright.runs.labels import agent_of
from worldwright.runs.store.checkpoints import filled, named_arrays
from worldwright.sources.spec import EnvSpec

# These show in a new policy, but only say where its weights begin or how it searches.
_FREE = ("gamma", "initial_log_std", "initial_value", "noise", "probe_endings", "require_memory", "simulations")
_OF_ONE_RUN = {"anneal_share", "overlap", "seek_novelty", "separate_updates"}  # these are chosen afresh


def inherited_settings(init: object, cls: type[Agent]) -> Mapping[str, Any]:
    """The settings that an agent of this class takes over from the one that trained `init`."""
    if (earlier := agent_of(init)) is None:
        return {}
    known = {field.name for field in dataclasses.fields(cls)} & {field.name for field in dataclasses.fields(earlier)}
    return {name: getattr(earlier, name) for name in known - _OF_ONE_RUN}


def warm_started(policy: Policy, init: Policy, agent: Agent, spec: EnvSpec) -> Policy:
    """The new `policy` with the weights of `init`. Refuses a setting under which they would mean something else."""
    if isinstance(policy, GroupPolicy) and isinstance(init, GroupPolicy):
        parts = {
            group: warm_started(policy[group], init[group], own, spec.by_group()[group])
            for group, own in learners_of(agent, spec).items()
            if not isinstance(init[group], ScriptedPolicy)
        }
        return dataclasses.replace(policy, policies=policy.policies | parts)
    if isinstance(policy, IndexedPolicy) != isinstance(init, IndexedPolicy):
        indexed = isinstance(init, IndexedPolicy)
        raise UsageError(f"The policy given as init was trained with agent_index = {indexed}. Give that again.")

    def blank(**settings: Any) -> Any:
        leaves, structure = jax.tree.flatten(new_policy(dataclasses.replace(agent, **settings), spec, 0))
        return structure, fingerprint(leaves)

    given = agent.settings()
    for name, old in inherited_settings(init, type(agent)).items():
        if name in given and name not in _FREE and old != given[name] and _differs(blank, name, old):
            raise UsageError(
                f"The policy given as init was trained with {name} = {old!r}, and its weights would mean something "
                f"else under {given[name]!r}. Give {name} = {old!r}, or name the agent to keep all its settings."
            )
    return filled(policy, named_arrays(init), "The policy given as init")


def _differs(blank: Any, name: str, old: Any) -> bool:
    try:
        return bool(blank(**{name: old}) != blank())
    except UsageError:  # the old value does not go with the other new ones, as `minibatches` may not with `num_envs`
        return name in ("v_min", "v_max", "low", "high")
