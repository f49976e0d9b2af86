"""The exact log evidence of one block of rows, with its gradient and its curvature."""

import numpy as np

from mercer.arrays import Array, Rows
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import Resources
from mercer.inference.observations import Observations
from mercer.inference.space import KernelSpace
from mercer.kernels import Kernel, Radial
from mercer.linalg import cholesky
from mercer.linalg.trust_region import Point

SINGLE_ROWS, SINGLE_ERROR = 160, 2e-6
SINGLE_PRECISION = 2500  # the most that a row's conditional precision may be, on average


def gaussian_evidence(log_determinant: float, residual: Array, alpha: Array) -> float:
    """log N(residual; 0, C) summed over its columns, where alpha = C^-1 residual."""
    rows, targets = residual.shape
    constant = targets * (log_determinant + rows * np.log(2 * np.pi))
    return -0.5 * float(constant + np.vdot(residual, alpha))


def block_evidence(
    kernel: Kernel,
    noise: float,
    mean: float,
    unit: float,
    data: Observations,
    counts: Array,
    resources: Resources,
    space: KernelSpace | None,
) -> Point | None:
    """For one target. Derivatives are by log `kernel.free()`, log noise, and the mean in `unit`s.

    The curvature is the average information, u_j' C^-1 u_k / 2 with u_j = dC/dlog p_j alpha.
    `space` says which of the kernel's parameters move as one, or is None for the value
    alone. Returns None if C has no Cholesky factor.
    """
    # With its variance taken out, a radial kernel is the same numbers in any units.
    scale = kernel.variance if isinstance(kernel, Radial) else 1.0
    if isinstance(kernel, Radial):
        kernel = kernel.with_values({"variance": 1.0})
    each = np.maximum(noise + data.known, 1e-300)
    with resources.threaded_blas(len(data)):
        factored = _factor(kernel, data.X, each / (scale * data.weight), resources)
        if factored is None:
            return None
        K, C = factored
        residual = (data.y - mean) / scale**0.5
        alpha = cholesky.solve(C, residual)
        value = gaussian_evidence(
            cholesky.log_determinant(C) + len(C) * np.log(scale), residual, alpha
        )
        # The scatter among merged rows speaks of the noise alone.
        spare, scatter = counts - 1, data.scatter[:, 0] / each
        value -= 0.5 * (spare @ np.log(2 * np.pi * each) + scatter.sum())
        if space is None:
            return Point(value, np.empty(0), np.empty(0))
        half = cholesky.invert(C)
    cholesky.diagonal(half)[:] /= 2  # now C^-1 = half + half'

    alpha, change, unit = alpha[:, 0], noise / (scale * data.weight), unit / scale**0.5
    traces, by_kernel = map(space.gather, K.derivatives(half, alpha, "lengthscale" in space.tied))
    tangents = np.empty((len(C), len(traces) + 2))
    # The mean's column is scaled to give its exact curvature; its gradient follows apart.
    tangents[:, :-2], tangents[:, -2], tangents[:, -1] = by_kernel, change * alpha, unit * 2**0.5
    gradient = alpha @ tangents / 2
    gradient[:-2] -= traces
    gradient[-1] = unit * alpha.sum(dtype=float)
    curvature = tangents.T @ (half @ tangents.astype(half.dtype, copy=False))
    curvature = (curvature + curvature.T) / 2
    share = noise / each
    gradient[-2] += share @ (scatter - spare) / 2 - half.diagonal() @ change
    curvature[-2, -2] += share**2 @ scatter / 2
    return Point(value, gradient, curvature)


def _factor(
    kernel: Kernel, X: Rows, noise: Array, resources: Resources
) -> tuple[KernelMatrix, Array] | None:
    """In float32 if the pivots show that the evidence keeps its digits, and else in float64."""
    quick = isinstance(kernel, Radial) and len(noise) >= SINGLE_ROWS and noise.max() < 1e20
    for error in (SINGLE_ERROR, 0.0) if quick else (0.0,):
        K = KernelMatrix(kernel, X, resources=resources, error=error)
        C = K.dense(lower=True)
        cholesky.diagonal(C)[:] += noise
        if cholesky.factor(C) and (
            C.dtype == float or np.mean(C.diagonal() ** -2) < SINGLE_PRECISION
        ):
            return K, C
        if C.dtype == float:
            break
        del C
    return None
