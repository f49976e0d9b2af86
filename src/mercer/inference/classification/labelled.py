"""Training rows with their classes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mercer.arrays import Array, Rows, stack_columns, stack_rows
from mercer.inference.observations import Observations, fingerprints

CONFLICTS = 0.05  # the share of repeated inputs with several labels that shows real repeats
FEW_ROWS, GRID_COLUMNS = 64, 256


@dataclass(frozen=True)
class Labelled:
    """Distinct pairs of input and label, in a random order that depends on the rows alone.

    Rows with equal inputs lie side by side: apart, each would look like a label without noise.
    """

    X: Rows
    label: Array  # (n,), from 0 to classes - 1
    weight: Array
    classes: int

    @classmethod
    def merge(cls, X: Rows, label: Array, weight: Array, seed: int) -> Self:
        code = label.astype(float)
        merged = Observations.merge(X, code[:, None], weight, code, seed)  # equal codes merge
        data = cls(merged.X, merged.known.astype(int), merged.weight, int(label.max()) + 1)
        _, firsts, groups = np.unique(fingerprints(data.X), return_index=True, return_inverse=True)
        if len(firsts) == len(data):
            return data
        return data[
            np.argsort(np.random.default_rng(seed).permutation(len(firsts))[groups], kind="stable")
        ]

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(self.X[rows], self.label[rows], self.weight[rows], self.classes)

    @property
    def latents(self) -> int:
        """Two classes share one latent function, the log odds of the second."""
        return 1 if self.classes == 2 else self.classes

    def totals(self) -> Array:
        return np.bincount(self.label, self.weight, self.classes)

    def residual(self, g: Array) -> Array:
        """The weighted one-hot labels less the probabilities g, (n, latents)."""
        residual = -g
        residual[np.arange(len(g)), self.label] += 1
        return self.weight[:, None] * residual[:, -self.latents :]

    def weighted(self, values: Array) -> Array:
        return (self.weight * values.T).T

    def total(self, values: Array) -> float:
        """The weighted sum of each row's value at its own label."""
        return float(self.weight @ values[np.arange(len(values)), self.label])

    def as_evidence(self) -> tuple[Self, Self]:
        """The rows to solve on and to learn the kernel on, with weights that count observations.

        Where repeated inputs show several labels, or are so coarse that they must recur, every
        repeat is an observation. Elsewhere equal rows are copies, or weights state importance:
        counted, they would show labels without noise, and the model would learn its rows by heart.
        """
        total, n = self.weight.sum(), len(self)
        if total > n and (self._repeats_differ() or self._fills_a_grid()):
            return self, self
        weight = self.weight * (max(n, min(total, FEW_ROWS)) / total)
        capped = np.minimum(weight / np.median(weight), 1) * max(1, min(total, FEW_ROWS) / n)
        return replace(self, weight=weight), replace(self, weight=capped)

    def firsts(self) -> Array:
        """The first row of each distinct input."""
        return np.flatnonzero(np.diff(fingerprints(self.X), prepend=np.inf))

    def is_repeated(self) -> bool:
        """Among many repeats, leaving out a merged row says little about one new observation."""
        return bool(self.weight.mean() > 1.5)

    def _repeats_differ(self) -> bool:
        firsts = self.firsts()
        labels, totals = np.diff(firsts, append=len(self)), np.add.reduceat(self.weight, firsts)
        return bool(np.sum(labels > 1) > CONFLICTS * np.sum(totals > 1))

    def _fills_a_grid(self) -> bool:
        """Whether half of one row and half of the next often make a third row of the table."""
        X, half = self.X, self.X.shape[1] // 2
        if X.shape[1] > GRID_COLUMNS or (count := min(len(self) - 1, 1000)) < 1:
            return False
        spliced = stack_columns([X[:count, :half], X[1 : count + 1, half:]])
        keys, new = np.split(fingerprints(stack_rows([X, spliced])), [len(self)])
        third = np.isin(new, keys) & (new != keys[:count]) & (new != keys[1 : count + 1])
        return bool(third.mean() > 0.1)
