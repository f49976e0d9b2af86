"""Probabilities for a stream: a softmax of its margins, fitted to rows before they were learned."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mercer.arrays import Array
from mercer.linalg.trust_region import Point, maximise

KEPT = 2000
STALE = 500  # the most rows between two fits
SLOPE, SLOPE_SPREAD, OFFSET_SPREAD = 2.0, 1.0, 0.3  # the prior; the slope's is on its logarithm


@dataclass(frozen=True)
class Calibration:
    scores: Array  # of the latest rows, (at most KEPT, classes)
    label: Array
    weight: Array
    slope: float
    offsets: Array
    unused: int = 0  # rows since the last fit

    @classmethod
    def prior(cls, classes: int) -> Self:
        return cls(np.zeros((0, classes)), np.zeros(0, int), np.zeros(0), SLOPE, np.zeros(classes))

    def widened(self, classes: int) -> Self:
        more = (0, classes - len(self.offsets))
        scores = np.pad(self.scores, ((0, 0), more), constant_values=-1)
        return replace(self, scores=scores, offsets=np.pad(self.offsets, more))

    def told(self, scores: Array, label: Array, weight: Array, shares: Array | None) -> Self:
        """With these rows, and fitted again if enough are new.

        Offsets make the probabilities fit the classes' `shares`. With no shares they stay 0.
        """
        grown = replace(
            self,
            scores=np.concatenate([self.scores, scores])[-KEPT:],
            label=np.append(self.label, label)[-KEPT:],
            weight=np.append(self.weight, weight)[-KEPT:],
            unused=self.unused + len(label),
        )
        return grown._fitted(shares) if grown.unused > len(grown.label) * STALE / KEPT else grown

    def _fitted(self, shares: Array | None) -> Self:
        (n, classes), weight = self.scores.shape, self.weight
        totals = np.bincount(self.label, weight, classes)
        if shares is not None:
            weight = weight * shares[self.label] / totals[self.label]
        weight = weight * (n / weight.sum())
        scores = np.ascontiguousarray(self.scores.T)
        own, totals = (
            weight @ scores[self.label, np.arange(n)],
            np.bincount(self.label, weight, classes),
        )
        precision = np.append(SLOPE_SPREAD, np.full(classes, OFFSET_SPREAD)) ** -2
        free = 1 if shares is None else 1 + classes

        def objective(position: Array) -> Point:
            position = np.pad(position, (0, 1 + classes - free))
            slope = SLOPE * np.exp(position[0])
            z = slope * scores + position[1:, None]
            p = np.exp(z - (top := z.max(axis=0)))
            p /= (total := p.sum(axis=0))
            expected, weighted = np.einsum("ij,ij->j", p, scores), p * weight
            apart = slope * (scores - expected)
            curvature = np.diag(precision + np.append(0, weighted.sum(axis=1)))
            curvature[1:, 1:] -= weighted @ p.T
            curvature[0, 1:] = curvature[1:, 0] = np.vecdot(weighted, apart)
            curvature[0, 0] += np.vdot(weighted * apart, apart)
            value = slope * own + totals @ position[1:] - weight @ (top + np.log(total))
            gradient = np.append(slope * (own - weight @ expected), totals - weighted.sum(axis=1))
            gradient -= precision * position
            return Point(
                value - precision @ position**2 / 2, gradient[:free], curvature[:free, :free]
            )

        start, limit = (
            np.append(np.log(self.slope / SLOPE), self.offsets)[:free],
            np.full(free, 8.0),
        )
        found = maximise(objective, start, (-limit, limit), 0.3, lambda value: False)[0]
        offsets = np.pad(found[1:], (0, 1 + classes - free))
        return replace(self, slope=SLOPE * float(np.exp(found[0])), offsets=offsets, unused=0)
