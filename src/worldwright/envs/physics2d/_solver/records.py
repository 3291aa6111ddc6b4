"""What the solver is told about a scene, and the records that its parts share."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

from worldwright.native.simd.language import ZERO, Index, Links, Machine, Number, T, Table, Vec

FAR = 1e9  # stands for infinity, but is finite so that 0 * FAR is 0


@dataclasses.dataclass(frozen=True)
class Topology:
    """What is joined to what, and what may touch. Body number `bodies` is the ground."""

    bodies: int
    fixed: tuple[int, ...]
    joints: tuple[tuple[int, int], ...]  # the two bodies
    owners: tuple[int, ...]  # each shape's body
    corner_counts: tuple[int, ...]  # each shape's; a circle has one
    grounded: tuple[int, ...]  # shapes that meet the ground
    round_pairs: tuple[tuple[int, int], ...]  # shapes that meet, the second a circle
    polygon_pairs: tuple[tuple[int, int], ...]
    slots: int  # for each shape against the ground

    @functools.cached_property
    def first_corners(self) -> tuple[int, ...]:
        return tuple(sum(self.corner_counts[:shape]) for shape in range(len(self.owners)))

    @functools.cached_property
    def contact_pairs(self) -> list[tuple[int, int, int]]:
        """Each pair of bodies that may collide, with its even number of contact slots, in the order of the slots."""
        with_ground = [(self.bodies, self.owners[shape], self.slots) for shape in self.grounded]
        return with_ground + [(self.owners[a], self.owners[b], 2) for a, b in self.round_pairs + self.polygon_pairs]

    @functools.cached_property
    def slot_bodies(self) -> list[tuple[int, int]]:
        return [(a, b) for a, b, slots in self.contact_pairs for _ in range(slots)]

    @functools.cached_property
    def contact_links(self) -> Links:
        """One for every two slots."""
        return self._links(self.slot_bodies[::2])

    @functools.cached_property
    def joint_links(self) -> Links:
        return self._links(list(self.joints))

    def _links(self, ends: list[tuple[int, int]]) -> Links:
        constant = frozenset([*self.fixed, self.bodies])
        return Links(tuple(a for a, _ in ends), tuple(b for _, b in ends), constant, self.bodies + 1)


class Settings(NamedTuple):
    gravity: Vec
    dt: Number
    correction: Number
    slop: Number
    ground_friction: Number
    ground_restitution: Number


class Material(NamedTuple):
    """A body's constants."""

    mass: Number
    inertia: Number
    friction: Number
    restitution: Number


class Outline(NamedTuple):
    """A shape is the convex hull of its corners, grown by `radius`."""

    middle: Vec  # a point well inside; like the corners, measured from the body's centre of mass
    radius: Number
    reach: Number  # from the centre of mass to the farthest corner


class Corner(NamedTuple):
    """A vertex of a shape, with the edge to the next one anticlockwise."""

    point: Vec
    following: Vec
    normal: Vec  # outwards; zero for a circle


class Hinge(NamedTuple):
    """A joint as it was declared."""

    anchor_a: Vec  # from the centre of mass, in the body's frame
    anchor_b: Vec
    reference: Number
    lower: Number
    upper: Number
    stiffness: Number
    damping: Number


class Motor(NamedTuple):
    speed: Number
    max_torque: Number


class InvMass(NamedTuple):
    """One over the mass, and one over the inertia."""

    linear: Number
    angular: Number


class Body(NamedTuple):
    """A body at the start of the step."""

    position: Vec
    angle: Number
    heading: Vec
    inv_mass: InvMass
    friction: Number
    restitution: Number


class Motion(NamedTuple):
    """A body's velocity, or how far it has moved in this step."""

    linear: Vec
    angular: Number

    def at(self, arm: Vec) -> Vec:
        return self.linear + arm.perp() * self.angular

    def with_impulse(self, inv_mass: InvMass, impulse: Vec, moment: Number) -> "Motion":
        return Motion(self.linear + impulse * inv_mass.linear, self.angular + moment * inv_mass.angular)


class Placed(NamedTuple):
    """A shape in the world."""

    middle: Vec
    radius: Number
    margin: Number  # a gap under this may close within the step


class Contact(NamedTuple):
    """A point at which two shapes touch, or may touch within this step."""

    point: Vec
    normal: Vec
    gap: Number
    feature: Number  # identifies the corner and edge, for warm starting; 0 in an empty slot


NO_CONTACT = Contact(ZERO, ZERO, FAR, 0.0)


class Shapes(NamedTuple):
    """Every shape in the world."""

    m: Machine
    topology: Topology
    placed: Table  # of Placed
    corners: Table  # of Corner

    def fold(self, shape: Index, step: Callable[[Number, Corner, T], T], carried: T) -> T:
        """`carried = step(number, corner, carried)` for each of the shape's corners."""
        m, first = self.m, self.m.pick(self.topology.first_corners, shape)
        count = m.pick(self.topology.corner_counts, shape)
        return m.fold(count, lambda k, so_far: step(m.number(k), self.corners[first + k], so_far), carried)
