"""Predictions that wait until they are asked for."""

import copy
import pickle
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mercer.estimators.lazy.reading import example_row, is_lazy, naming_partition, partitions
from mercer.estimators.lazy.source import message

Method = TypeVar("Method", bound=Callable[..., Any])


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
        example = call(example_row(X))
        several, sent = isinstance(example, tuple), message(call)
        results = [
            delayed(_applied)(sent, part, i, example) for i, part in enumerate(partitions(X))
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


def _called(model: Any, name: str, arguments: Any, options: dict[str, Any], X: Any) -> Any:
    found = getattr(model, name)(X, *arguments, **options)
    return found if isinstance(found, tuple) else np.asarray(found)


def _applied(call: bytes, X: Any, index: int, example: Any) -> Any:
    if X.shape[0]:
        return naming_partition(pickle.loads(call), index, X)
    return tuple(part[:0] for part in example) if isinstance(example, tuple) else example[:0]
