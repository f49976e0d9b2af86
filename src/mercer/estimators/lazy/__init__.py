"""Dask arrays and frames: their rows stay on the workers, and only sums and models travel."""

from mercer.estimators.lazy.predicting import lazily
from mercer.estimators.lazy.reading import (
    class_rows,
    class_totals,
    is_lazy,
    regression_rows,
    unlabelled_rows,
)
from mercer.estimators.lazy.source import Cluster, compute, large_messages, message

__all__ = [
    "Cluster",
    "class_rows",
    "class_totals",
    "compute",
    "is_lazy",
    "large_messages",
    "lazily",
    "message",
    "regression_rows",
    "unlabelled_rows",
]
