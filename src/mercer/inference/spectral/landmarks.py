"""Kernel PCA on the span of some rows, in time linear in n. Few columns often allow it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import eigh

from mercer.arrays import Array, Rows
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import SERIAL, Resources
from mercer.inference import widths
from mercer.inference.inducing.basis import Basis, pivots
from mercer.inference.observations import Observations
from mercer.inference.sources import Held, Source
from mercer.inference.spectral.components import Components, Settings, leading_signs
from mercer.kernels import Kernel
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
        F, chosen = pivoted_cholesky(KernelMatrix(kernel, sample, None, resources), rank, rng)
        del F
        if len(chosen) == 0:
            return None
        # The sample shows, at a small cost, whether all rows are worth trying.
        for rows in (sample, X):
            found = _on_landmarks(kernel, rows, sample[chosen], count, settings)
            reached = _residual(*found, rows, settings)
            settings.report("solving", f"{len(chosen)} landmarks, residual {reached:.3g}")
            if not reached <= settings.tol / 10:  # here the eigenvalues are off by as much
                break
        else:
            return found
    return None


def on_source(
    given: Kernel, source: Source, count: int, rank: int, names: Any, seed: int
) -> Components:
    """For rows that lie elsewhere. Nothing checks the landmarks against the true matrix."""
    start = partial(_start, given, max(rank, count), names, seed)
    found = _on_rows(*source.sample(SAMPLE_ROWS, seed).at_once(start), source, count)
    own = found.project(found.X, SERIAL)
    return _signed(found, own, leading_signs(own.T))


def _start(
    given: Kernel, rank: int, names: Any, seed: int, rows: Observations, resources: Resources
) -> tuple[Kernel, Rows]:
    kernel = widths.resolve(given, rows.X, names, seed)
    return kernel, pivots(kernel, rows.X, rank, seed, resources)


def _on_landmarks(
    kernel: Kernel, X: Rows, landmarks: Rows, count: int, settings: Settings
) -> tuple[Components, Array]:
    n, resources = X.shape[0], settings.resources
    rows = Observations.unmerged(X, np.empty((n, 0)), np.broadcast_to(1.0, n))
    found = _on_rows(kernel, landmarks, Held(rows, resources), count)
    signs = leading_signs((Z := found.project(X, resources)).T)
    return _signed(found, found.project(landmarks, resources), signs), Z * signs


def _signed(found: Components, own: Array, signs: Array) -> Components:
    A, offset = found.coefficients * signs, found.offset * signs
    return replace(found, coefficients=A, offset=offset, projections=own * signs)


def _moments(basis: Basis, origin: Array, rows: Observations) -> tuple[Array, Array, float]:
    Phi = basis.features(rows.X) - origin
    return Phi.sum(axis=0), Phi.T @ Phi, basis.kernel.diagonal(rows.X).sum()


def _on_rows(kernel: Kernel, landmarks: Rows, source: Source, count: int) -> Components:
    whitener, n = landmark_whitener(kernel, landmarks, 1e-12), source.rows
    basis = Basis(kernel, landmarks, whitener)
    origin = basis.features(landmarks[:256]).mean(axis=0)
    total, scatter, trace = source.total(partial(_moments, basis, origin), 4 * len(whitener))
    values, vectors = eigh(scatter - np.outer(total, total / n))
    kept = min(count, int(np.sum(values > 1e-12 * values[-1])))
    eigenvalues, directions, mean = (
        np.zeros(count),
        np.zeros((len(values), count)),
        origin + total / n,
    )
    eigenvalues[:kept], directions[:, :kept] = values[::-1][:kept], vectors[:, ::-1][:, :kept]
    trace = float(trace - n * mean @ mean)
    A, offset = whitener.T @ directions, mean @ directions
    return Components(kernel, landmarks, A, mean @ whitener, offset, A, eigenvalues, n, trace, 0.0)


def _residual(found: Components, Z: Array, X: Rows, settings: Settings) -> float:
    """The largest relative residual of an eigenpair, estimated on some rows of the true matrix."""
    # Not the seed of the landmarks: on their rows the approximation is exact.
    rows = np.random.default_rng(settings.seed + 1).permutation(len(Z))[:CHECKED_ROWS]
    product = KernelMatrix(found.kernel, X[rows], X, settings.resources) @ Z
    errors = (product - found.eigenvalues * Z[rows]).std(axis=0)
    return float((errors / np.maximum(found.eigenvalues * Z.std(axis=0), 1e-300)).max())
