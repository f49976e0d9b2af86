"""Predictive distributions, and scores of them and of class probabilities."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from mercer.arrays import Array

CALIBRATION_BINS, LARGEST_LOG = 15, 230.0


class Predictive(NamedTuple):
    """Normal distributions, or with `log` those whose logarithms are normal."""

    center: Array
    spread: Array
    log: bool = False

    @property
    def mean(self) -> Array:
        return _bounded_exp(self.center + self.spread**2 / 2) if self.log else self.center

    @property
    def std(self) -> Array:
        if not self.log:
            return self.spread
        return self.mean * np.sqrt(np.expm1(np.minimum(self.spread**2, LARGEST_LOG)))

    def interval(self, level: float) -> tuple[Array, Array]:
        reach = ndtri(0.5 + level / 2) * self.spread
        lower, upper = self.center - reach, self.center + reach
        return (_bounded_exp(lower), _bounded_exp(upper)) if self.log else (lower, upper)

    def columns(self, level: float) -> dict[str, Array]:
        lower, upper = self.interval(level)
        return {"prediction": self.mean, "std": self.std, "lower": lower, "upper": upper}

    def log_density(self, y: Array) -> Array:
        value = np.log(np.maximum(y, 1e-300)) if self.log else y
        squares = ((value - self.center) / self.spread) ** 2
        return -(np.log(2 * np.pi * self.spread**2) + squares) / 2 - self.log * value

    def at(self, index: Any) -> "Predictive":
        return Predictive(self.center[index], self.spread[index], self.log)


def _bounded_exp(values: Array) -> Array:
    return np.exp(np.minimum(values, LARGEST_LOG))


def interval(mean: Array, std: Array, level: float) -> tuple[Array, Array]:
    return Predictive(mean, std).interval(level)


def regression_scores(
    y: Array, center: Array, spread: Array, log: bool = False
) -> dict[str, float]:
    """NLPD is the mean negative log predictive density; lower is better."""
    found = Predictive(center, spread, log)
    (lower, upper), squares = found.interval(0.95), np.mean((y - found.mean) ** 2)
    return {
        "RMSE": float(np.sqrt(squares)),
        "MAE": float(np.mean(np.abs(y - found.mean))),
        "R2": float(1 - squares / np.var(y)) if np.ptp(y) else np.nan,
        "NLPD": float(-np.mean(found.log_density(y))),
        "95% coverage": float(np.mean((lower <= y) & (y <= upper))),
    }


def classification_scores(label: Array, probabilities: Array) -> dict[str, float]:
    """`label` indexes the columns. The calibration error is the mean gap between the predicted
    class's probability and its rate of being right, over equal bins of that probability.
    """
    given = np.maximum(probabilities[np.arange(len(label)), label], np.finfo(float).eps)
    return {
        "accuracy": float(np.mean(probabilities.argmax(axis=1) == label)),
        "log loss": float(-np.log(given).mean()),
        "calibration error": float(
            np.abs(calibration_gaps(label, probabilities)).sum() / len(label)
        ),
    }


def calibration_gaps(label: Array, probabilities: Array) -> Array:
    """In each bin, the predicted classes' summed probability less the number that are right."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == label
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return np.bincount(bins, confidence - right, CALIBRATION_BINS)


def brief(score: float) -> str:
    return f"{score:,.0f}" if 1000 <= abs(score) < 1e12 else f"{score + 0:.3g}"
