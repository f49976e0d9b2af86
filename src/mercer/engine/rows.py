"""Weighted sums of kernel rows, with a cache of those that will be wanted again."""

import numpy as np

from mercer.arrays import Array, spans
from mercer.compiling import OPTIONS, loop
from mercer.engine.matrix import KernelMatrix

THREADED_ENTRIES = 2**19


class RowCache:
    """Rows of a symmetric kernel matrix over some of its `columns`, within `memory` bytes."""

    def __init__(self, matrix: KernelMatrix, columns: Array, memory: float) -> None:
        self.matrix, self.columns, self.memory = matrix, columns, memory
        dtype = np.dtype(matrix.tiles.dtype)
        size = int(min(matrix.shape[0], memory // (len(columns) * dtype.itemsize)))
        self.store = np.empty((size, len(columns)), dtype)  # untouched pages cost nothing
        self.slots = np.full(matrix.shape[0], -1)
        self.owners = np.full(size, -1)
        self.used = np.zeros(size, dtype=int)  # when last; 0 if the slot is free
        self.clock = 0

    def combine(self, rows: Array, weights: Array, again: Array) -> Array:
        """weights @ K[rows][:, columns] in float64. Rows marked `again` are worth keeping."""
        if self.matrix.device:  # it computes a row faster than the host could read one
            return self.matrix.remote.multiply(self.columns, rows, weights[:, None])[:, 0]
        self.clock += 1
        known = self.slots[rows] >= 0
        held, held_weights = self.slots[rows[known]], weights[known]
        self.used[held] = self.clock
        order = np.flatnonzero(~known)
        order = order[np.argsort(~again[order], kind="stable")]
        rows, weights = rows[order], weights[order]
        slots = self._claim(rows[: np.count_nonzero(again[order])])
        tiles, out = self.matrix.tiles, np.zeros(len(self.columns))
        strips = spans(len(rows), tiles.height)

        def work(part: slice) -> None:
            add_rows(self.store, held, held_weights, part.start, out[part])
            for panel in spans(part.stop - part.start, min(tiles.width, 512)) if strips else []:
                panel = slice(part.start + panel.start, part.start + panel.stop)
                for strip in strips:
                    K = tiles.block(rows[strip], self.columns[panel])
                    add_rows(K, np.arange(len(K)), weights[strip], 0, out[panel])
                    self.store[slots[strip], panel] = K[: len(slots[strip])]

        resources, size = self.matrix.resources, len(out)
        shared = size * (len(held) + 4 * len(rows)) >= THREADED_ENTRIES
        resources.run(
            work, spans(size, min(-(-size // resources.threads), 8192) if shared else size)
        )
        return out

    def forget(self, rows: Array) -> None:
        slots = self.slots[rows]
        self.used[slots[slots >= 0]], self.owners[slots[slots >= 0]], self.slots[rows] = 0, -1, -1

    def _claim(self, rows: Array) -> Array:
        """Slots for the leading rows: free ones first, then those longest unused."""
        if len(rows) == 0:
            return rows
        slots = np.argsort(self.used, kind="stable")[: len(rows)]
        slots = slots[self.used[slots] < self.clock]
        self.slots[self.owners[slots][self.owners[slots] >= 0]] = -1
        self.owners[slots], self.used[slots] = rows[: len(slots)], self.clock
        self.slots[rows[: len(slots)]] = slots
        return slots


@loop(OPTIONS)
def add_rows(K: Array, rows: Array, weights: Array, start: int, out: Array) -> None:
    """out += weights @ K[rows, start : start + len(out)], four rows at a time."""
    last = len(rows) - 1
    for i in range(0, len(rows), 4):
        a, b, c, d = rows[i], rows[min(i + 1, last)], rows[min(i + 2, last)], rows[min(i + 3, last)]
        s, t = weights[i], weights[i + 1] if i + 1 <= last else 0.0
        u, v = weights[i + 2] if i + 2 <= last else 0.0, weights[i + 3] if i + 3 <= last else 0.0
        for j in range(len(out)):
            k = np.uint64(start + j)
            out[j] += s * K[a, k] + t * K[b, k] + u * K[c, k] + v * K[d, k]
