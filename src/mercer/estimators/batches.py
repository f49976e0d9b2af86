"""A batch of labelled rows for `propagation`, in memory or on Dask, numbered by all classes."""

from dataclasses import replace
from typing import Any

import numpy as np

from mercer.arrays import Array
from mercer.estimators import labels, lazy, validation
from mercer.inference.observations import Observations


def read(
    estimator: Any, X: Any, y: Any, weight: Any, declared: Any, known: Array | None, early: bool
) -> tuple[Array, Observations | lazy.Cluster]:
    """The classes and the rows. Beside the `known` classes, new ones may come only `early`."""
    if lazy.is_lazy(X):
        opened, y, weight = lazy.class_totals(estimator, X, y, weight, known is None)
    else:
        X = validation.check_rows(estimator, X, reset=known is None)
    names, label = labels.check_labels(y, len(y) if lazy.is_lazy(X) else X.shape[0])
    weight = validation.check_weights(weight, len(label))
    balanced = isinstance(estimator.class_weight, str)
    if balanced and (known is not None or declared is not None):
        raise ValueError("for partial_fit, class_weight must be a dict: a batch cannot balance it")
    factor = labels.check_class_weight(estimator.class_weight, names, label, weight)
    classes = names[np.bincount(label, weight * factor) > 0]
    if declared is not None:
        classes = labels.joined_classes(classes, labels.check_labels(declared, len(declared))[0])
    if (
        known is not None
        and len(classes := labels.joined_classes(known, classes)) > len(known)
        and not early
    ):
        raise ValueError(
            f"the class {classes.tolist()[len(known)]!r} is new, and the model is settled: name "
            "every class in `classes` at the first partial_fit, or use SequentialMED"
        )
    if len(classes := np.sort(classes)) < 2:
        raise ValueError(
            f"y has one class or none, {classes.tolist()}: give partial_fit all `classes`"
        )
    labels.limit_classes(len(classes))
    label = np.minimum(np.searchsorted(classes, names), len(classes) - 1)[label]  # absent: weight 0
    if lazy.is_lazy(X):
        factors, used = np.ones(len(classes)), weight * factor > 0
        factors[label[used]] = np.broadcast_to(factor, len(label))[used]
        return classes, lazy.class_rows(opened, classes, factors, estimator.memory)
    return classes, Observations.unmerged(X, label[:, None], weight * factor)


def early_rows(
    early: Observations | None,
    known: Array | None,
    classes: Array,
    rows: Observations | lazy.Cluster,
    needed: bool,
    sweep: str,
) -> Observations | None:
    """All rows so far, while they are kept. If they are `needed`, the model must start anew."""
    if isinstance(rows, Observations):
        if known is None:
            return rows
        return early and replace(early, y=np.searchsorted(classes, known)[early.y]) + rows
    if sweep != "auto":
        raise ValueError('on Dask every worker takes part in each step: use sweep="auto"')
    if needed and known is not None:
        raise ValueError("this model cannot go on with a Dask collection; fit it again")
    return None
