"""One step by sequential impulses (Catto, 2005): forces, contacts, velocity passes, the move, position passes."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence

import numpy as np

from worldwright.core.types import PyTree
from worldwright.envs.physics2d._solver._contacts import ContactSolver
from worldwright.envs.physics2d._solver._joints import JointSolver
from worldwright.envs.physics2d._solver._pairs import circle_contacts, polygon_contacts
from worldwright.envs.physics2d._solver.ground import ground_contacts
from worldwright.envs.physics2d._solver.records import Body, Corner, InvMass, Motion, Placed, Settings, Shapes, Topology
from worldwright.native.simd.language import ZERO, Index, Machine, Number, Table
from worldwright.native.simd.program import Program

_MIN_MARGIN = 2.0  # in slops


@dataclasses.dataclass(frozen=True)
class Step(Program):
    """Gives each body's pose and motion, the joints and the contacts if there are any, and the contacts dropped."""

    topology: Topology
    velocity_passes: int
    position_passes: int
    warns = True

    def __call__(self, m: Machine, *tables: Table) -> Sequence[Table]:
        settings, materials, outlines, corners, hinges, bodies, motors, old_joints, old_contacts, terrain = tables
        topology, settings = self.topology, settings[0]
        frames, incoming = self._bodies(m, settings, materials, bodies)

        def accelerated(index: Index) -> Motion:
            inv_mass, body = frames[index].inv_mass, bodies[m.pick(self._body_rows, index)]
            fall = m.where(inv_mass.linear > 0.0, settings.gravity * settings.dt, ZERO)
            impulse, moment = body.force * settings.dt, body.torque * settings.dt
            linear, angular = incoming[index].with_impulse(inv_mass, impulse, moment)
            return Motion(linear + fall, angular)

        velocities = m.each(len(frames), accelerated)
        solvers: list[tuple[JointSolver | ContactSolver, Table]] = []
        dropped: Number = 0.0
        if topology.joints:
            joints = JointSolver(m, topology, settings, frames, hinges, motors)
            solvers.append((joints, old_joints))
        if topology.contact_pairs:
            points, dropped = self._contacts(self._shapes(m, settings, frames, velocities, outlines, corners), terrain)
            contacts = ContactSolver(m, topology, settings, frames, incoming, velocities, points)
            solvers.append((contacts, old_contacts))

        def in_turn(method: str, velocities: Table, memories: Sequence[Table]) -> tuple[Table, list[Table]]:
            kept = []
            for (solver, _), memory in zip(solvers, memories, strict=True):
                velocities, memory = getattr(solver, method)(velocities, memory)
                kept.append(memory)
            return velocities, kept

        def correct(_: Index, moves: Table) -> Table:
            for solver, _ in reversed(solvers):
                moves = solver.position_pass(moves)
            return moves

        solved = in_turn("warm_start", velocities, [before for _, before in solvers])
        velocities, memories = m.fold(self.velocity_passes, lambda _, at: in_turn("velocity_pass", *at), solved)
        dt = settings.dt
        moves = m.each(len(frames), lambda i: Motion((v := velocities[i]).linear * dt, v.angular * dt))
        moves = m.fold(self.position_passes, correct, moves)
        if topology.contact_pairs:
            velocities = contacts.bounce(velocities, memories[-1])

        def moved(index: Index) -> tuple[PyTree, ...]:
            frame, move = frames[index], moves[index]
            return frame.position + move.linear, frame.angle + move.angular, *velocities[index]

        results = [m.each(topology.bodies, moved)]
        results += [joints.results(velocities, moves, memories[0])] if topology.joints else []
        results += [contacts.results(memories[-1])] if topology.contact_pairs else []
        return [*results, m.each(1, lambda _: dropped)]

    def inspect(self, results: np.ndarray) -> None:
        if np.count_nonzero(results[:, -1]):
            warnings.warn(
                f"A shape touches the ground at more than its {self.topology.slots} contact slots, so the shallowest "
                "contacts were dropped; `state.overflow` counts them. Raise Scene(contact_slots=...).",
                RuntimeWarning,
                stacklevel=1,
            )

    @property
    def _body_rows(self) -> list[int]:
        """A body to read for each row of the solver's tables, which end with the ground and the sink."""
        return [*range(self.topology.bodies), 0, 0]

    def _bodies(self, m: Machine, settings: Settings, materials: Table, bodies: Table) -> tuple[Table, Table]:
        count = self.topology.bodies
        moving = [int(body < count and body not in self.topology.fixed) for body in range(count + 2)]

        def frame(index: Index) -> Body:
            body, material = (table[m.pick(self._body_rows, index)] for table in (bodies, materials))
            free = m.number(m.pick(moving, index))
            inv_mass = InvMass(free / material.mass, free / material.inertia)
            own = (body.position, body.angle, material.friction, material.restitution)
            ground = (ZERO, 0.0, settings.ground_friction, settings.ground_restitution)
            position, angle, *surface = m.where(m.number(index) < float(count), own, ground)
            return Body(position, angle, m.heading(angle), inv_mass, *surface)

        def motion(index: Index) -> Motion:
            body = bodies[m.pick(self._body_rows, index)]
            return m.where(m.number(index) < float(count), Motion(body.velocity, body.spin), Motion(ZERO, 0.0))

        return m.each(count + 2, frame), m.each(count + 2, motion)

    def _shapes(
        self, m: Machine, settings: Settings, frames: Table, velocities: Table, outlines: Table, corners: Table
    ) -> Shapes:
        owners = self.topology.owners
        of_corners = [
            body for body, count in zip(owners, self.topology.corner_counts, strict=True) for _ in range(count)
        ]

        def placed(index: Index) -> Placed:
            outline, frame, motion = outlines[index], frames[body := m.pick(owners, index)], velocities[body]
            speed = m.length(motion.linear) + abs(motion.angular) * outline.reach
            margin = _MIN_MARGIN * settings.slop + speed * settings.dt
            return Placed(frame.position + outline.middle.rotated(frame.heading), outline.radius, margin)

        def corner(index: Index) -> Corner:
            frame = frames[m.pick(of_corners, index)]
            point, following, normal = (part.rotated(frame.heading) for part in corners[index])
            return Corner(frame.position + point, frame.position + following, normal)

        return Shapes(m, self.topology, m.each(len(owners), placed), m.each(len(of_corners), corner))

    def _contacts(self, shapes: Shapes, terrain: Table) -> tuple[Table, Number]:
        """A record for each contact slot, and how many contacts found none."""
        m, topology, tables, dropped = shapes.m, self.topology, [], 0.0

        def on_ground(index: Index) -> list[PyTree]:
            slots = ground_contacts(shapes, terrain, m.pick(topology.grounded, index))
            return [(contact, slots.dropped) for contact in slots.contacts]

        if topology.grounded:
            found = m.each(len(topology.grounded), on_ground)
            tables.append(m.each(len(found), lambda index: found[index][0]))
            dropped = m.fold(len(topology.grounded), lambda i, total: total + found[i * topology.slots][1], 0.0)
        for pairs, meet in ((topology.round_pairs, circle_contacts), (topology.polygon_pairs, polygon_contacts)):
            if pairs:
                tables.append(_for_pairs(shapes, pairs, meet))
        return m.join(tables), dropped


def _for_pairs(shapes: Shapes, pairs: Sequence[tuple[int, int]], meet: Callable[..., list[PyTree]]) -> Table:
    sides = list(zip(*pairs, strict=True))
    return shapes.m.each(len(pairs), lambda index: meet(shapes, *(shapes.m.pick(side, index) for side in sides)))
