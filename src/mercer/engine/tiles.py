"""The ways to compute a tile: by a kernel's own formula, or by loops fused with its profile."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mercer.arrays import Array, Rows, is_dense, spans, squared_norms
from mercer.kernels import Kernel, Radial
from mercer.kernels.radial import COMPILED_ENTRIES, NARROW

FUSED_VECTORS = 4  # beyond this a matrix product on the stored tile wins


class Scaled(NamedTuple):
    """Rows in a radial kernel's length scales."""

    origin: Array | None
    rows: Rows
    norms: Array  # squared
    radius: float  # the usual distance of a row from the origin


class Columns:
    """The rows that a matrix's columns stand for. Matrices that share it scale them once."""

    def __init__(self, kernel: Kernel, rows: Rows) -> None:
        self.kernel, self.rows = kernel, rows
        self._scaled: dict[Any, Scaled] = {}

    def scaled(self, dtype: Any) -> Scaled:
        if dtype not in self._scaled:
            kernel: Any = self.kernel
            origin = kernel.origin(chosen := kernel.select(self.rows))
            norms = squared_norms(rows := kernel.scaled(chosen, origin, dtype))
            radius = (float(norms.sum(dtype=float)) / len(norms)) ** 0.5
            self._scaled[dtype] = Scaled(origin, rows, norms, radius)
        return self._scaled[dtype]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.kernel, self.rows)


class FormulaTiles:
    """Any kernel on any rows. Formulas work in float64."""

    def __init__(self, X: Rows, columns: Columns, dtype: Any) -> None:
        self.kernel, self.X, self.Z, self.dtype = columns.kernel, X, columns.rows, dtype
        # Slicing and scaling are paid per row, so wide or sparse rows want larger tiles.
        self.height, self.width = (128, 512) if X.shape[1] <= NARROW else (512, 512)

    def block(self, rows: Any, columns: Any) -> Array:
        return self.kernel.tile(self.X[rows], self.Z[columns]).value.astype(self.dtype, copy=False)

    def write(self, rows: slice, stop: int, out: Array) -> None:
        """out[:, :stop] = K[rows, :stop]."""
        for start in range(0, stop, self.width):
            columns = slice(start, min(start + self.width, stop))
            out[:, columns] = self.block(rows, columns)

    def stack(self, out: Array) -> None:
        """The lower triangles of the blocks on K's diagonal."""
        for rows, block in zip(spans(len(out) * out.shape[1], out.shape[1]), out, strict=True):
            block[:] = self.block(rows, rows)

    def attraction(self, rows: slice, columns: slice, G: Array) -> tuple[Array, Array, Array]:
        """One tile's share of `KernelMatrix.attraction`."""
        tile = self.kernel.tile(self.X[rows], self.Z[columns])
        return np.vecdot(G, tile.value), tile.inputs(G), np.zeros(len(G))


class RadialTiles(FormulaTiles):
    """A compiled radial kernel, with the rows in length scales as A and B."""

    kernel: Any

    def __init__(self, X: Rows, columns: Columns, dtype: Any) -> None:
        super().__init__(X, columns, dtype)
        kernel = self.kernel
        self.loops, self.variance = kernel.loops(), dtype(kernel.variance)
        self.shape = tuple(dtype(value) for value in kernel.shape().values())
        origin, self.B, self._norms, self.radius = columns.scaled(dtype)
        self.A = self.B if X is self.Z else kernel.scaled(kernel.select(X), origin, dtype)

    @cached_property
    def norms(self) -> tuple[Array, Array]:
        return self._norms if self.A is self.B else squared_norms(self.A), self._norms

    def block(self, rows: Any, columns: Any) -> Array:
        own, other = self.norms
        return self._finish(self.products(rows, columns), own[rows], other[columns], None)

    def products(self, rows: Any, columns: Any) -> Array:
        return self.A[rows] @ self.B[columns].T

    def _finish(self, K: Array, own: Array, other: Array, slope: Array | None) -> Array:
        eps = 8 * np.finfo(self.dtype).eps
        self.loops.finish(K, own, other, self.variance, self.shape, eps, slope)
        return K


class SparseTiles(RadialTiles):
    """The same on many sparse columns: compiled inner products, then the profile."""

    def __init__(self, X: Rows, columns: Columns, dtype: Any) -> None:
        from mercer.kernels.sparse_loops import compressed, products

        super().__init__(compressed(X) if is_dense(X) else X, columns, dtype)
        self.height, self.width, self._products = 1024, 256, products

    def products(self, rows: Any, columns: Any) -> Array:
        return self._products(self.A, self.B, rows, columns)


