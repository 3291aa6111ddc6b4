"""Classic control, with the dynamics, limits and ids of Gymnasium's versions."""

from worldwright.envs.classic._acrobot import Acrobot
from worldwright.envs.classic._cartpole import CartPole
from worldwright.envs.classic._mountain_car import MountainCar, MountainCarContinuous
from worldwright.envs.classic._pendulum import Pendulum

__all__ = ["Acrobot", "CartPole", "MountainCar", "MountainCarContinuous", "Pendulum"]
