"""Hamiltonian Monte Carlo (Neal, 2011), in coordinates where the target is roughly standard."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mercer.arrays import Array

MOST_LEAPS, ACCEPTANCE = 24, 0.75


@dataclass
class Hamiltonian:
    root: Array  # the target's covariance is about root' root
    duration: float = 1.6
    step: float = 0.3

    def move(
        self,
        target: Callable[[Array], tuple[float, Array]],
        start: Array,
        rng: np.random.Generator,
        tuning: float,
    ) -> Array:
        """A draw that leaves the log density `target` invariant, once `tuning` is 0."""
        (value, gradient), position = target(start), start
        momentum, step = rng.normal(size=len(self.root)), self.step * rng.uniform(0.7, 1.3)
        energy, force = momentum @ momentum / 2 - value, self.root @ gradient
        for _ in range(min(int(self.duration / self.step) + 1, MOST_LEAPS)):
            momentum += step / 2 * force
            position = position + step * (momentum @ self.root)
            value, gradient = target(position)
            momentum += step / 2 * (force := self.root @ gradient)
            if not (rise := momentum @ momentum / 2 - value - energy) < 1000:
                break
        chance = float(np.exp(-max(float(rise), 0))) if rise < 1000 else 0.0
        self.step = min(self.step * float(np.exp(tuning * (chance - ACCEPTANCE))), 1.0)
        return position if rng.random() < chance else start
