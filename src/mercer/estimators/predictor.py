"""A fitted estimator or pipeline, seen in terms of the table's own columns."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from mercer.arrays import Array, Rows, dense, spans
from mercer.estimators.columns import Column
from mercer.estimators.encoder import TableEncoder
from mercer.estimators.scores import Predictive

SHUFFLED_ROWS, SHUFFLED_IN_ALL, MOST_RANKED = 200, 4000, 1000


class Predictor:
    """All methods but `encode` take rows that it has encoded."""

    def __init__(self, model: Any) -> None:
        self.model, self.steps = model, list(model) if isinstance(model, Pipeline) else [model]
        self.last, first = self.steps[-1], self.steps[0]
        self.encoder = first if isinstance(first, TableEncoder) else None
        self.classifies = is_classifier(self.last)
        self.targets: list[Any] = getattr(self.last, "target_names_", None) or [
            getattr(self.last, "target_name_", None)
        ]

    def encode(self, X: Any) -> Array:
        """The table's numbers, before any further step."""
        if self.encoder:
            return self.encoder.encode(self.encoder.read(X, {}))
        if hasattr(X, "columns") and hasattr(self.steps[0], "feature_names_in_"):
            X = X[list(self.steps[0].feature_names_in_)]
        return X if hasattr(X, "tocsr") else np.asarray(X, float)

    def sources(self) -> list[tuple[Column, slice]]:
        """Each column that is used, and where its numbers lie."""
        if self.encoder:
            columns = [column for column in self.encoder.columns_ if column.kind != "unused"]
        else:
            names = getattr(self.steps[0], "feature_names_in_", range(self.steps[0].n_features_in_))
            columns = [Column(name, "number") for name in names]
        ends = np.cumsum([0, *(len(column.names()) for column in columns)])
        return list(zip(columns, map(slice, ends, ends[1:]), strict=True))

    def final(self, X: Rows) -> Rows:
        """What the last step takes."""
        steps = self.steps[bool(self.encoder) :]
        if hasattr(steps[0], "feature_names_in_"):
            X = pd.DataFrame(dense(X), columns=steps[0].feature_names_in_)
        for step in steps[:-1]:
            X = step.transform(X)
        return X

    def distribution(self, X: Rows, latent: bool = False) -> Predictive:
        """With a column for each target."""
        if hasattr(self.last, "predict_distribution"):
            center, spread, log = self.last.predict_distribution(self.final(X), latent)
        else:
            (center, spread), log = (
                self.last.predict(self.final(X), return_std=True, latent=latent),
                False,
            )
        return Predictive(center.reshape(len(center), -1), spread.reshape(len(center), -1), log)

    def probabilities(self, X: Rows) -> Array:
        """An SVM has none, and gives each row's class as a row of booleans."""
        if hasattr(self.last, "predict_proba"):
            return self.last.predict_proba(self.final(X))
        return self.last.predict(self.final(X))[:, None] == self.last.classes_

    def relevance(self, X: Rows) -> pd.Series:
        if len(sources := self.sources()) > MOST_RANKED:
            raise ValueError(
                f"relevance takes at most {MOST_RANKED:,} columns, not {len(sources):,}"
            )
        count = int(np.clip(SHUFFLED_IN_ALL // len(sources), 10, SHUFFLED_ROWS))
        rows = dense(X[np.random.default_rng(0).permutation(X.shape[0])[:count]])
        plain, changes = self._outputs(rows), []
        unit = 1 if self.classifies else plain.std(axis=0) + 1e-100
        for part in spans(len(sources), 2**20 // rows.size + 1):
            trials = np.stack([rows] * len(sources[part]))
            for trial, (_, place) in zip(trials, sources[part], strict=True):
                trial[:, place] = np.roll(rows[:, place], 1, axis=0)
            found = self._outputs(np.concatenate(trials)).reshape(-1, *plain.shape)
            changes += np.sum(((found - plain) / unit) ** 2, axis=(1, 2)).tolist()
        shares = pd.Series(changes, [column.name for column, _ in sources], name="relevance")
        return (shares / (shares.sum() or 1)).sort_values(ascending=False, kind="stable")

    def _outputs(self, X: Array) -> Array:
        """The cheapest that tell what the model thinks."""
        if hasattr(self.last, "predict_latent"):
            return self.last.predict_proba(self.final(X), average=False)
        if self.classifies:
            return self.probabilities(X).astype(float)
        if getattr(self.last, "log_target", False):
            return self.distribution(X).center
        return self.last.predict(self.final(X)).reshape(len(X), -1)


def relevance(model: Any, X: Any) -> pd.Series:
    """Each column's share in what a fitted model predicts on these rows, largest first.

    It is how far predictions move when that column is swapped between rows. For a pipeline that
    starts with `TableEncoder`, the columns are the table's own. Columns that say the same may
    share their part in any way.
    """
    predictor = Predictor(model)
    return predictor.relevance(predictor.encode(X))
