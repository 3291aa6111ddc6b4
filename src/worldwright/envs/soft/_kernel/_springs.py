"""One substep of the masses and springs: RK4, then the two strain limits.

RK4 is summed in its textbook order. In float64 that gives Evolution Gym's last bits, which decide the contacts
of a body that lands squarely on the seams of the ground.
"""

import math

from worldwright.envs.soft._kernel import layout as L
from worldwright.envs.soft.types import RIGID_GAIN, STRAIN_GAIN
from worldwright.native.simd.numba import at, compiled, divide, fabs, fma, inlined, lane, maximum, minimum, sqrt
from worldwright.native.simd.vectors import LANES, Floats, Pointer

_TINY = 1e-30  # under every root, since a spring that a lane lacks may join coincident points there


@compiled
def substep(tile: L.Tile, counts: L.Counts) -> Floats:
    """Advance under the forces in PUSH, and give the furthest that a point moved along an axis."""
    _spring_forces(tile, counts.springs, True)
    _first_stages(tile, counts.live)
    _spring_forces(tile, counts.springs, False)
    _last_stages(tile, counts.live)
    if _limit(tile, tile.spring_links, tile.spring_limits, counts.springs, L.FORCE, STRAIN_GAIN):
        _apply_corrections(tile, counts.live)
    _limit(tile, tile.rigid_links, tile.rigid_limits, counts.rigid, L.X, RIGID_GAIN)

    h = tile.settings[L.DT]
    half, rate, moved = h * 0.5, 1.0 / h, h * 0.0
    for i in range(counts.live):
        for axis in range(2):
            point = at(tile.points, tile.live[i] + axis)
            shift = point[L.X] - point[L.START]
            point[L.U] = shift * rate
            moved = maximum(moved, fabs(shift))
            prepare(point, half)
    return moved


@inlined
def prepare(point: Pointer, half: Floats) -> None:
    """Set one axis of a point's stage-2 position, and clear its forces, before a substep."""
    point[L.X2] = fma(half, point[L.V], point[L.X])
    point[L.FORCE] = point[L.FORCE2] = 0.0
    point[L.PUSH] = point[L.STEADY]


@inlined
def _span(a: Pointer, b: Pointer, field: int) -> tuple[Floats, Floats, Floats]:
    dx, dy = a[field] - b[field], a[field + 1] - b[field + 1]
    return dx, dy, fma(dx, dx, fma(dy, dy, _TINY))


@inlined
def _exchange(a: Pointer, b: Pointer, field: int, scale: Floats, dx: Floats, dy: Floats) -> None:
    x, y = scale * dx, scale * dy
    a[field] += x
    a[field + 1] += y
    b[field] -= x
    b[field + 1] -= y


@inlined
def _spring_forces(tile: L.Tile, count: int, first: bool) -> None:
    """Add up the springs' forces for two stages."""
    rate = tile.settings[L.RATE]
    for k in range(count):
        link, spring = at(tile.spring_links, k * L.LINK), at(tile.springs, k * L.SPRING)
        a, b = at(tile.points, link[L.END_A]), at(tile.points, link[L.END_B])
        dx, dy, squared = _span(a, b, L.X)
        dx2, dy2, squared2 = _span(a, b, L.X2)
        length, length2, stiffness = sqrt(squared), sqrt(squared2), spring[L.K]
        if first:
            rest = spring[L.REST] = fma(rate, spring[L.GOAL] - length, length)
        else:
            rest = spring[L.REST]
        shared = stiffness / (length * length2)  # one division serves both stages
        _exchange(a, b, L.FORCE, (rest - length) * length2 * shared, dx, dy)
        _exchange(a, b, L.FORCE2, (rest - length2) * length * shared, dx2, dy2)


@inlined
def _first_stages(tile: L.Tile, count: int) -> None:
    """Finish RK4's stages 1 and 2, and set the positions for stages 3 and 4."""
    h, drag, ground = tile.settings[L.DT], 0.0 - tile.settings[L.DRAG], 0.0 - tile.settings[L.ORIGIN + 1]
    half = h * 0.5
    for i in range(count):
        both = at(tile.points, tile.live[i])
        if minimum(both[L.X + 1], both[L.X2 + 1]) < ground:
            _ground_forces(tile.settings, both, True)
        for axis in range(2):
            point = at(both, axis)
            x, v, push, gain = point[L.X], point[L.V], point[L.PUSH], point[L.GAIN]
            dv1 = (fma(drag, v, point[L.FORCE]) + push) * gain
            v2 = fma(0.5, dv1, v)
            dv2 = (fma(drag, v2, point[L.FORCE2]) + push) * gain
            point[L.START], point[L.DV1], point[L.DV2] = x, dv1, dv2
            point[L.X], point[L.X2] = fma(half, v2, x), fma(h, fma(0.5, dv2, v), x)
            point[L.FORCE] = point[L.FORCE2] = 0.0


