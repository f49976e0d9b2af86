"""The nearest training rows, in the kernel's own coordinates."""

import numpy as np
from scipy.spatial import KDTree

from mercer.arrays import Array, Rows, dense, is_dense, squared_norms

TREE_COLUMNS = 32
FARTHEST = 1e100  # coordinates are clipped, so that their squares stay finite


class Neighbours:
    """A tree over few columns, and every distance over many. Queries may run side by side."""

    def __init__(self, points: Rows) -> None:
        self.tree = None
        if points.shape[1] <= TREE_COLUMNS:
            self.tree = KDTree(dense(points), leafsize=48, balanced_tree=False)
        else:
            self.origin = points.mean(axis=0) if is_dense(points) else None
            self.points = points if self.origin is None else points - self.origin
            self.half_norms = squared_norms(self.points) / 2

    def batch_size(self, memory: int) -> int:
        """How many rows to query at once within this many bytes."""
        return 128 if self.tree else max(1, min(128, memory // (24 * self.points.shape[0])))

    def query(self, points: Rows, count: int) -> Array:
        """Indices, (m, count), nearest first."""
        if self.tree is not None:
            points = np.clip(dense(points), -FARTHEST, FARTHEST)
            return self.tree.query(points, count)[1].reshape(-1, count)
        if self.origin is not None:
            points = dense(points) - self.origin
        distances = self.half_norms - dense(points @ self.points.T)
        nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
        order = np.argsort(np.take_along_axis(distances, nearest, axis=1), axis=1)
        return np.take_along_axis(nearest, order, axis=1)
