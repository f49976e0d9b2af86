"""Score models on rows that they did not learn from, and choose the best."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from mercer.arrays import Array, Rows
from mercer.cli.notes import showing_progress
from mercer.estimators.encoder import TableEncoder
from mercer.estimators.labels import class_positions
from mercer.estimators.predictor import Predictor
from mercer.estimators.scores import Predictive, classification_scores, regression_scores

LEAST_ROWS, FOLDED_ROWS, FOLDS = 20, 300, 5
MOST_HELD, MOST_LEARNED = 2000, 10_000
SERIES_LEAD = 0.1  # in log density: further ahead a series holds up better than a regression
WORST_ERROR = 1.25  # relative to the least; a log scale can win on density and have wild means


class Candidate(NamedTuple):
    encoder: TableEncoder | None
    X: Rows
    estimator: Any


class Check(NamedTuple):
    method: str
    rows: int
    scores: list[dict[str, float]]  # for each target
    baseline_name: str
    baseline: list[dict[str, float]]


def choose(
    candidates: list[Candidate], y: Any, times: Array | None
) -> tuple[Candidate, Check | None]:
    """The best by held-out density. With `times`, the rows held out are the latest."""
    checks: dict[int, Check] = {}
    for index, candidate in enumerate(candidates if y.count().min() >= LEAST_ROWS else []):
        try:
            with warnings.catch_warnings(action="ignore"):  # the last fit gives them
                checks[index] = _check(candidate, y, times)
        except ValueError:  # these rows are too few for it; a fault of all shows in the last fit
            continue
    if len(checks) < 2:
        return candidates[0], checks.get(0)
    least = min(check.scores[0]["RMSE"] for check in checks.values())
    sane = [index for index in checks if checks[index].scores[0]["RMSE"] <= WORST_ERROR * least]
    losses = {index: checks[index].scores[0]["NLPD"] for index in sane}
    best = min(
        sane, key=lambda i: losses[i] - SERIES_LEAD * hasattr(candidates[i].estimator, "time")
    )
    return candidates[best], checks[best]


def _check(candidate: Candidate, y: Any, times: Array | None) -> Check:
    classifies, series = is_classifier(candidate.estimator), hasattr(candidate.estimator, "time")
    held, found, plain = [], [], []
    for learned, rows in _splits(y, times, classifies):
        part = learned if series else learned[-MOST_LEARNED:]
        with showing_progress(clone(candidate.estimator), "Checking") as estimator:
            model = Predictor(estimator.fit(candidate.X[part], y.iloc[part]))
        held.append(rows)
        if classifies:
            found.append(model.probabilities(candidate.X[rows]))
            usual = y.iloc[part].value_counts(normalize=True)[estimator.classes_].to_numpy()
        else:
            found.append(np.dstack((distribution := model.distribution(candidate.X[rows]))[:2]))
            seen = pd.DataFrame(y.iloc[part])
            usual = np.c_[seen.iloc[-1] if series else seen.mean(), seen.std() + 1e-100]
        plain.append(np.broadcast_to(usual, found[-1].shape))
    truth, both = y.iloc[np.concatenate(held)], map(np.concatenate, (found, plain))
    if classifies:
        label = class_positions(estimator.classes_, truth)[0]
        scores, baseline = ([class_scores(label, each)] for each in both)
        name = "the classes' shares"
    else:
        pairs = zip(both, (distribution.log, False), strict=True)
        scores, baseline = (
            target_scores(truth, Predictive(each[..., 0], each[..., 1], log)) for each, log in pairs
        )
        name = "the last value" if series else "the mean"
    method = f"{FOLDS}-fold cross-validation"
    if len(held) == 1:
        method = f"{'the latest ' * (times is not None)}{len(truth):,} rows, held out"
        method += f" from a model of {len(part):,}" * (len(part) < len(learned))
    return Check(method, len(truth), scores, name, baseline)


def class_scores(label: Array, probabilities: Array) -> dict[str, float]:
    scores = classification_scores(label, probabilities.astype(float))
    return {"accuracy": scores["accuracy"]} if probabilities.dtype == bool else scores


def target_scores(y: Any, found: Predictive) -> list[dict[str, float]]:
    """For each target, on the rows that have it."""
    return [
        regression_scores(values[~np.isnan(values)], *found.at((~np.isnan(values), index)))
        for index, values in enumerate(np.asarray(y, float).reshape(len(y), -1).T)
    ]


def _splits(y: Any, times: Array | None, classifies: bool) -> Iterator[tuple[Array, Array]]:
    """The rows to learn from, with the most needed last, and those to hold out."""
    order = np.random.default_rng(0).permutation(len(y))
    if times is not None:
        order = np.argsort(times, kind="stable")
    needed = np.zeros(len(y), bool)
    if classifies:  # one row of each class is always learned, and rows with none cannot be scored
        needed = ~y.iloc[order].duplicated().to_numpy()
        order, needed = order[np.argsort(needed, kind="stable")], np.sort(needed)
        needed = needed | y.iloc[order].isna().to_numpy()
    free = np.flatnonzero(~needed)
    parts = [free[-min(len(y) // FOLDS, MOST_HELD) :]]
    if times is not None:  # no time is on both sides
        parts = [free[times[order[free]] >= times[order[parts[0][0]]]]]
    elif len(y) <= FOLDED_ROWS:
        parts = np.array_split(free, FOLDS)
    for part in parts:
        yield np.delete(order, part), order[part]
