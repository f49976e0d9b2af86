"""A series with its numbers settled."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mercer.arrays import Array, spans
from mercer.inference.series.features import Design
from mercer.inference.series.noise import Noise


class Timeline(NamedTuple):
    """Standardised rows in order, with those at one time merged."""

    t: Array
    others: Array
    y: Array
    counts: Array
    scatter: float  # of the merged rows about their means

    def noise(self, memory: float, white: float) -> Noise:
        return Noise(self.t, memory, white / self.counts)


@dataclass(frozen=True)
class Series:
    """Variances are relative to `scale`, the correlated noise's."""

    data: Timeline
    design: Design
    memory: float
    white: float
    bend: float  # the variance of a change of slope
    scale: float
    weights: Array
    covariance: Array
    evidence: float

    @cached_property
    def noise(self) -> Noise:
        return self.data.noise(self.memory, self.white)

    def features(self, t: Array, others: Array) -> Array:
        return np.hstack(self.design.groups(t, others))

    def residual(self) -> Array:
        return self.data.y - self.features(self.data.t, self.data.others) @ self.weights

    @cached_property
    def smoothed(self) -> Array:
        """The correlated noise's mean given each feature, and lastly given the residual."""
        return self.noise.smooth(
            np.c_[self.features(self.data.t, self.data.others), self.residual()]
        )

    def moments(self, t: Array, others: Array, latent: bool) -> tuple[Array, Array]:
        places, weights, variance = self.noise.bridge(t)
        mean = np.empty(len(t))
        for rows in spans(len(t), 4096):
            Phi = self.features(t[rows], others[rows])
            near = np.einsum("kn,knm->nm", weights[:, rows], self.smoothed[places[:, rows]])
            mean[rows], apart = Phi @ self.weights + near[:, -1], Phi - near[:, :-1]
            variance[rows] += np.vecdot(apart @ self.covariance, apart)
        variance += self.bend * self.design.unforeseen(t) + (not latent) * self.white
        return mean, self.scale * variance
