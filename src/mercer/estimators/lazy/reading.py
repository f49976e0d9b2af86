"""From Dask arrays and frames to a source. The workers check the rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from mercer.arrays import Array
from mercer.estimators import labels, validation
from mercer.estimators.lazy.source import Cluster, compute
from mercer.inference.observations import Observations


def is_lazy(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


def regression_rows(
    estimator: Any, X: Any, y: Any, weight: Any, noise: Any, reset: bool
) -> tuple[list[Cluster], bool]:
    """A source for each target, and whether y is one-dimensional."""
    parts, sizes = _opened(estimator, X, reset, y=y, sample_weight=weight, noise=noise)
    readers = (
        partial(_regression_rows, index) for index in range(1 if y.ndim == 1 else y.shape[1])
    )
    return [_cluster(parts, sizes, read, estimator.memory) for read in readers], y.ndim == 1


def class_totals(
    estimator: Any, X: Any, y: Any, weight: Any, reset: bool
) -> tuple[Any, Array, Array]:
    """What `class_rows` needs; and each partition's classes and their weights, end to end."""
    from dask import delayed

    parts, sizes = _opened(estimator, X, reset, y=y, sample_weight=weight)
    found = compute(
        *(delayed(naming_partition)(_class_totals, i, *part[1:]) for i, part in parts.items())
    )
    classes, totals = map(np.concatenate, zip(*found, strict=True))
    return (parts, sizes), classes, totals


def class_rows(opened: Any, classes: Array, factors: Array, memory: float | str | None) -> Cluster:
    return _cluster(opened[0], opened[1], partial(_class_rows, classes, factors), memory)


def unlabelled_rows(estimator: Any, X: Any) -> Cluster:
    return _cluster(*_opened(estimator, X, True), _unlabelled_rows, estimator.memory)


def partitions(X: Any) -> list[Any]:
    if not hasattr(X, "chunks"):
        return X.to_delayed()
    return (X.rechunk({1: -1}) if X.numblocks[1:] > (1,) else X).to_delayed().ravel().tolist()


def example_row(X: Any) -> Any:
    """One row with the same columns."""
    import pandas as pd

    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, not {X.ndim}")
    zeros = np.zeros((1, X.shape[1]))
    return pd.DataFrame(zeros, columns=X.columns) if hasattr(X, "columns") else zeros


def naming_partition(read: Callable[..., Any], index: int, *columns: Any) -> Any:
    try:
        return read(*columns)
    except ValueError as error:
        raise ValueError(f"partition {index}: {error}") from None


def _opened(estimator: Any, X: Any, reset: bool, **others: Any) -> tuple[dict[int, Any], list[int]]:
    """The partitions of X and of the others, by their number, without those that are empty."""
    from dask import delayed

    if getattr(estimator, "device", None) not in (None, "cpu"):
        raise ValueError("a device learns from rows in memory, and X is a Dask collection")
    validation.check_rows(estimator, example_row(X), reset)
    columns = [partitions(X)]
    for name, other in others.items():
        if name != "y" and not is_lazy(other) and np.ndim(other) == 0:
            columns.append([other] * len(columns[0]))
            continue
        if not is_lazy(other):
            raise ValueError(f"X is a Dask collection, so {name} must be one too")
        if isinstance(X.shape[0], int) and isinstance(other.shape[0], int):
            if other.shape[0] != X.shape[0]:
                raise ValueError(f"X has {X.shape[0]} rows, and {name} has {other.shape[0]}")
            other = other.rechunk({0: X.chunks[0]})
        columns.append(partitions(other))
        if len(columns[-1]) != len(columns[0]):
            raise ValueError(f"X and {name} must have the same partitions")
    sizes = X.chunks[0] if isinstance(X.shape[0], int) else compute(*map(delayed(len), columns[0]))
    if not any(sizes):
        raise ValueError("X has no rows")
    parts = {i: part for i, part in enumerate(zip(*columns, strict=True)) if sizes[i]}
    return parts, [size for size in sizes if size]


def _cluster(parts: dict[int, Any], sizes: list[int], read: Any, memory: Any) -> Cluster:
    from dask import delayed

    return Cluster(
        [delayed(naming_partition)(read, i, *part) for i, part in parts.items()], sizes, memory
    )


def _regression_rows(target: int, X: Any, y: Any, weight: Any, noise: Any) -> Observations:
    X = validation.check_rows(BaseEstimator(), X, reset=True)
    y = validation.check_targets(y, n := X.shape[0]).reshape(n, -1)[:, [target]]
    weight = validation.check_per_row(weight, "sample_weight", n, 1.0)
    return Observations.unmerged(X, y, weight, validation.check_per_row(noise, "noise", n, 0.0))


def _class_totals(y: Any, weight: Any) -> tuple[Array, Array]:
    classes, label = labels.check_labels(y, len(y))
    return classes, np.bincount(
        label, validation.check_per_row(weight, "sample_weight", len(y), 1.0)
    )


def _class_rows(classes: Array, factors: Array, X: Any, y: Any, weight: Any) -> Observations:
    X = validation.check_rows(BaseEstimator(), X, reset=True)
    names, label = labels.check_labels(y, X.shape[0])
    label = np.minimum(np.searchsorted(classes, names), len(classes) - 1)[label]  # absent: weight 0
    weight = validation.check_per_row(weight, "sample_weight", len(label), 1.0) * factors[label]
    return Observations.unmerged(
        X, label[:, None], weight * (classes[label] == np.asarray(y).ravel())
    )


def _unlabelled_rows(X: Any) -> Observations:
    X = validation.check_rows(BaseEstimator(), X, reset=True)
    return Observations.unmerged(X, np.empty((X.shape[0], 0)), np.ones(X.shape[0]))
