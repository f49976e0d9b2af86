"""The scores that `evaluate` prints, from tallies that add over files."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from mercer.arrays import Array
from mercer.cli import note, one_line
from mercer.estimators.labels import class_positions
from mercer.estimators.scores import (
    Predictive,
    calibration_gaps,
    classification_scores,
    regression_scores,
)


@dataclass(frozen=True)
class Numbers:
    rows: int
    mean: float
    scatter: float
    sums: pd.Series  # of each score over the rows; for RMSE, of its square

    @classmethod
    def of(cls, y: Array, found: Predictive) -> Self:
        y, found = y[known := ~np.isnan(y)], found.at(known)
        scores = pd.Series(regression_scores(y, *found))
        scores["RMSE"] **= 2
        return cls(len(y), y.mean(), y.var() * len(y), scores * len(y))

    def __add__(self, other: Self) -> Self:
        rows, apart = self.rows + other.rows, other.mean - self.mean
        scatter = self.scatter + other.scatter + apart**2 * self.rows * other.rows / rows
        return type(self)(
            rows, self.mean + apart * other.rows / rows, scatter, self.sums + other.sums
        )

    def facts(self) -> dict[str, Any]:
        scores = self.sums / self.rows
        scores["RMSE"] **= 0.5
        if self.scatter:
            scores["R2"] = 1 - self.sums["RMSE"] / self.scatter
        return {"rows": self.rows} | scores.to_dict()

    def lines(self) -> Iterator[str]:
        return _score_lines(self.facts())


@dataclass(frozen=True)
class Classes:
    counts: pd.DataFrame  # a row for each true class, a column for each of the model's
    loss: float  # NaN for an SVM, which gives no probabilities
    gaps: Array
    target: str
    stranger: str  # the first line with a class that the model lacks

    @classmethod
    def of(cls, y: pd.Series, classes: Array, probabilities: Array) -> Self:
        own = pd.Index(classes, dtype=object)
        label, names = class_positions(classes, y)
        counts = np.zeros((len(names), len(own)), dtype=int)
        np.add.at(counts, (label, probabilities.argmax(axis=1)), 1)
        known = label < len(own)
        scored = label[known], probabilities[known].astype(float)
        loss = known.sum() * classification_scores(*scored)["log loss"] if known.any() else 0.0
        loss = np.nan if probabilities.dtype == bool else loss
        stranger = "" if known.all() else str(y.index[~known][0])
        return cls(
            pd.DataFrame(counts, pd.Index(names, dtype=object), own),
            loss,
            calibration_gaps(*scored),
            y.name,
            stranger,
        )

    def __add__(self, other: Self) -> Self:
        counts = pd.concat([self.counts, other.counts]).groupby(level=0, sort=False).sum()
        sums = self.loss + other.loss, self.gaps + other.gaps
        return type(self)(counts, *sums, self.target, self.stranger or other.stranger)

    def facts(self) -> dict[str, Any]:
        """The scores, and the confusion matrix. A class that the model lacks is always an error."""
        counts, classes = self.counts.to_numpy(), self.counts.columns.tolist()
        rows, known = counts.sum(), counts[: len(classes)].sum()
        if not known:
            shown = ", ".join(map(repr, classes[:10])) + ", ..." * (len(classes) > 10)
            raise ValueError(f"no value of {self.target!r} is one of the model's classes: {shown}")
        if known < rows:
            note(
                f"{rows - known:,} rows have a class that the model lacks, the first on line "
                f"{self.stranger}. They count as errors in the accuracy, and in no other score."
            )
        scores = {"accuracy": counts.trace() / rows}
        if not np.isnan(self.loss):
            scores["log loss"] = self.loss / known
            scores["calibration error"] = np.abs(self.gaps).sum() / known
        return {
            "rows": int(rows),
            **scores,
            "classes": self.counts.index.tolist(),
            "confusion": counts,
        }

    def lines(self) -> Iterator[str]:
        facts = self.facts()
        counts, _ = facts.pop("confusion"), facts.pop("classes")
        yield from _score_lines(facts)
        titles = [one_line(str(name)) for name in self.counts.index]
        yield "\nconfusion matrix: a row for each true class, a column for each prediction"
        yield pd.DataFrame(counts, titles, titles[: counts.shape[1]]).to_string()


def _score_lines(scores: dict[str, Any]) -> Iterator[str]:
    width = max(map(len, scores)) + 2
    yield f"{'rows':<{width}}{scores.pop('rows')}"
    for name, value in scores.items():
        yield f"{name:<{width}}{value:.6g}"
