"""Figures that Gymnasium's Box2D tasks share."""

import math

DT = 1 / 50
PIXEL = 1 / 30  # metres; the lander and the walker are specified in pixels
SKIN = 0.015  # Box2D rests a polygon this far from the ground
PLAY = math.radians(2)  # and lets a joint pass its limits by this much
