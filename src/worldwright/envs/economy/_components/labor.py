"""Working for a wage."""

from typing import Any

import numpy as np

from worldwright.core.values import flag, positive_number, real_number
from worldwright.envs.economy._framework.agents import MOBILE, AgentIndex
from worldwright.envs.economy._framework.component import BaseComponent, component_registry
from worldwright.envs.economy.skills import pay_multiples, ranked_skills

MAX_HOURS = 100


@component_registry.add
class SimpleLabor(BaseComponent):
    """Action h sets Labor to h hours, and earns h times the agent's skill. Skill rises with the agent's index."""

    name = "SimpleLabor"
    required_entities = ("Coin",)
    agent_subclasses = (MOBILE,)

    def __init__(
        self,
        *args: Any,
        mask_first_step: bool = True,
        payment_max_skill_multiplier: float = 3,
        pareto_param: float = 4.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.mask_first_step = flag(mask_first_step, "mask_first_step")
        self.payment_max_skill_multiplier = real_number(payment_max_skill_multiplier, "payment_max_skill_multiplier", 1)
        self.pareto_param = positive_number(pareto_param, "pareto_param")
        self.skills = pay_multiples(ranked_skills(self.n_agents, self.pareto_param), self.payment_max_skill_multiplier)

    def get_n_actions(self, agent_cls_name: str) -> int | None:
        return MAX_HOURS if agent_cls_name == MOBILE else None

    def get_additional_state_fields(self, agent_cls_name: str) -> dict[str, Any]:
        return {"skill": 0.0, "production": 0.0} if agent_cls_name == MOBILE else {}

    def additional_reset_steps(self) -> None:
        for agent, skill in zip(self.world.agents, self.skills, strict=True):
            agent.state["skill"] = float(skill)

    def component_step(self) -> None:
        for agent in self.world.agents if self._open_on(self.world.timestep) else ():
            if hours := agent.action[self.name]:
                agent.endogenous["Labor"] = hours
                agent.inventory["Coin"] += hours * agent.state["skill"]
                agent.state["production"] += hours * agent.state["skill"]

    def generate_observations(self) -> dict[AgentIndex, dict[str, Any]]:
        unit = self.payment_max_skill_multiplier
        return {agent.idx: {"skill": agent.state["skill"] / unit} for agent in self.world.agents}

    def generate_masks(self, completions: int = 0) -> dict[AgentIndex, Any]:
        allowed = self._open_on(self.world.timestep + 1)
        return {agent.idx: np.full(MAX_HOURS, allowed, np.float32) for agent in self.world.agents}

    def _open_on(self, step: int) -> bool:
        return step > 1 or not self.mask_first_step
