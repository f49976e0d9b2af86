"""A kernel for counts of words."""

from dataclasses import field
from typing import Any, Self

import numpy as np
from scipy import sparse

from mercer.arrays import Array, Rows, dense, is_dense, scale_columns, squared_norms
from mercer.kernels.base import Formula, Tile
from mercer.kernels.radial import inner_products
from mercer.kernels.summary import Summary


class TfIdf(Formula):
    """variance times the cosine between the rows' vectors of log(1 + count) * idf (Elkan, 2005).

    Left out, idf is 1 + log((1 + n) / (1 + rows that hold the word)). An empty row gives 0.
    """

    variance: Any = None
    idf: Any = field(default=None, kw_only=True)
    learned = ("variance",)
    derived = ("idf",)

    def adapt(self, given: Self, data: Summary) -> Self:
        if data.X.min() < 0:
            raise ValueError(f"{given!r} needs counts, and X has negative values")
        if self.idf is None:
            self.idf = 1 + np.log((1 + data.rows) / (1 + data.filled))
        return self

    def check_width(self, width: int) -> None:
        super().check_width(width)
        shape = (len(self.columns or range(width)),)
        if self.idf is not None and (
            np.shape(self.idf) != shape or not np.isfinite(self.idf).all()
        ):
            raise ValueError(f"{self!r}: idf needs a finite value for each of {shape[0]} columns")

    def formula(self, X: Rows, Z: Rows) -> Tile:
        (A, lengths), (B, _) = self._directions(X), self._directions(Z)
        K = self.variance * inner_products(A, B)

        def inputs(G: Array) -> Array:
            pull = self.variance * (np.broadcast_to(G, K.shape) @ B)
            pull -= np.vecdot(G, K)[:, None] * dense(A)
            return pull / lengths[:, None] * self._weights() / (1 + np.abs(dense(X)))

        return Tile(K, lambda G: {"variance": np.vecdot(G, K)}, inputs)

    def diagonal(self, X: Rows) -> Array:
        return self.variance * squared_norms(self.coordinates(X))

    def coordinates(self, X: Rows) -> Rows:
        return self._directions(self.select(X))[0]

    def _weights(self) -> Any:
        return 1.0 if self.idf is None else np.asarray(self.idf, dtype=float)

    def _directions(self, X: Rows) -> tuple[Rows, Array]:
        """Rows of length 1, and the lengths they had. The logarithm is odd, for pre-images."""
        values = X if is_dense(X) else X.data
        A: Rows = np.copysign(np.log1p(np.abs(values)), values)
        if not is_dense(X):
            A = sparse.csr_array((A, X.indices, X.indptr), shape=X.shape)
        A = scale_columns(A, self._weights())
        lengths = np.sqrt(squared_norms(A))
        lengths[lengths == 0] = np.inf
        if is_dense(A):
            return A / lengths[:, None], lengths
        A.data /= np.repeat(lengths, np.diff(A.indptr))
        return A, lengths
