"""Contact forces. Candidates are tested in all lanes at once; the few that touch are resolved lane by lane.

Points are complex numbers here. A voxel is its four corners, clockwise from the top left.
"""

import math

from worldwright.envs.soft._kernel import layout as L
from worldwright.envs.soft.types import COLLAPSED_DEPTH, COLLAPSED_LENGTH, PARALLEL
from worldwright.native.simd.numba import at, compiled, inlined, lane, lowest_lane, maximum, minimum
from worldwright.native.simd.vectors import Pointer

Quad = tuple[complex, complex, complex, complex]


@compiled
def contact_forces(tile: L.Tile, geometry: L.Geometry, count: int) -> None:
    """Add the contact forces to PUSH."""
    xs, ys = at(tile.points, L.X), at(tile.points, L.X + 1)
    for k in range(count):
        candidate = at(tile.candidates, k * L.CANDIDATE)
        x, y = xs[candidate[L.PROBE]], ys[candidate[L.PROBE]]
        x0, y0, x1, y1 = xs[candidate[0]] - x, ys[candidate[0]] - y, xs[candidate[1]] - x, ys[candidate[1]] - y
        x2, y2, x3, y3 = xs[candidate[2]] - x, ys[candidate[2]] - y, xs[candidate[3]] - x, ys[candidate[3]] - y
        turn = x2 * y0 - y2 * x0
        upper = minimum(turn * (x0 * y1 - y0 * x1), turn * (x1 * y2 - y1 * x2))
        lower = minimum(turn * (x0 * y3 - y0 * x3), turn * (x3 * y2 - y3 * x2))
        inside = candidate[L.CANDIDATE_LANES] & (maximum(upper, lower) >= 0.0)
        while inside:
            _touch(tile, geometry, candidate, lowest_lane(inside))
            inside &= inside - 1


