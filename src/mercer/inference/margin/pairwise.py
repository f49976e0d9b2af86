"""An SVM for each pair of classes, with the kernel values within a class shared among its pairs."""

import numpy as np
from numba import njit

from mercer.arrays import Array, Rows
from mercer.compiling import EXACT, loop
from mercer.engine.matrix import KernelMatrix
from mercer.engine.rows import RowCache
from mercer.inference.margin import chunking, steps
from mercer.inference.margin.dual import STEP_ENTRIES, Dual, Gram, Settings, solve
from mercer.kernels import Kernel


class Pairs:
    """Solves every pair. Rows are in the order of their classes, which begin at `starts`."""

    def __init__(self, matrix: KernelMatrix, starts: Array, bound: Array, settings: Settings):
        self.matrix, self.starts, self.bound, self.settings = matrix, starts, bound, settings
        classes, self.sizes = len(starts) - 1, np.diff(starts)
        self.alpha = np.zeros((len(bound), classes))  # each row's multiplier against each class
        # For each pair, in the upper triangle. The intercept favours the first class.
        self.intercepts, self.steps = np.zeros((2, classes, classes))
        self.gaps = np.triu(np.full((classes, classes), np.inf), 1)
        if classes > 2 and settings.method == "smo":
            self._solve_small()
        if len(left := np.argwhere(self.gaps > settings.tol)):
            caches = {
                index: RowCache(matrix, np.arange(*starts[index : index + 2]), self._share(index))
                for index in np.unique(left)
            }
            for first, second in left:
                self._solve(first, second, caches[first], caches[second])

    def _share(self, index: int) -> float:
        return self.settings.cache_bytes() * self.sizes[index] / len(self.bound)

    def _solve(self, first: int, second: int, own: RowCache, other: RowCache) -> None:
        gram, settings = Gram([own, other]), self.settings
        dual = Dual.hinge(gram.rows < self.starts[second], self.bound[gram.rows])
        effort = settings.effort(len(gram.rows))
        if settings.method != "smo":
            run = chunking.converge if settings.method == "chunking" else chunking.sweep
            run(gram, dual, effort, np.random.default_rng(settings.seed))
        if settings.method != "chunking":
            solve(gram, dual, settings.tol, effort)
        size, (top, bottom) = self.sizes[first], dual.ends()
        self.alpha[own.columns, second] = dual.c[:size]
        self.alpha[other.columns, first] = -dual.c[size:]
        self.intercepts[first, second], self.gaps[first, second] = (top + bottom) / 2, top - bottom
        self.steps[first, second] = effort.steps
        own.forget(other.columns)
        other.forget(own.columns)

    def _solve_small(self) -> None:
        """Pairs that are one working set run side by side, in compiled code."""
        starts, sizes, settings, matrix = self.starts, self.sizes, self.settings, self.matrix
        resources, small = matrix.resources, sizes < settings.working()
        places = np.append(0, np.cumsum(np.where(small, sizes, 0) ** 2))
        if 8 * places[-1] > resources.memory / 2:
            return
        blocks = np.empty(places[-1], matrix.tiles.dtype)

        def store(index: int) -> None:
            rows = slice(*starts[index : index + 2])
            blocks[places[index] : places[index + 1]] = matrix.block(rows, rows).ravel()

        def work(task: tuple[int, int, int]) -> None:
            first, begin, end = task
            strip = matrix.block(slice(*starts[first : first + 2]), slice(*starts[[begin, end]]))
            most = min(settings.most_steps or STEP_ENTRIES, STEP_ENTRIES // sum(strip.shape))
            results = self.alpha, self.intercepts, self.gaps, self.steps
            known = np.ascontiguousarray(strip), blocks, places, starts, self.bound
            _solve_strip(task, *known, settings.tol, most, *results)

        resources.run(store, np.flatnonzero(small).tolist())
        tasks = _tasks(sizes.tolist(), settings.working())
        for done, _ in enumerate(resources.map(work, tasks), 1):
            if settings.stopped(f"{done} of {len(tasks)} groups of pairs"):
                break


def fit(kernel: Kernel, X: Rows, starts: Array, bound: Array, settings: Settings) -> Pairs:
    """In float32, unless its rounding would reach `tol`. That rounding counts towards the gaps."""
    classes, largest = len(starts) - 1, float(kernel.diagonal(X).max())
    settings.resources.require(
        8 * classes * (len(bound) + 3 * classes), "an SVM for each pair", "use SequentialMED"
    )
    error = settings.tol / 10 if largest * np.median(bound) < 1e6 * settings.tol else 0.0
    while True:
        matrix = KernelMatrix(kernel, X, None, settings.resources, error, compiled=True)
        found = Pairs(matrix, starts, bound, settings)
        blur = (
            np.finfo(matrix.tiles.dtype).eps * largest * np.linalg.norm(found.alpha, axis=0).max()
        )
        if blur <= settings.tol or matrix.tiles.dtype == np.float64:
            np.maximum(found.gaps, blur, out=found.gaps)
            return found
        error = 0.0


def _tasks(sizes: list[int], most: int) -> list[tuple[int, int, int]]:
    """A class, and a range of later ones of about `most` rows together that each pair with it."""
    tasks = []
    for first, size in enumerate(sizes):
        begin, rows = first + 1, 0
        for second, other in enumerate([*sizes[begin:], most], begin):
            if size + other > most or rows + other > most:
                tasks += [(first, begin, second)] * (second > begin)
                begin, rows = second + (size + other > most), 0
            rows += other * (size + other <= most)
    return tasks


@loop(EXACT)
def _solve_strip(
    task: tuple[int, int, int],
    strip: Array,
    blocks: Array,
    places: Array,
    starts: Array,
    bound: Array,
    tol: float,
    most: int,
    alpha: Array,
    intercepts: Array,
    gaps: Array,
    counts: Array,
) -> None:
    first, begin, end = task
    size = len(strip)
    room = np.empty((size + np.diff(starts[begin : end + 1]).max()) ** 2, strip.dtype)
    for second in range(begin, end):
        other, shift = starts[second + 1] - starts[second], starts[second] - starts[begin]
        n = size + other
        K = room[: n * n].reshape(n, n)
        for i in range(size):
            _copy(blocks[places[first] + i * size :], K[i, :size])
            _copy(strip[i, shift:], K[i, size:])
        for j in range(other):
            _copy(blocks[places[second] + j * other :], K[size + j, size:])
        for band in range(0, size, 16):  # a band's rows stay in the cache
            for j in range(other):
                for i in range(band, min(band + 16, size)):
                    K[np.uint64(size + j), np.uint64(i)] = strip[np.uint64(i), np.uint64(shift + j)]
        residual, (c, low, high, barrier) = np.ones(n), np.zeros((4, n))
        for i in range(size):
            high[i] = bound[starts[first] + i]
        for j in range(other):
            residual[size + j], low[size + j] = -1, -bound[starts[second] + j]
        counts[first, second] = steps.solve(K, residual, c, low, high, barrier, 0.99 * tol, most)
        rising, falling = steps.slopes(residual, c, low, high, barrier)
        intercepts[first, second] = (rising.max() + falling.min()) / 2
        gaps[first, second] = rising.max() - falling.min()
        for i in range(size):
            alpha[starts[first] + i, second] = c[i]
        for j in range(other):
            alpha[starts[second] + j, first] = -c[size + j]


@njit(inline="always")
def _copy(source: Array, target: Array) -> None:
    """Numba's assignment to a slice does not vectorise."""
    for index in range(len(target)):
        target[index] = source[index]
