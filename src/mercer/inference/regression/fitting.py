"""One Gaussian process regression from raw rows: learn it, solve it, and add rows to it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mercer.arrays import Array, Rows, stack_rows
from mercer.engine.resources import Resources
from mercer.inference.observations import Observations
from mercer.inference.regression import choice
from mercer.inference.regression.learning import Request, learn
from mercer.inference.regression.posterior import Posterior, Problem, Settings, widening
from mercer.kernels import Kernel

SETTLED_ROWS_EACH, SETTLED_ROWS = 50, (200, 2000)  # for each parameter, and the limits in all


class Batch(NamedTuple):
    """Rows as they were given."""

    X: Rows
    y: Array  # (n, targets)
    weight: Array
    known: Array  # noise variances

    def join(self, other: "Batch") -> "Batch":
        return Batch(*(stack_rows(list(pair)) for pair in zip(self, other, strict=True)))

    def split(self, groups: int, seed: int) -> list[Observations]:
        """Merged rows for each of these equal groups of targets."""
        columns = np.hsplit(self.y, groups)
        return [Observations.merge(self.X, y, self.weight, self.known, seed) for y in columns]


@dataclass(frozen=True)
class Regression:
    posterior: Posterior
    new_noise: float  # the noise variance of a new observation
    training_mean: bool  # whether the prior mean follows the rows seen
    calibrated_rows: int  # how many rows the variance was last calibrated on; 0 for never
    widening: float = 1.0  # of variances, for the errors in what was learned

    @property
    def kernel(self) -> Kernel:
        return self.posterior.problem.kernel

    @property
    def noise(self) -> float:
        return self.posterior.problem.noise

    @property
    def prior_mean(self) -> Array:
        return self.posterior.problem.mean

    @property
    def variance_scale(self) -> float:
        return self.posterior.variance_scale * self.widening

    @property
    def log_evidence(self) -> float:
        problem = self.posterior.problem
        return self.posterior.log_evidence + problem.data.merged_evidence(problem.noise)

    def is_settled(self, rows: int) -> bool:
        """Whether it saw enough to keep its parameters, given its number of rows with repeats."""
        return max(len(self.posterior.problem.data), rows / 20) >= settling_rows(self.kernel)

    def mean(self, X: Rows, resources: Resources) -> Array:
        return self.posterior.mean(X, resources) + self.posterior.problem.mean

    def moments(self, X: Rows, latent: bool, resources: Resources) -> tuple[Array, Array]:
        mean, variance = self.posterior.moments(X, resources)
        factor = self._calibration(X, variance)
        noise = 0.0 if latent else self.new_noise
        return mean + self.posterior.problem.mean, factor * (variance + noise)

    def covariance(self, X: Rows, latent: bool, resources: Resources) -> Array:
        covariance = self.posterior.covariance(X, resources)
        factor = np.sqrt(self._calibration(X, covariance.diagonal()))
        covariance[np.diag_indices(len(factor))] += 0.0 if latent else self.new_noise
        covariance *= np.outer(factor, factor)
        return covariance

    def _calibration(self, X: Rows, variance: Array) -> Array:
        """The factor on each variance. It fades to 1 far from the data that it was measured on."""
        unexplained = variance / np.maximum(self.kernel.diagonal(X), 1e-300)
        return self.variance_scale + (1 - self.variance_scale) * np.minimum(unexplained, 1) ** 4


def settling_rows(kernel: Kernel) -> int:
    count = 1 + sum(np.size(value) for value in kernel.free().values())
    return int(np.clip(SETTLED_ROWS_EACH * count, *SETTLED_ROWS))


def fit(
    requests: list[Request], batch: Batch, method: str, settings: Settings, plain: bool = False
) -> tuple[list[Regression], str]:
    """A regression for each request, on its share of the targets, and the method that ran.

    A `plain` one's variances are not calibrated.
    """
    groups = batch.split(len(requests), settings.seed)
    sized = choice.by_size(method, groups[0].X, len(groups), settings.resources)
    learned = [_learn(*pair, settings) for pair in zip(requests, groups, strict=True)]
    method, solver = choice.by_kernel(method, sized, [p for p, _ in learned], settings.resources)
    pairs = zip(requests, learned, strict=True)
    return [_solve(request, *each, solver, settings, plain) for request, each in pairs], method


def extend(
    earlier: list[Regression], batch: Batch, method: str, settings: Settings
) -> tuple[list[Regression], str]:
    """The same GPs with more rows."""
    pairs = zip(earlier, batch.split(len(earlier), settings.seed), strict=True)
    groups = [old.posterior.problem.data + new for old, new in pairs]
    posteriors = [old.posterior for old in earlier]
    method, solver = choice.going_on(method, groups[0].X, posteriors, settings.resources)
    return [_extend(*pair, solver, settings) for pair in zip(earlier, groups, strict=True)], method


def _learn(request: Request, data: Observations, settings: Settings) -> tuple[Problem, float]:
    """Several targets are possible where the request leaves nothing to learn but the mean."""
    first = replace(data, y=data.y[:, :1], scatter=data.scatter[:, :1])
    model, freedom = learn(request, first, settings.resources, settings.report, settings.seed)
    follows = request.mean is None and model.mean == first.mean()[0]
    mean = data.mean() if follows else np.full(data.y.shape[1], model.mean)
    return Problem(model.kernel, model.noise, mean, data), freedom


def _solve(
    request: Request,
    problem: Problem,
    freedom: float,
    solver: choice.Solver,
    settings: Settings,
    plain: bool,
) -> Regression:
    data, noise, observed = problem.data, problem.noise, problem.data.counts().sum()
    training_mean = request.mean is None and np.array_equal(problem.mean, data.mean())
    learned = request.optimize and request.noise is None
    # Among many repeats, leaving out a merged row says little about one new observation.
    calibrate = learned and observed < 1.25 * len(data) and not plain
    posterior = solver(problem, settings._replace(calibrate=bool(calibrate)))
    # A learned noise is that of a row of average weight; a given one is taken at its word.
    average = data.weight.sum() / observed if request.noise is None else 1.0
    new_noise = noise / average + float(np.median(data.known))
    factor = widening(learned * freedom, observed)
    return Regression(posterior, new_noise, training_mean, len(data) if calibrate else 0, factor)


def _extend(earlier: Regression, data: Observations, solver: Any, settings: Settings) -> Regression:
    problem = earlier.posterior.problem
    mean = data.mean() if earlier.training_mean else problem.mean
    calibrate = 0 < earlier.calibrated_rows <= 0.8 * len(data)
    posterior = solver(
        replace(problem, mean=mean, data=data),
        settings._replace(calibrate=calibrate),
        earlier.posterior,
    )
    rows = len(data) if calibrate else earlier.calibrated_rows
    return replace(earlier, posterior=posterior, calibrated_rows=rows)
