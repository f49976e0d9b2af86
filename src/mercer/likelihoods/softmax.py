"""The softmax under Gaussian latent values: bounds on its expected logarithm, and its average.

A mean is (n, latents). A variance is (n, latents) or (n, latents, latents). Two classes may have
one latent, the log odds of the second.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri, softmax

from mercer.arrays import Array, spans
from mercer.engine.resources import SERIAL, Resources
from mercer.likelihoods.links import LINKS
from mercer.linalg.cholesky import diagonal, symmetric_roots

DRAWS = 256
THREADED_WORK = 4000


class Bound(NamedTuple):
    """Chai's bound h at its best variational parameters, for every label at once."""

    h: Array  # (n, classes)
    g: Array  # (n, classes); dh/dmean is the one-hot label less g
    W: Array  # like the variance; -2 dh/dvariance
    log_g: Array  # a start for the next call


def per_class(values: Array) -> Array:
    """With one latent, the first class gets zeros."""
    return np.hstack([np.zeros_like(values), values]) if values.shape[1] == 1 else values


def bound(
    mean: Array,
    variance: Array,
    start: Array | None = None,
    tol: float = 1e-12,
    resources: Resources = SERIAL,
) -> Bound:
    """A lower bound on E log softmax(f), within `tol` of its best."""
    from mercer.likelihoods import loops

    m, full = np.ascontiguousarray(per_class(mean), float), variance.ndim == 3
    V = np.ascontiguousarray(variance if full else per_class(variance), float)
    if start is None:
        spread = (diagonal(V) if full else V).mean(axis=1, keepdims=True)
        start = m / np.sqrt(1 + np.pi * spread / 4)
    t, ceiling, g, W = start.copy(), np.empty(len(m)), np.empty_like(m), np.empty_like(V)
    solve = loops.full if full else loops.diagonal
    resources.run(
        lambda rows: solve(m[rows], V[rows], tol, t[rows], (ceiling[rows], g[rows], W[rows])),
        spans(len(m), max(len(m) // (2 * resources.threads) + 1, THREADED_WORK // V[0].size)),
    )
    return Bound(m - ceiling[:, None], g, W[..., -mean.shape[1] :], t)


def tilted_bound(mean: Array, V: Array, b: Array) -> Array:
    """The looser bound with S = V^-1, (n, classes). Jensen's have the label, or 0, for b."""
    Vb = np.matvec(V, b)
    spread = diagonal(V) - 2 * Vb + np.vecdot(b, Vb)[:, None]
    return mean - logsumexp(mean + spread / 2, axis=1, keepdims=True)


def average(mean: Array, variance: Array, resources: Resources = SERIAL) -> Array:
    """E softmax(f), (n, classes): by quadrature for one latent, and else by quasi-Monte Carlo."""
    normals = _normals(mean.shape[1])

    def part(rows: slice) -> Array:
        if mean.shape[1] == 1:
            return LINKS["logit"].both(mean[rows], variance[rows])
        if variance.ndim == 3:
            draws = symmetric_roots(variance[rows]) @ normals
        else:
            draws = np.sqrt(variance[rows, :, None]) * normals
        draws += mean[rows, :, None]
        p = softmax(draws, axis=1).mean(axis=2)
        p = np.maximum(p, np.minimum(_tails(mean[rows], variance[rows]), 0.5 / DRAWS))
        return p / p.sum(axis=1, keepdims=True)

    return np.concatenate(list(resources.map(part, spans(len(mean), 2**17 // normals.size + 1))))


def _tails(mean: Array, variance: Array) -> Array:
    """Probabilities too small for the draws to see, from each class's odds against every other."""
    V = variance if variance.ndim == 3 else variance[:, :, None] * np.eye(mean.shape[1])
    apart = np.maximum(diagonal(V)[:, :, None] + diagonal(V)[:, None] - 2 * V, 0)
    wins = ndtr((mean[:, :, None] - mean[:, None]) / np.sqrt(apart + np.pi**2 / 3))
    return 1 / (wins.mT / np.maximum(wins, 1e-200)).sum(axis=2)


@cache
def _normals(classes: int) -> Array:
    """Fixed antithetic Sobol points, (classes, DRAWS)."""
    from scipy.stats import qmc

    half = ndtri(qmc.Sobol(classes, rng=0).random(DRAWS // 2).T + 2.0**-31)
    return np.ascontiguousarray(np.hstack([half, -half]))
