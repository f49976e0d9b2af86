"""Limited-memory BFGS, for more coordinates than a curvature matrix could hold."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from mercer.arrays import Array

REMEMBERED, MOST_HALVINGS = 30, 12


class Step(NamedTuple):
    position: Array
    value: float
    gain: float  # that the next step promises


def climb(
    objective: Callable[[Array], tuple[float, Array]],
    position: Array,
    precondition: Callable[[Array], Array],
    longest: float = np.inf,
) -> Iterator[Step]:
    """The start and each higher point, for as long as the caller asks and one can be found.

    `precondition` applies a guess at the inverse of minus the Hessian. No coordinate moves by more
    than `longest` in a step. A value that is not finite marks a point as undefined.
    """
    history: deque[tuple[Array, Array, float]] = deque(maxlen=REMEMBERED)
    (value, gradient), scale = objective(position), 1.0
    while True:
        direction, shares = gradient.copy(), []
        for step, change, product in reversed(history):
            shares.append(np.vdot(step, direction) / product)
            direction -= shares[-1] * change
        direction = scale * precondition(direction)
        for (step, change, product), share in zip(history, reversed(shares), strict=True):
            direction += (share - np.vdot(change, direction) / product) * step
        slope = float(np.vdot(gradient, direction))
        yield Step(position, value, slope / 2)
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
