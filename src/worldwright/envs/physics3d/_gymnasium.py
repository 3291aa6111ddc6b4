"""Gymnasium's eleven v5 MuJoCo tasks, on the models that it installs."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium

from worldwright.envs.physics3d import _mechanisms, _runners
from worldwright.envs.physics3d.config import Physics3dEnvConfig
from worldwright.envs.physics3d.env import Physics3dEnv
from worldwright.envs.physics3d.model import ModelDefFromXML

_MODELS = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"
_OUR_NAMES = {"reset_noise_scale": "reset_noise", "terminate_when_unhealthy": "terminate_on_unhealthy"}


class _Task(Physics3dEnv):
    """It takes the arguments of Gymnasium's class, and any item of the config."""

    _file: str
    _config: type[Physics3dEnvConfig]

    def __init__(self, *, xml_file: str | Path | None = None, engine: str = "auto", **items: Any) -> None:
        installed = _MODELS / (xml_file or self._file)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*settotalmass")  # in Gymnasium's own file, which users cannot mend
            model = ModelDefFromXML(xml_file if xml_file and not installed.exists() else installed)
        config = self._config(**{_OUR_NAMES.get(name, name): value for name, value in items.items()})
        super().__init__(model, config, engine=engine)
        self._is_stock = xml_file is None

    def find_faults(self, seed: int) -> Iterator[dict[str, Any]]:
        """Only for a model of the user's own. Ant's ankles start past their limits in Gymnasium too."""
        return iter(()) if self._is_stock else super().find_faults(seed)


class Ant(_Task):
    _file, _config = "ant.xml", _runners.AntConfig


class HalfCheetah(_Task):
    _file, _config = "half_cheetah.xml", _runners.HalfCheetahConfig


class Hopper(_Task):
    _file, _config = "hopper.xml", _runners.HopperConfig


class Humanoid(_Task):
    _file, _config = "humanoid.xml", _runners.HumanoidConfig


class HumanoidStandup(_Task):
    _file, _config = "humanoidstandup.xml", _runners.HumanoidStandupConfig


class InvertedDoublePendulum(_Task):
    _file, _config = "inverted_double_pendulum.xml", _mechanisms.InvertedDoublePendulumConfig


class InvertedPendulum(_Task):
    _file, _config = "inverted_pendulum.xml", _mechanisms.InvertedPendulumConfig


class Pusher(_Task):
    _file, _config = "pusher_v5.xml", _mechanisms.PusherConfig


class Reacher(_Task):
    _file, _config = "reacher.xml", _mechanisms.ReacherConfig


class Swimmer(_Task):
    _file, _config = "swimmer.xml", _runners.SwimmerConfig


class Walker2d(_Task):
    _file, _config = "walker2d_v5.xml", _runners.Walker2dConfig
