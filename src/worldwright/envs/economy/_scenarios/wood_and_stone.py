"""The rules of the wood-and-stone scenarios, which differ only in their layouts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from worldwright.core.errors import UsageError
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
        maps, margins = self.world.maps, [(0, 0), (self._reach, self._reach), (self._reach, self._reach)]
        self._blank_things = np.pad(np.concatenate([maps.state, np.ones((1, *maps.size), np.float32)]), margins)
        self._blank_people = np.full((max(len(maps.owner_state), 1) + 1, *self._blank_things.shape[1:]), -1, np.intp)
        self._codes = np.array([*range(2, self.n_agents + 2), 0], np.int16)  # by agent index; -1 is nobody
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
        free = np.ones(self.world_size, bool)
        for agent, accessible in zip(world.agents, world.maps.accessibility, strict=True):
            agent.inventory["Coin"] = self.starting_agent_coin
            if not len(cells := np.argwhere(accessible & free)):
                raise no_room(self.n_agents, self.world_size)
            r, c = agent.state["loc"] = cells[world.rng.integers(len(cells))].tolist()
            free[r, c] = False

    def scenario_step(self) -> None:
        self._regrow("Wood", self.wood_regen_weight, self.wood_regen_halfwidth, self.wood_max_health)
        self._regrow("Stone", self.stone_regen_weight, self.stone_regen_halfwidth, self.stone_max_health)

    def generate_observations(self) -> dict[AgentIndex, dict[str, Any]]:
        world, (height, width), reach = self.world, self.world_size, self._reach
        layers, owners, side = world.maps._layers, world.maps._owners, 2 * reach + 1
        # With a margin round the world, every agent's window is a plain slice.
        rows, columns = slice(reach, reach + height), slice(reach, reach + width)
        things, people = self._blank_things.copy(), self._blank_people.copy()
        whole_map, whole_people = things[:-1, rows, columns], people[:, rows, columns]
        whole_map[:], whole_people[: len(owners)] = layers, owners
        for agent in world.agents:
            r, c = agent.state["loc"]
            whole_people[-1, r, c] = agent.idx
        codes = self._codes

        obs: dict[AgentIndex, dict[str, Any]] = {"p": self._inventory(world.planner)}
        if self._planner_gets_spatial_info:
            obs["p"]["map"], obs["p"]["idx_map"] = whole_map, codes.take(whole_people)
        for agent in world.agents:
            i, located, (r, c) = agent.idx, self._inventory(agent), agent.state["loc"]
            if self._full_observability:
                seen, others = whole_map, whole_people
            else:
                seen, others = things[:, r : r + side, c : c + side], people[:, r : r + side, c : c + side]
                obs[f"p{i}"] = located if self._planner_gets_spatial_info else dict(located)
                located["loc-row"], located["loc-col"] = r / height, c / width
            codes[i] = 1
            obs[i] = {"map": seen, "idx_map": codes.take(others), **located}
            codes[i] = i + 2
        return obs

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

    def _inventory(self, agent: BaseAgent) -> dict[str, float]:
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
                r, c = divmod(cell, self.world_size[1])
                near = np.s_[max(r - reach, 0) : r + reach + 1, max(c - reach, 0) : c + reach + 1]
                if draw < weight * np.maximum(stock[near], sources[near]).sum() / (2 * reach + 1) ** 2:
                    grown.append((r, c))
        for place in grown:
            stock[place] = min(stock[place] + 1, most)

    def _history(self) -> dict[str, Any]:
        return super()._history() | {"rewarded_steps": self._auto_warmup_integrator}

    def _restore(self, history: dict[str, Any]) -> None:
        super()._restore(history)
        self._auto_warmup_integrator = history["rewarded_steps"]


def no_room(n_agents: int, size: Sequence[int]) -> UsageError:
    """The error for a map with fewer free cells than agents."""
    return UsageError(f"The {size[0]} by {size[1]} world has no room for n_agents={n_agents}. Enlarge world_size.")
