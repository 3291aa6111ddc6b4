"""Sharing all coin equally."""

from typing import Any

from worldwright.envs.economy._framework.agents import MOBILE, AgentIndex
from worldwright.envs.economy._framework.component import BaseComponent, component_registry


@component_registry.add
class WealthRedistribution(BaseComponent):
    """Every step leaves all agents with the same coin, escrow included. An inventory may go negative."""

    name = "WealthRedistribution"
    required_entities = ("Coin",)
    agent_subclasses = (MOBILE,)

    def get_n_actions(self, agent_cls_name: str) -> None:
        return None

    def get_additional_state_fields(self, agent_cls_name: str) -> dict[str, Any]:
        return {}

    def component_step(self) -> None:
        share = sum(agent.total_endowment("Coin") for agent in self.world.agents) / self.n_agents
        for agent in self.world.agents:
            agent.inventory["Coin"] = share - agent.escrow["Coin"]

    def generate_observations(self) -> dict[AgentIndex, dict[str, Any]]:
        return {}
