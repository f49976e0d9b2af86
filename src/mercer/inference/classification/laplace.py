"""Laplace's approximation for two classes (Rasmussen and Williams, 2006, chapters 3 and 5)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mercer.arrays import Array
from mercer.engine.matrix import KernelMatrix
from mercer.inference.classification.forms import scaled_factor
from mercer.inference.classification.labelled import Labelled
from mercer.likelihoods.links import Link
from mercer.linalg import cholesky
from mercer.linalg.trust_region import Point

MOST_STEPS = 100
LEAST_CURVATURE = 1e-12


class Mode(NamedTuple):
    alpha: Array
    latent: Array  # K alpha
    root: Array  # of W, minus the log likelihood's second derivative
    skew: Array  # its third derivative
    factor: Array  # of B = I + root K root
    evidence: float


def find_mode(
    K: Array, data: Labelled, mean: float, link: Link, tol: float, guess: Array | None = None
) -> Mode:
    """Newton's method, until a step would move no latent value by `tol` of its own scale.

    The first step takes the likelihood's expansion about the latent values in `guess`.
    """
    sign, weight = 2.0 * data.label - 1, data.weight

    def height(alpha: Array, latent: Array) -> float:
        return float(weight @ link.log_density(sign * (mean + latent)) - alpha @ latent / 2)

    alpha = latent = np.zeros(len(K))
    value = height(alpha, latent)
    for steps in range(MOST_STEPS):
        about = latent if guess is None or steps else guess
        first, second, third = link.derivatives(sign * (mean + about))
        curvature = weight * np.maximum(second, LEAST_CURVATURE)
        root = np.sqrt(curvature)
        L = scaled_factor(K, root)
        pull = sign * weight * first - alpha + curvature * (about - latent)
        step = pull - root * cholesky.solve(L, (root * (K @ pull))[:, None])[:, 0]
        change = K @ step
        if about is latent and (np.abs(change).max() < tol or steps == MOST_STEPS - 1):
            break
        for length in 0.5 ** np.arange(20):
            if (new := height(alpha + length * step, latent + length * change)) >= value - 1e-9:
                alpha, latent, value = alpha + length * step, latent + length * change, new
                break
    evidence = value - cholesky.log_determinant(L) / 2
    return Mode(alpha + step, latent + change, root, sign * weight * third, L, evidence)


def differentiate(
    matrix: KernelMatrix, K: Array, mode: Mode, gain: float, gather: Callable[[Array], Array]
) -> Point:
    """By the logarithms of the kernel's parameters, where K is `gain` times the matrix.

    The curvature is the Gaussian approximation's average information. The factor is used up.
    """
    root = mode.root
    half = cholesky.invert(mode.factor)
    variances = np.clip((1 - half.diagonal()) / root**2, 0, K.diagonal())
    half *= root
    half *= root[:, None]
    cholesky.diagonal(half)[:] /= 2  # now (K + W^-1)^-1 = half + half'
    traces, tangents = (gain * gather(part) for part in matrix.derivatives(half, mode.alpha))
    # The mode moves with the kernel, and the determinant with the mode.
    pull = variances * mode.skew / 2
    spread = K @ pull
    pull -= half @ spread + spread @ half
    curvature = tangents.T @ (half @ tangents)
    gradient = (mode.alpha / 2 + pull) @ tangents - traces
    return Point(mode.evidence, gradient, (curvature + curvature.T) / 2)
