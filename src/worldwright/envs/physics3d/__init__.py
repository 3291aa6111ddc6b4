"""Robots from MJCF, on MuJoCo's C engine or MJX: a model and a config make an environment."""

import importlib.util

from worldwright.core.errors import UsageError

if importlib.util.find_spec("mujoco") is None:
    raise UsageError('Robots from MJCF need MuJoCo: in your clone of worldwright, run pip install ".[mujoco]".')

from worldwright.envs.physics3d._tasks.env import TaskEnv
from worldwright.envs.physics3d._tasks.suites import load_tasks, success_rates
from worldwright.envs.physics3d.config import Physics3dEnvConfig
from worldwright.envs.physics3d.env import Physics3dBatchedEnv, Physics3dEnv
from worldwright.envs.physics3d.model import ModelDefFromXML
from worldwright.envs.physics3d.robot import Robot, load_robot

TaskEnv.__module__ = __name__  # runs record where it is found

__all__ = [
    "ModelDefFromXML",
    "Physics3dBatchedEnv",
    "Physics3dEnv",
    "Physics3dEnvConfig",
    "Robot",
    "TaskEnv",
    "load_robot",
    "load_tasks",
    "success_rates",
]
