"""Shapes and rays against the terrain: a chain of points whose x never falls, with solid ground below it."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

from worldwright.core.types import PyTree
from worldwright.envs.physics2d._solver._pairs import nearest
from worldwright.envs.physics2d._solver.records import FAR, NO_CONTACT, Contact, Corner, Shapes
from worldwright.native.simd.language import ZERO, Flag, Index, Machine, Number, T, Table, Vec
from worldwright.native.simd.program import Program

_EPS = 1e-4  # a length, or the sine of an angle, that is only rounding
_LEAN = 0.1  # how far a side may lean off a peak's slopes and still rest on the peak
_FEATURES = 9.0  # for each segment: a shape's eight corners, and the peak at its start


class Segment(NamedTuple):
    number: Number
    start: Vec
    end: Vec


def _first_segment(m: Machine, terrain: Table, x: Number) -> Number:
    """The last segment that starts left of `x`, by bisection."""

    def halve(_: Index, search: tuple[Number, Number]) -> tuple[Number, Number]:
        found, stride = search
        trial = m.minimum(found + stride, len(terrain) - 2.0)
        return m.choose(terrain[trial].x < x, trial, found), 0.5 * stride

    halvings = (len(terrain) - 2).bit_length()
    return m.fold(halvings, halve, (0.0, 2.0 ** (halvings - 1)))[0]


def _along(m: Machine, terrain: Table, first: Number, x: Number, step: Callable[[Segment, T], T], carried: T) -> T:
    """`carried = step(segment, carried)` from segment `first` until one starts right of `x`."""

    def going(at: tuple[Number, Vec, T]) -> Flag:
        number, start, _ = at
        return (number < len(terrain) - 1.0) & (start.x <= x)

    def advance(at: tuple[Number, Vec, T]) -> tuple[Number, Vec, T]:
        number, start, so_far = at
        end = terrain[number + 1.0]
        return number + 1.0, end, step(Segment(number, start, end), so_far)

    return m.loop(going, advance, (first, terrain[first], carried))[2]


def _direction(m: Machine, segment: Segment) -> tuple[Vec, Number]:
    length = m.length(span := segment.end - segment.start)
    return span * (1 / m.maximum(length, 1e-12)), length


class Slots(NamedTuple):
    """One shape's contacts with the ground."""

    contacts: list[Contact]
    dropped: Number

    def inserted(self, m: Machine, wanted: Flag, contact: Contact) -> "Slots":
        """With `touch` in the first empty slot, or in place of the widest gap."""

        def taken() -> Slots:
            widest = contact.gap
            for held in self.contacts:
                widest = m.maximum(held.gap, widest)
            contacts, looking = [], wanted
            for held in self.contacts:
                contacts.append(m.where(looking & (held.gap >= widest), contact, held))
                looking &= held.gap < widest
            return Slots(contacts, self.dropped + m.choose(widest < _EPS, 1.0, 0.0))

        return m.when(wanted, taken, self)


class _Closest(NamedTuple):
    """A segment's distance from a shape's corner."""

    distance: Number
    height: Number  # above the segment's line
    normal: Vec
    number: Number


