"""The GP dynamical model (Wang, Fleet and Hertzmann, 2008).

Its published objective grows without bound as the latents shrink. Here they are held at mean 0 and
root mean square 1 (without the mean they shrink round a far point), both noises have a floor, and
the kernels' numbers have no improper prior. Each latent is also tied to its linear start: left
free, cycles unroll into one open path, and a continuation halts at its end. As in the paper's
balanced form the dynamics weigh more, or the many columns would outvote their few.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from mercer.arrays import Array
from mercer.engine.resources import Resources
from mercer.inference.latent.ascent import Effort, Numbers, latent_kernel, rounds
from mercer.inference.latent.decoder import Decoder
from mercer.inference.latent.evidence import Outputs, Process, evidence
from mercer.inference.latent.gplvm import linear_start
from mercer.kernels import RBF, Kernel, Linear
from mercer.linalg import lbfgs

LEAST_NOISE, LEAST_MOVING_NOISE, ROUND_STEPS = 1e-4, 1e-3, 20


class System(NamedTuple):
    observing: Process
    moving: Process  # its inputs are the latents before each transition
    home: Array  # (n, q), the linear start
    gains: Array  # (d,), each column's factor, which gives it a noise of its own


@dataclass(frozen=True)
class Frames:
    outputs: Outputs
    follows: Array  # (n,), whether a frame continues the one before it

    @property
    def tether(self) -> float:
        """The precision of a latent about its start."""
        return self.outputs.width + 10.0

    def balance(self, dimensions: int) -> float:
        """The dynamics' weight."""
        return max(1, self.outputs.width / dimensions) ** 0.5

    @cached_property
    def after(self) -> Array:
        return np.flatnonzero(self.follows)

    def scaled(self, gains: Array) -> Outputs:
        return Outputs(self.outputs.Y * gains, self.outputs.seen, self.outputs.width)

    def successors(self, X: Array) -> Outputs:
        return Outputs.of(X[self.after])


def fit(
    given: Kernel, frames: Frames, Y: Array, q: int, effort: Effort
) -> tuple[System, int, float]:
    """It starts from the principal components of the frames beside their velocities."""
    velocity = np.zeros(Y.shape)
    velocity[frames.after] = np.nan_to_num(Y[frames.after] - Y[frames.after - 1]) / 2
    velocity[frames.after - 1] += velocity[frames.after]
    X, noise = linear_start(
        np.hstack([Y, velocity / (velocity.std(axis=0) + 1e-12)]), q, effort.seed
    )
    before, after = X[frames.after - 1], X[frames.after]
    foreseen = before @ np.linalg.lstsq(before, after)[0]
    X = X * (0.01 + np.mean(foreseen**2, axis=0))  # a component of mere noise starts flat
    X /= np.sqrt(np.mean(X**2))
    moving = RBF(1.0, 0.1).resolve() + Linear(1.0).resolve()
    rough = np.mean((X[frames.after] - X[frames.after - 1]) ** 2) / 4
    start = System(
        Process(latent_kernel(given, X, 1.0, True), noise, X, None),
        Process(moving, max(float(rough), 2 * LEAST_MOVING_NOISE), X[frames.after - 1], None),
        X,
        np.ones(Y.shape[1]),
    )
    return rounds(start, partial(_round, frames, effort), ROUND_STEPS, len(X), effort)


