"""Maximise the variational bound on the evidence, over any form of the posterior."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from mercer.arrays import Array
from mercer.engine.resources import Resources
from mercer.inference.classification.forms import Form
from mercer.inference.classification.labelled import Labelled
from mercer.inference.classification.posterior import Task
from mercer.likelihoods import softmax
from mercer.likelihoods.softmax import Bound

LEAST_SITE, LARGEST_SITE = 1e-10, 1e3
DAMPING, MEAN_STEPS, MOST_SWEEPS = 0.8, 20, 300
THINNING = 0.03


class State(NamedTuple):
    form: Form
    x: Array  # the mean's coefficients
    latent: Array  # the mean at the rows, less the prior mean
    rows: Bound
    value: float  # the bound


class Ascent(NamedTuple):
    data: Labelled
    mean: Array  # of the prior, (latents,)
    tolerance: float  # in nats
    resources: Resources
    report: Callable[[float], bool] = lambda value: False

    @classmethod
    def solving(cls, task: Task) -> Self:
        """The last solve, which reports its sweeps."""

        def report(value: float) -> bool:
            return task.report("solving", f"{len(task.data):,} rows, bound {value:.6g}")

        tolerance = task.options.tol * len(task.data) / 30
        return cls(task.data, task.mean, tolerance, task.resources, report)

    @classmethod
    def learning(cls, task: Task) -> Self:
        """A solve whose gradient is wanted."""
        return cls(task.data, task.mean, 5e-5 * len(task.data), task.resources)

    def run(
        self, build: Callable[[Array], Form], prior: Array, full: bool, start: State | None = None
    ) -> State:
        """Alternate damped steps on the sites with steps on the mean.

        `prior` is the kernel's diagonal. `start` may come from another kernel or other inducing
        points.
        """
        C = self.data.classes
        # The sites of a posterior that equals the prior
        d = self.data.weight / (C * (0.5 + np.sqrt(0.25 + prior / C)))
        sites = np.multiply.outer(d, np.eye(C) - 1 / C if full else np.ones(self.data.latents))
        best, damping = self._carry(build(start.form.sites if start else sites), start), DAMPING
        for _ in range(MOST_SWEEPS):
            if self.report(best.value):
                break
            sites = best.form.sites + damping * (self.target(best) - best.form.sites)
            form = build(_thinned(sites, best.form.variances) if best.form.thin else sites)
            new = self._climb(self._state(form, best.x, best.latent, best.rows))
            gain = new.value - best.value
            best, damping = (new, damping) if gain > 0 else (best, damping / 2)
            if abs(gain) < self.tolerance or damping < 0.02:
                break
        return best

    def target(self, state: State) -> Array:
        sites = state.form.target(state.rows)
        return self.data.weighted(
            sites if sites.ndim == 3 else sites.clip(LEAST_SITE, LARGEST_SITE)
        )

    def _carry(self, form: Form, start: State | None) -> State:
        """The mean that the earlier rows' Gaussian messages give under this form."""
        pull = np.zeros((len(self.data), self.data.latents))
        if start is not None:
            pull = self.data.residual(start.rows.g) + form.precise(start.latent)
        x = form.direction(pull, 0.0)
        return self._climb(self._state(form, x, form.latent(x), start and start.rows))

    def _state(self, form: Form, x: Array, latent: Array, near: Bound | None) -> State:
        tol = 0.02 * self.tolerance / self.data.weight.sum()
        rows = softmax.bound(
            self.mean + latent, form.variances, near and near.log_g, tol, self.resources
        )
        value = self.data.total(rows.h) - form.inner(x, x, latent) / 2 - form.complexity
        return State(form, x, latent, rows, float(value))

    def _climb(self, state: State) -> State:
        """Polak-Ribiere steps on the mean, preconditioned by the covariance."""
        form, step, earlier, began = state.form, 1.0, None, state.value
        for _ in range(MEAN_STEPS):
            residual = self.data.residual(state.rows.g)
            direction = form.direction(residual, state.x)
            if direction.shape[1] > 1 and form.variances.ndim == 2:
                direction -= direction.mean(axis=1, keepdims=True)
            change = form.latent(direction)
            size = slope = _slope(state, residual, direction, change)
            # While the sites are still far off, an exact mean is wasted.
            if not size > max(self.tolerance / 4, (state.value - began) / 300):
                break
            if earlier is not None:
                old, old_residual, old_size, *path = earlier
                share = max(size - _slope(old, old_residual, direction, change), 0) / old_size
                turned = direction + share * path[0], change + share * path[1]
                if (steeper := _slope(state, residual, *turned)) > 0:
                    (direction, change), slope = turned, steeper
            earlier = state, residual, size, direction, change
            for _ in range(12):
                x, latent = state.x + step * direction, state.latent + step * change
                new = self._state(form, x, latent, state.rows)
                left = _slope(new, self.data.residual(new.rows.g), direction, change)
                # The secant's root is where this line peaks, and a guess for the next line.
                step *= np.clip(slope / max(slope - left, 1e-9 * slope), 0.1, 3)
                if new.value >= state.value:
                    state = new
                    break
            else:
                break
        return state


def _slope(state: State, residual: Array, direction: Array, change: Array) -> float:
    return float(np.vdot(residual, change)) - state.form.inner(state.x, direction, change)


def _thinned(sites: Array, variances: Array) -> Array:
    """Zeros for the least sites, which together have a small share of each latent's effect."""
    effect = sites * variances
    ordered = np.sort(effect, axis=0)
    totals = np.cumsum(ordered, axis=0)
    least = np.take_along_axis(ordered, np.argmax(totals >= THINNING * totals[-1], axis=0)[None], 0)
    return np.where(effect < np.minimum(least, 0.03), 0, sites)
