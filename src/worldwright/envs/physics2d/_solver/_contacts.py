"""Contacts: no sinking, Coulomb friction, and bounces.

A contact starts before the shapes meet, and lets them close just the gap that remains, so nothing tunnels.
Slots are solved two at a time: one after the other, the two corners of a box would rock it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from worldwright.envs.physics2d._solver.records import Body, Contact, InvMass, Motion, Settings, Topology
from worldwright.envs.physics2d.state import Contacts
from worldwright.native.simd.language import Flag, Index, Machine, Number, Table, Vec

_BOUNCE_PASSES = 8.0
_BOUNCE_STEPS = 2.0  # an impact slower than gravity gives in this many steps is resting, and does not bounce
_MAX_CORRECTION = 0.2  # metres in one position pass
_DISTINCT = 1e-3  # two points more alike than this cannot be solved together in float32
Two = tuple[Number, Number]
_ZEROS = (0.0, 0.0)


class _Axis(NamedTuple):
    """A direction in which a contact pushes."""

    direction: Vec
    lever_a: Number
    lever_b: Number
    mass: Number  # zero in an empty slot

    def rate(self, a: Motion, b: Motion) -> Number:
        return (b.linear - a.linear).dot(self.direction) + (b.angular * self.lever_b - a.angular * self.lever_a)

    def response(self, other: "_Axis", a: InvMass, b: InvMass) -> Number:
        """The rate along this axis from a unit impulse along the other."""
        turning = a.angular * self.lever_a * other.lever_a + b.angular * self.lever_b * other.lever_b
        return (a.linear + b.linear) * self.direction.dot(other.direction) + turning


class _Impulses(NamedTuple):
    """Accumulated at a manifold's two points."""

    normal: Two
    friction: Two


class _Point(NamedTuple):
    normal: _Axis
    tangent: _Axis
    gap: Number
    allowance: Number  # the speed that just closes the gap
    rebound: Number  # the speed at which to part if it is hit


class _Manifold(NamedTuple):
    """Two slots between the same two bodies."""

    points: tuple[_Point, _Point]
    a: InvMass
    b: InvMass
    friction: Number
    coupling: Number  # the response of one point's normal to the other's
    joint_mass: Number  # the second point's mass while the first holds; zero if they cannot be solved together

    def apply(self, axis: _Axis, a: Motion, b: Motion, size: Number) -> tuple[Motion, Motion]:
        def moved(body: Motion, linear: Number, angular: Number) -> Motion:
            return Motion(body.linear + axis.direction * linear * size, body.angular + angular * size)

        return (
            moved(a, -self.a.linear, -self.a.angular * axis.lever_a),
            moved(b, self.b.linear, self.b.angular * axis.lever_b),
        )

    def solve_normals(
        self, m: Machine, a: Motion, b: Motion, deficits: Sequence[Number], held: Two
    ) -> tuple[Motion, Motion, Two]:
        """Block solver: the least normal impulses, in place of `held`, that make up each point's deficit of speed."""
        first, second = (point.normal for point in self.points)
        # Starting from the second's share of the answer in which both push, one round finds the true answer.
        share = m.maximum((deficits[1] - self.coupling * first.mass * deficits[0]) * self.joint_mass, -held[1])
        more_first = m.maximum((deficits[0] - self.coupling * share) * first.mass, -held[0])
        more_second = m.maximum((deficits[1] - self.coupling * more_first) * second.mass, -held[1])
        a, b = self.apply(second, *self.apply(first, a, b, more_first), more_second)
        return a, b, (held[0] + more_first, held[1] + more_second)


