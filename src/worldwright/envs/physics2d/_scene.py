"""Describing bodies and joints, and checking the description."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import ImageColor

from worldwright.core.errors import UsageError
from worldwright.core.values import index_of, positive_quantity, quantities, quantity, whole_number
from worldwright.drawing.canvas import BLUE, GREEN, ORANGE, RED, Color, rotation
from worldwright.envs.physics2d._design import Design, Geometry
from worldwright.envs.physics2d._physics import GROUND, Physics
from worldwright.envs.physics2d._shapes import Shape, as_point
from worldwright.envs.physics2d._solver.records import FAR, Corner, Outline, Topology
from worldwright.envs.physics2d._solver.step import Step
from worldwright.native.backend import Engine, check_engine

_COLORS, _FIXED_COLOR = (BLUE, ORANGE, GREEN, RED), "#8b8d94"
_MAX_BODIES, _MAX_SLOTS, _MAX_PASSES = 256, 16, 1000


class _Body(NamedTuple):
    shapes: tuple[Shape, ...]
    center: np.ndarray  # of mass, in its own frame
    position: np.ndarray  # of that frame
    angle: float
    mass: float
    inertia: float
    friction: float
    restitution: float
    fixed: bool
    grounded: bool
    color: Color


_GROUND_BODY = _Body((), np.zeros(2), np.zeros(2), 0.0, 1.0, 1.0, 0.0, 0.0, True, False, "")


class _Joint(NamedTuple):
    ends: tuple[str, str]
    anchors: np.ndarray  # [2, 2]: from each centre of mass
    reference: float
    limits: np.ndarray
    motor_speed: float
    max_torque: float
    stiffness: float
    damping: float


class Scene:
    """Add bodies and joints by name, then `build`. Units are metres, kilograms, seconds and radians.

    Args:
        gravity: the acceleration of free fall. Use (0, 0) for a view from above.
        dt: the seconds in a step.
        ground: whether there is any. It is the line y = 0 unless a state is given a terrain.
        velocity_passes: the solver's rounds. Raise it where heavy bodies rest on light ones.
        position_passes: rounds that then close the joints and undo overlaps.
        correction: the share of an overlap that each of those undoes.
        slop: the overlap that is left alone.
        contact_slots: the points at which one shape can touch the ground at once, rounded up to an even number.
        engine: "auto" is machine code on a CPU and JAX elsewhere; "jax" is JAX everywhere.
    """

    def __init__(
        self,
        *,
        gravity: ArrayLike = (0.0, -10.0),
        dt: float = 0.02,
        ground: bool = True,
        ground_friction: float = 0.3,
        ground_restitution: float = 0.0,
        velocity_passes: int = 6,
        position_passes: int = 2,
        correction: float = 0.2,
        slop: float = 0.005,
        contact_slots: int = 4,
        engine: Engine = "auto",
    ) -> None:
        self._settings = {
            "gravity": as_point(gravity, "gravity"),
            "dt": positive_quantity(dt, "dt"),
            "correction": quantity(correction, "correction", 0, 1),
            "slop": positive_quantity(slop, "slop"),
            "ground_friction": quantity(ground_friction, "ground_friction", 0),
            "ground_restitution": quantity(ground_restitution, "ground_restitution", 0, 1),
        }
        self._passes = (
            whole_number(velocity_passes, "velocity_passes", 1, _MAX_PASSES),
            whole_number(position_passes, "position_passes", 0, _MAX_PASSES),
        )
        self._slots = whole_number(contact_slots, "contact_slots", 1, _MAX_SLOTS)
        self._slots += self._slots % 2
        self._ground, self._engine = bool(ground), check_engine(engine)
        self._bodies: dict[str, _Body] = {}
        self._joints: dict[str, _Joint] = {}
        self._pairs: set[tuple[int, int]] = set()

    def body(
        self,
        name: str,
        shape: Shape | Sequence[Shape],
        position: ArrayLike = (0.0, 0.0),
        angle: float = 0.0,
        *,
        density: float | None = None,
        mass: float | None = None,
        inertia: float | None = None,
        friction: float = 0.3,
        restitution: float = 0.0,
        fixed: bool = False,
        ground: bool = True,
        color: Color | None = None,
    ) -> str:
        """Add a body of one shape or several, and give back its name.

        Args:
            position: where the origin of its shapes starts.
            density: per square metre, 1 by default. Or give the `mass`.
            inertia: about the centre of mass. By default it follows from the shapes.
            friction: a contact takes the geometric mean of its two sides'.
            restitution: a contact takes the larger of its two sides'.
            fixed: whether nothing can move it.
            ground: whether it meets the ground. It meets other bodies only through `collide`.
        """
        _require_new(name, [*self._bodies, GROUND], "body")
        if len(self._bodies) == _MAX_BODIES:
            raise UsageError(f"A scene holds at most {_MAX_BODIES} bodies, so {name!r} does not fit.")
        shapes = tuple(shape) if isinstance(shape, list | tuple) else (shape,)
        if not shapes or not all(isinstance(one, Shape) for one in shapes):
            raise UsageError(f"Body {name!r} needs a Circle, Box or Polygon, or a list of them, but got {shape!r:.80}.")
        if density is not None and mass is not None:
            raise UsageError(f"Body {name!r} has both a density and a mass. Give one.")
        of = f"of body {name!r}"
        sizes, centers, moments = map(np.array, zip(*(one._area() for one in shapes), strict=True))
        center = sizes @ centers / sizes.sum()
        if mass is None:
            mass = sizes.sum() * positive_quantity(1.0 if density is None else density, f"The density {of}")
        mass = positive_quantity(mass, f"The mass {of}")
        if inertia is None:
            inertia = mass / sizes.sum() * (moments.sum() + sizes @ ((centers - center) ** 2).sum(axis=1))
        usual = _FIXED_COLOR if fixed else _COLORS[len(self._bodies) % len(_COLORS)]
        self._bodies[name] = _Body(
            shapes=shapes,
            center=center,
            position=as_point(position, f"The position {of}"),
            angle=quantity(angle, f"The angle {of}"),
            mass=mass,
            inertia=positive_quantity(inertia, f"The inertia {of}"),
            friction=quantity(friction, f"The friction {of}", 0),
            restitution=quantity(restitution, f"The restitution {of}", 0, 1),
            fixed=bool(fixed),
            grounded=bool(ground) and self._ground and not fixed,
            color=_color(usual if color is None else color, f"The color {of}"),
        )
        return name

    def joint(
        self,
        name: str,
        a: str,
        b: str,
        at: ArrayLike | None = None,
        *,
        anchors: ArrayLike | None = None,
        reference_angle: float | None = None,
        limits: ArrayLike | None = None,
        motor_speed: float = 0.0,
        max_torque: float | None = None,
        stiffness: float = 0.0,
        damping: float = 0.0,
    ) -> str:
        """Pin body `b` to body `a` so that it can turn, and give back the joint's name. Either may be "ground".

        Args:
            at: the pin, as a point in the world. Or give `anchors`, a point in each body's own frame.
            reference_angle: b's angle less a's when the joint reads zero. By default, as they start.
            limits: the joint's lowest and highest angle. Equal ones make a weld.
            motor_speed: what the motor aims for, with at most `max_torque`. `step` can override both.
            stiffness: of a spring towards angle zero, per radian; `damping` is per radian a second.
        """
        _require_new(name, list(self._joints), "joint")
        known, of = {**self._bodies, GROUND: _GROUND_BODY}, f"of joint {name!r}"
        for end in (a, b):
            index_of(end, list(known), "body", f"Joint {name!r} needs bodies that were added first, and there")
        ends = known[a], known[b]
        if a == b or (ends[0].fixed and ends[1].fixed):
            raise UsageError(f"Joint {name!r} joins {a!r} to {b!r}. It needs two bodies, one of which can move.")
        if (at is None) == (anchors is None):
            raise UsageError(f"Joint {name!r} needs either `at`, a point in the world, or `anchors`, one on each body.")
        if anchors is None:
            anchors = [(as_point(at, f"The point {of}") - end.position) @ rotation(-end.angle) for end in ends]
        anchors = quantities(anchors, f"The anchors {of}", (2, 2), "two points, ((x, y), (x, y))")
        span = "two finite angles, (lower, upper)"
        lower, upper = quantities((-FAR, FAR) if limits is None else limits, f"The limits {of}", (2,), span)
        if lower > upper:
            raise UsageError(f"The limits {of} must be (lower, upper), but {lower:g} is above {upper:g}.")
        if max_torque is None and quantity(motor_speed, f"The motor_speed {of}"):
            raise UsageError(f"Joint {name!r} has a motor_speed but no max_torque, so it would not turn. Give both.")
        reference = ends[1].angle - ends[0].angle if reference_angle is None else reference_angle
        self._joints[name] = _Joint(
            ends=(a, b),
            anchors=anchors - [end.center for end in ends],
            reference=quantity(reference, f"The reference_angle {of}"),
            limits=np.array([lower, upper]),
            motor_speed=quantity(motor_speed, f"The motor_speed {of}"),
            max_torque=quantity(0 if max_torque is None else max_torque, f"The max_torque {of}", 0),
            stiffness=quantity(stiffness, f"The stiffness {of}", 0),
            damping=quantity(damping, f"The damping {of}", 0),
        )
        return name

    def collide(self, *bodies: str) -> None:
        """Make each of these bodies solid to each of the others."""
        places = {index_of(name, list(self._bodies), "body", "For collide, there") for name in bodies}
        if len(places) < 2:
            raise UsageError(f"collide needs at least two different bodies, but got {list(bodies)}.")
        self._pairs.update(itertools.combinations(sorted(places), 2))

    def build(self) -> Physics:
        """The scene as it now stands, ready to step."""
        if not self._bodies:
            raise UsageError("The scene has no bodies. Add one with scene.body(name, shape, position).")
        bodies, joints = list(self._bodies.values()), list(self._joints.values())
        outlines, corners = zip(*(_outline(one, body.center) for body in bodies for one in body.shapes), strict=True)

        def column(records: Sequence[_Body | _Joint], field: str, *shape: int) -> np.ndarray:
            return np.array([getattr(record, field) for record in records], np.float32).reshape(-1, *shape)

        geometry = Geometry(
            outlines=Outline._make(np.array(part, np.float32) for part in zip(*outlines, strict=True)),
            corners=Corner._make(np.concatenate(part, dtype=np.float32) for part in zip(*corners, strict=True)),
            centers=column(bodies, "center", 2),
            positions=np.array([body.position + body.center @ rotation(body.angle) for body in bodies], np.float32),
            angles=column(bodies, "angle"),
            anchors=column(joints, "anchors", 2, 2),
            references=column(joints, "reference"),
        )
        step, colors = Step(self._topology(), *self._passes), tuple(body.color for body in bodies)
        fields: dict[str, Any] = {name: np.asarray(value, np.float32) for name, value in self._settings.items()}
        fields |= {name: column(bodies, name) for name in ("mass", "inertia", "friction", "restitution")}
        fields |= {name: column(joints, name) for name in ("motor_speed", "max_torque", "stiffness", "damping")}
        fields["limits"] = column(joints, "limits", 2)
        design = Design(tuple(self._bodies), tuple(self._joints), colors, self._ground, step, self._engine)
        return Physics(**fields, _geometry=geometry, _design=design)

    def _topology(self) -> Topology:
        bodies, places = list(self._bodies.values()), {name: i for i, name in enumerate([*self._bodies, GROUND])}
        owners = [place for place, body in enumerate(bodies) for _ in body.shapes]
        counts = [len(shape.corners) for body in bodies for shape in body.shapes]
        pairs = [
            (j, i) if counts[i] == 1 else (i, j)  # a circle comes second
            for (i, a), (j, b) in itertools.combinations(enumerate(owners), 2)
            if (a, b) in self._pairs and not (bodies[a].fixed and bodies[b].fixed)
        ]
        return Topology(
            bodies=len(bodies),
            fixed=tuple(place for place, body in enumerate(bodies) if body.fixed),
            joints=tuple((places[joint.ends[0]], places[joint.ends[1]]) for joint in self._joints.values()),
            owners=tuple(owners),
            corner_counts=tuple(counts),
            grounded=tuple(shape for shape, owner in enumerate(owners) if bodies[owner].grounded),
            round_pairs=tuple(pair for pair in pairs if counts[pair[1]] == 1),
            polygon_pairs=tuple(pair for pair in pairs if counts[pair[1]] > 1),
            slots=self._slots,
        )


def _outline(shape: Shape, center: np.ndarray) -> tuple[tuple[ArrayLike, ...], tuple[np.ndarray, ...]]:
    """The fields of an Outline, and of its Corners."""
    points = shape.corners - center
    sides = (following := np.roll(points, -1, axis=0)) - points
    normals = sides @ rotation(-math.pi / 2) / np.maximum(np.linalg.norm(sides, axis=1, keepdims=True), 1e-30)
    return (points.mean(axis=0), shape.radius, np.linalg.norm(points, axis=1).max()), (points, following, normals)


def _require_new(name: object, taken: Sequence[str], kind: str) -> None:
    if not isinstance(name, str) or not name:
        raise UsageError(f"A {kind}'s first argument is its name, a string, but is {name!r:.60}.")
    if name in taken:
        raise UsageError(f"There is already a {kind} named {name!r}. Choose another name.")


def _color(color: object, what: str) -> Color:
    form = "a CSS name, '#rrggbb' or (r, g, b)"
    if not isinstance(color, str):
        return tuple(int(part) for part in quantities(color, what, (3,), form))
    try:
        return ImageColor.getrgb(color)
    except ValueError:
        raise UsageError(f"{what} must be {form}, but is {color!r}.") from None
