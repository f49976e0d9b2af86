"""An Ornstein-Uhlenbeck process of variance 1 plus white noise. Its precision is tridiagonal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpttrf, dpttrs

from mercer.arrays import Array


@dataclass(frozen=True)
class Noise:
    times: Array  # rising
    memory: float  # the correlation's time scale
    white: Array  # the variance at each time

    @cached_property
    def _chain(self) -> tuple[Array, Array, Array]:
        """Each step's innovation variance, and both diagonals of the posterior precision."""
        steps = np.maximum(np.diff(self.times) / self.memory, 1e-9)
        fresh = -np.expm1(-2 * steps)
        diagonal = np.r_[1, 1 / fresh] + np.r_[1 / fresh - 1, 0] + 1 / self.white
        return fresh, diagonal, -np.exp(-steps) / fresh

    @cached_property
    def _factor(self) -> tuple[Array, Array]:
        return dpttrf(*self._chain[1:])[:2]

    def smooth(self, B: Array) -> Array:
        """The process's posterior mean, given each column of B."""
        return dpttrs(*self._factor, B / self.white[:, None])[0]

    def solve(self, B: Array) -> Array:
        return (B - self.smooth(B)) / self.white[:, None]

    def log_determinant(self) -> float:
        return float(np.log(self._factor[0] * self.white).sum() + np.log(self._chain[0]).sum())

    def bridge(self, times: Array) -> tuple[Array, Array, Array]:
        """For new times: the two neighbours' places and weights, (2, m), and the variance."""
        right = np.searchsorted(self.times, times)
        edges = np.r_[-np.inf, self.times, np.inf]
        a, b = np.exp(-np.abs([times - edges[right], times - edges[right + 1]]) / self.memory)
        both = np.maximum(1 - (a * b) ** 2, 1e-300)
        weights = np.array([a * (1 - b**2), b * (1 - a**2)]) / both
        places = np.clip([right - 1, right], 0, len(self.times) - 1)
        (_, diagonal, beside), (forward, ratios) = self._chain, self._factor
        own = 1 / (forward + dpttrf(diagonal[::-1], beside[::-1])[0][::-1] - diagonal)
        shared = np.r_[-ratios * own[1:], 0][places[0]]
        known = np.sum(weights**2 * own[places], axis=0) + 2 * weights[0] * weights[1] * shared
        return places, weights, known + (1 - a**2) * (1 - b**2) / both
