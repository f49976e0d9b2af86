"""Figures of what a model makes of the columns."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter
from scipy.special import softmax

from mercer.arrays import Array, dense
from mercer.estimators.cells import find_column
from mercer.estimators.columns import Column
from mercer.estimators.dates import as_dates
from mercer.estimators.predictor import Predictor
from mercer.likelihoods.softmax import per_class
from mercer.plot.canvas import legend, short, some

MOST_BARS, MOST_LEVELS, MOST_CURVES, MOST_COLOURS = 12, 10, 6, 10


def relevance(ax: Any, shares: pd.Series) -> None:
    shares = shares[:MOST_BARS][::-1]
    ax.barh(range(len(shares)), shares, tick_label=[short(name) for name in shares.index])
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set_xlabel("share in the predictions")


def has_effect(column: Column) -> bool:
    return column.kind in ("number", "date", "time") or bool(column.levels)


def effect(ax: Any, model: Predictor, X: Array, name: Any, target: int = 0) -> None:
    sources = {column.name: (column, place) for column, place in model.sources()}
    column, place = sources[find_column(name, list(sources))]
    if not has_effect(column):
        raise ValueError(f"{column.name!r} has no order and no common level to show an effect by")
    X = dense(X[some(X.shape[0])])
    values = _values(column, X[:, place])
    typical = np.argmin(np.sum(np.abs(X - np.median(X, axis=0)) / (X.std(axis=0) + 1e-100), axis=1))
    rows = np.repeat(X[[typical]], len(values), axis=0)
    rows[:, place] = column.encode(values)
    shown: Any = as_dates(values) if column.kind == "date" else values
    names, *curves = _classes(model, rows) if model.classifies else _numbers(model, rows, target)
    handles, sideways = [], bool(column.levels)
    for index, (mean, lower, upper) in enumerate(zip(*curves, strict=True)):
        if sideways:
            height = np.arange(len(values)) + (index - (len(names) - 1) / 2) / (len(names) + 2)
            handles += ax.plot(mean, height, f"C{index}o", markersize=4)
            ax.hlines(height, lower, upper, f"C{index}", alpha=0.5)
        else:
            handles += ax.plot(shown, mean, f"C{index}")
            ax.fill_between(shown, lower, upper, color=f"C{index}", alpha=0.2, linewidth=0)
    titles = [short(column.name), "probability" if model.classifies else short(names[0])]
    if sideways:
        ax.set_yticks(range(len(values)), [short(level or "(gap)") for level in values])
        ax.set(ylabel=titles[0], xlabel=titles[1], ylim=(len(values) - 0.5, -0.5))
    else:
        ax.set(xlabel=titles[0], ylabel=titles[1])
    if column.kind != "date":
        ax.locator_params("x", nbins=5)
    if model.classifies:
        legend(ax, handles, names)


def _values(column: Column, encoded: Array) -> Array:
    """The commonest levels, or the range that holds most rows."""
    if column.levels:
        common = np.argsort(-encoded[:, : len(column.levels)].sum(axis=0), kind="stable")
        return np.array(column.levels, dtype=object)[common[:MOST_LEVELS]]
    low, high = np.quantile(encoded[:, 0], [0.01, 0.99])
    values = np.linspace(low, high, 200 if column.cycles else 60)
    return column.knee * np.sinh(values) if column.knee else values


def _numbers(model: Predictor, rows: Array, target: int) -> tuple[Any, ...]:
    """On a log scale the noise raises the mean, and so the band with it."""
    latent, whole = (model.distribution(rows, each).at(np.s_[:, target]) for each in (True, False))
    factor = whole.mean / latent.mean if latent.log else 1
    lower, upper = latent.interval(0.95)
    return [model.targets[target] or "y"], [whole.mean], [factor * lower], [factor * upper]


def _classes(model: Predictor, rows: Array) -> tuple[Any, ...]:
    mean = lower = upper = model.probabilities(rows).astype(float)
    if hasattr(model.last, "predict_latent"):
        center, variance = (
            each.reshape(len(rows), -1) for each in model.last.predict_latent(model.final(rows))
        )
        normals = np.random.default_rng(0).normal(size=(200, 1, center.shape[1]))
        draws = [softmax(per_class(center + np.sqrt(variance) * each), axis=1) for each in normals]
        lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
    shown = [1] if mean.shape[1] == 2 else np.sort(np.argsort(-mean.max(axis=0))[:MOST_CURVES])
    return model.last.classes_[shown].tolist(), mean.T[shown], lower.T[shown], upper.T[shown]


def embedding(ax: Any, Z: Array, color: Any) -> None:
    if Z.ndim != 2 or Z.shape[1] < 2:
        raise ValueError(f"an embedding needs two columns, and this has shape {Z.shape}")
    rows = some(len(Z))
    x, y = Z[rows, :2].T
    values = pd.Series(np.zeros(len(Z)) if color is None else np.asarray(color)).iloc[rows]
    if values.dtype.kind in "fiu" and values.nunique() > MOST_COLOURS:
        dots = ax.scatter(x, y, 8, values, linewidths=0)
        ax.figure.colorbar(
            dots, ax=ax, label=short(getattr(color, "name", None) or "")
        ).solids.set_rasterized(False)
    else:
        names = sorted(values.value_counts().index[:MOST_COLOURS], key=str)
        ax.scatter(x[rest := ~values.isin(names)], y[rest], 8, "0.75", linewidths=0)
        handles = [
            ax.scatter(x[values == name], y[values == name], 8, f"C{index}", linewidths=0)
            for index, name in enumerate(names)
        ]
        if len(names) > 1:
            legend(ax, handles, names)
    ax.set(xlabel="component 1", ylabel="component 2", xticks=[], yticks=[])
