"""Rigid bodies in the plane: a scene builder, an impulse engine, and a lander, a walker and a car built on them."""

from worldwright.core.lazy import public_names
from worldwright.envs.physics2d._car import CarRacing as CarRacing
from worldwright.envs.physics2d._lander import LunarLander as LunarLander
from worldwright.envs.physics2d._layout import PhysicsLayout as PhysicsLayout
from worldwright.envs.physics2d._physics import Physics as Physics
from worldwright.envs.physics2d._scene import Scene as Scene
from worldwright.envs.physics2d._shapes import Box as Box
from worldwright.envs.physics2d._shapes import Circle as Circle
from worldwright.envs.physics2d._shapes import Polygon as Polygon
from worldwright.envs.physics2d._tires import tire_force as tire_force
from worldwright.envs.physics2d._walker import BipedalWalker as BipedalWalker
from worldwright.envs.physics2d.state import PhysicsState as PhysicsState

__all__ = public_names(globals())
