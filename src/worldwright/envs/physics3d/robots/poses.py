"""A pose to start from, for a robot whose file gives none."""

import mujoco
import numpy as np
from scipy.optimize import least_squares

from worldwright.envs.physics3d.robots.parts import SCALAR_JOINTS

_AT_A_LIMIT, _BENT = 0.05, 0.4  # shares of a joint's range, from its nearer end
_FAR = 100.0


def bent_pose(model: mujoco.MjModel) -> np.ndarray:
    """`qpos0`, but joints that are at or past a limit there, such as straight knees, are bent.

    The other joints then turn so that the ends of the limbs stay under the places where they were.
    """
    joints = np.flatnonzero(np.isin(model.jnt_type, SCALAR_JOINTS))
    columns, qpos = model.jnt_qposadr[joints], model.qpos0.copy()
    low, high = np.where(model.jnt_limited[joints, None], model.jnt_range[joints], [-_FAR, _FAR]).T
    share = (qpos[columns] - low) / (high - low)
    bent = (share < _AT_A_LIMIT) | (share > 1 - _AT_A_LIMIT)
    qpos[columns[bent]] = (low + (high - low) * np.where(share < 0.5, _BENT, 1 - _BENT))[bent]
    others = ~bent & (model.body_parentid[model.jnt_bodyid[joints]] > 0)
    if not (bent.any() and others.any() and model.ngeom):
        return qpos

    data = posed(model, model.qpos0)
    tips = [(body, data.xmat[body].reshape(3, 3).T @ (tip - data.xpos[body])) for body, tip in _limb_ends(model, data)]

    def ends(pose: np.ndarray) -> np.ndarray:
        data.qpos[:] = pose
        mujoco.mj_kinematics(model, data)
        return np.ravel([(data.xpos[body] + data.xmat[body].reshape(3, 3) @ tip)[:2] for body, tip in tips])

    wanted, first = ends(model.qpos0), qpos[columns[others]].copy()

    def misses(angles: np.ndarray) -> np.ndarray:
        qpos[columns[others]] = angles
        return np.concatenate([(ends(qpos) - wanted) / model.stat.extent, 0.01 * (angles - first)])

    qpos[columns[others]] = least_squares(misses, first, bounds=(low[others], high[others])).x
    return qpos


def posed(model: mujoco.MjModel, qpos: np.ndarray) -> mujoco.MjData:
    data = mujoco.MjData(model)
    data.qpos[:] = qpos
    mujoco.mj_fwdPosition(model, data)
    return data


def solid_geoms(model: mujoco.MjModel, moving: bool) -> np.ndarray:
    """The geoms that collide: those that move, or those that do not."""
    solid = (model.geom_contype | model.geom_conaffinity) != 0
    solid[[*model.pair_geom1, *model.pair_geom2]] = True
    return np.flatnonzero(solid & ((model.body_weldid[model.geom_bodyid] > 0) == moving))


def clearance(model: mujoco.MjModel, data: mujoco.MjData, root: int) -> float | None:
    """The gap between a robot and the highest plane, which is negative inside it. None if there is no plane."""
    planes = [geom for geom in solid_geoms(model, False) if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_PLANE]
    floors = [geom for geom in planes if data.geom_xmat[geom, 8] > 0.99]
    own = [geom for geom in solid_geoms(model, True) if model.body_rootid[model.geom_bodyid[geom]] == root]
    return min((mujoco.mj_geomDistance(model, data, a, b, _FAR, None) for a in floors for b in own), default=None)


def _limb_ends(model: mujoco.MjModel, data: mujoco.MjData) -> list[tuple[int, np.ndarray]]:
    """Each moving part that carries no other, with the lowest point of the spheres around its geoms."""
    parts = model.body_weldid
    ends = []
    for part in sorted(set(parts.tolist()) - {0, *parts[model.body_parentid[np.unique(parts)]].tolist()}):
        if (geoms := np.flatnonzero(parts[model.geom_bodyid] == part)).size:
            bottoms = data.geom_xpos[geoms] - np.outer(model.geom_rbound[geoms], [0, 0, 1])
            ends.append((part, bottoms[bottoms[:, 2].argmin()]))
    return ends
