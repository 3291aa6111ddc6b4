"""Where two convex shapes meet."""

from collections.abc import Callable
from typing import NamedTuple

from worldwright.core.types import PyTree
from worldwright.envs.physics2d._solver.records import FAR, NO_CONTACT, Contact, Corner, Shapes
from worldwright.native.simd.language import ZERO, Flag, Index, Number, Vec

_TINY = 1e-12
_PREFERENCE = 5e-4  # for the first shape's side, or a resting pair would swap roles and forget its impulses


class Nearest(NamedTuple):
    """How a point lies against a shape's hull."""

    distance: Number  # negative inside; FAR if there is no way out
    normal: Vec  # out of the shape
    on_side: Flag  # rather than off a corner


def nearest(shapes: Shapes, shape: Index, point: Vec, supports: Callable[[Vec], Flag] | None = None) -> Nearest:
    """A point inside leaves by the nearest side.

    With `supports` the point is a peak of the ground. It leaves only by a side whose normal passes that test, and it
    counts as inside even above the shape, since all below it is solid.
    """
    m = shapes.m

    def look(_: Number, corner: Corner, found: PyTree) -> PyTree:
        outermost, (exit_height, exit_normal), closest, pierced = found
        side, offset = corner.following - corner.point, point - corner.point
        height = offset.dot(corner.normal)
        away = offset - side * m.clip(offset.dot(side) / (side.dot(side) + _TINY), 0.0, 1.0)
        better = height > exit_height
        if supports is not None:
            better &= supports(corner.normal)
            pierced = m.choose((offset.x > 0.0) & (offset.x < side.x) & (height < 0.0), 1.0, pierced)
        exit = m.where(better, (height, corner.normal), (exit_height, exit_normal))
        closest = m.where(away.dot(away) < closest.dot(closest), away, closest)
        return m.maximum(height, outermost), exit, closest, pierced

    outermost, (height, normal), away, pierced = shapes.fold(shape, look, (-FAR, (-FAR, ZERO), Vec(FAR, 0.0), 0.0))
    distance, outermost = m.length(away), m.choose(pierced > 0.0, -1.0, outermost)
    on_side = (normal.dot(normal) > 0.5) & ((outermost <= 0.0) | (height > distance - 1e-5))
    outwards = m.where(distance > 1e-6, away * (1 / m.maximum(distance, 1e-6)), Vec(0.0, 1.0))
    distance = m.choose(outermost < 0.0, FAR, distance)
    return Nearest(*m.where(on_side, (height, normal), (distance, outwards)), on_side)


def circle_contacts(shapes: Shapes, a: Index, circle: Index) -> list[Contact]:
    """Between any shape and a circle."""
    first, ball = shapes.placed[a], shapes.placed[circle]
    found = nearest(shapes, a, ball.middle)
    gap = found.distance - first.radius - ball.radius
    contact = Contact(ball.middle - found.normal * (ball.radius + 0.5 * gap), found.normal, gap, 1.0)
    return [shapes.m.where(gap < first.margin + ball.margin, contact, NO_CONTACT), NO_CONTACT]


class _Side(NamedTuple):
    score: Number
    number: Number
    corner: Corner


def polygon_contacts(shapes: Shapes, a: Index, b: Index) -> list[Contact]:
    """The side that best separates two polygons, against the two ends of the part of the other that faces it."""
    m, first, second = shapes.m, shapes.placed[a], shapes.placed[b]
    radii, margin = first.radius + second.radius, first.margin + second.margin

    def best_side(shape: Index, score: Callable[[Corner], Number]) -> _Side:
        def look(number: Number, corner: Corner, best: _Side) -> _Side:
            return m.where((value := score(corner)) > best.score, _Side(value, number, corner), best)

        return shapes.fold(shape, look, _Side(-FAR, 0.0, Corner(ZERO, ZERO, ZERO)))

    def clearance(other: Index) -> Callable[[Corner], Number]:
        return lambda side: shapes.fold(
            other, lambda _, corner, least: m.minimum((corner.point - side.point).dot(side.normal), least), FAR
        )

    def contacts() -> list[Contact]:
        swapped = of_b.score > of_a.score + _PREFERENCE
        base = m.where(swapped, of_b, of_a)
        start, end, normal = base.corner
        facing = m.where(swapped, *(best_side(shape, lambda side: -side.normal.dot(normal)) for shape in (a, b)))
        along, (p, q, _) = normal.perp(), facing.corner
        length, at_p, at_q = ((point - start).dot(along) for point in (end, p, q))  # p lies further along than q
        feature = 1.0 + 4 * (8 * base.number + facing.number) + m.choose(swapped, 2.0, 0.0)
        found = []
        for which, at in enumerate((m.minimum(at_p, length), m.maximum(at_q, 0.0))):
            point = q + (p - q) * ((at - at_q) / m.maximum(at_p - at_q, _TINY))
            height = (point - start).dot(normal)
            middle = point + normal * (0.5 * (m.choose(swapped, -1.0, 1.0) * (first.radius - second.radius) - height))
            contact = Contact(middle, m.where(swapped, -normal, normal), height - radii, feature + float(which))
            found.append(m.where((at_p >= 0.0) & (at_q <= length) & (contact.gap < margin), contact, NO_CONTACT))
        return found

    of_a, of_b = best_side(a, clearance(b)), best_side(b, clearance(a))
    return m.when(m.maximum(of_a.score, of_b.score) < radii + margin, contacts, [NO_CONTACT] * 2)
