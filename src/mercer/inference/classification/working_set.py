"""The softmax model's mode on more rows than a stored kernel matrix could hold.

A row that the model already gives its label with certainty has a coefficient of nearly 0. Such
rows rest, and their loss counts towards the duality gap. The others are solved together, or in
random parts if their kernel matrix does not fit.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import log_softmax

from mercer.arrays import Array, Rows
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import Resources
from mercer.inference.classification import dual
from mercer.inference.classification.labelled import Labelled
from mercer.inference.progress import Report
from mercer.kernels import Kernel
from mercer.likelihoods.softmax import per_class

STORED_BYTES = 12 * 10**8  # the most for one kernel matrix
ERROR = 1e-4  # in an entry of K; float32 stays far below it unless rows lie very far apart
MOST_ROUNDS = 40


def capacity(resources: Resources) -> int:
    """How many rows are solved together."""
    return int((min(STORED_BYTES, resources.memory // 3) / 4) ** 0.5)


@dataclass
class WorkingSet:
    """Solves on more and more of the leading rows, each time from the last solution."""

    kernel: Kernel
    data: Labelled
    mean: Array
    resources: Resources
    report: Report
    rng: np.random.Generator
    seen: int = 0
    reached: float = np.inf  # the gap, to compare with a tolerance
    stopped: bool = False
    active: Array = field(default_factory=lambda: np.empty(0, dtype=int))

    def __post_init__(self) -> None:
        self.coefficients = np.zeros((len(self.data), self.data.latents))
        self.latent = self.coefficients + self.mean  # as last computed
        self.g = np.eye(self.data.classes)[self.data.label]

    def predict(self, X: Rows, rows: Array) -> Array:
        """The latent values that these rows' coefficients give."""
        if len(rows) == 0:
            return np.tile(self.mean, (X.shape[0], 1))
        K = KernelMatrix(self.kernel, X, self.data.X[rows], self.resources, ERROR)
        return self.mean + K @ self.coefficients[rows]

    def losses(self, rows: Array | slice) -> Array:
        log_p = log_softmax(per_class(self.latent[rows]), axis=1)
        return -self.data.weight[rows] * log_p[np.arange(len(log_p)), self.data.label[rows]]

    def norm(self) -> float:
        """Half of the function's squared norm."""
        rows = self.active
        return max(float(np.vdot(self.coefficients[rows], self.latent[rows] - self.mean)) / 2, 0)

    def refresh(self, rows: Array) -> None:
        for part in np.array_split(rows, 1 + len(rows) // capacity(self.resources)):
            if len(part):
                self.latent[part] = self.predict(self.data.X[part], self.active)

    def extend(self, seen: int, tol: float, last: bool = False) -> None:
        """Take in the rows up to `seen`. The `last` time, go on until the gap is within `tol`."""
        self.refresh(self._resting(seen) if last else np.arange(self.seen, seen))
        self.seen, loss = seen, self.losses(slice(seen))
        self._choose(loss, tol, keep=False)
        for _ in range(MOST_ROUNDS):
            gap = self._solve(tol / 2)
            if not last or self.stopped:
                return
            # Rows far from any boundary were just checked, and are not near one now.
            resting = self._resting(seen)
            self.refresh(resting[np.argsort(-loss[resting])[: len(self.active)]])
            loss = self.losses(slice(seen))
            self.reached = (gap + loss[resting].sum()) / dual.scale(loss.sum(), self.norm())
            if self.reached <= tol:
                return
            self._choose(loss, tol, keep=True)

    def adopt(self, other: "WorkingSet | None") -> "WorkingSet":
        """Go on from a solution on the same leading rows."""
        if other is not None and other.seen <= len(self.data):
            self.seen, self.active, rows = other.seen, other.active, slice(other.seen)
            self.coefficients[rows], self.g[rows] = other.coefficients[rows], other.g[rows]
            self.latent[rows] = other.latent[rows]
        return self

    def _resting(self, seen: int) -> Array:
        return np.setdiff1d(np.arange(seen), self.active, assume_unique=True)

    def _choose(self, loss: Array, tol: float, keep: bool) -> None:
        """Rest the rows of least loss, up to a share of the gap. With `keep`, rows only wake."""
        size = np.maximum(loss, np.abs(self.coefficients[: len(loss)]).max(axis=1))
        size[self.active] += np.inf if keep else 0
        order, allowed = np.argsort(size), tol / 3 * self.norm()
        count = min(int(np.searchsorted(np.cumsum(size[order]), allowed)), len(loss) - 1)
        resting, self.active = order[:count], np.sort(order[count:])
        self.coefficients[resting], self.g[resting] = 0, 0
        self.g[resting, self.data.label[resting]] = 1

    def _solve(self, tol: float) -> float:
        """One round over the active rows.

        Returns the duality gap. For several parts that is far too gloomy, and what each part
        still had to gain serves in its place.
        """
        count = -(-len(self.active) // capacity(self.resources))
        parts = np.array_split(self.rng.permutation(self.active), count)
        found = [self._solve_part(rows, tol, count > 1) for rows in parts]
        if count == 1:
            return found[0][1].gap
        return sum(max(first.objective - last.objective, last.gap) for first, last in found) / count

    def _solve_part(
        self, rows: Array, tol: float, rough: bool
    ) -> tuple[dual.Solution, dual.Solution]:
        """The solution on these rows with the others' coefficients held, before and after."""
        own, first = self.data[rows], None
        offset = self.predict(own.X, np.setdiff1d(self.active, rows, assume_unique=True))
        K = KernelMatrix(self.kernel, own.X, None, self.resources, ERROR).dense()

        def enough(found: dual.Solution) -> bool:
            nonlocal first
            first = first or found
            detail = f"{len(self.active):,} of {self.seen:,} rows active, gap {found.share:.3g}"
            self.stopped = self.stopped or self.report("solving", detail)
            # The next part undoes much of a close solution.
            close = rough and found.gap < min(first.objective - found.objective, self.norm()) / 5
            return self.stopped or found.share <= tol or close

        with self.resources.threaded_blas(len(K)):
            start = self.coefficients[rows], self.g[rows]
            found = dual.solve(K, own, offset, self.mean, start, enough, self.rng)
        self.coefficients[rows], self.g[rows], self.latent[rows] = found[:3]
        return first or found, found
