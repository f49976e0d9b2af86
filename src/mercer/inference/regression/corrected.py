"""The exact mean on the leading rows, corrected by each query's neighbours among all rows.

For any alpha the GP's mean is k'alpha + k'C^-1 (y - C alpha). Neighbours stand in for C^-1 in the
second term, and so only have to find what the first has left.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mercer.arrays import Array, Rows
from mercer.engine.queries import FittedRows
from mercer.engine.resources import Resources
from mercer.inference.regression import iterative, local
from mercer.inference.regression.local import LocalPosterior, Neighbourhoods
from mercer.inference.regression.posterior import Posterior, Problem, Settings

SLACK = 5  # on tol: the neighbours also take up what the solver leaves


@dataclass(frozen=True)
class CorrectedPosterior(LocalPosterior):
    alpha: Array  # of the leading rows
    explained: Array  # K alpha, at every row

    @cached_property
    def neighbourhoods(self) -> Neighbourhoods:
        return _on_the_rest(self.problem, self.alpha, self.explained)

    @cached_property
    def solved(self) -> FittedRows:
        return _leading(self.problem, self.alpha)

    def moments(self, X: Rows, resources: Resources) -> tuple[Array, Array]:
        mean, variance = super().moments(X, resources)
        return mean + self.solved.sums(X, self.alpha, resources), variance


def fit(rows: int, problem: Problem, settings: Settings) -> CorrectedPosterior:
    """With so many `rows` solved exactly."""
    rough = settings._replace(tol=SLACK * settings.tol, calibrate=False)
    alpha = iterative.fit(replace(problem, data=problem.data[:rows]), rough).alpha
    return _corrected(problem, alpha, alpha[:0], settings, None)


def extend(
    problem: Problem, settings: Settings, earlier: CorrectedPosterior | iterative.IterativePosterior
) -> CorrectedPosterior:
    """New rows join the neighbours, and the exact part stays as it is."""
    known = getattr(earlier, "explained", earlier.alpha[:0])
    return _corrected(problem, earlier.alpha, known, settings, earlier)


def _corrected(
    problem: Problem, alpha: Array, known: Array, settings: Settings, earlier: Posterior | None
) -> CorrectedPosterior:
    more = _leading(problem, alpha).sums(problem.data.X[len(known) :], alpha, settings.resources)
    explained, evidence = np.vstack([known, more]), local.estimate_evidence(problem, settings)
    near, unseen = _on_the_rest(problem, alpha, explained), len(explained) - len(alpha)
    found = CorrectedPosterior(
        problem, evidence, *local.assess(near, unseen, settings, earlier), alpha, explained
    )
    vars(found)["neighbourhoods"] = near
    return found


def _leading(problem: Problem, alpha: Array) -> FittedRows:
    return FittedRows(problem.kernel, problem.data.X[: len(alpha)])


def _on_the_rest(problem: Problem, alpha: Array, explained: Array) -> Neighbourhoods:
    near = Neighbourhoods(problem)
    near.y -= explained
    near.y[: len(alpha)] -= near.noise[: len(alpha), None] * alpha
    return near
