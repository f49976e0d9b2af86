"""One multi-task regression from raw rows: standardise the tasks, learn, and solve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mercer.arrays import Array, Rows
from mercer.inference.observations import Observations
from mercer.inference.regression.posterior import Settings, widening
from mercer.inference.space import ARD_COLUMNS
from mercer.inference.tasks import learning, posterior
from mercer.inference.tasks.evidence import Block, TaskModel
from mercer.inference.tasks.learning import Space
from mercer.kernels import Kernel
from mercer.kernels.radial import NARROW
from mercer.kernels.summary import Summary
from mercer.linalg.cholesky import correlation

REACH = 0.5  # short scales grow more readily than long ones shrink
SHARED = 0.7  # of the signal, at the start
UNLIKE = 4.0  # a ratio of spreads, or a distance in spreads, that shows another quantity


class Options(NamedTuple):
    kernel: Kernel
    covariance: str | Array
    rank: int | None
    noise: Array | None
    shared_noise: bool
    mean: Array | None
    optimize: bool
    method: str
    names: Sequence[str] | None


@dataclass(frozen=True)
class Tasks:
    """The model and the posterior are in each task's `unit`, about its `mean`."""

    model: TaskModel
    posterior: Any
    mean: Array
    unit: Array
    new_noise: Array
    log_evidence: float
    widening: float = 1.0  # of variances, for the errors in what was learned


def fit(
    X: Rows, Y: Array, task: Array | None, weight: Array, options: Options, settings: Settings
) -> tuple[Tasks, str, float]:
    """With the method and the residual. Y has a column for each task, unless `task` is given."""
    if task is None:
        Y, X, weight = Y[weight > 0], X[np.flatnonzero(weight)], weight[weight > 0]
    count, labelled = Y.shape[1] if task is None else int(task.max()) + 1, task is not None
    rows, tasks = np.nonzero(~np.isnan(Y)) if task is None else (np.arange(len(Y)), task)
    y = Y[rows, 0 if labelled else tasks]
    mean, unit, alike = _units(y, tasks, weight[rows], count, labelled, options.mean)
    y, whole = (y - mean[tasks]) / unit[tasks], not labelled and len(y) == Y.size
    if whole:
        data = Observations.merge(X, y.reshape(Y.shape), weight, np.zeros(len(Y)), settings.seed)
    else:  # rows that differ in `known` stay apart
        data = Observations.merge(X[rows], y[:, None], weight[rows], 1.0 * tasks, settings.seed)
    block = Block(
        replace(data, known=0 * data.known, distinct=data.counts()),
        None if whole else data.known.astype(int),
    )
    method = posterior.choose_method(options.method, block, settings.resources)
    table = None if labelled else np.nan_to_num((Y - mean) / unit)
    space = _start(block, table, unit, alike, options, settings)
    model = learning.learn(space, block, settings.resources, settings.report, settings.seed)
    found, value, method, reached = posterior.solve(model, block, options.method, method, settings)
    average = data.weight.sum() / block.data.distinct.sum() if options.noise is None else 1.0
    value -= weight[rows] @ np.log(unit[tasks])
    learned = learning.freedom(space, block) * (options.optimize and options.noise is None)
    factor = widening(learned, block.data.distinct.sum() * data.y.shape[1])
    fitted = Tasks(model, found, mean, unit, model.noise / average, float(value), factor)
    return fitted, method, reached


def _units(
    y: Array, task: Array, weight: Array, count: int, labelled: bool, given: Array | None
) -> tuple[Array, Array, bool]:
    """Each task's mean and spread, and whether all measure one quantity and so share those."""

    def moments(group: Array, given: Array | None) -> tuple[Array, Array]:
        totals = np.bincount(group, weight)
        mean = np.bincount(group, weight * y) / totals if given is None else given
        spread = np.sqrt(np.bincount(group, weight * (y - mean[group]) ** 2) / totals)
        return mean, np.where(spread > 1e-12 * np.abs(mean), spread, np.abs(mean) + (mean == 0))

    own, spread = moments(task, None)
    known = np.bincount(task, weight > 0) >= 10  # rows enough to tell
    usual = np.median(spread[known]) if known.any() else 0
    alike = labelled and not np.any(
        (np.abs(np.log(spread / (usual or 1))) > np.log(UNLIKE) / 2 + 0.2)[known]
        | (np.abs(own - np.median(own)) > UNLIKE * usual)[known]
    )
    if not alike:
        return *moments(task, given), False
    mean, spread = moments(0 * task, None)
    return np.full(count, mean[0]) if given is None else given, np.full(count, spread[0]), True


def _start(
    rows: Block, table: Array | None, unit: Array, alike: bool, options: Options, settings: Settings
) -> Space:
    data, count, optimize = rows.data, len(unit), options.optimize
    structure, own, W = options.covariance, np.zeros(count), np.zeros((count, 0))
    signal = (
        1.0 if isinstance(structure, str) else 1 / (np.mean(structure.diagonal() / unit**2) or 1)
    )
    summary = replace(Summary.of(data.X, data.y[:, 0], signal), reach=REACH)
    kernel = options.kernel.resolve(
        replace(
            summary,
            ard=data.X.shape[1] <= NARROW
            or (data.X.shape[1] <= ARD_COLUMNS and not summary.shares_a_unit()),
        ),
        options.names,
    )
    level = 1 / (float(kernel.diagonal(data.X[:256]).mean()) or 1.0)
    noise = np.full(count, 0.2 * data.weight.sum() / data.distinct.sum())
    if options.noise is not None:
        noise = np.maximum(options.noise / unit**2, 1e-12)
    learns: tuple[bool, ...] = (
        optimize,
        options.noise is None,
        options.noise is None and not options.shared_noise,
    )
    if not isinstance(structure, str):
        return Space(
            kernel, noise, own, W, structure / np.outer(unit, unit), learns + (False,) * 4, alike
        )
    shared = {"independent": 0.0, "pooled": 1.0}.get(structure, SHARED)
    W = np.full((count, int(shared > 0)), shared**0.5)
    if structure == "learned":
        rank = options.rank or (1 if alike else min(max(count - 1, 1), 3))
        W = _directions(table, count, min(rank, count), settings.seed)
    own = np.full(count, 1 - shared)
    learns += (optimize, optimize, optimize, optimize and structure == "learned")
    return Space(kernel, noise, level * own, level**0.5 * W, 0.0, learns, alike)


def _directions(table: Array | None, count: int, rank: int, seed: int) -> Array:
    """The targets' leading principal components, or else nearly pooled tasks."""
    if table is None:
        W = 0.1 * np.random.default_rng(seed).standard_normal((count, rank))
        W[:, 0] = SHARED**0.5
        return W
    values, vectors = np.linalg.eigh(correlation(table.T @ table) + 0.05)
    return vectors[:, -rank:] * np.sqrt(SHARED * np.maximum(values[-rank:], 0.01))
