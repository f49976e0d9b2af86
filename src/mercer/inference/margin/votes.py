"""The record of a fitted SVM, and its one-against-one votes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mercer.arrays import Array, Rows
from mercer.engine.matrix import KernelMatrix
from mercer.engine.queries import FittedRows
from mercer.engine.resources import Resources
from mercer.kernels import Kernel

FEW_VECTORS = 256  # predict in float64


@dataclass(frozen=True)
class Votes:
    kernel: Kernel
    X: Rows  # the distinct support vectors, class by class
    starts: Array  # (classes + 1,)
    alpha: Array  # (rows of X, classes): the multiplier against each other class
    intercepts: Array  # (classes, classes), in favour of the row's class
    error: float  # that a kernel value may have

    @cached_property
    def fitted(self) -> FittedRows:
        return FittedRows(self.kernel, self.X)

    def scores(self, X: Rows, resources: Resources) -> Array:
        """The second of two classes' margin; else each class's votes, and margins to break ties."""
        classes, vectors = len(self.intercepts), len(self.alpha)
        error = self.error if vectors > FEW_VECTORS else 0.0
        if classes == 2:
            signed = self.alpha[:, 0] - self.alpha[:, 1]
            return self.fitted.sums(X, signed, resources, error) + self.intercepts[1, 0]
        return self.fitted.over(self._tally, X, resources, vectors + classes**2, error)

    def _tally(self, matrix: KernelMatrix) -> Array:
        K = matrix.block(slice(None), slice(None))
        alpha = self.alpha.astype(K.dtype)
        pulls = np.empty((len(self.intercepts), len(K), len(self.intercepts)), K.dtype)
        for pull, start, stop in zip(pulls, self.starts[:-1], self.starts[1:], strict=True):
            np.matmul(K[:, start:stop], alpha[start:stop], out=pull)
        margins = pulls - pulls.T + self.intercepts[:, None, :].astype(K.dtype)
        total = margins.sum(axis=2, dtype=float)
        return (np.count_nonzero(margins > 0, axis=2) + total / (3 * (np.abs(total) + 1))).T
