"""Dask arrays and frames: their rows stay on the workers, and only sums and models travel."""

import copy
import pickle
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import partial, wraps
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from mercer.arrays import Array, is_dense, spans
from mercer.engine.resources import Resources, reserve
from mercer.estimators import validation
from mercer.inference.observations import Observations
from mercer.inference.sources import Change, Held, Result, add

Method = TypeVar("Method", bound=Callable[..., Any])

SHARD_ROWS = 6000  # of a sample
FAN = 4  # partial sums that one task adds


def is_lazy(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


@dataclass
class Cluster:
    """A `Source` of delayed partitions. Sums have a fixed order, so a retry changes nothing."""

    parts: list[Any]
    sizes: list[int]
    memory: float | str | None

    def __post_init__(self) -> None:
        self.rows = sum(self.sizes)

    def total(
        self, task: Callable[[Observations], tuple[Any, ...]], numbers: int
    ) -> tuple[Any, ...]:
        from dask import delayed

        sent = message(task)
        sums = [delayed(_total)(part, sent, numbers, self.memory) for part in self.parts]
        while len(sums) > 1:
            sums = [delayed(add)(*sums[group]) for group in spans(len(sums), FAN)]
        return compute(sums[0])[0]

    def sample(self, count: int, seed: int, change: Change | None = None) -> "Cluster":
        from dask import delayed, persist

        sizes = np.diff(np.cumsum([0, *self.sizes]) * min(count, self.rows) // self.rows)
        taken = np.flatnonzero(sizes).tolist()
        pieces = [delayed(_drawn)(self.parts[i], int(sizes[i]), (seed, i)) for i in taken]
        groups = spans(len(taken), -(-len(taken) // (2 + sizes.sum() // SHARD_ROWS // 2 * 2)))
        sent = message(change)
        parts = persist(*(delayed(_joined)(sent, *pieces[group]) for group in groups))
        return Cluster(
            list(parts), [int(sizes[taken[group]].sum()) for group in groups], self.memory
        )

    def at_once(self, task: Callable[[Observations, Resources], Result]) -> Result:
        from dask import delayed

        rows = delayed(_joined)(message(None), *self.parts)
        return compute(delayed(_at_once)(rows, message(task), self.memory))[0]


def message(value: Any) -> Any:
    """One node of a graph, which Dask need not look into, and sends once to each worker."""
    import cloudpickle
    from dask import delayed

    return delayed(cloudpickle.dumps(value))


@contextmanager
def large_messages() -> Iterator[None]:
    """Dask takes a large graph for data that was sent by mistake. Here it is a model."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def compute(*nodes: Any) -> tuple[Any, ...]:
    import dask

    with large_messages():
        return dask.compute(*nodes)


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
    found = compute(*(delayed(_naming)(_class_totals, i, *part[1:]) for i, part in parts.items()))
    classes, totals = map(np.concatenate, zip(*found, strict=True))
    return (parts, sizes), classes, totals


def class_rows(opened: Any, classes: Array, factors: Array, memory: float | str | None) -> Cluster:
    return _cluster(opened[0], opened[1], partial(_class_rows, classes, factors), memory)


def unlabelled_rows(estimator: Any, X: Any) -> Cluster:
    return _cluster(*_opened(estimator, X, True), _unlabelled_rows, estimator.memory)


def lazily(method: Method) -> Method:
    """Given a Dask array or frame, the method gives Dask arrays that are yet to be computed."""

    @wraps(method)
    def either(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if not is_lazy(X):
            return method(self, X, *arguments, **options)
        import dask.array as da
        from dask import delayed

        check_is_fitted(self)
        if options.get("return_cov") or arguments[1:2] == (True,):
            raise ValueError("a covariance needs its rows in memory, and X is a Dask collection")
        model = copy.copy(self).set_params(n_jobs=1)
        model.__dict__ = {name: value for name, value in vars(model).items() if name[0] != "_"}
        call = partial(_called, model, method.__name__, arguments, options)
        example = call(_example(X))
        several, sent = isinstance(example, tuple), message(call)
        results = [
            delayed(_applied)(sent, part, i, example) for i, part in enumerate(_partitions(X))
        ]
        lengths = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * len(results)
        arrays = [
            da.concatenate(
                [
                    da.from_delayed(
                        result[place] if several else result, (n, *like.shape[1:]), like.dtype
                    )
                    for result, n in zip(results, lengths, strict=True)
                ]
            )
            for place, like in enumerate(example if several else [example])
        ]
        return tuple(arrays) if several else arrays[0]

    return either  # type: ignore[return-value]


def _opened(estimator: Any, X: Any, reset: bool, **others: Any) -> tuple[dict[int, Any], list[int]]:
    """The partitions of X and of the others, by their number, without those that are empty."""
    from dask import delayed

    validation.check_rows(estimator, _example(X), reset)
    columns = [_partitions(X)]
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
        columns.append(_partitions(other))
        if len(columns[-1]) != len(columns[0]):
            raise ValueError(f"X and {name} must have the same partitions")
    sizes = X.chunks[0] if isinstance(X.shape[0], int) else compute(*map(delayed(len), columns[0]))
    if not any(sizes):
        raise ValueError("X has no rows")
    parts = {i: part for i, part in enumerate(zip(*columns, strict=True)) if sizes[i]}
    return parts, [size for size in sizes if size]


def _partitions(X: Any) -> list[Any]:
    if not hasattr(X, "chunks"):
        return X.to_delayed()
    return (X.rechunk({1: -1}) if X.numblocks[1:] > (1,) else X).to_delayed().ravel().tolist()


def _example(X: Any) -> Any:
    """One row with the same columns."""
    import pandas as pd

    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, not {X.ndim}")
    zeros = np.zeros((1, X.shape[1]))
    return pd.DataFrame(zeros, columns=X.columns) if hasattr(X, "columns") else zeros


def _cluster(parts: dict[int, Any], sizes: list[int], read: Any, memory: Any) -> Cluster:
    from dask import delayed

    return Cluster([delayed(_naming)(read, i, *part) for i, part in parts.items()], sizes, memory)


# What follows runs on the workers.


def _naming(read: Callable[..., Any], index: int, *columns: Any) -> Any:
    try:
        return read(*columns)
    except ValueError as error:
        raise ValueError(f"partition {index}: {error}") from None


def _regression_rows(target: int, X: Any, y: Any, weight: Any, noise: Any) -> Observations:
    X = validation.check_rows(BaseEstimator(), X, reset=True)
    y = validation.check_targets(y, n := X.shape[0]).reshape(n, -1)[:, [target]]
    weight = validation.check_per_row(weight, "sample_weight", n, 1.0)
    return Observations.unmerged(X, y, weight, validation.check_per_row(noise, "noise", n, 0.0))


def _class_totals(y: Any, weight: Any) -> tuple[Array, Array]:
    classes, label = validation.check_labels(y, len(y))
    return classes, np.bincount(
        label, validation.check_per_row(weight, "sample_weight", len(y), 1.0)
    )


def _class_rows(classes: Array, factors: Array, X: Any, y: Any, weight: Any) -> Observations:
    X = validation.check_rows(BaseEstimator(), X, reset=True)
    names, label = validation.check_labels(y, X.shape[0])
    label = np.minimum(np.searchsorted(classes, names), len(classes) - 1)[label]  # absent: weight 0
    weight = validation.check_per_row(weight, "sample_weight", len(label), 1.0) * factors[label]
    return Observations.unmerged(
        X, label[:, None], weight * (classes[label] == np.asarray(y).ravel())
    )


def _unlabelled_rows(X: Any) -> Observations:
    X = validation.check_rows(BaseEstimator(), X, reset=True)
    return Observations.unmerged(X, np.empty((X.shape[0], 0)), np.ones(X.shape[0]))


def _aligned(rows: Observations) -> Observations:
    """Rows that came from another worker may lie otherwise in memory, and so round otherwise."""
    parts = (getattr(rows, item.name) for item in fields(rows))
    return Observations(
        *(np.require(part, None, ["C", "A"]) if is_dense(part) else part for part in parts)
    )


def _total(rows: Observations, task: bytes, numbers: int, memory: Any) -> tuple[Any, ...]:
    with reserve(memory, 1) as resources:
        return Held(_aligned(rows), resources).total(pickle.loads(task), numbers)


def _at_once(rows: Observations, task: bytes, memory: Any) -> Any:
    with reserve(memory, 1) as resources:
        return pickle.loads(task)(_aligned(rows), resources)


def _drawn(rows: Observations, count: int, seed: tuple[int, int]) -> Observations:
    return rows[np.sort(np.random.default_rng(seed).choice(len(rows), count, replace=False))]


def _joined(change: bytes, *pieces: Observations) -> Observations:
    with reserve(None, 1):
        return (pickle.loads(change) or replace)(_aligned(Observations.join(pieces)))


def _called(model: Any, name: str, arguments: Any, options: dict[str, Any], X: Any) -> Any:
    found = getattr(model, name)(X, *arguments, **options)
    return found if isinstance(found, tuple) else np.asarray(found)


def _applied(call: bytes, X: Any, index: int, example: Any) -> Any:
    if X.shape[0]:
        return _naming(pickle.loads(call), index, X)
    return tuple(part[:0] for part in example) if isinstance(example, tuple) else example[:0]
