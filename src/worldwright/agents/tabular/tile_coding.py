"""Semi-gradient SARSA on tile-coded observations (Sutton and Barto, 2018, sections 9.5.4 and 10.1)."""

import dataclasses
import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from worldwright.agents.policy import spaces_of
from worldwright.agents.settings import setting
from worldwright.agents.tabular._base import TablePolicy, new_table
from worldwright.agents.tabular.sarsa import Sarsa
from worldwright.agents.types import Array
from worldwright.core.errors import UsageError
from worldwright.core.naming import stored
from worldwright.core.spaces.plain import leaf_spaces, unmasked
from worldwright.core.types import PyTree, Space
from worldwright.sources.requirements import TILES, TILINGS
from worldwright.sources.spec import EnvSpec

_UNBOUNDED = 1e30  # spaces often give the largest float in place of infinity


@stored("low", "high")
class TilePolicy(TablePolicy):
    """An action's value is the sum of its weights in the one active tile of each tiling."""

    sees_index = False

    low: Array  # float[dimensions]
    high: Array
    tilings: int = eqx.field(static=True)
    tiles: int = eqx.field(static=True)

    def _entries(self, space: Space, state: PyTree) -> jax.Array:
        point = jnp.concatenate([jnp.ravel(part).astype(jnp.float32) for part in jax.tree.leaves(state)])
        scaled = jnp.clip((point - self.low) / (self.high - self.low), 0, 1) * self.tiles
        # Odd multiples keep the tilings off the diagonal, along which values would otherwise spread.
        tilings, side = np.arange(self.tilings, dtype=np.int32), self.tiles + 1
        offsets = np.outer(tilings, 2 * np.arange(len(point)) + 1) % self.tilings / self.tilings
        places = (scaled + offsets.astype(np.float32)).astype(jnp.int32)  # [tilings, dimensions], below `side`
        within = (places * side ** np.arange(len(point), dtype=np.int32)).sum(axis=1, dtype=jnp.int32)
        return tilings * side ** len(point) + within


@dataclasses.dataclass(frozen=True, kw_only=True)
class TileCoding(Sarsa):
    """SARSA with tile coding, for a few Box measurements and Discrete actions."""

    name = "tile-coding"
    sees_index = False
    _default_steps = 1_000_000

    num_envs: int = setting(16, 1, 2**20)
    """The number of environments stepped in parallel."""
    epsilon: float = setting(0.1, 0, 1)
    """The initial probability of a random action."""
    tilings: int = setting(TILINGS, 1, 1024)
    """The number of overlapping grids. The step size is divided by it."""
    tiles: int = setting(TILES, 1, 2**16)
    """The number of tiles across each dimension's range."""
    low: tuple[float, ...] | None = setting(None, -_UNBOUNDED, _UNBOUNDED)
    """Where each dimension's range starts; by default, at its space's bound. Values beyond use the last tile."""
    high: tuple[float, ...] | None = setting(None, -_UNBOUNDED, _UNBOUNDED)
    """Where each dimension's range ends."""

    def _new_policy(self, spec: EnvSpec, rng: np.random.Generator) -> TilePolicy:
        low, high = (self._bounds(unmasked(spec.observation_space), end) for end in ("low", "high"))
        if len(unbounded := np.flatnonzero(np.maximum(np.abs(low), np.abs(high)) >= _UNBOUNDED)):
            raise UsageError(
                f"Tile coding needs a finite range for each dimension, but the observation is unbounded in "
                f"{unbounded.tolist()!s:.80}. Bound the space, or give {len(low)} numbers each as the settings "
                "low and high."
            )
        if len(reversed_ := np.flatnonzero(high < low)):
            raise UsageError(f"The tiles' range has high below low in the dimensions {reversed_.tolist()}. Swap them.")
        entries = self.tilings * math.prod([self.tiles + 1] * len(low))
        cure = f"Tiles multiply with each of the {len(low)} dimensions: lower `tiles`, or use dqn or ppo."
        table = new_table(entries, spec, self.initial_value / self.tilings, cure)
        return TilePolicy(spaces_of(spec), table, low, np.where(high > low, high, low + 1), self.tilings, self.tiles)

    def _bounds(self, space: Space, end: str) -> np.ndarray:
        own = np.concatenate([np.ravel(getattr(box, end)) for box in leaf_spaces(space)])
        if (given := getattr(self, end)) is not None and len(given) != len(own):
            raise UsageError(f"The setting {end} has {len(given)} numbers, but the observation has {len(own)}.")
        return np.clip(np.array(own if given is None else given, float), -1e38, 1e38).astype(np.float32)
