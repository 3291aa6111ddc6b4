"""Multi-agent environments in plain Python. The interface follows Neurenix's `neurenix.agent`."""

from worldwright.multiagent._agent import Agent
from worldwright.multiagent._continuous import ContinuousEnvironment
from worldwright.multiagent._environment import Environment
from worldwright.multiagent._grid import GridWorld
from worldwright.multiagent._resources import ResourceEnvironment
from worldwright.multiagent._system import MultiAgent

__all__ = ["Agent", "ContinuousEnvironment", "Environment", "GridWorld", "MultiAgent", "ResourceEnvironment"]
