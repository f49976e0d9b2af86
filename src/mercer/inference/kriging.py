"""Condition each query on a few training rows of its own."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mercer.arrays import Array, Rows, stack_rows
from mercer.engine.matrix import KernelMatrix
from mercer.kernels import Kernel
from mercer.linalg import cholesky

BATCH_ENTRIES = 2**19


class Conditionals(NamedTuple):
    """With L L' the covariance of a query's neighbours, nearest first.

    A leading part of each vector gives the answer for that many neighbours.
    """

    cross: Array  # (m, k), L^-1 k(neighbours, query)
    targets: Array  # (m, targets, k), L^-1 y
    prior: Array  # (m,), k(query, query)

    def mean(self, count: int | None = None) -> Array:
        return np.vecdot(self.targets[:, :, :count], self.cross[:, None, :count])

    def variance(self, count: int | None = None) -> Array:
        cross = self.cross[:, :count]
        return np.maximum(self.prior - np.vecdot(cross, cross), 0)


def batch_size(count: int, width: int) -> int:
    """How many queries with this many neighbours and columns to take at once."""
    return max(1, BATCH_ENTRIES // ((count + 1) * (count + 1 + min(width, 1000))))


def condition(
    kernel: Kernel, X: Rows, y: Array, noise: Array, queries: Rows, nearest: Array
) -> Conditionals:
    """`nearest` is (m, k) and indexes X, the centred y and the noise."""
    return next(condition_each(kernel, X, y, noise[:, None], queries, nearest))


def condition_each(
    kernel: Kernel, X: Rows, y: Array, noises: Array, queries: Rows, nearest: Array
) -> Iterator[Conditionals]:
    """The same for each column of `noises`."""
    m, k = nearest.shape
    order = np.column_stack([np.arange(m * k).reshape(m, k), m * k + np.arange(m)])
    K = KernelMatrix(kernel, stack_rows([X[nearest.ravel()], queries])[order.ravel()])
    kept = K.stack(k + 1) if noises.shape[1] > 1 else None
    for noise in noises.T:
        for jitter in cholesky.JITTERS:
            C = K.stack(k + 1) if kept is None else kept.copy()
            diagonal = cholesky.diagonal(C)[:, :k]
            diagonal += noise[nearest] + max(jitter, 1e-13) * diagonal
            vectors = np.concatenate([C[:, k:, :k], y[nearest].transpose(0, 2, 1)], axis=1)
            vectors = np.ascontiguousarray(vectors)
            if cholesky.whiten_each(C, vectors):
                yield Conditionals(vectors[:, 0], vectors[:, 1:], C[:, k, k])
                break
        else:
            raise ValueError(cholesky.INDEFINITE)
