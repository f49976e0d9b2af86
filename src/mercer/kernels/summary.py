"""What the data says about the numbers that a kernel leaves out."""

from dataclasses import dataclass, replace

import numpy as np

from mercer.arrays import Array, Rows, column_range, dense, is_dense

SAMPLE_ROWS, ROBUST_COLUMNS, SPARSE_COLUMNS = 2000, 64, 512
# A constant column gets a spread so wide that a new value in it changes nothing.
IGNORED = 1e8


@dataclass(frozen=True)
class Summary:
    center: Array  # (d,)
    spread: Array  # (d,), positive
    varies: Array  # (d,), bool
    filled: Array  # (d,), how many rows are not 0 there
    rows: int
    X: Rows  # a sample of the rows
    y: Array  # their targets
    variance: float  # of the signal that this kernel is to explain
    ard: bool = True  # what `ard=None` means
    reach: float = 1.0  # a factor on starting length scales

    @classmethod
    def of(cls, X: Rows, y: Array, variance: float) -> "Summary":
        """Summarise rows that are in random order."""
        low, high = column_range(X)
        center = X.mean(axis=0)
        scatter = X.var(axis=0) if is_dense(X) else (X * X).mean(axis=0) - center**2
        # Only a two-valued column reaches this bound. Its step counts the same however rare.
        two_valued = scatter >= (high - center) * (center - low) * (1 - 1e-6)
        spread = np.where(two_valued | (scatter <= 0), (high - low) / 2, np.sqrt(np.abs(scatter)))
        if X.shape[1] <= ROBUST_COLUMNS:  # a wild value must not set a measurement's scale
            ordered = np.sort(dense(X[:SAMPLE_ROWS]), axis=0)
            usual = ordered[-1 - len(ordered) // 20] - ordered[len(ordered) // 20]
            spread = np.where(usual > 0, np.minimum(spread, usual), spread)
        varies = high - low > 1e-14 * np.abs(center)
        spread = np.where(varies, spread, IGNORED * np.maximum(np.abs(center), 1.0))
        filled = np.count_nonzero(X, axis=0) if is_dense(X) else X.count_nonzero(axis=0)
        sample = X[:SAMPLE_ROWS], y[:SAMPLE_ROWS]
        return cls(center, spread, varies, filled, X.shape[0], *sample, variance)

    def select(self, columns: list[int]) -> "Summary":
        return replace(
            self,
            center=self.center[columns],
            spread=self.spread[columns],
            varies=self.varies[columns],
            filled=self.filled[columns],
            X=self.X[:, columns],
        )

    def may_standardise(self) -> bool:
        """Not if the rows are sparse and very wide, as counts of words are."""
        return is_dense(self.X) or len(self.spread) <= SPARSE_COLUMNS

    def shares_a_unit(self) -> bool:
        """Whether the columns that are not nearly constant span similar ranges, as pixels do."""
        ordered = np.sort(dense(self.X[:500]), axis=0)
        spans, margin = ordered[-1] - ordered[0], len(ordered) // 20
        return bool(np.all(spans[ordered[margin] < ordered[-1 - margin]] > spans.max() / 4))

    def lengthscale(self, ard: bool) -> Array | float:
        """Scales under which two typical rows lie about 1.4 apart."""
        if ard and len(self.spread) > 1:
            return self.reach * self.spread * np.sqrt(max(self.varies.sum(), 1))
        return self.reach * float(np.linalg.norm(self.spread[self.varies]) or self.spread[0])
