"""What the built-in scenarios share: a reward is the change in a utility."""

import abc
from typing import Any

from worldwright.core.values import choice, real_number
from worldwright.envs.economy import formulas
from worldwright.envs.economy._framework.agents import MOBILE, PLANNER, AgentIndex
from worldwright.envs.economy._framework.environment import BaseEnvironment
from worldwright.envs.economy.formulas import WELFARE_KINDS
from worldwright.envs.economy.welfare import coin_eq_times_productivity, get_equality


class UtilityEconomy(BaseEnvironment):
    """Each mobile agent is paid the change in its utility, and the planner the change in welfare."""

    agent_subclasses = (MOBILE, PLANNER)

    def __init__(
        self,
        *args: Any,
        isoelastic_eta: float = 0.23,
        planner_reward_type: str = "coin_eq_times_productivity",
        mixing_weight_gini_vs_coin: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.isoelastic_eta = real_number(isoelastic_eta, "isoelastic_eta", 0, 1)
        self.planner_reward_type = choice(planner_reward_type, "planner_reward_type", WELFARE_KINDS, any_case=True)
        self.mixing_weight_gini_vs_coin = real_number(mixing_weight_gini_vs_coin, "mixing_weight_gini_vs_coin", 0, 1)
        self.curr_optimization_metric: dict[AgentIndex, float] = {agent.idx: 0.0 for agent in self.all_agents}

    def get_current_optimization_metrics(self) -> dict[AgentIndex, float]:
        """Each mobile agent's utility, and under "p" the planner's welfare."""
        coin = self._coin()
        labor = [agent.state["endogenous"]["Labor"] for agent in self.world.agents]
        utilities = [self._utility(*own) for own in zip(coin, labor, strict=True)]
        if self.planner_reward_type == "coin_eq_times_productivity":
            welfare = coin_eq_times_productivity(coin, 1 - self.mixing_weight_gini_vs_coin)
        else:
            valued = utilities if self.planner_reward_type == "inv_income_weighted_utility" else coin
            welfare = formulas.poverty_weighted(valued, self._incomes())
        return {**dict(enumerate(utilities)), "p": welfare}

    def additional_reset_steps(self) -> None:
        self.curr_optimization_metric = self.get_current_optimization_metrics()

    def compute_reward(self) -> dict[AgentIndex, float]:
        before, self.curr_optimization_metric = self.curr_optimization_metric, self.get_current_optimization_metrics()
        return {idx: now - before[idx] for idx, now in self.curr_optimization_metric.items()}

    def scenario_metrics(self) -> dict[str, Any]:
        coin, utilities = self._coin(), [self.curr_optimization_metric[i] for i in range(self.n_agents)]
        return {
            "social/productivity": float(sum(coin)),
            "social/equality": get_equality(coin),
            "social_welfare/coin_eq_times_productivity": coin_eq_times_productivity(coin),
            "social_welfare/inv_income_weighted_utility": formulas.poverty_weighted(utilities, self._incomes()),
        }

    @abc.abstractmethod
    def _utility(self, coin: float, labor: float) -> float: ...

    def _coin(self) -> list[float]:
        return [agent.total_endowment("Coin") for agent in self.world.agents]

    def _incomes(self) -> list[float]:
        """What makes an agent count for less in the inverse-income welfares."""
        return self._coin()
