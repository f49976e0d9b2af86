"""Large classification: the mode of the softmax model, calibrated on held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from mercer.arrays import Array, Rows, dense_like, spans
from mercer.engine.matrix import KernelMatrix
from mercer.engine.neighbours import Neighbours
from mercer.engine.partition import cluster, local_blocks, overlapping_cells
from mercer.engine.queries import FittedRows
from mercer.engine.resources import Resources
from mercer.inference import kriging
from mercer.inference.classification import held_out
from mercer.inference.classification.labelled import Labelled
from mercer.inference.classification.posterior import ClassPosterior, Task
from mercer.inference.classification.working_set import WorkingSet, capacity
from mercer.kernels import Kernel
from mercer.likelihoods.softmax import per_class
from mercer.linalg import cholesky

FIRST_ROWS, HELD_ROWS, GROWTH = 2500, 2500, 3
LEAST_HELD = 50
WHOLE_ROWS, CELL_ROWS = 40_000, 10_000  # active rows: the most for one model, and for a cell
MOST_PARTS = 5
NEIGHBOURS = 63
TEMPERING = 0.3  # the share of the squared temperature that grows with the distance from the rows


class Expert(NamedTuple):
    """The active rows of one solve."""

    X: Rows
    coefficients: Array  # (n, latents)
    sites: Array  # the log likelihood's curvature, likewise


class Cell(FittedRows):
    """An expert, ready to predict."""

    def __init__(self, kernel: Kernel, expert: Expert) -> None:
        super().__init__(kernel, expert.X)
        self.expert, self.scale = expert, 1 / np.sqrt(np.maximum(kernel.diagonal(expert.X), 1e-300))

    def __reduce__(self) -> tuple[Any, ...]:
        return Cell, (self.kernel, self.expert)

    def moments(self, X: Rows, resources: Resources) -> Array:
        """The mean, and in a last column the variance that the nearest row leaves."""

        def predict(K: KernelMatrix) -> Array:
            mean, nearest = 0.0, 0.0
            for columns in K.panels() if K.device else spans(K.shape[1], 2**18 // K.shape[0] + 256):
                tile = K.block(slice(None), columns)
                mean += tile @ self.expert.coefficients[columns]
                tile *= self.scale[columns]
                nearest = np.maximum(nearest, tile.max(axis=1))
            return np.column_stack([mean, np.maximum(K.diagonal() - nearest**2, 0)])

        return self.over(predict, X, resources, 2048)

    def variance(self, X: Rows, resources: Resources) -> Array:
        """Laplace's, given each query's nearest rows alone, which can only overstate it."""
        kernel, sites = self.kernel, self.expert.sites
        index, count = Neighbours(kernel.coordinates(self.rows)), min(NEIGHBOURS, len(sites))
        noise, nothing = 1 / np.maximum(sites, 1e-12), np.empty((len(sites), 0))

        def predict(K: KernelMatrix) -> Array:
            nearest = index.query(kernel.coordinates(K.X), count)
            out = np.empty((len(nearest), noise.shape[1]))
            for rows in spans(len(nearest), kriging.batch_size(count, X.shape[1])):
                found = kriging.condition_each(
                    kernel, self.rows, nothing, noise, K.X[rows], nearest[rows]
                )
                out[rows] = np.column_stack([each.variance() for each in found])
            return out

        return self.over(predict, X, resources, len(noise))


@dataclass(frozen=True)
class IterativeClasses(ClassPosterior):
    experts: list[Expert]
    centres: Rows  # of their cells
    temperature: float
    usual: float  # the variance that the nearest row leaves at a usual query; 0 if not measured
    objective: float
    reached: float  # to compare with tol

    @cached_property
    def cells(self) -> list[Cell]:
        return [Cell(self.kernel, expert) for expert in self.experts]

    @cached_property
    def nearest(self) -> Neighbours:
        return Neighbours(self.kernel.coordinates(self.centres))

    def _by_cell(
        self, task: Callable[[Cell, Rows, Resources], Array], X: Rows, resources: Resources
    ) -> Array:
        if len(self.cells) == 1:
            return task(self.cells[0], X, resources)
        found = []
        for rows in spans(X.shape[0], max(64, min(2**15, resources.memory // (64 * X.shape[1])))):
            batch = dense_like(X[rows], self.experts[0].X)
            places = self.nearest.query(self.kernel.coordinates(batch), 1)[:, 0]
            parts = [
                task(self.cells[place], batch[np.flatnonzero(places == place)], resources)
                for place in np.unique(places)
            ]
            found.append(np.vstack(parts)[np.argsort(np.argsort(places, kind="stable"))])
        return np.vstack(found)

    def moments(self, X: Rows, resources: Resources) -> tuple[Array, Array]:
        found = self._by_cell(Cell.moments, X, resources)
        return self.mean + found[:, :-1], found[:, -1]

    def latent(self, X: Rows, resources: Resources) -> Array:
        return self.moments(X, resources)[0]

    def variance(self, X: Rows, resources: Resources) -> Array:
        return self._by_cell(Cell.variance, X, resources)

    def probabilities(self, X: Rows, resources: Resources) -> Array:
        tempered = _temper(*self.moments(X, resources), self.usual)
        return softmax(per_class(tempered) / self.temperature, axis=1)

    def evidence(self, resources: Resources) -> float:
        """Laplace's, with the determinant summed over classes and blocks of nearby rows."""
        total, rng = 0.0, np.random.default_rng(0)
        for expert in self.experts:

            def block(rows: Array, expert: Expert = expert) -> float:
                K, roots = (
                    KernelMatrix(self.kernel, expert.X[rows]).dense(),
                    expert.sites[rows].T ** 0.5,
                )
                return sum(
                    cholesky.log_determinant(cholesky.factor_scaled(K, root)) for root in roots
                )

            blocks = local_blocks(self.kernel.coordinates(expert.X), 512, 8, rng)
            total += sum(resources.map(block, blocks)) * len(expert.sites) / sum(map(len, blocks))
        return -self.objective - total / 2


