"""Economies built from components, with the interface of the AI Economist's Foundation."""

from typing import TYPE_CHECKING

from worldwright.core._lazy import lazy_exports
from worldwright.envs.economy._components._auction import ContinuousDoubleAuction
from worldwright.envs.economy._components._build import Build
from worldwright.envs.economy._components._gather import Gather
from worldwright.envs.economy._components._labor import SimpleLabor
from worldwright.envs.economy._components._redistribution import WealthRedistribution
from worldwright.envs.economy._components._tax import PeriodicBracketTax
from worldwright.envs.economy._framework._agents import BaseAgent, BasicMobileAgent, BasicPlanner, agent_registry
from worldwright.envs.economy._framework._component import BaseComponent, component_registry
from worldwright.envs.economy._framework._entities import (
    Endogenous,
    Landmark,
    Resource,
    endogenous_registry,
    landmark_registry,
    resource_registry,
)
from worldwright.envs.economy._framework._environment import BaseEnvironment, make_env_instance, scenario_registry
from worldwright.envs.economy._framework._logs import load_episode_log, save_episode_log
from worldwright.envs.economy._framework._world import World
from worldwright.envs.economy._scenarios._kinds import LayoutFromFile, MultiZone, Quadrant, Uniform
from worldwright.envs.economy._scenarios._one_step import OneStepEconomy
from worldwright.envs.economy._welfare import (
    coin_eq_times_productivity,
    coin_minus_labor_cost,
    get_equality,
    get_gini,
    get_productivity,
    inv_income_weighted_coin_endowments,
    inv_income_weighted_utility,
    isoelastic_coin_minus_labor,
)

if TYPE_CHECKING:
    from worldwright.envs.economy._compiled._env import GatherTradeBuild
    from worldwright.envs.economy._pictures import plot_episode, save_map_gif

agents, components, scenarios = agent_registry, component_registry, scenario_registry
resources, landmarks, endogenous = resource_registry, landmark_registry, endogenous_registry

# The Python form loads neither JAX nor Numba, so its worker processes start quickly.
__getattr__ = lazy_exports(
    __name__, {"_compiled._env": ["GatherTradeBuild"], "_pictures": ["plot_episode", "save_map_gif"]}
)[1]

__all__ = [
    "BaseAgent",
    "BaseComponent",
    "BaseEnvironment",
    "BasicMobileAgent",
    "BasicPlanner",
    "Build",
    "ContinuousDoubleAuction",
    "Endogenous",
    "Gather",
    "GatherTradeBuild",
    "Landmark",
    "LayoutFromFile",
    "MultiZone",
    "OneStepEconomy",
    "PeriodicBracketTax",
    "Quadrant",
    "Resource",
    "SimpleLabor",
    "Uniform",
    "WealthRedistribution",
    "World",
    "agent_registry",
    "agents",
    "coin_eq_times_productivity",
    "coin_minus_labor_cost",
    "component_registry",
    "components",
    "endogenous",
    "endogenous_registry",
    "get_equality",
    "get_gini",
    "get_productivity",
    "inv_income_weighted_coin_endowments",
    "inv_income_weighted_utility",
    "isoelastic_coin_minus_labor",
    "landmark_registry",
    "landmarks",
    "load_episode_log",
    "make_env_instance",
    "plot_episode",
    "resource_registry",
    "resources",
    "save_episode_log",
    "save_map_gif",
    "scenario_registry",
    "scenarios",
]
