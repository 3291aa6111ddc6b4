"""Tasks of changing shape, jumping, flipping and balancing."""

import jax
import jax.numpy as jnp

from worldwright.envs.soft.tasks._measures import Measures
from worldwright.envs.soft.tasks.states import JumperEnvState, OrientedEnvState, ShapeEnvState
from worldwright.envs.soft.tasks.task import Ending, Endings, Task


class _ShapeChange(Task):
    _terrain, _spawn, max_steps, _body = "ShapeChange", (7, 1), 600, "block"
    _sees, _state_type, _gain = "shape", ShapeEnvState, 1

    def _reward(self, before: Measures, now: Measures) -> jax.Array:
        return self._gain * (getattr(now, self._span) - getattr(before, self._span))


class AreaMaximizerV0(_ShapeChange):
    """Grow as large as possible."""

    _span, _gain = "area", 10


class AreaMinimizerV0(_ShapeChange):
    """Shrink as small as possible."""

    _span, _gain = "area", -10


class WingspanMaximizerV0(_ShapeChange):
    """Grow as wide as possible."""

    _span = "width"


class HeightMaximizerV0(_ShapeChange):
    """Grow as tall as possible."""

    _span, max_steps = "height", 500


class JumperV0(Task):
    """Jump high, on the spot."""

    _terrain, _spawn, max_steps, _body = "Jumper-v0", (32, 1), 500, "jumper"
    _sees, _sight, _state_type = "velocity shape floor", 2, JumperEnvState

    def _reward(self, before: Measures, now: Measures) -> jax.Array:
        return 10 * (now.y - before.y) - 5 * abs(now.x - before.x)


class FlipperV0(Task):
    """Turn anticlockwise as often as possible."""

    _terrain, _spawn, max_steps, _body = "Flipper-v0", (60, 1), 600, "block"
    _sees, _state_type = "angle shape", OrientedEnvState

    def _reward(self, before: Measures, now: Measures) -> jax.Array:
        def wrapped(high: Measures, low: Measures) -> jax.Array:
            return jnp.where((high.angle > 5 * jnp.pi / 3) & (low.angle < jnp.pi / 3), 2 * jnp.pi, 0)

        return now.angle - before.angle + wrapped(before, now) - wrapped(now, before)

    def _endings(self, now: Measures) -> Endings:
        return [Ending(now.x < 0.1, 0.0, "the robot reached the left edge")]


class BalancerV0(Task):
    """Balance on a thin pole."""

    _terrain, _spawn, max_steps, _body = "Balancer-v0", (15, 3), 600, "balancer"
    _sees, _state_type, _perch = "angle shape", OrientedEnvState, (1.7, 0.5)

    def _reward(self, before: Measures, now: Measures) -> jax.Array:
        perch = jnp.array(self._perch)
        return abs(before.centre - perch).sum() - abs(now.centre - perch).sum()


class BalancerV1(BalancerV0):
    """Get on top of a thin pole, and balance there."""

    _terrain, _spawn, _body, _perch = "Balancer-v1", (10, 1), "strider", (1.75, 0.6)
