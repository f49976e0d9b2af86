"""The features of a trend, of seasons and of other columns, in groups that share a variance."""

from typing import NamedTuple

import numpy as np

from mercer.arrays import Array

HARMONICS, MAIN_HARMONICS, SEPARATE_COLUMNS = 12, 2, 30


class Design(NamedTuple):
    """Times run from 0 to 1."""

    knots: int  # where the trend's slope may change
    step: float  # the usual time between rows
    periods: tuple[float, ...]

    def groups(self, t: Array, others: Array) -> list[Array]:
        """The first is the level, and the third the changes of slope."""
        knots = (np.arange(self.knots) + 0.5) / self.knots
        groups = [np.ones((len(t), 1)), t[:, None] - 0.5, np.maximum(t[:, None] - knots, 0)]
        for period in self.periods:
            orders = np.arange(1, np.clip(int(period / self.step / 2 + 0.25), 1, HARMONICS) + 1)
            waves = (np.exp(2j * np.pi / period * np.outer(t, orders)) / orders).view(float)
            main, fine = np.hsplit(waves, [2 * MAIN_HARMONICS])
            groups += [main, fine, main * (t[:, None] - 0.5)]  # the last lets the season grow
        groups += [others] if others.shape[1] > SEPARATE_COLUMNS else list(others.T[:, :, None])
        return [group for group in groups if group.shape[1]]

    def unforeseen(self, t: Array) -> Array:
        """What changes of slope beyond the rows add to the variance, if each has variance 1."""
        return self.knots * np.maximum(np.abs(t - 0.5) - 0.5, 0) ** 3 / 3
