"""The rules of the wood-and-stone scenarios, which differ only in their layouts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from worldwright.core.errors import UsageError
from worldwright.core.spaces.mapping import CENTRED, POOLED
from worldwright.core.values import choice, flag, real_number, whole_number
from worldwright.envs.economy import formulas
from worldwright.envs.economy._framework.agents import AgentIndex, BaseAgent
from worldwright.envs.economy._framework.entities import SOURCE
from worldwright.envs.economy._scenarios._utility import UtilityEconomy
from worldwright.envs.economy._scenarios.layouts import STONE, WATER, WOOD, Layout

_WIDEST_VIEW = 100
_WARMUPS = ("decay", "auto")


class WoodAndStone(UtilityEconomy):
    """Wood and stone regrow on their sources. Utility is isoelastic in coin, less a cost of labour."""

    required_entities: tuple[str, ...] = ("Wood", "Stone")
    _layout: Layout

    def __init__(
        self,
        *args: Any,
        starting_agent_coin: float = 0,
        energy_cost: float = 0.21,
        energy_warmup_constant: float = 0,
        energy_warmup_method: str = "decay",
        mobile_agent_observation_range: int = 5,
        full_observability: bool = False,
        planner_gets_spatial_info: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.starting_agent_coin = real_number(starting_agent_coin, "starting_agent_coin", 0)
        self.energy_cost = real_number(energy_cost, "energy_cost", 0)
        self.energy_warmup_constant = real_number(energy_warmup_constant, "energy_warmup_constant", 0)
        self.energy_warmup_method = choice(energy_warmup_method, "energy_warmup_method", _WARMUPS, any_case=True)
        self._reach = whole_number(mobile_agent_observation_range, "mobile_agent_observation_range", 0, _WIDEST_VIEW)
        self._full_observability = flag(full_observability, "full_observability")
        self._planner_gets_spatial_info = flag(planner_gets_spatial_info, "planner_gets_spatial_info")
        self._auto_warmup_integrator = 0
        self._observation_bounds = {"world-idx_map": (0, self.n_agents + 1)}
        self._people_channels = max(len(self.world.maps.owner_state), 1) + 1  # owners, then who stands where
        self._inventory_keys = {name: f"inventory-{name}" for name in self.resources}
        self.wood_regen_weight = self.stone_regen_weight = 0.0
        self.wood_regen_halfwidth = self.stone_regen_halfwidth = 0
        self.wood_max_health = self.stone_max_health = 1

    @property
    def energy_weight(self) -> float:
        """The share of energy_cost that the warm-up has reached."""
        count = self.completions if self.energy_warmup_method == "decay" else self._auto_warmup_integrator
        return formulas.labor_weight(count, self.energy_warmup_constant)

    def reset_starting_layout(self) -> None:
        maps, kinds = self.world.maps, self._layout.draw(self.world.rng)
        maps.clear()
        for name, kind in (("Wood", WOOD), ("Stone", STONE)):
            maps.set(name, kinds == kind)
            maps.set(name + SOURCE, kinds == kind)
        if "Water" in self.landmarks:
            maps.set("Water", kinds == WATER)

    def reset_agent_states(self) -> None:
        world = self.world
        self._empty_holdings()
        world.clear_agent_locs()
        free = world.maps.unoccupied
        for agent, accessible in zip(world.agents, world.maps.accessibility, strict=True):
            agent.inventory["Coin"] = self.starting_agent_coin
            if not len(cells := np.flatnonzero(accessible & free)):
                raise no_room(self.n_agents, self.world_size)
            r, c = divmod(int(cells[world.rng.integers(len(cells))]), self.world_size[1])
            agent.state["loc"], free[r, c] = [r, c], False

    def scenario_step(self) -> None:
        self._regrow("Wood", self.wood_regen_weight, self.wood_regen_halfwidth, self.wood_max_health)
        self._regrow("Stone", self.stone_regen_weight, self.stone_regen_halfwidth, self.stone_max_health)

    def generate_observations(self) -> dict[AgentIndex, dict[str, Any]]:
        world, (height, width) = self.world, self.world_size
        things, people = world.maps.state, np.zeros((self._people_channels, height, width), np.int16)
        for channel, owners in enumerate(world.maps._owners):
            people[channel] = (owners + 2) * (owners >= 0)
        for agent in world.agents:
            r, c = agent.state["loc"]
            people[-1, r, c] = agent.idx + 2

        obs: dict[AgentIndex, dict[str, Any]] = {"p": self._inventory(world.planner)}
        if self._planner_gets_spatial_info:
            obs["p"]["map"], obs["p"]["idx_map"] = things, people
        for agent in world.agents:
            i, own, (r, c) = agent.idx, self._inventory(agent), agent.state["loc"]
            if self._full_observability:
                seen, others = things, people.copy()
            else:
                seen, others = self._window(things, people, r, c)
                own["loc-row"], own["loc-col"] = r / height, c / width
                obs[f"p{i}"] = dict(own) if self._planner_gets_spatial_info else self._inventory(agent)
            others[others == i + 2] = 1
            own["map"], own["idx_map"] = seen, others
            obs[i] = own
        return obs

    def _window(self, things: np.ndarray, people: np.ndarray, r: int, c: int) -> tuple[np.ndarray, np.ndarray]:
        """Both maps round a cell, with 0 outside the world. The first gains a channel that is 1 inside."""
        reach, (height, width) = self._reach, self.world_size
        top, bottom, left, right = (
            max(r - reach, 0),
            min(r + reach + 1, height),
            max(c - reach, 0),
            min(c + reach + 1, width),
        )
        rows, columns = slice(top - r + reach, bottom - r + reach), slice(left - c + reach, right - c + reach)
        seen = np.zeros((len(things) + 1, 2 * reach + 1, 2 * reach + 1), np.float32)
        others = np.zeros((len(people), 2 * reach + 1, 2 * reach + 1), np.int16)
        seen[:-1, rows, columns], seen[-1, rows, columns] = things[:, top:bottom, left:right], 1
        others[:, rows, columns] = people[:, top:bottom, left:right]
        return seen, others

    def compute_reward(self) -> dict[AgentIndex, float]:
        rewards = super().compute_reward()
        self._auto_warmup_integrator += bool(sum(rewards[i] for i in range(self.n_agents)) > 0)
        return rewards

    def scenario_metrics(self) -> dict[str, Any]:
        coin, metrics = self._coin(), super().scenario_metrics()
        metrics["social_welfare/inv_income_weighted_coin_endow"] = formulas.poverty_weighted(coin, coin)
        for agent in self.all_agents:
            metrics |= {f"endow/{agent.idx}/{name}": agent.total_endowment(name) for name in agent.inventory}
            metrics |= {f"endogenous/{agent.idx}/{name}": amount for name, amount in agent.endogenous.items()}
            metrics[f"util/{agent.idx}"] = self.curr_optimization_metric[agent.idx]
        metrics["labor/weighted_cost"] = self.energy_cost * self.energy_weight
        return metrics | {"labor/warmup_integrator": self._auto_warmup_integrator}

    def _utility(self, coin: float, labor: float) -> float:
        return formulas.isoelastic_utility(coin, labor, self.isoelastic_eta, self.energy_cost * self.energy_weight)

    def _map_marks(self, index: str) -> dict[str, list[str]]:
        if self._full_observability and index != "p":  # zones would hide what lies next to the agent
            return {}
        return dict.fromkeys(("world-map", "world-idx_map"), [POOLED] if index == "p" else [POOLED, CENTRED])

    def _inventory(self, agent: BaseAgent) -> dict[str, Any]:
        inventory, scale = agent.state["inventory"], self.inv_scale
        return {key: inventory[name] * scale for name, key in self._inventory_keys.items()}

    def _regrow(self, name: str, weight: float, reach: int, most: int) -> None:
        stock, sources = self.world.maps.get(name), self.world.maps.get(name + SOURCE)
        depleted, grown = (stock < (sources if most == 1 else sources * most)).ravel().nonzero()[0], []
        draws = self.world.rng.random(len(depleted)).tolist()
        if min(draws, default=1) >= weight * most:  # the most that a chance can be
            return
        for cell, draw in zip(depleted.tolist(), draws, strict=True):
            if draw < weight * most:
                r, c = divmod(int(cell), self.world_size[1])
                near = slice(max(r - reach, 0), r + reach + 1), slice(max(c - reach, 0), c + reach + 1)
                if draw < weight * np.maximum(stock[near], sources[near]).sum() / (2 * reach + 1) ** 2:
                    grown.append((r, c))
        for r, c in grown:
            stock[r, c] = min(stock[r, c] + 1, most)

    def _history(self) -> dict[str, Any]:
        return super()._history() | {"rewarded_steps": self._auto_warmup_integrator}

    def _restore(self, history: dict[str, Any]) -> None:
        super()._restore(history)
        self._auto_warmup_integrator = history["rewarded_steps"]


def no_room(n_agents: int, size: Sequence[int]) -> UsageError:
    """The error for a map with fewer free cells than agents."""
    return UsageError(f"The {size[0]} by {size[1]} world has no room for n_agents={n_agents}. Enlarge world_size.")
