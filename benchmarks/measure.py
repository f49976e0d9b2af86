"""Measurements. Each runs in a process of its own, so that threads and memory are its alone."""

import multiprocessing
import resource
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import regressors
import tables


class Result(NamedTuple):
    seconds: float
    rmse: float
    nlpd: float
    coverage: float
    gigabytes: float


def isolated(function: Callable, *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def fastest(work: Callable[[], Any], patience: float = 1.0, most: int = 7) -> tuple[float, Any]:
    """The best time of some runs, repeated only while they are quick."""
    times: list[float] = []
    while len(times) < most and sum(times) < patience:
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return min(times), result


def peak_gigabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e9 if sys.platform == "darwin" else 1e6)


def regression(
    who: str, jobs: list[tuple[str, int | None]], folder: Path, seed: int
) -> list[Result]:
    """Fit and predict on each table and size. Memory is the process's peak so far."""
    from mercer.estimators.scores import regression_scores

    warnings.simplefilter("ignore")

    def run(data: tables.Split) -> tuple:
        return getattr(regressors, who)(data.X, data.y).answer(data.X_test)

    # Imports and compiled code are loaded before the clock starts.
    run(tables.split(*tables.simulated(6000, 0), 5000 if who == "mercer" else 100, 0))
    results = []
    for name, rows in jobs:
        source = (
            tables.simulated(rows + 2000, seed)
            if name == "simulated"
            else tables.read(folder, name)
        )
        data = tables.split(*source, rows, seed)
        seconds, (mean, std) = fastest(lambda data=data: run(data))
        scores = regression_scores(data.y_test, mean, std)
        results.append(
            Result(
                seconds, scores["RMSE"], scores["NLPD"], scores["95% coverage"], peak_gigabytes()
            )
        )
    return results


def product(who: str, width: int, rows: int = 16_384) -> float:
    """Seconds for an RBF kernel matrix times one vector."""
    from sklearn.metrics.pairwise import rbf_kernel

    from mercer.engine.matrix import KernelMatrix
    from mercer.engine.resources import reserve
    from mercer.kernels import RBF

    rng = np.random.default_rng(0)
    X, vector = rng.normal(size=(rows, width)), rng.normal(size=rows)
    single = X.astype(np.float32)

    def engine(Z: np.ndarray | None) -> np.ndarray:
        with reserve() as resources:
            return KernelMatrix(RBF(width**0.5, 1.0), X, Z, resources, error=1e-5) @ vector

    def chunked(X: np.ndarray, size: int) -> None:
        v = vector.astype(X.dtype)
        for start in range(0, rows, size):
            rbf_kernel(X[start : start + size], X, gamma=0.5 / width) @ v

    if who == "scikit_learn":
        ways = [partial(chunked, data, size) for data in (X, single) for size in (64, 256, 1024)]
    elif who == "gemm":
        out, other = np.empty((rows, rows), np.float32), single.copy()
        ways = [lambda: np.matmul(single, other.T, out=out)] * 2
    else:
        ways = [lambda: engine(None if who == "mercer" else X.copy())] * 2
    return min(fastest(way)[0] for way in ways)
