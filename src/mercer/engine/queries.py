"""Kernel values between new rows and the rows that a model predicts from."""

from collections.abc import Callable

import numpy as np

from mercer.arrays import Array, Rows, dense_like, is_dense, spans
from mercer.engine import device
from mercer.engine.matrix import THREADED_ENTRIES, KernelMatrix
from mercer.engine.resources import Resources
from mercer.engine.tiles import Columns

LEAST_ROWS = 128  # fewer do not repay a pass over the fitted rows
STRIP_NUMBERS, STRIP_ENTRIES = 2**20, 2**27  # held at once, and computed before Ctrl-C is heard


class FittedRows(Columns):
    """A model keeps one, so that its rows are scaled once for all its predictions."""

    def over(
        self,
        task: Callable[[KernelMatrix], Array],
        X: Rows,
        resources: Resources,
        numbers: int = 0,
        error: float = 0.0,
    ) -> Array:
        """Join the task's results on K(strip of X, rows). It holds so many `numbers` for a row."""
        n, (m, width) = X.shape[0], self.rows.shape
        numbers += width if is_dense(self.rows) else 1
        height = max(1, resources.memory // (32 * resources.threads * numbers))
        if device.current() is None:
            share = n if n * (m + width) < THREADED_ENTRIES else -(-n // (2 * resources.threads))
            height = min(
                height, max(LEAST_ROWS, min(STRIP_NUMBERS // numbers, STRIP_ENTRIES // m, share))
            )

        def strip(rows: Rows) -> Array:
            return task(KernelMatrix(self.kernel, dense_like(rows, self.rows), self, error=error))

        if n <= height:
            return strip(X)
        return np.concatenate(list(resources.map(lambda rows: strip(X[rows]), spans(n, height))))

    def sums(self, X: Rows, coefficients: Array, resources: Resources, error: float = 0.0) -> Array:
        """K(X, rows) @ coefficients."""
        numbers = coefficients.size // max(len(coefficients), 1)
        return self.over(lambda matrix: matrix @ coefficients, X, resources, numbers, error)
