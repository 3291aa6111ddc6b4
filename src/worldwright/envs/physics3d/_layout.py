"""Where each field of a simulation lies in one row of numbers."""

import dataclasses
import functools
import math

import mujoco
import numpy as np

from worldwright.envs.physics3d.model import ModelDefFromXML

WHOLE_STATE = int(mujoco.mjtState.mjSTATE_INTEGRATION)
# What a step starts from, with MuJoCo's name for each part.
STATE = {
    **{name: name.upper() for name in ("time", "qpos", "qvel", "act", "ctrl", "qfrc_applied", "xfrc_applied")},
    **{name: name.upper() for name in ("eq_active", "mocap_pos", "mocap_quat", "userdata")},
    "qacc_warmstart": "WARMSTART",
}
# A step computes neither of these two groups unless asked.
BODY_FORCES = ("cacc", "cfrc_int", "cfrc_ext")
SUBTREE_MOTION = ("subtree_linvel", "subtree_angmom")
DERIVED = (
    *("xpos", "xquat", "xmat", "xipos", "ximat", "xanchor", "xaxis", "subtree_com", "cinert", "cvel", "cdof"),
    *("geom_xpos", "geom_xmat", "site_xpos", "site_xmat", "cam_xpos", "cam_xmat", "ten_length", "ten_velocity"),
    *("actuator_length", "actuator_velocity", "actuator_force", "qacc", "sensordata"),
    *("qfrc_actuator", "qfrc_bias", "qfrc_passive", "qfrc_constraint", *BODY_FORCES, *SUBTREE_MOTION),
)


class Requests:
    """The fields that hooks ask for while they are first traced."""

    def __init__(self) -> None:
        self.read: set[str] = set()
        self.tracked: set[str] = set()


@dataclasses.dataclass(frozen=True)
class Layout:
    """A row holds MuJoCo's whole state, then the derived fields, then the rounding errors of the tracked ones."""

    model: ModelDefFromXML
    derived: tuple[str, ...] = ()
    tracked: tuple[str, ...] = ()  # fields whose change over a step is kept in full precision, for `data.change`
    requests: Requests | None = None

    @functools.cached_property
    def at_rest(self) -> mujoco.MjData:
        """The model in its default state."""
        data = mujoco.MjData(self.model.mj_model)
        mujoco.mj_forward(self.model.mj_model, data)
        return data

    @functools.cached_property
    def state_size(self) -> int:
        return mujoco.mj_stateSize(self.model.mj_model, WHOLE_STATE)

    @functools.cached_property
    def places(self) -> dict[str, slice]:
        places, start = {}, self.state_size
        for name, part in STATE.items():
            earlier = WHOLE_STATE & (int(getattr(mujoco.mjtState, f"mjSTATE_{part}")) - 1)
            offset = mujoco.mj_stateSize(self.model.mj_model, earlier)
            places[name] = slice(offset, offset + math.prod(self.shape(name)))
        for name in self.derived:
            places[name] = slice(start, start := start + math.prod(self.shape(name)))
        return places

    @functools.cached_property
    def fields_size(self) -> int:
        """The length of a row without its rounding errors."""
        return self.state_size + sum(math.prod(self.shape(name)) for name in self.derived)

    @functools.cached_property
    def tracked_columns(self) -> np.ndarray:
        return np.r_[(slice(0, 0), *(self.places[name] for name in self.tracked))].astype(np.int32)

    @functools.cached_property
    def first_row(self) -> np.ndarray:
        """float64: the row of the default state."""
        return self._row_of(self.at_rest)

    def row_at(self, keyframe: int | None) -> np.ndarray:
        """float64: the row of a keyframe's state, or of the default one."""
        if keyframe is None:
            return self.first_row
        data = mujoco.MjData(model := self.model.mj_model)
        mujoco.mj_resetDataKeyframe(model, data, keyframe)
        mujoco.mj_forward(model, data)
        return self._row_of(data)

    def _row_of(self, data: mujoco.MjData) -> np.ndarray:
        row = np.zeros(self.fields_size + len(self.tracked_columns))
        mujoco.mj_getState(self.model.mj_model, data, row[: self.state_size], WHOLE_STATE)
        for name in self.derived:
            row[self.places[name]] = np.ravel(getattr(data, name))
        return row

    def shape(self, name: str) -> tuple[int, ...]:
        return np.shape(getattr(self.at_rest, name))
