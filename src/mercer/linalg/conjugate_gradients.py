"""Preconditioned conjugate gradients, for several right-hand sides in one pass over the matrix."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mercer.arrays import Array

Operator = Callable[[Array], Array]


class Solution(NamedTuple):
    x: Array
    residual: Array  # root mean square, per column


def conjugate_gradients(
    multiply: Operator,
    precondition: Operator,
    B: Array,
    goal: Array,
    start: Array | None = None,
    report: Callable[[Array], bool] = lambda residual: False,
    most_steps: int = 500,
) -> Solution:
    """Solve A x = B until each column's RMS residual is under `goal`, or `report` says to stop.

    CG's residual rises and falls, so the result is the running combination of iterates with the
    least residual (Zhou and Walker's minimal residual smoothing, 1994).
    """
    x = np.zeros(B.shape) if start is None else start.copy()
    residual = B.copy() if start is None else B - multiply(x)
    best, least = x.copy(), residual.copy()
    direction = image = np.zeros(B.shape)
    curvature = np.zeros(B.shape[1])
    for steps in range(most_steps + 1):
        size = np.sqrt(np.mean(least**2, axis=0))
        if np.all(size <= goal) or steps == most_steps or (steps and report(size)):
            break
        preconditioned = precondition(residual)
        # Conjugating explicitly tolerates rounding in the preconditioner (Notay, 2000).
        direction = preconditioned - _ratio(_dot(preconditioned, image), curvature) * direction
        image = multiply(direction)
        curvature = _dot(direction, image)
        length = _ratio(_dot(direction, residual), curvature)
        x += length * direction
        residual -= length * image
        change = residual - least
        share = _ratio(-_dot(least, change), _dot(change, change))
        best += share * (x - best)
        least += share * change
    return Solution(best, size)


def _ratio(top: Array, bottom: Array) -> Array:
    """0 for a column that has nothing left to solve."""
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)


def _dot(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->j", left, right)
