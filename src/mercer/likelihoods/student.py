"""Student-t noise as a Gaussian whose precision each row scales by a weight of its own."""

import numpy as np
from scipy.special import gammaln

from mercer.arrays import Array


def weights(error: Array, variance: Array, scale: Array, dof: float) -> Array:
    """The weights' expectations, given the other rows' prediction with this error and variance.

    `scale` is the noise's squared scale. The iteration starts where the error is the function's,
    if that is plausible, so that a true peak is not taken for an outlier.
    """
    weight = (dof + 1) / (dof + error**2 / (scale + variance))
    for _ in range(20):
        share = scale / (scale + weight * variance)
        weight = (dof + 1) / (dof + (error**2 * share**2 + variance * share) / scale)
    return np.maximum(weight, 1e-300)


def shift(weight: Array, dof: float) -> float:
    """What makes a bound on the evidence of log N(error; 0, scale) with weighted squares."""
    a = (dof + 1) / 2
    constant = gammaln(a) - gammaln(dof / 2) + dof / 2 * np.log(dof / 2) + a * (1 - np.log(a))
    return float(np.sum(constant + a * np.log(weight) - dof / 2 * weight))
