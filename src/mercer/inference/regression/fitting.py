"""One Gaussian process regression from raw rows: learn it, solve it, and add rows to it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mercer.arrays import Array, Rows, stack_rows
from mercer.engine import device
from mercer.engine.resources import Resources
from mercer.inference.observations import Observations
from mercer.inference.regression import exact, iterative, local
from mercer.inference.regression.learning import Request, learn
from mercer.inference.regression.posterior import Posterior, Problem, Settings
from mercer.kernels import Kernel

METHODS: dict[str, Any] = {"exact": exact, "iterative": iterative, "local": local}
EXACT_ROWS = 4096
ITERATIVE_ROWS = 60_000  # at 10 columns; a product costs about n^2 (columns + 30)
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
        return self.posterior.variance_scale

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
        factor = self.posterior.calibration(X, variance)
        noise = 0.0 if latent else self.new_noise
        return mean + self.posterior.problem.mean, factor * (variance + noise)

    def covariance(self, X: Rows, latent: bool, resources: Resources) -> Array:
        covariance = self.posterior.covariance(X, resources)
        factor = np.sqrt(self.posterior.calibration(X, covariance.diagonal()))
        covariance[np.diag_indices(len(factor))] += 0.0 if latent else self.new_noise
        covariance *= np.outer(factor, factor)
        return covariance


def settling_rows(kernel: Kernel) -> int:
    count = 1 + sum(np.size(value) for value in kernel.free().values())
    return int(np.clip(SETTLED_ROWS_EACH * count, *SETTLED_ROWS))


def choose_method(method: str, X: Rows, copies: int, resources: Resources) -> str:
    """The method for these distinct rows, when `copies` models share the budget."""
    n = X.shape[0]
    width = X.size / n  # stored entries in a row
    needs = {"exact": copies * exact.memory_needed(n), "iterative": iterative.memory_needed(n)}
    fitting = [name for name in METHODS if needs.get(name, 0) <= resources.memory]
    if method != "auto":
        work = f'method="{method}" on {n:,} rows'
        resources.require(needs.get(method, 0), work, f'use method="{fitting[0]}"')
        return method
    if n <= EXACT_ROWS and "exact" in fitting:
        return "exact"
    reach = ITERATIVE_ROWS * (remote.reach if (remote := device.current()) else 1)
    quick = n**2 * (width + 30) <= reach**2 * 40
    return "iterative" if quick and "iterative" in fitting else "local"


def fit(
    requests: list[Request], batch: Batch, method: str, settings: Settings, plain: bool = False
) -> tuple[list[Regression], str]:
    """A regression for each request, on its share of the targets, and the method that ran.

    A `plain` one's variances are not calibrated.
    """
    groups, automatic = batch.split(len(requests), settings.seed), method == "auto"
    method = choose_method(method, groups[0].X, len(groups), settings.resources)
    problems = [_learn(*pair, settings) for pair in zip(requests, groups, strict=True)]
    if (
        automatic
        and method == "iterative"
        and all(_nearly_exact(each, settings) for each in problems)
    ):
        method = "local"
    return [
        _solve(*pair, method, settings, plain) for pair in zip(requests, problems, strict=True)
    ], method


def extend(
    earlier: list[Regression], batch: Batch, method: str, settings: Settings
) -> tuple[list[Regression], str]:
    """The same GPs with more rows."""
    pairs = zip(earlier, batch.split(len(earlier), settings.seed), strict=True)
    groups = [old.posterior.problem.data + new for old, new in pairs]
    if method == "auto" and type(earlier[0].posterior) is local.LocalPosterior:
        method = "local"
    method = choose_method(method, groups[0].X, len(groups), settings.resources)
    return [_extend(*pair, method, settings) for pair in zip(earlier, groups, strict=True)], method


def _learn(request: Request, data: Observations, settings: Settings) -> Problem:
    """Several targets are possible where the request leaves nothing to learn but the mean."""
    first = replace(data, y=data.y[:, :1], scatter=data.scatter[:, :1])
    kernel, noise, mean = learn(request, first, settings.resources, settings.report, settings.seed)
    if request.mean is None and mean == first.mean()[0]:
        return Problem(kernel, noise, data.mean(), data)
    return Problem(kernel, noise, np.full(data.y.shape[1], mean), data)


def _nearly_exact(problem: Problem, settings: Settings) -> bool:
    """Whether neighbours alone predict more finely than the iterative solver could."""
    resolved = iterative.FINEST**2 * problem.data.variance()
    if np.any(problem.noise > resolved):
        return False
    rows = local.last_rows(len(problem.data), local.CHOOSING_ROWS)
    errors, _ = local.Neighbourhoods(problem).leave_out(rows, local.COUNTS[-1:], settings.resources)
    return bool(np.all(np.mean(errors[:, 0] ** 2, axis=0) <= resolved))


def _solve(
    request: Request, problem: Problem, method: str, settings: Settings, plain: bool
) -> Regression:
    data, noise, observed = problem.data, problem.noise, problem.data.counts().sum()
    training_mean = request.mean is None and np.array_equal(problem.mean, data.mean())
    # Among many repeats, leaving out a merged row says little about one new observation.
    calibrate = request.optimize and request.noise is None and observed < 1.25 * len(data)
    calibrate = calibrate and not plain
    posterior = METHODS[method].fit(problem, settings._replace(calibrate=bool(calibrate)))
    # A learned noise is that of a row of average weight; a given one is taken at its word.
    average = data.weight.sum() / observed if request.noise is None else 1.0
    new_noise = noise / average + float(np.median(data.known))
    return Regression(posterior, new_noise, training_mean, len(data) if calibrate else 0)


def _extend(earlier: Regression, data: Observations, method: str, settings: Settings) -> Regression:
    problem = earlier.posterior.problem
    mean = data.mean() if earlier.training_mean else problem.mean
    calibrate = 0 < earlier.calibrated_rows <= 0.8 * len(data)
    posterior = METHODS[method].fit(
        replace(problem, mean=mean, data=data),
        settings._replace(calibrate=calibrate),
        earlier.posterior,
    )
    rows = len(data) if calibrate else earlier.calibrated_rows
    return replace(earlier, posterior=posterior, calibrated_rows=rows)
