"""The economy of the textbook optimal-tax problem."""

import functools
from typing import Any

from worldwright.core.values import choice, positive_number, real_number
from worldwright.envs.economy import formulas
from worldwright.envs.economy._framework.agents import AgentIndex
from worldwright.envs.economy._framework.environment import scenario_registry
from worldwright.envs.economy._scenarios._utility import UtilityEconomy
from worldwright.envs.economy.welfare import get_equality

LINEAR, ISOELASTIC = "coin_minus_labor_cost", "isoelastic_coin_minus_labor"


@scenario_registry.add
class OneStepEconomy(UtilityEconomy):
    """No map: the planner sets rates on step 1, and agents work and are taxed on step 2.

    It is meant for SimpleLabor, then PeriodicBracketTax with a period of 2, and an episode_length of 2.
    """

    name = "one-step-economy"
    required_entities = ("Coin",)

    def __init__(
        self,
        *args: Any,
        agent_reward_type: str = LINEAR,
        labor_exponent: float = 2.0,
        labor_cost: float = 1.0,
        planner_reward_type: str = "inv_income_weighted_utility",
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, planner_reward_type=planner_reward_type, **kwargs)
        self.agent_reward_type = choice(agent_reward_type, "agent_reward_type", (LINEAR, ISOELASTIC), any_case=True)
        check = positive_number if self.agent_reward_type == LINEAR else functools.partial(real_number, least=0)
        self.labor_exponent = check(labor_exponent, "labor_exponent")
        self.labor_cost = real_number(labor_cost, "labor_cost", 0)

    def reset_starting_layout(self) -> None:
        self.world.maps.clear()

    def reset_agent_states(self) -> None:
        self._empty_holdings()

    def scenario_step(self) -> None:
        """Nothing happens by itself."""

    def generate_observations(self) -> dict[AgentIndex, dict[str, Any]]:
        coin = self._coin()
        per_capita = sum(coin) / self.n_agents / formulas.PRODUCTIVITY_UNIT
        planner = {"normalized_per_capita_productivity": per_capita, "equality": get_equality(coin)}
        return {**{i: {} for i in range(self.n_agents)}, "p": planner}

    def scenario_metrics(self) -> dict[str, Any]:
        agents, n, metrics = self.world.agents, self.n_agents, super().scenario_metrics()
        for name in self.resources:
            metrics[f"endow/avg_agent/{name}"] = sum(agent.total_endowment(name) for agent in agents) / n
            metrics[f"endow/p/{name}"] = self.world.planner.total_endowment(name)
        for name in self.endogenous:
            metrics[f"endogenous/avg_agent/{name}"] = sum(agent.endogenous[name] for agent in agents) / n
        utility = self.curr_optimization_metric
        return metrics | {"util/avg_agent": sum(utility[i] for i in range(n)) / n, "util/p": utility["p"]}

    def _utility(self, coin: float, labor: float) -> float:
        if self.agent_reward_type == LINEAR:
            return formulas.linear_utility(coin, labor, self.labor_exponent, self.labor_cost)
        return formulas.isoelastic_utility(coin, labor, self.isoelastic_eta, self.labor_cost)

    def _incomes(self) -> list[float]:
        return [agent.state.get("production", agent.total_endowment("Coin")) for agent in self.world.agents]
