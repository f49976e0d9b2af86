"""Intervals, and scores of Gaussian predictions and of class probabilities."""

import numpy as np
from scipy.special import ndtri
from sklearn.metrics import r2_score

from mercer.arrays import Array

CALIBRATION_BINS = 15


def interval(mean: Array, std: Array, level: float) -> tuple[Array, Array]:
    reach = ndtri(0.5 + level / 2) * std
    return mean - reach, mean + reach


def regression_scores(y: Array, mean: Array, std: Array) -> dict[str, float]:
    """NLPD is the mean negative log predictive density; lower is better."""
    lower, upper = interval(mean, std, 0.95)
    return {
        "RMSE": float(np.sqrt(np.mean((y - mean) ** 2))),
        "MAE": float(np.mean(np.abs(y - mean))),
        "R2": float(r2_score(y, mean)) if len(y) > 1 else np.nan,
        "NLPD": float(np.mean(np.log(2 * np.pi * std**2) + ((y - mean) / std) ** 2) / 2),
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
