"""The optimiser: trust-region Newton steps on an approximate curvature, corrected by BFGS."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from mercer.arrays import Array

LONGEST_STEP = 2.0  # in any one coordinate
REMEMBERED_STEPS = 4
DAMPINGS = np.append(0, 1.3 ** np.arange(-60, 1))[:, None]  # relative to one that is always enough


class Point(NamedTuple):
    value: float
    gradient: Array
    curvature: Array  # positive definite; stands for minus the Hessian


def maximise(
    objective: Callable[[Array], Point | None],
    start: Array,
    bounds: tuple[Array, Array],
    tolerance: float,
    report: Callable[[float], bool],
    most_steps: int = 100,
) -> tuple[Array, Point | None]:
    """Climb until the predicted gain is under `tolerance`, or `report(value)` says to stop.

    The objective gives None where it is undefined. Returns the position and the last point
    accepted, from which one small step may separate it.
    """
    position, here = start, objective(start)
    if here is None:
        return position, None
    history: deque[tuple[Array, Array]] = deque(maxlen=REMEMBERED_STEPS)
    radius = LONGEST_STEP
    for _ in range(most_steps):
        if report(here.value):
            break
        curvature = _corrected(here.curvature, history)
        step = _step(here.gradient, curvature, bounds[0] - position, bounds[1] - position, radius)
        gain = step @ here.gradient - step @ curvature @ step / 2
        length = np.abs(step).max(initial=0)
        if 0 <= gain < tolerance:
            # A short last step is as good as predicted, and needs no evaluation to confirm it.
            return position + step * min(1, 0.1 / max(length, 0.1)), here
        there = objective(position + step) if gain > 0 else None
        ratio = -1.0 if there is None else (there.value - here.value) / gain
        if there is not None and ratio > -2:
            history.append((step, here.gradient - there.gradient))
        if there is not None and ratio > 0:
            position, here = position + step, there
        if ratio < 0.25:
            radius = length / (2 if ratio > 0 else 3)
        elif ratio > 0.7:
            radius = min(max(radius, 2 * length), LONGEST_STEP)
    return position, here


def _corrected(curvature: Array, history: deque[tuple[Array, Array]]) -> Array:
    """Damped BFGS updates (Powell, 1978), which keep the matrix positive definite."""
    for step, change in history:
        expected = curvature @ step
        modelled, observed = step @ expected, step @ change
        if observed < 0.2 * modelled:
            share = 0.8 * modelled / (modelled - observed)
            change, observed = share * change + (1 - share) * expected, 0.2 * modelled
        gained, lost = (
            change[:, None] * (change / observed),
            expected[:, None] * (expected / modelled),
        )
        curvature = curvature + gained - lost
    return curvature


def _step(gradient: Array, curvature: Array, lower: Array, upper: Array, radius: float) -> Array:
    """The Newton step of the coordinates that no bound holds, damped to lie within the radius."""
    free = ~(((lower > -1e-9) & (gradient < 0)) | ((upper < 1e-9) & (gradient > 0)))
    step, pull, curvature = np.zeros(len(gradient)), gradient[free], curvature[free][:, free]
    if len(pull):
        _, newton, failed = lapack.dposv(curvature, pull)
        if failed or np.abs(newton).max() > radius:
            values, vectors = np.linalg.eigh(curvature)
            most = (pull @ pull) ** 0.5 / max(radius, 1e-12) + 1e-12
            steps = (pull @ vectors / (np.maximum(values, 1e-12) + most * DAMPINGS)) @ vectors.T
            inside = np.abs(steps).max(axis=1) <= radius
            newton = steps[inside.argmax() if inside.any() else -1]
        step[free] = newton
    return np.minimum(np.maximum(step, lower), upper)
