"""The grids of an economy: one for each collectible resource and each landmark."""

from collections.abc import ItemsView, KeysView, Mapping, Sequence, ValuesView
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from worldwright.core.errors import UsageError
from worldwright.envs.economy._framework.agents import BaseAgent
from worldwright.envs.economy._framework.entities import SOURCE, landmark_registry, resource_registry
from worldwright.envs.economy._framework.errors import unknown


class Maps:
    """Quantities by `[row, col]`. The channels are resources, then landmarks, then source blocks.

    `get` gives the live array, and everything else is worked out from those, so writing to one is safe.
    """

    def __init__(
        self, size: Sequence[int], agents: Sequence[BaseAgent], resources: Sequence[str], landmarks: Sequence[str]
    ) -> None:
        self.size, self.n_agents, self._agents = list(size), len(agents), agents
        self.sz_h, self.sz_w = size
        self.resources = [name for name in resources if resource_registry.get(name).collectible]
        sources = [name + SOURCE for name in self.resources]
        kinds = {name: landmark_registry.get(name)() for name in landmarks if name not in sources}
        self.landmarks = [*kinds, *sources]
        self._channels = {name: i for i, name in enumerate(self.resources + self.landmarks)}
        self._blocking = [self._channels[name] for name, kind in kinds.items() if kind.blocking]
        self._private = {name: i for i, name in enumerate(name for name, kind in kinds.items() if kind.private)}
        self._layers = np.zeros((len(self._channels), *size))
        self._owners = np.full((len(self._private), *size), -1, np.int16)

    def get(self, entity_name: str, owner: bool = False) -> np.ndarray:
        """[H, W]: the quantities, which for a private landmark are its health; or its owners, -1 for none."""
        if not owner:
            return self._layers[self._channel(entity_name)]
        if entity_name not in self._private:
            raise unknown("landmark with owners called", entity_name, self._private)
        return self._owners[self._private[entity_name]]

    def get_point(self, entity_name: str, r: int, c: int, owner: bool = False) -> float:
        return self.get(entity_name, owner)[r, c]

    def set(self, entity_name: str, map_state: Any) -> None:
        """Replace a map; negatives become 0. A private landmark takes `{"owner": ..., "health": ...}`."""
        layer = self.get(entity_name)
        if entity_name not in self._private:
            layer[:] = np.maximum(self._fitted(entity_name, map_state), 0)
            return
        if not isinstance(map_state, Mapping) or not {"owner", "health"} <= map_state.keys():
            raise UsageError(f"{entity_name} is private, so its map is set from {{'owner': array, 'health': array}}.")
        owners, health = (self._fitted(entity_name, map_state[part]) for part in ("owner", "health"))
        if ((health > 0) & ((owners < 0) | (owners >= self.n_agents))).any():
            raise UsageError(f"Every {entity_name} with health needs an owner from 0 to {self.n_agents - 1}.")
        layer[:], self.get(entity_name, owner=True)[:] = np.maximum(health, 0), np.where(health > 0, owners, -1)

    def set_add(self, entity_name: str, map_state: ArrayLike) -> None:
        """Add to a map that has no owners."""
        if entity_name in self._private:
            raise UsageError(f"{entity_name} is private, so nothing can be added to its whole map. Use set_point_add.")
        self.set(entity_name, self.get(entity_name) + map_state)

    def set_point(self, entity_name: str, r: int, c: int, val: float, owner: int | None = None) -> None:
        """Replace one cell. A private landmark needs its `owner`, whom it loses at health 0."""
        channel = self._channel(entity_name)
        if not (0 <= r < self.sz_h and 0 <= c < self.sz_w):
            raise UsageError(f"{entity_name} cannot be set at [{r}, {c}]: the world is {self.sz_h} by {self.sz_w}.")
        if entity_name in self._private:
            owners = self.get(entity_name, owner=True)
            if owner is None or owner not in range(self.n_agents):
                raise UsageError(f"A {entity_name} needs an owner from 0 to {self.n_agents - 1}, but got {owner!r}.")
            if owners[r, c] not in (-1, owner):
                raise UsageError(f"The {entity_name} at [{r}, {c}] is agent {owners[r, c]}'s, not agent {owner}'s.")
            owners[r, c] = owner if val > 0 else -1
        self._layers[channel, r, c] = max(val, 0)

    def set_point_add(self, entity_name: str, r: int, c: int, value: float, owner: int | None = None) -> None:
        self.set_point(entity_name, r, c, self.get_point(entity_name, r, c) + value, owner)

    def clear(self, entity_name: str | None = None) -> None:
        """Empty one map, or all."""
        for name in self._channels if entity_name is None else [entity_name]:
            self.get(name).fill(0)
            if name in self._private:
                self.get(name, owner=True).fill(-1)

    def keys(self) -> KeysView[str]:
        return self._channels.keys()

    def values(self) -> ValuesView[Any]:
        return self.state_dict.values()

    def items(self) -> ItemsView[str, Any]:
        return self.state_dict.items()

    def is_accessible(self, r: int, c: int, agent_idx: int) -> bool:
        """Whether a cell is in the world, and holds nothing that blocks or that is another agent's."""
        if not (0 <= r < self.sz_h and 0 <= c < self.sz_w):
            return False
        for channel in self._blocking:
            if self._layers.item(channel, r, c) > 0:
                return False
        for channel in self._private.values():  # noqa: SIM110 (a generator would cost more than the rest)
            if self._owners.item(channel, r, c) not in (-1, agent_idx):
                return False
        return True

    @property
    def state_dict(self) -> dict[str, Any]:
        return {
            name: {"owner": self.get(name, owner=True), "health": layer} if name in self._private else layer
            for name, layer in zip(self._channels, self._layers, strict=True)
        }

    @property
    def state(self) -> np.ndarray:
        """float32[channels, H, W]"""
        return self._layers.astype(np.float32)

    @property
    def owner_state(self) -> np.ndarray:
        """int16[private landmarks, H, W]"""
        return self._owners.copy()

    @property
    def loc_map(self) -> np.ndarray:
        """int16[H, W]: who stands on each cell, -1 for nobody."""
        standing = np.full((self.sz_h, self.sz_w), -1, np.int16)
        for agent in self._agents:
            r, c = agent.state["loc"]
            if r >= 0:
                standing[r, c] = agent.idx
        return standing

    @property
    def empty(self) -> np.ndarray:
        """bool[H, W]: no resource and no landmark."""
        return np.asarray(~self._layers.any(axis=0))

    @property
    def unoccupied(self) -> np.ndarray:
        """bool[H, W]: no agent."""
        return self.loc_map < 0

    @property
    def accessibility(self) -> np.ndarray:
        """bool[agents, H, W]: where each agent may be, other agents apart."""
        everyone = np.arange(self.n_agents).reshape(-1, 1, 1, 1)
        welcome = ((self._owners < 0) | (self._owners == everyone)).all(axis=1)
        return welcome & ~self._layers[self._blocking].any(axis=0)

    def _channel(self, name: str) -> int:
        if name not in self._channels:
            raise unknown("map called", name, self._channels)
        return self._channels[name]

    def _fitted(self, name: str, values: ArrayLike) -> np.ndarray:
        if list((array := np.asarray(values)).shape) != self.size:
            raise UsageError(f"The map for {name} has shape {list(array.shape)}, but the world is {self.size}.")
        return array
