"""Figures of a regression."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from mercer.arrays import Array
from mercer.estimators.dates import as_dates
from mercer.estimators.scores import Predictive
from mercer.plot.canvas import diagonal, legend, short, some


def predictions(ax: Any, y: Array, found: Predictive, name: Any) -> None:
    rows = some(len(y), 400)
    y, mean, (lower, upper) = y[rows], found.mean[rows], found.at(rows).interval(0.95)
    missed = (y < lower) | (y > upper)
    ax.vlines(y, lower, upper, color="C0", alpha=0.2, linewidth=1)
    kinds = ((~missed, "C0"), (missed, "C1"))
    dots = [ax.scatter(y[each], mean[each], 9, color, zorder=3) for each, color in kinds]
    legend(ax, dots, ["95% interval holds", "it misses"])
    ax.set(xlabel=f"actual {short(name)}", ylabel="predicted")
    ax.locator_params(nbins=5)
    diagonal(ax)


def calibration(ax: Any, y: Array, found: Predictive, name: Any) -> None:
    levels = np.linspace(0.01, 0.99, 50)
    held = [np.mean((lower <= y) & (y <= upper)) for lower, upper in map(found.interval, levels)]
    chance = 1.96 * np.sqrt(levels * (1 - levels) / len(y))
    band = ax.fill_between(levels, levels - chance, levels + chance, color="0.88")
    legend(ax, [*ax.plot(levels, held), band], ["this model", "ideal, within chance"])
    ax.set(
        xlabel="the interval's level", ylabel=f"{short(name)} lies inside", xlim=(0, 1), ylim=(0, 1)
    )
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    diagonal(ax)


def forecast(ax: Any, model: Any, ahead: pd.DataFrame, actual: Array | None = None) -> None:
    """The model's latest rows, and the predictions at later times."""
    rows = model.rows_[np.argsort(model.rows_[:, model.time])][-max(2 * len(ahead), 40) :]
    times = as_dates(rows[:, model.time]) if model.dated_ else rows[:, model.time]
    step = len(ahead) // 3000 + 1
    rows, times, ahead = rows[::step], times[::step], ahead[::step]
    handles = ax.plot(times, rows[:, -1], color="0.45", linewidth=1)
    handles += ax.plot(ahead["time"], ahead["prediction"], "C0", linewidth=1.3)
    ax.fill_between(
        ahead["time"], ahead["lower"], ahead["upper"], color="C0", alpha=0.2, linewidth=0
    )
    if actual is not None:
        handles += ax.plot(ahead["time"], actual[::step], "C1.", markersize=2.5)
    legend(ax, handles, ["learned", "forecast", "actual"][: len(handles)])
    ax.set_ylabel(short(model.target_name_ or "y"))
