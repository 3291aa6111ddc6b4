"""A family's robot and slots joined into one MJCF model."""

import itertools
import math
import warnings

import mujoco

from worldwright.core.errors import UsageError
from worldwright.envs.physics3d._tasks._family import ROBOT, Family, Slot
from worldwright.envs.physics3d.config import MAX_SUBSTEPS
from worldwright.envs.physics3d.model import ModelDefFromXML, compiled, read_spec

_STAGE = """
<mujoco>
  <visual><headlight ambient=".4 .4 .4" diffuse=".4 .4 .4"/><global azimuth="150" elevation="-30"/></visual>
  <asset><texture type="skybox" builtin="gradient" rgb1=".9 .93 .97" rgb2=".6 .66 .74" width="32"/></asset>
  <worldbody><light pos=".5 -.3 2.5" dir="-.1 .1 -1" cutoff="50" exponent="2" diffuse=".45 .45 .45"/></worldbody>
</mujoco>
"""
Contact = tuple[str, str, str]  # a sensor, and the two owners (slots, or the robot) whose contacts it counts


def assemble(family: Family, by_geom: bool) -> tuple[ModelDefFromXML, int, dict[str, str], list[Contact]]:
    """The model, its frame skip, each owner's root body, and the contact sensors. MJX needs them `by_geom`."""
    scene, roots = mujoco.MjSpec.from_string(_STAGE), {}
    scene.modelname = f"the family {family.name}"
    for name, slot in {ROBOT: family.robot, **family.slots}.items():
        part, file = read_spec(slot.asset)
        compiled(part.copy(), file)  # so that an error names the asset's own file
        if name == ROBOT:
            scene.option = part.option
        try:
            roots[name] = _attach(scene, part, name, slot)
        except ValueError as error:
            key = "robot" if name == ROBOT else f"slots.{name}"
            raise family.source.error(key, f"cannot join the scene: {error}") from None

    period = 1 / family.control_hz
    if (frame_skip := math.ceil(period / scene.option.timestep - 1e-9)) > MAX_SUBSTEPS:
        raise family.source.error("control_hz", f"asks for over {MAX_SUBSTEPS:,} physics steps an action. Raise it.")
    scene.option.timestep = period / max(frame_skip, 1)
    contacts = _add_contact_sensors(scene, roots, by_geom)
    return ModelDefFromXML(scene), max(frame_skip, 1), roots, contacts


def _attach(scene: mujoco.MjSpec, part: mujoco.MjSpec, name: str, slot: Slot) -> str:
    """Add `part` under one root body, with `name_` before each of its names. Gives the root's name."""
    for key in list(part.keys):  # a keyframe describes the asset alone
        part.delete(key)
    for geom in part.geoms if slot.rgba else ():
        geom.rgba = slot.rgba
    world, static = part.worldbody, name != ROBOT and not slot.free
    loose = [joint for body in world.bodies for joint in body.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE]
    if len(world.bodies) == 1 and not world.geoms and not world.sites and not static:
        body = world.bodies[0]
        body.name = body.name or "root"
        if slot.free and not loose:
            body.add_freejoint()
        root, frame = f"{name}_{body.name}", scene.worldbody.add_frame(pos=slot.pos)
    else:
        if loose and name == ROBOT:
            raise UsageError("a robot with a free joint must be one body under <worldbody>. Move the rest to a slot.")
        for joint in loose:
            part.delete(joint)
        # A static slot is a mocap body, so that a task can park it without changing the model.
        turn = [math.cos(slot.yaw / 2), 0, 0, math.sin(slot.yaw / 2)]
        body = scene.worldbody.add_body(name=name, pos=slot.pos, quat=turn, mocap=static)
        if slot.free:
            body.add_freejoint()
        root, frame = name, body.add_frame()
    with warnings.catch_warnings(action="ignore"):  # that the robot's options win over an asset's
        part.option = scene.option
        scene.attach(part, prefix=f"{name}_", frame=frame)
    return root


def _add_contact_sensors(scene: mujoco.MjSpec, roots: dict[str, str], by_geom: bool) -> list[Contact]:
    kind = mujoco.mjtObj.mjOBJ_GEOM if by_geom else mujoco.mjtObj.mjOBJ_XBODY
    parts = {owner: _solid_geoms(scene.body(root)) if by_geom else [root] for owner, root in roots.items()}
    moves = {owner: bool(scene.body(root).find_all("joint")) for owner, root in roots.items()}
    contacts: list[Contact] = []
    for one, other in itertools.combinations(roots, 2):
        for a, b in itertools.product(parts[one], parts[other]) if moves[one] or moves[other] else ():
            sensor = scene.add_sensor(name=f"contact {len(contacts)}", type=mujoco.mjtSensor.mjSENS_CONTACT)
            sensor.objtype, sensor.objname, sensor.reftype, sensor.refname = kind, a, kind, b
            sensor.intprm[:3] = [1 << int(mujoco.mjtConDataField.mjCONDATA_FOUND), 0, 1]  # what, unsorted, how many
            contacts.append((sensor.name, one, other))
    return contacts


def _solid_geoms(root: mujoco.MjsBody) -> list[str]:
    geoms = [geom for geom in root.find_all("geom") if geom.contype or geom.conaffinity]
    for index, geom in enumerate(geoms):
        geom.name = geom.name or f"{root.name} geom {index}"
    return [geom.name for geom in geoms]
