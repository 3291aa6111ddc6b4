"""Revolute joints. Pin, spring, motor and limits are solved at once: in turn, a light limb would converge slowly."""

from typing import NamedTuple

from worldwright.core.types import PyTree
from worldwright.envs.physics2d._solver.records import InvMass, Motion, Settings, Topology
from worldwright.envs.physics2d.state import Joints
from worldwright.native.simd.language import Index, Machine, Number, Table, Vec

_MAX_CORRECTION = 0.15  # radians that one position pass may turn a joint that is outside its limits


class _Pin(NamedTuple):
    """The effective mass of two bodies at the point that they share. A twist is an angular impulse."""

    arm_a: Vec
    arm_b: Vec
    a: InvMass
    b: InvMass
    mass_x: Vec  # the rows of the pair's mass matrix there
    mass_y: Vec
    lever: Vec  # closing a slip turns the joint by -lever · slip
    compliance: Number  # the inverse inertia about the pin: the change in the joint's speed for a unit twist

    @classmethod
    def between(cls, a: InvMass, b: InvMass, arm_a: Vec, arm_b: Vec) -> "_Pin":
        # Written as sums of positive terms: the plain determinant cancels badly for a small bob on a long arm.
        linear, both, skew = a.linear + b.linear, a.angular * b.angular, arm_a.cross(arm_b)
        turn_a, turn_b, apart = arm_a * a.angular, arm_b * b.angular, arm_b - arm_a
        scale = 1 / (linear * (linear + turn_a.dot(arm_a) + turn_b.dot(arm_b)) + both * skew * skew)
        xx, xy = turn_a * arm_a.x + turn_b * arm_b.x
        yy = turn_a.y * arm_a.y + turn_b.y * arm_b.y
        lever = ((turn_a + turn_b).perp() * linear + apart * (both * skew)) * scale
        compliance = linear * (linear * (a.angular + b.angular) + both * apart.dot(apart)) * scale
        return cls(arm_a, arm_b, a, b, Vec(linear + xx, xy) * scale, Vec(xy, linear + yy) * scale, lever, compliance)

    def closing(self, slip: Vec, twist: Number) -> Vec:
        """The impulse that removes `slip` while `twist` acts too."""
        return -(Vec(self.mass_x.dot(slip), self.mass_y.dot(slip)) + self.lever * twist)

    def apply(self, a: Motion, b: Motion, impulse: Vec, twist: Number) -> tuple[Motion, Motion]:
        return (
            a.with_impulse(self.a, -impulse, -(self.arm_a.cross(impulse) + twist)),
            b.with_impulse(self.b, impulse, self.arm_b.cross(impulse) + twist),
        )


class _Drive(NamedTuple):
    """What acts on a joint's speed within this step."""

    inertia: Number  # one over the pin's compliance
    spring: Number  # the speed that the spring adds
    softness: Number  # the share of speed that the implicit spring and damper leave
    target: Number
    most_change: Number  # that the motor can make
    slowest: Number  # without passing the lower limit
    fastest: Number


class _Impulse(NamedTuple):
    linear: Vec
    twist: Number


