"""Choose the kernel's numbers by Laplace's evidence, whose Gaussian then guides the sampler."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from mercer.arrays import Array
from mercer.engine.resources import SERIAL
from mercer.inference.density.base import Mixture
from mercer.inference.density.model import Accepted, Functions, averaged, information
from mercer.inference.inducing.basis import Basis, pivots
from mercer.inference.progress import Report
from mercer.inference.propagation.sites import Site
from mercer.inference.space import KernelSpace
from mercer.kernels import Kernel
from mercer.linalg import lbfgs
from mercer.linalg.preconditioner import landmark_whitener

JITTER, SINGLE = 1e-5, 1e-4  # the second is the error allowed in a kernel value
MOST_TRIALS, MOST_DRAWS = 40, 8192


class Mode(NamedTuple):
    evidence: float
    data: Accepted
    state: Array
    root: Array  # Laplace's covariance is root' root


@dataclass(frozen=True)
class Problem:
    X: Array
    allowed: Array  # (classes, rows)
    guesses: tuple[Array, ...]  # likewise, with a class for every row: where searches may start
    base: Mixture
    level: float
    rejections: int
    features: int
    seed: int

    @cached_property
    def draws(self) -> Array:
        return self.base.even(int(np.log2(min(self.rejections, MOST_DRAWS))), self.seed)

    def mode(self, kernel: Kernel) -> Mode:
        """The best of those found from the guesses."""
        candidates = np.vstack([self.X, self.draws[: len(self.X) + 200]])
        Z = pivots(kernel, candidates, self.features, self.seed, SERIAL)
        basis = Basis(kernel, Z, landmark_whitener(kernel, Z, JITTER))
        functions = Functions(basis, len(self.allowed), self.level)
        data = Accepted(functions, functions.values(self.X), self.allowed)
        K, start = functions.values(self.draws, SINGLE), np.append(np.zeros(functions.size - 1), -1)
        guessed = [
            self._climb(data._replace(allowed=each), K, start).state for each in self.guesses
        ]
        return max(
            (self._climb(data, K, state) for state in guessed or [start]),
            key=lambda mode: mode.evidence,
        )

    def _climb(self, data: Accepted, K: Array, state: Array) -> Mode:
        objective = partial(averaged, data, K, self.rejections)
        for _ in range(6):
            curvature = Site(information(data, K, self.rejections, state), state)
            step = lbfgs.climb(objective, state, curvature.solve, 19, longest=2.0, least_gain=0.02)
            state = step.position
            if step.taken < 3:
                break
        return Mode(step.value - curvature.log_determinant() / 2, data, state, curvature.whitener)


def learn(problem: Problem, kernel: Kernel, spread: float, report: Report) -> Mode:
    """A compass search: the evidence is too rough for a gradient. Columns' scales move as one."""
    space = KernelSpace(kernel, frozenset(kernel.free()), spread=spread)
    strides = np.array([1.1 if name.endswith("variance") else 0.45 for name in space.places])
    tried: dict[tuple[int, ...], float] = {}

    def scored(place: Array) -> Mode:
        mode = problem.mode(space.at(strides * place))
        tried[tuple(place)] = mode.evidence - (place @ place) / (2 * spread**2)
        return mode

    place = np.zeros(len(strides), dtype=int)
    best, ways = scored(place), [*np.eye(len(place), dtype=int), 1 + place]
    ways += [-way for way in ways]
    while len(tried) < MOST_TRIALS:
        way = next((way for way in ways if tuple(place + way) not in tried), None)
        if way is None or report("learning", f"evidence {best.evidence:.1f}"):
            break
        mode = scored(place + way)
        if tried[tuple(place + way)] > tried[tuple(place)]:
            best, place, ways = mode, place + way, [way, *ways]
    return best
