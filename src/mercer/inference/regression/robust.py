"""Regression under Student-t noise, by Gaussian fits whose rows are weighted anew each time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mercer.arrays import Array, spans
from mercer.engine.neighbours import Neighbours
from mercer.engine.resources import SERIAL, Resources
from mercer.inference import widths
from mercer.inference.observations import Observations
from mercer.inference.regression import fitting
from mercer.inference.regression.fitting import Batch, Regression
from mercer.inference.regression.learning import Request
from mercer.inference.regression.posterior import Settings
from mercer.kernels import RBF
from mercer.likelihoods import student

NEIGHBOURS, SEARCHED_ROWS = 7, 5000
MOST_ROUNDS, SETTLED = 8, 0.03  # the mean change of a log weight


@dataclass(frozen=True)
class Reweigh:
    """Weighs rows by a model that has not learned them, or on which each has little effect."""

    model: Any
    dof: float

    def apply(
        self, rows: Observations, resources: Resources = SERIAL
    ) -> tuple[Observations, float]:
        """The rows, and their share of `student.shift`."""
        mean, variance = self.model.moments(rows.X, True, resources)
        scale = _scale(self.model.noise, rows.weight, rows.known)
        weight = student.weights(rows.y[:, 0] - mean[:, 0], variance, scale, self.dof)
        shift = student.shift(weight[rows.weight > 0], self.dof)
        return replace(rows, weight=rows.weight * weight), shift


def fit(
    request: Request, batch: Batch, dof: float, method: str, settings: Settings
) -> tuple[Regression, str, float]:
    """For one target: the regression, the method that ran, and the shift of its evidence."""
    batch = Batch(*(part[np.flatnonzero(batch.weight)] for part in batch))
    weight, y = _first_weights(batch, dof, settings), batch.y[:, 0]
    for _ in range(MOST_ROUNDS):
        used = weight
        weighted = batch._replace(weight=batch.weight * used)
        (found,), ran = fitting.fit([request], weighted, method, settings, plain=True)
        mean, variance = found.moments(batch.X, True, settings.resources)
        scale = _scale(found.noise, batch.weight, batch.known)
        # Take each row's own pull out of its prediction.
        left = np.maximum(1 - variance * used / scale, 1e-6)
        weight = student.weights((y - mean[:, 0]) / left, variance / left, scale, dof)
        if np.abs(np.log(weight / used)).mean() < SETTLED > np.log(used / weight).max() / 30:
            break
    noise = found.noise / (batch.weight.mean() if request.noise is None else 1.0)
    found = replace(found, new_noise=new_noise(noise, float(np.median(batch.known)), dof))
    return found, ran, evidence_shift(found.noise, weighted, student.shift(used, dof))


def extend(
    earlier: Regression, batch: Batch, dof: float, method: str, settings: Settings
) -> tuple[Regression, str, float]:
    rows, shift = Reweigh(earlier, dof).apply(Observations.unmerged(*batch), settings.resources)
    batch = batch._replace(weight=rows.weight)
    (found,), ran = fitting.extend([earlier], batch, method, settings)
    return found, ran, evidence_shift(found.noise, batch, shift)


def new_noise(noise: float, known: float, dof: float | None) -> float:
    """The variance of a new observation's noise."""
    return (noise + known) * (dof / (dof - 2) if dof else 1)


def evidence_shift(noise: float, batch: Batch, shift: float) -> float:
    """A Gaussian regression's evidence counts a weight as repeats, and here it is a precision."""
    logs = np.log(2 * np.pi * np.maximum(noise + batch.known, 1e-300))
    return shift + float((batch.weight - (batch.weight > 0)) @ logs) / 2


def _scale(noise: float, weight: Array, known: Array) -> Array:
    return np.maximum(noise + known, 1e-150) / np.maximum(weight, 1e-150)


def _first_weights(batch: Batch, dof: float, settings: Settings) -> Array:
    """From each target's distance to the median of its neighbours'. No outlier can spoil that."""
    points, y = widths.resolve(RBF(), batch.X, None, 0).coordinates(batch.X), batch.y[:, 0]
    known = np.random.default_rng(settings.seed).permutation(len(y))[:SEARCHED_ROWS]
    search, count = Neighbours(points[known]), min(NEIGHBOURS, len(known))
    medians = settings.resources.map(
        lambda rows: np.median(y[known[search.query(points[rows], count)]], axis=1),
        spans(len(y), 128),
    )
    errors = np.abs(y - np.concatenate(list(medians)))
    usual = np.quantile(errors[errors > 0], 0.7) if errors.any() else 1.0
    return (dof + 1) / (dof + np.minimum(errors / (2 * usual), 1e50) ** 2)
