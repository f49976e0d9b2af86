"""The GP latent variable model (Lawrence, 2005): the latents of greatest posterior density.

Between rounds of L-BFGS a row jumps to another row's latent if that explains it better, which
undoes the folds of the linear start.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mercer.arrays import Array, spans
from mercer.engine.resources import Resources
from mercer.inference.latent import ppca
from mercer.inference.latent.ascent import Effort, Numbers, latent_kernel, rounds
from mercer.inference.latent.decoder import BATCH_ROWS, Anchors, Decoder
from mercer.inference.latent.evidence import Outputs, Process, evidence
from mercer.kernels import Kernel
from mercer.linalg import lbfgs

# In the prior's unit. A longer scale lets the prior shrink the latents until the map is rigid.
LENGTHSCALE, FIRST_SPREAD = 0.25, 0.4
LEAST_NOISE, ROUND_STEPS, JUMP_ANCHORS, MOST_ROWS = 1e-5, 10, 1000, 20_000


def learning_rows(Y: Array, effort: Effort) -> Array:
    """Rows in random order: all for the exact model. No column is left without a value."""
    room = effort.resources.memory // (16 * (effort.inducing + 8 * Y.shape[1]))
    order = np.random.default_rng(effort.seed).permutation(len(Y))
    rows = order if effort.exact else order[: max(min(room, MOST_ROWS), 2 * effort.inducing)]
    unseen = np.isnan(Y[:, np.isnan(Y[rows]).all(axis=0)])
    return np.append(rows, np.unique(unseen.argmin(axis=0)))


def linear_start(Y: Array, q: int, seed: int) -> tuple[Array, float]:
    """Principal components of unit variance, and the noise that they leave."""
    linear = ppca.fit(Y, q, tol=1e-3)[0]
    X = linear.scores(Y)
    X = np.where(X.std(axis=0) > 1e-3, X, np.random.default_rng(seed).normal(size=X.shape) * 1e-3)
    return X / np.maximum(X.std(axis=0), 0.01), max(linear.noise, 0.01)


def fit(given: Kernel, Y: Array, q: int, effort: Effort) -> tuple[Process, int, float]:
    """The model of rows in random order, the steps taken, and the last round's gain."""
    X, noise = linear_start(Y, q, effort.seed)
    X *= FIRST_SPREAD
    start = Process(latent_kernel(given, X, LENGTHSCALE, False), noise, X, None)
    outputs = Outputs.of(Y, compress=True)
    return rounds(start, partial(_round, outputs, effort), ROUND_STEPS, len(X), effort)


@dataclass(frozen=True)
class Posterior:
    """A position holds the numbers, the log of a common stretch, the latents and the inducing."""

    numbers: Numbers
    outputs: Outputs
    resources: Resources

    def parts(self, position: Array) -> list[Array]:
        own, X = len(self.numbers.kernels.origin()), self.numbers.start.X
        first, stretch, points = np.split(position, [own, own + 1])
        return [first, stretch, *np.split(points.reshape(-1, X.shape[1]), [len(X)])]

    def origin(self) -> Array:
        _, _, X, Z = self.numbers.start
        return np.concatenate([self.numbers.kernels.origin(), [0], X, [] if Z is None else Z], None)

    def at(self, position: Array) -> Process:
        own, stretch, X, Z = self.parts(position)
        return self.numbers.at(own, np.exp(stretch) * X, np.exp(stretch) * Z if len(Z) else None)

    def __call__(self, position: Array) -> tuple[float, Array]:
        (own, stretch, *_), process = self.parts(position), self.at(position)
        found, X = evidence(process, self.outputs, self.resources), process.X
        value, by_numbers = self.numbers.pulled(own, process.noise, found)
        by_points = np.append(found.inputs - X, found.inducing) * np.exp(stretch)
        by_stretch = by_points @ position[len(own) + 1 :]
        return value - float(np.vdot(X, X)) / 2, np.concatenate(
            [by_numbers, [by_stretch], by_points]
        )


def _round(
    outputs: Outputs, effort: Effort, process: Process, share: float, steps: int
) -> tuple[Process, float]:
    resources, (n, q) = effort.resources, process.X.shape
    process = process._replace(Z=effort.inducing_inputs(process.kernel, process.X, share))
    decoder = Decoder.of(process, evidence(process, outputs, resources))
    if process.Z is not None:
        process = process._replace(X=_jumped(decoder, process.X, outputs, resources))
    curvature = decoder.curvature(process.X, outputs.seen, resources)
    usual = curvature.mean(axis=0)
    inverse = np.linalg.inv(curvature + usual / 10 + np.eye(q))
    posterior = Posterior(Numbers(process, outputs.width, LEAST_NOISE), outputs, resources)
    scales, size = posterior.numbers.scales(), min(len(decoder.support), 500)

    def precondition(gradient: Array) -> Array:
        own, stretch, X, Z = posterior.parts(gradient)
        stretch = stretch / (5 * outputs.width * size + 2 * n * q)
        parts = [scales * own, stretch, np.matvec(inverse, X), Z / (3 * usual.trace() / q + 1)]
        return np.concatenate(parts, None)

    step = lbfgs.climb(posterior, posterior.origin(), precondition, steps)
    return posterior.at(step.position), step.value / (outputs.width * outputs.share.sum())


def _jumped(decoder: Decoder, X: Array, outputs: Outputs, resources: Resources) -> Array:
    anchors = Anchors.of(decoder, X[:JUMP_ANCHORS], resources)

    def part(rows: slice) -> Array:
        misfits = anchors.misfits(Y := outputs.with_gaps(rows), decoder.noise)
        own = decoder.misfit(X[rows], Y)[0] + np.vecdot(X[rows], X[rows]) / 2
        better = misfits.min(axis=1) < own - 1
        return np.where(better[:, None], anchors.X[misfits.argmin(axis=1)], X[rows])

    return np.concatenate(list(resources.map(part, spans(len(X), BATCH_ROWS))))
