"""Randomly pivoted Cholesky factorisation (Chen, Epperly, Tropp and Webber, 2022), in blocks."""

import numpy as np
from scipy.linalg import lapack

from mercer.arrays import Array
from mercer.engine.matrix import KernelMatrix
from mercer.linalg import cholesky

PIVOTS = 128  # drawn at once


def pivoted_cholesky(
    matrix: KernelMatrix, rank: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """F, (at most rank, n), with F' F near the symmetric matrix; and the pivots.

    Pivots are drawn in proportion to the diagonal that is left, so isolated rows are found too.
    """
    left, resources = matrix.diagonal(), matrix.resources
    F, pivots = np.empty((rank, len(left)), matrix.tiles.dtype), np.empty(0, dtype=int)
    rounding = (1e-5 if F.dtype == np.float32 else 1e-9) * left.max()
    block = PIVOTS if rank > PIVOTS else rank // 8 + 1  # a single block would be a uniform draw
    while len(pivots) < rank and (chances := np.where(left > rounding, left, 0)).any():
        used = len(pivots)
        drawn = np.unique(rng.choice(len(left), min(block, rank - used), p=chances / chances.sum()))
        known = F[:used, drawn].T
        core = matrix.block(drawn, drawn) - known @ known.T
        L, order, count, _ = lapack.dpstrf(core, tol=rounding, lower=True)
        left[drawn] = 0  # those that are not taken depend on those that are
        if count == 0:
            continue
        taken = order[:count] - 1
        whitener = cholesky.invert_factor(np.array(L[:count, :count], order="C")).astype(F.dtype)
        rows, known = drawn[taken], known[taken]

        def extend(
            columns: slice, rows: Array = rows, known: Array = known, whitener: Array = whitener
        ) -> None:
            used = known.shape[1]
            new = whitener @ (matrix.block(rows, columns) - known @ F[:used, columns])
            F[used : used + len(rows), columns] = new
            left[columns] -= np.einsum("ij,ij->j", new, new)

        resources.run(extend, matrix.panels())
        pivots = np.append(pivots, rows)
    return F[: len(pivots)], pivots
