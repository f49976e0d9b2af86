"""Checks on classes and their weights."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d

from mercer.arrays import Array
from mercer.estimators.validation import LARGEST, check_weights, row_name

MOST_CLASSES = 1000


def check_labels(y: Any, rows: int) -> tuple[Array, Array]:
    """The classes in order, and each row's position among them."""
    index = y.index if hasattr(y, "iloc") else None
    y = _label_column(y, rows)
    if y.dtype.kind in "fO":
        import pandas as pd

        gaps = pd.isna(y) if y.dtype == object else ~np.isfinite(y)
        if gaps.any():
            row = int(gaps.argmax())
            raise ValueError(f"y contains {y[row]!s}, which is no class, in {row_name(index, row)}")
    if y.dtype == object and len({isinstance(label, str) for label in y}) > 1:
        raise ValueError("y mixes text with other values; give the classes as one or the other")
    if y.dtype.kind not in "iubU" and (kind := type_of_target(y)) not in ("binary", "multiclass"):
        raise ValueError(
            f"Unknown label type: {kind}. Classes are text or whole numbers; to predict a "
            "measurement use GPRegressor"
        )
    return np.unique(y, return_inverse=True)


def check_partial_labels(y: Any, rows: int, unlabeled: Any) -> tuple[Array, Array]:
    """The same, with position -1 for None, NaN and the `unlabeled` marker."""
    y = _label_column(y, rows)
    known = np.ones(rows, dtype=bool)
    if y.dtype.kind in "fO":
        import pandas as pd

        known = ~pd.isna(y)
    if unlabeled is not None:  # an array of text holds -1 as "-1"
        known[known] = y[known] != (str(unlabeled) if y.dtype.kind == "U" else unlabeled)
    label, y = np.full(rows, -1), y[known]
    if len(y) == 0:
        return y, label
    if y.dtype == object and not any(isinstance(name, str) for name in y):
        y = np.array(y.tolist())
    classes, label[known] = check_labels(y, len(y))
    return classes, label


def _label_column(y: Any, rows: int) -> Array:
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    if isinstance(y, list | tuple) and any(label is None or label != label for label in y):
        y = np.array(y, dtype=object)  # or NaN among text would become "nan"
    if hasattr(y, "iloc") and y.ndim == 1 and str(y.dtype) in ("object", "str"):
        y = y.to_numpy(object)  # scikit-learn would first import its layer over frames
    if not (type(y) is np.ndarray and y.ndim == 1):
        y = column_or_1d(y, warn=True)
    if len(y) != rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {rows} and {len(y)}")
    return y


def check_classes(
    classes: Array, label: Array, sample_weight: Any, class_weight: Any
) -> tuple[Array, Array, Array]:
    """The classes that have any weight, each row's position among them, and its whole weight."""
    weight, known = check_weights(sample_weight, len(label)).copy(), label >= 0
    weight[known] *= check_class_weight(class_weight, classes, label[known], weight[known])
    present = np.bincount(label[known], weight[known], len(classes)) > 0
    classes = classes[present]
    if len(classes) < 2:
        raise ValueError(f"y has one class or none, {classes.tolist()}: at least two are needed")
    limit_classes(len(classes))
    return classes, np.append(np.maximum(np.cumsum(present) - 1, 0), -1)[label], weight


def joined_classes(old: Array, new: Array) -> Array:
    """The old classes, and then those that are new."""
    known = set(old.tolist())
    new = new[[name not in known for name in new.tolist()]]
    if len(old) == 0 or len(new) == 0:
        return old if len(old) else new
    if isinstance(old[0], str) != isinstance(new[0], str):
        raise ValueError(
            f"y has the class {new.tolist()[0]!r}, and earlier ones are like {old.tolist()[0]!r}"
        )
    return np.concatenate(
        [old, new.astype(old.dtype) if new.dtype == float and old.dtype.kind == "i" else new]
    )


def class_positions(classes: Array, y: Any) -> tuple[Array, list[Any]]:
    """Each row's place among the classes and then those that only y has; and all of them."""
    import pandas as pd

    own, given = pd.Index(classes, dtype=object), pd.Index(np.asarray(y), dtype=object)
    names = own.append(given[~given.isin(own)].unique())
    return names.get_indexer(given), names.tolist()


def limit_classes(count: int) -> None:
    if count > MOST_CLASSES:
        raise ValueError(
            f"y has {count:,} classes, and the limit is {MOST_CLASSES:,}; to predict a "
            "measurement use GPRegressor"
        )


def check_class_weight(given: Any, classes: Array, label: Array, weight: Array) -> Array | float:
    """The factor on each row's weight."""
    if given is None:
        return 1.0
    if isinstance(given, dict):
        values = [given.get(name, 1.0) for name in classes.tolist()]
        # A fold of cross-validation may lack a class, so only a likely misspelling is refused.
        unknown = [name for name in given if name not in classes.tolist()]
        if unknown and len(given) - len(unknown) < len(classes):
            raise ValueError(f"class_weight names {unknown[0]!r}, which is not a class of y")
        if not all(isinstance(value, Real) and 0 <= float(value) < LARGEST for value in values):
            raise ValueError(f"class_weight must hold finite numbers, none negative: {given!r}")
        return np.array(values, dtype=float)[label]
    if not isinstance(given, str) or given != "balanced":
        raise ValueError(f'class_weight must be a dict or "balanced", not {given!r}')
    totals = np.bincount(label, weight)
    return totals[totals > 0].mean() / np.where(totals > 0, totals, 1)[label]


class PartlyLabelled(ClassifierMixin):
    """A classifier that takes rows with no label."""

    unlabeled: Any

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label."""
        predicted = self.predict(X)
        classes, label = check_partial_labels(y, len(predicted), self.unlabeled)
        known, weight = label >= 0, check_weights(sample_weight, len(label))
        if not known.any():
            raise ValueError("y has no label to score against")
        return accuracy_score(classes[label[known]], predicted[known], sample_weight=weight[known])
