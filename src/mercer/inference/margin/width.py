"""The length scales of a margin's kernel, where the user leaves them out."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from mercer.arrays import Array, Rows, squared_norms
from mercer.engine.matrix import KernelMatrix
from mercer.engine.neighbours import Neighbours
from mercer.inference import widths
from mercer.inference.distinct import Distinct
from mercer.kernels import Kernel
from mercer.linalg import cholesky

SAMPLE = 600
FEW = 20  # labels say nothing about a width
EDGES = 2
COSTS = (1.0, 10.0)
SHORTER, LONGER = 8, 2  # the most steps of a factor of 2 in LIBSVM's gamma


def resolve(
    given: Kernel, C: float | None, X: Rows, data: Distinct, names: Sequence[str] | None, seed: int
) -> tuple[Kernel, float]:
    """Scales from the columns' spreads, times the factor that best predicts left-out labels.

    A C that is left out as well is chosen with them. Label -1 is none. Least squares stands in for
    the margin, since one inverse gives all its leave-one-out errors.
    """
    costs, left_out = COSTS if C is None else (C,), widths.left_out(given)
    sample = X[data.rows[: widths.sample_size(X)]] if left_out else X
    kernel = widths.resolve(given, sample, names, seed)
    scales = widths.left_out_scales(given)
    rows = np.flatnonzero(data.label >= 0)[:SAMPLE]
    if not scales or len(rows) < FEW:
        return kernel, costs[0]
    X, label, weight = X[data.rows[rows]], data.label[rows], data.weight[rows]

    def scaled(step: int) -> Kernel:
        values = kernel.get_params()
        return kernel.with_values({name: values[name] * 2 ** (step / 2) for name in scales})

    @cache
    def loss(step: int, cost: float) -> float:
        K = KernelMatrix(scaled(step), X, compiled=True).dense(lower=True)
        return left_out_loss(K, label, weight, min(cost, COSTS[-1]))

    def walk(step: int, cost: float) -> tuple[float, int, float]:
        for move in (-1, 1):
            while -SHORTER <= step + move <= LONGER and loss(step + move, cost) < loss(step, cost):
                step += move
        return loss(step, cost), step, cost

    found = [walk(0, costs[0])]
    found += [walk(found[0][1], cost) for cost in costs[1:]]
    _, step, cost = min(found)
    return scaled(step), cost


def left_out_loss(K: Array, label: Array, weight: Array, C: float) -> float:
    """The squared hinge loss of each row under a ridge regression on the others. Overwrites K."""
    weight, signs = weight / weight.mean(), 2.0 * (label[:, None] == np.unique(label)) - 1
    cholesky.diagonal(K)[:] += 1 / (2 * C * weight)
    W = cholesky.invert_factor(cholesky.factor_with_jitter(K.copy)[0])
    centred = signs - weight @ signs / len(K)
    errors = W.T @ (W @ centred) / np.einsum("ij,ij->j", W, W)[:, None]
    return float(weight @ (np.maximum(signs * errors, 0) ** 2).sum(axis=1))


def within_reach(kernel: Kernel, given: Kernel, X: Rows, neighbours: int) -> Kernel:
    """Shorten the scales left out to a few edges of the graph, so that f can follow it."""
    points, values = kernel.coordinates(X), kernel.get_params()
    probes = points[:200]
    far = Neighbours(points).query(probes, min(neighbours + 1, points.shape[0]))[:, -1]
    factor = min(1.0, EDGES * float(np.median(squared_norms(probes - points[far]))) ** 0.5) or 1.0
    return kernel.with_values(
        {name: factor * values[name] for name in widths.left_out_scales(given)}
    )