@inlined
def _last_stages(tile: L.Tile, count: int) -> None:
    h, drag, ground = tile.settings[L.DT], 0.0 - tile.settings[L.DRAG], 0.0 - tile.settings[L.ORIGIN + 1]
    twice = h * 2.0
    for i in range(count):
        both = at(tile.points, tile.live[i])
        if minimum(both[L.X + 1], both[L.X2 + 1]) < ground:
            _ground_forces(tile.settings, both, False)
        for axis in range(2):
            point = at(both, axis)
            v, dv1, dv2, push, gain = point[L.V], point[L.DV1], point[L.DV2], point[L.PUSH], point[L.GAIN]
            v2, v3 = fma(0.5, dv1, v), fma(0.5, dv2, v)
            dv3 = (fma(drag, v3, point[L.FORCE]) + push) * gain
            v4 = v + dv3
            dv4 = (fma(drag, v4, point[L.FORCE2]) + push) * gain
            dx = divide(fma(h, v4, fma(twice, v3, fma(twice, v2, h * v))), 6.0)
            dv = divide(fma(2.0, dv3, fma(2.0, dv2, dv1)) + dv4, 6.0)
            point[L.X], point[L.V] = fma(point[L.FREE], dx, point[L.START]), fma(point[L.FREE], dv, v)
            point[L.FORCE] = 0.0


@compiled
def _ground_forces(settings: Pointer, points: Pointer, first: bool) -> None:
    """Add the force of the plane y = 0 for two stages. Few points reach it, so lanes go one by one."""
    for which in range(LANES):
        own, point = lane(settings, which), lane(points, which)
        friction = own[L.FRICTION]
        speed = point[L.V] if first else point[L.V] + point[L.DV2] / 2
        for position, force in ((L.X, L.FORCE), (L.X2, L.FORCE2)):
            height = point[position + 1] + own[L.ORIGIN + 1]
            if height < 0:
                normal = -own[L.GROUND_STIFFNESS] * height
                point[force] -= own[L.GROUND_FRICTION] * friction * normal * math.tanh(friction * normal * speed)
                point[force + 1] += normal
            total = point[force] + point[L.PUSH] - own[L.DRAG] * speed
            speed = point[L.V] + (0.5 if first else 1.0) * total * point[L.GAIN]


@inlined
def _excess(limit: Pointer, length: Floats) -> Floats:
    """The relative change of length that would bring a spring within its limits; exactly 0 within them."""
    return (minimum(maximum(length, limit[L.SHORTEST]), limit[L.LONGEST]) - length) / length


@inlined
def _limit(tile: L.Tile, links: Pointer, limits: Pointer, count: int, field: int, gain: float) -> bool:
    """Add the corrections of springs that are beyond their limits to `field`, and say whether there were any."""
    strained = False
    for k in range(count):
        link, limit = at(links, k * L.LINK), at(limits, k * L.LIMIT)
        a, b = at(tile.points, link[L.END_A]), at(tile.points, link[L.END_B])
        dx, dy, squared = _span(a, b, L.X)
        if _may_exceed(limit, squared):
            _exchange(a, b, field, _excess(limit, sqrt(squared)) * gain, dx, dy)
            strained = True
    return strained


@inlined
def _apply_corrections(tile: L.Tile, count: int) -> None:
    for i in range(count):
        for axis in range(2):
            point = at(tile.points, tile.live[i] + axis)
            point[L.X] = fma(point[L.FORCE], point[L.FREE], point[L.X])


@inlined
def _may_exceed(limit: Pointer, squared: Floats) -> int:
    """The lanes at or past a limit. The root of a rounded square is the number itself, so none is missed."""
    shortest, longest = limit[L.SHORTEST], limit[L.LONGEST]
    return minimum(squared - shortest * shortest, longest * longest - squared) <= 0.0
