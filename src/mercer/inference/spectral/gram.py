"""A symmetric kernel matrix for eigensolvers: stored if it is small, and centred or normalised."""

from functools import cached_property

import numpy as np
from scipy.linalg import eigh

from mercer.arrays import Array, Rows, spans
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import Resources
from mercer.kernels import Kernel
from mercer.linalg.krylov import orthonormal
from mercer.linalg.pivoted import pivoted_cholesky

STORED_ROWS = 4000
KEPT_TILES = 10**9  # bytes
SINGLE_ERROR = 1e-5
POWER_ROUNDS = 2
RANK_PER_VECTOR = 10  # of the factor that gives a start


class Gram:
    """Vectors are rows. `passes` counts the products."""

    def __init__(self, kernel: Kernel, X: Rows, resources: Resources, single: bool) -> None:
        self.size, self.passes = X.shape[0], 0
        needed = (2 if single else 4) * self.size * (self.size + 2048)  # for the lower triangle
        # A part of the tiles would save a part of the time, for all of the memory.
        keep = needed if needed <= min(KEPT_TILES, resources.memory // 4) else 0
        self.matrix = KernelMatrix(kernel, X, None, resources, SINGLE_ERROR * single, 2 * keep)
        small = self.size <= STORED_ROWS and 16 * self.size**2 <= resources.memory
        self.stored = self.matrix.dense() if small else None
        self.resources = self.matrix.resources

    @cached_property
    def diagonal(self) -> Array:
        return self.matrix.diagonal()

    @cached_property
    def noise(self) -> float:
        """About how far rounding moves the product with a unit vector."""
        return (
            10
            * float(np.finfo(self.matrix.tiles.dtype).eps)
            * self.size**0.5
            * np.abs(self.diagonal).max()
        )

    def multiply(self, V: Array) -> Array:
        self.passes += 1
        if (K := self.stored) is None:
            return (self.matrix @ V.T).T
        columns = np.ascontiguousarray(V.T, K.dtype)
        parts = self.resources.map(lambda rows: K[rows] @ columns, spans(self.size, 800))
        return np.concatenate(list(parts), dtype=float).T

    def block(self, rows: Array, columns: slice) -> Array:
        return (
            self.matrix.block(rows, columns) if self.stored is None else self.stored[rows, columns]
        )

    def trace(self) -> float:
        raise NotImplementedError

    def dense_pairs(self, count: int) -> tuple[Array, Array]:
        """The leading eigenvalues, and their vectors."""
        n = self.size
        K = self.block(np.arange(n), slice(None))
        with self.resources.threaded_blas(n):
            subset = (n - count, n - 1) if count < n // 4 else None
            # The default driver can lose vectors among equal eigenvalues.
            values, vectors = eigh(
                K.T,
                subset_by_index=subset,
                overwrite_a=True,
                check_finite=False,
                driver="evx" if subset else "evd",
            )
        return values[::-1][:count], vectors.T[::-1][:count]

    def width(self, count: int) -> int:
        """Of a block. Where a pass computes the kernel anew, a wide one costs little more."""
        narrow = self.stored is not None
        return min(self.size, count + min(count + 5, 13) if narrow else max(2 * count, count + 32))

    def transform_factor(self, F: Array) -> None:
        """Turn a factor of K into one of this matrix."""

    def start(self, width: int, rng: np.random.Generator, most_passes: int) -> Array:
        """Vectors near the leading ones."""
        if self.stored is not None:
            # Here a product costs less than a step of the solver, so a few come first.
            V = rng.standard_normal((width, self.size))
            for _ in range(min(POWER_ROUNDS, (most_passes - 1) // 2)):
                better = orthonormal(self.multiply(self.multiply(V)), V[:0])
                V[: len(better)] = better
            return V
        rank = min(RANK_PER_VECTOR * width, self.size, self.resources.memory // (24 * self.size))
        F = pivoted_cholesky(self.matrix, max(rank, 1), rng)[0]
        self.transform_factor(F)
        # The random ones can find what the factor missed.
        found = max(0, min(len(F), width - 2))
        start = np.empty((width, self.size))
        start[found:] = rng.standard_normal((width - found, self.size))
        if found:
            with self.resources.threaded_blas(self.size):
                products = F @ F.T
            vectors = eigh(products, subset_by_index=(len(F) - found, len(F) - 1))[1]
            start[:found] = vectors.T @ F
        return start


class Centred(Gram):
    """K' = H K H, where H takes away the mean."""

    @cached_property
    def means(self) -> Array:
        """Of K's rows."""
        return Gram.multiply(self, np.ones((1, self.size)))[0] / self.size

    def multiply(self, V: Array) -> Array:
        # The first time, a vector of ones rides along for the means.
        centred = np.ones((len(V) + ("means" not in vars(self)), self.size))
        np.subtract(V, V.mean(axis=1, keepdims=True), out=centred[: len(V)])
        out = super().multiply(centred)
        if len(out) > len(V):
            out, self.means = out[:-1], out[-1] / self.size
        out -= out.mean(axis=1, keepdims=True)
        return out

    @cached_property
    def _halves(self) -> Array:
        return (self.means - self.means.mean() / 2).astype(self.matrix.tiles.dtype)

    def block(self, rows: Array, columns: slice) -> Array:
        K = super().block(rows, columns)
        K -= self._halves[rows, None]
        K -= self._halves[columns]
        return K

    def transform_factor(self, F: Array) -> None:
        F -= F.mean(axis=1, keepdims=True, dtype=float).astype(F.dtype)

    def trace(self) -> float:
        return float(self.diagonal.sum() - self.means.sum())

    @cached_property
    def squared_norm(self) -> float:
        """Frobenius's."""
        index, panels = np.arange(self.size), self.matrix.panels()
        self.trace()  # the means are needed before the threads start

        def strip(rows: slice) -> float:
            return sum(
                np.square(self.block(index[rows], each), dtype=float).sum() for each in panels
            )

        return float(sum(self.resources.map(strip, spans(self.size, 256))))

    def error(self, Z: Array) -> float:
        """|K' - Z' Z|, in one pass."""
        square = self.squared_norm - 2 * np.vdot(Z, self.multiply(Z)) + np.square(Z @ Z.T).sum()
        return float(max(square, 0) ** 0.5)


class Normalised(Gram):
    """D^-1/2 K D^-1/2, with K's row sums in D, and a row's likeness to itself left out of both.

    A row with hardly any neighbours counts as having more, or it would be a cluster of its own.
    The diagonal is `shift`, which keeps the matrix positive semidefinite.
    """

    def __init__(self, kernel: Kernel, X: Rows, resources: Resources, single: bool) -> None:
        super().__init__(kernel, X, resources, single)
        sums, peak = super().multiply(np.ones((1, self.size)))[0], float(self.diagonal.mean())
        degrees = sums - self.diagonal
        if degrees.min() < -1e-3 * np.abs(sums).max():
            raise ValueError("clustering needs a kernel whose values are positive, such as RBF")
        floor = min(2 * peak, 0.5 * float(np.median(degrees)))
        self.scale = np.maximum(degrees, max(floor, 1e-3 * peak, 1e-30)) ** -0.5
        self.own = self.diagonal * self.scale**2
        self.shift = float(self.own.max())

    @cached_property
    def noise(self) -> float:
        return super().noise * float(self.scale.min()) ** 2

    def multiply(self, V: Array) -> Array:
        return super().multiply(V * self.scale) * self.scale + (self.shift - self.own) * V

    def block(self, rows: Array, columns: slice) -> Array:
        K, (first, stop, _) = super().block(rows, columns), columns.indices(self.size)
        K *= self.scale[rows, None].astype(K.dtype)
        K *= self.scale[columns].astype(K.dtype)
        inside = np.flatnonzero((first <= rows) & (rows < stop))
        K[inside, rows[inside] - first] = self.shift
        return K

    def transform_factor(self, F: Array) -> None:
        F *= self.scale.astype(F.dtype)

    def trace(self) -> float:
        return self.shift * self.size
