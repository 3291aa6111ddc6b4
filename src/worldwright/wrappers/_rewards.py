"""Reward wrappers, with the names and formulas of LayeredRL's."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.errors import UsageError
from worldwright.wrappers._either import EitherWrapper


class _RewardWrapper(EitherWrapper):
    r_offset: float
    r_scale: float

    def reward(self, reward: Any) -> Any:
        """What the agent earns for an inner reward."""
        raise NotImplementedError

    def map_reward(self, reward: Any) -> Any:
        return self.reward(reward)


class AffineRewWrapper(_RewardWrapper):
    """Pays `r_scale * (reward + r_offset)`."""

    def __init__(self, env: Any, r_offset: float = 0.0, r_scale: float = 1.0) -> None:
        super().__init__(env, r_offset=r_offset, r_scale=r_scale)

    def reward(self, reward: Any) -> Any:
        return self.r_scale * (reward + self.r_offset)


class LogRewWrapper(_RewardWrapper):
    """Pays `r_scale * (ln(reward) + r_offset)`, having first raised the reward to `floor` if there is one.

    A reward that is not positive raises an error. Compiled code cannot raise, and gives NaN or -inf.
    """

    floor: float | None

    def __init__(self, env: Any, r_offset: float = 30.0, r_scale: float = 0.02, floor: float | None = None) -> None:
        if floor is not None and not floor > 0:
            raise UsageError(f"LogRewWrapper's floor must be above 0, but is {floor}.")
        super().__init__(env, r_offset=r_offset, r_scale=r_scale, floor=floor)

    def reward(self, reward: Any) -> Any:
        arrays: Any = jnp if isinstance(reward, jax.Array) else np
        if self.floor is not None:
            reward = arrays.maximum(reward, self.floor)
        elif not isinstance(reward, jax.core.Tracer) and not np.all(np.asarray(reward) > 0):
            raise UsageError(
                f"LogRewWrapper got the reward {np.min(reward)}, which has no logarithm. Give it a floor, such "
                "as floor=1e-8, or shift the reward above 0 with AffineRewWrapper."
            )
        return self.r_scale * (arrays.log(reward) + self.r_offset)
