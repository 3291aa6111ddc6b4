"""Turning wood and stone into houses, for coin."""

from collections import Counter
from typing import Any

import numpy as np

from worldwright.core.values import choice, real_number
from worldwright.envs.economy._components._shared import EventLogging, read_only
from worldwright.envs.economy._framework.agents import MOBILE, AgentIndex, BaseAgent
from worldwright.envs.economy._framework.component import component_registry
from worldwright.envs.economy.skills import SKILL_DISTRIBUTIONS, build_skills

_MASKS = read_only([0]), read_only([1])


@component_registry.add
class Build(EventLogging):
    """An agent on an empty cell spends one Wood and one Stone on a House, and is paid new coin by its skill."""

    name = "Build"
    component_type = "Build"
    required_entities = ("Wood", "Stone", "Coin", "House", "Labor")
    agent_subclasses = (MOBILE,)

    def __init__(
        self,
        *args: Any,
        payment: float = 10,
        payment_max_skill_multiplier: float = 1,
        skill_dist: str = "none",
        build_labor: float = 10.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.payment = real_number(payment, "payment", 0)
        self.payment_max_skill_multiplier = real_number(payment_max_skill_multiplier, "payment_max_skill_multiplier", 1)
        self.skill_dist = choice(skill_dist, "skill_dist", SKILL_DISTRIBUTIONS, any_case=True)
        self.build_labor = real_number(build_labor, "build_labor", 0)
        self.resource_cost = {"Wood": 1, "Stone": 1}

    def get_n_actions(self, agent_cls_name: str) -> int | None:
        return 1 if agent_cls_name == MOBILE else None

    def get_additional_state_fields(self, agent_cls_name: str) -> dict[str, Any]:
        return {"build_payment": self.payment, "build_skill": 1.0} if agent_cls_name == MOBILE else {}

    def additional_reset_steps(self) -> None:
        super().additional_reset_steps()
        drawn = build_skills(self.world.rng, self.skill_dist, self.n_agents, self.payment_max_skill_multiplier)
        for agent, skill, multiple in zip(self.world.agents, *drawn, strict=True):
            agent.state.update(build_payment=self.payment * float(multiple), build_skill=float(skill))

    def agent_can_build(self, agent: BaseAgent) -> bool:
        for resource, cost in self.resource_cost.items():
            if agent.state["inventory"][resource] < cost:
                return False
        r, c = agent.state["loc"]
        return not any(self.world.maps._layers[:, r, c].tolist())

    def component_step(self) -> None:
        for agent in self.world.agents:
            if agent.action[self.name] and self.agent_can_build(agent):
                for resource, cost in self.resource_cost.items():
                    agent.inventory[resource] -= cost
                self.world.create_landmark("House", agent.loc[0], agent.loc[1], agent.idx)
                agent.inventory["Coin"] += (income := agent.state["build_payment"])
                agent.endogenous["Labor"] += self.build_labor
                self._record({"builder": agent.idx, "loc": list(agent.loc), "income": float(income)})

    def generate_observations(self) -> dict[AgentIndex, dict[str, Any]]:
        unit = self.payment or 1.0
        return {
            agent.idx: {"build_payment": agent.state["build_payment"] / unit, "build_skill": agent.state["build_skill"]}
            for agent in self.world.agents
        }

    def generate_masks(self, completions: int = 0) -> dict[AgentIndex, Any]:
        return {agent.idx: _MASKS[self.agent_can_build(agent)] for agent in self.world.agents}

    def get_metrics(self) -> dict[str, Any]:
        built = Counter(event["builder"] for event in self._recorded())
        houses = int(np.count_nonzero(self.world.maps.get("House")))
        return {f"{i}/n_builds": built[i] for i in range(self.n_agents)} | {"total_builds": houses}
