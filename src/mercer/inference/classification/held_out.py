"""Choices that held-out rows make better than the evidence does.

On data with little noise, such as images, the evidence settles on a nearly linear function, and
shorter scales predict far better. The mode's softmax also needs a temperature.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from mercer.arrays import Array
from mercer.inference.classification.labelled import Labelled
from mercer.inference.classification.working_set import WorkingSet
from mercer.kernels import Kernel, Matern
from mercer.likelihoods.softmax import per_class
from mercer.linalg.trust_region import Point, maximise

TEMPERATURE_SPREAD = 0.5  # of the prior on its logarithm
LOOSE = 0.1  # the tolerance of a solve that only guides the next
MOST_HALVINGS = 4
Move = Callable[[Kernel], Kernel | None]


def temperature(latent: Array, held: Labelled) -> float:
    """The divisor of these latent values that best predicts the labels."""
    f, weight = per_class(latent), held.weight

    def objective(position: Array) -> Point:
        z = f * np.exp(-position[0])
        log_p = log_softmax(z, axis=1)
        p = np.exp(log_p)
        z -= np.vecdot(p, z)[:, None]
        prior = TEMPERATURE_SPREAD**-2
        return Point(
            held.total(log_p) - prior * position[0] ** 2 / 2,
            -held.total(z) - prior * position,
            np.array([[weight @ np.vecdot(p, z**2) + prior]]),
        )

    bounds = np.array([-3.0]), np.array([3.0])
    return float(np.exp(maximise(objective, np.zeros(1), bounds, 0.01, lambda value: False)[0][0]))


class Trial(NamedTuple):
    solver: WorkingSet
    errors: Array  # each held-out row's weighted Brier score, which is steadier than its log loss

    def beats(self, other: "Trial", margin: float) -> bool:
        """Whether its errors are lower by `margin` standard errors."""
        gain = other.errors - self.errors
        return bool(gain.sum() > margin * gain.std() * len(gain) ** 0.5)


class Tuner:
    """Keeps the best of some variations on a kernel, each solved on the leading `seen` rows."""

    def __init__(
        self, start: Callable[[Kernel], WorkingSet], kernel: Kernel, seen: int, held: Labelled
    ) -> None:
        self.start, self.seen, self.held = start, seen, held
        self.scores: list[float] = []  # of each attempt
        self.best = self._attempt(kernel)
        self.moves: list[Move] = []

    def shorten(self, margin: float) -> bool:
        """Halve the length scales if that gains `margin` standard errors."""
        return self._accept(lambda kernel: _scaled(kernel, "lengthscale", 0.5), margin)

    def finish(self, plain: Kernel | None, default: bool) -> WorkingSet:
        """The kernel must also beat a `plain` one. Only the `default` may change its kind."""
        while 0 < len(self.moves) < MOST_HALVINGS and self.shorten(0.0):
            pass
        if self.moves:
            # Errors rise steeply below the best scale, so a half step to the better side helps.
            longer, shorter = self.scores[len(self.moves) - 1], self.scores[-1]
            factor = 2 ** (0.5 if longer < shorter else -0.5)
            self._accept(lambda kernel: _scaled(kernel, "lengthscale", factor), 0.0)
            # A larger variance also lets more rows rest, so it need only be no worse.
            self._accept(lambda kernel: _scaled(kernel, "variance", 10.0), -1.0)
        if self.moves and default:
            self._accept(_smoothest, 0.0)
        for move in self.moves:
            plain = plain and move(plain)
        self._accept(lambda _: plain, -2.0)
        return self.best.solver

    def _attempt(self, kernel: Kernel) -> Trial:
        solver, held = self.start(kernel), self.held
        solver.extend(self.seen, LOOSE)
        latent = solver.predict(held.X, solver.active)
        p = softmax(per_class(latent) / temperature(latent, held), axis=1)
        p[np.arange(len(p)), held.label] -= 1
        errors = held.weight * np.vecdot(p, p)
        self.scores.append(float(errors.sum()))
        return Trial(solver, errors)

    def _accept(self, move: Move, margin: float) -> bool:
        moved = move(self.best.solver.kernel)
        if moved is None or self.best.solver.stopped:
            return False
        if better := (trial := self._attempt(moved)).beats(self.best, margin):
            self.best = trial
            self.moves.append(move)
        return better


def _scaled(kernel: Kernel, suffix: str, factor: float) -> Kernel | None:
    values = {
        name: factor * value for name, value in kernel.free().items() if name.endswith(suffix)
    }
    return kernel.with_values(values) if values else None


def _smoothest(kernel: Kernel) -> Kernel:
    """The squared exponential that bends as this Matern 5/2 does near 0."""
    assert isinstance(kernel, Matern)
    return replace(kernel, nu=np.inf, lengthscale=kernel.lengthscale * 0.6**0.5)
