"""The origin and the unit in which a latent variable model sees each column."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mercer.arrays import Array, spans
from mercer.inference.widths import standardises
from mercer.kernels.radial import NARROW
from mercer.kernels.summary import Summary

SAMPLED_ROWS = 500


class Units(NamedTuple):
    """Constant columns are left out, and come back as they were."""

    center: Array  # (d,)
    spread: Array  # (d,), 0 for a constant column

    @classmethod
    def of(cls, Y: Array, standardize: bool | None) -> "Units":
        """The columns' mean variance becomes 1. Y may have gaps."""
        if np.isnan(center := Y.mean(axis=0)).any():
            center, spread = np.nanmean(Y, axis=0), np.nanstd(Y, axis=0)
        else:
            parts = (Y[rows] - center for rows in spans(len(Y), 2**16 // Y.shape[1] + 1))
            spread = np.sqrt(sum(np.einsum("ij,ij->j", part, part) for part in parts) / len(Y))
        return cls.with_moments(Y, center, spread, standardize)

    @classmethod
    def with_moments(
        cls, Y: Array, center: Array, spread: Any, standardize: bool | None
    ) -> "Units":
        if not (varies := spread > 1e-13 * np.abs(center)).any():
            raise ValueError("no column of X varies")
        if standardize is None and len(center) > NARROW:
            sample = Y[:: len(Y) // SAMPLED_ROWS + 1]
            sample = np.where(np.isnan(sample), center, sample)
            standardize = standardises(Summary.of(sample, sample[:, 0], 1.0))
        if standardize is False:
            spread = np.sqrt(np.mean(spread[varies] ** 2))
        return cls(center, spread * varies)

    def apply(self, Y: Array) -> Array:
        varies = self.spread > 0
        out = (Y if varies.all() else Y.compress(varies, axis=1)) - self.center[varies]
        out /= self.spread[varies]
        return out

    def batches(self, Y: Array) -> Iterator[Array]:
        return (self.apply(Y[rows]) for rows in spans(len(Y), 2**19 // Y.shape[1] + 256))

    def sizes(self, deviations: Array) -> Array:
        """Differences from the centre, along the last axis, in the data's own units."""
        out = np.zeros((*deviations.shape[:-1], len(self.center)))
        out[..., self.spread > 0] = deviations
        return out * self.spread

    def undo(self, Y: Array) -> Array:
        return self.center + self.sizes(Y)
