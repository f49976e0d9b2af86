"""Links for two classes. `z` is the latent value times the label's sign."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, expit, log_expit, log_ndtr, logit, ndtr, ndtri

from mercer.arrays import Array

GRID = np.arange(-64, 65) / 2


class Link(NamedTuple):
    log_density: Callable[[Array], Array]
    derivatives: Callable[[Array], tuple[Array, Array, Array]]  # first, minus second, third
    average: Callable[[Array, Array], Array]  # the probability under a mean and a variance
    inverse: Callable[[Array], Array]

    def both(self, mean: Array, variance: Array) -> Array:
        """Both classes' probabilities, (n, 2), from columns of shape (n, 1)."""
        return np.column_stack(
            [self.average(sign * mean[:, 0], variance[:, 0]) for sign in (-1, 1)]
        )


def _logit_derivatives(z: Array) -> tuple[Array, Array, Array]:
    right, wrong = expit(z), expit(-z)
    curvature = right * wrong
    return wrong, curvature, curvature * (right - wrong)


def _logit_average(mean: Array, variance: Array) -> Array:
    """P(f + e > 0) for a logistic e, by the trapezoid rule over the narrower of f and e."""
    std, out = np.sqrt(variance), np.empty_like(mean)
    wide = std > 1.5
    normal, logistic = np.exp(-((GRID / 2) ** 2) / 2), expit(GRID) * expit(-GRID)
    out[~wide] = expit(mean[~wide, None] + std[~wide, None] * GRID / 2) @ normal / normal.sum()
    out[wide] = ndtr((mean[wide, None] + GRID) / std[wide, None]) @ logistic / logistic.sum()
    return out


def _probit_derivatives(z: Array) -> tuple[Array, Array, Array]:
    hazard = (2 / np.pi) ** 0.5 / erfcx(-z / 2**0.5)
    curvature = np.clip(hazard * (hazard + z), 0, 1)
    return hazard, curvature, curvature * (2 * hazard + z) - hazard


def _probit_average(mean: Array, variance: Array) -> Array:
    return ndtr(mean / np.sqrt(1 + variance))


LINKS = {
    "logit": Link(log_expit, _logit_derivatives, _logit_average, logit),
    "probit": Link(log_ndtr, _probit_derivatives, _probit_average, ndtri),
}