@inlined
def _touch(tile: L.Tile, geometry: L.Geometry, candidate: Pointer, which: int) -> None:
    """A point is in a voxel: each surface voxel of which it is a corner may make a contact."""
    points, settings, kind = lane(tile.points, which), lane(tile.settings, which), candidate[L.KIND]
    voxels, source = at(geometry.voxels, geometry.rows[L.OF_VOXELS + which]), candidate[L.STATIC_SOURCE + which]
    static_exposed = at(geometry.static_exposed, geometry.rows[L.OF_EXPOSED + which])
    if kind == L.STATIC_VOXEL:
        exposed, owner = static_exposed[source], -1
    else:
        entered = at(voxels, 8 * candidate[L.MOVING_SOURCE])
        exposed, owner = entered[L.EXPOSED], entered[L.OBJECT]
    quad, probe = _quad(points, candidate, 1), candidate[L.PROBE]

    for corner in range(4):
        if kind == L.STATIC_POINT:
            if corner != source & 3:
                continue
            given = at(geometry.static_corners, geometry.rows[L.OF_CORNERS + which] + 8 * (source >> 2))
            origin = _read(settings, L.ORIGIN)
            a, b = complex(given[0], given[1]) - origin, complex(given[2], given[3]) - origin
            c, d = complex(given[4], given[5]) - origin, complex(given[6], given[7]) - origin
            own, own_exposed, weight = (a, b, c, d), static_exposed[source >> 2], 1.0
        else:
            index = geometry.point_voxels[geometry.rows[L.OF_OWNERS + which] + 4 * (probe // L.POINT) + corner]
            if index < 0 or not voxels[8 * index + L.EXPOSED]:
                continue
            voxel = at(voxels, 8 * index)
            own, own_exposed = _quad(points, voxel, L.POINT), voxel[L.EXPOSED]
            weight = 2.0 if voxel[L.OBJECT] == owner else 1.0
        side, depth = _nearest_crossed(own, own_exposed, corner, quad, exposed)
        if side < 0:
            continue

        along = quad[(side + 1) & 3] - quad[side]
        normal = _scaled(complex(-along.imag, along.real), 1 / max(math.sqrt(_dot(along, along)), 1e-30))
        tangent = complex(-normal.imag, normal.real)
        pressure = settings[L.STIFFNESS] * (settings[L.OFFSET] + depth)
        force = _scaled(normal, pressure)
        if kind != L.STATIC_POINT:
            u, grip = _read(points, probe + L.U), settings[L.FRICTION] * pressure
            if grip != 0:
                force -= _scaled(tangent, settings[L.FRICTION_SCALE] * grip * math.tanh(_dot(tangent, u) / grip))
            _add(points, probe, force - _scaled(normal, settings[L.DAMPING] * _dot(normal, u)), weight)
        if kind != L.STATIC_VOXEL:
            for end in (candidate[side], candidate[(side + 1) & 3]):
                damping = settings[L.DAMPING] * _dot(normal, _read(points, end + L.U))
                _add(points, end, force + _scaled(normal, damping), -0.5 * weight)


@inlined
def _nearest_crossed(own: Quad, own_exposed: int, corner: int, quad: Quad, exposed: int) -> tuple[int, float]:
    """Of `quad`'s exposed sides that a side of `own` at `corner` crosses, the nearest, or -1, and its distance."""
    start1, along1 = _side(own, own_exposed, corner)
    start2, along2 = _side(own, own_exposed, (corner + 3) & 3)
    nearest, least_depth = -1, math.inf
    for side in range(4):
        if not exposed >> side & 1:
            continue
        start = quad[side]
        along = quad[(side + 1) & 3] - start
        if _crosses(start1, along1, start, along) or _crosses(start2, along2, start, along):
            length = math.sqrt(_dot(along, along))
            depth = abs(_cross(along, own[corner] - start)) / length if length >= COLLAPSED_LENGTH else COLLAPSED_DEPTH
            if depth < least_depth:
                nearest, least_depth = side, depth
    return (nearest if nearest >= 0 and _boxes_meet(own, quad) else -1), least_depth


@inlined
def _side(quad: Quad, exposed: int, side: int) -> tuple[complex, complex]:
    """Exposed sides run clockwise, and others rightwards or downwards. It decides ties."""
    start, end = quad[side], quad[(side + 1) & 3]
    return (start, end - start) if side < 2 or exposed >> side & 1 else (end, start - end)


@inlined
def _crosses(a: complex, along_a: complex, b: complex, along_b: complex) -> bool:
    area = _cross(along_a, along_b)
    sign, size = math.copysign(1.0, area), abs(area)
    t, s = sign * _cross(b - a, along_b), sign * _cross(b - a, along_a)
    return (size >= PARALLEL) & (t >= 0) & (t <= size) & (s >= 0) & (s <= size)


@inlined
def _boxes_meet(one: Quad, other: Quad) -> bool:
    left = right = below = above = True
    for a in one:
        for b in other:
            left, right = left & (a.real < b.real), right & (a.real > b.real)
            below, above = below & (a.imag < b.imag), above & (a.imag > b.imag)
    return not (left | right | below | above)


@inlined
def _quad(points: Pointer, corners: Pointer, stride: int) -> Quad:
    a, b = _read(points, corners[0] * stride + L.X), _read(points, corners[1] * stride + L.X)
    return a, b, _read(points, corners[2] * stride + L.X), _read(points, corners[3] * stride + L.X)


@inlined
def _read(values: Pointer, where: int) -> complex:
    return complex(values[where], values[where + 1])


@inlined
def _add(points: Pointer, where: int, force: complex, weight: float) -> None:
    points[where + L.PUSH] += weight * force.real
    points[where + L.PUSH + 1] += weight * force.imag


@inlined
def _scaled(a: complex, factor: float) -> complex:
    return complex(a.real * factor, a.imag * factor)


@inlined
def _dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


@inlined
def _cross(a: complex, b: complex) -> float:
    return a.real * b.imag - a.imag * b.real
