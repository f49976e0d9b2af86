"""Figures of a classifier. Labels are positions among the names, the model's own first."""

from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from mercer.arrays import Array
from mercer.plot.canvas import diagonal, short

MOST_CLASSES, BINS = 14, 10


def calibration(ax: Any, label: Array, probabilities: Array) -> None:
    """Bars are Wilson's 95% intervals."""
    if probabilities.dtype == bool:
        raise ValueError("this model gives no probabilities")
    sure, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == label
    _, bins, counts = np.unique(np.minimum(sure * BINS, BINS - 1).astype(int), False, True, True)
    claimed, rate = np.bincount(bins, sure) / counts, np.bincount(bins, right) / counts
    middle = (rate * counts + 1.92) / (counts + 3.84)
    reach = 1.96 * np.sqrt(rate * (1 - rate) * counts + 0.96) / (counts + 3.84)
    ax.vlines(claimed, middle - reach, middle + reach, alpha=0.4)
    ax.scatter(claimed, rate, 12 + 120 * counts / len(label), zorder=3)
    ax.set(
        xlabel="probability of the predicted class",
        ylabel="it is right",
        xlim=(0, 1.04),
        ylim=(0, 1.04),
    )
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    diagonal(ax)


def confusion(ax: Any, label: Array, probabilities: Array, names: list[Any]) -> None:
    """Rare classes beyond the room are taken together."""
    sizes = np.bincount(label, minlength=len(names))
    shown = np.sort(np.argsort(-sizes, kind="stable")[:MOST_CLASSES])
    titles = [short(names[index]) for index in shown] + ["others"] * (len(shown) < len(names))
    place, counts = np.full(len(names), len(shown)), np.zeros((len(titles),) * 2, int)
    place[shown] = np.arange(len(shown))
    np.add.at(counts, (place[label], place[probabilities.argmax(axis=1)]), 1)
    shares, size = (
        counts / np.maximum(counts.sum(axis=1, keepdims=True), 1),
        min(10, 75 / len(titles)),
    )
    ax.pcolormesh(*[np.arange(len(titles))] * 2, shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in zip(*np.nonzero(counts), strict=True):
        color = "white" if shares[row, column] > 0.55 else "black"
        ax.text(column, row, counts[row, column], ha="center", va="center", color=color, size=size)
    slant = {"rotation": 45, "ha": "right"} if sum(map(len, titles)) > 28 else {}
    ax.set_xticks(range(len(titles)), titles, size=max(size, 7), **slant)
    ax.set_yticks(range(len(titles)), titles, size=max(size, 7))
    ax.set(xlabel="predicted", ylabel="actual", ylim=(len(titles) - 0.5, -0.5))
