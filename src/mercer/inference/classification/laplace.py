"""Laplace's approximation for two classes (Rasmussen and Williams, 2006, chapters 3 and 5)."""

from typing import NamedTuple

import numpy as np

from mercer.arrays import Array
from mercer.engine.matrix import KernelMatrix
from mercer.inference.classification.labelled import Labelled
from mercer.inference.space import KernelSpace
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
    moved: Array  # by the last step, which `root`, `skew` and `factor` precede


def find_mode(
    K: Array, data: Labelled, mean: float, link: Link, tol: float, guess: Mode | None = None
) -> Mode:
    """Newton's method, until a step moves no latent value that matters by `tol`.

    The first step takes the likelihood's expansion about `guess`, the mode of another K.
    """
    sign, weight = 2.0 * data.label - 1, data.weight

    def height(alpha: Array, latent: Array) -> float:
        return float(weight @ link.log_density(sign * (mean + latent)) - alpha @ latent / 2)

    alpha = latent = np.zeros(len(K))
    slack = 1e-9 if K.dtype == float else 0.01
    about, value = latent if guess is None else guess.latent, height(alpha, latent)
    for _ in range(MOST_STEPS):
        first, second, third = link.derivatives(sign * (mean + about))
        curvature = weight * np.maximum(second, LEAST_CURVATURE)
        root = np.sqrt(curvature)
        L = cholesky.factor_scaled(K, root)
        pull = sign * weight * first - alpha + curvature * (about - latent)
        step = pull - root * cholesky.solve_vector(L, root * (K @ pull.astype(K.dtype)))
        change = K @ step.astype(K.dtype)
        length = 1.0
        while (new := height(alpha + step, latent + change)) < value - slack and length > 1e-6:
            step, change, length = step / 2, change / 2, length / 2
        alpha, latent, value = alpha + step, latent + change, new
        moved, about = latent - about, latent
        matters = np.minimum(curvature * K.diagonal() * np.exp(np.minimum(np.abs(moved), 30)), 1)
        if length == 1 and np.abs(moved * matters).max() < tol:
            break
    evidence = value - cholesky.log_determinant(L) / 2
    return Mode(alpha, latent, root, sign * weight * third, L, evidence, moved)


def differentiate(
    matrix: KernelMatrix, K: Array, mode: Mode, gain: float, space: KernelSpace
) -> Point:
    """By the kernel's coordinates, where K is `gain` times the matrix.

    The curvature is the Gaussian approximation's average information. The factor is used up.
    """
    root = mode.root.astype(K.dtype)
    half = cholesky.invert(mode.factor, compiled=True)
    # The mode moves with the kernel, and the determinant with the mode.
    pull = (1 - half.diagonal()) * (mode.skew / mode.root**2 / 2)
    evidence = mode.evidence + pull @ mode.moved
    half *= root
    half *= root[:, None]
    cholesky.diagonal(half)[:] /= 2  # now (K + W^-1)^-1 = half + half'
    spread = K @ pull.astype(K.dtype)
    pull -= half @ spread + spread @ half
    derivatives = matrix.derivatives(half, mode.alpha.astype(K.dtype), "lengthscale" in space.tied)
    traces, tangents = (gain * space.gather(part) for part in derivatives)
    curvature = tangents.T @ (half @ tangents.astype(half.dtype, copy=False))
    gradient = (mode.alpha / 2 + pull) @ tangents - traces
    return Point(evidence, gradient, (curvature + curvature.T) / 2)
