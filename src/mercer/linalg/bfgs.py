"""BFGS on many small problems at once, each with its own steps and its own end."""

from collections.abc import Callable

import numpy as np

from mercer.arrays import Array

MOST_STEPS, LEAST_GAIN = 40, 1e-3


def descend_each(
    objective: Callable[[Array, Array], tuple[Array, Array]], start: Array, inverse: Array
) -> Array:
    """Minimise from each row of `start`, with a guess at each inverse Hessian, which is used up.

    `objective(points, rows)` gives the values, in nats, and the gradients of those problems.
    """
    X, rows, eye = start.copy(), np.arange(len(start)), np.eye(start.shape[1])
    (value, gradient), length = objective(X, rows), np.ones(len(X))
    for _ in range(MOST_STEPS):
        step = -length[rows, None] * np.matvec(inverse[rows], gradient[rows])
        going = np.vecdot(step, gradient[rows]) < -LEAST_GAIN
        if len(rows := rows[going]) == 0:
            break
        step = step[going]
        lower, there = objective(X[rows] + step, rows)
        change, better = there - gradient[rows], lower < value[rows]
        bend = np.vecdot(step, change)[:, None, None]
        share = np.divide(step[:, :, None], bend, out=0 * step[:, :, None], where=bend > 1e-12)
        turn = eye - share * change[:, None]
        inverse[rows] = turn @ inverse[rows] @ turn.mT + share * step[:, None]
        length[rows], taken = np.where(better, 1, length[rows] / 2), rows[better]
        X[taken] += step[better]
        value[taken], gradient[taken] = lower[better], there[better]
    return X
