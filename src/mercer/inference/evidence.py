"""The exact log evidence of one block of rows, with its gradient and its curvature."""

import numpy as np

from mercer.arrays import Array
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import Resources
from mercer.inference.observations import Observations
from mercer.kernels import Kernel
from mercer.linalg import cholesky
from mercer.linalg.trust_region import Point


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
    derivatives: bool = True,
) -> Point | None:
    """For one target. Derivatives are by log `kernel.free()`, log noise, and the mean in `unit`s.

    The curvature is the average information, u_j' C^-1 u_k / 2 with u_j = dC/dlog p_j alpha.
    Returns None if C has no Cholesky factor.
    """
    K = KernelMatrix(kernel, data.X, resources=resources)
    C = K.dense(lower=True)
    cholesky.diagonal(C)[:] += data.noise(noise)
    residual = data.y - mean
    with resources.threaded_blas(len(C)):
        if not cholesky.factor(C):
            return None
        alpha = cholesky.solve(C, residual)
        value = gaussian_evidence(cholesky.log_determinant(C), residual, alpha)
        # The scatter among merged rows speaks of the noise alone.
        each = np.maximum(noise + data.known, 1e-300)
        spare, scatter = counts - 1, data.scatter[:, 0] / each
        value -= 0.5 * (spare @ np.log(2 * np.pi * each) + scatter.sum())
        if not derivatives:
            return Point(value, np.empty(0), np.empty(0))
        half = cholesky.invert(C)
    cholesky.diagonal(half)[:] /= 2  # now C^-1 = half + half'

    traces, tangents = K.derivatives(half, alpha[:, 0])
    change = noise / data.weight
    traces = np.append(traces, [half.diagonal() @ change, 0])
    # The mean's column is scaled to give its exact curvature; its gradient follows apart.
    tangents = np.column_stack([tangents, change * alpha[:, 0], np.full(len(C), unit * 2**0.5)])
    gradient = alpha[:, 0] @ tangents / 2 - traces
    gradient[-1] = unit * alpha.sum()
    curvature = tangents.T @ (half @ tangents)
    curvature = (curvature + curvature.T) / 2
    share = noise / each
    gradient[-2] += share @ (scatter - spare) / 2
    curvature[-2, -2] += share**2 @ scatter / 2
    return Point(value, gradient, curvature)
