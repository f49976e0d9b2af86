"""Training rows, with rows that share their inputs merged into one."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Self

import numpy as np

from mercer.arrays import Array, Rows, column_range, is_dense, require_fit, stack_rows


@dataclass(frozen=True)
class Observations:
    """Distinct inputs, in a random order that depends on the rows alone and not on their order.

    Merging loses nothing, since a GP sees repeats only through their mean and their scatter. It
    makes a weight equal to that many repeats by construction.
    """

    X: Rows
    y: Array  # (n, targets), the weighted mean of the merged rows
    weight: Array  # (n,), their total weight
    known: Array  # (n,), the noise variance given for each of them
    scatter: Array  # (n, targets), their weighted squared deviations from the mean
    distinct: Array  # (n,), how many of them differ in their targets

    def __post_init__(self) -> None:
        require_fit({len(self.y), len(self.weight), len(self.known)}, {self.X.shape[0]})

    @classmethod
    def merge(cls, X: Rows, y: Array, weight: Array, known: Array, seed: int) -> Self:
        if not weight.all():
            X, y, weight, known = (part[np.flatnonzero(weight)] for part in (X, y, weight, known))
        order, starts = equal_runs(X, known, y.T)
        shuffle = np.random.default_rng(seed).permutation(len(starts))
        rows = order[starts[shuffle]]
        if len(rows) == len(y):  # nothing to merge
            return cls(
                X[rows], y[rows], weight[rows], known[rows], np.zeros(y.shape), np.ones(len(y))
            )
        y, weight = y[order], weight[order]
        group = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(order)))
        total = np.add.reduceat(weight, starts)
        offset = y - y[starts][group]  # exactly 0 among copies
        shift = np.add.reduceat(weight[:, None] * offset, starts) / total[:, None]
        scatter = np.add.reduceat(weight[:, None] * (offset - shift[group]) ** 2, starts)
        changes = np.append(False, (y[1:] != y[:-1]).any(axis=1) & (group[1:] == group[:-1]))
        distinct = 1.0 + np.add.reduceat(changes, starts, dtype=float)
        mean = y[starts] + shift
        return cls(
            X[rows], mean[shuffle], total[shuffle], known[rows], scatter[shuffle], distinct[shuffle]
        )

    @classmethod
    def unmerged(cls, X: Rows, y: Array, weight: Array, known: Array | float = 0.0) -> Self:
        """Rows as they come, each one observation. It takes no memory."""
        zeros, ones = np.broadcast_to(0.0, y.shape), np.broadcast_to(1.0, len(y))
        return cls(X, y, weight, np.broadcast_to(known, len(y)), zeros, ones)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(*(getattr(self, item.name)[rows] for item in fields(self)))

    def __add__(self, other: Self) -> Self:
        return self.join([self, other])

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        return cls(
            *(stack_rows([getattr(each, item.name) for each in pieces]) for item in fields(cls))
        )

    def mean(self) -> Array:
        return self.y[0] + self.weight @ (self.y - self.y[0]) / self.weight.sum()

    def variance(self) -> Array:
        squares = self.weight @ (self.y - self.mean()) ** 2 + self.scatter.sum(axis=0)
        return squares / self.weight.sum()

    def noise(self, shared: float) -> Array:
        """The noise variance of each merged row."""
        return (shared + self.known) / self.weight

    def counts(self) -> Array:
        """How many independent observations each merged row stands for.

        Where repeated inputs usually differ in their targets, every repeat is a measurement.
        Elsewhere equal rows are copies, or weights state precision: counting them would show a
        noise of 0, and intervals would collapse.
        """
        repeated = self.weight > 1
        if repeated.any() and (self.distinct[repeated] > 1).mean() > 0.5:
            return np.maximum(self.weight, self.distinct)
        return self.distinct

    def merged_evidence(self, shared: float) -> float:
        """What the evidence of the rows as given exceeds that of the merged rows by."""
        noise = shared + self.known
        rows = np.flatnonzero((self.weight != 1) & (noise > 0))
        weight = self.weight[rows]
        logs = (weight - 1) * np.log(2 * np.pi * noise[rows]) + np.log(weight)
        return -0.5 * float((logs[:, None] + self.scatter[rows] / noise[rows, None]).sum())


def equal_runs(X: Rows, kind: Array, ties: Array) -> tuple[Array, Array]:
    """An order that puts equal rows of one `kind` side by side, and where each run of them starts.

    The rows of `ties` order a run.
    """
    key = fingerprints(X)
    order, starts = np.argsort(key), np.arange(len(key))
    tied = np.flatnonzero(key[order[1:]] == key[order[:-1]])
    if len(tied):
        order = np.lexsort((*ties, kind, key))
        first, second = order[tied], order[tied + 1]
        differ = (X[first] != X[second]).sum(axis=1) + (kind[first] != kind[second])
        starts = np.delete(starts, tied[differ == 0] + 1)
    return order, starts


def fingerprints(X: Rows) -> Array:
    """A number per row: equal for equal rows, and in an order that units do not change."""
    low, high = column_range(X)
    direction = _direction(X.shape[1]) / np.where(high > low, high - low, np.inf)
    # BLAS may round equal rows differently, by their position.
    return np.einsum("ij,j->i", X, direction) if is_dense(X) else X @ direction


@lru_cache(maxsize=1)
def _direction(width: int) -> Array:
    return np.random.default_rng(0).uniform(1, 2, width)
