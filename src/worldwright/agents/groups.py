"""An untrained policy for any environment, with one agent or with groups of them."""

import dataclasses

import jax
import numpy as np

from worldwright.agents.agent import Agent
from worldwright.agents.defaults import TaskProfile
from worldwright.agents.networks.grids import with_flat_grids, with_marks_of
from worldwright.agents.policy import Policy
from worldwright.agents.teams.members import new_group_policy
from worldwright.batching.protocol import Batch
from worldwright.core.env import Env
from worldwright.core.types import PyTree, Space
from worldwright.sources.spec import EnvSpec


def learned_spec(envs: Batch, agent: Agent, earlier: Space | None = None) -> EnvSpec:
    """What a policy for `envs` is made for. `earlier` is the observation space of one whose weights it will take."""
    space = (spec := envs.spec.for_policy()).observation_space
    if agent.sees_index:  # a table has no use for marks
        return spec
    if earlier is not None:
        return dataclasses.replace(spec, observation_space=with_marks_of(earlier, space))

    def observe() -> PyTree:
        return jax.device_get(envs.spec.as_declared(envs.reset(jax.random.key(0))[0]))

    space = with_flat_grids(space, spec.turns, agent.own_network is not None, observe)
    return dataclasses.replace(spec, observation_space=space)


def new_policy(agent: Agent, spec: EnvSpec, seed: int, env: Env | None = None) -> Policy:
    """An untrained policy for `spec`. `env` is the game, for an agent that `searches_rules`."""
    agent, spec, rng = agent.for_task(TaskProfile(spec)), spec.for_policy(), np.random.default_rng(seed)
    policy = new_group_policy(agent, spec, rng) if spec.groups else agent._new_policy(spec, rng)
    return policy if env is None or spec.stateful else policy._with_rules(env)
