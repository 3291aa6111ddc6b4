"""A small canvas for `render` hooks. It needs no display."""

from worldwright.drawing._canvas import Canvas

__all__ = ["Canvas"]
