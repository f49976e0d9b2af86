"""Pre-images: the rows whose features lie nearest to points in the span of the components."""

import numpy as np

from mercer.arrays import Array, Rows, dense, spans
from mercer.engine.matrix import KernelMatrix
from mercer.engine.neighbours import Neighbours
from mercer.engine.resources import Resources
from mercer.inference.spectral.components import Components
from mercer.kernels import Radial

MOST_STEPS = 200


def find(
    model: Components,
    Y: Array,
    start: Rows | None,
    tol: float,
    resources: Resources,
    error: float = 0.0,
) -> Array:
    """Descend from `start`, or from the nearest training row where that lies closer.

    It ends when steps are under `tol` of the rows' spread.
    """
    index = Neighbours(model.projections) if Y.shape[1] else None
    sample = dense(model.X[:: max(1, model.X.shape[0] // 500)])
    spread = np.sqrt(sample.var(axis=0).sum()) or 1.0
    scale = np.asarray(getattr(model.kernel, "lengthscale", 1.0))
    metric = np.ones(sample.shape[1])
    if np.shape(scale) == metric.shape:  # steps are measured in length scales
        metric = np.square(scale)
        spread = np.sqrt((sample.var(axis=0) / metric).sum()) or 1.0

    def batch(rows: slice) -> Array:
        weights = Y[rows] @ model.coefficients.T + model.centre
        search = _Descent(model, weights.astype(np.float32 if error else float), metric, error)
        points = None if start is None else np.array(dense(start[rows]), float)
        # Far from every training row the distance is flat, and shows no way down.
        lost = np.arange(len(weights)) if points is None else search.begin(points)
        if len(lost):
            nearest = index.query(Y[rows][lost], 1)[:, 0] if index else np.zeros_like(lost)
            search.restart(lost, dense(model.X[nearest]))
        return search.run(tol * spread, spread)

    size = resources.memory // (48 * resources.threads * sum(model.X.shape))
    return np.concatenate(list(resources.map(batch, spans(len(Y), max(8, min(512, size))))))


class _Descent:
    """Minimises k(z, z) - 2 sum_i weight_i k(z, x_i) for a batch of z, each with its own step.

    For a radial kernel the first step is Mika's fixed point. Later ones are Barzilai and Borwein's,
    and a step that does not descend is shortened.
    """

    def __init__(self, model: Components, weights: Array, metric: Array, error: float) -> None:
        self.model, self.weights, self.metric, self.error = model, weights, metric, error
        self.points, self.gradient = np.zeros((2, len(weights), len(metric)))
        self.value, self.length = np.zeros((2, len(weights)))

    def evaluate(self, points: Array, rows: Array | slice) -> tuple[Array, Array, Array]:
        """The value, the gradient, and the length of a step along it if the kernel suggests one."""
        kernel = self.model.kernel
        matrix = KernelMatrix(kernel, points, self.model.X, error=self.error)
        value, gradient, slope = (-2 * each for each in matrix.attraction(self.weights[rows]))
        if isinstance(kernel, Radial):
            curvature = 2 * slope * (self.metric[0] / np.square(kernel.lengthscale).flat[0])
            return value, gradient, np.divide(1, curvature, out=0 * value, where=curvature > 1e-200)
        gradient += KernelMatrix(kernel, points).diagonal_input_adjoint(np.ones(len(points)))
        return value + kernel.diagonal(points), gradient, 0 * value

    def begin(self, points: Array) -> Array:
        """Returns the rows that had better start elsewhere."""
        self.restart(slice(None), points)
        peak = self.model.kernel.diagonal(points)
        nearness = -self.value if isinstance(self.model.kernel, Radial) else peak - self.value
        return np.flatnonzero(nearness < 0.02 * peak)

    def restart(self, rows: Array | slice, points: Array) -> None:
        self.points[rows] = points
        self.value[rows], self.gradient[rows], self.length[rows] = self.evaluate(points, rows)

    def run(self, tolerance: float, spread: float) -> Array:
        rows, metric = np.arange(len(self.points)), self.metric
        for _ in range(MOST_STEPS):
            size = np.sqrt(self.gradient[rows] ** 2 @ metric) + 1e-300
            length = np.where(self.length[rows] > 0, self.length[rows], 0.1 * spread / size)
            length = np.minimum(length, 10 * spread / size)
            step = -length[:, None] * metric * self.gradient[rows]
            going = (length * size > tolerance) & (size > 1e-200)
            self.points[rows[~going]] += step[~going] * (
                size[~going, None] > 1e-200
            )  # too short to check
            rows, step, length, size = rows[going], step[going], length[going], size[going]
            if len(rows) == 0:
                break
            moved = self.points[rows] + step
            value, gradient, _ = self.evaluate(
                moved, rows if len(rows) < len(self.points) else slice(None)
            )
            bend, better = (
                np.vecdot(step, gradient - self.gradient[rows]),
                value <= self.value[rows],
            )
            secant = np.divide((length * size) ** 2, bend, out=4 * length, where=bend > 0)
            self.length[rows] = np.where(better, secant, np.minimum(secant, length / 3))
            taken = rows[better]
            self.points[taken], self.value[taken] = moved[better], value[better]
            self.gradient[taken] = gradient[better]
        return self.points
