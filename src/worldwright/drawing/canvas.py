"""Shapes drawn in world units."""

import functools

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

Color = str | tuple[int, ...]  # a CSS name, "#rrggbb", (r, g, b) or (r, g, b, alpha)

PAPER, INK, GREY = "#fbfaf7", "#2b2d33", "#c9c7c0"
BLUE, ORANGE, GREEN, RED = "#3572b0", "#e08a2e", "#3f9b62", "#cc4b44"


class Canvas:
    """A picture of the rectangle `x` by `y`, with y upwards; give `y` reversed for downwards.

    Positions and radii are in world units. Line widths and text sizes are in pixels. The height
    follows from the width unless it is given. Edges are smoothed by drawing `supersample` times as large.
    """

    def __init__(
        self,
        x: tuple[float, float] = (-1.0, 1.0),
        y: tuple[float, float] = (-1.0, 1.0),
        width: int = 400,
        height: int | None = None,
        background: Color = PAPER,
        supersample: int = 2,
    ) -> None:
        self.x, self.y, self._supersample = x, y, supersample
        span = np.array([x[1] - x[0], y[0] - y[1]], float)
        height = height or max(1, round(width * abs(span[1] / span[0])))
        size = (width * self._supersample, height * self._supersample)
        self._origin, self._scale = np.array([x[0], y[1]], float), size / span
        self._image = Image.new("RGB", size, background)
        self._pen = ImageDraw.Draw(self._image, "RGBA")

    def line(self, points: ArrayLike, color: Color = INK, width: float = 2.0) -> None:
        """A path with round ends through `points`, [n, 2]."""
        pixels, thickness = self._pixels(points), max(1, round(width * self._supersample))
        if not pixels:
            return
        self._pen.line(pixels, color, thickness, "curve" if width > 2 else None)
        for end in (pixels[:2], pixels[-2:]) if width > 2 else ():
            self._pen.circle(end, (thickness - 1) / 2, color)

    def polygon(self, points: ArrayLike, color: Color = INK, outline: Color | None = None) -> None:
        """A filled shape with the corners `points`, [n, 2]."""
        if len(pixels := self._pixels(points)) >= 4:
            self._pen.polygon(pixels, color)
            if outline is not None:
                self._pen.line(pixels + pixels[:2], outline, self._supersample)

    def rectangle(self, center: ArrayLike, size: ArrayLike, color: Color = INK, angle: float = 0.0) -> None:
        """A filled rectangle of `size` (width, height), turned anticlockwise by `angle` radians."""
        corners = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]]) * np.asarray(size, float)
        self.polygon(np.asarray(center, float) + corners @ rotation(angle), color)

    def circle(self, center: ArrayLike, radius: float, color: Color = INK, outline: Color | None = None) -> None:
        """A filled disc."""
        if pixels := self._pixels(center):
            self._pen.circle(pixels, abs(float(radius) * self._scale[0]), color, outline, 2 * self._supersample)

    def text(self, position: ArrayLike, text: str, color: Color = INK, size: float = 12, align: str = "left") -> None:
        """One line of text, centred vertically on `position`. `align` is left, center or right."""
        if pixels := self._pixels(position):
            anchor = {"left": "lm", "center": "mm", "right": "rm"}[align]
            self._pen.text((pixels[0], pixels[1]), text, color, _font(size * self._supersample), anchor)

    def array(self) -> np.ndarray:
        """uint8[height, width, 3]: what a `render` hook returns."""
        return np.array(self._image.reduce(self._supersample))

    def _pixels(self, points: ArrayLike) -> list[float]:
        pixels = (np.asarray(points, float).reshape(-1, 2) - self._origin) * self._scale
        # A simulation that blew up should still give a picture.
        return np.clip(pixels[np.isfinite(pixels).all(axis=1)], -1e5, 1e5).ravel().tolist()


def rotation(angle: float) -> np.ndarray:
    """The matrix that rotates row vectors anticlockwise: `points @ rotation(angle)`."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, sin], [-sin, cos]])


@functools.cache
def _font(size: float) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
