"""Tasks with a load: a package or a beam."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from worldwright.envs.soft.building import on_device
from worldwright.envs.soft.lattice import surface_of, vertex_positions
from worldwright.envs.soft.tasks._measures import Measures
from worldwright.envs.soft.tasks.task import Ending, Endings, Task
from worldwright.envs.soft.terrains import load_terrain
from worldwright.envs.soft.worlds.world import EvoWorld

_FALLING = {"package": ("package", 21, 41), "peg1": ("peg", 17, 39), "peg2": ("peg", 19, 25)}  # file, x, y
_SHIFTS = range(-6, 5), range(6)  # in x and in y


def _approach(before: Measures, now: Measures) -> jax.Array:
    return before.load_gap - now.load_gap


def _drop(before: Measures, now: Measures, height: float | jax.Array) -> jax.Array:
    return jnp.where(now.load_y < height, 10 * (now.load_y - before.load_y), 0)


class _Handling(Task):
    _load, _sees = "package", "velocity load_offset load_velocity shape"


class CarrierV0(_Handling):
    """Carry a package along flat ground."""

    _terrain, max_steps, goal, _body = "Carrier-v0", 500, 9.9, "carrier"

    def _reward(self, before: Measures, now: Measures) -> jax.Array:
        return 0.5 * (now.load_x - before.load_x) + 0.5 * (now.x - before.x) + _drop(before, now, 0.3)


class CarrierV1(_Handling):
    """Carry a package down to a table."""

    _terrain, _spawn, max_steps, _body = "Carrier-v1", (1, 4), 1000, "carrier"

    def _reward(self, before: Measures, now: Measures) -> jax.Array:
        return abs(before.x - 4) - abs(now.x - 4) + _drop(before, now, jnp.where(now.load_x > 2, 0.4, 0.6))


class PusherV0(_Handling):
    """Push a package that starts in front."""

    _terrain, max_steps, goal = "Pusher-v0", 500, 9.9

    def _reward(self, before: Measures, now: Measures) -> jax.Array:
        progress = 0.75 * (now.load_x - before.load_x) + 0.5 * (now.x - before.x)
        return progress + _approach(before, now) + _drop(before, now, 0)


class PusherV1(PusherV0):
    """Move a package that starts behind."""

    _terrain, _spawn, max_steps, goal = "Pusher-v1", (13, 1), 600, 6.9


class ThrowerV0(_Handling):
    """Throw a package, and stay behind."""

    _terrain, max_steps, _body = "Thrower-v0", 300, "thrower"

    def _reward(self, before: Measures, now: Measures) -> jax.Array:
        return now.load_x - before.load_x + jnp.where(now.x < 0, 0.25, -0.25) * (now.x - before.x)


class LifterV0(_Handling):
    """Lift a package out of a hole."""

    _terrain, _spawn, max_steps, _body = "Lifter-v0", (2, 3), 300, "lifter"
    _sees = "velocity load_offset load_velocity load_angle shape"

    def _reward(self, before: Measures, now: Measures) -> jax.Array:
        lift = now.load_y - before.load_y + abs(before.load_x - 0.55) - abs(now.load_x - 0.55)
        return 10 * lift + jnp.where(now.y < 0.3, 20 * (now.y - before.y), 0)


class CatcherV0(_Handling):
    """Catch a package that tumbles from a random height."""

    _terrain, _spawn, max_steps, _body = "Walker-v0", (22, 1), 400, "catcher"
    _sees, _placed_later = "load_offset velocity load_velocity load_angle shape", tuple(_FALLING)

    def _add_objects(self, world: EvoWorld) -> None:
        places = {}
        for name, (file, x, y) in _FALLING.items():
            (thing,) = load_terrain(file).objects.values()
            world.add_from_array(name, thing.structure, x, y)
            vertices, height = surface_of(thing).vertices, len(thing.structure)
            places[name] = np.array(
                [[vertex_positions(vertices, x + a, y + b, height) for b in _SHIFTS[1]] for a in _SHIFTS[0]]
            )
        self._places = on_device(places)

    def _start(self, key: jax.Array) -> dict[str, Any]:
        a, b = jax.random.randint(key, (2,), 0, jnp.array([len(shifts) for shifts in _SHIFTS]))
        positions = self._init_sim_state.positions
        for name, places in self._places.items():
            positions = positions.at[self.object_points(name)].set(places[a, b])
        return {"sim_state": self._init_sim_state._replace(positions=positions, positions_last=positions)}

    def _reward(self, before: Measures, now: Measures) -> jax.Array:
        return _approach(before, now) + _drop(before, now, 0.5)


class BeamSliderV0(Task):
    """Slide a beam along the pegs overhead."""

    _terrain, _spawn, max_steps, _body = "BeamSlider-v0", (1, 1), 1000, "reacher"
    _load, _sees = "beam", "load_offset velocity load_velocity load_angle shape"

    def _reward(self, before: Measures, now: Measures) -> jax.Array:
        return _approach(before, now) + now.load_x - before.load_x

    def _endings(self, now: Measures) -> Endings:
        return [Ending(now.load_x < 0.2, 1.0, "the beam reached the left edge")]


class BeamTopplerV0(BeamSliderV0):
    """Knock a beam off the pegs overhead."""

    _terrain = "BeamToppler-v0"

    def _reward(self, before: Measures, now: Measures) -> jax.Array:
        rise = now.load_y - before.load_y
        return _approach(before, now) + abs(now.load_x - before.load_x) + 3 * abs(rise) - 10 * rise
