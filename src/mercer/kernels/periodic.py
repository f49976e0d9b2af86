"""The periodic kernel, and the search for its period."""

from typing import Any

import numpy as np

from mercer.arrays import Array, Rows, dense, spans
from mercer.kernels.base import Scaled, Tile
from mercer.kernels.radial import RBF
from mercer.kernels.summary import Summary


class Periodic(Scaled):
    """variance * exp(-2 sum(sin(pi (x - z) / period)^2 / lengthscale^2)).

    The sum is over columns: on a Euclidean distance the formula is no kernel. The length scale
    has no unit. A period left out starts at the strongest cycle of the target in each column.
    """

    lengthscale: Any = None
    variance: Any = None
    period: Any = None
    learned = ("lengthscale", "variance", "period")
    per_column = ("lengthscale", "period")

    def start(self, name: str, data: Summary) -> Any:
        if name == "period":
            periods = [strongest_period(column, data.y) for column in dense(data.X).T]
            return np.array(periods) if len(periods) > 1 else periods[0]
        if name == "lengthscale":
            return np.ones_like(super().start(name, data))[()] * len(data.spread) ** 0.5
        return super().start(name, data)

    def formula(self, X: Rows, Z: Rows) -> Tile:
        X, Z = dense(X), dense(Z)
        rate = 2 * np.pi / self.period
        a, b = (X - Z[0]) * rate, (Z - Z[0]) * rate
        # An RBF kernel between points on circles.
        K = RBF(1.0, self.variance).formula(self._circles(a), self._circles(b)).value
        turn = np.exp(1j * a) / self.lengthscale**2

        def waves(H: Array, weights: Array | float) -> Array:
            """Row sums of H * weights * exp(i (a - b)) / lengthscale^2 for each column."""
            return turn * (H @ (weights * np.cos(b)) - 1j * (H @ (weights * np.sin(b))))

        def parameters(G: Array) -> dict[str, Array]:
            H = G * K
            total, plain = H.sum(axis=1), waves(H, 1.0)
            return {
                "variance": total,
                "lengthscale": 2 * (total[:, None] / self.lengthscale**2 - plain.real),
                "period": a * plain.imag - waves(H, b).imag,
            }

        return Tile(K, parameters, lambda G: -rate * waves(G * K, 1.0).imag)

    def diagonal(self, X: Rows) -> Array:
        return np.full(X.shape[0], self.variance)

    def coordinates(self, X: Rows) -> Rows:
        return self._circles(dense(self.select(X)) * (2 * np.pi / self.period))

    def _circles(self, angles: Array) -> Array:
        return np.hstack([np.cos(angles) / self.lengthscale, np.sin(angles) / self.lengthscale])


def strongest_period(x: Array, y: Array) -> float:
    """The period at the peak of the periodogram of y, after removing a quadratic trend."""
    levels, span = len(np.unique(x)), np.ptp(x)
    if levels < 6:
        return float(2 * span or 1.0)
    t = (x - x.min()) / span
    trend = np.vander(t, 3)
    residual = y - trend @ np.linalg.lstsq(trend, y)[0]

    def peak(cycles: Array) -> float:
        power = [
            np.abs(np.exp(2j * np.pi * np.outer(cycles[part], t)) @ residual)
            for part in spans(len(cycles), 64)
        ]
        return cycles[np.concatenate(power).argmax()]

    coarse = peak(np.arange(1, levels / 2, 0.25))
    return float(span / peak(coarse + np.linspace(-0.25, 0.25, 51)))
