"""Blocks of rows that lie close together."""

from typing import Any

import numpy as np
from scipy import sparse

from mercer.arrays import Array, Rows, dense, is_dense, spans, squared_norms, take_rows
from mercer.kernels import Kernel

COPIED_ENTRIES = 2**18
ROWS_PER_CENTRE = 50  # that k-means looks at
OVERLAP = 0.3  # the rows that a cell borrows, as a share of the usual cell's own


def local_blocks(points: Rows, size: int, most: int, rng: np.random.Generator) -> list[Array]:
    """Up to `most` random blocks of a partition into equal blocks of at most `size` rows.

    Each split is across the rows' principal direction. Branches with no chosen block are left.
    """
    count = -(-points.shape[0] // size)
    chosen = np.zeros(count, dtype=bool)
    chosen[rng.permutation(count)[:most]] = True
    return _split(points, np.arange(points.shape[0]), chosen, rng)


def _split(points: Rows, index: Array, wanted: Array, rng: np.random.Generator) -> list[Array]:
    if len(wanted) == 1:
        return [index]
    half = len(wanted) // 2
    cut, below = len(index) * half // len(wanted), np.zeros(len(index), dtype=bool)
    direction = _principal_direction(points[index[:: max(1, len(index) // 256)]], rng)
    parts = spans(len(index), COPIED_ENTRIES * points.shape[0] // max(points.size, 1) + 1)
    place = np.concatenate([take_rows(points, index[part]) @ direction for part in parts])
    below[np.argpartition(place, cut)[:cut]] = True
    sides = (index.compress(below), wanted[:half]), (index.compress(~below), wanted[half:])
    return [
        block for side, marks in sides if marks.any() for block in _split(points, side, marks, rng)
    ]


def _principal_direction(rows: Rows, rng: np.random.Generator) -> Array:
    center = rows.mean(axis=0)
    direction = rng.standard_normal(rows.shape[1])
    for _ in range(6):
        scores = rows @ direction - center @ direction
        direction = rows.T @ scores - center * scores.sum()
        direction /= np.linalg.norm(direction) or 1.0
    return direction


def k_means(points: Rows, count: int, seed: int, starts: int = 0) -> Any:
    """A fitted `KMeans`: the best of some careful `starts`, or else a rough one."""
    from sklearn.cluster import KMeans

    if not is_dense(points):  # scikit-learn takes only 32-bit indices
        points = sparse.csr_matrix((points.data, points.indices, points.indptr), points.shape)
    effort: dict[str, Any] = (
        {"n_init": starts} if starts else {"init": "random", "n_init": 1, "max_iter": 15}
    )
    return KMeans(count, random_state=seed, **effort).fit(points)


def cluster(X: Rows, kernel: Kernel, count: int, seed: int) -> Rows:
    """Centres by k-means in the kernel's coordinates, of rows that are in random order."""
    X = X[: max(ROWS_PER_CENTRE * count, 5000)]
    model = k_means(kernel.coordinates(X), count, seed)
    _, label, sizes = np.unique(model.labels_, return_inverse=True, return_counts=True)
    return sparse.csr_array((1 / sizes[label], (label, np.arange(len(label))))) @ X


def overlapping_cells(points: Rows, centres: Rows) -> list[Array]:
    """For each centre, the rows nearest to it, and then those that lie just outside its cell."""
    n, origin = points.shape[0], centres.mean(axis=0) if is_dense(centres) else None
    if origin is not None:
        points, centres = points - origin, centres - origin
    halves = squared_norms(centres) / 2
    parts = (halves - dense(points[rows] @ centres.T) for rows in spans(n, 4096))
    least, cells = np.concatenate([part.min(axis=1) for part in parts]), []
    for index, half in enumerate(halves):
        excess = half - points @ dense(centres[index : index + 1])[0] - least
        count = min(n, int(np.sum(excess <= 1e-9 * halves.max()) + OVERLAP * n / len(halves)) + 1)
        cells.append(np.sort(np.argpartition(excess, count - 1)[:count]))
    return cells
