"""Tell whether a table's rows are those that a model learned from, by a sample of hashes."""

from typing import Any

import numpy as np
import pandas as pd

from mercer.arrays import Array
from mercer.estimators.predictor import Predictor

KEPT = 2000


def sketch(model: Predictor, X: Array, y: Any) -> Array:
    """The least hashes. Scores of text are left out, since those to learn from differ."""
    places = [at.start for column, at in model.sources() if column.kind != "category"]
    places += [at.start + i for column, at in model.sources() for i in range(len(column.levels))]
    table = pd.DataFrame(X[:, places[:200]]).join(
        pd.DataFrame(y).astype(str).reset_index(drop=True).add_prefix("y")
    )
    return np.unique(pd.util.hash_pandas_object(table, index=False))[:KEPT]


def share(model: Predictor, X: Array, y: Any) -> float | None:
    """None if it cannot be told."""
    if (known := getattr(model.last, "sketch_", None)) is None:
        return None
    hashes = sketch(model, X, y)
    hashes = hashes[hashes <= known[-1]] if len(known) == KEPT else hashes
    return float(np.isin(hashes, known).mean()) if len(hashes) else None
