"""What a robot's file may lack: a floor, a free joint, motors, and servos on its motors."""

import mujoco
import numpy as np

from worldwright.core.errors import UsageError

SCALAR_JOINTS = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))
_URDF_TIMESTEP = 0.005
_FULL_EFFORT_AT = 0.7  # radians from its target, where a servo gives all that its motor has
_DAMPING_SECONDS = 0.025  # kv over kp, for a robot of `_USUAL_HEIGHT`
_USUAL_HEIGHT = 0.3
_ROTOR_SECONDS = 0.012  # armature over kv: more than two time steps


def complete_urdf(spec: mujoco.MjSpec, free: bool) -> None:
    """Add a motor for each joint, within its effort limit, and a free joint unless the robot is bolted down."""
    joints = [joint for joint in spec.joints if int(joint.type) in SCALAR_JOINTS]
    if free and not any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in spec.joints):
        spec.worldbody.first_body().add_freejoint(name="free joint")
    for joint in joints:
        motor = spec.add_actuator(name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        motor.ctrlrange = joint.actfrcrange
    spec.compiler.discardvisual = False  # its own were dropped as it was read, and a floor needs its texture
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    if spec.option.timestep == mujoco.MjOption().timestep:
        spec.option.timestep = _URDF_TIMESTEP


def add_floor(spec: mujoco.MjSpec, model: mujoco.MjModel, height: float = 0.0) -> None:
    """A chequered plane that all the robot's solid parts touch, and a light."""
    tiles = {"rgb1": [0.85, 0.87, 0.9], "rgb2": [0.7, 0.74, 0.8], "width": 64, "height": 64}
    kinds = {"type": mujoco.mjtTexture.mjTEXTURE_2D, "builtin": mujoco.mjtBuiltin.mjBUILTIN_CHECKER}
    spec.add_texture(name="added floor", **tiles, **kinds)
    material = spec.add_material(name="added floor", texuniform=True, texrepeat=[3, 3])
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "added floor"
    bits = int(np.bitwise_or.reduce([1, *model.geom_contype, *model.geom_conaffinity]))
    plane = {"type": mujoco.mjtGeom.mjGEOM_PLANE, "size": [0, 0, 1], "pos": [0, 0, height], "condim": 3, "group": 0}
    spec.worldbody.add_geom(
        name="added floor", material="added floor", contype=bits, conaffinity=bits, rgba=[1, 1, 1, 1], **plane
    )
    spec.worldbody.add_light(
        pos=[0, -1, 3], dir=[0, 0.3, -1], type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, castshadow=False
    )


def exclude_overlaps(spec: mujoco.MjSpec, model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """Let links that overlap in the pose of `data` pass through each other. A URDF cannot say so itself."""
    pairs = {tuple(sorted(model.geom_bodyid[geoms].tolist())) for geoms in data.contact.geom[data.contact.dist < 0]}
    for first, second in sorted(pairs):
        if first:
            spec.add_exclude(bodyname1=model.body(first).name, bodyname2=model.body(second).name)


def driven_joints(model: mujoco.MjModel) -> np.ndarray:
    """int[actuators]: the hinge or slide joint that each drives with one control, or -1."""
    on_joint = np.isin(model.actuator_trntype, (int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)))
    joints = np.where(on_joint & (model.actuator_ctrlnum == 1), model.actuator_trnid[:, 0], -1)
    return np.where((joints >= 0) & np.isin(model.jnt_type[joints], SCALAR_JOINTS), joints, -1)


def add_servos(spec: mujoco.MjSpec, model: mujoco.MjModel, mass: float, height: float, rotors: bool) -> None:
    """Make each bare motor a PD servo with the motor's limit on force. MuJoCo then runs the law at every step.

    `rotors` gives each joint an armature, which a URDF cannot declare. Without one, a light limb shakes.
    """
    bare = (
        (driven_joints(model) >= 0)
        & (model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED)
        & (model.actuator_biastype == mujoco.mjtBias.mjBIAS_NONE)
        & (model.actuator_dyntype == mujoco.mjtDyn.mjDYN_NONE)
    )
    for id in np.flatnonzero(bare).tolist():
        motor, joint = spec.actuators[id], model.actuator_trnid[id, 0]
        low, high = _force_range(model, id)
        lever = height if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE else 1.0
        holds_weight = 9.81 * mass * height / lever**2
        stiffness = min(max(-low, high) / (_FULL_EFFORT_AT * lever), 1.5 * holds_weight)
        damping = stiffness * _DAMPING_SECONDS * np.sqrt(height / _USUAL_HEIGHT)
        motor.gear[0], motor.gainprm[0], motor.biasprm[:3] = 1, stiffness, [0, -stiffness, -damping]
        motor.biastype = mujoco.mjtBias.mjBIAS_AFFINE
        if rotors:
            spec.joint(motor.target).armature = damping * _ROTOR_SECONDS
        motor.ctrllimited, motor.ctrlrange = int(model.jnt_limited[joint]), model.jnt_range[joint]
        motor.forcelimited = int(limited := np.isfinite(high - low))
        motor.forcerange = [low, high] if limited else [0, 0]
    if bare.any() and spec.option.integrator != mujoco.mjtIntegrator.mjINT_DISCRETE:
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST  # stable for any damping on a light limb


def nothing_to_drive(name: str, model: mujoco.MjModel, is_urdf: bool) -> UsageError:
    """The error for a model with no actuator."""
    joints = [model.joint(id) for id in np.flatnonzero(np.isin(model.jnt_type, SCALAR_JOINTS))]
    if not joints:
        cure = (
            'Give a <joint> the type "revolute" or "prismatic", with an <axis> and a <limit>'
            if is_urdf
            else 'Put <joint name="hip"/> in a <body>, and <actuator><motor joint="hip"/></actuator> in <mujoco>'
        )
        return UsageError(f"{name} has no actuator, and no hinge or slide joint for one to drive. {cure}.")
    if is_urdf:
        cure = "A URDF cannot declare any. Load it with ModelDefFromXML.from_urdf(path), which gives each joint a motor"
    else:
        example = next((joint.name for joint in joints[::-1] if joint.name), None)
        cure = "Add" if example else 'Name a <joint> "hip", and add'
        cure += f' <actuator><motor joint="{example or "hip"}" ctrlrange="-10 10"/></actuator> inside <mujoco>'
    return UsageError(f"{name} has no actuator. {cure}; or give the config an action_space and an apply_action.")


def _force_range(model: mujoco.MjModel, id: int) -> tuple[float, float]:
    """What a motor can exert on its joint."""
    control, ends = model.actuator_ctrladr[id], np.array([-np.inf, np.inf])
    if model.actuator_ctrllimited[control]:
        ends = np.sort(model.actuator_gainprm[id, 0] * model.actuator_ctrlrange[control])
    if model.actuator_forcelimited[id]:
        ends = ends.clip(*model.actuator_forcerange[id])
    low, high = np.sort(ends * model.actuator_gear[model.actuator_outadr[id], 0])
    return low, high
