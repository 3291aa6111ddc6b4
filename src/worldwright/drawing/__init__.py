"""A small canvas for `render` hooks. It needs no display."""

from worldwright.drawing.canvas import Canvas

__all__ = ["Canvas"]
