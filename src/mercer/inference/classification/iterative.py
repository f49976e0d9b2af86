"""Large classification: the mode of the softmax model, calibrated on held-out rows."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from mercer.arrays import Array, Rows, dense_like, spans
from mercer.engine.matrix import KernelMatrix
from mercer.engine.neighbours import Neighbours
from mercer.engine.partition import cluster, local_blocks, overlapping_cells
from mercer.engine.resources import Resources
from mercer.inference import kriging
from mercer.inference.classification import held_out
from mercer.inference.classification.labelled import Labelled
from mercer.inference.classification.posterior import ClassPosterior, Task, over_queries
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

    def moments(self, kernel: Kernel, X: Rows, resources: Resources) -> Array:
        """The mean, and in a last column the variance that the nearest row leaves."""
        K = KernelMatrix(kernel, X, self.X)
        scale = 1 / np.sqrt(np.maximum(kernel.diagonal(self.X), 1e-300))
        out = np.empty((X.shape[0], self.coefficients.shape[1] + 1))
        panels = K.panels() if K.device else spans(len(scale), 1024)

        def write(rows: slice) -> None:
            mean, nearest = 0.0, 0.0
            for columns in panels:
                tile = K.block(rows, columns)
                mean += tile @ self.coefficients[columns]
                tile *= scale[columns]
                nearest = np.maximum(nearest, tile.max(axis=1))
            out[rows, :-1] = mean
            out[rows, -1] = np.maximum(kernel.diagonal(X[rows]) - nearest**2, 0)

        resources.run(write, spans(len(out), K.tiles.height // 2))
        return out

    def variance(self, kernel: Kernel, X: Rows, resources: Resources) -> Array:
        """Laplace's, given each query's nearest rows alone, which can only overstate it."""
        index, count = Neighbours(kernel.coordinates(self.X)), min(NEIGHBOURS, len(self.sites))
        noise, nothing = 1 / np.maximum(self.sites, 1e-12), np.empty((len(self.sites), 0))

        def predict(queries: Rows) -> Array:
            nearest = index.query(kernel.coordinates(queries), count)
            out = np.empty((len(nearest), noise.shape[1]))
            for rows in spans(len(nearest), kriging.batch_size(count, X.shape[1])):
                found = kriging.condition_each(
                    kernel, self.X, nothing, noise, queries[rows], nearest[rows]
                )
                out[rows] = np.column_stack([each.variance() for each in found])
            return out

        return over_queries(predict, X, self.X, len(noise), resources)


@dataclass(frozen=True)
class IterativeClasses(ClassPosterior):
    experts: list[Expert]
    centres: Rows  # of their cells
    temperature: float
    usual: float  # the variance that the nearest row leaves at a usual query; 0 if not measured
    objective: float
    reached: float  # to compare with tol

    def _by_cell(self, name: str, X: Rows, width: int, resources: Resources) -> Array:
        out, nearest = (
            np.empty((X.shape[0], width)),
            Neighbours(self.kernel.coordinates(self.centres)),
        )
        for rows in spans(len(out), max(64, min(2**15, resources.memory // (64 * X.shape[1])))):
            batch, results = dense_like(X[rows], self.experts[0].X), out[rows]
            cells = nearest.query(self.kernel.coordinates(batch), 1)[:, 0]
            for cell in np.unique(cells):
                own = np.flatnonzero(cells == cell)
                results[own] = getattr(self.experts[cell], name)(self.kernel, batch[own], resources)
        return out

    def moments(self, X: Rows, resources: Resources) -> tuple[Array, Array]:
        found = self._by_cell("moments", X, len(self.mean) + 1, resources)
        return self.mean + found[:, :-1], found[:, -1]

    def latent(self, X: Rows, resources: Resources) -> Array:
        return self.moments(X, resources)[0]

    def variance(self, X: Rows, resources: Resources) -> Array:
        return self._by_cell("variance", X, len(self.mean), resources)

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
            found.append(_expert(solver).moments(kernel, solver.data.X[seen:], task.resources))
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
