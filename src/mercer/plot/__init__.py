"""Figures that show how far to trust a model. They need the `plot` extra.

Each function takes a fitted estimator or pipeline and rows that it has not seen, draws on `ax` or
on a new figure, and returns the axes.
"""

from typing import Any

import numpy as np

from mercer.estimators.labels import class_positions
from mercer.estimators.predictor import Predictor
from mercer.plot import classes, columns, numbers
from mercer.plot.canvas import canvas

__all__ = [
    "calibration",
    "confusion",
    "effect",
    "embedding",
    "forecast",
    "predictions",
    "relevance",
]


def predictions(model: Any, X: Any, y: Any, ax: Any = None) -> Any:
    """A regression's predictions against the actual values, with 95% intervals."""
    with canvas(ax) as ax:
        numbers.predictions(ax, *_regressed(model, X, y))
    return ax


def calibration(model: Any, X: Any, y: Any, ax: Any = None) -> Any:
    """How often intervals hold, or the predicted class is right, against what the model claims."""
    with canvas(ax) as ax:
        if Predictor(model).classifies:
            classes.calibration(ax, *_classified(model, X, y)[:2])
        else:
            numbers.calibration(ax, *_regressed(model, X, y))
    return ax


def confusion(model: Any, X: Any, y: Any, ax: Any = None) -> Any:
    """The counts of each true class that are predicted as each."""
    with canvas(ax) as ax:
        classes.confusion(ax, *_classified(model, X, y))
    return ax


def relevance(model: Any, X: Any, ax: Any = None) -> Any:
    """The leading columns of `mercer.relevance`."""
    predictor = Predictor(model)
    with canvas(ax) as ax:
        columns.relevance(ax, predictor.relevance(predictor.encode(X)))
    return ax


def effect(model: Any, X: Any, column: Any, ax: Any = None) -> Any:
    """The prediction as one column of a typical row varies, with its 95% uncertainty."""
    predictor = Predictor(model)
    with canvas(ax) as ax:
        columns.effect(ax, predictor, predictor.encode(X), column)
    return ax


def embedding(Z: Any, color: Any = None, ax: Any = None) -> Any:
    """The first two columns of Z, coloured by a class or a number for each row."""
    with canvas(ax) as ax:
        columns.embedding(ax, np.asarray(Z, float), color)
    return ax


def forecast(model: Any, horizon: int, ax: Any = None) -> Any:
    """A `Forecaster`'s latest rows, and its next steps with their 95% interval."""
    last = Predictor(model).last
    if not hasattr(last, "forecast"):
        raise ValueError(f"this figure needs a Forecaster, not a {type(last).__name__}")
    with canvas(ax) as ax:
        numbers.forecast(ax, last, last.forecast(horizon))
    return ax


def _regressed(model: Any, X: Any, y: Any) -> tuple[Any, ...]:
    predictor = Predictor(model)
    if predictor.classifies or np.size(y) != len(y):
        raise ValueError("this figure needs a regression of one target")
    found = predictor.distribution(predictor.encode(X)).at(np.s_[:, 0])
    return np.asarray(y, float).ravel(), found, predictor.targets[0] or "y"


def _classified(model: Any, X: Any, y: Any) -> tuple[Any, ...]:
    predictor = Predictor(model)
    if not predictor.classifies:
        raise ValueError("this figure needs a classifier")
    label, names = class_positions(predictor.last.classes_, y)
    return label, predictor.probabilities(predictor.encode(X)), names