class JointSolver:
    """One step's work on the joints. Its memory is each joint's accumulated `_Impulse`."""

    def __init__(
        self, m: Machine, topology: Topology, settings: Settings, frames: Table, hinges: Table, motors: Table
    ) -> None:
        self._m, self._links, self._dt = m, topology.joint_links, settings.dt
        self._frames, self._hinges = frames, hinges

        def prepare(index: Index) -> tuple[_Pin, _Drive]:
            (a, b), hinge, motor, dt = self._ends(index, frames), hinges[index], motors[index], settings.dt
            arms = hinge.anchor_a.rotated(a.heading), hinge.anchor_b.rotated(b.heading)
            pin, angle = _Pin.between(a.inv_mass, b.inv_mass, *arms), b.angle - a.angle - hinge.reference
            softness = 1 / (1 + pin.compliance * dt * (dt * hinge.stiffness + hinge.damping))
            return pin, _Drive(
                inertia=1 / pin.compliance,
                spring=-pin.compliance * dt * hinge.stiffness * angle,
                softness=softness,
                target=motor.speed,
                most_change=pin.compliance * softness * dt * m.maximum(motor.max_torque, 0.0),
                slowest=m.minimum(hinge.lower - angle, 0.0) / dt,
                fastest=m.maximum(hinge.upper - angle, 0.0) / dt,
            )

        self._rows = m.each(len(hinges), prepare)

    def warm_start(self, velocities: Table, before: Table) -> tuple[Table, Table]:
        """Begin from the last step's impulses."""

        def apply(index: Index, a: Motion, b: Motion, held: _Impulse) -> tuple[Motion | _Impulse, ...]:
            pin, _ = self._rows[index]
            return *pin.apply(a, b, *held), held

        dt = self._dt
        memory = self._m.each(len(before), lambda i: _Impulse((joint := before[i]).force * dt, joint.torque * dt))
        return self._m.sweep(self._links, apply, velocities, memory)

    def velocity_pass(self, velocities: Table, memory: Table) -> tuple[Table, Table]:
        m = self._m

        def solve(index: Index, a: Motion, b: Motion, held: _Impulse) -> tuple[Motion | _Impulse, ...]:
            pin, drive = self._rows[index]
            slip = b.at(pin.arm_b) - a.at(pin.arm_a)
            pinned = b.angular - a.angular - pin.lever.dot(slip)
            sprung = (pinned + (drive.spring - pin.compliance * held.twist)) * drive.softness
            driven = m.clip(drive.target, sprung - drive.most_change, sprung + drive.most_change)
            twist = (m.clip(driven, drive.slowest, drive.fastest) - pinned) * drive.inertia
            impulse = pin.closing(slip, twist)
            return *pin.apply(a, b, impulse, twist), _Impulse(held.linear + impulse, held.twist + twist)

        return m.sweep(self._links, solve, velocities, memory)

    def position_pass(self, moves: Table) -> Table:
        m = self._m

        def solve(index: Index, move_a: Motion, move_b: Motion, _: None) -> tuple[Motion, Motion, None]:
            (a, b), hinge = self._ends(index, self._frames), self._hinges[index]
            angle_a, angle_b = a.angle + move_a.angular, b.angle + move_b.angular
            arm_a, arm_b = hinge.anchor_a.rotated(m.heading(angle_a)), hinge.anchor_b.rotated(m.heading(angle_b))
            pin = _Pin.between(a.inv_mass, b.inv_mass, arm_a, arm_b)
            slip = (b.position - a.position) + (move_b.linear - move_a.linear) + (arm_b - arm_a)
            angle = angle_b - angle_a - hinge.reference - pin.lever.dot(slip)
            correction = m.clip(m.clip(angle, hinge.lower, hinge.upper) - angle, -_MAX_CORRECTION, _MAX_CORRECTION)
            twist = correction / pin.compliance
            return *pin.apply(move_a, move_b, pin.closing(slip, twist), twist), None

        return m.sweep(self._links, solve, moves)[0]

    def results(self, velocities: Table, moves: Table, memory: Table) -> Table:
        def result(index: Index) -> Joints:
            (a, b), (move_a, move_b), (of_a, of_b) = (self._ends(index, x) for x in (self._frames, moves, velocities))
            angle = (b.angle + move_b.angular) - (a.angle + move_a.angular) - self._hinges[index].reference
            impulse, twist = memory[index]
            return Joints(angle, of_b.angular - of_a.angular, impulse * (1 / self._dt), twist / self._dt)

        return self._m.each(len(memory), result)

    def _ends(self, index: Index, table: Table) -> tuple[PyTree, PyTree]:
        return table[self._m.pick(self._links.a, index)], table[self._m.pick(self._links.b, index)]
