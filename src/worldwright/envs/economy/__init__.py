"""Economies built from components, with the interface of the AI Economist's Foundation."""

from typing import TYPE_CHECKING

from worldwright.core.lazy import lazy_exports, public_names
from worldwright.envs.economy._components.auction import ContinuousDoubleAuction as ContinuousDoubleAuction
from worldwright.envs.economy._components.build import Build as Build
from worldwright.envs.economy._components.gather import Gather as Gather
from worldwright.envs.economy._components.labor import SimpleLabor as SimpleLabor
from worldwright.envs.economy._components.redistribution import WealthRedistribution as WealthRedistribution
from worldwright.envs.economy._components.tax import PeriodicBracketTax as PeriodicBracketTax
from worldwright.envs.economy._framework.agents import BaseAgent as BaseAgent
from worldwright.envs.economy._framework.agents import BasicMobileAgent as BasicMobileAgent
from worldwright.envs.economy._framework.agents import BasicPlanner as BasicPlanner
from worldwright.envs.economy._framework.agents import agent_registry as agent_registry
from worldwright.envs.economy._framework.component import BaseComponent as BaseComponent
from worldwright.envs.economy._framework.component import component_registry as component_registry
from worldwright.envs.economy._framework.entities import Endogenous as Endogenous
from worldwright.envs.economy._framework.entities import Landmark as Landmark
from worldwright.envs.economy._framework.entities import Resource as Resource
from worldwright.envs.economy._framework.entities import endogenous_registry as endogenous_registry
from worldwright.envs.economy._framework.entities import landmark_registry as landmark_registry
from worldwright.envs.economy._framework.entities import resource_registry as resource_registry
from worldwright.envs.economy._framework.environment import BaseEnvironment as BaseEnvironment
from worldwright.envs.economy._framework.environment import make_env_instance as make_env_instance
from worldwright.envs.economy._framework.environment import scenario_registry as scenario_registry
from worldwright.envs.economy._framework.logs import load_episode_log as load_episode_log
from worldwright.envs.economy._framework.logs import save_episode_log as save_episode_log
from worldwright.envs.economy._framework.world import World as World
from worldwright.envs.economy._scenarios.kinds import LayoutFromFile as LayoutFromFile
from worldwright.envs.economy._scenarios.kinds import MultiZone as MultiZone
from worldwright.envs.economy._scenarios.kinds import Quadrant as Quadrant
from worldwright.envs.economy._scenarios.kinds import SplitLayout as SplitLayout
from worldwright.envs.economy._scenarios.kinds import Uniform as Uniform
from worldwright.envs.economy._scenarios.one_step import OneStepEconomy as OneStepEconomy
from worldwright.envs.economy.welfare import coin_eq_times_productivity as coin_eq_times_productivity
from worldwright.envs.economy.welfare import coin_minus_labor_cost as coin_minus_labor_cost
from worldwright.envs.economy.welfare import get_equality as get_equality
from worldwright.envs.economy.welfare import get_gini as get_gini
from worldwright.envs.economy.welfare import get_productivity as get_productivity
from worldwright.envs.economy.welfare import inv_income_weighted_coin_endowments as inv_income_weighted_coin_endowments
from worldwright.envs.economy.welfare import inv_income_weighted_utility as inv_income_weighted_utility
from worldwright.envs.economy.welfare import isoelastic_coin_minus_labor as isoelastic_coin_minus_labor

if TYPE_CHECKING:
    from worldwright.envs.economy._compiled.env import GatherTradeBuild as GatherTradeBuild
    from worldwright.envs.economy.pictures import plot_episode as plot_episode
    from worldwright.envs.economy.pictures import save_map_gif as save_map_gif

agents, components, scenarios = agent_registry, component_registry, scenario_registry
resources, landmarks, endogenous = resource_registry, landmark_registry, endogenous_registry

# The Python form loads neither JAX nor Numba, so its worker processes start quickly.
_lazy, __getattr__, _ = lazy_exports(
    __name__, {"_compiled.env": ["GatherTradeBuild"], "pictures": ["plot_episode", "save_map_gif"]}
)
__all__ = public_names(globals()) + _lazy
