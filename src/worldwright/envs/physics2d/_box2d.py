"""What the three tasks from Gymnasium's Box2D family share."""

import math

import jax

from worldwright.core.values import MAX_QUANTITY, quantity

DT = 1 / 50
PIXEL = 1 / 30  # metres; the lander and the walker are specified in pixels
SKIN = 0.015  # Box2D rests a polygon this far from the ground
PLAY = math.radians(2)  # and lets a joint pass its limits by this much


def traceable(value: float, name: str, least: float, most: float = MAX_QUANTITY) -> float:
    """As `quantity`, but a traced value passes, so that a constructor works under `vmap`."""
    return value if isinstance(value, jax.core.Tracer) else quantity(value, name, least, most)
