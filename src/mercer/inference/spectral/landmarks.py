"""Kernel PCA on the span of some rows, in time linear in n. Few columns often allow it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mercer.arrays import Array, Rows, dense_like, spans
from mercer.engine import device
from mercer.engine.matrix import KernelMatrix
from mercer.engine.queries import FittedRows
from mercer.engine.resources import SERIAL, Resources
from mercer.inference import widths
from mercer.inference.inducing.basis import pivots
from mercer.inference.observations import Observations
from mercer.inference.sources import Held, Source
from mercer.inference.spectral.components import Components, Settings, leading_signs
from mercer.kernels import Kernel
from mercer.linalg.krylov import Subspace, block_krylov
from mercer.linalg.preconditioner import landmark_whitener

SAMPLE_ROWS, CHECKED_ROWS, STRIP_ROWS = 20_000, 256, 128
RANKS = (400, 800, 1600)  # tried in turn


def solve(
    kernel: Kernel, X: Rows, count: int, settings: Settings, last_resort: bool
) -> tuple[Components, Array, float] | None:
    """The components, all rows' projections, and the residual.

    None unless they meet the tolerance, or are the best that the budget holds as a `last_resort`.
    """
    resources, rng = settings.resources, np.random.default_rng(settings.seed)
    sample = X[np.sort(rng.permutation(X.shape[0])[: min(SAMPLE_ROWS, X.shape[0] // 8)])]
    ranks = [rank for rank in RANKS if rank >= 4 * count and 64 * rank**2 <= resources.memory]
    for rank in ranks:
        span = Span(kernel, pivots(kernel, sample, rank, settings.seed, resources), count)
        # The eigenvalues are off by as much as the residual, and not by its square.
        bar = np.inf if last_resort and rank == ranks[-1] else settings.tol / 10
        for rows in (sample, X):  # the sample shows, at a small cost, if all are worth trying
            n = rows.shape[0]
            held = Observations.unmerged(rows, np.empty((n, 0)), np.broadcast_to(1.0, n))
            found = span.components(Held(held, resources), settings)
            reached = _residual(found, Z := found.project(rows, resources), rows, settings)
            settings.report("solving", f"{len(found.centre)} landmarks, residual {reached:.3g}")
            if not reached <= bar:
                break
        else:
            signs = leading_signs(Z.T)
            return _signed(found, signs), np.multiply(Z, signs, out=Z), reached
    return None


def on_source(
    given: Kernel, source: Source, count: int, rank: int, names: Any, settings: Settings
) -> Components:
    """For rows that lie elsewhere. Nothing checks the landmarks against the true matrix."""
    sample = source.sample(SAMPLE_ROWS, settings.seed)
    span = Span(
        *sample.at_once(partial(_start, given, max(rank, count), names, settings.seed)), count
    )
    for rows in (sample, source):
        found = span.components(rows, settings)
    return _signed(found, leading_signs(found.projections.T))


def _start(
    given: Kernel, rank: int, names: Any, seed: int, rows: Observations, resources: Resources
) -> tuple[Kernel, Rows]:
    kernel = widths.resolve(given, rows.X, names, seed)
    return kernel, pivots(kernel, rows.X, rank, seed, resources)


def _signed(found: Components, signs: Array) -> Components:
    names = ("coefficients", "offset", "projections")
    return replace(found, **{name: getattr(found, name) * signs for name in names})


def _sums(landmarks: FittedRows, A: Array, origin: Array, rows: Observations) -> tuple[Any, ...]:
    """K'Y and the sums of Y, for Y = K A - origin; and the sum of the kernel's diagonal."""
    pulls, totals = np.zeros(A.shape[::-1]), np.zeros(len(origin))
    for part in spans(len(rows), len(rows) if device.current() else STRIP_ROWS):
        X = dense_like(rows.X[part], landmarks.rows)
        Y = (K := KernelMatrix(landmarks.kernel, X, landmarks).dense()) @ A - origin
        pulls += Y.T @ K
        totals += Y.sum(axis=0)
    return pulls, totals, landmarks.kernel.diagonal(rows.X).sum()


class Span:
    """The leading directions among the landmarks' features. Each solve starts from the last.

    The features' scatter would cost landmarks^2 for a row, so it is only applied to vectors.
    """

    def __init__(self, kernel: Kernel, landmarks: Rows, count: int) -> None:
        self.landmarks, self.count = FittedRows(kernel, landmarks), count
        self.W = landmark_whitener(kernel, landmarks, 1e-12)
        self.own = KernelMatrix(kernel, landmarks).dense()
        self.mean, self.trace = self.own.mean(axis=0), 0.0  # of the kernel values, and its diagonal
        width = min(len(self.W), count + max(count // 2, 14))
        draws = np.random.default_rng(0).standard_normal((width, len(self.W)))
        self.start = draws @ self.own @ self.W.T

    def scatter(self, source: Source, V: Array) -> Array:
        """Its products with the rows of V. A column of ones rides along for the mean."""
        A = np.column_stack([self.W.T @ V.T, 0 * self.mean])
        task = partial(_sums, self.landmarks, A, np.append(self.mean @ A[:, :-1], -1))
        pulls, totals, self.trace = source.total(task, len(A) if device.current() else 64)
        self.mean = pulls[-1] / source.rows
        return (pulls[:-1] - np.outer(totals[:-1], self.mean)) @ self.W.T

    def components(self, source: Source, settings: Settings) -> Components:
        count, passes = self.count, iter(range(settings.most_passes - 1))

        def enough(found: Subspace) -> bool:
            sizes = np.maximum(found.values[:count], 1e-9 * found.values[0])
            close = np.all(found.residuals[:count] <= settings.tol / 2 * sizes)
            return bool(close) or next(passes, None) is None

        found = block_krylov(partial(self.scatter, source), self.start, enough, SERIAL)
        self.start = found.rotation[: len(self.start)] @ found.basis
        kept = min(count, int(np.sum(found.values > 1e-12 * found.values[0])))
        values, directions = np.zeros(count), np.zeros((count, len(self.W)))
        # One more product, which is at hand, sharpens the vectors.
        values[:kept], sharper = found.values[:kept], found.rotation[:kept] @ found.images
        directions[:kept] = np.linalg.qr(sharper.T)[0].T
        A, mean, n = self.W.T @ directions.T, self.W @ self.mean, source.rows
        return Components(
            self.landmarks.kernel,
            self.landmarks.rows,
            A,
            mean @ self.W,
            self.mean @ A,
            (self.own - self.mean) @ A,
            values,
            n,
            float(self.trace - n * mean @ mean),
            0.0,
        )


def _residual(found: Components, Z: Array, X: Rows, settings: Settings) -> float:
    """The largest relative residual of an eigenpair, estimated on some rows of the true matrix."""
    # Not the seed of the landmarks: on their rows the approximation is exact.
    rows = np.random.default_rng(settings.seed + 1).permutation(len(Z))[:CHECKED_ROWS]
    product = KernelMatrix(found.kernel, X[rows], X, settings.resources) @ Z
    errors = (product - found.eigenvalues * Z[rows]).std(axis=0)
    return float((errors / np.maximum(found.eigenvalues * Z.std(axis=0), 1e-300)).max())
