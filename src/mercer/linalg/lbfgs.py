"""Limited-memory BFGS, for more coordinates than a curvature matrix could hold."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from mercer.arrays import Array

REMEMBERED, MOST_HALVINGS, WINDOW = 30, 12, 5

Objective = Callable[[Array], tuple[float, Array]]


class Step(NamedTuple):
    position: Array
    value: float
    gain: float  # that the next step promises
    taken: int  # steps so far


def climb(
    objective: Objective,
    position: Array,
    precondition: Callable[[Array], Array],
    most_steps: int,
    *,
    longest: float = 1.0,
    least_gain: float = 0.0,
    least_rise: float = 0.0,
    report: Callable[[Step], bool] = lambda step: False,
) -> Step:
    """Until a step promises under `least_gain`, five rise by under `least_rise`, or `report` says.

    `precondition` applies a guess at the inverse of minus the Hessian. No coordinate moves by more
    than `longest` in a step. A point is undefined if its value is not finite, or its algebra fails.
    """

    def guarded(position: Array) -> tuple[float, Array]:
        try:
            return objective(position)
        except np.linalg.LinAlgError:
            return -np.inf, 0 * position

    values: list[float] = []
    for step in islice(_steps(guarded, position, precondition, longest), most_steps + 1):
        values.append(step.value)
        slow = len(values) > WINDOW and step.value - values[-1 - WINDOW] < least_rise
        if report(step) or step.gain < least_gain or slow:
            break
    return step


def _steps(
    objective: Objective, position: Array, precondition: Callable[[Array], Array], longest: float
) -> Iterator[Step]:
    """The start and each higher point, for as long as one can be found."""
    history: deque[tuple[Array, Array, float]] = deque(maxlen=REMEMBERED)
    (value, gradient), scale = objective(position), 1.0
    for taken in count():
        direction, shares = gradient.copy(), []
        for step, change, product in reversed(history):
            shares.append(np.vdot(step, direction) / product)
            direction -= shares[-1] * change
        direction = scale * precondition(direction)
        for (step, change, product), share in zip(history, reversed(shares), strict=True):
            direction += (share - np.vdot(change, direction) / product) * step
        slope = float(np.vdot(gradient, direction))
        yield Step(position, value, slope / 2, taken)
        if not slope > 0:
            return
        length = min(1.0, longest / np.abs(direction).max())
        for _ in range(MOST_HALVINGS):
            higher, there = objective(position + length * direction)
            if (rise := higher - value) >= 1e-4 * length * slope:
                break
            peak = length * slope / (2 * (length * slope - rise)) if np.isfinite(rise) else 0
            length *= min(max(peak, 0.1), 0.5)
        else:
            return
        step, change = length * direction, gradient - there
        if (product := float(np.vdot(step, change))) > 0:
            history.append((step, change, product))
            scale = product / float(np.vdot(change, precondition(change)))
        position, value, gradient = position + step, higher, there
