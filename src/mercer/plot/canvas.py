"""Axes on which users' names stay plain text."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mercer.arrays import Array

try:
    import matplotlib
except ImportError:
    raise ImportError('figures need an extra: pip install "mercer[plot]"') from None

SIZE, MOST_POINTS, LONGEST_NAME = (4.4, 3.5), 1500, 24
STYLE: Any = {
    "text.parse_math": False,  # or "$" would start a formula
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.limits": (-6, 9),
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": "small",
    "date.converter": "concise",
    "svg.fonttype": "none",  # the reader's fonts have every script
    "svg.hashsalt": "mercer",
}


@contextmanager
def canvas(ax: Any) -> Iterator[Any]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=SIZE, layout="constrained")[1]
        yield ax


def short(name: Any) -> str:
    """Axes make tick labels again when they are drawn, under other settings; so no "$" pairs up."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    text = (
        text if len(text) <= LONGEST_NAME else text[: LONGEST_NAME - 1] + "\N{HORIZONTAL ELLIPSIS}"
    )
    return text.replace("$", "\N{FULLWIDTH DOLLAR SIGN}") if text.count("$") > 1 else text


def some(rows: int, most: int = MOST_POINTS) -> Array:
    return np.random.default_rng(0).permutation(rows)[:most]


def diagonal(ax: Any) -> None:
    ax.axline((ax.get_xlim()[0],) * 2, slope=1, color="0.5", linewidth=1, linestyle="--", zorder=0)


def legend(ax: Any, handles: list[Any], names: list[Any]) -> None:
    labels = [f" {short(name)}" for name in names]  # one that starts with "_" would be hidden
    columns = 2 if max(map(len, labels)) > 12 else 3
    ax.legend(
        handles,
        labels,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        columnspacing=1,
        handletextpad=0.2,
    )
