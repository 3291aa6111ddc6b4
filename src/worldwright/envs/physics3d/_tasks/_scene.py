"""A compiled family: its model, and the tables that its tasks index."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from worldwright.envs.physics3d._tasks._assembly import assemble
from worldwright.envs.physics3d._tasks._family import ROBOT, Family
from worldwright.envs.physics3d.data import Data, names_of
from worldwright.envs.physics3d.model import ModelDefFromXML

_PARKING_GAP = 1.0  # metres between parked objects, beyond their own size


class Regions(NamedTuple):
    """R regions, and a last one that stands in where a term has none."""

    site: np.ndarray  # int[R]
    centre: np.ndarray  # float[R, 3]: from the site
    half: np.ndarray  # float[R, 3]
    turns: np.ndarray  # bool[R]
    contact: np.ndarray  # int[R]: the owner to touch, or -1


class Movables(NamedTuple):
    """The F free slots."""

    owner: np.ndarray  # int[F]
    qpos: np.ndarray  # int[F, 7]: where its position and quaternion are
    parked: np.ndarray  # float[F, 7]
    bottom: np.ndarray  # float[F]
    top: np.ndarray  # float[F]
    radius: np.ndarray  # float[F]


class View(NamedTuple):
    """What goals are judged on. The points are all bodies, then all sites, then the centres of the regions."""

    points: jax.Array  # float[points, 3]
    quaternions: jax.Array  # float[bodies, 4]
    qpos: jax.Array
    touching: jax.Array  # bool[owners, owners]
    origins: jax.Array  # float[R, 3]: of each region's site
    axes: jax.Array  # float[R, 3, 3]: of each region


@dataclasses.dataclass(frozen=True)
class Scene:
    """Owners are the robot, at 0, and then the slots. Everything here is compiled in."""

    model: ModelDefFromXML
    frame_skip: int
    owners: tuple[str, ...]
    roots: np.ndarray  # int[owners]: body ids
    body_owner: np.ndarray  # int[bodies]
    gripper: int  # a point
    base_qpos: np.ndarray  # float[nq]
    jitter: np.ndarray  # float[nq]
    regions: Regions
    movables: Movables
    parked_mocap: np.ndarray  # float[mocap bodies, 3]
    contacts: np.ndarray  # int[sensors, 3]: the address in sensordata, and two owners

    @property
    def mj(self) -> mujoco.MjModel:
        return self.model.mj_model

    @property
    def qpos_owner(self) -> np.ndarray:
        return np.repeat(self.body_owner[self.mj.jnt_bodyid], np.diff(self.mj.jnt_qposadr, append=self.mj.nq))

    @property
    def dof_owner(self) -> np.ndarray:
        return self.body_owner[self.mj.dof_bodyid]

    @property
    def region_owner(self) -> np.ndarray:
        return self.body_owner[self.mj.site_bodyid[self.regions.site]]

    @property
    def regions_move(self) -> bool:
        """Whether any region's site lies beyond a joint."""
        return bool(self.mj.body_dofnum[self.mj.body_weldid[self.mj.site_bodyid[self.regions.site[:-1]]]].any())

    def region_frames(self, data: Data) -> tuple[jax.Array, jax.Array]:
        origins, upright = data.site_xpos[self.regions.site], np.eye(3, dtype=np.float32)
        if not self.regions.turns.any():
            return origins, jnp.broadcast_to(upright, (len(origins), 3, 3))
        turned = data.site_xmat[self.regions.site].reshape(-1, 3, 3)
        return origins, jnp.where(self.regions.turns[:, None, None], turned, upright)

    def view(self, data: Data) -> View:
        origins, axes = self.region_frames(data)
        centres = origins + (axes * self.regions.centre[:, None]).sum(axis=2)
        address, one, other = self.contacts.T
        found = jnp.zeros((len(self.owners),) * 2).at[one, other].add(data.sensordata[address]) > 0
        points = jnp.concatenate([data.xpos, data.site_xpos, centres])
        return View(points, data.xquat, data.qpos, found | found.T, origins, axes)


def compile_scene(family: Family, by_geom: bool) -> Scene:
    model, frame_skip, root_names, sensors = assemble(family, by_geom)
    mj, source, owners = model.mj_model, family.source, tuple(root_names)
    roots, sites = np.array([mj.body(name).id for name in root_names.values()]), names_of(mj, "site")
    body_owner = (mj.body_rootid[:, None] == roots).argmax(axis=1)
    gripper = sites.index(source.choice("gripper_site", sites, f"a site (the robot's begin with {ROBOT}_)"))

    robot_joints = body_owner[mj.jnt_bodyid] == 0
    size = int(np.append(mj.jnt_qposadr, mj.nq)[robot_joints.sum()])  # the robot was attached first
    base_qpos, jitter = mj.qpos0.copy(), np.zeros(mj.nq)
    base_qpos[:size] = source.numbers("base_qpos", size, base_qpos[:size])
    each = isinstance(source.values.get("base_qpos_jitter"), list)
    jitter[:size] = source.numbers("base_qpos_jitter", size) if each else source.number("base_qpos_jitter", 0, least=0)

    # Free slots wait in a line in the air. Static ones wait as far underground, where a plane holds nothing up.
    sizes = np.array([2 * mj.geom_rbound[body_owner[mj.geom_bodyid] == i].max(initial=0) for i in range(len(owners))])
    spots = family.park + np.outer(np.cumsum(2 * sizes + _PARKING_GAP) - sizes, [0, 1, 0])
    mocap_owner = body_owner[mj.body_mocapid >= 0]
    free = [(index, slot) for index, slot in enumerate(family.slots.values(), 1) if slot.free]
    movables = Movables(
        owner=_array([index for index, _ in free], int),
        qpos=_array([mj.jnt_qposadr[mj.body_jntadr[roots[index]]] + np.arange(7) for index, _ in free], int, 7),
        parked=_array([[*spots[index], 1, 0, 0, 0] for index, _ in free], np.float32, 7),
        **{name: _array([getattr(slot, name) for _, slot in free], np.float32) for name in ("bottom", "top", "radius")},
    )
    return Scene(
        *(model, frame_skip, owners, roots, body_owner, mj.nbody + gripper, base_qpos, jitter),
        regions=_regions(family, sites, owners, gripper),
        movables=movables,
        parked_mocap=spots[mocap_owner] * [1, 1, 0] - [0, 0, abs(family.park[2])],
        contacts=_array([[mj.sensor(s).adr[0], owners.index(a), owners.index(b)] for s, a, b in sensors], int, 3),
    )


def _regions(family: Family, sites: list[str], owners: tuple[str, ...], spare_site: int) -> Regions:
    rows: list[tuple[Any, ...]] = []
    for name, region in family.regions.items():
        entry = family.source.table("regions").table(name)
        site = sites.index(entry.among("site", region.site, sites, "a site (each begins with its slot's name)"))
        low, high = np.reshape(region.rect, (2, 2))
        centre, half = [*(low + high) / 2, 0], [*(high - low) / 2, region.half_height]
        rows.append((site, centre, half, region.turns, owners.index(region.contact) if region.contact else -1))
    columns = zip(*rows, (spare_site, [0, 0, 0], [0, 0, 0], False, -1), strict=True)
    return Regions(*map(np.array, columns, (np.int32, np.float32, np.float32, bool, np.int32)))


def _array(rows: list[Any], dtype: Any, *width: int) -> np.ndarray:
    return np.array(rows, dtype).reshape(len(rows), *width)