@dataclass(frozen=True)
class Posterior:
    """A position holds both processes' numbers, the log gains, the latents and the inducing."""

    start: System
    frames: Frames
    resources: Resources

    @cached_property
    def numbers(self) -> tuple[Numbers, Numbers]:
        observing, moving, _, gains = self.start
        return (
            Numbers(observing, len(gains), LEAST_NOISE),
            Numbers(moving, moving.X.shape[1], LEAST_MOVING_NOISE),
        )

    def parts(self, position: Array) -> list[Array]:
        sizes = [len(each.kernels.origin()) for each in self.numbers] + [len(self.start.gains)]
        *first, points = np.split(position, np.cumsum(sizes))
        X = self.start.observing.X
        return [*first, *np.split(points.reshape(-1, X.shape[1]), [len(X)])]

    def origin(self) -> Array:
        (_, _, X, Z), own = self.start.observing, (each.kernels.origin() for each in self.numbers)
        return np.concatenate([*own, np.log(self.start.gains), X, [] if Z is None else Z], None)

    def at(self, position: Array) -> System:
        first, second, logs, U, Z = self.parts(position)
        center, size = U.mean(axis=0), U.var(axis=0).mean() ** 0.5
        X, inducing = (U - center) / size, (Z - center) / size if len(Z) else None
        return System(
            self.numbers[0].at(first, X, inducing),
            self.numbers[1].at(second, X[self.frames.after - 1], inducing),
            self.start.home,
            np.exp(logs - logs.mean()),
        )

    def __call__(self, position: Array) -> tuple[float, Array]:
        (first, second, _, U, _), frames = self.parts(position), self.frames
        observing, moving, home, gains = self.at(position)
        X, outputs, size = observing.X, frames.scaled(gains), U.var(axis=0).mean() ** 0.5
        balance = frames.balance(X.shape[1])
        seen = evidence(observing, outputs, self.resources)
        moved = evidence(moving, frames.successors(X), self.resources)
        value, by_first = self.numbers[0].pulled(first, observing.noise, seen)
        more, by_second = self.numbers[1].pulled(second, moving.noise, moved)
        counts = len(X) + 0 * gains if outputs.seen is None else outputs.seen.sum(axis=0)
        by_gains = np.sum(seen.outputs * outputs.Y, axis=0) + counts
        # As if each column had a little noise of its own, so that no gain can grow without bound.
        blur = LEAST_NOISE * counts * gains**2 / observing.noise
        value, by_gains = value - blur.sum() / 2, by_gains - blur
        by_first[-1] += blur.sum() / 2 * (1 - LEAST_NOISE / observing.noise)
        tether = frames.tether * (X - home)
        by_latents = seen.inputs - tether
        by_latents[frames.after - 1] += balance * moved.inputs
        by_latents[frames.after] += balance * moved.outputs
        Z = X[:0] if observing.Z is None else observing.Z
        by_inducing = (seen.inducing + balance * moved.inducing).reshape(Z.shape)
        by_latents -= X * (np.vdot(by_latents, X) + np.vdot(by_inducing, Z)) / X.size
        by_latents -= (by_latents.sum(axis=0) + by_inducing.sum(axis=0)) / len(X)
        value += balance * more + counts @ np.log(gains) - np.vdot(tether, X - home) / 2
        parts = [
            by_first,
            balance * by_second,
            by_gains - by_gains.mean(),
            by_latents / size,
            by_inducing / size,
        ]
        return value, np.concatenate(parts, None)


def _round(
    frames: Frames, effort: Effort, system: System, share: float, steps: int
) -> tuple[System, float]:
    (observing, moving, home, gains), resources = system, effort.resources
    (n, q), outputs = observing.X.shape, frames.scaled(gains)
    balance = frames.balance(q)
    Z = effort.inducing_inputs(observing.kernel, observing.X, share)
    observing, moving = observing._replace(Z=Z), moving._replace(Z=Z)
    decoder = Decoder.of(observing, evidence(observing, outputs, resources))
    curvature = decoder.curvature(observing.X, outputs.seen, resources)
    usual = curvature.mean(axis=0)
    # The dynamics tie neighbouring frames, much as a random walk would.
    differences = (sparse.eye_array(n) - sparse.eye_array(n, k=-1)).tocsr()[frames.after]
    chain = sparse.kron(differences.T @ differences * balance / moving.noise, np.eye(q))
    own = sparse.bsr_array(
        (curvature + usual / 10 + frames.tether * np.eye(q), np.arange(n), np.arange(n + 1))
    )
    factor = splu((own + chain).tocsc(), permc_spec="NATURAL")
    posterior = Posterior(System(observing, moving, home, gains), frames, resources)
    scales = [each.scales() for each in posterior.numbers]

    def precondition(gradient: Array) -> Array:
        first, second, gains, X, Z = posterior.parts(gradient)
        points = [factor.solve(X.ravel()), Z / (3 * usual.trace() / q + 1)]
        return np.concatenate(
            [scales[0] * first, scales[1] * second / balance, gains / (2 * n), *points], None
        )

    step = lbfgs.climb(posterior, posterior.origin(), precondition, steps)
    return posterior.at(step.position), step.value / (outputs.width * outputs.share.sum())
