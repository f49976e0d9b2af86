"""The exact mean by conjugate gradients, and a variance from two approximations.

Conditioning on the nearest rows suits a rough function and a low-rank model suits a smooth one.
Both overstate the variance, so each query takes the smaller.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mercer.arrays import Array, Rows, spans
from mercer.engine import device
from mercer.engine.matrix import KernelMatrix
from mercer.engine.partition import local_blocks
from mercer.engine.resources import Resources
from mercer.inference.regression.evidence import gaussian_evidence
from mercer.inference.regression.local import (
    CALIBRATING_ROWS,
    LocalPosterior,
    Neighbourhoods,
    last_rows,
)
from mercer.inference.regression.posterior import Posterior, Problem, Settings, variance_scale
from mercer.kernels import Kernel
from mercer.linalg import cholesky
from mercer.linalg.conjugate_gradients import Solution, conjugate_gradients
from mercer.linalg.preconditioner import Plan, Preconditioner, landmark_whitener, useful_rank

BLOCK_ROWS, LEAST_RANK = 512, 32
CHEAP_ROWS = 10_000  # with fewer, steps cost so little that the solve goes beyond tol
SINGLE_CONDITION = 2e6
LEAST_NOISE = 1e-11  # of the kernel's diagonal; with less the matrix is singular in float64
FINEST = 1e-3  # of the target's spread; a smaller error counts as this
KEPT_TILES = 10**9  # bytes


@dataclass(frozen=True)
class LowRank:
    """The posterior of the function's projection on some landmarks."""

    kernel: Kernel
    landmarks: Rows
    jitter: float
    core: Array  # L^-1, with L L' the precision of the whitened landmark values

    @cached_property
    def whitener(self) -> Array:
        return landmark_whitener(self.kernel, self.landmarks, self.jitter)

    def tightens(self, X: Rows, variance: Array, resources: Resources) -> bool:
        """Whether it improves on these variances often enough to repay its cost."""
        return bool(np.mean(self.variance(X, resources) < 0.99 * variance) > 0.03)

    def variance(self, X: Rows, resources: Resources) -> Array:
        whitener = self.whitener
        # The model ignores how blocks share what landmarks miss; the last pivots give its size.
        margin = np.mean(whitener.diagonal()[-32:] ** -2)

        def predict(rows: slice) -> Array:
            features = KernelMatrix(self.kernel, X[rows], self.landmarks).dense()
            cholesky.multiply(whitener, features)
            rest = self.kernel.diagonal(X[rows]) - np.vecdot(features, features)
            cholesky.multiply(self.core, features)
            return np.maximum(rest, 0) + margin + np.vecdot(features, features)

        return np.concatenate(list(resources.map(predict, spans(X.shape[0], 256))))


@dataclass(frozen=True)
class IterativePosterior(LocalPosterior):
    alpha: Array  # (K + diag(noise))^-1 (y - mean)
    low_rank: LowRank | None  # None where it would tighten little
    residual: float  # the solve's, root mean square; predictions are off by about as much
    reached: float  # to compare with tol

    def mean(self, X: Rows, resources: Resources) -> Array:
        return self.problem.fitted.sums(X, self.alpha, resources)

    def moments(self, X: Rows, resources: Resources) -> tuple[Array, Array]:
        variance = super().moments(X, resources)[1]
        if self.low_rank is not None:
            variance = np.minimum(variance, self.low_rank.variance(X, resources))
        variance = np.minimum(variance + self.residual**2, self.problem.kernel.diagonal(X))
        return self.mean(X, resources), variance


def memory_needed(rows: int) -> int:
    return 2 * 8 * rows * (2 * LEAST_RANK + 16)


