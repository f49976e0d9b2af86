"""The graph of nearest neighbours, through which unlabelled rows shape a classifier."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mercer.arrays import Rows, spans, squared_norms
from mercer.engine.neighbours import Neighbours
from mercer.engine.resources import Resources
from mercer.kernels import Kernel


class Graph(NamedTuple):
    """The objective gains beta f'L f, for the normalised Laplacian L.

    That L charges even a constant where degrees differ, which a few labels cannot outweigh. With
    `level`, its rows sum to 0, and only differences between neighbours cost.
    """

    beta: float
    neighbours: int
    heat: float | None  # an edge weighs exp(-distance^2 / (4 heat)), or 1
    level: bool

    def laplacian(self, kernel: Kernel, X: Rows, resources: Resources) -> sparse.csr_array:
        """Rows are joined if either is near the other. An isolated row gets zeros."""
        n, points = X.shape[0], kernel.coordinates(X)
        count, search = min(self.neighbours + 1, n), Neighbours(points)

        def edges(rows: slice) -> sparse.csr_array:
            own, near = np.arange(rows.start, rows.stop), search.query(points[rows], count)
            other = near != own[:, None]
            other[other.all(axis=1), -1] = False  # among many copies a row may miss itself
            weight = np.ones(near.shape)
            for column in range(count) if self.heat else ():
                squares = squared_norms(X[rows] - X[near[:, column]])
                weight[:, column] = np.exp(-squares / (4 * (self.heat or 1)))
            parts = weight[other], near[other], np.arange(len(own) + 1) * (count - 1)
            return sparse.csr_array(parts, shape=(len(own), n))

        batches = spans(n, search.batch_size(resources.memory // (2 * resources.threads)))
        W = sparse.vstack(list(resources.map(edges, batches)), format="csr")
        W = W.maximum(W.T)
        degree = W.sum(axis=1)
        joined = degree > 1e-300
        root = sparse.diags_array(joined / np.sqrt(np.maximum(degree, 1e-300)))
        W = root @ W @ root
        return sparse.csr_array(
            sparse.diags_array(W.sum(axis=1) if self.level else joined * 1.0) - W
        )