class ProfileTiles(RadialTiles):
    """The same on many dense columns: a matrix product, then the profile."""

    def __init__(self, X: Rows, columns: Columns, dtype: Any) -> None:
        super().__init__(X, columns, dtype)
        self.height = self.width = 1024 if dtype == np.float32 else 512

    def sloped(self, A: Array, B: Array) -> tuple[Array, Array]:
        """The values and their derivatives by r2."""
        slope = np.empty((len(A), len(B)), self.dtype)
        return self._finish(A @ B.T, squared_norms(A), squared_norms(B), slope), slope

    def attraction(self, rows: slice, columns: slice, G: Array) -> tuple[Array, Array, Array]:
        A, B, G = self.A[rows], self.B[columns], G.astype(self.dtype, copy=False)
        K, slope = self.sloped(A, B)
        slope *= G
        total, kernel = slope.sum(axis=1), self.kernel
        gradient = np.zeros((len(A), self.X.shape[1]))
        gradient[:, kernel.columns or slice(None)] = (
            2 * (total[:, None] * A - slope @ B) / kernel.lengthscale
        )
        return np.vecdot(G, K), gradient, total

    def differentiate(
        self, rows: slice, lower: Array, vector: Array, together: bool
    ) -> tuple[Array, Array]:
        """One strip's share of `KernelMatrix.derivatives`, by each column's scale and variance.

        If the columns move `together`, their sum may come in their place.
        """
        A, B, G = self.A[rows], self.B, lower[rows]
        K, slope = A @ B.T, np.empty(G.shape, self.dtype)
        own, other = self.norms[0][rows], self.norms[1]
        r2 = own[:, None] + other - 2 * K if together else None
        self._finish(K, own, other, slope)
        if r2 is not None:
            slope *= r2
            traces, products = np.vdot(G, slope), (slope @ vector)[None]
        else:
            H, weighted = G * slope, B * vector[:, None]
            traces = (
                H.sum(axis=1) @ A**2 + H.sum(axis=0) @ B**2 - 2 * np.einsum("ij,ij->j", A, H @ B)
            )
            products = A * (A * (slope @ vector)[:, None] - 2 * (slope @ weighted))
            products = (products + slope @ (weighted * B)).T
        tangents = np.zeros((len(products) + 1, len(vector)), self.dtype)
        tangents[:-1, rows], tangents[-1, rows] = -2 * products, K @ vector
        return np.append(-2 * traces, np.vdot(G, K)).astype(float), tangents


class FusedTiles(ProfileTiles):
    """A compiled radial kernel on few columns: differences and profile in one loop."""

    def __init__(self, X: Rows, columns: Columns, dtype: Any) -> None:
        super().__init__(X, columns, dtype)
        self.height, self.width = (512, 256) if len(self.A) > 8000 else (256, 512)

    def block(self, rows: Any, columns: Any) -> Array:
        A, B = self.A[rows], self.B[columns]
        K = np.empty((len(A), len(B)), self.dtype)
        self.loops.fill(A, B, self.variance, self.shape, K, None)
        return K

    def sloped(self, A: Array, B: Array) -> tuple[Array, Array]:
        K, slope = np.empty((2, len(A), len(B)), self.dtype)
        self.loops.fill(A, B, self.variance, self.shape, K, slope)
        return K, slope

    def write(self, rows: slice, stop: int, out: Array) -> None:
        self.loops.fill(self.A[rows], self.B[:stop], self.variance, self.shape, out, None)

    def stack(self, out: Array) -> None:
        self.loops.stack(self.A.reshape(*out.shape[:2], -1), self.variance, self.shape, out)

    def differentiate(
        self, rows: slice, lower: Array, vector: Array, together: bool
    ) -> tuple[Array, Array]:
        traces = np.zeros(self.A.shape[1] + 1)
        tangents = np.zeros((len(traces), len(vector)), self.dtype)
        self.loops.differentiate(self.A, lower, vector, (rows.start, rows.stop), traces, tangents)
        return self.variance * traces, self.variance * tangents

    def multiply(self, rows: slice, columns: slice, V: Array, U: Array) -> tuple[Array, Array]:
        """K V and K' U for K = K[rows, columns], without forming K. U may have no columns."""
        V, U = np.ascontiguousarray(V.T), np.ascontiguousarray(U.T)
        KV, KU = np.zeros((len(V), U.shape[1])), np.zeros((len(U), V.shape[1]), self.dtype)
        self.loops.multiply(self.A[rows], self.B[columns], self.shape, V, U, KV, KU)
        return self.variance * KV.T, self.variance * KU.T


def choose_tiles(X: Rows, columns: Columns, compiled: bool) -> type[FormulaTiles]:
    # The columns alone decide, so that a row's values do not depend on the rows that come with it.
    kernel, Z = columns.kernel, columns.rows
    compiled = compiled or Z.shape[0] ** 2 >= COMPILED_ENTRIES
    if isinstance(kernel, Radial) and kernel.compiled and compiled:
        if len(kernel.columns or range(Z.shape[1])) <= NARROW:
            return FusedTiles
        if not is_dense(Z):
            return SparseTiles
        if is_dense(X):
            return ProfileTiles
    return FormulaTiles