def fit(
    problem: Problem, settings: Settings, earlier: Posterior | None = None
) -> IterativePosterior:
    kernel, X, resources = problem.kernel, problem.data.X, settings.resources
    y, n = problem.residual(), len(problem.data)
    rng = np.random.default_rng(settings.seed)
    settings.report("preconditioning", f"{n:,} rows")
    # The variance at rows left out gives the size of a typical error, which `tol` is a share of.
    near = Neighbourhoods(problem)
    rows = last_rows(n, min(CALIBRATING_ROWS if settings.calibrate else 500, max(n // 2, 1)))
    count, variance = 1, kernel.diagonal(X[rows])
    peak = max(float(variance.mean()), 1e-300)
    noise = np.maximum(near.noise, LEAST_NOISE * peak)
    if n > 1:
        count = near.choose_count(resources, for_mean=False)
        variance = near.leave_out(rows, (count,), resources)[1][:, 0]
    plan = _plan(problem, peak, float(np.median(variance + noise[rows])), resources, rng)
    preconditioner = Preconditioner(kernel, X, noise, plan, resources)

    low_rank: LowRank | None = LowRank(kernel, X[: plan.rank], plan.jitter, preconditioner.core)
    if low_rank and count < n - 1 and low_rank.tightens(X[rows[:200]], variance[:200], resources):
        variance = np.minimum(variance, low_rank.variance(X[rows], resources))
    else:
        low_rank = None
    std = np.sqrt(variance + noise[rows])
    typical = max(float(np.quantile(std, 0.75)), FINEST * float(np.mean(y**2)) ** 0.5)

    B, start = y, None
    if settings.calibrate:
        B = np.column_stack([y, np.zeros(n)])
        B[rows, -1] = std * rng.choice([-1.0, 1.0], len(rows))
    if isinstance(earlier, IterativePosterior):
        start = np.zeros(B.shape)
        start[: len(earlier.alpha), : y.shape[1]] = earlier.alpha
    x, residual = _solve(problem, noise[:, None], preconditioner, B, start, typical, settings)
    alpha = np.ascontiguousarray(x[:, : y.shape[1]])

    scale = earlier.variance_scale if earlier else 1.0
    left = float(residual[: y.shape[1]].max())
    if settings.calibrate and left < 0.2 * np.median(std):
        # A row's leave-one-out error is alpha / (C^-1)_ii. The last column probes that diagonal:
        # it measures by how much `std` overstates it on average (Hutchinson, 1990).
        overstated = max(B[:, -1] @ x[:, -1] / len(rows), 1.0)
        scale = variance_scale(alpha[rows] * std[:, None] / overstated)
    evidence = gaussian_evidence(preconditioner.log_determinant, y, alpha)
    posterior = IterativePosterior(
        problem, evidence, scale, count, alpha, low_rank, left, left / typical
    )
    vars(posterior)["neighbourhoods"] = near
    return posterior


def _plan(
    problem: Problem, peak: float, variance: float, resources: Resources, rng: np.random.Generator
) -> Plan:
    """A worse-conditioned matrix gets float64 and more landmarks, within half of the budget."""
    n = len(problem.data)
    single = n * peak / variance < SINGLE_CONDITION and n > 2000 and 1e-15 < peak < 1e15
    memory = (device.current() or resources).memory
    room = memory // (n * (8 if single else 16))  # numbers for each row
    largest = int((min(memory, resources.memory) / (100 * resources.threads)) ** 0.5)
    size = max(LEAST_RANK, min(BLOCK_ROWS, room // 3, largest))
    rank = min(n, max(LEAST_RANK, min(int((6 if single else 9) * n**0.5), room - size, largest)))
    rank = useful_rank(problem.kernel, problem.data.X[:rank], n, variance)
    return Plan(
        rank, local_blocks(problem.kernel.coordinates(problem.data.X), size, n, rng), single
    )


def _solve(
    problem: Problem,
    noise: Array,
    preconditioner: Preconditioner,
    B: Array,
    start: Array | None,
    typical: float,
    settings: Settings,
) -> Solution:
    """In float32 if the error allows it, and on in float64 if a check shows that it did not."""
    kernel, X, resources = problem.kernel, problem.data.X, settings.resources
    n, targets = problem.data.y.shape
    tol = settings.tol * min(1.0, n / CHEAP_ROWS)
    goal = np.where(np.arange(B.shape[1]) < targets, tol * typical, np.inf)
    stopped = False

    def report(residual: Array) -> bool:
        nonlocal stopped
        reached = residual[:targets].max() / typical
        stopped = settings.report("solving", f"residual {reached:.3g}, tol {settings.tol:g}")
        return stopped

    def attempt(error: float, start: Array | None) -> tuple[Solution, bool]:
        K = KernelMatrix(kernel, X, None, resources, error, min(KEPT_TILES, resources.memory // 4))
        found = conjugate_gradients(
            lambda V: K @ V + noise * V, preconditioner, B, goal, start, report
        )
        return found, K.tiles.dtype == np.float64

    # Entries wrong by `error` move a prediction by about error * peak * |alpha|.
    peak = max(float(kernel.diagonal(X[:256]).mean()), 1e-300)
    first, precise = attempt(5 * tol * typical**2 / (peak * n**0.5), start)
    if precise or stopped:
        return first
    rows = last_rows(n, 512)
    true = (B - noise * first.x)[rows] - KernelMatrix(kernel, X[rows], X, resources) @ first.x
    if np.all(np.sqrt(np.mean(true**2, axis=0)) <= 1.5 * goal):
        return first
    return attempt(0.0, first.x)[0]
