"""Regression on inducing inputs: its record, its start, and its passes over all rows."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from mercer.arrays import Array, Rows, dense_like
from mercer.engine.matrix import KernelMatrix
from mercer.engine.queries import FittedRows
from mercer.engine.resources import Resources
from mercer.inference.inducing import bound, learning
from mercer.inference.inducing.basis import Basis, pivots, require_room
from mercer.inference.inducing.bound import Gaussian, Sums
from mercer.inference.observations import Observations
from mercer.inference.propagation.sites import Site
from mercer.inference.regression import robust
from mercer.inference.regression.fitting import Batch, settling_rows
from mercer.inference.regression.learning import LEAST_NOISE, Request, learn
from mercer.inference.regression.posterior import Settings, require_covariance
from mercer.inference.sources import Held, Source
from mercer.kernels import Kernel

METHODS = ("sparse", "sor", "committee")
LEARNING_ROWS = 50_000  # more would hardly move the numbers
STARTING_ROWS, PILOT_ROWS = 20_000, 1000
ROBUST_PASSES = 3


class Plan(NamedTuple):
    request: Request
    method: str
    size: int  # the most inducing inputs
    inducing: Rows | None  # as given
    dof: float | None  # of Student-t noise


@dataclass(frozen=True)
class InducingRegression:
    """It answers as a `Regression` does. Its size does not depend on the rows."""

    kernel: Kernel
    noise: float
    prior_mean: Array  # (1,)
    method: str
    Z: Rows
    site: Site
    constant: float
    new_noise: float

    @cached_property
    def basis(self) -> Basis:
        return Basis.of(self.kernel, self.Z)

    @cached_property
    def fitted(self) -> FittedRows:
        return FittedRows(self.kernel, self.Z)

    @cached_property
    def alpha(self) -> Array:
        return self.basis.W.T @ self.solved[0].mean[:, None]

    @cached_property
    def solved(self) -> tuple[Site, float]:
        return Sums(self.site, self.constant).solved()

    @property
    def log_evidence(self) -> float:
        return self.solved[1]

    @property
    def variance_scale(self) -> float:
        return 1.0

    def is_settled(self, rows: int) -> bool:
        return rows >= settling_rows(self.kernel)

    def mean(self, X: Rows, resources: Resources) -> Array:
        return self.fitted.sums(X, self.alpha, resources) + self.prior_mean

    def moments(self, X: Rows, latent: bool, resources: Resources) -> tuple[Array, Array]:
        mean = self.mean(X, resources)
        variance = self.basis.variance(X, self.solved[0], self.method != "sor", resources)
        return mean, variance + (not latent) * self.new_noise

    def covariance(self, X: Rows, latent: bool, resources: Resources) -> Array:
        m = X.shape[0]
        require_covariance(m, 8 * m * (3 * m + 2 * self.Z.shape[0]), resources)
        Phi = self.basis.features(X)
        V = Phi @ self.solved[0].whitener.T
        covariance = V @ V.T + (not latent) * self.new_noise * np.eye(m)
        if self.method != "sor":
            covariance += KernelMatrix(self.kernel, X, None, resources).dense() - Phi @ Phi.T
        return covariance


def fit(plan: Plan, source: Source, settings: Settings) -> InducingRegression:
    """For rows of one target."""
    require_room(min(plan.size, source.rows), 1, settings.resources)
    weight, total, count = source.total(_totals, 4)
    sample, seed = source.sample(LEARNING_ROWS, settings.seed), settings.seed
    settings.report("starting", f"{min(sample.rows, STARTING_ROWS):,} rows")
    found = sample.sample(STARTING_ROWS, seed).at_once(partial(_start, plan, total / weight, seed))

    def rows_for(model: Gaussian, count: int, draw: int, repeats: float) -> Source:
        nonlocal found
        if plan.dof and model.basis is not found.basis:
            found = _record(model, found.new_noise, _sums(model, sample, found, plan.dof))
        reweigh = robust.Reweigh(found, plan.dof) if plan.dof else None
        return sample.sample(count, seed + draw, partial(_repeated, repeats, reweigh))

    model = learning.learn(plan.request, _gaussian(found), sample.rows, rows_for, settings.report)
    settings.report("summing", f"{source.rows:,} rows")
    # A learned noise is that of a row of average weight; a given one is taken at its word.
    average = weight / count if plan.request.noise is None else 1.0
    new_noise = robust.new_noise(model.noise / average, found.new_noise, plan.dof)
    for _ in range(ROBUST_PASSES if plan.dof else 1):
        found = _record(model, new_noise, _sums(model, source, found, plan.dof))
    return found


def extend(earlier: InducingRegression, source: Source, dof: float | None) -> InducingRegression:
    more = _sums(_gaussian(earlier), source, earlier, dof)
    return replace(
        earlier, site=earlier.site + more.site, constant=earlier.constant + more.constant
    )


def _sums(model: Gaussian, source: Source, last: InducingRegression, dof: float | None) -> Sums:
    """Under Student-t noise the `last` regression weighs the rows."""
    return bound.sums(model, source, robust.Reweigh(last, dof).apply if dof else _as_repeats)


def _repeated(times: float, reweigh: robust.Reweigh | None, rows: Observations) -> Observations:
    rows = reweigh.apply(rows)[0] if reweigh else rows
    parts = {name: times * getattr(rows, name) for name in ("weight", "distinct", "scatter")}
    return replace(rows, **parts)


def _as_repeats(rows: Observations) -> tuple[Observations, float]:
    """The evidence that is reported counts every repeat, as learning does not."""
    return replace(rows, distinct=rows.weight), 0.0


def _gaussian(found: InducingRegression) -> Gaussian:
    return Gaussian(found.basis, found.noise, float(found.prior_mean[0]), found.method)


def _record(model: Gaussian, new_noise: float, sums: Sums) -> InducingRegression:
    kernel, Z, _ = model.basis
    mean = np.array([model.mean])
    found = InducingRegression(kernel, model.noise, mean, model.method, Z, *sums, new_noise)
    vars(found)["basis"] = model.basis
    return found


def _totals(rows: Observations) -> tuple[Any, ...]:
    return rows.weight.sum(), rows.weight @ rows.y[:, 0], rows.distinct @ (rows.weight > 0)


def _start(
    plan: Plan, mean: float, seed: int, data: Observations, resources: Resources
) -> InducingRegression:
    """The numbers of an exact fit to some rows. Its `new_noise` is the usual known noise."""
    request, quiet = plan.request, Settings.quiet(resources)
    rows = None if plan.method == "committee" else PILOT_ROWS
    if np.all(data.distinct == 1):
        data = Observations.merge(data.X, data.y, data.weight, data.known, seed)
    elif len(data) > PILOT_ROWS:
        data = data[np.random.default_rng(seed).permutation(len(data))]
    if plan.dof:
        data = data[:PILOT_ROWS]
        batch = Batch(data.X, data.y, data.weight, data.known)
        problem = robust.fit(request, batch, plan.dof, "auto", quiet)[0].posterior.problem
        kernel, noise, mean, weighted = problem.kernel, problem.noise, problem.mean[0], problem.data
    else:
        (kernel, noise, found), _ = learn(request, data, resources, quiet.report, seed, rows)
        mean, weighted = (
            mean if request.mean is None and found == data.mean()[0] else found,
            data[:1],
        )
    noise = max(
        noise, LEAST_NOISE * float(kernel.diagonal(data.X[:64]).mean()) * (not data.known.all())
    )
    Z = (
        pivots(kernel, data.X, plan.size, seed, resources)
        if plan.inducing is None
        else dense_like(plan.inducing, data.X)
    )
    model = Gaussian(Basis.of(kernel, Z), noise, mean, plan.method)
    return _record(
        model, float(np.median(data.known)), bound.sums(model, Held(weighted, resources))
    )
