"""Carry a sequence on from a latent state."""

import numpy as np

from mercer.arrays import Array
from mercer.engine.neighbours import Neighbours
from mercer.inference.latent.decoder import Anchors, Decoder, refine
from mercer.linalg.bfgs import descend_each

WINDOW, REACH, LEASH = 5, 0.1, 0.3


def last_state(observing: Decoder, anchors: Anchors, Y: Array) -> Array:
    """The latent of the last frame, (1, q). Those before it tell which way the motion goes."""
    misfits = anchors.misfits(Y[-min(WINDOW, len(anchors.X)) :], observing.noise)
    totals = sum(np.roll(row, back) for back, row in enumerate(misfits[::-1]))
    start = anchors.X[[np.argmin(totals)]]
    return refine(observing, start, Y[-1:], start, REACH**-2)


def roll_out(
    observing: Decoder,
    moving: Decoder,
    known: Array,
    X: Array,
    steps: int,
    rng: np.random.Generator | None,
) -> Array:
    """The next latents after each row of X, (len(X), steps, q). With `rng` they are drawn.

    The dynamics have seen no state off the training paths, and nothing in them leads back. So a
    step goes to where the state and its frame are jointly likeliest, which is near those paths,
    and is never let far from the `known` latents.
    """
    path, index = np.empty((len(X), steps, X.shape[1])), Neighbours(known)
    leash = LEASH + 3 * moving.noise**0.5
    for step in range(steps):
        mean, variance = moving.mean(X), (moving.variance(X) + moving.noise)[:, None]
        if rng:
            mean += np.sqrt(variance) * rng.normal(size=mean.shape)

        def joint(
            X: Array, rows: Array, mean: Array = mean, variance: Array = variance
        ) -> tuple[Array, Array]:
            (value, gradient), pull = observing.vagueness(X), (X - mean[rows]) / variance[rows]
            return value + np.vecdot(pull, X - mean[rows]) / 2, gradient + pull

        X = descend_each(joint, mean, variance[..., None] * np.eye(X.shape[1]))
        away = X - known[index.query(X, 1)[:, 0]]
        X -= away * (1 - leash / np.maximum(np.linalg.norm(away, axis=1, keepdims=True), leash))
        path[:, step] = X
    return path
