"""`load_robot`: a robot's file, made ready for a task."""

import dataclasses
from pathlib import Path

import mujoco
import numpy as np

from worldwright.envs.physics3d.model import ModelDefFromXML, compiled, is_urdf, read_spec, urdf_spec
from worldwright.envs.physics3d.robots import parts, poses

HOME = "home"
_ACTION_RADIANS = 0.5
_ACTION_SECONDS = 0.04  # between the actions of a robot that is one metre high


@dataclasses.dataclass(frozen=True, eq=False)
class Robot:
    """A model that stands at its keyframe "home", with what a task needs to know of it."""

    model: ModelDefFromXML
    root: int  # the body from which the rest hang
    tip: int  # the body at the end of its longest chain
    is_mobile: bool  # whether the root can travel, on a free joint or a slide
    height: float  # of the root above the robot's lowest point at home, or for a fixed robot its reach; in metres
    root_position: np.ndarray  # float[3]: at home
    root_rotation: np.ndarray  # float[3, 3]: at home
    joint_angles: np.ndarray  # int[n]: where its joints are in qpos, but for those by which the root travels
    joint_speeds: np.ndarray  # int[m]: the same in qvel
    home_ctrl: np.ndarray  # float[nu]: the controls that hold the home pose
    ctrl_reach: np.ndarray  # float[nu]: how far from those an action of 1 should go
    frame_skip: int  # physics steps for each action, in proportion to how quickly a robot of this size moves


def load_robot(path: str | Path, *, free: bool | None = None) -> Robot:
    """An MJCF or URDF file as a robot that is driven by position targets.

    Bare motors become PD servos. The keyframe "home" is the file's own, or else its first, or else a pose within the
    joints' limits that rests on the floor. A free robot with nothing to stand on gets a floor. `free` is as for
    `ModelDefFromXML.from_urdf`.
    """
    spec, name = read_spec(path)
    if urdf := is_urdf(path):
        spec = urdf_spec(path, free)
    model = compiled(spec, name)
    if not model.nu:
        raise parts.nothing_to_drive(name, model, urdf)
    root = _root_of(model)
    own = np.flatnonzero(model.jnt_bodyid == root)
    free_joints = own[model.jnt_type[own] == mujoco.mjtJoint.mjJNT_FREE]
    if free_joints.size and not poses.solid_geoms(model, moving=False).size:
        parts.add_floor(spec, model)
        model = compiled(spec, name)

    keys = [model.key(id).name for id in range(model.nkey)]
    home = model.key_qpos[keys.index(HOME) if HOME in keys else 0].copy() if keys else poses.bent_pose(model)
    gap = poses.clearance(model, poses.posed(model, home), root)
    if free_joints.size and gap is not None and (gap < 0 or not keys):
        home[model.jnt_qposadr[free_joints[0]] + 2] -= gap
    data = poses.posed(model, home)
    if urdf:
        parts.exclude_overlaps(spec, model, data)
    slides = own[(model.jnt_type[own] == mujoco.mjtJoint.mjJNT_SLIDE) & (np.abs(data.xaxis[own, 2]) < 0.5)]
    mobile = bool(free_joints.size or slides.size)
    height = _height(model, data, root, mobile)
    parts.add_servos(spec, model, model.body_subtreemass[root], height, rotors=urdf)

    home_ctrl, reach = _controls(compiled(spec, name), data, height, mobile)
    key = spec.key(HOME) if HOME in keys else spec.add_key(name=HOME)
    key.qpos, key.ctrl = home, home_ctrl
    bodies = np.flatnonzero(model.body_rootid == root)
    limbs = np.isin(model.jnt_bodyid, bodies[mobile:])
    sizes = np.diff([*model.jnt_qposadr, model.nq])
    return Robot(
        model=ModelDefFromXML(spec, name=name),
        root=root,
        tip=int(max(bodies[::-1], key=lambda body: _depth(model, body))),
        is_mobile=mobile,
        height=height,
        root_position=data.xpos[root].copy(),
        root_rotation=data.xmat[root].reshape(3, 3).copy(),
        joint_angles=np.flatnonzero(limbs.repeat(sizes)),
        joint_speeds=np.flatnonzero(limbs[model.dof_jntid]),
        home_ctrl=home_ctrl,
        ctrl_reach=reach,
        frame_skip=max(1, round(_ACTION_SECONDS * np.sqrt(max(height, 0.25)) / model.opt.timestep)),
    )


def _root_of(model: mujoco.MjModel) -> int:
    """Of the tree with the most driven joints, or else with the most joints."""
    driven = parts.driven_joints(model)
    joints = driven[driven >= 0] if (driven >= 0).any() else np.arange(model.njnt)
    return int(np.bincount(model.body_rootid[model.jnt_bodyid[joints]]).argmax())


def _depth(model: mujoco.MjModel, body: int) -> int:
    return 1 + _depth(model, model.body_parentid[body]) if body else 0


def _height(model: mujoco.MjModel, data: mujoco.MjData, root: int, mobile: bool) -> float:
    geoms = np.flatnonzero(model.body_rootid[model.geom_bodyid] == root)
    places = np.vstack([data.geom_xpos[geoms], data.xipos[model.body_rootid == root]])
    reach = np.linalg.norm(places - data.xpos[root], axis=1).max() + model.geom_rbound[geoms].max(initial=0)
    if not mobile or (gap := poses.clearance(model, data, root)) is None:
        return float(max(reach, 0.01))
    floors = poses.solid_geoms(model, moving=False)
    level = data.geom_xpos[floors[model.geom_type[floors] == mujoco.mjtGeom.mjGEOM_PLANE], 2].max()
    return float(max(data.xpos[root, 2] - level - gap, 0.1 * reach))


def _controls(model: mujoco.MjModel, home: mujoco.MjData, height: float, mobile: bool) -> tuple[np.ndarray, np.ndarray]:
    """A servo's target moves about the home pose. Any other control spans its range."""
    low, high = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-1, 1]).T
    centre, reach, joints = (low + high) / 2, (high - low) / 2, parts.driven_joints(model)
    is_servo = (model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE) & (model.actuator_biasprm[:, 1] < 0)
    for id in np.flatnonzero((joints >= 0) & is_servo & (model.actuator_dyntype != mujoco.mjtDyn.mjDYN_INTEGRATOR)):
        control, gear = model.actuator_ctrladr[id], model.actuator_gear[model.actuator_outadr[id], 0]
        per_unit = -gear * model.actuator_biasprm[id, 1] / model.actuator_gainprm[id, 0]
        centre[control] = per_unit * home.qpos[model.jnt_qposadr[joints[id]]]
        lever = height if model.jnt_type[joints[id]] == mujoco.mjtJoint.mjJNT_SLIDE else 1.0
        if mobile or not model.actuator_ctrllimited[control]:
            reach[control] = abs(per_unit) * lever * (_ACTION_RADIANS if mobile else np.pi)
    return centre, reach
