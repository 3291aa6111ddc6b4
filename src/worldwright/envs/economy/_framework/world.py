"""The state that all components share: agents, planner, maps, clock and generator."""

from collections.abc import Sequence

import numpy as np

from worldwright.envs.economy._framework._maps import Maps
from worldwright.envs.economy._framework.agents import MOBILE, PLANNER, BaseAgent, agent_registry


class World:
    """Cells are `[row, col]`, with row 0 on top. `agents` leaves out the `planner`."""

    def __init__(
        self,
        world_size: Sequence[int],
        n_agents: int,
        world_resources: Sequence[str],
        world_landmarks: Sequence[str],
        multi_action_mode_agents: bool = False,
        multi_action_mode_planner: bool = True,
    ) -> None:
        self.world_size, self.n_agents, self.resources = list(world_size), n_agents, list(world_resources)
        mobile, planner = agent_registry.get(MOBILE), agent_registry.get(PLANNER)
        self.agents: list[BaseAgent] = [mobile(i, multi_action_mode_agents) for i in range(n_agents)]
        self.planner: BaseAgent = planner(multi_action_mode=multi_action_mode_planner)
        self.maps = Maps(world_size, self.agents, world_resources, world_landmarks)
        self.landmarks = list(self.maps.landmarks)
        self.timestep = 0
        self.completions = 0
        """How many episodes have been finished."""
        self.rng = np.random.default_rng()
        """This economy's own generator. Seeding changes its state, never the object."""

    @property
    def loc_map(self) -> np.ndarray:
        """int16[H, W]: who stands on each cell, -1 for nobody."""
        return self.maps.loc_map

    def get_random_order_agents(self) -> list[BaseAgent]:
        shuffled = list(self.agents)
        self.rng.shuffle(shuffled)
        return shuffled

    def is_valid(self, r: int, c: int) -> bool:
        return 0 <= r < self.world_size[0] and 0 <= c < self.world_size[1]

    def is_location_accessible(self, r: int, c: int, agent: BaseAgent) -> bool:
        return self.maps.is_accessible(r, c, agent.idx)

    def can_agent_occupy(self, r: int, c: int, agent: BaseAgent) -> bool:
        """Whether the cell is accessible to the agent, and nobody stands there."""
        return self.is_location_accessible(r, c, agent) and (r, c) not in self._occupied()

    def set_agent_loc(self, agent: BaseAgent, r: int, c: int) -> list[int]:
        """Move the agent if it can occupy the cell, and give where it ends up."""
        if self.can_agent_occupy(r, c, agent):
            agent.state["loc"] = [int(r), int(c)]
        return list(agent.loc)

    def clear_agent_locs(self) -> None:
        """Take every agent off the map."""
        for agent in self.agents:
            agent.state["loc"] = [-1, -1]

    def location_resources(self, r: int, c: int) -> dict[str, float]:
        return self._present(self.maps.resources, 0, r, c)

    def location_landmarks(self, r: int, c: int) -> dict[str, float]:
        return self._present(self.maps.landmarks, len(self.maps.resources), r, c)

    def create_landmark(self, landmark_name: str, r: int, c: int, agent_idx: int | None = None) -> None:
        self.maps.set_point(landmark_name, r, c, 1, owner=agent_idx)

    def consume_resource(self, resource_name: str, r: int, c: int) -> None:
        self.maps.set_point_add(resource_name, r, c, -1)

    def _occupied(self) -> set[tuple[int, ...]]:
        return {tuple(agent.state["loc"]) for agent in self.agents}

    def _present(self, names: list[str], first_channel: int, r: int, c: int) -> dict[str, float]:
        if not self.is_valid(r, c):
            return {}
        amounts = self.maps._layers[first_channel:, r, c].tolist()
        return {name: amount for name, amount in zip(names, amounts, strict=False) if amount > 0}
