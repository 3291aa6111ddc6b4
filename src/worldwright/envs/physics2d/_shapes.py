"""Convex shapes, in their body's own frame."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from worldwright.core.errors import UsageError
from worldwright.core.trig import cross
from worldwright.core.values import positive_quantity, quantities, quantity

MAX_CORNERS = 8
_FLAT = 1e-6  # the sine of a turn that is no turn


class Area(NamedTuple):
    """What a shape adds to its body at a density of 1."""

    size: float
    center: np.ndarray
    moment: float  # about that centre


class Shape:
    """The points within `radius` of the convex hull of `corners`, which run anticlockwise."""

    corners: np.ndarray
    radius: float

    def _area(self) -> Area:
        raise NotImplementedError


class Circle(Shape):
    """A disc."""

    def __init__(self, radius: float, center: ArrayLike = (0.0, 0.0)) -> None:
        self.radius = positive_quantity(radius, "A circle's radius")
        self.corners = as_point(center, "A circle's center")[None]

    def _area(self) -> Area:
        return Area(size := math.pi * self.radius**2, self.corners[0], 0.5 * size * self.radius**2)


class Polygon(Shape):
    """A convex polygon of 3 to 8 corners, in either order. `skin` thickens it for contact, and weighs nothing."""

    def __init__(self, corners: ArrayLike, *, skin: float = 0.0) -> None:
        self.radius = quantity(skin, "A polygon's skin", 0)
        self.corners = _convex(quantities(corners, "A polygon's corners", (-1, 2), "a list of finite (x, y)"))

    def _area(self) -> Area:
        middle = self.corners.mean(axis=0)
        p, q = self.corners - middle, np.roll(self.corners, -1, axis=0) - middle
        triangles = cross(p, q) / 2
        center = triangles @ (p + q) / (3 * (size := triangles.sum()))
        return Area(size, middle + center, triangles @ (p * p + p * q + q * q).sum(axis=1) / 6 - size * center @ center)


class Box(Polygon):
    """A rectangle of that full width and height."""

    def __init__(self, width: float, height: float, center: ArrayLike = (0.0, 0.0), *, skin: float = 0.0) -> None:
        half = np.array([positive_quantity(width, "A box's width"), positive_quantity(height, "A box's height")]) / 2
        signs = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
        super().__init__(as_point(center, "A box's center") + half * signs, skin=skin)


def as_point(value: object, name: str) -> np.ndarray:
    return quantities(value, name, (2,), "two finite numbers, (x, y)")


def _convex(corners: np.ndarray) -> np.ndarray:
    """`corners` anticlockwise, without those that lie along a side."""
    if len(corners) > 3 and (corners[0] == corners[-1]).all():  # written as a closed ring
        corners = corners[:-1]
    split = "A body takes a list of shapes, so split it into convex parts."
    if not 3 <= len(corners) <= MAX_CORNERS:
        hint = f" {split}" if len(corners) > 3 else ""
        raise UsageError(f"A polygon needs 3 to {MAX_CORNERS} corners, but has {len(corners)}.{hint}")

    def named(corner: np.intp) -> str:
        return f"corner {corner}, ({corners[corner][0]:g}, {corners[corner][1]:g})"

    leaving = np.roll(corners, -1, axis=0) - corners
    if (lengths := np.linalg.norm(leaving, axis=1)).min() <= _FLAT * lengths.max():
        raise UsageError(f"The polygon is degenerate: {named(lengths.argmin())}, is repeated. Remove one of the two.")
    leaving /= lengths[:, None]
    arriving = np.roll(leaving, 1, axis=0)
    sines = cross(arriving, leaving)
    if np.abs(sines).max() < _FLAT:
        raise UsageError("The polygon is degenerate: its corners lie on one line, so it has no area.")
    turns = np.arctan2(sines, (arriving * leaving).sum(axis=1))
    if round(abs(turns.sum()) / math.tau) != 1 or np.abs(turns).max() > math.pi - _FLAT:
        raise UsageError("The polygon's sides cross. List its corners in their order round the edge.")
    if (turns := turns * (way := int(np.sign(turns.sum())))).min() < -_FLAT:
        raise UsageError(f"The polygon is concave at {named(turns.argmin())}. {split}")
    return corners[turns > _FLAT][::way]
