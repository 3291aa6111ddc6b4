"""Rigid bodies in the plane: a scene builder, an impulse engine, and a lander, a walker and a car built on them."""

from worldwright.envs.physics2d._car import CarRacing
from worldwright.envs.physics2d._lander import LunarLander
from worldwright.envs.physics2d._layout import PhysicsLayout
from worldwright.envs.physics2d._physics import Physics
from worldwright.envs.physics2d._scene import Scene
from worldwright.envs.physics2d._shapes import Box, Circle, Polygon
from worldwright.envs.physics2d._tires import tire_force
from worldwright.envs.physics2d._walker import BipedalWalker
from worldwright.envs.physics2d.state import PhysicsState

__all__ = [
    "BipedalWalker",
    "Box",
    "CarRacing",
    "Circle",
    "LunarLander",
    "Physics",
    "PhysicsLayout",
    "PhysicsState",
    "Polygon",
    "Scene",
    "tire_force",
]
