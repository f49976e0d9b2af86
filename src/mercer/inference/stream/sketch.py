"""The paper's approximate kernel, in which one small penalty stands for all past graphs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from mercer.arrays import Array, Rows, dense, is_dense, stack_rows
from mercer.engine.resources import Resources
from mercer.inference.stream.belief import Belief, Examples, Margin, Update

VECTORS = 20


@dataclass(frozen=True)
class Sketch:
    """Sums of the batches' leading singular vectors and values, and lowest frequencies."""

    X: Rows  # the support rows so far
    multipliers: Array
    vectors: Array  # (at most VECTORS, d)
    sums: Array  # (3, the same): the singular values, the Laplacian's eigenvalues, and the count
    beta: float

    @classmethod
    def empty(cls, belief: Belief) -> Self:
        count = min(VECTORS, width := belief.X.shape[1])
        return cls(belief.X, belief.mean, np.zeros((count, width)), np.zeros((3, count)), 0.0)

    def learn(
        self,
        old: Belief,
        batch: Examples,
        M: Array | None,
        beta: float,
        margin: Margin,
        resources: Resources,
    ) -> tuple[Update, Self]:
        c = np.pad(self.multipliers, ((0, 0), (0, len(old.bias) - self.multipliers.shape[1])))
        belief = Belief(old.kernel, self.X, c, old.bias, c, old.bias)
        if (count := int(np.count_nonzero(self.sums[2]))) > 0:
            values, frequencies, batches = self.sums[:, :count]
            V = self.vectors[:count] / batches[:, None]
            past = Examples(
                V if is_dense(self.X) else sparse.csr_array(V), np.full(count, -1), batches
            )
            penalty = np.diag(2 * self.beta * values**2 * frequencies / batches**3)
            belief = belief.learn(past, penalty, margin, 1.0, resources).belief
        update = belief.learn(batch, M, margin, 1.0, resources)
        vectors, sums = self.vectors.copy(), self.sums.copy()
        if M is not None:
            _, values, V = np.linalg.svd(dense(batch.X), full_matrices=False)
            count = min(len(V), len(vectors))
            V = V[:count]
            vectors[:count] += V * np.where(np.vecdot(V, vectors[:count]) < 0, -1, 1)[:, None]
            frequencies = np.maximum(np.linalg.eigvalsh(M / (2 * beta)), 0)
            sums[:, :count] += values[:count], frequencies[:count], np.ones(count)
        used = np.flatnonzero(update.multipliers.any(axis=1))
        X = stack_rows([self.X, batch.X[np.flatnonzero(batch.label >= 0)[used]]])
        c = np.vstack([c, update.multipliers[used]])
        return update, type(self)(X, c, vectors, sums, self.beta + beta * (M is not None))
