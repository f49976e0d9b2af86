"""Regression from each query's nearest rows: no global solve, and a cost linear in n."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mercer.arrays import Array, Rows, is_dense, spans
from mercer.engine.neighbours import Neighbours
from mercer.engine.partition import local_blocks
from mercer.engine.resources import SERIAL, Resources
from mercer.inference.kriging import Conditionals, batch_size, condition
from mercer.inference.regression import exact
from mercer.inference.regression.posterior import (
    CHECKED_ERRORS,
    Posterior,
    Problem,
    Settings,
    require_covariance,
    variance_scale,
)
from mercer.linalg import cholesky

COUNTS = (31, 63, 127, 255)  # with the query, each fills whole vectors
CHOOSING_ROWS, CALIBRATING_ROWS = 384, 3500
UNION_ROWS = 4000  # the most neighbours that a covariance conditions on


class Neighbourhoods:
    """Conditions queries on their nearest training rows."""

    def __init__(self, problem: Problem) -> None:
        self.kernel, self.X = problem.kernel, problem.data.X
        self.y, self.noise = problem.residual(), problem.row_noise()
        self.index = Neighbours(self.kernel.coordinates(self.X))

    def nearest(self, X: Rows, count: int) -> Array:
        return self.index.query(self.kernel.coordinates(X), min(count, len(self.y)))

    def map(
        self,
        read: Callable[[Conditionals], tuple[Array, ...]],
        X: Rows,
        count: int,
        resources: Resources,
        own: Array | None = None,
    ) -> list[Array]:
        """Join what `read` takes from each batch. `own` gives each query a row to leave out."""

        def task(rows: slice) -> list[tuple[Array, ...]]:
            queries = X[rows]
            nearest = self.nearest(queries, count + (own is not None))
            if own is not None:
                others = np.argsort(nearest == own[rows, None], axis=1, kind="stable")[:, :-1]
                nearest = np.take_along_axis(nearest, others, axis=1)
            return [
                read(
                    condition(self.kernel, self.X, self.y, self.noise, queries[part], nearest[part])
                )
                for part in spans(len(nearest), batch_size(count, X.shape[1]))
            ]

        size = self.index.batch_size(resources.memory // (4 * resources.threads))
        results = resources.map(task, spans(X.shape[0], size))
        return [
            np.concatenate(parts) for parts in zip(*(r for rs in results for r in rs), strict=True)
        ]

    def leave_out(self, rows: Array, counts: tuple[int, ...], resources: Resources) -> list[Array]:
        """Errors (rows, counts, targets) and the function's variances (rows, counts)."""

        def read(found: Conditionals) -> tuple[Array, Array]:
            means = np.stack([found.mean(count) for count in counts], axis=1)
            return means, np.stack([found.variance(count) for count in counts], axis=1)

        means, variances = self.map(read, self.X[rows], max(counts), resources, own=rows)
        return [self.y[rows, None] - means, variances]

    def choose_count(self, resources: Resources, for_mean: bool) -> int:
        """The fewest neighbours that do nearly as well as the most."""
        if len(self.y) <= 2000:
            return COUNTS[-1]
        rows = last_rows(len(self.y), CHOOSING_ROWS)
        errors, variances = self.leave_out(rows, COUNTS, resources)
        total = variances + self.noise[rows, None] + 1e-300
        enough = np.log(total / total[:, -1:]).mean(axis=0) < 0.015
        if for_mean:
            changes = ((errors - errors[:, -1:]) ** 2).sum(axis=(0, 2))
            enough &= changes <= 0.01 * (errors[:, -1] ** 2).sum()
        return COUNTS[int(enough.argmax())]


def last_rows(n: int, most: int) -> Array:
    """A random sample, since rows are in random order."""
    return np.arange(max(n - most, 0), n)


@dataclass(frozen=True)
class LocalPosterior(Posterior):
    neighbours: int

    @cached_property
    def neighbourhoods(self) -> Neighbourhoods:
        return Neighbourhoods(self.problem)

    def mean(self, X: Rows, resources: Resources) -> Array:
        return self.moments(X, resources)[0]

    def moments(self, X: Rows, resources: Resources) -> tuple[Array, Array]:
        mean, variance = self.neighbourhoods.map(
            lambda found: (found.mean(), found.variance()), X, self.neighbours, resources
        )
        return mean, variance

    def covariance(self, X: Rows, resources: Resources) -> Array:
        """Correlations given all the queries' neighbours together, and each query's variance."""
        m, problem = X.shape[0], self.problem
        require_covariance(m, 32 * m**2, resources)
        parts = spans(m, self.neighbourhoods.index.batch_size(resources.memory // 4))
        nearest = np.vstack(
            [self.neighbourhoods.nearest(X[rows], self.neighbours) for rows in parts]
        )
        rows, first_seen = np.unique(nearest.T, return_index=True)
        most = min(UNION_ROWS, int((resources.memory / 40) ** 0.5))
        union = _restricted(problem, rows[np.argsort(first_seen)[:most]])
        covariance = exact.fit(union, Settings.quiet(resources)).covariance(X, resources)
        variance = self.moments(X, resources)[1]
        floor = 1e-12 * problem.kernel.diagonal(X) + 1e-300
        factor = np.sqrt(variance / (covariance.diagonal() + floor))
        covariance *= np.outer(factor, factor)
        cholesky.diagonal(covariance)[:] = variance
        return covariance


def memory_needed(X: Rows) -> int:
    """The rows again, in length scales, and some numbers for each."""
    return X.size * (8 if is_dense(X) else 12) + 80 * X.shape[0]


def fit(problem: Problem, settings: Settings, earlier: Posterior | None = None) -> LocalPosterior:
    evidence, near = estimate_evidence(problem, settings), Neighbourhoods(problem)
    posterior = LocalPosterior(problem, evidence, *assess(near, len(near.y), settings, earlier))
    vars(posterior)["neighbourhoods"] = near
    return posterior


def assess(
    near: Neighbourhoods, unseen: int, settings: Settings, earlier: Posterior | None
) -> tuple[float, int]:
    """The variance's scale and the neighbours, from the last `unseen` rows."""
    resources, n = settings.resources, len(near.y)
    settings.report("finding neighbours", f"{n:,} rows")
    scale = earlier.variance_scale if earlier else 1.0
    if isinstance(earlier, LocalPosterior) and not settings.calibrate:
        count = earlier.neighbours
    else:
        count = near.choose_count(resources, for_mean=True)
    if settings.calibrate and unseen >= CHECKED_ERRORS:
        rows = last_rows(n, min(CALIBRATING_ROWS, unseen))
        errors, variances = near.leave_out(rows, (count,), resources)
        scale = variance_scale(errors[:, 0] / np.sqrt(variances + near.noise[rows, None]))
    return scale, count


def estimate_evidence(problem: Problem, settings: Settings) -> float:
    """The evidence of a few local blocks, scaled to all rows."""
    points = problem.kernel.coordinates(problem.data.X)
    blocks = local_blocks(points, 512, 16, np.random.default_rng(settings.seed))
    fits = settings.resources.map(
        lambda rows: exact.fit(_restricted(problem, rows), Settings.quiet(SERIAL)).log_evidence,
        blocks,
    )
    return sum(fits) * len(problem.data) / sum(map(len, blocks))


def _restricted(problem: Problem, rows: Array) -> Problem:
    return Problem(problem.kernel, problem.noise, problem.mean, problem.data[rows])