def ground_contacts(shapes: Shapes, terrain: Table, shape: Index) -> Slots:
    """The shape's corners against the terrain's segments, and the terrain's peaks against the shape."""
    m, placed = shapes.m, shapes.placed[shape]
    reach = placed.radius + placed.margin

    def widen(_: Number, corner: Corner, box: tuple[Number, ...]) -> tuple[Number, ...]:
        (x, y), (left, right, bottom) = corner.point, box
        return m.minimum(x - reach, left), m.maximum(x + reach, right), m.minimum(y - reach, bottom)

    left, right, bottom = shapes.fold(shape, widen, (FAR, -FAR, FAR))
    first = _first_segment(m, terrain, left)
    top = _along(m, terrain, first, right, lambda s, top: m.maximum(m.maximum(s.start.y, s.end.y), top), -FAR)

    def against_corner(number: Number, corner: Corner, slots: Slots) -> Slots:
        point = corner.point

        def look(segment: Segment, found: PyTree) -> PyTree:
            buried, best, second = found
            along, length = _direction(m, segment)
            normal, offset = along.perp(), point - segment.start
            height, beyond = offset.dot(normal), m.maximum(-offset.dot(along), (point - segment.end).dot(along))
            buried = m.choose((offset.x >= 0.0) & (point.x < segment.end.x), -height, buried)
            # A corner that has sunk into a ledge must not be pushed off it by the wall below.
            facing = (length > 0.0) & ((placed.middle - point).dot(normal) > -_EPS)
            distance = m.choose(facing, m.length(Vec(height, m.maximum(beyond, 0.0))), FAR)
            new = _Closest(distance, height, normal, segment.number)
            second = m.where(distance < best.distance, best, m.where(distance < second.distance, new, second))
            return buried, m.where(distance < best.distance, new, best), second

        def corner_contacts() -> Slots:
            none = _Closest(FAR, 0.0, ZERO, 0.0)
            buried, best, second = _along(m, terrain, first, point.x + reach, look, (-1.0, none, none))
            held, distinct = slots, best.normal.dot(second.normal) < 1 - _EPS
            for closest, new in ((best, best.distance < FAR), (second, distinct)):
                # Under the ground only the nearest way out counts, or both of them in a hollow.
                way_out = (buried > 0.0) & (closest.distance < best.distance + _EPS)
                in_front = (buried <= 0.0) & (closest.distance < closest.height + 0.1 * _EPS)
                feature = 1.0 + _FEATURES * closest.number + number
                gap = closest.height - placed.radius
                contact = Contact(point - closest.normal * placed.radius, closest.normal, gap, feature)
                held = held.inserted(m, new & (way_out | in_front) & (gap < placed.margin), contact)
            return held

        return m.when(point.y - reach < top, corner_contacts, slots)

    def against_peak(segment: Segment, so_far: tuple[Vec, Slots]) -> tuple[Vec, Slots]:
        (before, slots), (after, length), peak = so_far, _direction(m, segment), segment.start

        def supports(outwards: Vec, lean: Number = _LEAN) -> Flag:
            """Whether the peak is the part of the ground that lies farthest against this normal of the shape."""
            return (outwards.dot(before) < lean) & (outwards.dot(after) > -lean) & (outwards.dot(upwards) < 0.0)

        def peak_contact() -> Slots:
            found = nearest(shapes, shape, peak, supports)
            contact = Contact(peak, -found.normal, found.distance - placed.radius, _FEATURES * (segment.number + 1.0))
            supported = found.on_side | supports(found.normal, _EPS)
            return slots.inserted(m, supported & (contact.gap < placed.margin), contact)

        upwards = (before + after).perp() + before - after
        is_peak = (after.cross(before) > _EPS) & (peak.y > bottom)
        return m.where(length > 0.0, after, before), m.when(is_peak, peak_contact, slots)

    def search() -> Slots:
        return _along(m, terrain, first, right, against_peak, (ZERO, shapes.fold(shape, against_corner, empty)))[1]

    empty = Slots([NO_CONTACT] * shapes.topology.slots, 0.0)
    return m.when(bottom < top, search, empty)


class Ray(NamedTuple):
    origin: Vec
    span: Vec


@dataclasses.dataclass(frozen=True)
class Lidar(Program):
    """For each ray, the fraction of it that lies before the terrain."""

    def __call__(self, m: Machine, *tables: Table) -> Sequence[Table]:
        rays, terrain = tables

        def cast(index: Index) -> Number:
            origin, span = rays[index]

            def cross(segment: Segment, fraction: Number) -> Number:
                # Adjacent segments compute the same value at their shared point, so no ray passes between them.
                from_start, from_end = span.cross(segment.start - origin), span.cross(segment.end - origin)
                crosses = (from_start * from_end <= 0.0) & (abs(from_end - from_start) > 0.0)
                side = segment.end - segment.start
                hit = (segment.start - origin).cross(side) / m.choose(crosses, span.cross(side), 1.0)
                return m.choose(crosses & (hit >= 0.0) & (hit < fraction), hit, fraction)

            first = _first_segment(m, terrain, origin.x + m.minimum(span.x, 0.0))
            return _along(m, terrain, first, origin.x + m.maximum(span.x, 0.0), cross, 1.0)

        return [m.each(len(rays), cast)]
