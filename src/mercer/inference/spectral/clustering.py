"""Spectral clustering (Ng, Jordan and Weiss, 2002), with Nystroem's extension to new rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import qr

from mercer.arrays import Array, Rows, spans, squared_norms
from mercer.engine.neighbours import Neighbours
from mercer.engine.partition import k_means
from mercer.engine.queries import FittedRows
from mercer.engine.resources import Resources
from mercer.inference.spectral import hebbian
from mercer.inference.spectral.components import Settings
from mercer.inference.spectral.gram import Normalised
from mercer.kernels import Kernel
from mercer.linalg.krylov import Subspace, block_krylov

LEAST_GAP = 1e-3
UNREACHED = 1e-12  # a shorter embedding, relative to the usual, has no direction to trust


@dataclass(frozen=True)
class Clusters:
    kernel: Kernel
    X: Rows
    coefficients: Array  # (n, clusters); kernel values times these are a row's embedding
    centres: Array
    labels: Array  # of the rows of X; -1 for one that is far from all others
    eigenvalues: Array

    @cached_property
    def fitted(self) -> FittedRows:
        return FittedRows(self.kernel, self.X)

    def assign(self, X: Rows, resources: Resources) -> Array:
        """A row that the kernel does not reach takes the label of the nearest that it does."""
        embedding = self.fitted.sums(X, self.coefficients, resources)
        return self.complete(X, _nearest(embedding, self.centres))

    def complete(self, X: Rows, labels: Array) -> Array:
        lost, known = np.flatnonzero(labels < 0), np.flatnonzero(self.labels >= 0)
        if len(lost):
            index, labels = Neighbours(self.kernel.coordinates(self.X[known])), labels.copy()
            for part in spans(len(lost), 128):
                nearest = index.query(self.kernel.coordinates(X[lost[part]]), 1)[:, 0]
                labels[lost[part]] = self.labels[known[nearest]]
        return labels


def _nearest(embedding: Array, centres: Array) -> Array:
    lengths = np.sqrt(squared_norms(embedding))
    scores = embedding @ centres.T - lengths[:, None] * squared_norms(centres) / 2
    return np.where(lengths > UNREACHED, scores.argmax(axis=1), -1)


def _krylov_pairs(gram: Normalised, count: int, settings: Settings) -> tuple[Array, Array, float]:
    """Only the span matters, so residuals are measured by the gap to the next eigenvalue."""
    reached = 0.0

    def enough(found: Subspace) -> bool:
        nonlocal reached
        gap = found.values[count - 1] - found.values[min(count, len(found.values) - 1)]
        reached = float(found.residuals[:count].max() / max(10 * gap, 10 * LEAST_GAP))
        stop = settings.report("solving", f"residual {reached:.3g}, tol {settings.tol:g}")
        return stop or reached <= settings.tol or gram.passes > settings.most_passes

    start = gram.start(
        gram.width(count + 4), np.random.default_rng(settings.seed), settings.most_passes
    )
    found = block_krylov(gram.multiply, start, enough, gram.resources)
    return (
        found.values[:count],
        found.rotation[:count] @ found.basis,
        reached * found.residuals.any(),
    )


def fit(
    kernel: Kernel, X: Rows, count: int, solver: str, settings: Settings
) -> tuple[Clusters, int, float]:
    """The clusters, largest first; the passes over K; and the residual reached."""
    gram, reached = Normalised(kernel, X, settings.resources, single=solver != "dense"), 0.0
    if solver == "dense":
        values, vectors = gram.dense_pairs(count)
    elif solver == "krylov":
        values, vectors, reached = _krylov_pairs(gram, count, settings)
    else:
        values, _, Z, reached = hebbian.solve(gram, count, hebbian.Gains(), settings).pairs
        vectors = Z / np.sqrt(values)[:, None]
    values, scale, passes = values - gram.shift, gram.scale, gram.passes
    coefficients = (vectors * scale).T / np.maximum(values, 1e-3)
    # As `assign` would find it: the rows' own embedding has lacked their likeness to themselves.
    embedding = coefficients * (np.outer(scale**-2, values) + kernel.diagonal(X)[:, None])
    lengths = np.sqrt(squared_norms(embedding))
    usual = float(np.quantile(lengths, 0.9)) or float(lengths.max())
    points = (embedding / np.maximum(lengths, 1e-300)[:, None])[lengths > UNREACHED * usual]
    if len(np.unique(points[:, 0].round(9) + np.pi * points[:, -1].round(9))) < count:
        points = np.vstack([points, np.eye(count)])  # the kernel links too few rows
    centres = k_means(points, count, settings.seed, starts=min(count, 10)).cluster_centers_
    labels = _nearest(embedding / usual, centres)
    order = np.argsort(-np.bincount(labels[labels >= 0], minlength=count), kind="stable")
    labels = np.where(labels < 0, -1, np.argsort(order)[labels])
    return (
        Clusters(kernel, X, coefficients / usual, centres[order], labels, values),
        passes,
        reached,
    )


def distortion(vectors: Array) -> tuple[float, float]:
    """How far rows lie from their clusters' centres, and the least cluster's share of the rows.

    Pivoted QR stands in for k-means (Damle, Minden and Ying, 2019).
    """
    count = len(vectors)
    points = (vectors / np.maximum(np.sqrt(np.einsum("ij,ij->j", vectors, vectors)), 1e-300)).T
    left, _, right = np.linalg.svd(vectors[:, qr(vectors, pivoting=True, mode="r")[1][:count]])
    labels = np.abs(points @ left @ right).argmax(axis=1)
    members = labels == np.arange(count)[:, None]
    sizes = members.sum(axis=1)
    explained = (squared_norms(members @ points) / np.maximum(sizes, 1)).sum()
    return 1 - explained / len(points), sizes.min() / len(points)
