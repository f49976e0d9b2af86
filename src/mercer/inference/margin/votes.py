"""The record of a fitted SVM, and its one-against-one votes."""

from dataclasses import dataclass

import numpy as np

from mercer.arrays import Array, Rows, spans
from mercer.engine.matrix import KernelMatrix, kernel_sums, query_batches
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

    def scores(self, X: Rows, resources: Resources) -> Array:
        """The second of two classes' margin; else each class's votes, and margins to break ties."""
        classes, vectors = len(self.intercepts), len(self.alpha)
        error = self.error if vectors > FEW_VECTORS else 0.0
        if classes == 2:
            signed = self.alpha[:, 0] - self.alpha[:, 1]
            sums = kernel_sums(self.kernel, X, self.X, signed, resources, error)
            return sums + self.intercepts[1, 0]
        row_bytes = 32 * resources.threads * (vectors + classes**2)
        height = max(1, min(resources.memory // row_bytes, max(256, 2**19 // vectors)))

        def tallies(matrix: KernelMatrix) -> Array:
            alpha = self.alpha.astype(matrix.tiles.dtype)
            found = matrix.resources.map(
                lambda strip: self._tally(matrix.block(strip, slice(None)), alpha),
                spans(matrix.shape[0], height),
            )
            return np.concatenate(list(found))

        batches = query_batches(self.kernel, X, self.X, resources, error)
        return np.concatenate([tallies(matrix) for matrix in batches])

    def _tally(self, K: Array, alpha: Array) -> Array:
        pulls = np.empty((len(self.intercepts), len(K), len(self.intercepts)), K.dtype)
        for pull, start, stop in zip(pulls, self.starts[:-1], self.starts[1:], strict=True):
            np.matmul(K[:, start:stop], alpha[start:stop], out=pull)
        margins = pulls - pulls.T + self.intercepts[:, None, :].astype(K.dtype)
        total = margins.sum(axis=2, dtype=float)
        return (np.count_nonzero(margins > 0, axis=2) + total / (3 * (np.abs(total) + 1))).T
