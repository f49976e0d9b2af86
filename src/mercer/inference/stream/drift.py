"""Running moments of the columns, which tell when a stream is sorted by one of them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mercer.arrays import Array

RECENT = 100  # rows, over which a stream is compared with its past
SHIFTED = 6.0  # the columns' mean squared distance from their usual means, in standard errors
WIDER = 1.5


@dataclass(frozen=True)
class Drift:
    origin: Array  # the first row, so that squares do not cancel
    sums: Array  # (3, d + 1): of all rows, of their squares and of the recent rows; lastly of 1
    marked: Array  # the spreads when the kernel was last chosen

    @classmethod
    def of(cls, X: Array) -> Self:
        return cls(X[0].copy(), np.zeros((3, X.shape[1] + 1)), np.zeros(X.shape[1]))

    def told(self, X: Array) -> Self:
        X, sums = X - self.origin, self.sums.copy()
        sums[2] *= np.exp(-len(X) / RECENT)
        sums[::2, :-1] += X.sum(axis=0)
        sums[1, :-1] += np.einsum("ij,ij->j", X, X)
        sums[:, -1] += len(X)
        return replace(self, sums=sums)

    def spreads(self) -> Array:
        mean, square = self.sums[:2, :-1] / self.sums[0, -1]
        return np.sqrt(np.maximum(square - mean**2, 0))

    def shifted(self) -> bool:
        """Whether the recent rows lie elsewhere than the others."""
        (mean, recent), spreads = self.sums[::2, :-1] / self.sums[::2, -1:], self.spreads()
        distances = (recent - mean)[spreads > 0] / spreads[spreads > 0]
        return bool(self.sums[2, -1] * distances @ distances > SHIFTED * len(distances))

    def widened(self, together: bool) -> bool:
        """Whether any column has, or with one scale for all, they have `together`."""
        now, then = (np.linalg.norm(s) if together else s for s in (self.spreads(), self.marked))
        return bool(np.any(now > WIDER * then))

    def mark(self) -> Self:
        return replace(self, marked=self.spreads())
