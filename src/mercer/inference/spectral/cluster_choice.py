"""Choose the kernel's width for clustering, and the number of clusters, on a sample of the rows."""

import numpy as np

from mercer.arrays import Array, Rows, squared_norms
from mercer.engine.neighbours import Neighbours
from mercer.engine.resources import Resources
from mercer.inference.spectral.clustering import distortion
from mercer.inference.spectral.gram import Normalised
from mercer.kernels import Kernel

SAMPLE_ROWS, NEIGHBOUR = 800, 10
WIDTHS = (0.35, 0.5, 0.7, 1.0, 1.4)  # times the usual distance to that neighbour
MOST_CLUSTERS = 12  # when their number is left to the data
SLACK = 0.02
LEAST_SIZE = 0.05  # of a cluster, relative to the average


def sample_size(count: int | None) -> int:
    return max(SAMPLE_ROWS, min(20 * (count or 0), 2000))


def choose(
    kernel: Kernel, scales: list[str], X: Rows, count: int | None, resources: Resources
) -> tuple[Kernel, int]:
    """X holds distinct rows. `scales` names the length scales that are free to move."""
    n, kernels = X.shape[0], [kernel]
    if scales and n > 1:
        points = kernel.coordinates(X)
        nearest = Neighbours(points).query(
            points, 1 + max(1, min(NEIGHBOUR, n // (2 * (count or 3))))
        )
        usual = float(np.median(squared_norms(points - points[nearest[:, -1]]))) ** 0.5 or 1.0
        values = kernel.get_params()
        kernels = [
            kernel.with_values({name: values[name] * usual * width for name in scales})
            for width in WIDTHS
        ]
    counts = [count] if count else list(range(2, max(2, min(MOST_CLUSTERS, n // 4)) + 1))
    if counts[-1] >= n or counts == [1] or len(kernels) == len(counts) == 1:
        return kernels[len(kernels) // 2], min(counts[0], n)

    def judge(kernel: Kernel) -> Array:
        """For each count: the clusters' distortion, and how unclear their number is."""
        gram = Normalised(kernel, X, Resources(10**9), single=True)
        values, vectors = gram.dense_pairs(counts[-1] + 1)
        gaps, rows = 1 + gram.shift - values + 1e-4, []
        for each in counts:
            spread, least = distortion(vectors[:each].astype(float))
            spread += least * each < LEAST_SIZE
            last, next_ = gaps[each - 1 : each + 1]
            rows.append([spread, 2 * spread + last - next_ + 0.05 * last / next_])
        return np.array(rows)

    spreads, doubts = np.stack(list(resources.map(judge, kernels))).T
    best = int(doubts.min(axis=1).argmin())
    # A narrow kernel breaks the rows into tight pieces by chance, so the widest good one is taken.
    good = np.flatnonzero(spreads[best] <= spreads[best].min() + SLACK)
    return kernels[good[-1]], counts[best]
