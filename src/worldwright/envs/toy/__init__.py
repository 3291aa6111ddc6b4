"""Small worlds of numbered states. FrozenLake, CliffWalking and Taxi have Gymnasium's ids and transition tables."""

from worldwright.envs.toy._cliff_walking import CliffWalking
from worldwright.envs.toy._frozen_lake import FrozenLake
from worldwright.envs.toy._grid_world import GridWorld
from worldwright.envs.toy._taxi import Taxi

__all__ = ["CliffWalking", "FrozenLake", "GridWorld", "Taxi"]
