"""The report: what rows that a model has not seen say about it."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom

from mercer.arrays import Array, Rows, dense
from mercer.estimators.dates import as_dates
from mercer.estimators.labels import class_positions
from mercer.estimators.ppca import PPCA
from mercer.estimators.predictor import MOST_RANKED, Predictor
from mercer.estimators.scores import Predictive, brief, classification_scores, regression_scores
from mercer.plot import classes, columns, numbers
from mercer.plot.canvas import some
from mercer.plot.page import Page

Findings = list[tuple[bool, str]]

FEW_ROWS, EFFECTS, LISTED_COLUMNS = 30, 4, 100
MEANINGS = {
    "RMSE": "Typical error (RMSE)",
    "MAE": "Mean error (MAE)",
    "R2": "Variance explained (R²)",
    "NLPD": "Surprise (NLPD; lower is better)",
    "95% coverage": "Inside the 95% interval",
    "accuracy": "Accuracy",
    "log loss": "Log loss (lower is better)",
    "calibration error": "Calibration error",
}


def build(model: Predictor, X: Rows, y: Any, source: str, learned: float | None) -> str:
    """From encoded rows and their targets. `learned` is the share that the model was fitted on."""
    table, last = pd.DataFrame(y), model.last
    page = Page(f"Predicting {', '.join(map(str, table.columns))}")
    scale = ", on a log scale" * bool(getattr(last, "log_target", False))
    page.paragraph(f"A {type(last).__name__}{scale}, judged on {len(y):,} rows of {source}.")
    doubts: Findings = []
    if learned and learned > 0.2:
        text = f"about {learned:.0%} of these rows are among those that the model learned from"
        doubts.append((False, f"{text}. Its scores on new rows may be worse."))
    if len(y) < FEW_ROWS:
        doubts.append((False, f"{len(y)} rows are too few to judge a model well."))
    if model.classifies:
        _classification(page, model, X, y, doubts)
    else:
        found = model.distribution(X)
        for index, (name, values) in enumerate(table.items()):
            if table.shape[1] > 1:
                page.heading(str(name))
            rows = np.flatnonzero(values.notna())
            _regression(
                page, model, X[rows], values.to_numpy()[rows], found.at((rows, index)), name, doubts
            )
    _columns(page, model, X, table.iloc[:, 0])
    return page.html()


def _regression(
    page: Page, model: Predictor, X: Rows, y: Array, found: Predictive, name: Any, doubts: Findings
) -> None:
    last, series = model.last, hasattr(model.last, "forecast")
    usual = last.rows_[last.rows_[:, last.time].argmax(), -1] if series else y.mean()
    scores, rival = regression_scores(y, *found), "the last value learned" if series else "the mean"
    plain = regression_scores(y, usual + 0 * y, np.sqrt(np.mean((y - usual) ** 2)) + 1e-100 + 0 * y)
    errors = (
        f"The typical error is {brief(scores['RMSE'])}, against {brief(plain['RMSE'])} for {rival}."
    )
    coverage = scores["95% coverage"]
    low, high = np.array(binom.interval(0.99, len(y), 0.95)) / len(y)
    narrow, wide = coverage < min(low, 0.92), coverage > max(high, 0.985)
    judged = "too narrow" if narrow else "wider than they need be" if wide else "as they should be"
    page.verdict(
        [
            *doubts,
            (scores["RMSE"] < 0.95 * plain["RMSE"], errors),
            (not narrow, f"The 95% intervals hold {coverage:.0%} of the actual values: {judged}."),
        ]
    )
    _scores(page, scores, plain, rival)
    drawings = [
        (
            partial(numbers.predictions, y=y, found=found, name=name),
            "Predicted against actual. A perfect model lies on the dashed line.",
        ),
        (
            partial(numbers.calibration, y=y, found=found, name=name),
            "Calibration. Below the grey band, intervals are too narrow; above it, too wide.",
        ),
    ]
    if series:
        order = np.argsort(times := X[:, last.time])
        ahead = pd.DataFrame(
            {"time": as_dates(times) if last.dated_ else times} | found.columns(0.95)
        )
        draw = partial(numbers.forecast, model=last, ahead=ahead.iloc[order], actual=y[order])
        drawings.insert(0, (draw, "The forecast, with its 95% interval."))
    page.figures(drawings)


def _classification(page: Page, model: Predictor, X: Rows, y: pd.Series, doubts: Findings) -> None:
    (label, names), chances = class_positions(model.last.classes_, y), model.probabilities(X)
    if not (known := label < chances.shape[1]).any():
        raise ValueError(f"no value of {y.name!r} is one of the model's classes")
    shares = np.bincount(label, minlength=len(names)) / len(y)
    scores = classification_scores(label[known], chances[known].astype(float))
    plain = classification_scores(label, np.broadcast_to(shares, (len(y), len(names))))
    plain["calibration error"] = 0  # but for rounding
    scores["accuracy"] *= known.mean()
    right = (
        f"{scores['accuracy']:.1%} of the predictions are right, against {plain['accuracy']:.1%}"
    )
    findings = [
        *doubts,
        (scores["accuracy"] > plain["accuracy"], f"{right} for the commonest class."),
    ]
    if not known.all():
        findings.append((False, f"{np.sum(~known):,} rows have a class that the model lacks."))
    draw = partial(classes.confusion, label=label, probabilities=chances, names=names)
    drawings = [(draw, "Confusion matrix. Counts off the diagonal are errors.")]
    if chances.dtype == bool:
        scores = {"accuracy": scores["accuracy"]}
    else:
        sure = chances.max(axis=1)
        excess, chance = (
            sure.mean() - scores["accuracy"],
            np.sqrt(np.mean(sure * (1 - sure)) / len(y)),
        )
        apart = abs(excess) > max(0.02, 2.6 * chance)
        judged = (
            "as sure as it should be"
            if not apart
            else "too sure"
            if excess > 0
            else "more modest than it need be"
        )
        findings.append(
            (not apart or excess < 0, f"It expects {sure.mean():.1%} to be right: {judged}.")
        )
        draw = partial(classes.calibration, label=label, probabilities=chances)
        drawings.append(
            (draw, "Calibration. Below the line the model is too sure. Bars show chance.")
        )
    page.verdict(findings)
    _scores(page, scores, plain, "the classes' shares")
    page.figures(drawings)


def _scores(page: Page, scores: dict[str, float], plain: dict[str, float], rival: str) -> None:
    rows = [[MEANINGS[key], brief(value), brief(plain[key])] for key, value in scores.items()]
    page.table(["Score", "Model", rival.capitalize()], rows)


def _columns(page: Page, model: Predictor, X: Rows, y: pd.Series) -> None:
    if model.steps[0].n_features_in_ > 10 * MOST_RANKED:
        return
    sources, drawings = {column.name: column for column, _ in model.sources()}, list[Any]()
    if 1 < len(sources) <= MOST_RANKED and len(y) > 2:
        shares = model.relevance(X)
        caption = "Relevance. How far predictions move when a column is swapped between rows."
        drawings.append((partial(columns.relevance, shares=shares), caption))
        sources = {name: sources[name] for name in shares.index[shares > 0.005]}
    for name in [name for name, each in sources.items() if columns.has_effect(each)][:EFFECTS]:
        caption = f"The effect of {name}. All else is held at a typical row; 95% uncertainty."
        if len(sources) <= MOST_RANKED and (
            len(sources) > 1 or not hasattr(model.last, "forecast")
        ):
            drawings.append((partial(columns.effect, model=model, X=X, name=name), caption))
    sample = dense(X[rows := some(len(y))])
    if len(model.sources()) > 2 and np.count_nonzero(np.ptp(sample, axis=0) > 0) > 2:
        # By its spread alone, a rare level or gap would take a whole component.
        scale = np.maximum(sample.std(axis=0), np.ptp(sample, axis=0) / 4) + 1e-100
        Z = PPCA(standardize=False).fit_transform((sample - sample[0]) / scale)
        color = y.iloc[rows].astype(object if model.classifies else float)
        drawings.append(
            (
                partial(columns.embedding, Z=Z, color=color),
                "A map of the rows, by principal components.",
            )
        )
    page.heading("The columns")
    if drawings:
        page.figures(drawings)
    if model.encoder:
        listed = model.encoder.columns_[:LISTED_COLUMNS]
        taken = [
            [each.name, f"left out: it {each.reason}" if each.reason else each.kind]
            for each in listed
        ]
        page.table(["Column", "Taken as"], taken)
