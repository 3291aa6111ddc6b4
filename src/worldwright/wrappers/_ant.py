"""Ending an ant's episode when it rolls over, with the names of LayeredRL's wrappers."""

from collections.abc import Mapping
from typing import Any

from gymnasium import spaces

from worldwright.core.errors import UsageError
from worldwright.core.types import PyTree
from worldwright.wrappers._either import EitherWrapper

_POSITION_SIZE = 3  # in MuJoCo's coordinates the torso's x, y and z come before its quaternion


class _Flipped(EitherWrapper):
    quaternion_offset: int

    def __init__(self, env: Any, space: Any, quaternion_offset: int, where: str) -> None:
        if (
            not isinstance(space, spaces.Box)
            or len(space.shape) != 1
            or not 0 <= quaternion_offset <= space.shape[0] - 4
        ):
            raise UsageError(
                f"{type(self).__name__} reads a quaternion from {where}[{quaternion_offset}:{quaternion_offset + 4}], "
                f"but the observation space is {env.observation_space}. AntFlippedWrapper is for Dict "
                "observations, and AntNoWallFlippedWrapper for flat ones."
            )
        super().__init__(env, quaternion_offset=quaternion_offset)

    def _ends(self, obs: PyTree) -> Any:
        body = obs["observation"] if isinstance(obs, Mapping) else obs
        w, x, y, z = body[self.quaternion_offset : self.quaternion_offset + 4]
        return w**2 - x**2 - y**2 + z**2 < 0  # the height of the torso's own up axis


class AntFlippedWrapper(_Flipped):
    """For an ant in a maze: also terminates when the torso tilts past 90 degrees.

    Its quaternion (w, x, y, z) starts at `obs["observation"][quaternion_offset]`.
    """

    def __init__(self, env: Any, quaternion_offset: int = 1) -> None:
        whole = env.observation_space
        space = whole.get("observation") if isinstance(whole, Mapping) else None
        super().__init__(env, space, quaternion_offset, 'obs["observation"]')


class AntNoWallFlippedWrapper(_Flipped):
    """For an ant with a flat observation: also terminates when the torso tilts past 90 degrees.

    Its quaternion starts at `obs[quaternion_offset]`. Gymnasium's Ant tells us where that is; for any other
    environment the default is 3, after the torso's x, y and z.
    """

    def __init__(self, env: Any, quaternion_offset: int | None = None) -> None:
        offset = _known_offset(env) if quaternion_offset is None else quaternion_offset
        super().__init__(env, env.observation_space, offset, "obs")


def _known_offset(env: Any) -> int:
    ant = getattr(env, "unwrapped", env)
    omits_x_and_y = getattr(ant, "_exclude_current_positions_from_observation", None)  # v4 has no public name for it
    if omits_x_and_y is not None and ant.observation_space.shape != env.observation_space.shape:
        raise UsageError(
            "Another wrapper has rearranged this ant's observation. Give quaternion_offset, or wrap first."
        )
    return _POSITION_SIZE - 2 * bool(omits_x_and_y)
