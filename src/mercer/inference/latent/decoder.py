"""A learned map from latents to rows, and the search for the latent of a new row."""

from typing import NamedTuple

import numpy as np

from mercer.arrays import Array, spans
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import SERIAL, Resources
from mercer.inference.latent.evidence import Evidence, Process
from mercer.kernels import Kernel
from mercer.linalg.bfgs import descend_each

ANCHORS, BATCH_ROWS, NUDGE = 4000, 256, 1e-5


class Decoder(NamedTuple):
    """A GP posterior of several columns."""

    kernel: Kernel
    noise: float
    support: Array  # (m, q)
    weights: Array  # (m, d)
    explained: Array  # (m, m)

    @classmethod
    def of(cls, process: Process, found: Evidence) -> "Decoder":
        support = process.X if process.Z is None else process.Z
        return cls(process.kernel, process.noise, support, found.weights, found.explained)

    def values(self, X: Array) -> Array:
        return KernelMatrix(self.kernel, X, self.support).dense()

    def mean(self, X: Array) -> Array:
        return self.values(X) @ self.weights

    def variance(self, X: Array) -> Array:
        """Of the function, without the noise."""
        K = self.values(X)
        return np.maximum(self.kernel.diagonal(X) - np.vecdot(K @ self.explained, K), 0)

    def vagueness(self, X: Array) -> tuple[Array, Array]:
        """Minus the log density of the likeliest row at each latent, and its gradient."""
        K, pull = KernelMatrix(self.kernel, X, self.support).linearised()
        E, half = K @ self.explained, self.weights.shape[1] / 2
        total = self.noise + np.maximum(self.kernel.diagonal(X) - np.vecdot(E, K), 0)
        gradient = KernelMatrix(self.kernel, X).diagonal_input_adjoint(half / total)
        return half * np.log(total), gradient - pull(E * (2 * half / total[:, None]))[1]

    def slopes(self, X: Array) -> Array:
        """The mean's derivatives, (n, q, d), by differences: they serve as curvature alone."""
        steps = NUDGE * np.eye(X.shape[1])
        return np.stack([self.mean(X + h) - self.mean(X - h) for h in steps], axis=1) / (2 * NUDGE)

    def curvature(self, X: Array, seen: Array | None, resources: Resources) -> Array:
        """Gauss and Newton's, of each row's misfit by its latent, (n, q, q)."""

        def part(rows: slice) -> Array:
            J = self.slopes(X[rows])
            return (J if seen is None else J * seen[rows, None]) @ J.mT / self.noise

        return np.concatenate(list(resources.map(part, spans(len(X), BATCH_ROWS))))

    def misfit(self, X: Array, Y: Array) -> tuple[Array, Array]:
        """What each row takes from the fit's evidence, and its gradient. NaN is a gap.

        It is the expected negative log density under the posterior, so that a training row's own
        latent is a stationary point.
        """
        K, pull = KernelMatrix(self.kernel, X, self.support).linearised()
        seen = ~np.isnan(Y)
        R, count, E = np.where(seen, Y - K @ self.weights, 0), seen.sum(axis=1), K @ self.explained
        spread = count * (self.kernel.diagonal(X) - np.vecdot(E, K))
        gradient = KernelMatrix(self.kernel, X).diagonal_input_adjoint(count / 2)
        gradient -= pull(R @ self.weights.T + count[:, None] * E)[1]
        return (np.vecdot(R, R) + spread) / (2 * self.noise), gradient / self.noise


class Anchors(NamedTuple):
    """Training latents, from the best of which a search starts."""

    X: Array
    mean: Array
    variance: Array

    @classmethod
    def of(cls, decoder: Decoder, X: Array, resources: Resources) -> "Anchors":
        X = X[:ANCHORS]
        parts = resources.map(
            lambda rows: (decoder.mean(X[rows]), decoder.variance(X[rows])),
            spans(len(X), BATCH_ROWS),
        )
        return cls(X, *map(np.concatenate, zip(*parts, strict=True)))

    def misfits(self, Y: Array, noise: float) -> Array:
        """`Decoder.misfit` and the prior's, of each row at each anchor."""
        seen, Y = ~np.isnan(Y), np.nan_to_num(Y)
        second = self.mean**2 + self.variance[:, None]
        out = Y @ (self.mean.T / -noise)
        out += (second.sum(axis=1) if seen.all() else seen @ second.T) / (2 * noise)
        out += np.vecdot(self.X, self.X) / 2
        out += np.vecdot(Y, Y)[:, None] / (2 * noise)
        return out


def encode(decoder: Decoder, anchors: Anchors, Y: Array, resources: Resources) -> Array:
    def part(rows: slice) -> Array:
        start = anchors.X[anchors.misfits(Y[rows], decoder.noise).argmin(axis=1)]
        return refine(decoder, start, Y[rows], 0 * start, 1.0)

    return np.concatenate(list(resources.map(part, spans(len(Y), BATCH_ROWS))))


def refine(decoder: Decoder, start: Array, Y: Array, center: Array, precision: float) -> Array:
    """The best latents near `start`, under a prior with these centres and this precision."""

    def objective(X: Array, rows: Array) -> tuple[Array, Array]:
        (value, gradient), away = decoder.misfit(X, Y[rows]), X - center[rows]
        return value + precision * np.vecdot(away, away) / 2, gradient + precision * away

    curvature = decoder.curvature(start, ~np.isnan(Y), SERIAL) + precision * np.eye(start.shape[1])
    return descend_each(objective, start, np.linalg.inv(curvature))
