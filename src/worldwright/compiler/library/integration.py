"""SciPy's `solve_ivp` with its default method: the Dormand-Prince pair, with Hairer and Wanner's choice of steps."""

import math

import numpy as np

from worldwright.compiler.intrinsics import leave, make
from worldwright.compiler.library.numpy.arrays import FLOAT
from worldwright.compiler.models import Record, Static, Value, replaces

TRUSTED_BY_COMPILER = True
_TIMES = np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
_WEIGHTS = np.array(  # of the earlier slopes, in each stage. The last stage is the new point.
    [
        [0, 0, 0, 0, 0, 0],
        [1 / 5, 0, 0, 0, 0, 0],
        [3 / 40, 9 / 40, 0, 0, 0, 0],
        [44 / 45, -56 / 15, 32 / 9, 0, 0, 0],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    ]
)
_ERROR = np.array([-71 / 57600, 0, 71 / 16695, -71 / 1920, 17253 / 339200, -22 / 525, 1 / 40])


class Solution(Record):
    t: Value
    y: Value
    success, status = True, 0  # one that fails leaves


def _rms(x: Value) -> float:
    return float(np.linalg.norm(x)) / len(x) ** 0.5


def _first_step(slope_at: Value, t: float, y: Value, slope: Value, span: float, scale: Value) -> float:
    size, speed = _rms(y / scale), _rms(slope / scale)
    trial = min(1e-6 if size < 1e-5 or speed < 1e-5 else 0.01 * size / speed, span)
    fastest = max(speed, _rms((slope_at(t + trial, y + trial * slope) - slope) / scale) / trial)
    return min(100 * trial, max(1e-6, trial * 1e-3) if fastest <= 1e-15 else (0.01 / fastest) ** 0.2, span)


@replaces("scipy.solve_ivp")
def solve_ivp(
    fun: Value,
    t_span: Value,
    y0: Value,
    method: Static = "RK45",
    t_eval: Value = None,
    *,
    args: Value = (),
    rtol: Value = 1e-3,
    atol: Value = 1e-6,
    max_step: Value = math.inf,
) -> Value:
    (t, end), y = map(float, t_span), np.array(y0, FLOAT)
    if method != "RK45" or not t < end or y.ndim != 1 or rtol < 1e-13:
        leave("integrates backwards, or by another method than RK45")
    if t_eval is not None and any(wanted != t and wanted != end for wanted in t_eval):
        leave("asks solve_ivp for values between the ends of its span")

    def slope_at(time: float, state: Value) -> Value:
        return np.array(fun(time, state, *args), FLOAT)

    times, states, slopes = [t], [y], np.zeros((7, len(y)))
    slopes[0] = slope_at(t, y)
    step, rejected = _first_step(slope_at, t, y, slopes[0], end - t, atol + np.abs(y) * rtol), False
    while t < end:
        if not (step := min(step, float(max_step))) > 1e-14 * abs(t):
            leave("integrates with steps too small to take")
        after = min(t + step, end)
        step, reached = after - t, y
        for stage in range(1, 7):
            reached = y + np.dot(slopes[:stage].T, _WEIGHTS[stage, :stage]) * step
            slopes[stage] = slope_at(t + float(_TIMES[stage]) * step, reached)
        error = _rms(np.dot(slopes.T, _ERROR) * step / (atol + np.maximum(np.abs(y), np.abs(reached)) * rtol))
        step *= max(0.2, min(1.0 if rejected else 10.0, 0.9 * error**-0.2 if error else 10.0))
        if not (rejected := not error < 1):
            t, y, slopes[0] = after, reached, slopes[6]
            times.append(t)
            states.append(y)
    if t_eval is None:
        return make(Solution, np.array(times, FLOAT), np.array(states, FLOAT).T)
    return make(Solution, np.array(t_eval), np.array([states[-1 if at == end else 0] for at in t_eval], FLOAT).T)
