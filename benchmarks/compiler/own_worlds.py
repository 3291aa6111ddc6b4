"""The three worlds of `worldwright.multiagent`, with agents in them."""

from worldwright.multiagent import ContinuousEnvironment, GridWorld, ResourceEnvironment


def grid():
    return GridWorld(n_agents=3)


def continuous():
    return ContinuousEnvironment(n_agents=3)


def resources():
    return ResourceEnvironment(n_agents=3)
