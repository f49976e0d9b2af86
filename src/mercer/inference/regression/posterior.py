"""What every regression method returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mercer.arrays import Array, Rows
from mercer.engine.queries import FittedRows
from mercer.engine.resources import Resources
from mercer.inference.observations import Observations
from mercer.inference.progress import Report, silent
from mercer.kernels import Kernel

COVERAGE, NORMAL_QUANTILE = 0.95, 1.959964
CHECKED_ERRORS = 300  # fewer say too little about their coverage


@dataclass(frozen=True)
class Problem:
    """A GP with all its numbers settled, and its data. Its targets share the kernel and noise."""

    kernel: Kernel
    noise: float  # of a row of weight 1
    mean: Array  # (targets,)
    data: Observations

    @cached_property
    def fitted(self) -> FittedRows:
        return FittedRows(self.kernel, self.data.X)

    def residual(self) -> Array:
        return self.data.y - self.mean

    def row_noise(self) -> Array:
        return self.data.noise(self.noise)


class Settings(NamedTuple):
    resources: Resources
    report: Report
    seed: int
    tol: float
    calibrate: bool  # whether leave-one-out errors may rescale the variance

    @classmethod
    def quiet(cls, resources: Resources) -> "Settings":
        """For an exact solve that is a step of other work."""
        return cls(resources, silent, seed=0, tol=0.0, calibrate=False)


@dataclass(frozen=True)
class Posterior:
    """A record of arrays. Its fields are all that a model file stores; the rest is cached."""

    problem: Problem
    log_evidence: float  # of the merged rows
    variance_scale: float

    def mean(self, X: Rows, resources: Resources) -> Array:
        """(m, targets), less the prior mean."""
        raise NotImplementedError

    def moments(self, X: Rows, resources: Resources) -> tuple[Array, Array]:
        """The mean, and the variance of the function before calibration, (m,)."""
        raise NotImplementedError

    def covariance(self, X: Rows, resources: Resources) -> Array:
        """The function's covariance before calibration. Its diagonal is the variance."""
        raise NotImplementedError


def require_covariance(rows: int, size: float, resources: Resources) -> None:
    resources.require(size, f"the covariance of {rows:,} rows", "ask for fewer rows at a time")


def variance_scale(scores: Array) -> float:
    """The factor that makes 95% intervals cover 95% of standardised leave-one-out errors.

    It is 1 unless their coverage differs from 95% by more than chance explains.
    """
    errors = np.abs(scores).ravel()
    chance = 2.5 * np.sqrt(COVERAGE * (1 - COVERAGE) / max(len(errors), 1))
    if len(errors) < CHECKED_ERRORS or abs(np.mean(errors < NORMAL_QUANTILE) - COVERAGE) < chance:
        return 1.0
    return float(np.clip((np.quantile(errors, COVERAGE) / NORMAL_QUANTILE) ** 2, 0.1, 10))


def widening(parameters: float, observations: float) -> float:
    """The factor on variances for parameters that were learned.

    Each biases the noise down, errs itself, and hides that error from the variance. The constant
    gave the best predictive densities on 15 tables of 12 to 400 rows.
    """
    return float(1 + 4 * parameters / observations)
