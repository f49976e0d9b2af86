"""Choices that held-out rows make better than the evidence does.

On data with little noise, such as images, the evidence settles on a nearly linear function, and
shorter scales predict far better. The mode's softmax also needs a temperature.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from mercer.arrays import Array
from mercer.inference.classification.labelled import Labelled
from mercer.inference.classification.working_set import WorkingSet
from mercer.kernels import Kernel, Matern
from mercer.likelihoods.softmax import per_class
from mercer.linalg.trust_region import Point, maximise

TEMPERATURE_SPREAD = 0.5  # of the prior on its logarithm
LOOSE = 0.1  # the tolerance of a solve that only guides the next
SHORTER, LARGER = 0.5, 10.0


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

    def beats(self, other: "Trial") -> bool:
        gain = other.errors - self.errors
        return bool(gain.sum() > 0.5 * gain.std() * len(gain) ** 0.5)


def tune(
    start: Callable[[Kernel], WorkingSet], kernel: Kernel, seen: int, held: Labelled, default: bool
) -> WorkingSet:
    """The best of some variations on a kernel, solved on the leading `seen` rows.

    Only the `default` kernel may change its kind.
    """

    def attempt(kernel: Kernel) -> Trial:
        solver = start(kernel)
        solver.extend(seen, LOOSE)
        latent = solver.predict(held.X, solver.active)
        p = np.exp(log_softmax(per_class(latent) / temperature(latent, held), axis=1))
        p[np.arange(len(p)), held.label] -= 1
        return Trial(solver, held.weight * np.vecdot(p, p))

    def improve(best: Trial, move: Callable[[Kernel], Kernel | None], most: int) -> Trial:
        for _ in range(most):
            moved = move(best.solver.kernel)
            if moved is None or best.solver.stopped or not (trial := attempt(moved)).beats(best):
                break
            best = trial
        return best

    first = attempt(kernel)
    best = improve(first, lambda kernel: _scaled(kernel, "lengthscale", SHORTER), 4)
    if best is not first:
        best = improve(best, lambda kernel: _scaled(kernel, "variance", LARGER), 1)
        best = improve(best, _smoothest, int(default))
    return best.solver


def _scaled(kernel: Kernel, suffix: str, factor: float) -> Kernel | None:
    values = {
        name: factor * value for name, value in kernel.free().items() if name.endswith(suffix)
    }
    return kernel.with_values(values) if values else None


def _smoothest(kernel: Kernel) -> Kernel:
    """The squared exponential that bends as this Matern 5/2 does near 0."""
    assert isinstance(kernel, Matern)
    return replace(kernel, nu=np.inf, lengthscale=kernel.lengthscale * 0.6**0.5)
