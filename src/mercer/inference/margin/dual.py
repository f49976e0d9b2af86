"""The dual solver at any size: working sets, cached rows and shrinking around `steps.solve`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mercer.arrays import Array
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import Resources
from mercer.engine.rows import RowCache
from mercer.inference.margin import steps
from mercer.inference.progress import Report, silent

WORKING = 2048  # rows that are solved together, on their stored matrix
LOOSE = 0.1  # a working set is solved to this share of the whole gap
SHRUNK = 0.25  # the rows still in play go on alone once they are this share of all
DEEP = 0.02  # and to this share of the gap, before all are checked
CACHE_BYTES = 2 * 10**9  # a larger cache is seldom hit
STEP_ENTRIES = 3 * 10**8  # between two chances to stop


@dataclass
class Dual:
    """The problem of `steps.py`, and how far it has come."""

    residual: Array
    c: Array
    low: Array
    high: Array
    barrier: Array

    @classmethod
    def hinge(cls, positive: Array, bound: Array) -> Self:
        """An SVM's, at 0."""
        zeros = np.zeros((2, len(bound)))
        return cls(
            2.0 * positive - 1, zeros[0], bound * (positive - 1.0), bound * positive, zeros[1]
        )

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(*(part[rows] for part in self.arrays()))

    def arrays(self) -> tuple[Array, Array, Array, Array, Array]:
        return self.residual, self.c, self.low, self.high, self.barrier

    def ends(self) -> tuple[float, float]:
        """The steepest rise and fall. At the optimum the first does not exceed the second."""
        rising, falling = steps.slopes(*self.arrays())
        return float(rising.max()), float(falling.min())


@dataclass
class Settings:
    tol: float
    most_steps: int | None  # for each problem
    resources: Resources
    report: Report = silent
    method: str = "smo"
    parallel: bool = False  # the sweeps of `chunking` and `seeded`
    chunk_size: int = 500
    seed: int = 0
    stopping: bool = False

    def effort(self, rows: int) -> "Effort":
        return Effort(self.most_steps or 10**7 + 100 * rows, self)

    def stopped(self, detail: str) -> bool:
        self.stopping = self.stopping or self.report("solving", detail)
        return self.stopping

    def working(self) -> int:
        """How many rows are solved together. Each thread may hold their matrix thrice."""
        return min(WORKING, int((self.resources.memory / 32 / self.resources.threads) ** 0.5))

    def cache_bytes(self) -> float:
        """Shrunken problems take as much again."""
        return min(CACHE_BYTES, self.resources.memory / 4)


@dataclass
class Effort:
    """The steps that one problem has taken, and may take."""

    most: int
    settings: Settings
    steps: int = 0

    def spent(self, gap: float) -> bool:
        return self.settings.stopped(f"gap {gap:.3g}") or self.steps >= self.most


class Gram:
    """The kernel matrix of one problem, whose rows are the caches' columns in turn."""

    def __init__(self, caches: Sequence[RowCache]) -> None:
        self.caches, self.matrix = caches, caches[0].matrix
        self.rows = np.concatenate([cache.columns for cache in caches])

    def block(self, work: Array) -> Array:
        return self.matrix.square(self.rows[work])

    def part(self, work: Array) -> "Gram":
        memory = sum(cache.memory for cache in self.caches) / 2
        return Gram([RowCache(self.matrix, self.rows[work], memory)])

    def move(self, dual: Dual, work: Array, c: Array) -> bool:
        """Give these rows new coefficients. False if none differs."""
        changed = c != dual.c[work]
        work, c = work[changed], c[changed]
        free = (dual.low[work] < c) & (c < dual.high[work])  # the others seldom move again
        arguments = self.rows[work], c - dual.c[work], free
        dual.residual -= np.concatenate([cache.combine(*arguments) for cache in self.caches])
        dual.c[work] = c
        return len(work) > 0


def whole(matrix: KernelMatrix, memory: float) -> Gram:
    return Gram([RowCache(matrix, np.arange(matrix.shape[0]), memory)])


def solve_stored(K: Array, dual: Dual, tol: float, effort: Effort) -> None:
    """The steps run in K's precision, so the residual has the last word."""
    while True:
        most = min(effort.most - effort.steps, STEP_ENTRIES // len(K))
        taken = steps.solve(K, *dual.arrays(), 0.99 * tol, most)
        effort.steps += taken
        top, bottom = dual.ends()
        if not taken or not top - bottom > tol or effort.spent(top - bottom):
            return


def solve(gram: Gram, dual: Dual, tol: float, effort: Effort) -> None:
    """Improve `dual` until its gap is within `tol`, the effort is spent or nothing can move."""
    n, size = len(dual.c), effort.settings.working()
    if n <= size:
        return solve_stored(gram.block(np.arange(n)), dual, tol, effort)
    fresh = np.empty(0, dtype=int)
    while True:
        rising, falling = steps.slopes(*dual.arrays())
        top, bottom = rising.max(), falling.min()
        if not (gap := top - bottom) > tol or (effort.steps and effort.spent(gap)):
            return
        work = np.flatnonzero((rising > bottom) | (falling < top))
        if len(work) <= max(SHRUNK * n, size):
            part = dual[work]
            solve(gram.part(work), part, max(tol, DEEP * gap), effort)
        else:
            work, fresh = _choose(rising, falling, fresh, size // 4)
            part = dual[work]
            solve_stored(gram.block(work), part, max(tol, LOOSE * gap), effort)
        if not gram.move(dual, work, part.c):
            return


def _choose(rising: Array, falling: Array, last: Array, count: int) -> tuple[Array, Array]:
    """The worst violators in each direction, and the last round's. And those that are new."""
    rising[last], falling[last] = -np.inf, np.inf
    fresh = np.union1d(
        np.argpartition(-rising, count)[:count], np.argpartition(falling, count)[:count]
    )
    return np.union1d(last, fresh), fresh
