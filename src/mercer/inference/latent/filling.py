"""Fill gaps from a mixture of the map's tangent planes at the training latents.

A row's likeliest latent is a poor guide: a few cells fit several folds of the map, and the fit's
noise is too small, since each latent was moved to suit its row. So the planes' reach and the noise
are those that best predict hidden cells of training rows which the map is refitted without.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from mercer.arrays import Array, spans
from mercer.engine.resources import Resources
from mercer.inference.latent.decoder import Anchors, Decoder
from mercer.inference.latent.evidence import Outputs, Process, evidence

PLANES, FOLDS, TRIAL_ROWS, HIDDEN_SHARE = 24, 5, 400, 0.25
REACHES, WIDENINGS = (0.01, 0.03, 0.1), (1.0, 1.4, 2.0, 3.0, 5.0, 10.0, 30.0, 100.0)


class Planes(NamedTuple):
    """For each row, those at the anchors that suit it best."""

    mean: Array  # (rows, planes, d)
    slopes: Array  # (rows, planes, q, d)
    gram: Array  # of the slopes, over the row's cells and in units of noise
    pull: Array
    squares: Array

    @classmethod
    def of(
        cls, decoder: Decoder, anchors: Anchors, known: Array, Y: Array, noise: Array
    ) -> "Planes":
        """`known` holds the anchors' rows. A row that is among them does not use its own."""
        misfits, count = anchors.misfits(Y, decoder.noise), min(PLANES, len(known))
        chosen = np.argpartition(misfits, count - 1, axis=1)[:, :count]
        used, places = np.unique(chosen, return_inverse=True)
        mean, J = anchors.mean[chosen], decoder.slopes(anchors.X[used])[places]
        weight, R = (~np.isnan(Y) / noise)[:, None], np.nan_to_num(Y[:, None] - mean)
        gram = (J * weight[:, :, None]) @ J.mT
        own = np.isclose(known[chosen], Y[:, None], 1e-12, 0, equal_nan=True).all(axis=2)
        return cls(mean, J, gram, np.matvec(J, weight * R), np.vecdot(weight * R, R) + 1e6 * own)

    def moments(self, reach: float, widening: float) -> tuple[Array, Array]:
        """Each cell's mean, and its variance without the noise."""
        covariance = np.linalg.inv(self.gram / widening + np.eye(self.gram.shape[-1]) / reach**2)
        move = np.matvec(covariance, self.pull) / widening
        misfit = (self.squares - np.vecdot(move, self.pull)) / widening
        share = softmax((np.linalg.slogdet(covariance)[1] - misfit) / 2, axis=1)
        each = self.mean + np.vecmat(move, self.slopes)
        mean = np.vecmat(share, each)
        spread = np.einsum("nkqd,nkqd->nkd", self.slopes, covariance @ self.slopes)
        return mean, np.vecmat(share, spread + (each - mean[:, None]) ** 2)


def fill(
    process: Process,
    decoder: Decoder,
    anchors: Anchors,
    known: Array,
    Y: Array,
    resources: Resources,
) -> tuple[Array, Array]:
    """The mean and the variance of each cell of Y."""
    squares = np.nansum((known - anchors.mean) ** 2, axis=0)
    noise = (squares + 10 * decoder.noise) / (np.sum(~np.isnan(known), axis=0) + 10)
    settings, size = list(product(REACHES, WIDENINGS)), min(256, 2**14 // Y.shape[1] + 8)
    losses, rng = np.zeros(len(settings)), np.random.default_rng(0)
    for fold in spans(min(len(known), TRIAL_ROWS, FOLDS * size), min(size, len(known) // FOLDS)):
        rest, trial = np.delete(known, fold, axis=0), known[fold]
        others = process._replace(X=np.delete(anchors.X, fold, axis=0))
        refitted = Decoder.of(others, evidence(others, Outputs.of(rest), resources))
        hidden = ~np.isnan(trial) & (rng.random(trial.shape) < HIDDEN_SHARE)
        planes = Planes.of(
            refitted,
            Anchors.of(refitted, others.X, resources),
            rest,
            np.where(hidden, np.nan, trial),
            noise,
        )
        for index, (reach, widening) in enumerate(settings):
            mean, variance = planes.moments(reach, widening)
            variance += widening * noise
            losses[index] += np.sum(np.log(variance) + (trial - mean) ** 2 / variance, where=hidden)
    reach, widening = settings[losses.argmin()]
    parts = resources.map(
        lambda rows: Planes.of(decoder, anchors, known, Y[rows], noise).moments(reach, widening),
        spans(len(Y), size),
    )
    mean, variance = map(np.concatenate, zip(*parts, strict=True))
    return mean, variance + widening * noise