class ContactSolver:
    """One step's work on the contacts. Its memory is each manifold's `_Impulses`."""

    def __init__(
        self,
        m: Machine,
        topology: Topology,
        settings: Settings,
        frames: Table,
        incoming: Table,
        accelerated: Table,
        contacts: Table,
    ) -> None:
        """`incoming` and `accelerated` are the bodies' velocities before and after this step's forces."""
        self._m, self._topology, self._settings, self._contacts = m, topology, settings, contacts
        self._links = links = topology.contact_links

        def prepare(index: Index) -> _Manifold:
            ends = m.pick(links.a, index), m.pick(links.b, index)
            a: Body = frames[ends[0]]
            b: Body = frames[ends[1]]

            def axis(contact: Contact, direction: Vec) -> _Axis:
                lever_a, lever_b = ((contact.point - body.position).cross(direction) for body in (a, b))
                compliance = (bare := _Axis(direction, lever_a, lever_b, 0.0)).response(bare, a.inv_mass, b.inv_mass)
                return bare._replace(mass=m.choose(contact.feature > 0.0, 1 / m.maximum(compliance, 1e-30), 0.0))

            def point(contact: Contact) -> _Point:
                normal, allowance = axis(contact, contact.normal), m.maximum(contact.gap, 0.0) / settings.dt
                before, after = (-normal.rate(table[ends[0]], table[ends[1]]) for table in (incoming, accelerated))
                # The speed once the gap has closed. Taking `after` instead would add energy at every bounce.
                impact = m.sqrt(m.maximum(before * before + 2 * (after - before) * allowance, 0.0))
                hard = before > _BOUNCE_STEPS * settings.dt * m.length(settings.gravity)
                rebound = m.choose(hard, impact * m.maximum(a.restitution, b.restitution), 0.0)
                return _Point(normal, axis(contact, contact.normal.perp()), contact.gap, allowance, rebound)

            first, second = point(contacts[index * 2]), point(contacts[index * 2 + 1])
            coupling = first.normal.response(second.normal, a.inv_mass, b.inv_mass)
            own = 1 - coupling * coupling * first.normal.mass * second.normal.mass
            joint_mass = m.choose(own > _DISTINCT, second.normal.mass / m.maximum(own, _DISTINCT), 0.0)
            friction = m.sqrt(a.friction * b.friction)
            return _Manifold((first, second), a.inv_mass, b.inv_mass, friction, coupling, joint_mass)

        self._manifolds = m.each(len(links.a), prepare)

    def warm_start(self, velocities: Table, before: Table) -> tuple[Table, Table]:
        """Begin from the last step's impulses, wherever the same features still meet."""
        m, firsts, counts = self._m, list[int](), list[int]()
        for _, _, slots in self._topology.contact_pairs:
            firsts += [len(firsts)] * slots
            counts += [slots] * slots

        def recall(slot: Index) -> Two:
            first, feature = m.pick(firsts, slot), self._contacts[slot].feature

            def look(other: Index, held: Two) -> Two:
                old = before[first + other]
                return m.where(abs(old.feature - feature) < 0.5, (old.normal_impulse, old.friction_impulse), held)

            return m.when(feature > 0.0, lambda: m.fold(m.pick(counts, slot), look, _ZEROS), _ZEROS)

        def apply(index: Index, a: Motion, b: Motion, held: _Impulses) -> tuple[Motion, Motion, _Impulses]:
            manifold = self._manifolds[index]
            for point, push, grip in zip(manifold.points, *held, strict=True):
                a, b = manifold.apply(point.tangent, *manifold.apply(point.normal, a, b, push), grip)
            return a, b, held

        recalled = m.each(len(firsts), recall)
        memory = m.each(len(firsts) // 2, lambda i: _Impulses(*zip(recalled[i * 2], recalled[i * 2 + 1], strict=True)))
        return m.sweep(self._links, apply, velocities, memory, self._live)

    def velocity_pass(self, velocities: Table, memory: Table) -> tuple[Table, Table]:
        m = self._m

        def solve(index: Index, a: Motion, b: Motion, held: _Impulses) -> tuple[Motion, Motion, _Impulses]:
            manifold, grips = self._manifolds[index], []
            deficits = [-point.allowance - point.normal.rate(a, b) for point in manifold.points]
            a, b, pushes = manifold.solve_normals(m, a, b, deficits, held.normal)
            for point, push, grip in zip(manifold.points, pushes, held.friction, strict=True):
                most = manifold.friction * push
                grips.append(m.clip(grip - point.tangent.mass * point.tangent.rate(a, b), -most, most))
                a, b = manifold.apply(point.tangent, a, b, grips[-1] - grip)
            return a, b, _Impulses(pushes, tuple(grips))

        return m.sweep(self._links, solve, velocities, memory, self._live)

    def position_pass(self, moves: Table) -> Table:
        m, settings = self._m, self._settings

        def solve(index: Index, a: Motion, b: Motion, _: None) -> tuple[Motion, Motion, None]:
            manifold = self._manifolds[index]
            excesses = [-(point.gap + point.normal.rate(a, b) + settings.slop) for point in manifold.points]
            deficits = [m.minimum(settings.correction * excess, _MAX_CORRECTION) for excess in excesses]
            a, b, _ = manifold.solve_normals(m, a, b, deficits, _ZEROS)
            return a, b, None

        return m.sweep(self._links, solve, moves, live=self._live)[0]

    def bounce(self, velocities: Table, memory: Table) -> Table:
        """Apply restitution. This follows the position update, which brought the shapes together."""
        m = self._m

        def hits(index: Index) -> list[Flag]:
            both = zip(self._manifolds[index].points, memory[index].normal, strict=True)
            return [(point.rebound > 0.0) & (push > 0.0) for point, push in both]

        def hit(index: Index) -> Flag:
            first, second = hits(index)
            return first | second

        def solve(index: Index, a: Motion, b: Motion, held: Two) -> tuple[Motion, Motion, Two]:
            manifold = self._manifolds[index]
            points = zip(hits(index), manifold.points, strict=True)
            wanted = [m.choose(is_hit, point.rebound, -point.allowance) for is_hit, point in points]
            deficits = [speed - point.normal.rate(a, b) for speed, point in zip(wanted, manifold.points, strict=True)]
            return m.where(hit(index), manifold.solve_normals(m, a, b, deficits, held), (a, b, held))

        def one_pass(at: tuple[Number, tuple[Table, Table]]) -> tuple[Number, tuple[Table, Table]]:
            remaining, tables = at
            return remaining - 1.0, m.sweep(self._links, solve, *tables, hit)

        passes = m.fold(len(memory), lambda index, passes: m.choose(hit(index), _BOUNCE_PASSES, passes), 0.0)
        tables = velocities, m.each(len(memory), lambda _: _ZEROS)
        _, (velocities, _) = m.loop(lambda at: at[0] > 0.0, one_pass, (passes, tables))
        return velocities

    def results(self, memory: Table) -> Table:
        def result(slot: Index, push: Number, grip: Number) -> Contacts:
            point, normal, gap, feature = self._contacts[slot]
            return Contacts(point, normal, self._m.choose(feature > 0.0, -gap, 0.0), push, grip, feature)

        def both(index: Index) -> list[Contacts]:
            return [result(index * 2 + k, *impulses) for k, impulses in enumerate(zip(*memory[index], strict=True))]

        return self._m.each(len(memory), both)

    def _live(self, index: Index) -> Flag:
        first, second = self._manifolds[index].points
        return first.normal.mass + second.normal.mass > 0.0
