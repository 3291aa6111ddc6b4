"""A built scene: pure functions from one world's state to the next."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike as JaxArrayLike
from numpy.typing import ArrayLike as NumpyArrayLike

from worldwright.core.errors import UsageError
from worldwright.core.trig import cross, rotated, sincos
from worldwright.core.values import index_of, quantities
from worldwright.drawing.canvas import Canvas
from worldwright.envs.physics2d._design import Design, Geometry
from worldwright.envs.physics2d._picture import draw_scene, framing
from worldwright.envs.physics2d._solver.ground import Lidar, Ray
from worldwright.envs.physics2d._solver.records import Hinge, Material, Motor, Settings
from worldwright.envs.physics2d.state import Bodies, Contacts, Joints, PhysicsState, blank_state
from worldwright.native.backend import Engine, check_engine
from worldwright.native.simd.program import run

GROUND = "ground"
ArrayLike = JaxArrayLike | NumpyArrayLike | Sequence[Any]
_FLAT = np.array([(-1e6, 0), (1e6, 0)], np.float32)
_MAX_TERRAIN_POINTS = 1_000_000  # a contact's feature number must fit a float32


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Physics:
    """What `Scene.build` gives. Its methods take one world, and work under `jit`, `vmap` and `scan`.

    It is a pytree, so its fields can be changed or randomised without compiling again.
    """

    gravity: jax.Array  # [2]
    dt: jax.Array
    correction: jax.Array
    slop: jax.Array
    ground_friction: jax.Array
    ground_restitution: jax.Array
    mass: jax.Array  # [bodies], as are the next three
    inertia: jax.Array
    friction: jax.Array
    restitution: jax.Array
    motor_speed: jax.Array  # [joints], as are the next three
    max_torque: jax.Array
    stiffness: jax.Array
    damping: jax.Array
    limits: jax.Array  # [joints, 2]
    _geometry: Geometry = dataclasses.field(repr=False)
    _design: Design = dataclasses.field(repr=False, metadata={"static": True})

    @property
    def body_names(self) -> tuple[str, ...]:
        """In the order of the rows of `state.bodies`."""
        return self._design.bodies

    @property
    def joint_names(self) -> tuple[str, ...]:
        """In the order of the rows of `state.joints`."""
        return self._design.joints

    def replace(self, *, engine: Engine | None = None, **fields: ArrayLike) -> "Physics":
        """A copy with other values for some fields. One value serves for every body or joint."""
        known = [field.name for field in dataclasses.fields(self) if field.repr]
        changed: dict[str, Any] = {}
        for name, value in fields.items():
            index_of(name, known, "field")
            if name in ("mass", "inertia", "dt") and not _is_traced(value) and not np.all(np.greater(value, 0)):
                raise UsageError(f"{name} must be positive, but is {value!r}.")
            changed[name] = _shaped(value, jnp.shape(getattr(self, name)), name, spread=name != "gravity")
        design = self._design if engine is None else self._design._replace(engine=check_engine(engine))
        return dataclasses.replace(self, **changed, _design=design)

    def initial(
        self, terrain: ArrayLike | None = None, *, shift: ArrayLike = (0.0, 0.0), turn: ArrayLike = 0.0
    ) -> PhysicsState:
        """The scene at rest, as it was described.

        Args:
            terrain: [points, 2], the ground's surface from left to right. Two points with one x make a wall.
            shift: moves every body that is not fixed, after `turn` has turned them about the origin.
        """
        geometry, topology = self._geometry, self._design.step.topology
        shift, turn = _shaped(shift, (2,), "shift"), _shaped(turn, (), "turn")
        free = ~np.isin(np.arange(topology.bodies), topology.fixed)
        position = jnp.where(free[:, None], rotated(geometry.positions, turn) + shift, geometry.positions)
        state = blank_state(topology.bodies, len(topology.joints), len(topology.slot_bodies), 0)
        bodies = state.bodies._replace(position=position, angle=geometry.angles + jnp.where(free, turn, 0))
        return self._with_bodies(state._replace(terrain=self._terrain(terrain)), bodies)

    def step(
        self, state: PhysicsState, motor_speed: ArrayLike | None = None, max_torque: ArrayLike | None = None
    ) -> PhysicsState:
        """The state `dt` later. The motors' settings, one for each joint or one for all, default to the scene's."""
        self._check_state(state)
        given = {"motor_speed": motor_speed, "max_torque": max_torque}
        shape = (len(self.joint_names),)
        motors = [_shaped(getattr(self, n) if x is None else x, shape, n, spread=True) for n, x in given.items()]
        return _step(self, state, Motor(*motors))

    def body(self, state: PhysicsState, name: str) -> Bodies:
        """That body's row of `state.bodies`."""
        place = self._body_index(name)
        return Bodies(*(column[place] for column in state.bodies))

    def joint(self, state: PhysicsState, name: str) -> Joints:
        """That joint's row of `state.joints`."""
        place = index_of(name, self.joint_names, "joint")
        return Joints(*(column[place] for column in state.joints))

    def point(self, state: PhysicsState, name: str, local: ArrayLike = (0.0, 0.0)) -> jax.Array:
        """Where a point of the body's own frame now is: by default, the origin of its shapes."""
        body, center = self.body(state, name), self._geometry.centers[self._body_index(name)]
        return body.position + rotated(_shaped(local, (2,), "local") - center, body.angle)

    def place(self, state: PhysicsState, name: str, **values: ArrayLike) -> PhysicsState:
        """Set a body's `position`, `angle`, `velocity` or `spin`. The bodies joined to it stay where they are."""
        chosen, columns = self._body_mask(name), state.bodies._asdict()
        for field, value in values.items():
            index_of(field, Bodies._fields, "field of a body")
            column = columns[field]
            columns[field] = jnp.where(chosen, _shaped(value, column.shape[1:], field)[..., None], column.T).T
        return self._with_bodies(state, Bodies(**columns))

    def push(
        self,
        state: PhysicsState,
        name: str,
        force: ArrayLike = (0.0, 0.0),
        at: ArrayLike | None = None,
        torque: ArrayLike = 0.0,
    ) -> PhysicsState:
        """Add a force and a torque for the next step. The force acts at the world point `at`, or the centre of mass."""
        force, torque, chosen = _shaped(force, (2,), "force"), _shaped(torque, (), "torque"), self._body_mask(name)
        if at is not None:
            arm = _shaped(at, (2,), "at") - self.body(state, name).position
            torque += cross(arm, force)
        force, torque = jnp.where(chosen[:, None], force, 0), jnp.where(chosen, torque, 0)
        bodies = state.bodies
        return state._replace(bodies=bodies._replace(force=bodies.force + force, torque=bodies.torque + torque))

    def touching(self, state: PhysicsState, name: str, other: str | None = None) -> jax.Array:
        """Whether in the last step the body touched `other`, which may be "ground"; by default, anything."""
        own, names = self._body_index(name), (*self.body_names, GROUND)
        wanted = {own} if other is None else {own, index_of(other, names, "body")}
        slots = [slot for slot, ends in enumerate(self._design.step.topology.slot_bodies) if wanted <= set(ends)]
        if other is not None and (not slots or other == name):
            raise UsageError(
                f"{name!r} can never touch {other!r}. Bodies meet only after scene.collide(a, b), and "
                "meet the ground unless they are fixed or `ground` is False."
            )
        contacts = state.contacts
        touches = (contacts.feature > 0) & ((contacts.depth > -self.slop) | (contacts.normal_impulse > 0))
        return sum((touches[slot] for slot in slots), jnp.zeros((), bool))

    def lidar(self, state: PhysicsState, origin: ArrayLike, angles: ArrayLike, reach: ArrayLike) -> jax.Array:
        """For a ray at each of `angles`, the fraction of `reach` at which it meets the terrain, or 1."""
        angles = jnp.asarray(angles, jnp.float32)
        if not self._design.ground or not angles.size:
            return jnp.ones_like(angles)
        reach = _shaped(reach, angles.shape, "reach", spread=True).reshape(-1, 1)
        spans = jnp.stack(sincos(angles.ravel())[::-1], axis=1) * reach
        rays = Ray._make([jnp.broadcast_to(_shaped(origin, (2,), "origin"), spans.shape), spans])
        return run(Lidar(), self._design.engine, [rays], [state.terrain])[0].reshape(angles.shape)

    def energy(self, state: PhysicsState) -> jax.Array:
        """Kinetic energy, with the potential energy of gravity and of the joints' springs."""
        bodies, free = state.bodies, ~np.isin(np.arange(len(self.body_names)), self._design.step.topology.fixed)
        specific = (0.5 * bodies.velocity**2 - bodies.position * self.gravity[None]).sum(axis=1)
        each = jnp.where(free, self.mass * specific + 0.5 * self.inertia * bodies.spin**2, 0)
        return each.sum() + 0.5 * (self.stiffness * state.joints.angle**2).sum()

    def draw(self, canvas: Canvas, state: PhysicsState, *, joints: bool = True) -> None:
        """Draw the ground, the bodies and the joints on a canvas of your own."""
        geometry, state = jax.device_get((self._geometry, state))
        draw_scene(canvas, self._design, geometry, state, joints)

    def render(
        self,
        state: PhysicsState,
        center: ArrayLike | None = None,
        span: float | None = None,
        *,
        width: int = 480,
        height: int = 320,
    ) -> np.ndarray:
        """uint8[height, width, 3]: a picture `span` metres wide. By default it takes in every body."""
        geometry, state = jax.device_get((self._geometry, state))
        x, y = framing(self._design, geometry, state, center, span, height / width)
        draw_scene(canvas := Canvas(x, y, width, height), self._design, geometry, state, joints=True)
        return canvas.array()

    def _body_index(self, name: str) -> int:
        return index_of(name, self.body_names, "body")

    def _body_mask(self, name: str) -> np.ndarray:
        """A mask rather than an index, since XLA selects faster than it scatters."""
        return np.arange(len(self.body_names)) == self._body_index(name)

    def _with_bodies(self, state: PhysicsState, bodies: Bodies) -> PhysicsState:
        a, b = np.array(self._design.step.topology.joints, int).reshape(-1, 2).T
        turning = jnp.pad(jnp.stack([bodies.angle, bodies.spin]), ((0, 0), (0, 1)))  # the ground comes last
        angle, speed = turning[:, b] - turning[:, a]
        joints = state.joints._replace(angle=angle - self._geometry.references, speed=speed)
        return state._replace(bodies=bodies, joints=joints)

    def _terrain(self, terrain: ArrayLike | None) -> jax.Array:
        if terrain is None:
            return jnp.asarray(_FLAT)
        if not self._design.ground:
            raise UsageError("This scene was made with ground=False, so it takes no terrain.")
        if not _is_traced(terrain):
            x = quantities(terrain, "The terrain", (-1, 2), "finite points, of shape [points, 2]")[:, 0]
            if (back := np.flatnonzero(np.diff(x) < 0)).size:
                raise UsageError(
                    f"The terrain must run from left to right, but x falls from {x[back[0]]:g} to {x[back[0] + 1]:g} "
                    f"at point {back[0] + 1}. Build an overhang from a fixed body."
                )
        points = jnp.asarray(terrain, jnp.float32)
        if points.shape[1:] != (2,) or not 2 <= len(points) <= _MAX_TERRAIN_POINTS:
            raise UsageError(
                f"The terrain has shape {points.shape}, but must be [points, 2], "
                f"with 2 to {_MAX_TERRAIN_POINTS:,} points."
            )
        return points

    def _check_state(self, state: object) -> None:
        topology = self._design.step.topology
        if not isinstance(state, PhysicsState):
            raise UsageError(f"step takes a state from physics.initial(), but got a {type(state).__name__}.")
        counts = topology.bodies, len(topology.joints), len(topology.slot_bodies), len(state.terrain)
        wanted = jax.tree.leaves_with_path(blank_state(*counts, zeros=lambda shape, _: np.broadcast_to(0, shape)))
        for (path, blank), leaf in zip(wanted, jax.tree.leaves(state), strict=True):
            if jnp.shape(leaf) != blank.shape:
                raise UsageError(
                    f"state{jax.tree_util.keystr(path)} has shape {jnp.shape(leaf)}, but this scene needs "
                    f"{blank.shape}. A state belongs to the scene that made it, and a batch needs jax.vmap."
                )


