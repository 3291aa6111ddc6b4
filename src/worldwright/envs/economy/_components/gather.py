"""Moving about, and collecting what lies on the map."""

from typing import Any

from worldwright.core.values import choice, real_number
from worldwright.envs.economy._components._shared import EventLogging, read_only
from worldwright.envs.economy._framework.agents import MOBILE, AgentIndex
from worldwright.envs.economy._framework.component import component_registry
from worldwright.envs.economy.skills import SKILL_DISTRIBUTIONS, gather_bonuses

MOVES = ((0, -1), (0, 1), (-1, 0), (1, 0))  # left, right, up, down
_MASKS = [read_only([code >> move & 1 for move in range(4)]) for code in range(16)]


@component_registry.add
class Gather(EventLogging):
    """Agents move in a random order, and collect each resource on their cell whether they moved or not."""

    name = "Gather"
    required_entities = ("Coin", "House", "Labor")
    agent_subclasses = (MOBILE,)

    def __init__(
        self, *args: Any, move_labor: float = 1.0, collect_labor: float = 1.0, skill_dist: str = "none", **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.move_labor = real_number(move_labor, "move_labor", 0)
        self.collect_labor = real_number(collect_labor, "collect_labor", 0)
        self.skill_dist = choice(skill_dist, "skill_dist", SKILL_DISTRIBUTIONS, any_case=True)

    def get_n_actions(self, agent_cls_name: str) -> int | None:
        return len(MOVES) if agent_cls_name == MOBILE else None

    def get_additional_state_fields(self, agent_cls_name: str) -> dict[str, Any]:
        return {"bonus_gather_prob": 0.0} if agent_cls_name == MOBILE else {}

    def additional_reset_steps(self) -> None:
        super().additional_reset_steps()
        bonuses = gather_bonuses(self.world.rng, self.skill_dist, self.n_agents)
        for agent, bonus in zip(self.world.agents, bonuses.tolist(), strict=True):
            agent.state["bonus_gather_prob"] = bonus

    def component_step(self) -> None:
        world = self.world
        occupied = world._occupied()
        for agent in world.get_random_order_agents():
            state = agent.state
            r, c = state["loc"]
            if action := agent.action[self.name]:
                down, right = MOVES[action - 1]
                if (target := (r + down, c + right)) not in occupied and world.maps.is_accessible(*target, agent.idx):
                    occupied.discard((r, c))
                    occupied.add(target)
                    r, c = state["loc"] = list(target)
                    state["endogenous"]["Labor"] += self.move_labor
            for channel, resource in enumerate(world.maps.resources):
                if world.maps._layers.item(channel, r, c) >= 1:
                    units = 1 + int(world.rng.random() < state["bonus_gather_prob"])
                    world.consume_resource(resource, r, c)
                    state["inventory"][resource] += units
                    state["endogenous"]["Labor"] += self.collect_labor
                    self._record({"agent": agent.idx, "resource": resource, "n": units, "loc": [r, c]})

    def generate_observations(self) -> dict[AgentIndex, dict[str, Any]]:
        return {agent.idx: {"bonus_gather_prob": agent.state["bonus_gather_prob"]} for agent in self.world.agents}

    def generate_masks(self, completions: int = 0) -> dict[AgentIndex, Any]:
        occupied, accessible, masks = self.world._occupied(), self.world.maps.is_accessible, {}
        for agent in self.world.agents:
            r, c = agent.state["loc"]
            code = 0
            for bit, target in ((1, (r, c - 1)), (2, (r, c + 1)), (4, (r - 1, c)), (8, (r + 1, c))):
                if target not in occupied and accessible(target[0], target[1], agent.idx):
                    code += bit
            masks[agent.idx] = _MASKS[code]
        return masks
