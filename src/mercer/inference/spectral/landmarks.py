"""Kernel PCA on the span of some rows, in time linear in n. Few columns often allow it."""

from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from mercer.arrays import Array, Rows, spans
from mercer.engine.matrix import KernelMatrix
from mercer.inference.spectral.components import Components, Settings, leading_signs
from mercer.kernels import Kernel
from mercer.linalg import cholesky
from mercer.linalg.pivoted import pivoted_cholesky
from mercer.linalg.preconditioner import landmark_whitener

SAMPLE_ROWS, CHECKED_ROWS = 20_000, 256
RANKS = (400, 1600)  # tried in turn


def solve(
    kernel: Kernel, X: Rows, count: int, settings: Settings
) -> tuple[Components, Array] | None:
    """The components and all rows' projections; None unless they meet the tolerance."""
    resources, rng = settings.resources, np.random.default_rng(settings.seed)
    sample = X[np.sort(rng.permutation(X.shape[0])[: min(SAMPLE_ROWS, X.shape[0] // 8)])]
    for rank in RANKS:
        if rank < 4 * count or 8 * rank * (sample.shape[0] + 4 * rank) > resources.memory // 2:
            continue
        F, pivots = pivoted_cholesky(KernelMatrix(kernel, sample, None, resources), rank, rng)
        del F
        if len(pivots) == 0:
            return None
        # The sample shows, at a small cost, whether all rows are worth trying.
        for rows in (sample, X):
            found = _on_landmarks(kernel, rows, sample[pivots], count, settings)
            reached = _residual(*found, rows, settings)
            settings.report("solving", f"{len(pivots)} landmarks, residual {reached:.3g}")
            if not reached <= settings.tol / 10:  # here the eigenvalues are off by as much
                break
        else:
            return found
    return None


def _on_landmarks(
    kernel: Kernel, X: Rows, landmarks: Rows, count: int, settings: Settings
) -> tuple[Components, Array]:
    whitener, n, resources = (
        landmark_whitener(kernel, landmarks, 1e-12),
        X.shape[0],
        settings.resources,
    )

    def features(rows: slice) -> Array:
        return cholesky.multiply(whitener, KernelMatrix(kernel, X[rows], landmarks).dense())

    def moments(rows: slice) -> tuple[Array, Array]:
        Phi = features(rows) - origin
        return Phi.sum(axis=0), Phi.T @ Phi

    origin = features(slice(256)).mean(axis=0)
    total, scatter = np.zeros(len(whitener)), np.zeros_like(whitener)
    for first, second in resources.map(moments, spans(n, 1024)):
        total, scatter = total + first, scatter + second
    values, vectors = eigh(scatter - np.outer(total, total / n))
    kept = min(count, int(np.sum(values > 1e-12 * values[-1])))
    eigenvalues, directions, mean = (
        np.zeros(count),
        np.zeros((len(values), count)),
        origin + total / n,
    )
    eigenvalues[:kept], directions[:, :kept] = values[::-1][:kept], vectors[:, ::-1][:, :kept]
    trace = float(kernel.diagonal(X).sum() - n * mean @ mean)
    A, offset = whitener.T @ directions, mean @ directions
    found = Components(kernel, landmarks, A, mean @ whitener, offset, A, eigenvalues, n, trace, 0.0)
    Z, own = found.project(X, resources), found.project(landmarks, resources)
    signs = leading_signs(Z.T)
    return replace(
        found, coefficients=A * signs, offset=offset * signs, projections=own * signs
    ), Z * signs


def _residual(found: Components, Z: Array, X: Rows, settings: Settings) -> float:
    """The largest relative residual of an eigenpair, estimated on some rows of the true matrix."""
    # Not the seed of the landmarks: on their rows the approximation is exact.
    rows = np.random.default_rng(settings.seed + 1).permutation(len(Z))[:CHECKED_ROWS]
    product = KernelMatrix(found.kernel, X[rows], X, settings.resources) @ Z
    errors = (product - found.eigenvalues * Z[rows]).std(axis=0)
    return float((errors / np.maximum(found.eigenvalues * Z.std(axis=0), 1e-300)).max())
