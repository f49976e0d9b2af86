"""Blocks of rows that lie close together."""

import numpy as np

from mercer.arrays import Array, Rows


def local_blocks(points: Rows, size: int, most: int, rng: np.random.Generator) -> list[Array]:
    """Up to `most` random blocks of a partition into equal blocks of at most `size` rows.

    Each split is across the rows' principal direction. Branches with no chosen block are left.
    """
    count = -(-points.shape[0] // size)
    chosen = np.zeros(count, dtype=bool)
    chosen[rng.permutation(count)[:most]] = True

    def split(index: Array, rows: Rows, wanted: Array) -> list[Array]:
        if len(wanted) == 1:
            return [index]
        half = len(wanted) // 2
        cut = len(index) * half // len(wanted)
        place = rows @ _principal_direction(rows[:: max(1, len(index) // 256)], rng)
        below = np.zeros(len(index), dtype=bool)
        below[np.argpartition(place, cut)[:cut]] = True
        sides = (np.flatnonzero(below), wanted[:half]), (np.flatnonzero(~below), wanted[half:])
        return [
            block
            for side, marks in sides
            if marks.any()
            for block in split(index[side], rows[side], marks)
        ]

    return split(np.arange(points.shape[0]), points, chosen)


def _principal_direction(rows: Rows, rng: np.random.Generator) -> Array:
    center = rows.mean(axis=0)
    direction = rng.standard_normal(rows.shape[1])
    for _ in range(6):
        scores = rows @ direction - center @ direction
        direction = rows.T @ scores - center * scores.sum()
        direction /= np.linalg.norm(direction) or 1.0
    return direction
