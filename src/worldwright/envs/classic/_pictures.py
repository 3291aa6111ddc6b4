"""How the classic tasks look."""

import numpy as np

from worldwright.drawing.canvas import BLUE, GREEN, GREY, INK, ORANGE, PAPER, RED, Canvas, rotation


def draw_cartpole(position: float, angle: float, pole_length: float, limit: float) -> np.ndarray:
    canvas = Canvas((-limit - 0.5, limit + 0.5), (-0.5, 1.7), width=480)
    canvas.line([(-limit - 0.3, -0.24), (limit + 0.3, -0.24)], GREY, 3)
    for end in (-limit, limit):
        canvas.line([(end, -0.38), (end, -0.24)], RED, 3)
    canvas.rectangle((position, 0), (0.6, 0.26), BLUE)
    for axle in (-0.18, 0.18):
        canvas.circle((position + axle, -0.15), 0.075, INK)
    pivot = np.array([position, 0.1])
    canvas.line([pivot, pivot + pole_length * np.array([np.sin(angle), np.cos(angle)])], ORANGE, 7)
    canvas.circle(pivot, 0.035, INK)
    return canvas.array()


def draw_pendulum(angle: float) -> np.ndarray:
    canvas = Canvas((-1.3, 1.3), (-1.3, 1.3), width=300)
    canvas.circle((0, 0), 1.0, PAPER, GREY)
    canvas.polygon([(0, 1.12), (-0.06, 1.24), (0.06, 1.24)], GREEN)
    canvas.line([(0, 0), (-np.sin(angle), np.cos(angle))], ORANGE, 16)
    canvas.circle((0, 0), 0.04, INK)
    return canvas.array()


def draw_acrobot(shoulder: float, elbow: float) -> np.ndarray:
    canvas = Canvas((-2.2, 2.2), (-2.2, 2.2), width=300)
    canvas.line([(-2.2, 1), (2.2, 1)], GREEN, 2)
    angles = np.array([shoulder, shoulder + elbow])
    joint, tip = np.cumsum(np.stack([np.sin(angles), -np.cos(angles)], axis=1), axis=0)
    canvas.line([(0, 0), joint], BLUE, 12)
    canvas.line([joint, tip], ORANGE, 12)
    for pin in ((0, 0), joint):
        canvas.circle(pin, 0.05, INK)
    return canvas.array()


def draw_mountain_car(position: float, goal: float, left: float, right: float) -> np.ndarray:
    def ground(x: np.ndarray | float) -> np.ndarray:
        return np.stack([x, 0.45 * np.sin(3 * x) + 0.55], axis=-1)

    canvas = Canvas((left - 0.1, right + 0.1), (0.0, 1.25), width=420)
    canvas.polygon([(left - 0.1, 0), *ground(np.linspace(left - 0.1, right + 0.1, 80)), (right + 0.1, 0)], GREY)
    canvas.line(ground(goal) + np.array([(0, 0), (0, 0.18)]), INK, 2)
    canvas.polygon(ground(goal) + np.array([(0, 0.18), (0.1, 0.145), (0, 0.11)]), GREEN)
    slope = np.arctan(1.35 * np.cos(3 * position))
    along, up = rotation(slope), np.array([-np.sin(slope), np.cos(slope)])
    canvas.rectangle(ground(position) + 0.06 * up, (0.16, 0.06), BLUE, slope)
    for axle in (-0.048, 0.048):
        canvas.circle(ground(position) + axle * along + 0.024 * up, 0.024, INK)
    return canvas.array()
