"""Tasks of walking, crossing obstacles and climbing. Unless one says otherwise, it rewards progress to the right."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.core.types import PyTree
from worldwright.envs.soft.tasks._measures import Measures
from worldwright.envs.soft.tasks.states import ClimberEnvState, GoalsEnvState, OrientedEnvState
from worldwright.envs.soft.tasks.task import FINISHED, PENALTY, Ending, Endings, Lines, Task
from worldwright.envs.soft.types import VOXEL_SIZE
from worldwright.envs.soft.worlds.voxels import RIGID
from worldwright.envs.soft.worlds.world import EvoWorld

_MAX_GOALS = 64  # about ten are needed
_BLOCKS = {  # by size
    3: [(20, 1), (24, 1), (31, 1), (34, 1), (41, 1), (45, 1), (21, 4), (31, 4), (40, 4), (46, 4)],
    2: [(27, 1), (38, 1), (24, 4), (29, 4), (34, 4), (36, 4), (43, 4), *((x, 7) for x in range(20, 45, 3))],
    1: [(26, 4)],
}


class WalkerV0(Task):
    """Walk along flat ground."""

    _terrain, max_steps, goal = "Walker-v0", 500, 9.9
    _sees = "velocity shape"


class BridgeWalkerV0(Task):
    """Walk over a soft rope bridge."""

    _terrain, _spawn, max_steps, goal = "BridgeWalker-v0", (2, 5), 500, 6.0
    _sees, _state_type = "velocity angle shape", OrientedEnvState


class BidirectionalWalkerV0(Task):
    """Walk to one random goal after another."""

    _terrain, _spawn, max_steps = "BidirectionalWalker-v0", (33, 1), 1000
    _sees, _state_type = "velocity shape goal", GoalsEnvState

    def _start(self, key: jax.Array) -> dict[str, Any]:
        goals = jax.random.randint(key, (_MAX_GOALS,), 20, 50, jnp.int32)
        path = jnp.cumsum(abs(jnp.diff(goals, prepend=35)))
        count = jnp.minimum((path < 100).sum(dtype=jnp.int32) + 1, _MAX_GOALS)
        return super()._start(key) | {"goals": goals, "goal_count": count, "goal_index": jnp.zeros((), jnp.int32)}

    def _updated_fields(self, now: Measures) -> dict[str, jax.Array]:
        return {"goal_index": now.next_goal}

    def _reward(self, before: Measures, now: Measures) -> jax.Array:
        goal = now.goal_x(now.next_goal)
        return abs(goal - before.x) - abs(goal - now.x)

    def _endings(self, now: Measures) -> Endings:
        return [Ending(now.all_goals_reached, 1.0, "the robot reached its last goal")]

    def _lines_in(self, state: PyTree) -> Lines:
        return Lines(VOXEL_SIZE * int(state.goals[min(int(state.goal_index), int(state.goal_count) - 1)]))


class CaveCrawlerV0(Task):
    """Squeeze through a cave with soft walls."""

    _terrain, _spawn, max_steps, goal = "CaveCrawler-v0", (1, 2), 1000, 6.9
    _sees, _body = "velocity shape floor ceiling", "crawler"


class _Course(Task):
    """Rough ground, which the robot sees below it."""

    _sees, _state_type, _body, max_steps = "velocity angle shape floor", OrientedEnvState, "strider", 1000
    _most_tilt: float | None = None

    def _endings(self, now: Measures) -> Endings:
        endings = [] if self.goal is None else [Ending(now.x > self.goal, 2.0, FINISHED)]
        if self._most_tilt is not None:
            endings.append(Ending(now.tilted(self._most_tilt), PENALTY, "the robot tipped over"))
        if self._lowest is not None:
            endings.append(Ending(now.y < self._lowest, PENALTY, "the robot's centre was below the fall height"))
        return endings


class UpStepperV0(_Course):
    """Climb stairs of varying length."""

    _terrain, max_steps, goal, _most_tilt = "UpStepper-v0", 600, 6.9, 5 * np.pi / 12


class DownStepperV0(_Course):
    """Go down stairs without tipping over."""

    _terrain, _spawn, max_steps, goal, _most_tilt = "DownStepper-v0", (1, 11), 500, 7.4, np.pi / 2


class ObstacleTraverserV0(_Course):
    """Cross ground that grows bumpier."""

    _terrain, _spawn, goal, _most_tilt = "ObstacleTraverser-v0", (2, 1), 7.9, np.pi / 2


class ObstacleTraverserV1(_Course):
    """Cross very rough ground, any way up."""

    _terrain, _spawn, goal = "ObstacleTraverser-v1", (2, 4), 5.9


class HurdlerV0(_Course):
    """Get over tall, thin hurdles."""

    _terrain, _spawn, _most_tilt = "Hurdler-v0", (2, 4), np.pi / 2


class PlatformJumperV0(_Course):
    """Jump between platforms at different heights."""

    _terrain, _spawn, _most_tilt, _lowest = "PlatformJumper-v0", (1, 6), np.pi / 2, 0.4


class GapJumperV0(_Course):
    """Jump the gaps between level platforms."""

    _terrain, _spawn, _lowest = "GapJumper-v0", (1, 6), 0.4


class TraverserV0(_Course):
    """Cross a pit of loose blocks."""

    _terrain, _spawn, max_steps, goal = "Traverser-v0", (1, 9), 600, 5.9

    def _own_terrain(self) -> EvoWorld:
        world = super()._own_terrain()
        for size, places in _BLOCKS.items():
            for x, y in places:
                world.add_from_array(f"block_{x}_{y}", np.full((size, size), RIGID), x, y)
        return world


class ClimberV0(Task):
    """Climb a straight shaft."""

    _terrain, max_steps, goal, _goal_is_height = "Climber-v0", 400, 8.6, True
    _sees, _state_type, _body = "velocity shape", ClimberEnvState, "climber"

    def _reward(self, before: Measures, now: Measures) -> jax.Array:
        return now.y - before.y

    def _endings(self, now: Measures) -> Endings:
        return [Ending(now.y > self.goal, 1.0, FINISHED)]


class ClimberV1(ClimberV0):
    """Climb a shaft whose walls are soft in places."""

    _terrain, max_steps, goal = "Climber-v1", 600, 6.5


class ClimberV2(Task):
    """Climb a stepped shaft."""

    _terrain, max_steps = "Climber-v2", 1000
    _sees, _sight, _state_type, _body = "velocity angle shape ceiling", 3, OrientedEnvState, "climber"

    def _reward(self, before: Measures, now: Measures) -> jax.Array:
        return now.y - before.y + 0.2 * (now.x - before.x)
