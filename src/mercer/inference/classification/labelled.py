"""Training rows with their classes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mercer.arrays import Array, Rows
from mercer.inference.observations import Observations

CONFLICTS = 0.05  # the share of repeated inputs with several labels that shows real repeats
FEW_ROWS = 64


@dataclass(frozen=True)
class Labelled:
    """Distinct pairs of input and label, in a random order that depends on the rows alone."""

    X: Rows
    label: Array  # (n,), from 0 to classes - 1
    weight: Array
    classes: int

    @classmethod
    def merge(cls, X: Rows, label: Array, weight: Array, seed: int) -> Self:
        code = label.astype(float)
        merged = Observations.merge(X, code[:, None], weight, code, seed)  # equal codes merge
        return cls(merged.X, merged.known.astype(int), merged.weight, int(label.max()) + 1)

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

        Where repeated inputs show several labels, every repeat is an observation. Elsewhere equal
        rows are copies, or weights state importance: counted, they would show labels without
        noise, and the model would learn its rows by heart.
        """
        total, n = self.weight.sum(), len(self)
        if total > n and self._repeats_differ():
            return self, self
        weight = self.weight * (max(n, min(total, FEW_ROWS)) / total)
        capped = np.minimum(weight / np.median(weight), 1) * max(1, min(total, FEW_ROWS) / n)
        return replace(self, weight=weight), replace(self, weight=capped)

    def inputs(self, seed: int = 0) -> Observations:
        """The distinct inputs."""
        label = self.label[:, None].astype(float)
        return Observations.merge(self.X, label, self.weight, np.zeros(len(self)), seed)

    def _repeats_differ(self) -> bool:
        inputs = self.inputs()
        return bool(np.sum(inputs.distinct > 1) > CONFLICTS * np.sum(inputs.weight > 1))