def _temper(latent: Array, left: Array, usual: float) -> Array:
    """Probabilities fade with the distance from the rows, as they do under a full posterior."""
    if usual == 0:
        return latent
    return latent / np.sqrt(1 - TEMPERING + TEMPERING * left / usual)[:, None]


def held_rows(task: Task) -> int:
    """How many of the last rows stay out of learning and solving until the very end."""
    count = min(HELD_ROWS, len(task.data) // 4)
    return count * (task.options.optimize and count >= LEAST_HELD and not task.data.is_repeated())


def tuner(task: Task, kernel: Kernel) -> held_out.Tuner | None:
    """None if no rows are held out."""
    n, count = len(task.data), held_rows(task)
    if count == 0:
        return None
    start = partial(_start, task, task.data[:FIRST_ROWS])
    return held_out.Tuner(start, kernel, min(FIRST_ROWS, n - count), task.data[n - count :])


def fit(task: Task, kernel: Kernel, pilot: WorkingSet | None) -> IterativeClasses:
    """`pilot` is a solution with this kernel on some leading rows."""
    data, mean, n = task.data, task.mean, len(task.data)
    unheld = n - held_rows(task)
    cells, centres, pilot = _divide(task, kernel, pilot, unheld)
    experts, found, checked, objective, reached = [], [], [], 0.0, 0.0
    for rows in cells:
        solver = _start(task, data[rows] if len(cells) > 1 else data, kernel).adopt(pilot)
        seen = int(np.searchsorted(rows, unheld))
        _grow(solver, seen or len(rows))
        if 0 < seen < len(rows):
            found.append(
                Cell(kernel, _expert(solver)).moments(solver.data.X[seen:], task.resources)
            )
            checked.append(rows[seen:])
        solver.extend(len(rows), task.options.tol, last=True)
        experts.append(_expert(solver))
        objective += (solver.losses(slice(None)).sum() + solver.norm()) * n / sum(map(len, cells))
        reached = max(reached, solver.reached)
    temperature, usual = 1.0, 0.0
    if found:
        moments = np.vstack(found)
        usual = float(moments[:, -1].mean())
        tempered = _temper(mean + moments[:, :-1], moments[:, -1], usual)
        temperature = held_out.temperature(tempered, data[np.concatenate(checked)])
    return IterativeClasses(kernel, mean, experts, centres, temperature, usual, objective, reached)


def _start(task: Task, data: Labelled, kernel: Kernel) -> WorkingSet:
    rng = np.random.default_rng(task.options.seed)
    return WorkingSet(kernel, data, task.mean, task.resources, task.report, rng)


def _divide(
    task: Task, kernel: Kernel, pilot: WorkingSet | None, unheld: int
) -> tuple[list[Array], Rows, WorkingSet | None]:
    """Each cell's rows and centre. One cell is best, and keeps the pilot; its cost is quadratic."""
    data, n, room = task.data, len(task.data), capacity(task.resources)
    if n > (most := min(WHOLE_ROWS, MOST_PARTS * room)):
        rows = min(_sizes(unheld), key=lambda size: abs(np.log(2 * size / most)))
        pilot = _start(task, data[:rows], kernel).adopt(pilot)
        _grow(pilot, rows)
        # With more rows a smaller share of them is active, unless noise keeps nearly all so.
        share = len(pilot.active) / rows
        if len(pilot.active) * (n / rows) ** (0.7 + 0.3 * share) > most:
            size = CELL_ROWS / (1 + data.latents / 50)  # a pass costs more with each class
            count = int(share * n / min(size, room)) + 2
            centres = cluster(data.X, kernel, count, task.options.seed)
            cells = overlapping_cells(kernel.coordinates(data.X), kernel.coordinates(centres))
            return cells, centres, None
    return [np.arange(n)], data.X[:1], pilot


def _sizes(rows: int) -> list[int]:
    sizes = [rows]
    while sizes[0] > GROWTH * FIRST_ROWS * 0.6:
        sizes.insert(0, sizes[0] // GROWTH)
    return sizes


def _grow(solver: WorkingSet, rows: int) -> None:
    """Loose solves on ever more rows show early which rows can rest."""
    for size in _sizes(rows):
        if size > solver.seen:
            solver.extend(size, held_out.LOOSE)


def _expert(solver: WorkingSet) -> Expert:
    data, rows = solver.data, solver.active
    g = softmax(per_class(solver.latent[rows]), axis=1)[:, -data.latents :]
    sites = data.weight[rows, None] * g * (1 - g)
    return Expert(data.X[rows], solver.coefficients[rows], sites.astype(np.float32))
