"""Economies built from components, with the interface of the AI Economist's Foundation."""

from typing import TYPE_CHECKING

from worldwright.core.lazy import lazy_exports
from worldwright.envs.economy._components.auction import ContinuousDoubleAuction
from worldwright.envs.economy._components.build import Build
from worldwright.envs.economy._components.gather import Gather
from worldwright.envs.economy._components.labor import SimpleLabor
from worldwright.envs.economy._components.redistribution import WealthRedistribution
from worldwright.envs.economy._components.tax import PeriodicBracketTax
from worldwright.envs.economy._framework.agents import BaseAgent, BasicMobileAgent, BasicPlanner, agent_registry
from worldwright.envs.economy._framework.component import BaseComponent, component_registry
from worldwright.envs.economy._framework.entities import (
    Endogenous,
    Landmark,
    Resource,
    endogenous_registry,
    landmark_registry,
    resource_registry,
)
from worldwright.envs.economy._framework.environment import BaseEnvironment, make_env_instance, scenario_registry
from worldwright.envs.economy._framework.logs import load_episode_log, save_episode_log
from worldwright.envs.economy._framework.world import World
from worldwright.envs.economy._scenarios.kinds import LayoutFromFile, MultiZone, Quadrant, Uniform
from worldwright.envs.economy._scenarios.one_step import OneStepEconomy
from worldwright.envs.economy.welfare import (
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
    from worldwright.envs.economy._compiled.env import GatherTradeBuild
    from worldwright.envs.economy.pictures import plot_episode, save_map_gif

agents, components, scenarios = agent_registry, component_registry, scenario_registry
resources, landmarks, endogenous = resource_registry, landmark_registry, endogenous_registry

# The Python form loads neither JAX nor Numba, so its worker processes start quickly.
__getattr__ = lazy_exports(
    __name__, {"_compiled.env": ["GatherTradeBuild"], "pictures": ["plot_episode", "save_map_gif"]}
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