def _is_traced(value: ArrayLike) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def _shaped(value: ArrayLike, shape: tuple[int, ...], name: str, spread: bool = False) -> jax.Array:
    array = jnp.asarray(value, jnp.float32)
    if array.shape != shape and not (spread and array.shape == shape[1:]):
        raise UsageError(f"`{name}` has shape {array.shape}, but must have shape {shape}.")
    return jnp.broadcast_to(array, shape)


@jax.jit
def _step(physics: Physics, state: PhysicsState, motors: Motor) -> PhysicsState:
    geometry, design = physics._geometry, physics._design
    settings = Settings._make(jnp.asarray(getattr(physics, name))[None] for name in Settings._fields)
    materials = Material._make(getattr(physics, name) for name in Material._fields)
    anchors, limits = jnp.unstack(geometry.anchors, axis=1), jnp.unstack(physics.limits, axis=1)
    hinges = Hinge._make([*anchors, geometry.references, *limits, physics.stiffness, physics.damping])
    scene = [settings, materials, geometry.outlines, geometry.corners, hinges]
    # The solver reads back only what it warm-starts from, and each number handed over costs time.
    joints = state.joints._replace(angle=None, speed=None)
    contacts = state.contacts._replace(point=None, normal=None, depth=None)
    (position, angle, velocity, spin), *solved, dropped = run(
        design.step, design.engine, scene, [state.bodies, motors, joints, contacts], [state.terrain]
    )
    made = {type(record): record for record in solved}
    return PhysicsState(
        Bodies(position, angle, velocity, spin, force=jnp.zeros_like(position), torque=jnp.zeros_like(angle)),
        made.get(Joints, state.joints),
        made.get(Contacts, state.contacts),
        state.terrain,
        state.overflow + dropped[0].astype(jnp.int32),
    )
