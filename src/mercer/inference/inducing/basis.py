"""Features on inducing inputs, and the choice of those inputs."""

from typing import NamedTuple

import numpy as np

from mercer.arrays import Array, Rows, dense_like, spans
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import Resources
from mercer.inference.propagation.sites import Site
from mercer.kernels import Kernel
from mercer.linalg import cholesky
from mercer.linalg.pivoted import pivoted_cholesky
from mercer.linalg.preconditioner import landmark_whitener

JITTER = 1e-8
CANDIDATES = 4  # rows for each pivot


class Basis(NamedTuple):
    """phi(x) = W k(Z, x), whose weights have a standard normal prior."""

    kernel: Kernel
    Z: Rows
    W: Array

    @classmethod
    def of(cls, kernel: Kernel, Z: Rows) -> "Basis":
        return cls(kernel, Z, landmark_whitener(kernel, Z, JITTER))

    def light(self) -> "Basis":
        """Without W. Its features are the raw values, whose sums can be whitened afterwards."""
        return self._replace(W=self.W[:0])

    def may_whiten_later(self, precision: float) -> bool:
        """That spares half of the work, and magnifies the rounding of a sum of such a weight."""
        size = float(self.kernel.diagonal(self.Z[:16]).mean())
        return bool(2e-16 * precision * size**2 * np.vdot(self.W, self.W) < 0.01)

    def values(self, X: Rows) -> Array:
        return KernelMatrix(self.kernel, dense_like(X, self.Z), self.Z).dense()

    def features(self, X: Rows) -> Array:
        return cholesky.multiply(self.W, self.values(X)) if len(self.W) else self.values(X)

    def whitened(self, gram: Array) -> Array:
        """Phi'Phi from K'K."""
        return cholesky.multiply(self.W, cholesky.multiply(self.W, gram.copy()).T.copy())

    def variance(self, X: Rows, weights: Site, rest: bool, resources: Resources) -> Array:
        """Of the function, and with `rest` also of what the features miss."""
        # For one function and many rows, one triangular product serves in place of two.
        single = rest and weights.h.size == len(self.W) and X.shape[0] > 4 * len(self.W)
        explained = weights.explained if single else None
        root = None if explained is None else explained @ self.W
        weights.whitener  # noqa: B018  (once, before the threads ask)

        def part(rows: slice) -> Array:
            Phi = cholesky.multiply(self.W if root is None else root, self.values(X[rows]))
            missed = np.maximum(self.kernel.diagonal(X[rows]) - np.vecdot(Phi, Phi), 0)
            if root is not None:
                return missed.reshape(-1, *weights.h.shape[:-1])
            return (weights.variance(Phi).T + rest * missed).T

        return np.concatenate(list(resources.map(part, spans(X.shape[0], 512))))


def pivots(
    kernel: Kernel, X: Rows, count: int, seed: int, resources: Resources, rough: bool = False
) -> Rows:
    """The rows of an incomplete Cholesky factor: fewer than `count` if they leave nothing."""
    rng = np.random.default_rng(seed)
    room = max(count, resources.memory // (32 * count))
    X = X[np.sort(rng.permutation(X.shape[0])[: min(room, max(CANDIDATES * count, 3000))])]
    matrix = KernelMatrix(kernel, X, None, resources, 1e-5 * (rough and X.shape[0] > 2000))
    chosen = pivoted_cholesky(matrix, min(count, X.shape[0]), rng)[1]
    return X[chosen if len(chosen) else [0]]


def require_room(count: int, blocks: int, resources: Resources) -> None:
    needed = 8 * count**2 * (8 + blocks * (6 + 2 * resources.threads))
    resources.require(needed, f"a model on {count:,} inducing inputs", "lower n_inducing")
