"""Each group's rewards and returns, as metrics of training."""

from typing import Any

import jax
import jax.numpy as jnp

from worldwright.batching.protocol import Batch, Step
from worldwright.sources.teams import agent_rewards

ByName = dict[str, jax.Array]  # float[B] each


def first_returns(envs: Batch) -> ByName:
    """Each group's return before any step. A lone group's is the row's own, and is not kept twice."""
    groups = envs.groups or {}
    return {group: jnp.zeros(envs.num_envs) for group in groups if len(groups) > 1}


def group_readings(agent: Any, returns: ByName, step: Step) -> tuple[ByName, ByName]:
    """The returns after `step`, and its metrics: NaN where an episode goes on, or a snapshot played for the group."""
    earned = agent_rewards(step.reward, step.acted, step.alive, jnp)
    readings = {f"reward/{group}": own.mean(axis=1, where=step.acted[group]) for group, own in earned.items()}
    seats, after = agent.snapshot_seats(len(step.done)) if returns else {}, {}
    for group, before in returns.items():
        total, counts = before + earned[group].mean(axis=1), group not in seats or ~seats[group].all(axis=1)
        readings[f"return/{group}"] = jnp.where(step.done & counts, total, jnp.nan)
        after[group] = jnp.where(step.done, 0, total)
    return after, readings
