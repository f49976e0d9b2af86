"""The softmax model's mode on rows whose kernel matrix is stored.

Dual coordinate ascent slows in proportion to the signal variance. So each pass solves a proximal
problem with a smaller one, about an anchor that moves with momentum (Shalev-Shwartz and Zhang's
accelerated method, 2014), which leaves the square root of that factor.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, xlogy

from mercer.arrays import Array, spans
from mercer.inference.classification.labelled import Labelled
from mercer.likelihoods.softmax import per_class

BLOCK_ROWS, MOST_PASSES = 256, 1000
CHECKED_EVERY = 3
STIFFNESS = 0.7  # the proximal problem's variance, times a row's typical curvature


class Solution(NamedTuple):
    coefficients: Array  # (n, latents)
    g: Array  # (n, classes), the dual's probabilities
    latent: Array
    objective: float  # the log loss, and half of the squared norm
    gap: float  # at least the objective's distance from its least
    share: float  # of `scale`


def scale(loss: float, norm: float) -> float:
    """What a gap is measured by. Noise swells the loss alone, which says little of the function."""
    return norm + 1e-3 * loss + 1e-300


def solve(
    K: Array,
    data: Labelled,
    offset: Array,
    mean: Array,
    start: tuple[Array, Array],
    enough: Callable[[Solution], bool],
    rng: np.random.Generator,
) -> Solution:
    """For latent values offset + K coefficients. `start` holds coefficients and g."""
    from mercer.inference.classification.coordinates import visit

    blocks, g, weight = spans(len(K), BLOCK_ROWS), start[1].copy(), data.weight
    # Each function is its coefficients and its values, (2, latents, n).
    primal, dual = (
        np.stack([each, each.astype(K.dtype) @ K]) for each in (start[0].T, data.residual(g).T)
    )
    offset, anchor, last = np.ascontiguousarray(offset.T), primal, np.inf
    stiffness = STIFFNESS
    for passes in range(MOST_PASSES):
        if passes % CHECKED_EVERY == 0:
            latent = (offset + primal[1]).T
            log_p = log_softmax(per_class(latent), axis=1)
            p, loss = np.exp(log_p), -data.total(log_p)
            gap = (
                weight @ (xlogy(g, g) - g * log_p).sum(axis=1) + abs(np.vdot(*(primal - dual))) / 2
            )
            norm = max(np.vdot(primal[0].T, latent - mean) / 2, 0)
            objective = loss + np.vdot(*primal) / 2
            found = Solution(primal[0].T, g, latent, objective, gap, gap / scale(loss, norm))
            if enough(found):
                break
            if objective > last:  # the passes lag behind the momentum
                anchor, stiffness = primal, max(stiffness * 0.7, STIFFNESS / 100)
            spread = (1 - np.minimum(np.vecdot(g, g), np.vecdot(p, p))) / 2
            curvature = np.mean((weight * K.diagonal() * spread) ** 2) ** 0.5
            share, last = stiffness / max(curvature, stiffness), objective
            momentum = (1 - share**0.5) / (1 + share**0.5)
        base = offset + (1 - share) * anchor[1]
        for index in rng.permutation(len(blocks)):
            rows = blocks[index]
            f = (base[:, rows] + share * dual[1, :, rows]).astype(K.dtype, order="C")
            change, order = np.empty_like(f), rng.permutation(f.shape[1])
            visit(K, rows.start, order, share * weight[rows], f, g[rows], change)
            change /= share
            dual[0, :, rows] += change
            dual[1] += change @ K[rows]
        new = share * dual + (1 - share) * anchor
        primal, anchor = new, new + momentum * (new - primal)
    return found
